package aws

import (
	"net/netip"
	"slices"
	"strings"
)

// holdAttempts is how many deletions a deleted load balancer's parts refuse.
const holdAttempts = 2

func (s *State) visibleGroup(id string) *Group {
	group := s.Group(id)
	require(group != nil && group.ID == id && group.Lag == 0, "InvalidGroup.NotFound", "The security group '%s' does not exist", id)
	return group
}

func describeGroups(s *State, p params) element {
	groups := slices.DeleteFunc(slices.Clone(named(p.texts("GroupId"), s.Groups, s.visibleGroup)), func(g *Group) bool { return g.Lag > 0 })
	groups = filtered(p, groups, func(g *Group) (fields, Tags) {
		var sources []string
		for _, r := range g.Rules {
			sources = append(sources, r.Source)
		}
		return fields{"vpc-id": {VPC}, "group-id": {g.ID}, "group-name": {g.Name}, "ip-permission.group-id": sources}, g.Tags
	})
	groups, next := ec2Page(p, "GroupId", groups, 1000)
	return all(next, set("securityGroupInfo", groups, func(g *Group) element {
		var ranges []Rule // EC2 groups rules by protocol and ports
		for _, r := range g.Rules {
			ranges = include(ranges, r.portRange())
		}
		return all(val("groupId", g.ID), val("groupName", g.Name), val("groupDescription", g.Description), val("vpcId", VPC), val("ownerId", Account),
			tagSet(g.Tags), set("ipPermissions", ranges, g.renderRange))
	}))
}

func (r Rule) portRange() Rule { return Rule{Protocol: r.Protocol, From: r.From, To: r.To} }

func (r Rule) sameAs(other Rule) bool {
	return r.portRange() == other.portRange() && r.Source == other.Source
}

// sourceKinds gives, for each kind of source, its names in requests and replies.
var sourceKinds = []struct {
	list, field, replyList, replyField string
	is                                 func(source string) bool
}{
	{"Groups", "GroupId", "groups", "groupId", func(s string) bool { return strings.HasPrefix(s, "sg-") }},
	{"PrefixListIds", "PrefixListId", "prefixListIds", "prefixListId", func(s string) bool { return strings.HasPrefix(s, "pl-") }},
	{"IpRanges", "CidrIp", "ipRanges", "cidrIp", func(s string) bool { p, err := netip.ParsePrefix(s); return err == nil && p.Addr().Is4() }},
	{"Ipv6Ranges", "CidrIpv6", "ipv6Ranges", "cidrIpv6", func(s string) bool { p, err := netip.ParsePrefix(s); return err == nil && p.Addr().Is6() }},
}

func (g *Group) renderRange(ports Rule) element {
	rendered := val("ipProtocol", ports.Protocol)
	if ports.Protocol != "-1" {
		rendered += all(val("fromPort", ports.From), val("toPort", ports.To))
	}
	for _, kind := range sourceKinds {
		rules := slices.DeleteFunc(slices.Clone(g.Rules), func(r Rule) bool { return r.portRange() != ports || !kind.is(r.Source) })
		rendered += set(kind.replyList, rules, func(r Rule) element {
			source := all(val(kind.replyField, r.Source), opt("description", r.Description))
			if kind.list == "Groups" {
				source += val("userId", Account)
			}
			return source
		})
	}
	return rendered
}

func rulesIn(p params) []Rule {
	var rules []Rule
	for _, permission := range p.items("IpPermissions") {
		ports := Rule{Protocol: permission.required("IpProtocol")}
		require(slices.Contains([]string{"-1", "tcp", "udp", "icmp"}, ports.Protocol), "InvalidParameterValue", "bad protocol %q", ports.Protocol)
		if ports.Protocol != "-1" {
			ports.From, ports.To = permission.numberIn("FromPort", -2, -1, 65535), permission.numberIn("ToPort", -2, -1, 65535)
		}
		for _, kind := range sourceKinds {
			for _, source := range permission.items(kind.list) {
				ports.Source, ports.Description = source.required(kind.field), source.text("Description")
				require(kind.is(ports.Source), "InvalidParameterValue", "%q is not a valid %s", ports.Source, kind.field)
				require(!slices.ContainsFunc(rules, ports.sameAs), "InvalidParameterValue", "The same permission must not appear multiple times")
				rules = append(rules, ports)
			}
		}
	}
	require(len(rules) > 0, "MissingParameter", "no permission is given")
	return rules
}

