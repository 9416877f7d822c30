package azure

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unicode"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/providers/annotation"
)

// portPlaceholder stands for a Service port's number in an annotation's name.
const (
	portPlaceholder = "<port>"
	portPrefix      = "service.beta.kubernetes.io/port_" + portPlaceholder + "_"
)

var annotations = annotation.NewSet("service.beta.kubernetes.io/azure-")

var (
	internalKey = flag("load-balancer-internal", "Puts the Service on the internal load balancer, at a private address.")
	subnetKey   = annotations.String("load-balancer-internal-subnet", "The subnet of an internal address, in place of `subnetName`.")
	addressKeys = map[family]annotation.Key[netip.Addr]{
		ipv4: annotation.Declare(annotations, "load-balancer-ipv4", "address",
			"The address wanted, in place of `spec.loadBalancerIP`. A public one must exist. Services that name one address share it.", addressParser(ipv4)),
		ipv6: annotation.Declare(annotations, "load-balancer-ipv6", "address", "The same for IPv6.", addressParser(ipv6)),
	}
	publicIPNameKeys = map[family]annotation.Key[string]{
		ipv4: annotations.String("pip-name", "An existing public IP to use. It beats an address and a prefix."),
		ipv6: annotations.String("pip-name-ipv6", "The same for IPv6. A Service with IPv6 alone may use either."),
	}
	prefixKeys = map[family]annotation.Key[string]{
		ipv4: annotations.String("pip-prefix-id", "The ID of a public IP prefix to allocate from. It beats an address."),
		ipv6: annotations.String("pip-prefix-id-ipv6", "The same for IPv6. A Service with IPv6 alone may use either."),
	}
	publicIPGroupKey = annotations.String("load-balancer-resource-group", "The resource group of the public IP, not of the load balancer.")
	dnsLabelKey      = annotations.String("dns-label-name", "The public IP's DNS label. An empty value clears it; without the annotation it is left alone.")
	publicIPTagsKey  = annotations.Pairs("pip-tags", "Tags for a public IP that is ours, over those of the config.")
	ipTagsKey        = annotations.Pairs("pip-ip-tags", "IP tags, as `type=tag`. A change replaces the public IP, and so the address.")
	additionalKey    = annotation.Declare(annotations, "additional-public-ips", "list", "Further addresses for the status and the security rules.", parseAddresses)

	allowedRangesKey = annotations.List("allowed-ip-ranges", "Source ranges. It cannot be set together with `spec.loadBalancerSourceRanges`.")
	sourceRangesKey  = annotations.List(v1.AnnotationLoadBalancerSourceRangesKey, "Further source ranges, under the same condition.")
	serviceTagsKey   = annotations.List("allowed-service-tags", "Azure service tags that may connect.")
	denyOthersKey    = flag("deny-all-except-load-balancer-source-ranges", "With source ranges, also shuts out the rest of the virtual network.")
	noFirewallKey    = flag("disable-load-balancer-nsg-rule", "Keeps no security rules for the Service.")

	noFloatingIPKey = flag("disable-load-balancer-floating-ip", "Sends traffic to the Nodes' own addresses and node ports.")
	idleTimeoutKey  = annotations.Int("load-balancer-tcp-idle-timeout", "Minutes until an idle connection ends.", 4, 100).Default(4)
	noResetKey      = flag("load-balancer-disable-tcp-reset", "Ends idle connections without a reset.")
	allPortsKey     = flag("load-balancer-enable-high-availability-ports", "Forwards every port and protocol of an internal address.")

	probeProtocolKey  = annotations.String("load-balancer-health-probe-protocol", "`Tcp`, `Http` or `Https`; anything else is `Tcp`. A port's `appProtocol` beats it.")
	probePathKey      = annotations.String("load-balancer-health-probe-request-path", "The path of an HTTP or HTTPS probe.").Default("/")
	probeIntervalKey  = annotations.Int("load-balancer-health-probe-interval", "Seconds between probes. Times the count, it must stay below 120.", 5, 59).Default(5)
	probeThresholdKey = annotations.Int("load-balancer-health-probe-num-of-probe", "How many probes in a row change a Node's health.", 2, 23).Default(2)

	portNoRuleKey         = flag(portPrefix+"no_lb_rule", "Leaves the port off the load balancer.")
	portNoProbeKey        = flag(portPrefix+"no_probe_rule", "Gives the port no probe.")
	portProbePortKey      = annotations.String(portPrefix+"health-probe_port", "The port to probe: a Service port's name or number, for its node port, or else any number.")
	portProbeProtocolKey  = annotations.String(portPrefix+"health-probe_protocol", "The probe's protocol, for one port. It beats `appProtocol`.")
	portProbePathKey      = annotations.String(portPrefix+"health-probe_request-path", "The probe's path, for one port.")
	portProbeIntervalKey  = annotations.Int(portPrefix+"health-probe_interval", "The probe's interval, for one port.", 5, 59)
	portProbeThresholdKey = annotations.Int(portPrefix+"health-probe_num-of-probe", "The probe's count, for one port.", 2, 23)

	privateLinkKey = flag("pls-create", "Only `false` is accepted: Private Link Services are not built.")
	retiredKeys    = []annotation.Key[string]{
		annotations.String("shared-securityrule", "Ignored, as upstream does: equal rules are always shared."),
		annotations.String("load-balancer-mixed-protocols", "Ignored, as upstream does: protocols can always be mixed."),
	}
)

const noPrivateLink = "Private Link Services are not built."

func init() {
	annotations.Refuse("load-balancer-mode", "It chooses among Basic load balancers.")
	annotations.Refuse("load-balancer-configurations", "It chooses among multiple standard load balancers.")
	for _, name := range []string{
		"name", "resource-group", "ip-configuration-subnet", "ip-configuration-ip-address-count", "ip-configuration-ip-address",
		"fqdns", "proxy-protocol", "visibility", "auto-approval",
	} {
		annotations.Refuse("pls-"+name, noPrivateLink)
	}
}

// flag declares a boolean that takes no 1 or t, which upstream reads as false.
func flag(name, meaning string) annotation.Key[bool] {
	return annotation.Declare(annotations, name, "boolean", meaning, func(text string) (bool, error) {
		if !containsFold([]string{"true", "false"}, text) {
			return false, errors.New("want true or false")
		}
		return strings.EqualFold(text, "true"), nil
	}).Default(false)
}

func forPort[T any](key annotation.Key[T], port int32) annotation.Key[T] {
	return key.With(portPlaceholder, fmt.Sprint(port))
}

func addressParser(f family) func(string) (netip.Addr, error) {
	return func(text string) (netip.Addr, error) {
		if address := addressOf(text); address.IsValid() && familyOf(address) == f {
			return address, nil
		}
		return netip.Addr{}, fmt.Errorf("want an %s address", f)
	}
}

func parseAddresses(text string) ([]netip.Addr, error) {
	var addresses []netip.Addr
	for _, item := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if !addressOf(item).IsValid() {
			return nil, fmt.Errorf("%q is not an IP address", item)
		}
		addresses = append(addresses, addressOf(item))
	}
	return addresses, nil
}
