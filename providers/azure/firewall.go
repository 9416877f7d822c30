package azure

import (
	"crypto/md5"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/to"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cloudkeel/cloudkeel/internal/commas"
	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

const (
	managedRulePrefix = "k8s-azure-lb"
	// Managed rules lie between these priorities. The lower number wins.
	firstPriority, lastPriority = 500, 4096

	mostSecurityRules, mostSecurityAddresses = 1000, 4000
)

var securityProtocols = map[v1.Protocol]armnetwork.SecurityRuleProtocol{
	v1.ProtocolTCP:  armnetwork.SecurityRuleProtocolTCP,
	v1.ProtocolUDP:  armnetwork.SecurityRuleProtocolUDP,
	v1.ProtocolSCTP: armnetwork.SecurityRuleProtocolAsterisk,
}

// opening is a security rule without its destinations. Services with the same
// opening share one rule. Both lists are sorted as text.
type opening struct {
	family         family
	protocol       armnetwork.SecurityRuleProtocol
	sources, ports []string
	deny           bool
}

func denyAll(f family) opening {
	return opening{family: f, protocol: armnetwork.SecurityRuleProtocolAsterisk, sources: []string{"*"}, ports: []string{"*"}, deny: true}
}

func (o opening) name() string {
	if o.deny {
		return fmt.Sprintf("%s_deny-all_%s", managedRulePrefix, o.family)
	}
	hash := md5.Sum(fmt.Appendf(nil, "%s_%s_%s", o.protocol, strings.Join(o.sources, ","), strings.Join(o.ports, ",")))
	return fmt.Sprintf("%s_allow_%s_%x", managedRulePrefix, o.family, hash)
}

// securityRule is a rule of the security group, read into plain values.
type securityRule struct {
	opening
	name         string
	priority     int32
	inbound      bool
	destinations []string
}

func readSecurityRule(rule *armnetwork.SecurityRule) securityRule {
	p := opt.Val(rule.Properties)
	list := func(one *string, many []*string) []string {
		return slicesx.Without(slicesx.SortedSet(append(slicesx.Map(many, opt.Val), opt.Val(one))), []string{""})
	}
	return securityRule{
		name: opt.Val(rule.Name), priority: opt.Val(p.Priority), inbound: is(p.Direction, armnetwork.SecurityRuleDirectionInbound),
		destinations: list(p.DestinationAddressPrefix, p.DestinationAddressPrefixes),
		opening: opening{
			protocol: opt.Val(p.Protocol), deny: is(p.Access, armnetwork.SecurityRuleAccessDeny),
			sources: list(p.SourceAddressPrefix, p.SourceAddressPrefixes), ports: list(p.DestinationPortRange, p.DestinationPortRanges),
		},
	}
}

func (r securityRule) managed() bool {
	return strings.HasPrefix(strings.ToLower(r.name), managedRulePrefix) && r.priority >= firstPriority && r.priority <= lastPriority
}

func (r securityRule) does(o opening) bool {
	return r.inbound && r.deny == o.deny && is(&r.protocol, o.protocol) && slices.Equal(r.ports, o.ports) && slices.EqualFunc(r.sources, o.sources, strings.EqualFold)
}

func (o opening) build(priority int32) *armnetwork.SecurityRule {
	p := &armnetwork.SecurityRulePropertiesFormat{
		Priority: &priority, Direction: new(armnetwork.SecurityRuleDirectionInbound), Protocol: &o.protocol, SourcePortRange: new("*"),
		Access: new(armnetwork.SecurityRuleAccessAllow), DestinationPortRanges: to.SliceOfPtrs(o.ports...),
	}
	if o.deny {
		p.Access, p.DestinationPortRange, p.DestinationPortRanges = new(armnetwork.SecurityRuleAccessDeny), new("*"), nil
	}
	p.SourceAddressPrefix, p.SourceAddressPrefixes = oneOrMany(o.sources)
	return &armnetwork.SecurityRule{Name: new(o.name()), Properties: p}
}

func withDestinations(rule *armnetwork.SecurityRule, destinations []string) *armnetwork.SecurityRule {
	next := *rule
	next.Properties = new(*rule.Properties)
	next.Properties.DestinationAddressPrefix, next.Properties.DestinationAddressPrefixes = oneOrMany(slicesx.SortedSet(destinations))
	return &next
}

// oneOrMany fills a pair of fields. A service tag is only valid in the first.
func oneOrMany(values []string) (*string, []*string) {
	if len(values) == 1 {
		return &values[0], nil
	}
	return nil, to.SliceOfPtrs(values...)
}

// firewallEdit adds destinations to rules, and takes others from them.
type firewallEdit struct {
	grants []grant
	drops  map[string][]string // destinations by rule name
}

type grant struct {
	opening
	addresses []netip.Addr
}

func (e firewallEdit) onlyOpens() bool {
	return len(e.drops) == 0 && !slices.ContainsFunc(e.grants, func(g grant) bool { return g.deny })
}

// revise returns the rules after the edit. It changes none of those in have.
func (e firewallEdit) revise(have []*armnetwork.SecurityRule) (rules []*armnetwork.SecurityRule, details []string, err error) {
	rules = explicit(have)
	for _, g := range e.grants {
		var rule *armnetwork.SecurityRule
		i := slices.IndexFunc(rules, func(r *armnetwork.SecurityRule) bool { return is(r.Name, g.name()) })
		if i < 0 {
			priority, err := freePriority(rules, g.deny)
			if err != nil {
				return nil, nil, err
			}
			i, rules = len(rules), append(rules, g.build(priority))
		}
		rule = rules[i]
		current := readSecurityRule(rule)
		missing := slicesx.Without(g.addresses, slicesx.Map(current.destinations, addressOf))
		if !current.does(g.opening) {
			rule = g.build(current.priority)
		} else if len(missing) == 0 {
			continue
		}
		rules[i] = withDestinations(rule, append(current.destinations, slicesx.Map(missing, netip.Addr.String)...))
		details = append(details, fmt.Sprintf("%s: %s", g.describe(), commas.Few(slicesx.Map(g.addresses, netip.Addr.String))))
	}
	for i, rule := range rules {
		dropped := e.drops[opt.Val(rule.Name)]
		if len(dropped) == 0 {
			continue
		}
		current := readSecurityRule(rule)
		left := slicesx.Without(current.destinations, dropped)
		if len(left) == len(current.destinations) {
			continue
		}
		if rules[i] = withDestinations(rule, left); len(left) == 0 {
			rules[i] = nil
		}
		details = append(details, fmt.Sprintf("no longer %s: %s", current.describe(), commas.Few(dropped)))
	}
	rules = slices.DeleteFunc(rules, func(rule *armnetwork.SecurityRule) bool { return rule == nil })
	if len(e.grants) > 0 && len(details) > 0 {
		err = checkSecurityLimits(rules)
	}
	return rules, details, err
}

func (o opening) describe() string {
	if o.deny {
		return "deny all"
	}
	return fmt.Sprintf("allow %s %s from %s", o.protocol, commas.Few(o.ports), commas.Few(o.sources))
}

// freePriority puts the deny rules last, behind all that allow.
func freePriority(rules []*armnetwork.SecurityRule, deny bool) (int32, error) {
	taken := sets.New(slicesx.Map(rules, func(r *armnetwork.SecurityRule) int32 { return opt.Val(opt.Val(r.Properties).Priority) })...)
	for step := range int32(lastPriority - firstPriority) {
		priority := firstPriority + step
		if deny {
			priority = lastPriority - 1 - step
		}
		if !taken.Has(priority) {
			return priority, nil
		}
	}
	return 0, errors.New("the security group has no free priority")
}

func checkSecurityLimits(rules []*armnetwork.SecurityRule) error {
	sources, destinations := 0, 0
	for _, rule := range slicesx.Map(rules, readSecurityRule) {
		sources, destinations = sources+len(rule.sources), destinations+len(rule.destinations)
	}
	if len(rules) > mostSecurityRules || max(sources, destinations) > mostSecurityAddresses {
		return fmt.Errorf("the security group would have %d rules, %d sources and %d destinations; Azure allows %d, %d and %d",
			len(rules), sources, destinations, mostSecurityRules, mostSecurityAddresses, mostSecurityAddresses)
	}
	return nil
}
