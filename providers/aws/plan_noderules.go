package aws

import (
	"slices"
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// editableGroups returns the groups whose node rules may be changed.
func (p *planner) editableGroups() []securityGroup {
	if p.cfg.DisableSecurityGroupIngress {
		return nil
	}
	return slicesx.Where(p.vpcGroups, func(g securityGroup) bool { return g.id != p.cfg.ElbSecurityGroup })
}

// nodeGroups picks one group of each backend to admit the load balancer: one
// that does so already, or else the first with the cluster's tag, or else its
// only one.
func (p *planner) nodeGroups(admits func(securityGroup) bool) map[string]bool {
	chosen := map[string]bool{}
	decided := map[string]bool{} // thousands of backends have the same few groups
	for _, backend := range p.backends {
		key := strings.Join(backend.FirewallGroups, ",")
		if decided[key] || p.cfg.DisableSecurityGroupIngress {
			continue
		}
		decided[key] = true

		var all []securityGroup
		for _, id := range backend.FirewallGroups {
			if group, ok := p.vpcGroups.byID(id); ok {
				all = append(all, group)
			}
		}
		candidates := slicesx.Where(all, func(g securityGroup) bool { return p.cluster.includes(g.tags) })
		hasTagged := len(candidates) > 0
		if !hasTagged {
			candidates = all
		}
		if group, ok := slicesx.First(candidates, admits); ok {
			chosen[group.id] = true
		} else if hasTagged || len(all) == 1 {
			chosen[candidates[0].id] = true
		} else {
			p.plan.Warn("No rule admits the load balancer to instances with the security groups [%s]: tag one of those with %s.", key, p.cluster.tagKey())
		}
	}
	return chosen
}

// share names a part that other Services use too.
func (p *planner) share(part string, removing bool) {
	p.plan.Shared = append(p.plan.Shared, part)
	p.plan.AddsOnly = p.plan.AddsOnly && !removing
}

// networkRules compares the node groups with what an NLB in the given subnets
// needs. A rule's description is the only mark of who made it. used holds the
// groups that its backends need, and all is every target group of the region.
func (p *planner) networkRules(used map[string]bool, subnets network, all []targetGroup) (early, late []driver.Change) {
	probed := probedPorts(all)
	for _, group := range p.editableGroups() {
		var want []rule
		if used[group.id] {
			// Changing a Service's rules is Ensure's work, and needs valid ranges.
			if p.req.Intent == driver.IntentBackends && (p.admitsNetwork(group) || p.spec.sourceRanges == nil) {
				continue
			}
			want = p.wantedNetworkRules(subnets)
		}
		revoke := slicesx.Where(group.beyond(want), func(r rule) bool { return p.mayRevoke(group, r, probed) })
		grant, revoke := p.withMTURules(group, group.lacking(want), revoke)
		if len(want) > 0 || len(revoke) > 0 || p.admitsNetwork(group) {
			p.share(groupResource+" "+group.id, len(revoke) > 0)
		}
		before, after := p.ruleChanges(group, &group.id, grant, revoke)
		early, late = append(early, before...), append(late, after...)
	}
	return early, late
}

func (p *planner) admitsNetwork(group securityGroup) bool {
	return slices.ContainsFunc(group.rules, func(r rule) bool { return r.madeFor() == p.names.balancer })
}

// madeFor returns the NLB that a client or health rule names.
func (r rule) madeFor() string {
	for _, mark := range []string{clientRuleMark, healthRuleMark} {
		if name, ok := strings.CutPrefix(r.description, mark); ok {
			return name
		}
	}
	return ""
}

func (p *planner) wantedNetworkRules(subnets network) []rule {
	var client, health []rule
	var nodePorts, probePorts []int32
	for _, port := range p.spec.ports {
		probePort := p.spec.health.portFor(port.nodePort)
		nodePorts, probePorts = append(nodePorts, port.nodePort), append(probePorts, probePort)
		for _, source := range p.spec.sourceRanges {
			client = append(client, rule{portPermission(strings.ToLower(string(port.protocol)), port.nodePort, source), clientRuleMark + p.names.balancer})
		}
		for _, source := range subnets.cidrs() {
			health = append(health, rule{portPermission("tcp", probePort, source), healthRuleMark + p.names.balancer})
		}
	}
	if slices.Equal(p.spec.sourceRanges, []string{everyone}) && len(client) > 0 && client[0].protocol == "tcp" && slicesx.SameSet(nodePorts, probePorts) {
		return client // they admit the probes too
	}
	return append(client, health...)
}

// mayRevoke reports whether a rule that this NLB does not want is its to
// remove. EC2 keeps one rule for all NLBs that probe the same port, under the
// name of the first, so the last of them to leave takes it.
func (p *planner) mayRevoke(group securityGroup, r rule, probed map[string][]int32) bool {
	ours := r.madeFor() == p.names.balancer
	if !strings.HasPrefix(r.description, healthRuleMark) {
		return ours
	}
	if !ours && !slices.Contains(probed[p.names.balancer], r.from) {
		return false
	}
	return !slices.ContainsFunc(group.rules, func(other rule) bool {
		user := other.madeFor()
		return user != p.names.balancer && slices.Contains(probed[user], r.from)
	})
}

// probedPorts returns the ports that each load balancer's health checks use.
func probedPorts(all []targetGroup) map[string][]int32 {
	probed := map[string][]int32{}
	for _, g := range all {
		for _, balancer := range g.balancers {
			probed[balancer] = append(probed[balancer], g.health.portFor(g.port))
		}
	}
	return probed
}

// withMTURules extends a group's changes by the rules for path MTU discovery,
// which all NLBs with the same client range share.
func (p *planner) withMTURules(group securityGroup, grant, revoke []rule) ([]rule, []rule) {
	var ours, needed []rule
	for _, r := range append(slicesx.Without(group.rules, revoke), grant...) {
		if strings.HasPrefix(r.description, clientRuleMark) {
			mtu := rule{mtuPermission(r.source), mtuRuleMark}
			if needed = append(needed, mtu); r.madeFor() == p.names.balancer {
				ours = append(ours, mtu)
			}
		}
	}
	if len(revoke) > 0 {
		revoke = append(revoke, slicesx.Where(group.beyond(needed), func(r rule) bool { return r.description == mtuRuleMark })...)
	}
	return append(grant, group.lacking(ours)...), revoke
}
