package azure

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// share is the part of a load balancer that one Service should have. With no
// wishes, that is nothing.
type share struct {
	id      resourceID
	cfg     Config
	cluster string
	spec    spec
	wishes  []frontendWish
}

// revision is a load balancer with one Service's share brought up to date.
type revision struct {
	next *armnetwork.LoadBalancer
	// frontends fulfil the wishes, in order.
	frontends []*frontend
	details   []string

	addsFrontend, addsPool, dropsFrontend, dropsRule bool
}

func (r *revision) note(verb, kind string, name *string) {
	r.details = append(r.details, verb+" "+kind+" "+opt.Val(name))
}

// revise compares, and leaves have and its children as they are. Every child
// that is not the Service's passes into the result untouched.
func (s share) revise(have *armnetwork.LoadBalancer) (revision, error) {
	b, parts := balancer{found: have}, balancer{found: have}.parts()
	r := revision{next: new(opt.Val(have))}
	r.next.Properties = &parts
	if err := s.reviseFrontends(&r, b); err != nil {
		return revision{}, err
	}
	var rules []*armnetwork.LoadBalancingRule
	var probes []*armnetwork.Probe
	for i, wish := range s.wishes {
		if name := poolName(s.cluster, wish.family); b.pool(name) == nil {
			parts.BackendAddressPools = append(slices.Clip(parts.BackendAddressPools), &armnetwork.BackendAddressPool{Name: &name})
			r.addsPool = true
			r.note("add", "pool", &name)
		}
		for _, rule := range s.spec.rules {
			rules = append(rules, s.buildRule(rule, wish.family, r.frontends[i]))
			if rule.probe != nil {
				probes = append(probes, s.buildProbe(*rule.probe, wish.family))
			}
		}
	}
	if err := s.reviseRules(&r, rules); err != nil {
		return revision{}, err
	}
	s.reviseProbes(&r, b, probes)

	if len(s.wishes) > 0 {
		r.next.Location = cmp.Or(r.next.Location, new(s.cfg.Location))
		r.next.SKU = cmp.Or(r.next.SKU, &armnetwork.LoadBalancerSKU{Name: new(armnetwork.LoadBalancerSKUNameStandard)})
		if s.cfg.applyTags(&r.next.Tags) {
			r.details = append(r.details, "set tags")
		}
	}
	return r, nil
}

func (s share) reviseFrontends(r *revision, b balancer) error {
	for _, wish := range s.wishes {
		r.frontends = append(r.frontends, wish.match(b, s.spec.names))
	}
	kept := explicit(b.parts().FrontendIPConfigurations)
	for _, f := range b.frontendsOf(s.spec.names) {
		madeForAService := s.spec.owns(f.Name) || servicePrefix.MatchString(opt.Val(f.Name))
		if madeForAService && !slices.Contains(r.frontends, f) && !b.servesOthers(f, s.spec.names) {
			kept, r.dropsFrontend = explicit(slicesx.Without(kept, []*frontend{f})), true
			r.note("remove", "frontend", f.Name)
		}
	}
	for i, wish := range s.wishes {
		if r.frontends[i] != nil {
			continue
		}
		usual := s.spec.frontend(wish.family)
		name, free := slicesx.First([]string{usual, spareName(usual)}, func(name string) bool {
			return !slices.ContainsFunc(kept, func(f *frontend) bool { return is(f.Name, name) })
		})
		if !free {
			return fmt.Errorf("the frontend %s is still in use at an earlier address; move the Services that share it first", usual)
		}
		if replaced, found := slicesx.First(b.parts().FrontendIPConfigurations, func(f *frontend) bool { return is(f.Name, name) }); found {
			wish.zones = replaced.Zones // Azure lets no frontend change them
		}
		r.frontends[i], r.addsFrontend = wish.build(name), true
		kept = append(kept, r.frontends[i])
		r.note("add", "frontend", &name)
	}
	r.next.Properties.FrontendIPConfigurations = kept
	return nil
}

func (s share) reviseRules(r *revision, wanted []*armnetwork.LoadBalancingRule) error {
	rules := []*armnetwork.LoadBalancingRule{}
	missing := wanted
	for _, have := range r.next.Properties.LoadBalancingRules {
		want, isWanted := slicesx.First(wanted, func(want *armnetwork.LoadBalancingRule) bool { return is(have.Name, *want.Name) })
		missing = slicesx.Without(missing, []*armnetwork.LoadBalancingRule{want})
		switch {
		case !s.spec.owns(have.Name):
			if rival, taken := slicesx.First(wanted, func(want *armnetwork.LoadBalancingRule) bool { return collides(have, want) }); taken {
				return fmt.Errorf("port %d of the shared address is in use by the rule %s", *rival.Properties.FrontendPort, opt.Val(have.Name))
			}
			rules = append(rules, have)
		case !isWanted:
			r.dropsRule = true
			r.note("remove", "rule", have.Name)
		case sameRule(have, want):
			rules = append(rules, have)
		default:
			rules = append(rules, want)
			r.note("change", "rule", have.Name)
		}
	}
	for _, want := range missing {
		rules = append(rules, want)
		r.note("add", "rule", want.Name)
	}
	r.next.Properties.LoadBalancingRules = rules
	return nil
}

// reviseProbes follows reviseRules: a probe stays while any rule uses it.
func (s share) reviseProbes(r *revision, before balancer, wanted []*armnetwork.Probe) {
	usedBy := func(rules []*armnetwork.LoadBalancingRule, p *armnetwork.Probe) bool {
		return slices.ContainsFunc(rules, func(rule *armnetwork.LoadBalancingRule) bool { return refersTo(opt.Val(rule.Properties).Probe, p.Name) })
	}
	probes := []*armnetwork.Probe{}
	for _, have := range before.parts().Probes {
		ours := s.spec.owns(have.Name) || is(have.Name, sharedProbeName) && usedBy(before.rulesOf(s.spec.names), have)
		if ours && !usedBy(r.next.Properties.LoadBalancingRules, have) {
			r.note("remove", "probe", have.Name)
			continue
		}
		probes = append(probes, have)
	}
	for _, want := range wanted {
		switch i := slices.IndexFunc(probes, func(have *armnetwork.Probe) bool { return is(have.Name, *want.Name) }); {
		case i < 0:
			probes = append(probes, want)
			r.note("add", "probe", want.Name)
		case !sameProbe(probes[i], want):
			probes[i] = want
			r.note("change", "probe", want.Name)
		}
	}
	r.next.Properties.Probes = probes
}

// spent reports whether the revision leaves a load balancer that should go: one
// with no frontend, and no pool or probe of the user's.
func (s share) spent(r revision, internal bool) bool {
	parts := r.next.Properties
	foreign := func(pool *armnetwork.BackendAddressPool) bool {
		return !is(pool.Name, poolName(s.cluster, ipv4)) && !is(pool.Name, poolName(s.cluster, ipv6))
	}
	foreignProbe := func(p *armnetwork.Probe) bool {
		return !is(p.Name, sharedProbeName) && !servicePrefix.MatchString(opt.Val(p.Name))
	}
	return len(r.details) > 0 && len(parts.FrontendIPConfigurations) == 0 && !s.cfg.preconfigured(internal) &&
		!slices.ContainsFunc(parts.BackendAddressPools, foreign) && !slices.ContainsFunc(parts.Probes, foreignProbe)
}
