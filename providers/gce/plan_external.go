package gce

import (
	"cmp"
	"context"
	"fmt"

	"google.golang.org/api/compute/v1"

	"github.com/cloudkeel/cloudkeel/internal/planning"
)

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
	probing, err := p.readProbing(ctx, pool)
	if err != nil {
		return err
	}
	poolFaults := p.comparePool(pool, probing)
	stalePool := len(poolFaults) > 0
	d := append(p.compareExternalRule(want), poolFaults...)
	d.Note("address", moves)

	address, err := p.planAddress(ctx, addressPool{tier: want.NetworkTier}, moves, len(d) > 0)
	if err != nil {
		return err
	}
	want.NetworkTier = address.pool.tier
	if moves { // the firewalls need the new address
		p.plan.Add(address.reserve...)
		address.reserve = nil
	}
	if err := p.planFirewall(ctx, p.trafficOpening()); err != nil {
		return err
	}
	if probing.attached || probing.attach || stalePool {
		if err := p.planProbing(ctx); err != nil {
			return err
		}
	}
	if pool != nil && !stalePool {
		p.planPoolCheck(pool, probing)
		p.planPoolMembers(linksOf(pool.Instances))
	}
	if len(d) > 0 {
		p.plan.Add(address.reserve...)
		p.planRuleDeletion("to replace it, for its " + d.String())
		if stalePool {
			p.planPoolDeletion()
		}
		if pool == nil || stalePool {
			p.planNewPool(pool)
		}
		p.planRule(want)
	}
	p.plan.Add(address.release...)
	p.planAnnotation(p.names.balancer)
	return p.planUnusedChecks(ctx, probing.ownCheckExists, probing.usedSharedCheck)
}

func (p *planner) findPool(ctx context.Context) (*compute.TargetPool, error) {
	return find(ctx, p.api.TargetPools.Get(p.project, p.region, p.names.balancer))
}

func (p *planner) compareExternalRule(want compute.ForwardingRule) (d planning.Differences) {
	if p.rule != nil {
		d.Note("protocol", p.rule.IPProtocol != string(p.spec.protocol))
		d.Note("ports", p.rule.PortRange != want.PortRange)
		d.Note("target", linkOf(p.rule.Target) != linkOf(want.Target))
	}
	return d
}

// comparePool names what can be changed only by replacing the pool.
func (p *planner) comparePool(pool *compute.TargetPool, state probing) (d planning.Differences) {
	if pool != nil {
		d.Note("session affinity", pool.SessionAffinity != "" && pool.SessionAffinity != p.spec.sessionAffinity())
		d.Note("health check", state.attach && p.swapForbidden.Load())
	}
	return d
}
