package aws

import (
	"errors"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/providers/annotation"
)

const trafficPort = "traffic-port"

var annotations = annotation.NewSet("service.beta.kubernetes.io/aws-load-balancer-")

var (
	annType = annotations.String("type",
		"`nlb` for a Network Load Balancer. `external` or `nlb-ip` leaves the Service to another controller. Anything else is Classic.")
	annInternal = annotations.String("internal",
		"Any value but `false` gives a private load balancer. A later change needs the opt-in.")
	annSubnets = annotations.List("subnets",
		"Subnet IDs or `Name` tags, in place of discovery. On an NLB, a later change needs the opt-in.")
	annTags = annotations.Pairs("additional-resource-tags",
		"Tags for the load balancer and its parts.")
	annNodeLabels = annotations.Pairs("target-node-labels",
		"Labels that a Node needs to be a backend. An empty value matches any.")
	annSourceRanges = annotations.List(v1.AnnotationLoadBalancerSourceRangesKey,
		"IPv4 ranges that may connect, if `spec.loadBalancerSourceRanges` is empty. With neither, everyone may.")
	annGroups = annotations.List("security-groups",
		"Groups to attach in place of a created one. Their rules are not edited. An NLB needs `NLBSecurityGroupMode = Managed`.")
	annExtraGroups = annotations.List("extra-security-groups",
		"Classic only. Further groups to attach.")

	annCertificate = annotations.String("ssl-cert",
		"Certificate ARN. Makes TCP listeners terminate TLS.")
	annTLSPorts = annotations.List("ssl-ports",
		"Port numbers or names that get the certificate. Empty or `*` means all.")
	annTLSPolicy = annotations.String("ssl-negotiation-policy",
		"AWS security policy for TLS listeners.")
	annBackendProtocol = annotations.String("backend-protocol",
		"What the pods speak: `tcp`, `ssl`, `http` or `https`. An NLB heeds only `ssl`.")
	annProxyProtocol = annotations.Enum("proxy-protocol",
		"Classic only. Sends PROXY protocol v1 to all backend ports.", "*")

	annAccessLog       = annotations.Bool("access-log-enabled", "Writes access logs to S3.")
	annAccessLogBucket = annotations.String("access-log-s3-bucket-name", "Bucket for access logs. Required when they are on.")
	annAccessLogPrefix = annotations.String("access-log-s3-bucket-prefix", "Key prefix for access logs.")
	annAccessLogPeriod = annotations.Int("access-log-emit-interval", "Classic only. Minutes between access logs: 5 or 60.", 5, 60)
	annDraining        = annotations.Bool("connection-draining-enabled", "Classic only. Lets connections finish when a backend leaves.")
	annDrainingTimeout = annotations.Int("connection-draining-timeout", "Classic only. Seconds that draining may take.", 1, 3600)
	annIdleTimeout     = annotations.Int("connection-idle-timeout", "Classic only. Seconds that a connection may be idle.", 1, 4000).Default(60)
	annCrossZone       = annotations.Bool("cross-zone-load-balancing-enabled", "Spreads each zone's traffic over all zones.")

	annHealthProtocol = annotations.Enum("healthcheck-protocol",
		"Protocol of the health check. `SSL` is Classic only.", "TCP", "HTTP", "HTTPS", "SSL")
	annHealthPort = annotation.Declare(annotations, "healthcheck-port", "port or `"+trafficPort+"`",
		"Port of the health check.", parseHealthPort)
	annHealthPath         = annotations.String("healthcheck-path", "Path of an HTTP or HTTPS health check.")
	annHealthInterval     = annotations.Int("healthcheck-interval", "Seconds between health checks.", 5, 300)
	annHealthTimeout      = annotations.Int("healthcheck-timeout", "Seconds to wait for an answer. Classic: at most 60, and below the interval.", 2, 120)
	annHealthyThreshold   = annotations.Int("healthcheck-healthy-threshold", "Passes that make a backend healthy.", 2, 10)
	annUnhealthyThreshold = annotations.Int("healthcheck-unhealthy-threshold", "Failures that make a backend unhealthy.", 2, 10)

	annElasticIPs = annotations.List("eip-allocations",
		"NLB only. One Elastic IP allocation for each subnet. A later change needs the opt-in.")
	annPrivateIPs = annotations.List("private-ipv4-addresses",
		"NLB only. One private address for each subnet. A later change needs the opt-in.")
	annTargetAttributes = annotations.Pairs("target-group-attributes",
		"NLB only. `preserve_client_ip.enabled` and `proxy_protocol_v2.enabled`, each `true` or `false`. A dropped key keeps its last value.")
)

// parseHealthPort returns 0 for the traffic port.
func parseHealthPort(text string) (int32, error) {
	if strings.EqualFold(text, trafficPort) {
		return 0, nil
	}
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("want a port from 1 to 65535, or " + trafficPort)
	}
	return int32(port), nil
}
