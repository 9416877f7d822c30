package aws

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// balancerGroups are the security groups that a load balancer should have.
type balancerGroups struct {
	// own points at the ID of the group made for it, if it needs one. Until that
	// group is created, its name stands in.
	own   *string
	given []string
}

func (g balancerGroups) ids() []string {
	if g.own == nil {
		return g.given
	}
	return append([]string{*g.own}, g.given...)
}

// givenGroups returns the groups that stand in for a created one.
func (p *planner) givenGroups(s spec) []string {
	if len(s.groups) == 0 && s.kind == classicKind && p.cfg.ElbSecurityGroup != "" {
		return []string{p.cfg.ElbSecurityGroup}
	}
	return s.groups
}

// planGroups chooses the load balancer's groups, and keeps its own in order.
func (p *planner) planGroups() (balancerGroups, error) {
	main := p.givenGroups(p.spec)
	groups := balancerGroups{given: slices.Concat(main, slicesx.Without(p.spec.extraGroups, main))}
	if len(main) > 0 {
		return groups, nil
	}
	name, description := p.names.group(p.spec.kind)
	own, exists := slicesx.First(p.vpcGroups, func(g securityGroup) bool { return g.name == name })
	switch {
	case !exists:
		own.id = name
		p.plan.Add(p.createGroup(name, description, &own.id))
	case p.cluster.excludes(own.tags):
		return groups, fmt.Errorf("security group %s (%s) has this load balancer's name but is tagged for another cluster", own.id, name)
	default:
		p.planGroupTags(own)
	}
	groups.own = &own.id
	p.plan.Add(p.ownRuleChanges(own, groups.own)...)
	return groups, nil
}

func (p *planner) createGroup(name, description string, id *string) driver.Change {
	return driver.Change{Verb: driver.Create, Kind: groupResource, Name: name, Apply: func(ctx context.Context) error {
		reply, err := p.EC2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
			GroupName: &name, Description: &description, VpcId: &p.vpcID,
			TagSpecifications: []ec2types.TagSpecification{{ResourceType: ec2types.ResourceTypeSecurityGroup, Tags: p.groupTags(p.spec).forEC2()}},
		})
		if err != nil {
			return busyOn(err, "InvalidGroup.Duplicate")
		}
		*id = opt.Val(reply.GroupId)
		return nil
	}}
}

func (p *planner) planGroupTags(group securityGroup) {
	ids := []string{group.id}
	p.planTags(tagged{
		kind: groupResource, name: group.id, have: group.tags,
		add: func(ctx context.Context, t tags) error {
			return discard(p.EC2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: ids, Tags: t.forEC2()}))
		},
		remove: func(ctx context.Context, keys []string) error {
			return discard(p.EC2.DeleteTags(ctx, &ec2.DeleteTagsInput{
				Resources: ids, Tags: slicesx.Map(keys, func(key string) ec2types.Tag { return ec2types.Tag{Key: &key} }),
			}))
		},
	}, p.groupTags)
}

// ownRuleChanges makes the load balancer's own group admit exactly its clients.
func (p *planner) ownRuleChanges(group securityGroup, id *string) []driver.Change {
	var want []rule
	for _, source := range p.spec.sourceRanges {
		for _, port := range p.req.Service.Spec.Ports {
			if port.NodePort != 0 || p.spec.kind == classicKind { // upstream admits a Classic port that has no listener
				want = append(want, rule{permission: portPermission(strings.ToLower(string(protocolOf(port))), port.Port, source)})
			}
		}
		want = append(want, rule{permission: mtuPermission(source)})
	}
	early, late := p.ruleChanges(group, id, group.lacking(want), group.beyond(want))
	return append(early, late...)
}

// ruleChanges grants early and revokes late, so that no wanted traffic is
// dropped in between, unless the group has no room for both sets at once.
func (p *planner) ruleChanges(group securityGroup, id *string, grant, revoke []rule) (early, late []driver.Change) {
	if len(revoke) > 0 {
		late = append(late, driver.Change{
			Verb: driver.Update, Kind: groupResource, Name: *id, Detail: "revoke " + describeRules(revoke),
			Apply: func(ctx context.Context) error { return p.revoke(ctx, *id, revoke) },
		})
	}
	if len(grant) > 0 {
		if len(group.rules)+len(grant) > defaultRuleQuota {
			early, late = late, nil
		}
		early = append(early, driver.Change{
			Verb: driver.Update, Kind: groupResource, Name: *id, Detail: "allow " + describeRules(grant),
			Apply: func(ctx context.Context) error { return p.authorize(ctx, *id, grant) },
		})
	}
	return early, late
}

// ownGroups returns the groups that were made for this Service, as either kind.
// A group that the config or an annotation names is never among them.
func (p *planner) ownGroups(attached []string) []securityGroup {
	classicName, _ := p.names.group(classicKind)
	networkName, _ := p.names.group(networkKind)
	r := annotations.Read(p.req.Service.Annotations)
	named := slices.Concat(annGroups.Get(r), annExtraGroups.Get(r), []string{p.cfg.ElbSecurityGroup})
	return slicesx.Where(p.vpcGroups, func(g securityGroup) bool {
		// The name of an NLB's group depends on --cluster-name, which can change.
		renamed := slices.Contains(attached, g.id) && g.description == networkGroupDescription &&
			strings.HasPrefix(g.name, p.names.prefix) && p.cluster.owns(g.tags)
		return (g.name == classicName || g.name == networkName || renamed) && !slices.Contains(named, g.id) && !p.cluster.excludes(g.tags)
	})
}

// planUnusedGroups deletes the Service's own groups other than keep.
func (p *planner) planUnusedGroups(attached, keep []string) {
	for _, own := range p.ownGroups(attached) {
		if !slices.Contains(keep, own.id) {
			p.planGroupDeletion(own)
		}
	}
}

// planGroupDeletion deletes a group after the rules that refer to it.
func (p *planner) planGroupDeletion(own securityGroup) {
	for _, group := range p.editableGroups() {
		if group.id != own.id {
			_, revoke := p.ruleChanges(group, &group.id, nil, slicesx.Where(group.rules, func(r rule) bool { return r.source == own.id }))
			p.plan.Add(revoke...)
		}
	}
	p.plan.Add(driver.Change{Verb: driver.Delete, Kind: groupResource, Name: own.id, Apply: func(ctx context.Context) error {
		_, err := p.EC2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &own.id})
		// The load balancer's interfaces hold on to the group for a while.
		return busyOn(ignoring(err, "InvalidGroup.NotFound"), "DependencyViolation")
	}})
}
