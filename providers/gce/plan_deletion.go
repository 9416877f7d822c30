package gce

import (
	"context"
	"errors"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// unlessInUse describes the deletion of a shared part. The cloud counts its
// users, other controllers' too, so no permission to list them is needed.
const unlessInUse = "unless it is in use"

func ifUnused(change driver.Change) driver.Change {
	apply := change.Apply
	change.Detail, change.Apply = unlessInUse, func(ctx context.Context) error { return ignore(apply(ctx), inUse) }
	return change
}

// planDeletion removes both kinds, users before what they use.
func (p *planner) planDeletion(ctx context.Context) error {
	p.covered.Delete(p.names.balancer)
	if err := p.planFrontDeletion(ctx, ""); err != nil {
		return err
	}
	for _, k := range []kind{external, internal} {
		err := p.planKindDeletion(ctx, k)
		// A role for one kind need not allow looking for the other.
		if errors.Is(err, driver.ErrForbidden) && k != p.spec.kind && !p.wasEver(k) {
			continue
		}
		if err != nil {
			return err
		}
	}
	// The caller's copy of the Service may be older than our finalizer.
	if unseen := len(p.plan.Changes) > 0 && p.service() == p.req.Service; unseen || p.hasFinalizer(finalizers[external], finalizers[internal]) {
		p.planUnmarking(external, internal)
	}
	return nil
}

// planChangeOfKind removes the other kind of load balancer, and plans again.
func (p *planner) planChangeOfKind(ctx context.Context) error {
	old := p.spec.kind.other()
	if p.rule != nil && p.ruleKind() == old {
		if err := p.checkReplaceable(ctx); err != nil {
			return err
		}
		if err := p.planFrontDeletion(ctx, "to change its kind, and so its address"); err != nil {
			return err
		}
	}
	if err := p.planKindDeletion(ctx, old); err != nil {
		return err
	}
	p.planUnmarking(old)
	p.plan.Changes[len(p.plan.Changes)-1].Replan = true
	return nil
}

// checkReplaceable fails if the new kind plainly could not be made.
func (p *planner) checkReplaceable(ctx context.Context) error {
	fresh := &planner{cloud: p.cloud, kube: p.kube, req: p.req, spec: p.spec, names: p.names, members: p.members, ip: p.spec.ip}
	if _, err := fresh.newTargets(); err != nil {
		return err
	}
	if p.spec.kind == external {
		_, err := fresh.reservedByUser(ctx, addressPool{tier: tierOf(p.spec.tier)}, true)
		return err
	}
	home, err := p.subnet.Recent(ctx, layoutAge)
	if err == nil {
		_, err = fresh.internalRule(home)
	}
	return err
}

// planFrontDeletion removes the parts that both kinds name alike.
func (p *planner) planFrontDeletion(ctx context.Context, reason string) error {
	p.planRuleDeletion(reason)
	address, err := find(ctx, p.api.Addresses.Get(p.project, p.region, p.names.balancer))
	if err != nil {
		return err
	}
	if address != nil {
		p.plan.Add(p.releasing())
	}
	return p.planFirewallDeletion(ctx, p.names.trafficFirewall(), p.names.oldFirewall(), p.names.denyFirewall())
}

func (p *planner) planFirewallDeletion(ctx context.Context, names ...string) error {
	for _, name := range names {
		firewall, err := p.findFirewall(ctx, name)
		if err != nil {
			return err
		}
		if firewall != nil {
			p.plan.Add(p.deletingFirewall(name))
		}
	}
	return nil
}

// wasEver reports whether the rule or a finalizer shows a load balancer of kind k.
func (p *planner) wasEver(k kind) bool {
	return p.rule != nil && p.ruleKind() == k || p.hasFinalizer(finalizers[k])
}

// planKindDeletion tries the shared parts only while there is a sign that the
// Service used them. The finalizer is the last such sign to go.
func (p *planner) planKindDeletion(ctx context.Context, k kind) error {
	used, err := p.planBackendDeletion(ctx, k)
	if err != nil {
		return err
	}
	check, err := p.findCheck(ctx, k, p.names.balancer)
	if err != nil {
		return err
	}
	if err := p.planOwnCheckDeletion(ctx, k, check != nil); err != nil {
		return err
	}
	if !p.clusterKnown || !used && !p.wasEver(k) {
		return nil
	}
	if k == internal {
		if err := p.planBackendServiceDeletion(ctx, p.names.sharedBackendServices()...); err != nil {
			return err
		}
		if err := p.planGroupDeletion(ctx); err != nil {
			return err
		}
	}
	return p.planSharedCheckDeletion(ctx, k)
}

// planBackendDeletion removes the Service's own pool or backend service.
func (p *planner) planBackendDeletion(ctx context.Context, k kind) (found bool, err error) {
	if k == internal {
		before := len(p.plan.Changes)
		err := p.planBackendServiceDeletion(ctx, p.names.balancer)
		return len(p.plan.Changes) > before, err
	}
	pool, err := p.findPool(ctx)
	if pool != nil {
		p.planPoolDeletion()
	}
	return pool != nil, err
}
