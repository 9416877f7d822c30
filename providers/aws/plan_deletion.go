package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// planDeletion removes both kinds, whatever the Service now asks for: node
// rules, load balancers, target groups and last the Service's own groups.
func (p *planner) planDeletion(ctx context.Context) (err error) {
	if p.vpcGroups, err = p.groups.Fresh(ctx); err != nil {
		return err
	}
	classicGroups, err := p.removeClassic(ctx)
	if err != nil {
		return err
	}
	networkGroups, err := p.removeNLB(ctx)
	if err != nil {
		return err
	}
	p.planUnusedGroups(slices.Concat(classicGroups, networkGroups), nil)
	return nil
}

// clearOtherKind makes way for a load balancer whose type has changed, and
// reports whether there was anything in the way. A Service never has both.
func (p *planner) clearOtherKind(ctx context.Context) (bool, error) {
	remove := p.removeNLB
	if p.spec.kind == networkKind {
		remove = p.removeClassic
	}
	if _, err := remove(ctx); err != nil || len(p.plan.Changes) == 0 {
		return false, err
	}
	changes := p.plan.Changes
	changes[len(changes)-1].Replan = true
	for i, change := range changes {
		if change.Kind == string(p.spec.kind.other()) {
			changes[i].Detail = fmt.Sprintf("replace it with a %s, which has a new address", p.spec.kind)
			changes[i].WithoutOptIn = driver.Refuse
		}
		changes[i].Disruptive = true
	}
	return true, nil
}

// removeClassic returns the groups that the load balancer had.
func (p *planner) removeClassic(ctx context.Context) (attached []string, err error) {
	lb, err := p.findClassic(ctx, p.names.balancer)
	if err != nil || lb == nil {
		return nil, err
	}
	p.plan.Exists = true
	p.found(lb.hostname)

	// Rules from a group that outlives the load balancer go first, while it still
	// shows whose they are. An interrupted change may not have attached its group.
	sources := slices.Concat(p.sourceGroups(p.inWantedOrder(lb.groups)), p.sourceGroups(p.spec.groups), p.sourceGroups(p.previous.groups))
	if sources = p.notOwn(slicesx.SortedSet(sources)); len(sources) > 0 {
		if p.backends, err = p.instancesByID(ctx, lb.instances); err != nil {
			return nil, err
		}
		err = p.dismissClassic(ctx, sources, func(g securityGroup) bool {
			return p.cluster.includes(g.tags) ||
				slices.ContainsFunc(p.backends, func(i driver.Instance) bool { return slices.Contains(i.FirewallGroups, g.id) })
		})
	}
	p.plan.Add(p.deleteClassic())
	return lb.groups, err
}

// removeNLB returns the groups that the load balancer had.
func (p *planner) removeNLB(ctx context.Context) (attached []string, err error) {
	lb, err := p.findNLB(ctx, p.names.balancer)
	if err != nil {
		return nil, err
	}
	all, err := p.targetGroups.Fresh(ctx)
	if lb == nil && p.spec.kind == classicKind && errors.Is(err, driver.ErrForbidden) {
		err = nil // a policy for Classic Load Balancers only
	}
	if err != nil {
		return nil, err
	}
	own, err := p.ownTargetGroups(ctx, all)
	if err != nil {
		return nil, err
	}

	_, revokes := p.networkRules(nil, nil, all)
	p.plan.Add(revokes...)
	if lb != nil {
		p.plan.Exists, attached = true, lb.groups
		p.found(lb.hostname)
		p.plan.Add(p.deleteNLB(lb))
	}
	p.plan.Add(slicesx.Map(own, p.deleteTargetGroup)...)
	return attached, nil
}
