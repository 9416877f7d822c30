package aws

import (
	"context"
	"slices"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"

	"github.com/cloudkeel/cloudkeel/internal/commas"
	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

func (p *planner) planClassic(ctx context.Context) error {
	lb, err := p.readClassic(ctx)
	if err != nil {
		return err
	}
	haveSubnets, subnets, err := p.classicSubnets(ctx, lb)
	if err != nil {
		return err
	}
	if lb == nil {
		if cleared, err := p.clearOtherKind(ctx); cleared || err != nil {
			return err
		}
	} else if reason, differs := p.schemeDiffers(lb.internal); differs {
		p.replace(reason, p.deleteClassic())
	}

	groups, err := p.planGroups()
	if err != nil {
		return err
	}
	if lb == nil {
		lb = p.createClassic(subnets, groups)
	} else {
		p.planClassicTags(lb)
	}
	used := p.admitClassic(groups)
	p.planClassicSettings(lb)
	p.planPool(p.classicPool(lb))
	p.planClassicListeners(lb)
	p.planClassicHealth(lb)
	p.planClassicSubnets(haveSubnets, subnets)
	return p.planClassicGroups(ctx, lb, groups, used)
}

func (p *planner) planClassicBackends(ctx context.Context) error {
	lb, err := p.findClassic(ctx, p.names.balancer)
	if err != nil || lb == nil {
		return err
	}
	p.plan.Exists = true
	if err := p.readBackends(ctx); err != nil {
		return err
	}
	groups := balancerGroups{given: p.inWantedOrder(lb.groups)}
	used := p.admitClassic(groups)
	p.planPool(p.classicPool(lb))
	return p.dismissUnused(ctx, groups, used)
}

// readClassic reads all that Ensure compares. It returns nil if there is no
// load balancer.
func (p *planner) readClassic(ctx context.Context) (*classic, error) {
	if err := p.readBackends(ctx); err != nil {
		return nil, err
	}
	lb, err := p.findClassic(ctx, p.names.balancer)
	if err != nil || lb == nil {
		return nil, err
	}
	p.plan.Exists = true
	p.found(lb.hostname)
	p.spec.keepPlain(func(port int32) bool {
		return slices.ContainsFunc(lb.listeners, func(l classicListener) bool { return l.port == port && l.certificate == "" })
	})
	if lb.attributes, err = p.readClassicAttributes(ctx, lb.name); err != nil {
		return nil, err
	}
	lb.tags, err = p.readClassicTags(ctx, lb.name)
	return lb, p.unlessForbidden("tags", err)
}

// classicSubnets returns the subnets that the load balancer has, or is to be
// created in, and those that it should have.
func (p *planner) classicSubnets(ctx context.Context, lb *classic) (have, want network, err error) {
	if lb == nil {
		want, err = p.chooseSubnets(ctx, &p.spec, nil)
		return want, want, err
	}
	if have, err = p.subnetsByID(ctx, lb.subnets); err != nil {
		return nil, nil, err
	}
	want, err = p.chooseSubnets(ctx, &p.spec, lb.subnets)
	if lb.internal == p.spec.internal {
		return have, want, err
	}
	// The other scheme's subnets would not work for this load balancer. They only
	// matter if it is about to be deleted for one that cannot be made.
	if !p.req.OptedIn {
		err = nil
	}
	return have, have, err
}

// createClassic returns the load balancer as it will be just after creation.
func (p *planner) createClassic(subnets network, groups balancerGroups) *classic {
	listeners := p.wantedClassicListeners()
	p.plan.Add(driver.Change{
		Verb: driver.Create, Kind: string(classicKind), Name: p.names.balancer, Detail: scheme(p.spec.internal),
		Apply: func(ctx context.Context) error {
			input := &elb.CreateLoadBalancerInput{
				LoadBalancerName: &p.names.balancer, Listeners: slicesx.Map(listeners, classicListener.forELB),
				Subnets: subnets.ids(), SecurityGroups: groups.ids(), Tags: p.balancerTags(p.spec).forELB(),
			}
			if p.spec.internal {
				input.Scheme = new(scheme(true))
			}
			reply, err := p.ELB.CreateLoadBalancer(ctx, input)
			if err != nil {
				if groups.own != nil && len(groups.given) == 0 {
					err = busyOn(err, "InvalidSecurityGroup") // a new group takes a moment to show
				}
				return busyOn(err, "DuplicateLoadBalancerName")
			}
			p.found(opt.Val(reply.DNSName))
			return nil
		},
	})
	return &classic{name: p.names.balancer, groups: groups.ids(), listeners: listeners, attributes: attributes{idleTimeout: 60}}
}

func (p *planner) deleteClassic() driver.Change {
	return driver.Change{Verb: driver.Delete, Kind: string(classicKind), Name: p.names.balancer, Disruptive: true, Apply: func(ctx context.Context) error {
		return discard(p.ELB.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerName: &p.names.balancer}))
	}}
}

