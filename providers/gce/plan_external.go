package gce

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/api/compute/v1"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// vmsInNewPool is how many VMs a target pool is made with.
const vmsInNewPool = 200

// planExternal plans a forwarding rule to a target pool. The rule comes last,
// so where there is one, the rest was once complete.
func (p *planner) planExternal(ctx context.Context) error {
	pool, err := p.findPool(ctx)
	if err != nil {
		return err
	}
	want := compute.ForwardingRule{
		Target: p.regional("targetPools", p.names.balancer).String(), NetworkTier: tierOf(p.spec.tier),
		PortRange: fmt.Sprintf("%d-%d", p.spec.ports[0], p.spec.ports[len(p.spec.ports)-1]),
	}
	if p.rule != nil {
		want.NetworkTier = tierOf(cmp.Or(p.spec.tier, p.rule.NetworkTier))
	}
	moves := p.chooseIP(p.rule != nil && tierOf(p.rule.NetworkTier) == want.NetworkTier)
	stalePool := pool != nil && pool.SessionAffinity != "" && pool.SessionAffinity != p.spec.sessionAffinity()
	d := p.compareExternalRule(want)
	d.note("address", moves)
	d.note("session affinity", stalePool)

	address, err := p.planAddress(ctx, addressPool{tier: want.NetworkTier}, moves, len(d) > 0)
	if err != nil {
		return err
	}
	if moves { // the firewalls need the new address
		p.add(address.reserve...)
		address.reserve = nil
	}
	if err := p.planFirewall(ctx, p.trafficOpening()); err != nil {
		return err
	}
	probing, err := p.planProbing(ctx, pool, stalePool)
	if err != nil {
		return err
	}
	if pool != nil && !stalePool {
		p.planPoolCheck(pool, probing)
		p.planPoolMembers(linksOf(pool.Instances))
	}
	if len(d) > 0 {
		p.add(address.reserve...)
		p.planRuleDeletion("to replace it, for its " + d.String())
		if stalePool {
			p.planPoolDeletion()
		}
		if pool == nil || stalePool {
			p.planNewPool(pool)
		}
		p.planRule(want)
	}
	p.add(address.release...)
	p.planAnnotation(p.names.balancer)
	return p.planUnusedChecks(ctx, probing.ownCheckExists, probing.usedSharedCheck)
}

func (p *planner) findPool(ctx context.Context) (*compute.TargetPool, error) {
	return find(ctx, p.api.TargetPools.Get(p.project, p.region, p.names.balancer))
}

func (p *planner) compareExternalRule(want compute.ForwardingRule) (d differences) {
	if p.rule != nil {
		d.note("protocol", p.rule.IPProtocol != string(p.spec.protocol))
		d.note("ports", p.rule.PortRange != want.PortRange)
		d.note("target", linkOf(p.rule.Target) != linkOf(want.Target))
	}
	return d
}

// probing is how a pool's health check stands.
type probing struct {
	// attach is set if the pool is to get the Service's check in place of its own.
	attach                          bool
	ownCheckExists, usedSharedCheck bool
}

// planProbing plans the check and its firewall. A pool from before there were
// checks, or with one of an admin's, stays so until the traffic policy changes.
func (p *planner) planProbing(ctx context.Context, pool *compute.TargetPool, stalePool bool) (probing, error) {
	var state probing
	if !p.spec.local {
		own, err := p.findCheck(ctx, external, p.names.balancer)
		if err != nil {
			return state, err
		}
		state.ownCheckExists = own != nil
	}
	var attached []link
	if pool != nil {
		attached = linksOf(pool.HealthChecks)
	}
	state.usedSharedCheck = slices.Contains(attached, p.checkLink(external, p.names.sharedCheck()))
	if !slices.Contains(attached, p.checkLink(external, p.checkName())) {
		newPolicy := p.req.Previous.Spec.ExternalTrafficPolicy != p.req.Service.Spec.ExternalTrafficPolicy
		if state.attach = pool == nil || stalePool || p.spec.local || state.ownCheckExists || newPolicy; !state.attach {
			return state, nil
		}
	}
	if !p.spec.local {
		p.uses(external)
	}
	if err := p.planFirewall(ctx, p.probeOpening()); err != nil {
		return state, err
	}
	return state, p.planCheck(ctx)
}

