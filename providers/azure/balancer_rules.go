package azure

import (
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	v1 "k8s.io/api/core/v1"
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
		FrontendIPConfiguration: ref("frontendIPConfigurations", deref(on.Name)), BackendAddressPool: ref("backendAddressPools", poolName(s.cluster, f)),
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
	h, w := deref(have.Properties), want.Properties
	sameRef := func(a, b *armnetwork.SubResource) bool { return idOf(deref(a).ID).is(deref(b).ID) }
	return is(h.Protocol, *w.Protocol) && is(h.LoadDistribution, *w.LoadDistribution) &&
		deref(h.FrontendPort) == *w.FrontendPort && deref(h.BackendPort) == *w.BackendPort &&
		deref(h.EnableFloatingIP) == *w.EnableFloatingIP && deref(h.DisableOutboundSnat) == *w.DisableOutboundSnat &&
		deref(h.IdleTimeoutInMinutes) == *w.IdleTimeoutInMinutes && (w.EnableTCPReset == nil || deref(h.EnableTCPReset) == *w.EnableTCPReset) &&
		sameRef(h.FrontendIPConfiguration, w.FrontendIPConfiguration) && sameRef(h.BackendAddressPool, w.BackendAddressPool) && sameRef(h.Probe, w.Probe)
}

func sameProbe(have, want *armnetwork.Probe) bool {
	h, w := deref(have.Properties), want.Properties
	return is(h.Protocol, *w.Protocol) && deref(h.Port) == *w.Port && deref(h.RequestPath) == deref(w.RequestPath) &&
		deref(h.IntervalInSeconds) == *w.IntervalInSeconds && deref(h.ProbeThreshold) == *w.ProbeThreshold
}

// collides reports whether two rules want the same traffic.
func collides(a, b *armnetwork.LoadBalancingRule) bool {
	x, y := deref(a.Properties), deref(b.Properties)
	takesAll := func(p armnetwork.LoadBalancingRulePropertiesFormat) bool {
		return is(p.Protocol, armnetwork.TransportProtocolAll)
	}
	samePort := deref(x.FrontendPort) == deref(y.FrontendPort) || deref(x.FrontendPort) == 0 || deref(y.FrontendPort) == 0
	return idOf(deref(x.FrontendIPConfiguration).ID).is(deref(y.FrontendIPConfiguration).ID) &&
		samePort && (is(x.Protocol, deref(y.Protocol)) || takesAll(x) || takesAll(y))
}