func authorize(s *State, p params) element {
	group, rules := s.visibleGroup(p.required("GroupId")), rulesIn(p)
	for _, r := range rules {
		if strings.HasPrefix(r.Source, "sg-") {
			s.visibleGroup(r.Source)
		}
		require(!slices.ContainsFunc(group.Rules, r.sameAs), "InvalidPermission.Duplicate", "the rule %v already exists", r)
	}
	require(len(group.Rules)+len(rules) <= s.Quotas.RulesPerGroup, "RulesPerSecurityGroupLimitExceeded", "The maximum number of rules has been reached.")
	group.Rules = append(group.Rules, rules...)
	return val("return", true)
}

func revoke(s *State, p params) element {
	group, rules := s.visibleGroup(p.required("GroupId")), rulesIn(p)
	for _, r := range rules {
		require(slices.ContainsFunc(group.Rules, r.sameAs), "InvalidPermission.NotFound", "the rule %v does not exist", r)
	}
	group.Rules = slices.DeleteFunc(group.Rules, func(r Rule) bool { return slices.ContainsFunc(rules, r.sameAs) })
	return val("return", true)
}

func createGroup(s *State, p params) element {
	group := &Group{Name: p.required("GroupName"), Description: p.required("GroupDescription"), Lag: s.GroupLag}
	require(p.text("VpcId") == VPC, "InvalidVpcID.NotFound", "the VPC %q does not exist", p.text("VpcId"))
	require(s.Group(group.Name) == nil, "InvalidGroup.Duplicate", "The security group '%s' already exists", group.Name)
	for _, spec := range p.items("TagSpecification") {
		require(spec.text("ResourceType") == "security-group", "InvalidParameterValue", "wrong resource type for tags")
		group.Tags = merged(nil, spec.pairs("Tag"))
	}
	group.ID = s.newID("sg-")
	s.Groups = append(s.Groups, group)
	return all(val("return", true), val("groupId", group.ID))
}

func deleteGroup(s *State, p params) element {
	group := s.visibleGroup(p.required("GroupId"))
	inUse := slices.ContainsFunc(s.Instances, func(i *Instance) bool { return slices.Contains(i.Groups, group.ID) }) ||
		slices.ContainsFunc(s.Classics, func(lb *Classic) bool { return slices.Contains(lb.Groups, group.ID) }) ||
		slices.ContainsFunc(s.Balancers, func(lb *Balancer) bool { return slices.Contains(lb.Groups, group.ID) }) ||
		slices.ContainsFunc(s.Groups, func(other *Group) bool {
			return other != group && slices.ContainsFunc(other.Rules, func(r Rule) bool { return r.Source == group.ID })
		})
	held := group.Held > 0
	group.Held = max(group.Held-1, 0)
	require(!inUse && !held, "DependencyViolation", "resource %s has a dependent object", group.ID)
	s.Groups = remove(s.Groups, group)
	return val("return", true)
}

// attachable checks the groups given to a load balancer.
func (s *State) attachable(ids []string) []string {
	require(len(ids) <= 5, "InvalidConfigurationRequest", "at most 5 security groups")
	for _, id := range ids {
		group := s.Group(id)
		require(group != nil && group.ID == id && group.Lag == 0, "InvalidSecurityGroup", "security group %s does not exist", id)
	}
	return slices.Sorted(slices.Values(ids)) // the order given is not kept
}

func (s *State) hold(groupIDs []string) {
	for _, id := range groupIDs {
		s.Group(id).Held = holdAttempts
	}
}
