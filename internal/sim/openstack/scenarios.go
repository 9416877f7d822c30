package openstack

import (
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/sim"
)

// AnnotationPrefix starts the name of nearly every load-balancer annotation.
const AnnotationPrefix = "loadbalancer.openstack.org/"

// Annotate sets annotations given as "suffix=value".
func Annotate(settings ...string) func(*v1.Service) {
	return sim.Annotate(AnnotationPrefix, settings...)
}

// Internal sets the annotation that asks for no floating IP.
func Internal(value string) func(*v1.Service) {
	return sim.Annotate("service.beta.kubernetes.io/", "openstack-internal-load-balancer="+value)
}

// Sticky gives a Service ClientIP session affinity.
func Sticky(service *v1.Service) { service.Spec.SessionAffinity = v1.ServiceAffinityClientIP }

// At sets a Service's spec.loadBalancerIP.
func At(address string) func(*v1.Service) {
	return func(service *v1.Service) { service.Spec.LoadBalancerIP = address }
}

func scenarios() []sim.Scenario {
	with := func(settings ...string) func(string) string {
		return func(config string) string { return config + "\n[LoadBalancer]\n" + strings.Join(settings, "\n") + "\n" }
	}
	return []sim.Scenario{{
		Name:      "default",
		Configure: with(`[LoadBalancerClass "b"]`, "floating-subnet-id = "+PublicSubnetB),
		Services: []*v1.Service{
			sim.Service("plain", sim.Ports(80, 443)),
			sim.Service("local", sim.LocalTraffic, sim.From("192.0.2.0/24", "198.51.100.0/24"), Annotate("enable-health-monitor=true", "health-monitor-delay=7")),
			sim.Service("internal", Internal("true"), At("10.0.200.5"), Annotate("subnet-id="+NodeSubnet)),
			sim.Service("udp", sim.UDP, Annotate("enable-health-monitor=true", "class=b")),
			sim.Service("proxy", Annotate("proxy-protocol=v2", "floating-subnet=*-b", "flavor-id=large", "availability-zone=east")),
			sim.Service("http", Sticky, Annotate("x-forwarded-for=true", "connection-limit=500", "timeout-client-data=60000", "lb-method=LEAST_CONNECTIONS")),
			sim.Service("tls", sim.Ports(443), Annotate("default-tls-container-ref="+Certificate, "hostname=web.example.com")),
		},
	}, {
		Name:      "groups",
		Configure: with("manage-security-groups = true", "create-monitor = true", "cascade-delete = false", "enable-ingress-hostname = true"),
		Services: []*v1.Service{
			sim.Service("local", sim.LocalTraffic, sim.From("192.0.2.0/24")),
			sim.Service("proxy", Annotate("proxy-protocol=true")),
		},
	}, {
		Name:      "ovn",
		Configure: with("lb-provider = ovn", "lb-method = SOURCE_IP_PORT", "manage-security-groups = true", "create-monitor = true"),
		Services: []*v1.Service{
			sim.Service("local", sim.LocalTraffic, sim.From("192.0.2.0/24", "198.51.100.0/24")),
			sim.Service("udp", sim.UDP),
		},
	}, {
		Name:      "serial",
		Configure: with("provider-requires-serial-api-calls = true", "create-monitor = true"),
		Services:  []*v1.Service{sim.Service("plain")},
	}}
}
