package openstack

import (
	"context"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const serviceGone = "the Service no longer wants it"

func (p *planner) planDeletion(ctx context.Context) error {
	used, err := p.findAll(ctx)
	if err != nil {
		return err
	}
	for i := range used {
		if err := p.planDeparture(ctx, &used[i]); err != nil {
			return err
		}
	}
	released, err := p.floatingIPsWhere(ctx, "description", p.names.releasedAddress(), func(ip floatingips.FloatingIP) string { return ip.Description })
	if err != nil {
		return err
	}
	for _, ip := range released {
		if ip.PortID == "" && p.disposable(ip) {
			p.plan.Add(p.addressDeletion(ip))
		}
	}
	own, err := p.ownGroups(ctx)
	if err != nil {
		return err
	}
	p.plan.Add(slicesx.Map(own, p.groupDeletion)...)
	return p.planForgetting(ctx, slices.ContainsFunc(used, func(lb balancer) bool { return lb.ID == p.spec.id }))
}

// findAll returns each load balancer in which the Service may have a part: the
// one it uses, and any of this cluster's that it used before its annotation
// changed.
func (p *planner) findAll(ctx context.Context) (used []balancer, err error) {
	if p.spec.id == "" {
		if used, err = p.findByName(ctx); err != nil {
			return nil, err
		}
		// Without our mark, one of several may be another cluster's.
		live := slicesx.Where(used, func(lb balancer) bool { return lb.ProvisioningStatus != pendingDelete })
		if len(live) > 1 && len(slicesx.Where(live, p.markedOurs)) < len(live) {
			return nil, p.ambiguous(live)
		}
	} else {
		lb, err := p.balancerByID(ctx, p.spec.id)
		if err != nil {
			return nil, err
		}
		if lb != nil {
			used = append(used, *lb)
		}
	}
	if p.mark == "" || !p.features.tags {
		return used, nil
	}
	earlier, err := p.balancersWhere(ctx, "tags", p.names.balancer, func(lb balancer) bool {
		return p.markedOurs(lb) && slices.Contains(lb.Tags, p.names.balancer) && !slices.ContainsFunc(used, func(u balancer) bool { return u.ID == lb.ID })
	})
	return append(used, earlier...), err
}

// planDeparture deletes a load balancer that a manager made, if the Service is
// its last user. Otherwise it removes only what is the Service's.
func (p *planner) planDeparture(ctx context.Context, lb *balancer) (err error) {
	if err := p.focus(ctx, lb); err != nil || p.stake.impostor() {
		return err
	}
	s := p.stake
	last := len(s.others()) == 0 && !s.foreign && (s.owner || s.joined() && isServiceName(s.Name))
	// The floating IP goes first, because only the VIP leads to it.
	if last && s.floatingIP != nil && p.disposable(*s.floatingIP) {
		p.plan.Add(p.addressDeletion(*s.floatingIP))
	}
	// In ERROR, Octavia refuses to delete children one by one.
	if last && (*p.cfg.LoadBalancer.CascadeDelete || s.ProvisioningStatus == failed) {
		p.plan.Add(p.balancerDeletion(true))
		return nil
	}

	if p.children, err = p.childrenOf(ctx, s.ID); err != nil {
		return err
	}
	before := len(p.plan.Changes)
	var defaultPools []string
	for _, l := range p.children.listeners {
		if defaultPools = append(defaultPools, l.DefaultPoolID); last || s.holds(l) {
			p.removeListener(l, serviceGone)
		}
	}
	if last {
		for _, pool := range p.children.pools {
			if !slices.Contains(defaultPools, pool.ID) {
				p.removePool(pool, serviceGone)
			}
		}
		p.plan.Add(p.balancerDeletion(false))
	} else {
		p.removeStrandedPools()
		if tags, changed := retagged(s.Tags, nil, append(p.formerTags(), s.name)); changed {
			p.updateBalancer("remove the Service's tag", loadbalancers.UpdateOpts{Tags: &tags})
		}
	}
	if s.ProvisioningStatus == failed && len(p.plan.Changes) > before {
		return p.brokenError()
	}
	return nil
}

func (p *planner) balancerDeletion(cascade bool) driver.Change {
	id := p.stake.ID
	return p.disruptive(p.octaviaChange(driver.Delete, balancerKind, id, "", func(ctx context.Context) error {
		return loadbalancers.Delete(ctx, p.LoadBalancer, id, loadbalancers.DeleteOpts{Cascade: cascade}).Err
	}))
}

// planForgetting takes our annotations from a Service that lives on as another
// type. The ID stays while its load balancer does: it may be the user's choice.
func (p *planner) planForgetting(ctx context.Context, stillThere bool) error {
	k := p.kubernetes.Load()
	if k == nil || p.req.Service.DeletionTimestamp != nil || len(p.plan.Changes) > 0 {
		return nil
	}
	current, err := k.annotationsNow(ctx, p.req.Service)
	if _, written := current[annAddress.Name()]; !written {
		return err
	}
	removals := map[string]*string{annAddress.Name(): nil}
	if !stillThere && (p.spec.id == "" || current[annID.Name()] == p.spec.id) {
		removals[annID.Name()] = nil
	}
	p.annotate(removals)
	return nil
}
