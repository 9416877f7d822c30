package aws

import (
	"context"
	"fmt"
	"slices"

	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/cloudkeel/cloudkeel/internal/commas"
	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

func (p *planner) planNetwork(ctx context.Context) error {
	lb, all, err := p.readNLB(ctx)
	if err != nil {
		return err
	}
	subnets, err := p.planNLBPlacement(ctx, lb)
	if err != nil {
		return err
	}
	if lb == nil {
		if cleared, err := p.clearOtherKind(ctx); cleared || err != nil {
			return err
		}
	}
	groups, err := p.planNLBGroups(lb)
	if err != nil {
		return err
	}
	if lb == nil {
		lb = p.createNLB(subnets, groups)
	}
	forwards, err := p.readForwards(ctx, lb, all)
	if err != nil {
		return err
	}
	unused, err := p.ownTargetGroups(ctx, all)
	if err != nil {
		return err
	}

	grants, revokes := p.networkRules(p.nodeGroups(p.admitsNetwork), subnets, all)
	p.plan.Add(grants...)
	p.planNLBSettings(lb, groups)
	for _, f := range forwards {
		p.planTargetGroup(lb, f)
		unused = slicesx.Where(unused, func(g targetGroup) bool { return g.arn != f.group.arn })
	}
	p.planListeners(lb, forwards)
	p.plan.Add(revokes...)
	p.plan.Add(slicesx.Map(unused, p.deleteTargetGroup)...)
	p.planUnusedGroups(lb.groups, groups.ids())
	return nil
}

func (p *planner) planNetworkBackends(ctx context.Context) error {
	lb, err := p.findNLB(ctx, p.names.balancer)
	if err != nil || lb == nil {
		return err
	}
	p.plan.Exists = true
	if err := p.readBackends(ctx); err != nil {
		return err
	}
	all, err := p.targetGroups.Fresh(ctx)
	if err != nil {
		return err
	}
	subnets, err := p.subnetsByID(ctx, lb.subnets)
	if err != nil {
		return err
	}
	grants, revokes := p.networkRules(p.nodeGroups(p.admitsNetwork), subnets, all)
	p.plan.Add(grants...)
	for _, group := range slicesx.Where(all, p.servesUs) {
		targets, err := p.readTargets(ctx, group)
		if err != nil {
			return err
		}
		p.planPool(p.targetPool(&group, targets))
	}
	p.plan.Add(revokes...)
	return nil
}

// readNLB returns the load balancer, or nil, and the VPC's target groups.
func (p *planner) readNLB(ctx context.Context) (*nlb, []targetGroup, error) {
	if err := p.readBackends(ctx); err != nil {
		return nil, nil, err
	}
	all, err := p.targetGroups.Fresh(ctx)
	if err != nil {
		return nil, nil, err
	}
	lb, err := p.findNLB(ctx, p.names.balancer)
	if err != nil || lb == nil {
		return nil, all, err
	}
	p.plan.Exists = true
	if p.found(lb.hostname); lb.hostname == "" {
		p.plan.Warn("AWS reports the load balancer as %s.", lb.state)
	}
	return lb, all, p.readNetworkDetails(ctx, lb, all)
}

func (p *planner) readNetworkDetails(ctx context.Context, lb *nlb, all []targetGroup) (err error) {
	if lb.listeners, err = p.readListeners(ctx, lb.arn); err != nil {
		return err
	}
	p.spec.keepPlain(func(port int32) bool {
		return slices.ContainsFunc(lb.listeners, func(l nlbListener) bool { return l.port == port && l.protocol != "TLS" })
	})
	if lb.attributes, err = p.readNLBAttributes(ctx, lb.arn); err != nil {
		return err
	}
	lb.tags, err = p.readELBv2Tags(ctx, slices.Concat(
		[]string{lb.arn},
		slicesx.Map(lb.listeners, func(l nlbListener) string { return l.arn }),
		slicesx.Map(slicesx.Where(all, p.servesUs), func(g targetGroup) string { return g.arn }),
	))
	return p.unlessForbidden("tags", err)
}

// planNLBPlacement offers the changes of scheme, addresses and subnets, which
// upstream never makes. It returns the subnets that the load balancer is in,
// or is to be created in.
func (p *planner) planNLBPlacement(ctx context.Context, lb *nlb) (network, error) {
	if lb == nil {
		return p.wantedNLBSubnets(ctx, nil)
	}
	reason, differs := p.schemeDiffers(lb.internal)
	switch {
	case differs:
	case !slicesx.SameSet(lb.elasticIPs, p.spec.elasticIPs):
		reason, differs = "change its Elastic IPs", true
	case len(p.spec.privateIPs) > 0 && !slicesx.SameSet(lb.privateIPs, p.spec.privateIPs):
		reason, differs = "change its private addresses", true
	}
	if differs || len(p.spec.subnets) > 0 {
		wanted, err := p.wantedNLBSubnets(ctx, lb.subnets)
		switch {
		case err != nil && p.req.OptedIn:
			return nil, err
		case err != nil:
			p.plan.Warn("The load balancer stays where it is, and could not be made anew: %v.", err)
		case differs:
			p.replace(reason, p.deleteNLB(lb))
		case !slicesx.SameSet(wanted.ids(), lb.subnets):
			p.moveNLB(lb, wanted)
		}
	}
	return p.subnetsByID(ctx, lb.subnets)
}

func (p *planner) wantedNLBSubnets(ctx context.Context, current []string) (network, error) {
	subnets, err := p.chooseSubnets(ctx, &p.spec, current)
	if err != nil {
		return nil, err
	}
	r := annotations.Read(p.req.Service.Annotations)
	mismatch := fmt.Sprintf("want one for each of the subnets %s", commas.Few(subnets.ids()))
	if n := len(p.spec.elasticIPs); n > 0 && n != len(subnets) {
		annElasticIPs.Reject(r, mismatch)
	}
	if n := len(p.spec.privateIPs); n > 0 && n != len(subnets) {
		annPrivateIPs.Reject(r, mismatch)
	}
	return subnets, r.Err()
}

func (p *planner) subnetMappings(subnets network) []elbv2types.SubnetMapping {
	mappings := make([]elbv2types.SubnetMapping, len(subnets))
	for i, s := range subnets {
		mappings[i].SubnetId = &s.id
		if len(p.spec.elasticIPs) > 0 {
			mappings[i].AllocationId = &p.spec.elasticIPs[i]
		}
		if len(p.spec.privateIPs) > 0 {
			mappings[i].PrivateIPv4Address = &p.spec.privateIPs[i]
		}
	}
	return mappings
}

func (p *planner) moveNLB(lb *nlb, subnets network) {
	change := p.updating("move to subnets "+commas.Few(subnets.ids()), func(ctx context.Context) error {
		return discard(p.ELBv2.SetSubnets(ctx, &elbv2.SetSubnetsInput{LoadBalancerArn: &lb.arn, SubnetMappings: p.subnetMappings(subnets)}))
	})
	change.WithoutOptIn, change.Optional, change.Replan = driver.Skip, true, true
	p.plan.Add(planning.Disruptive(change))
}

// planNLBGroups leaves an existing load balancer's groups as they are unless
// the mode is Managed and it has some: one made without can never get any.
func (p *planner) planNLBGroups(lb *nlb) (balancerGroups, error) {
	managed := p.cfg.NLBSecurityGroupMode == managedGroupMode
	switch {
	case managed && (lb == nil || len(lb.groups) > 0):
		return p.planGroups()
	case lb == nil:
		return balancerGroups{}, nil
	case managed && len(p.spec.groups) > 0:
		p.plan.Warn("Annotation %s has no effect: AWS cannot add groups to an NLB that was made without any.", annGroups.Name())
	}
	for _, own := range p.ownGroups(lb.groups) {
		if !slices.Contains(lb.groups, own.id) {
			continue
		}
		for _, change := range p.ownRuleChanges(own, &own.id) {
			change.WithoutOptIn = driver.Skip
			p.plan.Add(change)
		}
	}
	return balancerGroups{given: lb.groups}, nil
}

// createNLB returns the load balancer as it will be just after creation.
func (p *planner) createNLB(subnets network, groups balancerGroups) *nlb {
	lb := &nlb{groups: groups.ids()}
	p.plan.Add(driver.Change{
		Verb: driver.Create, Kind: string(networkKind), Name: p.names.balancer, Detail: scheme(p.spec.internal),
		Apply: func(ctx context.Context) error {
			reply, err := p.ELBv2.CreateLoadBalancer(ctx, &elbv2.CreateLoadBalancerInput{
				Name: &p.names.balancer, Type: elbv2types.LoadBalancerTypeEnumNetwork, Scheme: elbv2types.LoadBalancerSchemeEnum(scheme(p.spec.internal)),
				SubnetMappings: p.subnetMappings(subnets), SecurityGroups: groups.ids(), Tags: p.balancerTags(p.spec).forELBv2(),
			})
			if err != nil {
				if groups.own != nil {
					err = busyOn(err, "InvalidSecurityGroup") // a new group takes a moment to show
				}
				return busyOn(err, "DuplicateLoadBalancerName")
			}
			if len(reply.LoadBalancers) != 1 {
				return fmt.Errorf("AWS answered with %d load balancers", len(reply.LoadBalancers))
			}
			created := nlbOf(reply.LoadBalancers[0])
			lb.arn = created.arn
			p.found(created.hostname)
			return nil
		},
	})
	return lb
}

func (p *planner) deleteNLB(lb *nlb) driver.Change {
	return driver.Change{Verb: driver.Delete, Kind: string(networkKind), Name: p.names.balancer, Disruptive: true, Apply: func(ctx context.Context) error {
		return discard(p.ELBv2.DeleteLoadBalancer(ctx, &elbv2.DeleteLoadBalancerInput{LoadBalancerArn: &lb.arn}))
	}}
}

func (p *planner) planNLBSettings(lb *nlb, groups balancerGroups) {
	p.planELBv2Tags(lb, string(networkKind), p.names.balancer, lb.arn)
	if !lb.attributes.satisfies(p.spec.attributes) {
		p.update("set attributes", func(ctx context.Context) error {
			return discard(p.ELBv2.ModifyLoadBalancerAttributes(ctx,
				&elbv2.ModifyLoadBalancerAttributesInput{LoadBalancerArn: &lb.arn, Attributes: p.spec.attributes.forELBv2()}))
		})
	}
	if !slicesx.SameSet(lb.groups, groups.ids()) {
		change := p.updating("use security groups "+commas.Few(groups.ids()), func(ctx context.Context) error {
			return discard(p.ELBv2.SetSecurityGroups(ctx, &elbv2.SetSecurityGroupsInput{LoadBalancerArn: &lb.arn, SecurityGroups: groups.ids()}))
		})
		change.Disruptive = len(slicesx.Without(lb.groups, groups.ids())) > 0
		p.plan.Add(change)
	}
}

// planELBv2Tags does nothing for a resource that is yet to be created, and so
// has no ARN: it gets its tags then.
func (p *planner) planELBv2Tags(lb *nlb, kind, name, arn string) {
	if arn == "" {
		return
	}
	arns := []string{arn}
	p.planTags(tagged{
		kind: kind, name: name, have: lb.tags[arn],
		add: func(ctx context.Context, t tags) error {
			return discard(p.ELBv2.AddTags(ctx, &elbv2.AddTagsInput{ResourceArns: arns, Tags: t.forELBv2()}))
		},
		remove: func(ctx context.Context, keys []string) error {
			return discard(p.ELBv2.RemoveTags(ctx, &elbv2.RemoveTagsInput{ResourceArns: arns, TagKeys: keys}))
		},
	}, p.balancerTags)
}
