package azure

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/providers/annotation"
)

// longestProbeSpan is the bound on a probe's interval times its count.
const longestProbeSpan = 120

// forwarding says how traffic gets from an address to the Nodes.
type forwarding struct {
	rules []rule
	// floating keeps the load balancer's address and port on each packet.
	floating     bool
	idleMinutes  int32
	reset        bool
	distribution armnetwork.LoadDistribution
}

type servicePort struct {
	protocol v1.Protocol
	number   int32
}

func portOf(port v1.ServicePort) servicePort {
	return servicePort{cmp.Or(port.Protocol, v1.ProtocolTCP), port.Port}
}

type rule struct {
	servicePort
	nodePort int32
	// allPorts forwards everything. The port then only names the rule.
	allPorts bool
	probe    *probe
}

type probe struct {
	// namedAfter is zero for the probe that all Services share.
	namedAfter          servicePort
	protocol            armnetwork.ProbeProtocol
	port                int32
	path                string
	interval, threshold int32
}

func parseForwarding(r *annotation.Reader, cfg Config, service *v1.Service, internal bool) (forwarding, error) {
	f := forwarding{
		floating: !noFloatingIPKey.Get(r), idleMinutes: idleTimeoutKey.Get(r), reset: !noResetKey.Get(r),
		distribution: armnetwork.LoadDistributionDefault,
	}
	if service.Spec.SessionAffinity == v1.ServiceAffinityClientIP {
		f.distribution = armnetwork.LoadDistributionSourceIP
	}
	probes := newProbeParser(r, cfg, service)
	if internal && allPortsKey.Get(r) && len(service.Spec.Ports) > 0 {
		f.rules = []rule{{servicePort: portOf(service.Spec.Ports[0]), allPorts: true, probe: probes.forAllPorts()}}
		return f, nil
	}
	var errs []error
	for _, port := range service.Spec.Ports {
		if forPort(portNoRuleKey, port.Port).Get(r) {
			continue
		}
		next := rule{servicePort: portOf(port), nodePort: port.NodePort}
		if !forPort(portNoProbeKey, port.Port).Get(r) {
			next.probe = probes.forPort(port)
		}
		switch {
		case port.Protocol == v1.ProtocolSCTP && !internal:
			errs = append(errs, fmt.Errorf("port %d: SCTP needs an internal load balancer", port.Port))
		case next.probe != nil && next.probe.port == 0, !f.floating && port.NodePort == 0:
			errs = append(errs, fmt.Errorf("port %d has no node port to probe or send to; leave allocateLoadBalancerNodePorts on", port.Port))
		}
		f.rules = append(f.rules, next)
	}
	return f, errors.Join(errs...)
}

type probeParser struct {
	r       *annotation.Reader
	service *v1.Service
	// common is the probe of the Node itself, if there is one.
	common *probe
	shared bool
}

func newProbeParser(r *annotation.Reader, cfg Config, service *v1.Service) probeParser {
	p := probeParser{r: r, service: service}
	switch port := service.Spec.HealthCheckNodePort; {
	case service.Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal:
		p.common = p.timed(port, probe{namedAfter: servicePort{v1.ProtocolTCP, port}, protocol: armnetwork.ProbeProtocolHTTP, port: port, path: "/healthz"})
	case strings.EqualFold(cfg.ClusterServiceLoadBalancerHealthProbeMode, probeModeShare):
		p.shared, p.common = true, &probe{
			protocol: armnetwork.ProbeProtocolHTTP, port: int32(cfg.ClusterServiceSharedLoadBalancerHealthProbePort),
			path: cfg.ClusterServiceSharedLoadBalancerHealthProbePath, interval: 5, threshold: 2,
		}
	}
	return p
}

func (p probeParser) forAllPorts() *probe {
	if p.common != nil {
		return p.common
	}
	for _, port := range p.service.Spec.Ports {
		if own := p.forPort(port); own != nil {
			own.namedAfter = portOf(p.service.Spec.Ports[0])
			return own
		}
	}
	return nil
}

func (p probeParser) forPort(port v1.ServicePort) *probe {
	if p.shared || portOf(port).protocol != v1.ProtocolTCP {
		return p.common
	}
	target, chosen := p.target(port)
	if !chosen && p.common != nil {
		return p.common
	}
	own := probe{namedAfter: portOf(port), protocol: armnetwork.ProbeProtocolTCP, port: target}
	protocol := cmp.Or(forPort(portProbeProtocolKey, port.Port).Get(p.r), opt.Val(port.AppProtocol), probeProtocolKey.Get(p.r))
	for _, web := range []armnetwork.ProbeProtocol{armnetwork.ProbeProtocolHTTP, armnetwork.ProbeProtocolHTTPS} {
		if strings.EqualFold(protocol, string(web)) {
			own.protocol, own.path = web, forPort(portProbePathKey, port.Port).Or(p.r, probePathKey.Get(p.r))
		}
	}
	return p.timed(port.Port, own)
}

// target returns the port to probe, and whether an annotation chose it.
func (p probeParser) target(port v1.ServicePort) (int32, bool) {
	key := forPort(portProbePortKey, port.Port)
	text, chosen := key.Lookup(p.r)
	if !chosen {
		return port.NodePort, false
	}
	for _, other := range p.service.Spec.Ports {
		if strings.EqualFold(other.Name, text) || fmt.Sprint(other.Port) == text {
			return other.NodePort, true
		}
	}
	number, err := strconv.ParseUint(text, 10, 16)
	if err != nil || number == 0 {
		key.Reject(p.r, "want the name of one of the Service's ports, or a port number")
		return port.NodePort, false
	}
	return int32(number), true
}

func (p probeParser) timed(port int32, own probe) *probe {
	intervalKey := forPort(portProbeIntervalKey, port)
	own.interval = intervalKey.Or(p.r, probeIntervalKey.Get(p.r))
	own.threshold = forPort(portProbeThresholdKey, port).Or(p.r, probeThresholdKey.Get(p.r))
	if own.interval*own.threshold >= longestProbeSpan {
		if _, set := intervalKey.Lookup(p.r); !set {
			intervalKey = probeIntervalKey
		}
		intervalKey.Reject(p.r, fmt.Sprintf("the interval times the number of probes must be below %d", longestProbeSpan))
	}
	return &own
}
