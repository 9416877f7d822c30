package azure

import (
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/sim"
)

// AnnotationPrefix starts the name of every annotation but those for one port.
const AnnotationPrefix = "service.beta.kubernetes.io/azure-"

// Annotate sets annotations given as "suffix=value".
func Annotate(settings ...string) func(*v1.Service) {
	return sim.Annotate(AnnotationPrefix, settings...)
}

// AnnotatePort sets annotations given as "80_suffix=value".
func AnnotatePort(settings ...string) func(*v1.Service) {
	return sim.Annotate("service.beta.kubernetes.io/port_", settings...)
}

// Settings that several scenarios and tests use.
const (
	Internal     = "load-balancer-internal=true"
	DenyOthers   = "deny-all-except-load-balancer-source-ranges=true"
	NoFloatingIP = "disable-load-balancer-floating-ip=true"

	IPPools      = `"loadBalancerBackendPoolConfigurationType": "nodeIP"`
	SharedProbes = `"clusterServiceLoadBalancerHealthProbeMode": "shared"`
)

func scenarios() []sim.Scenario {
	sticky := func(service *v1.Service) {
		service.Spec.SessionAffinity, service.Spec.Ports[0].AppProtocol = v1.ServiceAffinityClientIP, new("http")
	}
	return []sim.Scenario{{
		Name: "default",
		Services: []*v1.Service{
			sim.Service("plain"),
			sim.Service("local", sim.LocalTraffic, sim.Ports(80, 443), sim.From("192.0.2.0/25", "192.0.2.128/25", "198.51.100.0/24"), Annotate(DenyOthers)),
			sim.Service("udp", sim.UDP, Annotate("allowed-service-tags=AzureCloud,Storage", "additional-public-ips=203.0.113.99")),
			sim.Service("tuned", sim.Ports(80, 443, 8080, 9090), sticky,
				Annotate("load-balancer-tcp-idle-timeout=30", "load-balancer-disable-tcp-reset=true", "load-balancer-health-probe-interval=10",
					"load-balancer-health-probe-request-path=/ready", "dns-label-name=tuned", "pip-tags=team=web", "pip-ip-tags=RoutingPreference=Internet"),
				AnnotatePort("443_health-probe_protocol=https", "443_health-probe_port=80", "443_health-probe_num-of-probe=3", "8080_no_probe_rule=true", "9090_no_lb_rule=true")),
			sim.Service("shared-web", Annotate("pip-name="+UserIP)),
			sim.Service("shared-tls", sim.Ports(443), Annotate("load-balancer-ipv4="+UserIPAddress, "allowed-ip-ranges=192.0.2.0/24")),
			sim.Service("remote", Annotate("pip-name="+RemoteIP, "load-balancer-resource-group="+OtherGroup, "disable-load-balancer-nsg-rule=true")),
			sim.Service("prefix", Annotate("pip-prefix-id="+Prefix)),
			sim.Service("node-ports", Annotate(NoFloatingIP)),
			sim.Service("internal", sim.From("10.0.0.0/8"), Annotate(Internal, DenyOthers)),
			sim.Service("internal-fixed", Annotate(Internal, "load-balancer-internal-subnet=frontends", "load-balancer-ipv4=10.1.200.5")),
			sim.Service("internal-all-ports", sim.Ports(80, 443), Annotate(Internal, "load-balancer-enable-high-availability-ports=true")),
		},
	}, {
		Name: "ip-pools",
		Configure: func(config string) string {
			return With(config, IPPools, SharedProbes, `"loadBalancerName": "edge"`, `"disableOutboundSNAT": true`, `"tags": "env=test, team=core"`, `"tagsMap": {"Team": "net"}`)
		},
		Services: []*v1.Service{
			sim.Service("one"),
			sim.Service("two", sim.UDP, Annotate("pip-tags=team=web")),
			sim.Service("local", sim.LocalTraffic, Annotate(NoFloatingIP)),
			sim.Service("internal", Annotate(Internal)),
		},
	}}
}