func (p *planner) planClassicTags(lb *classic) {
	names := []string{lb.name}
	p.planTags(tagged{
		kind: string(classicKind), name: lb.name, have: lb.tags,
		add: func(ctx context.Context, t tags) error {
			return discard(p.ELB.AddTags(ctx, &elb.AddTagsInput{LoadBalancerNames: names, Tags: t.forELB()}))
		},
		remove: func(ctx context.Context, keys []string) error {
			return discard(p.ELB.RemoveTags(ctx, &elb.RemoveTagsInput{
				LoadBalancerNames: names, Tags: slicesx.Map(keys, func(key string) elbtypes.TagKeyOnly { return elbtypes.TagKeyOnly{Key: &key} }),
			}))
		},
	}, p.balancerTags)
}

func (p *planner) planClassicSettings(lb *classic) {
	if !lb.attributes.satisfies(p.spec.attributes) {
		p.update("set attributes", func(ctx context.Context) error {
			return discard(p.ELB.ModifyLoadBalancerAttributes(ctx,
				&elb.ModifyLoadBalancerAttributesInput{LoadBalancerName: &lb.name, LoadBalancerAttributes: p.spec.attributes.forELB()}))
		})
	}
}

func (p *planner) planClassicHealth(lb *classic) {
	h := p.spec.health
	want := classicHealth{target: h.target(), interval: h.interval, timeout: h.timeout, healthy: h.healthy, unhealthy: h.unhealthy}
	if lb.health == want {
		return
	}
	p.update("check health at "+want.target, func(ctx context.Context) error {
		return discard(p.ELB.ConfigureHealthCheck(ctx, &elb.ConfigureHealthCheckInput{LoadBalancerName: &lb.name, HealthCheck: &elbtypes.HealthCheck{
			Target: &want.target, Interval: &h.interval, Timeout: &h.timeout, HealthyThreshold: &h.healthy, UnhealthyThreshold: &h.unhealthy,
		}}))
	})
}

func (p *planner) classicPool(lb *classic) pool {
	instances := func(ids []string) []elbtypes.Instance {
		return slicesx.Map(ids, func(id string) elbtypes.Instance { return elbtypes.Instance{InstanceId: &id} })
	}
	return pool{
		kind: string(classicKind), name: lb.name, have: lb.instances,
		register: func(ctx context.Context, ids []string) error {
			return discard(p.ELB.RegisterInstancesWithLoadBalancer(ctx,
				&elb.RegisterInstancesWithLoadBalancerInput{LoadBalancerName: &lb.name, Instances: instances(ids)}))
		},
		deregister: func(ctx context.Context, ids []string) error {
			return discard(p.ELB.DeregisterInstancesFromLoadBalancer(ctx,
				&elb.DeregisterInstancesFromLoadBalancerInput{LoadBalancerName: &lb.name, Instances: instances(ids)}))
		},
	}
}

// planClassicSubnets works around two limits: one subnet in each zone, and
// never none. So new zones go in first, and then each old subnet gives way.
func (p *planner) planClassicSubnets(have, want network) {
	attach := func(subnets network) {
		if len(subnets) == 0 {
			return
		}
		p.update("attach "+commas.Few(subnets.ids()), func(ctx context.Context) error {
			return discard(p.ELB.AttachLoadBalancerToSubnets(ctx,
				&elb.AttachLoadBalancerToSubnetsInput{LoadBalancerName: &p.names.balancer, Subnets: subnets.ids()}))
		})
	}
	attach(slicesx.Where(want, func(s subnet) bool { return len(have.inZone(s.zone)) == 0 }))
	for _, old := range have {
		if slices.Contains(want.ids(), old.id) {
			continue
		}
		p.plan.Add(planning.Disruptive(p.updating("detach "+old.id, func(ctx context.Context) error {
			return discard(p.ELB.DetachLoadBalancerFromSubnets(ctx,
				&elb.DetachLoadBalancerFromSubnetsInput{LoadBalancerName: &p.names.balancer, Subnets: []string{old.id}}))
		})))
		attach(want.inZone(old.zone))
	}
}

// planClassicGroups attaches the wanted groups, then clears up after the others.
func (p *planner) planClassicGroups(ctx context.Context, lb *classic, groups balancerGroups, used map[string]bool) error {
	if !slicesx.SameSet(lb.groups, groups.ids()) {
		change := p.updating("use security groups "+commas.Few(groups.ids()), func(ctx context.Context) error {
			return discard(p.ELB.ApplySecurityGroupsToLoadBalancer(ctx,
				&elb.ApplySecurityGroupsToLoadBalancerInput{LoadBalancerName: &lb.name, SecurityGroups: groups.ids()}))
		})
		change.Disruptive = len(slicesx.Without(lb.groups, groups.ids())) > 0
		p.plan.Add(change)
	}
	if err := p.dismissUnused(ctx, groups, used); err != nil {
		return err
	}
	// The previous Service still names a group that an interrupted change detached.
	former := p.notOwn(slicesx.Without(slicesx.SortedSet(slices.Concat(lb.groups, p.sourceGroups(p.givenGroups(p.previous)))), groups.ids()))
	if err := p.dismissClassic(ctx, former, func(g securityGroup) bool { return p.cluster.includes(g.tags) || used[g.id] }); err != nil {
		return err
	}
	p.planUnusedGroups(lb.groups, groups.ids())
	return nil
}
