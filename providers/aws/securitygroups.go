package aws

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

const (
	allProtocols = "-1"
	// defaultRuleQuota is how many inbound rules a group holds by default.
	defaultRuleQuota = 60
)

type securityGroup struct {
	id, name, description string
	tags                  tags
	rules                 []rule
}

// securityGroups is every group of the VPC, in order of ID.
type securityGroups []securityGroup

// permission is a rule's identity: EC2 refuses a second rule with the same one.
type permission struct {
	protocol string
	from, to int32
	// source is an address range, a security group or a prefix list.
	source string
}

// rule is an inbound rule with one source.
type rule struct {
	permission
	description string
}

func portPermission(protocol string, port int32, source string) permission {
	return permission{protocol: protocol, from: port, to: port, source: source}
}

// mtuPermission admits ICMP "fragmentation needed", for path MTU discovery.
func mtuPermission(source string) permission {
	return permission{protocol: "icmp", from: 3, to: 4, source: source}
}

func groupPermission(groupID string) permission {
	return permission{protocol: allProtocols, source: groupID}
}

func (p permission) String() string {
	switch {
	case p.protocol == allProtocols:
		return "all from " + p.source
	case p.from == p.to:
		return fmt.Sprintf("%s %d from %s", p.protocol, p.from, p.source)
	}
	return fmt.Sprintf("%s %d/%d from %s", p.protocol, p.from, p.to, p.source)
}

func (g securityGroup) allows(p permission) bool {
	return slices.ContainsFunc(g.rules, func(r rule) bool { return r.permission == p })
}

// lacking returns the rules whose permission g does not have, each once.
func (g securityGroup) lacking(rules []rule) []rule {
	var missing securityGroup
	for _, r := range rules {
		if !g.allows(r.permission) && !missing.allows(r.permission) {
			missing.rules = append(missing.rules, r)
		}
	}
	return missing.rules
}

// beyond returns g's rules whose permission is not among rules.
func (g securityGroup) beyond(rules []rule) []rule {
	return securityGroup{rules: rules}.lacking(g.rules)
}

func (groups securityGroups) byID(id string) (securityGroup, bool) {
	i, found := slices.BinarySearchFunc(groups, id, func(g securityGroup, id string) int { return cmp.Compare(g.id, id) })
	if !found {
		return securityGroup{}, false
	}
	return groups[i], true
}

func (c *cloud) readSecurityGroups(ctx context.Context) (securityGroups, error) {
	pages := ec2.NewDescribeSecurityGroupsPaginator(c.EC2, &ec2.DescribeSecurityGroupsInput{
		Filters: []ec2types.Filter{filter("vpc-id", c.vpcID)}, MaxResults: new(int32(ec2PageSize)),
	})
	groups, err := collect(ctx, pages, func(page *ec2.DescribeSecurityGroupsOutput) []securityGroup {
		return slicesx.Map(page.SecurityGroups, func(g ec2types.SecurityGroup) securityGroup {
			return securityGroup{
				id: opt.Val(g.GroupId), name: opt.Val(g.GroupName), description: opt.Val(g.Description),
				tags: fromEC2Tags(g.Tags), rules: slices.Concat(slicesx.Map(g.IpPermissions, rulesOf)...),
			}
		})
	})
	// Every VPC has a default group. With none in sight, "no load balancer" would
	// be the wrong account's answer, and a deleted Service would leak its own.
	if err == nil && len(groups) == 0 {
		return nil, fmt.Errorf("%s is not visible in %s; check the credentials and the region", c.vpcID, c.region)
	}
	slices.SortFunc(groups, func(a, b securityGroup) int { return cmp.Compare(a.id, b.id) })
	return groups, err
}

// rulesOf splits what EC2 has grouped by protocol and ports.
func rulesOf(p ec2types.IpPermission) []rule {
	var rules []rule
	add := func(source, description *string) {
		r := rule{permission{protocol: opt.Val(p.IpProtocol), source: opt.Val(source)}, opt.Val(description)}
		if r.protocol != allProtocols {
			r.from, r.to = opt.Val(p.FromPort), opt.Val(p.ToPort)
		}
		rules = append(rules, r)
	}
	for _, r := range p.IpRanges {
		add(r.CidrIp, r.Description)
	}
	for _, r := range p.Ipv6Ranges {
		add(r.CidrIpv6, r.Description)
	}
	for _, pair := range p.UserIdGroupPairs {
		add(pair.GroupId, pair.Description)
	}
	for _, list := range p.PrefixListIds {
		add(list.PrefixListId, list.Description)
	}
	return rules
}

func (r rule) forEC2() ec2types.IpPermission {
	p := ec2types.IpPermission{IpProtocol: &r.protocol}
	if r.protocol != allProtocols {
		p.FromPort, p.ToPort = &r.from, &r.to
	}
	switch description := opt.NonZero(r.description); {
	case strings.HasPrefix(r.source, "sg-"):
		p.UserIdGroupPairs = []ec2types.UserIdGroupPair{{GroupId: &r.source, Description: description}}
	case strings.HasPrefix(r.source, "pl-"):
		p.PrefixListIds = []ec2types.PrefixListId{{PrefixListId: &r.source, Description: description}}
	case strings.Contains(r.source, ":"):
		p.Ipv6Ranges = []ec2types.Ipv6Range{{CidrIpv6: &r.source, Description: description}}
	default:
		p.IpRanges = []ec2types.IpRange{{CidrIp: &r.source, Description: description}}
	}
	return p
}

func (c *cloud) authorize(ctx context.Context, groupID string, rules []rule) error {
	_, err := c.EC2.AuthorizeSecurityGroupIngress(ctx,
		&ec2.AuthorizeSecurityGroupIngressInput{GroupId: &groupID, IpPermissions: slicesx.Map(rules, rule.forEC2)})
	return busyOn(err, "InvalidPermission.Duplicate", "InvalidGroup.NotFound")
}

func (c *cloud) revoke(ctx context.Context, groupID string, rules []rule) error {
	_, err := c.EC2.RevokeSecurityGroupIngress(ctx,
		&ec2.RevokeSecurityGroupIngressInput{GroupId: &groupID, IpPermissions: slicesx.Map(rules, rule.forEC2)})
	// One rule that is already gone keeps all the others from being revoked.
	return busyOn(ignoring(err, "InvalidGroup.NotFound"), "InvalidPermission.NotFound")
}

func describeRules(rules []rule) string {
	return strings.Join(slicesx.Map(rules, rule.String), ", ")
}
