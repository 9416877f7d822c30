package aws

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/sim"
)

// AnnotationPrefix starts the name of every load-balancer annotation.
const AnnotationPrefix = "service.beta.kubernetes.io/aws-load-balancer-"

// Annotate sets annotations given as "suffix=value".
func Annotate(settings ...string) func(*v1.Service) {
	return sim.Annotate(AnnotationPrefix, settings...)
}

// UpstreamPolicy denies the calls that upstream's published IAM policy lacks.
func UpstreamPolicy(call sim.Call) sim.Fault {
	api, action, _ := strings.Cut(call.Operation, ":")
	lacking := []string{"DescribeTags", "RemoveTags", "SetSubnets", "DescribeTargetGroupAttributes", "ModifyTargetGroupAttributes"}
	if api == "ec2" {
		lacking = []string{"DeleteTags", "ReplaceRoute", "ModifyNetworkInterfaceAttribute", "DescribeSecurityGroupRules"}
	}
	if slices.Contains(lacking, action) {
		return sim.Denied
	}
	return sim.None
}

func scenarios() []sim.Scenario {
	const nlb, cert = "type=nlb", "ssl-cert=" + Certificate
	const policy = "ssl-negotiation-policy=ELBSecurityPolicy-TLS-1-2-2017-01"
	withGlobal := func(settings string) func(string) string {
		return func(config string) string { return config + "\n[Global]\n" + settings }
	}
	return []sim.Scenario{{
		Name: "default",
		Services: []*v1.Service{
			sim.Service("classic"),
			sim.Service("classic-local", sim.LocalTraffic, sim.From("192.0.2.0/24", "198.51.100.0/24")),
			sim.Service("classic-tls", sim.Ports(80, 443), Annotate(cert, policy, "ssl-ports=443", "backend-protocol=http")),
			sim.Service("classic-internal", Annotate("internal=0.0.0.0/0", "proxy-protocol=*", "additional-resource-tags=team=web, empty=,bare")),
			sim.Service("classic-tuned", Annotate("access-log-enabled=true", "access-log-s3-bucket-name=logs", "connection-draining-enabled=true",
				"connection-idle-timeout=120", "cross-zone-load-balancing-enabled=true", "healthcheck-protocol=http", "healthcheck-path=/ready",
				"healthcheck-interval=20", "subnets=public-a,subnet-0publicb")),
			sim.Service("classic-groups", Annotate("security-groups="+SharedGroup, "extra-security-groups="+ExtraGroup)),
			sim.Service("classic-extra", Annotate("extra-security-groups="+ExtraGroup, cert, "backend-protocol=ssl")),
			sim.Service("nlb", sim.Ports(80, 8080), Annotate(nlb, "additional-resource-tags=team=web")),
			sim.Service("nlb-local", sim.LocalTraffic, sim.From("192.0.2.0/24"), Annotate(nlb, "cross-zone-load-balancing-enabled=true")),
			sim.Service("nlb-tls", sim.Ports(80, 443), Annotate(nlb, cert, "ssl-ports=443", "backend-protocol=ssl")),
			sim.Service("nlb-udp", sim.UDP, Annotate(nlb, "eip-allocations=eipalloc-0a,eipalloc-0b,eipalloc-0c")),
			sim.Service("nlb-internal", Annotate(nlb, cert, policy, "internal=true", "subnets=private-a", "private-ipv4-addresses=10.0.127.5",
				"target-group-attributes=proxy_protocol_v2.enabled=true", "healthcheck-protocol=HTTPS", "healthcheck-port=8443",
				"access-log-enabled=true", "access-log-s3-bucket-name=logs", "access-log-s3-bucket-prefix=nlb")),
		},
	}, {
		Name: "shared",
		Configure: withGlobal("KubernetesClusterTag = " + ClusterID + "\nElbSecurityGroup = " + SharedGroup +
			"\nNLBSecurityGroupMode = Managed\nClusterServiceLoadBalancerHealthProbeMode = Shared\n"),
		Services: []*v1.Service{
			sim.Service("classic-one"),
			sim.Service("classic-two", sim.LocalTraffic),
			sim.Service("nlb-one", sim.From("192.0.2.0/24"), Annotate(nlb, "additional-resource-tags=team=web")),
			sim.Service("nlb-two", Annotate(nlb)),
			sim.Service("nlb-groups", Annotate(nlb, "security-groups="+SharedGroup)),
		},
	}}
}
