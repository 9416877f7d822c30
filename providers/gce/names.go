package gce

import (
	"crypto/sha1"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
)

// names gives one Service's resources the names and descriptions that upstream
// does. The name alone shows whose a resource is, so these can never change.
type names struct {
	// balancer names the rule, and all else that is the Service's alone and not a firewall.
	balancer  string
	service   string
	clusterID string
}

func namesOf(service *v1.Service, clusterID string) names {
	return names{balancer: cloudprovider.DefaultLoadBalancerName(service), service: service.Namespace + "/" + service.Name, clusterID: clusterID}
}

func (n names) trafficFirewall() string { return "k8s-fw-" + n.balancer }
func (n names) denyFirewall() string    { return n.trafficFirewall() + "-deny" }
func (n names) sharedCheck() string     { return "k8s-" + n.clusterID + "-node" }

// oldFirewall is what an internal load balancer's traffic firewall was once called.
func (n names) oldFirewall() string { return n.balancer }

// probeFirewall names the firewall that lets a health check through.
func (n names) probeFirewall(k kind, check string) string {
	switch {
	case k == internal:
		return check + "-hc"
	case check == n.balancer:
		return "k8s-" + check + "-http-hc"
	}
	return check + "-http-hc"
}

func (n names) group() string {
	if n.clusterID == "" {
		return "k8s-ig"
	}
	return "k8s-ig--" + n.clusterID
}

func (n names) sharedBackendService(protocol v1.Protocol, affinity v1.ServiceAffinity) string {
	sum := sha1.Sum([]byte(affinity))
	return fmt.Sprintf("k8s-%s-internal-%s-nmv1-%x", n.clusterID, strings.ToLower(string(protocol)), sum[:8])
}

func (n names) sharedBackendServices() (all []string) {
	for _, protocol := range []v1.Protocol{v1.ProtocolTCP, v1.ProtocolUDP} {
		all = append(all, n.sharedBackendService(protocol, v1.ServiceAffinityNone), n.sharedBackendService(protocol, v1.ServiceAffinityClientIP))
	}
	return all
}

func describeService(name string) string {
	return fmt.Sprintf(`{"kubernetes.io/service-name":%q}`, name)
}

func (n names) description() string { return describeService(n.service) }

func (n names) firewallDescription(ip string) string {
	return fmt.Sprintf(`{"kubernetes.io/service-name":%q, "kubernetes.io/service-ip":%q}`, n.service, ip)
}

func (n names) clusterDescription() string {
	return fmt.Sprintf(`{"kubernetes.io/cluster-id":%q}`, n.clusterID)
}
