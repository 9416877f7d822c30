package aws

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/internal/standin"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

var _ driver.FootprintLister = (*cloud)(nil)

// remains is one footprint: all that bears a balancer name, or else one loose
// group of an NLB.
type remains struct {
	*survey
	clusterName string
	// balancer is empty for a loose group.
	balancer     string
	classic      *classic
	nlb          *nlb
	targetGroups []targetGroup
	ownGroups    []securityGroup
	// ruleHolders are the Nodes' groups, if they have rules for this NLB alone.
	ruleHolders []securityGroup
}

// ListFootprints implements driver.FootprintLister.
func (c *cloud) ListFootprints(ctx context.Context, req driver.FootprintRequest) ([]driver.Footprint, error) {
	s, err := c.readSurvey(ctx)
	if err != nil {
		return nil, err
	}
	all := slicesx.Map(s.balancerNames(), s.remainsOf)
	for _, g := range s.looseTargetGroups() {
		// The AWS Load Balancer Controller names its groups alike, and tags them otherwise.
		if t, read := s.tagsByHandle[g.arn]; !read || c.cluster.owns(t) {
			all = append(all, remains{survey: s, targetGroups: []targetGroup{g}})
		}
	}
	for _, g := range s.vpcGroups {
		if s.madeForAnNLB(g) && len(s.users(g.id)) == 0 && g.id != c.cfg.ElbSecurityGroup {
			all = append(all, remains{survey: s, ownGroups: []securityGroup{g}})
		}
	}

	var footprints []driver.Footprint
	for _, r := range all {
		r.clusterName = req.ClusterName
		parts, marks := r.parts(), r.marks()
		if len(parts) == 0 || slices.ContainsFunc(marks, r.foreign) {
			continue
		}
		f := driver.Footprint{
			Name: cmp.Or(r.balancer, parts[0].Name), Service: cmp.Or(slicesx.Map(marks, func(t tags) string { return t[serviceNameTag] })...),
			Parts: parts, ClaimedBy: r.claimedBy, Targets: r.targets, PlanDeletion: r.planDeletion,
		}
		if slices.ContainsFunc(marks, c.cluster.owns) {
			f.Mark = driver.Mark{Cluster: c.cluster.id, Confirmed: len(req.Backends) > 0} // they all bear its tag
		}
		footprints = append(footprints, f)
	}
	return footprints, nil
}

func (s *survey) remainsOf(name string) remains {
	r := remains{survey: s, balancer: name}
	if lb, found := slicesx.First(s.classics, func(lb classic) bool { return lb.name == name }); found {
		r.classic = &lb
	}
	if lb, found := slicesx.First(s.nlbs, func(lb nlb) bool { return lb.name() == name }); found {
		r.nlb = &lb
	}
	p := r.planner(nil)
	p.vpcGroups, r.targetGroups = s.vpcGroups, slicesx.Where(s.allTargets, p.servesUs)
	r.ownGroups = slicesx.Where(s.vpcGroups, func(g securityGroup) bool {
		made := g.name == classicGroupPrefix+name || s.madeForAnNLB(g) && slices.Contains(opt.Val(r.nlb).groups, g.id)
		return made && g.id != s.cfg.ElbSecurityGroup && len(slicesx.Without(s.users(g.id), []string{name})) == 0
	})
	// A health rule keeps the name of its first user while others need it.
	_, revokes := p.networkRules(nil, nil, s.allTargets)
	r.ruleHolders = slicesx.Where(s.vpcGroups, func(g securityGroup) bool {
		return slices.ContainsFunc(revokes, func(c driver.Change) bool { return c.Name == g.id })
	})
	return r
}

func (r remains) planner(living []*v1.Service) *planner {
	gone := standin.Service(r.balancer)
	p := &planner{
		cloud: r.cloud, req: standin.Deletion(r.clusterName, gone, living), names: namesOf(gone, r.cluster.id, r.clusterName),
		plan: planning.Draft{Plan: driver.Plan{Status: &v1.LoadBalancerStatus{}}},
	}
	p.readAs(classicKind)
	return p
}

func (r remains) parts() (parts []driver.Part) {
	add := func(kind, name string) { parts = append(parts, driver.Part{Kind: kind, Name: name}) }
	if r.classic != nil {
		add(string(classicKind), r.balancer)
	}
	if r.nlb != nil {
		add(string(networkKind), r.balancer)
	}
	for _, g := range r.targetGroups {
		add(targetGroupResource, g.name)
	}
	for _, g := range r.ownGroups {
		add(groupResource, g.id)
	}
	for _, g := range r.ruleHolders {
		add("rules in "+groupResource, g.id)
	}
	return parts
}