// planPoolCheck swaps the check in place. A pool holds one, and while it has
// none it sends to every VM.
func (p *planner) planPoolCheck(pool *compute.TargetPool, state probing) {
	if !state.attach {
		return
	}
	pools, name := p.api.TargetPools, pool.Name
	refer := func(check link) []*compute.HealthCheckReference {
		return []*compute.HealthCheckReference{{HealthCheck: check.String()}}
	}
	for _, old := range linksOf(pool.HealthChecks) {
		p.add(update(poolResource, name, "remove health check "+old.name(), writing(p.cloud,
			pools.RemoveHealthCheck(p.project, p.region, name, &compute.TargetPoolsRemoveHealthCheckRequest{HealthChecks: refer(old)}))))
	}
	check := p.checkLink(external, p.checkName())
	p.add(update(poolResource, name, "add health check "+check.name(), writing(p.cloud,
		pools.AddHealthCheck(p.project, p.region, name, &compute.TargetPoolsAddHealthCheckRequest{HealthChecks: refer(check)}))))
}

// planUnusedChecks removes the check of the other traffic policy.
func (p *planner) planUnusedChecks(ctx context.Context, ownExists, usedShared bool) error {
	switch {
	case p.spec.local && usedShared:
		return p.planSharedCheckDeletion(ctx, p.spec.kind)
	case !p.spec.local && ownExists:
		return p.planOwnCheckDeletion(ctx, p.spec.kind, true)
	}
	return nil
}

// planNewPool makes the pool, in place of old if that is not nil.
func (p *planner) planNewPool(old *compute.TargetPool) {
	vms := vmsOf(p.members.found)
	if old != nil && len(vms) == 0 {
		vms = slicesx.Where(linksOf(old.Instances), func(vm link) bool { return p.members.unresolved.Has(vm.name()) })
	}
	first := vms[:min(len(vms), vmsInNewPool)]
	p.add(create(poolResource, p.names.balancer, writing(p.cloud, p.api.TargetPools.Insert(p.project, p.region, &compute.TargetPool{
		Name: p.names.balancer, Description: p.names.description(), SessionAffinity: p.spec.sessionAffinity(),
		HealthChecks: []string{p.checkLink(external, p.checkName()).String()}, Instances: slicesx.Map(first, link.String),
	}))))
	p.planPoolMembers(first)
}

func (p *planner) planPoolMembers(have []link) {
	pools, name := p.api.TargetPools, p.names.balancer
	add, drop := p.members.compare(have, vmsOf(p.members.found))
	p.planBatches(poolResource, name, "add", add, func(ctx context.Context, vms []link) error {
		return write(ctx, p.cloud, pools.AddInstance(p.project, p.region, name, &compute.TargetPoolsAddInstanceRequest{Instances: references(vms)}))
	})
	p.planBatches(poolResource, name, "remove", drop, func(ctx context.Context, vms []link) error {
		return write(ctx, p.cloud, pools.RemoveInstance(p.project, p.region, name, &compute.TargetPoolsRemoveInstanceRequest{Instances: references(vms)}))
	})
}

func references(vms []link) []*compute.InstanceReference {
	return slicesx.Map(vms, func(vm link) *compute.InstanceReference { return &compute.InstanceReference{Instance: vm.String()} })
}

// planPoolBackends returns the name of the pool's check, if it is one of ours.
func (p *planner) planPoolBackends(ctx context.Context) (check string, err error) {
	pool, err := read(ctx, p.api.TargetPools.Get(p.project, p.region, p.names.balancer))
	if err != nil {
		return "", err
	}
	p.planPoolMembers(linksOf(pool.Instances))
	return p.ourCheckAmong(pool.HealthChecks), nil
}

func (p *planner) ourCheckAmong(urls []string) string {
	name, _ := slicesx.First(slicesx.Map(urls, lastPart), func(name string) bool { return name == p.names.balancer || name == p.names.sharedCheck() })
	return name
}

func (p *planner) planPoolDeletion() {
	p.add(disruptive(deletion(poolResource, p.names.balancer, "", func(ctx context.Context) error {
		return remove(ctx, p.cloud, p.api.TargetPools.Delete(p.project, p.region, p.names.balancer))
	})))
}
