package azure

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// planner makes one plan.
type planner struct {
	*cloud
	req            driver.LoadBalancerRequest
	spec, previous spec

	public, private balancer
	// listedIPs holds the public IPs of every resource group that matters.
	listedIPs []*armnetwork.PublicIPAddress
	// backends finds the instances of the Nodes that belong in the pools.
	backends func() ([]driver.Backend, error)

	plan planning.Draft
}

// PlanLoadBalancer implements driver.LoadBalancerPlanner.
func (c *cloud) PlanLoadBalancer(ctx context.Context, req driver.LoadBalancerRequest) (driver.Plan, error) {
	p := &planner{cloud: c, req: req, plan: planning.Draft{Plan: driver.Plan{AddsOnly: true}}}
	p.backends = sync.OnceValues(func() ([]driver.Backend, error) { return req.Backends(ctx, slicesx.Where(req.Nodes, c.belongsInPools)) })
	if err := p.readBalancers(ctx); err != nil {
		return driver.Plan{}, err
	}
	own := names{prefix: cloudprovider.DefaultLoadBalancerName(req.Service)}
	isPublic := len(p.public.frontendsOf(own)) > 0
	p.plan.Exists = isPublic || len(p.private.frontendsOf(own)) > 0
	p.spec, p.previous = parseSpec(c.cfg, req.Service, isPublic && !req.OptedIn), parseSpec(c.cfg, req.Previous, isPublic)

	steps := map[driver.Intent]func(context.Context) error{
		driver.IntentEnsure: p.planEnsure, driver.IntentBackends: p.planBackends, driver.IntentDelete: p.planDeletion,
	}
	if err := steps[req.Intent](ctx); err != nil {
		return driver.Plan{}, err
	}
	return p.plan.Plan, nil
}

func (p *planner) readBalancers(ctx context.Context) (err error) {
	name := cmp.Or(p.cfg.LoadBalancerName, p.req.ClusterName)
	p.public = balancer{id: p.cfg.networkID(p.cfg.LoadBalancerResourceGroup, "loadBalancers", name)}
	p.private = balancer{id: p.public.id + internalSuffix, internal: true}
	for _, b := range []*balancer{&p.public, &p.private} {
		if b.found, err = p.balancers.current(ctx, b.id); err != nil {
			return err
		}
	}
	return nil
}

// planEnsure puts what the security rules close before the load balancer, so
// that no frontend of a known address is ever reachable without it.
func (p *planner) planEnsure(ctx context.Context) error {
	if p.spec.err != nil {
		return p.spec.err
	}
	p.plan.Warnings = p.spec.warnings
	home, other := p.public, p.private
	if p.spec.internal {
		home, other = other, home
	}
	if home.found != nil && !is(opt.Val(home.found.SKU).Name, armnetwork.LoadBalancerSKUNameStandard) {
		return fmt.Errorf("the load balancer %s is not of the Standard SKU, which alone is supported; upgrade it first", home.id.name())
	}
	if err := p.readPublicIPs(ctx); err != nil {
		return err
	}
	if p.needsNewIPTags() {
		return p.planFreshStart(ctx)
	}
	wishes, err := p.planAddresses(ctx)
	if err != nil || wishes == nil {
		return err
	}
	arrival, err := p.shareOf(home, wishes).revise(home.found)
	if err != nil {
		return err
	}
	addresses := p.addressesOf(arrival.frontends)
	p.setStatus(slicesx.Where(arrival.next.Properties.FrontendIPConfigurations, func(f *frontend) bool { return slices.Contains(arrival.frontends, f) }))

	for _, f := range p.spec.families {
		if err := p.planMembers(ctx, home, f); err != nil {
			return err
		}
	}
	later, err := p.planFirewall(ctx, addresses)
	if err != nil {
		return err
	}
	p.planRevision(home, wishes, arrival)
	p.plan.Add(later.opening...)
	departure, err := p.planDeparture(ctx, other)
	if err != nil {
		return err
	}
	p.plan.Add(later.lifting...)
	p.planRelease(wishes, arrival, departure)
	return nil
}

// planFreshStart removes everything, for the next plan to make anew.
func (p *planner) planFreshStart(ctx context.Context) error {
	if err := p.planRemoval(ctx); err != nil {
		return err
	}
	if len(p.plan.Changes) == 0 {
		return fmt.Errorf("%s has changed, but the public IP cannot be replaced while something else uses it", ipTagsKey.Name())
	}
	p.plan.Changes[len(p.plan.Changes)-1].Replan = true
	return nil
}

func (p *planner) planBackends(ctx context.Context) error {
	for _, b := range []balancer{p.public, p.private} {
		if len(b.frontendsOf(p.spec.names)) == 0 {
			continue
		}
		for _, f := range p.spec.families {
			if err := p.planMembers(ctx, b, f); err != nil {
				return err
			}
		}
	}
	// Without floating IP the security rules name the Nodes. They follow the
	// Service as it was last ensured, should it have a mistake in it now.
	sound, found := slicesx.First([]spec{p.spec, p.previous}, func(s spec) bool { return s.err == nil })
	if !p.plan.Exists || !found || sound.floating {
		return nil
	}
	p.spec = sound
	later, err := p.planFirewall(ctx, nil)
	p.plan.Add(slices.Concat(later.opening, later.lifting)...)
	return err
}

func (p *planner) planDeletion(ctx context.Context) error {
	if err := p.readPublicIPs(ctx); err != nil {
		return err
	}
	p.setStatus(p.ownFrontends())
	return p.planRemoval(ctx)
}

// planRemoval closes the security rules first, while the frontends and public
// IPs still show which addresses were the Service's.
func (p *planner) planRemoval(ctx context.Context) error {
	later, err := p.planFirewallRemoval(ctx)
	if err != nil {
		return err
	}
	var departures []revision
	for _, b := range []balancer{p.public, p.private} {
		departure, err := p.planDeparture(ctx, b)
		if err != nil {
			return err
		}
		departures = append(departures, departure)
	}
	p.plan.Add(later.lifting...)
	p.planRelease(nil, departures...)
	return nil
}

func (p *planner) ownFrontends() []*frontend {
	return append(p.public.frontendsOf(p.spec.names), p.private.frontendsOf(p.spec.names)...)
}

// addressesOf leaves out an address that is not yet allocated.
func (p *planner) addressesOf(frontends []*frontend) []netip.Addr {
	return slicesx.Where(slicesx.Map(frontends, func(f *frontend) netip.Addr {
		return cmp.Or(privateIPOf(f), addressOfPublicIP(p.listedIP(publicIPOf(f))))
	}), netip.Addr.IsValid)
}

func (p *planner) setStatus(frontends []*frontend) {
	p.plan.Status = &v1.LoadBalancerStatus{}
	for _, address := range append(p.addressesOf(frontends), p.spec.additional...) {
		p.plan.Status.Ingress = append(p.plan.Status.Ingress, v1.LoadBalancerIngress{IP: address.String()})
	}
}