// marks returns the tags that may say whose the parts are. Those of the Nodes'
// groups count only for rules whose load balancer is gone.
func (r remains) marks() []tags {
	marks := []tags{r.tagsByHandle[opt.Val(r.classic).name], r.tagsByHandle[opt.Val(r.nlb).arn]}
	for _, g := range r.targetGroups {
		marks = append(marks, r.tagsByHandle[g.arn])
	}
	groups := r.ownGroups
	if r.classic == nil && r.nlb == nil {
		groups = slices.Concat(groups, r.ruleHolders)
	}
	return append(marks, slicesx.Map(groups, func(g securityGroup) tags { return g.tags })...)
}

func (r remains) foreign(t tags) bool {
	return r.cluster.excludes(t) || t[legacyClusterTag] != "" && !r.cluster.includes(t)
}

func (r remains) claimedBy(service *v1.Service) bool {
	n := namesOf(service, r.cluster.id, r.clusterName)
	if n.balancer == r.balancer {
		return true
	}
	networkGroup, _ := n.group(networkKind)
	asksFor := func(g securityGroup) bool {
		read := annotations.Read(service.Annotations)
		return g.name == networkGroup || slices.Contains(slices.Concat(annGroups.Get(read), annExtraGroups.Get(read)), g.id)
	}
	wouldAdopt := func(g targetGroup) bool {
		return len(g.balancers) == 0 && (r.tagsByHandle[g.arn][serviceNameTag] == n.qualified() || n.made(g))
	}
	return slices.ContainsFunc(r.ownGroups, asksFor) || slices.ContainsFunc(r.targetGroups, wouldAdopt)
}

func (r remains) targets(ctx context.Context) ([]string, error) {
	ids := slices.Clone(opt.Val(r.classic).instances)
	for _, g := range r.targetGroups {
		registered, err := r.readTargets(ctx, g)
		if err != nil {
			return nil, err
		}
		ids = append(ids, registered...)
	}
	return slicesx.Map(slicesx.SortedSet(ids), func(id string) string { return providerID("", id) }), nil
}

// planDeletion takes the groups from the listing, since nothing leads to them
// once the load balancer is gone.
func (r remains) planDeletion(ctx context.Context, living []*v1.Service) (_ driver.Plan, err error) {
	p := r.planner(living)
	if p.vpcGroups, err = p.groups.Fresh(ctx); err != nil {
		return driver.Plan{}, err
	}
	if r.balancer != "" {
		if err := r.removeClassic(ctx, p); err != nil {
			return driver.Plan{}, err
		}
		if _, err := p.removeNLB(ctx); err != nil {
			return driver.Plan{}, err
		}
	}
	if len(r.targetGroups) > 0 {
		now, err := p.targetGroups.Fresh(ctx)
		if err != nil {
			return driver.Plan{}, err
		}
		for _, g := range now {
			if len(g.balancers) == 0 && slices.ContainsFunc(r.targetGroups, func(listed targetGroup) bool { return listed.arn == g.arn }) {
				p.plan.Add(p.deleteTargetGroup(g))
			}
		}
	}
	for _, listed := range r.ownGroups {
		if g, exists := p.vpcGroups.byID(listed.id); exists {
			p.planGroupDeletion(g)
		}
	}
	return p.plan.Plan, nil
}

// removeClassic works out which of the groups that the Service named is the
// source of its node rule. Only the Service recorded their order, so where the
// Nodes admit several, one is the user's doing and all the rules stay.
func (r remains) removeClassic(ctx context.Context, p *planner) error {
	attached := opt.Val(r.classic).groups
	if len(r.ownGroups) == 0 && !slices.Contains(attached, r.cfg.ElbSecurityGroup) {
		p.spec.groups = slicesx.Where(attached, func(id string) bool {
			return slices.ContainsFunc(p.vpcGroups, func(g securityGroup) bool {
				return g.id != id && r.cluster.includes(g.tags) && g.allows(groupPermission(id))
			})
		})
	}
	_, err := p.removeClassic(ctx)
	if len(p.spec.groups) > 1 {
		p.plan.Changes = slices.DeleteFunc(p.plan.Changes, func(c driver.Change) bool { return c.Kind == groupResource })
	}
	return err
}
