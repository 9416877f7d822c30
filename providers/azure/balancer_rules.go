package azure

import (
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/opt"
)

// transportProtocols has SCTP as All, which is the only way Azure carries it.
var transportProtocols = map[v1.Protocol]armnetwork.TransportProtocol{
	v1.ProtocolTCP:  armnetwork.TransportProtocolTCP,
	v1.ProtocolUDP:  armnetwork.TransportProtocolUDP,
	v1.ProtocolSCTP: armnetwork.TransportProtocolAll,
}

func (s share) buildRule(r rule, f family, on *frontend) *armnetwork.LoadBalancingRule {
	ref := func(kind, name string) *armnetwork.SubResource {
		return &armnetwork.SubResource{ID: s.id.child(kind, name).ptr()}
	}
	protocol, port, floating := transportProtocols[r.protocol], r.number, s.spec.floating
	if r.allPorts {
		protocol, port, floating = armnetwork.TransportProtocolAll, 0, true
	}
	backendPort := port
	if floating = floating && (!s.spec.internal || f == ipv4); !floating { // Azure has no internal floating IPv6
		backendPort = r.nodePort
	}
	p := &armnetwork.LoadBalancingRulePropertiesFormat{
		Protocol: &protocol, FrontendPort: &port, BackendPort: &backendPort, EnableFloatingIP: &floating,
		FrontendIPConfiguration: ref("frontendIPConfigurations", opt.Val(on.Name)), BackendAddressPool: ref("backendAddressPools", poolName(s.cluster, f)),
		LoadDistribution: new(s.spec.distribution), IdleTimeoutInMinutes: new(s.spec.idleMinutes), DisableOutboundSnat: new(s.cfg.DisableOutboundSNAT),
	}
	if protocol == armnetwork.TransportProtocolTCP || r.allPorts {
		p.EnableTCPReset = new(s.spec.reset)
	}
	if r.probe != nil {
		p.Probe = ref("probes", s.probeName(*r.probe, f))
	}
	return &armnetwork.LoadBalancingRule{Name: new(s.spec.rule(f, r.servicePort)), Properties: p}
}

func (s share) probeName(p probe, f family) string {
	if p.namedAfter == (servicePort{}) {
		return sharedProbeName
	}
	return s.spec.rule(f, p.namedAfter)
}

func (s share) buildProbe(p probe, f family) *armnetwork.Probe {
	built := &armnetwork.Probe{Name: new(s.probeName(p, f)), Properties: &armnetwork.ProbePropertiesFormat{
		Protocol: &p.protocol, Port: &p.port, IntervalInSeconds: &p.interval, ProbeThreshold: &p.threshold,
	}}
	if p.path != "" {
		built.Properties.RequestPath = &p.path
	}
	return built
}

// sameRule compares the fields that buildRule sets.
func sameRule(have, want *armnetwork.LoadBalancingRule) bool {
	h, w := opt.Val(have.Properties), want.Properties
	sameRef := func(a, b *armnetwork.SubResource) bool { return idOf(opt.Val(a).ID).is(opt.Val(b).ID) }
	return is(h.Protocol, *w.Protocol) && is(h.LoadDistribution, *w.LoadDistribution) &&
		opt.Val(h.FrontendPort) == *w.FrontendPort && opt.Val(h.BackendPort) == *w.BackendPort &&
		opt.Val(h.EnableFloatingIP) == *w.EnableFloatingIP && opt.Val(h.DisableOutboundSnat) == *w.DisableOutboundSnat &&
		opt.Val(h.IdleTimeoutInMinutes) == *w.IdleTimeoutInMinutes && (w.EnableTCPReset == nil || opt.Val(h.EnableTCPReset) == *w.EnableTCPReset) &&
		sameRef(h.FrontendIPConfiguration, w.FrontendIPConfiguration) && sameRef(h.BackendAddressPool, w.BackendAddressPool) && sameRef(h.Probe, w.Probe)
}

func sameProbe(have, want *armnetwork.Probe) bool {
	h, w := opt.Val(have.Properties), want.Properties
	return is(h.Protocol, *w.Protocol) && opt.Val(h.Port) == *w.Port && opt.Val(h.RequestPath) == opt.Val(w.RequestPath) &&
		opt.Val(h.IntervalInSeconds) == *w.IntervalInSeconds && opt.Val(h.ProbeThreshold) == *w.ProbeThreshold
}

// collides reports whether two rules want the same traffic.
func collides(a, b *armnetwork.LoadBalancingRule) bool {
	x, y := opt.Val(a.Properties), opt.Val(b.Properties)
	takesAll := func(p armnetwork.LoadBalancingRulePropertiesFormat) bool {
		return is(p.Protocol, armnetwork.TransportProtocolAll)
	}
	samePort := opt.Val(x.FrontendPort) == opt.Val(y.FrontendPort) || opt.Val(x.FrontendPort) == 0 || opt.Val(y.FrontendPort) == 0
	return idOf(opt.Val(x.FrontendIPConfiguration).ID).is(opt.Val(y.FrontendIPConfiguration).ID) &&
		samePort && (is(x.Protocol, opt.Val(y.Protocol)) || takesAll(x) || takesAll(y))
}
