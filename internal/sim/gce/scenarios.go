package gce

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/sim"
)

// Edits of a Service.
var (
	Internal      = sim.Annotate("networking.gke.io/", "load-balancer-type=Internal")
	SharedBackend = sim.Annotate("cloud.google.com/", "load-balancer-backend-share=true")
	GlobalAccess  = sim.Annotate("networking.gke.io/", "internal-load-balancer-allow-global-access=true")
	InOtherSubnet = sim.Annotate("networking.gke.io/", "internal-load-balancer-subnet="+OtherSubnet)
	StandardTier  = sim.Annotate("cloud.google.com/", "network-tier=Standard")
)

// At asks for an IP.
func At(ip string) func(*v1.Service) {
	return func(service *v1.Service) { service.Spec.LoadBalancerIP = ip }
}

// Sticky sets session affinity.
func Sticky(service *v1.Service) { service.Spec.SessionAffinity = v1.ServiceAffinityClientIP }

// UpstreamRole denies the calls that a role cut to upstream's needs lacks.
func UpstreamRole(call sim.Call) sim.Fault {
	collection, method, _ := strings.Cut(call.Operation, ".")
	if strings.HasSuffix(method, "HealthCheck") || method == "list" && !slices.Contains([]string{"instances", "zones", "routes", "addresses", "subnetworks", "disks"}, collection) {
		return sim.Denied
	}
	return sim.None
}

// SharedVPC returns config lines for the host project's network.
func SharedVPC() string {
	return "network-project-id = " + HostProjectNumber + "\nnetwork-name = " + urlOf(networkPath(HostProject, Network)) +
		"\nsubnetwork-name = " + SubnetURL(HostProject, Network) + "\n"
}

func scenarios() []sim.Scenario {
	return []sim.Scenario{{
		Name: "default",
		Services: []*v1.Service{
			sim.Service("external"),
			sim.Service("external-local", sim.LocalTraffic, sim.From("192.0.2.0/24", "198.51.100.0/24")),
			sim.Service("external-udp", sim.Ports(53, 54, 55, 443), sim.UDP, Sticky),
			sim.Service("external-reserved", At(ReservedIP)),
			sim.Service("external-standard", StandardTier),
			sim.Service("internal", Internal, sim.Ports(80, 443)),
			sim.Service("internal-local", Internal, sim.LocalTraffic, sim.From("10.0.0.0/8"), GlobalAccess),
			sim.Service("internal-many", sim.Annotate("cloud.google.com/", "load-balancer-type=internal"), sim.Ports(1, 2, 3, 5, 8, 13), sim.UDP),
			sim.Service("internal-reserved", Internal, At(ReservedInternalIP), Sticky),
			sim.Service("internal-subnet", Internal, InOtherSubnet),
			sim.Service("internal-shared-one", Internal, SharedBackend),
			sim.Service("internal-shared-two", Internal, SharedBackend, sim.Ports(8080)),
		},
	}, {
		Name: "configured",
		Configure: func(config string) string {
			return config + "project-id = " + ProjectNumber + "\nlocal-zone = " + Zones[1] + "\ntoken-url = nil\nnode-tags = ssh\nnode-tags = spare\n" +
				"node-instance-prefix = " + NodeTag + "\nsubnetwork-name = " + SubnetURL(Project, OtherSubnet) + "\n"
		},
		Services: []*v1.Service{sim.Service("external"), sim.Service("internal", Internal, SharedBackend, Sticky)},
	}}
}
