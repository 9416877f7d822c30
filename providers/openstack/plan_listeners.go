package openstack

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/listeners"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const forwardedForHeader = "X-Forwarded-For"

// occupies goes by transport and number. Names and indexes go stale.
func occupies(l listeners.Listener, port v1.ServicePort) bool {
	return l.ProtocolPort == int(port.Port) && transportOf(l.Protocol) == protocolOf(port)
}

func (p *planner) listenerAt(port v1.ServicePort) (listeners.Listener, bool) {
	return slicesx.First(p.children.listeners, func(l listeners.Listener) bool { return occupies(l, port) })
}

func (p *planner) checkPorts() error {
	for _, port := range p.req.Service.Spec.Ports {
		if l, taken := p.listenerAt(port); taken && !p.stake.holds(l) {
			return fmt.Errorf("port %d of load balancer %s is held by listener %s, which is not this Service's", port.Port, p.stake.ID, l.ID)
		}
	}
	return nil
}

// planListeners plans as far down as each port has parents. A new listener gets
// its pool from the next plan.
func (p *planner) planListeners(ctx context.Context) error {
	ports := p.req.Service.Spec.Ports
	if slices.ContainsFunc(ports, func(port v1.ServicePort) bool {
		l, _ := p.listenerAt(port)
		return l.DefaultTlsContainerRef != p.spec.certificate
	}) {
		if err := p.checkCertificate(ctx, p.spec.certificate); err != nil {
			return err
		}
	}
	for i, port := range ports {
		if err := p.planListener(ctx, i, port); err != nil {
			return err
		}
	}
	for _, l := range p.children.listeners {
		if p.stake.holds(l) && !slices.ContainsFunc(ports, func(port v1.ServicePort) bool { return occupies(l, port) }) {
			p.removeListener(l, "the Service has no such port")
		}
	}
	p.removeStrandedPools()
	return nil
}

func (p *planner) planListener(ctx context.Context, index int, port v1.ServicePort) error {
	l, found := p.listenerAt(port)
	if !found {
		opts := p.listenerOptions(index, port)
		opts.LoadbalancerID = p.stake.ID
		p.plan.Add(p.octaviaChange(driver.Create, listenerKind, opts.Name, fmt.Sprintf("%s port %d", opts.Protocol, port.Port), func(ctx context.Context) error {
			return listeners.Create(ctx, p.LoadBalancer, opts).Err
		}))
		return nil
	}
	if want := p.spec.listenerProtocol(port); l.Protocol != want {
		p.removeListener(l, "its protocol becomes "+want, annForwardedFor.Name())
		// Should that wait for the opt-in, the old listener is kept in order.
		if pool, ok := p.children.poolOf(l); ok {
			p.updateListener(l, false)
			return p.planMembers(ctx, pool, port)
		}
		return nil
	}
	p.updateListener(l, true)
	return p.planPool(ctx, index, port, l)
}

func (p *planner) listenerOptions(index int, port v1.ServicePort) listeners.CreateOpts {
	s := p.spec
	opts := listeners.CreateOpts{
		Name: p.names.child(listenerKind, index), Protocol: listeners.Protocol(s.listenerProtocol(port)), ProtocolPort: int(port.Port),
		ConnLimit: &s.connections, DefaultTlsContainerRef: s.certificate,
	}
	if s.forwardedFor {
		opts.InsertHeaders = map[string]string{forwardedForHeader: "true"}
	}
	if p.features.tags {
		opts.Tags = append([]string{p.names.balancer}, s.listenerTags...)
	}
	if p.features.timeouts {
		opts.TimeoutClientData, opts.TimeoutMemberConnect = &s.timeouts.clientData, &s.timeouts.memberConnect
		opts.TimeoutMemberData, opts.TimeoutTCPInspect = &s.timeouts.memberData, &s.timeouts.tcpInspect
	}
	if p.features.sourceRanges {
		opts.AllowedCIDRs = s.sourceRanges
	}
	return opts
}

// updateListener sets only the fields that differ. Those that depend on the
// protocol are left alone unless the listener has the right one.
func (p *planner) updateListener(l listeners.Listener, rightProtocol bool) {
	s := p.spec
	var opts listeners.UpdateOpts
	var d planning.Differences
	if name := p.renamed(l.Name); d.Note("name", name != l.Name) {
		opts.Name = &name
	}
	if d.Note("connection limit", l.ConnLimit != s.connections) {
		opts.ConnLimit = &s.connections
	}
	if d.Note("TLS reference", rightProtocol && l.DefaultTlsContainerRef != s.certificate) {
		opts.DefaultTlsContainerRef = &s.certificate
	}
	if d.Note(forwardedForHeader, rightProtocol && (l.InsertHeaders[forwardedForHeader] == "true") != s.forwardedFor) {
		headers := map[string]string{}
		maps.Copy(headers, l.InsertHeaders)
		if delete(headers, forwardedForHeader); s.forwardedFor {
			headers[forwardedForHeader] = "true"
		}
		opts.InsertHeaders = &headers
	}
	has := timeouts{l.TimeoutClientData, l.TimeoutMemberConnect, l.TimeoutMemberData, l.TimeoutTCPInspect}
	if d.Note("timeouts", p.features.timeouts && has != s.timeouts) {
		opts.TimeoutClientData, opts.TimeoutMemberConnect = &s.timeouts.clientData, &s.timeouts.memberConnect
		opts.TimeoutMemberData, opts.TimeoutTCPInspect = &s.timeouts.memberData, &s.timeouts.tcpInspect
	}
	allowed := l.AllowedCIDRs
	if len(allowed) == 0 {
		allowed = []string{s.sources().Everyone()}
	}
	if d.Note("source ranges", p.features.sourceRanges && !slicesx.SameSet(allowed, s.sourceRanges)) {
		opts.AllowedCIDRs = &s.sourceRanges
	}
	tags, changed := retagged(l.Tags, append([]string{p.stake.name}, s.listenerTags...), append(p.formerTags(), p.previous.listenerTags...))
	if d.Note("tags", p.features.tags && changed) {
		opts.Tags = &tags
	}
	if len(d) > 0 {
		p.plan.Add(p.octaviaChange(driver.Update, listenerKind, l.ID, d.String(), func(ctx context.Context) error {
			return listeners.Update(ctx, p.LoadBalancer, l.ID, opts).Err
		}))
	}
}

// removeListener deletes the pool first, which nothing would lead to afterwards.
func (p *planner) removeListener(l listeners.Listener, reason string, restsOn ...string) {
	if pool, ok := p.children.poolOf(l); ok {
		p.removePool(pool, reason, restsOn...)
	}
	p.plan.Add(p.disruptive(p.octaviaChange(driver.Delete, listenerKind, l.ID, reason, func(ctx context.Context) error {
		return listeners.Delete(ctx, p.LoadBalancer, l.ID).Err
	}), restsOn...))
}
