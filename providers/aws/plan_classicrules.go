package aws

import (
	"context"
	"slices"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// sourceGroups returns those of a Classic Load Balancer's groups that its node
// rule may name: the first, and the one that upstream prefers for its tag.
func (p *planner) sourceGroups(ids []string) []string {
	if len(ids) == 0 {
		return nil
	}
	tagged, found := slicesx.First(ids, func(id string) bool {
		group, exists := p.vpcGroups.byID(id)
		return !exists || p.cluster.includes(group.tags) // one that is about to be created gets the tag
	})
	if found && tagged != ids[0] {
		return []string{ids[0], tagged}
	}
	return ids[:1]
}

// inWantedOrder sorts attached groups as the Service lists them: AWS does not
// keep the order.
func (p *planner) inWantedOrder(attached []string) []string {
	name, _ := p.names.group(classicKind)
	own, _ := slicesx.First(p.vpcGroups, func(g securityGroup) bool { return g.name == name })
	preferred := slices.Concat(p.givenGroups(p.spec), []string{own.id})
	return slices.Concat(
		slicesx.Where(preferred, func(id string) bool { return slices.Contains(attached, id) }),
		slicesx.Without(slicesx.Without(attached, preferred), p.spec.extraGroups),
		slicesx.Where(slicesx.Without(p.spec.extraGroups, preferred), func(id string) bool { return slices.Contains(attached, id) }),
	)
}

// admitClassic lets the load balancer reach its backends, and returns the node
// groups that it needs.
func (p *planner) admitClassic(groups balancerGroups) (used map[string]bool) {
	sources := p.sourceGroups(groups.ids())
	admits := func(g securityGroup) bool {
		return slices.ContainsFunc(sources, func(source string) bool { return g.allows(groupPermission(source)) })
	}
	used = p.nodeGroups(admits)
	for _, group := range p.editableGroups() {
		if len(sources) == 0 || !used[group.id] || admits(group) {
			continue
		}
		p.plan.Add(driver.Change{
			Verb: driver.Update, Kind: groupResource, Name: group.id, Detail: "allow " + groupPermission(sources[0]).String(),
			Apply: func(ctx context.Context) error {
				return p.authorize(ctx, group.id, []rule{{permission: groupPermission(groups.ids()[0])}})
			},
		})
	}
	for _, source := range p.notOwn(sources) {
		p.share("rules from "+source, false)
	}
	return used
}

// dismissClassic revokes the node rules that name one of sources, from the
// groups in scope. A rule stays while another load balancer has its source.
func (p *planner) dismissClassic(ctx context.Context, sources []string, inScope func(securityGroup) bool) error {
	shared := p.notOwn(sources)
	for _, source := range sources {
		stale := rule{permission: groupPermission(source)}
		groups := slicesx.Where(p.editableGroups(), func(g securityGroup) bool {
			return g.id != source && inScope(g) && slices.Contains(g.rules, stale)
		})
		if len(groups) == 0 {
			continue
		}
		if slices.Contains(shared, source) {
			p.share("rules from "+source, true)
			inUse, err := p.otherClassicHas(ctx, source)
			if err != nil {
				return err
			}
			if inUse {
				continue
			}
		}
		for _, group := range groups {
			_, revoke := p.ruleChanges(group, &group.id, nil, []rule{stale})
			p.plan.Add(revoke...)
		}
	}
	return nil
}

// dismissUnused revokes the rules in cluster groups that no backend needs.
func (p *planner) dismissUnused(ctx context.Context, groups balancerGroups, used map[string]bool) error {
	return p.dismissClassic(ctx, p.sourceGroups(groups.ids()), func(g securityGroup) bool {
		return p.cluster.includes(g.tags) && !used[g.id]
	})
}

// notOwn returns the existing groups among ids that were not made for this
// Service, and so may serve others.
func (p *planner) notOwn(ids []string) []string {
	own := slicesx.Map(p.ownGroups(nil), func(g securityGroup) string { return g.id })
	return slicesx.Where(slicesx.Without(ids, own), func(id string) bool {
		_, exists := p.vpcGroups.byID(id)
		return exists
	})
}

func (p *planner) otherClassicHas(ctx context.Context, groupID string) (bool, error) {
	all, err := p.listClassics(ctx)
	return slices.ContainsFunc(all, func(lb classic) bool {
		return lb.name != p.names.balancer && slices.Contains(lb.groups, groupID)
	}), err
}
