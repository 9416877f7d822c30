package openstack

import (
	"context"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/listeners"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/monitors"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/pools"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const bySourceIP = "SOURCE_IP"

func (p *planner) planPool(ctx context.Context, index int, port v1.ServicePort, l listeners.Listener) error {
	pool, found := p.children.poolOf(l)
	if !found {
		opts := p.poolOptions(index, port)
		opts.ListenerID = l.ID
		p.plan.Add(p.octaviaChange(driver.Create, poolKind, opts.Name, "for listener "+l.ID, func(ctx context.Context) error {
			return pools.Create(ctx, p.LoadBalancer, opts).Err
		}))
		return nil
	}
	if want := p.spec.poolProtocol(port); pool.Protocol != want {
		p.removePool(pool, "its protocol becomes "+want, annProxy.Name())
		return p.planMembers(ctx, pool, port) // should that wait for the opt-in
	}
	p.updatePool(pool)
	before := len(p.plan.Changes)
	if err := p.planPoolContents(ctx, index, port, pool); err != nil {
		return err
	}
	if stuck(pool) && len(p.plan.Changes) > before {
		p.plan.Changes = p.plan.Changes[:before]
		p.removePool(pool, "it is stuck in "+pool.ProvisioningStatus+", so only a new one can get the right members and monitor")
		p.plan.Changes[before].WithoutOptIn = driver.Skip
	}
	return nil
}

// stuck reports whether the pool of a settled load balancer refuses all changes
// to its members and monitor.
func stuck(pool pools.Pool) bool {
	return pool.ProvisioningStatus != active && pool.ProvisioningStatus != ""
}

// planPoolContents takes a monitor away before the members lose the port that it
// probes, and adds one after they have it.
func (p *planner) planPoolContents(ctx context.Context, index int, port v1.ServicePort, pool pools.Pool) error {
	monitor, err := p.monitorOf(ctx, pool)
	if err != nil {
		return err
	}
	outdated := monitor != nil && (p.spec.monitor == nil || monitor.Type != p.monitorType(port))
	if outdated {
		p.plan.Add(p.monitorDeletion(monitor.ID, "it is off, or of another type"))
	}
	if err := p.planMembers(ctx, pool, port); err != nil {
		return err
	}
	switch {
	case p.spec.monitor == nil:
	case monitor == nil || outdated:
		opts := p.monitorOptions(index, port)
		opts.PoolID = pool.ID
		p.plan.Add(p.octaviaChange(driver.Create, monitorKind, opts.Name, opts.Type+" for pool "+pool.ID, func(ctx context.Context) error {
			return monitors.Create(ctx, p.LoadBalancer, opts).Err
		}))
	default:
		p.updateMonitor(*monitor)
	}
	return nil
}

func (p *planner) poolOptions(index int, port v1.ServicePort) pools.CreateOpts {
	opts := pools.CreateOpts{
		Name: p.names.child(poolKind, index), Protocol: pools.Protocol(p.spec.poolProtocol(port)), LBMethod: pools.LBMethod(p.spec.method),
	}
	if p.spec.sticky {
		opts.Persistence = &pools.SessionPersistence{Type: bySourceIP}
	}
	if p.features.tags {
		opts.Tags = p.spec.poolTags
	}
	return opts
}

func (p *planner) updatePool(pool pools.Pool) {
	var opts pools.UpdateOpts
	var d planning.Differences
	if name := p.renamed(pool.Name); d.Note("name", name != pool.Name) {
		opts.Name = &name
	}
	if d.Note("algorithm", pool.LBMethod != p.spec.method) {
		opts.LBMethod = pools.LBMethod(p.spec.method)
	}
	if d.Note("session affinity", (pool.Persistence.Type == bySourceIP) != p.spec.sticky) {
		if opts.Persistence = (&pools.SessionPersistence{}); p.spec.sticky { // the SDK sends an empty one as null
			opts.Persistence.Type = bySourceIP
		}
	}
	if tags, changed := retagged(pool.Tags, p.spec.poolTags, p.previous.poolTags); d.Note("tags", p.features.tags && changed) {
		opts.Tags = &tags
	}
	if len(d) > 0 {
		p.plan.Add(p.octaviaChange(driver.Update, poolKind, pool.ID, d.String(), func(ctx context.Context) error {
			return pools.Update(ctx, p.LoadBalancer, pool.ID, opts).Err
		}))
	}
}

// removePool deletes the monitor, and then the pool with its members.
func (p *planner) removePool(pool pools.Pool, reason string, restsOn ...string) {
	if pool.MonitorID != "" && !stuck(pool) {
		p.plan.Add(p.disruptive(p.monitorDeletion(pool.MonitorID, reason), restsOn...))
	}
	p.plan.Add(p.disruptive(p.octaviaChange(driver.Delete, poolKind, pool.ID, reason, func(ctx context.Context) error {
		return pools.Delete(ctx, p.LoadBalancer, pool.ID).Err
	}), restsOn...))
}

// removeStrandedPools deletes those of the Service that outlived their listener,
// as they do when it is deleted by hand.
func (p *planner) removeStrandedPools() {
	for _, pool := range p.children.pools {
		used := slices.ContainsFunc(p.children.listeners, func(l listeners.Listener) bool { return l.DefaultPoolID == pool.ID })
		if !used && len(pool.Listeners) == 0 && p.names.isChild(poolKind, pool.Name) {
			p.removePool(pool, "it has no listener")
		}
	}
}

// probePort returns kube-proxy's health port if the monitor is to ask it, or 0.
func (p *planner) probePort(port v1.ServicePort) int {
	service := p.req.Service.Spec
	possible := p.features.httpMonitors && (port.Protocol != v1.ProtocolUDP || p.features.httpMonitorsOnUDP)
	if p.spec.monitor == nil || !possible || service.ExternalTrafficPolicy != v1.ServiceExternalTrafficPolicyLocal {
		return 0
	}
	return int(service.HealthCheckNodePort)
}

func (p *planner) monitorType(port v1.ServicePort) string {
	switch {
	case p.probePort(port) != 0:
		return monitors.TypeHTTP
	case port.Protocol == v1.ProtocolUDP:
		return monitors.TypeUDPConnect
	}
	return protocolOf(port)
}

func (p *planner) monitorOptions(index int, port v1.ServicePort) monitors.CreateOpts {
	m := p.spec.monitor
	opts := monitors.CreateOpts{
		Name: p.names.child(monitorKind, index), Type: p.monitorType(port), Delay: m.delay, Timeout: m.timeout, MaxRetries: m.up, MaxRetriesDown: m.down,
	}
	if opts.Type == monitors.TypeHTTP {
		opts.HTTPMethod, opts.URLPath, opts.ExpectedCodes = "GET", "/healthz", "200"
	}
	return opts
}

func (p *planner) updateMonitor(monitor monitors.Monitor) {
	var opts monitors.UpdateOpts
	var d planning.Differences
	if name := p.renamed(monitor.Name); d.Note("name", name != monitor.Name) {
		opts.Name = &name
	}
	if want := *p.spec.monitor; d.Note("timing", want != probing{monitor.Delay, monitor.Timeout, monitor.MaxRetries, monitor.MaxRetriesDown}) {
		opts.Delay, opts.Timeout, opts.MaxRetries, opts.MaxRetriesDown = want.delay, want.timeout, want.up, want.down
	}
	if len(d) > 0 {
		p.plan.Add(p.octaviaChange(driver.Update, monitorKind, monitor.ID, d.String(), func(ctx context.Context) error {
			return monitors.Update(ctx, p.LoadBalancer, monitor.ID, opts).Err
		}))
	}
}

func (p *planner) monitorDeletion(id, reason string) driver.Change {
	return p.octaviaChange(driver.Delete, monitorKind, id, reason, func(ctx context.Context) error {
		return monitors.Delete(ctx, p.LoadBalancer, id).Err
	})
}
