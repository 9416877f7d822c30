package openstack

import (
	"errors"
	"math"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/providers/annotation"
)

const (
	// mostProbes is Octavia's limit on a monitor's two counts.
	mostProbes = 10
	proxyV1    = "PROXY"
	proxyV2    = "PROXYV2"
)

var (
	methods     = []string{"ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT"}
	annotations = annotation.NewSet("loadbalancer.openstack.org/")
)

var (
	annInternal = annotations.Bool("service.beta.kubernetes.io/openstack-internal-load-balancer",
		"No floating IP. `internal-lb` forces this on every Service.")
	annSourceRanges = annotations.List(v1.AnnotationLoadBalancerSourceRangesKey,
		"Ranges that may connect, if `spec.loadBalancerSourceRanges` is empty. With neither, everyone may.")
	annClass = annotations.String("class", "Names a `[LoadBalancerClass]`.")

	annSubnet       = annotations.String("subnet-id", "† Subnet of the VIP. The class comes first, except for an internal Service; then this; then the config; then the first Node's subnet.")
	annNetwork      = annotations.String("network-id", "† Network of the VIP, in the same order.")
	annPort         = annotations.String("port-id", "† An existing port to be the VIP, in place of a subnet and network.")
	annMemberSubnet = annotations.String("member-subnet-id", "Subnet of new members. Then the class, the config, the config's `subnet-id`, and the VIP's subnet.")
	annFlavor       = annotations.String("flavor-id", "† ‡ Octavia flavor.")
	annZone         = annotations.String("availability-zone", "† ‡ Octavia availability zone.")

	annFloatingNetwork  = annotations.String("floating-network-id", "† ‡ Network of the floating IP, unless the class names one. The default is the first external network with IPv4.")
	annFloatingSubnetID = annotations.String("floating-subnet-id", "† Subnet of the floating IP. The three `floating-subnet` settings are taken together: from the class, else from here, else from the config.")
	annFloatingSubnet   = annotations.String("floating-subnet", "† Name of that subnet: a glob, or `~` and a regular expression. A leading `!` negates.")
	annFloatingTags     = annotations.String("floating-subnet-tags", "† Tags of that subnet: any of a list, or with a leading `&` all. A leading `!` negates.")
	annKeepFloatingIP   = annotations.Bool("keep-floatingip", "Never deletes the floating IP.")

	annProxy = annotation.Declare(annotations, "proxy-protocol", "`true`, `v1`, `v2`, `false`",
		"Sends the PROXY protocol to the Nodes.", parseProxy)
	annForwardedFor = annotations.Bool("x-forwarded-for", "Makes listeners and pools HTTP, and adds `X-Forwarded-For`. Not with `proxy-protocol`.")
	annCertificate  = annotations.String("default-tls-container-ref", "‡ URL of a Barbican container or secret. Makes every listener terminate TLS.")
	annConnections  = annotations.Int("connection-limit", "Connections for each listener. -1 is no limit.", -1, math.MaxInt32).Default(-1)
	annMethod       = annotations.Enum("lb-method", "The pools' algorithm. The default is the config's.", methods...)

	annClientData    = annotations.Int("timeout-client-data", "Milliseconds that a client may be silent.", 0, math.MaxInt32).Default(50000)
	annMemberConnect = annotations.Int("timeout-member-connect", "Milliseconds to connect to a Node.", 0, math.MaxInt32).Default(5000)
	annMemberData    = annotations.Int("timeout-member-data", "Milliseconds that a Node may be silent.", 0, math.MaxInt32).Default(50000)
	annTCPInspect    = annotations.Int("timeout-tcp-inspect", "Milliseconds to wait for more packets to inspect.", 0, math.MaxInt32).Default(0)

	annMonitor = annotation.Declare(annotations, "enable-health-monitor", "boolean",
		"Gives each pool a monitor. The default is `create-monitor`.", annotation.ParseBool)
	annMonitorDelay   = annotations.Int("health-monitor-delay", "Seconds between probes. The default of these four is the config's.", 1, math.MaxInt32)
	annMonitorTimeout = annotations.Int("health-monitor-timeout", "Seconds to wait for an answer.", 1, math.MaxInt32)
	annMonitorUp      = annotations.Int("health-monitor-max-retries", "Passes that make a Node healthy.", 1, mostProbes)
	annMonitorDown    = annotations.Int("health-monitor-max-retries-down", "Failures that make a Node unhealthy.", 1, mostProbes)

	annNodeSelector = annotations.String("node-selector", "‡ Labels that a Node needs to be a member, as `k=v,k2`. A key with no value matches any.")
	annHostname     = annotations.String("hostname", "Publishes this name in place of the address.")

	annBalancerTags = annotations.List("load-balancer-tags", "Further tags for the load balancer, if the Service owns it.")
	annListenerTags = annotations.List("listener-tags", "Further tags for the Service's listeners.")
	annPoolTags     = annotations.List("pool-tags", "Further tags for the Service's pools.")

	annID      = annotations.String("load-balancer-id", "Written by the provider. Set it yourself to share an existing load balancer.")
	annAddress = annotations.String("load-balancer-address", "Written by the provider: the floating IP, or else the VIP.")
)

// parseProxy returns the pools' protocol, or nothing.
func parseProxy(text string) (string, error) {
	switch strings.ToLower(text) {
	case "true", "v1":
		return proxyV1, nil
	case "v2":
		return proxyV2, nil
	case "false":
		return "", nil
	}
	return "", errors.New("want true, v1, v2 or false")
}
