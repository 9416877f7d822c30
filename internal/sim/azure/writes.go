package azure

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"path"
	"regexp"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

func decoded[T any](r request, put func(id string, resource *T) *apiError) *apiError {
	resource := new(T)
	if err := json.Unmarshal(r.body, resource); err != nil {
		return invalid("InvalidRequestFormat", "%v", err)
	}
	return put(r.id, resource)
}

func (s *State) write(r request) *apiError {
	if err := cmp.Or(s.missingSet(r), checkName(path.Base(r.id))); err != nil {
		return err
	}
	switch r.operation() {
	case "PUT loadbalancers":
		return decoded(r, s.putBalancer)
	case "DELETE loadbalancers":
		return s.deleteBalancer(key(r.id))
	case "PUT " + poolKinds:
		return decoded(r, s.putPool)
	case "PUT publicipaddresses":
		return decoded(r, s.putPublicIP)
	case "DELETE publicipaddresses":
		if holder := s.PublicIPs[key(r.id)].Properties.IPConfiguration; holder != nil {
			return invalid("PublicIPAddressCannotBeDeleted", "It is still allocated to %s.", *holder.ID)
		}
		delete(s.PublicIPs, key(r.id))
		return nil
	case "PUT networksecuritygroups":
		return decoded(r, s.putFirewall)
	case "PUT routetables":
		return decoded(r, s.putTable)
	case "PUT networkinterfaces":
		return decoded(r, s.putNIC)
	case "PUT virtualmachinescalesets":
		return decoded(r, s.putSet)
	case "PUT " + setVMKinds:
		return decoded(r, s.putSetVM)
	case "PATCH virtualmachines":
		return decoded(r, s.patchVM)
	case "PUT disks":
		return decoded(r, s.putDisk)
	case "PATCH disks":
		return decoded(r, s.patchDisk)
	case "DELETE disks":
		return s.deleteDisk(r.id)
	case "PUT " + accountKinds:
		return decoded(r, s.putAccount)
	}
	return unknown(r)
}

var validName = regexp.MustCompile(`^[[:alnum:]]([\w.-]{0,78}\w)?$`)

func checkName(name string) *apiError {
	if !validName.MatchString(name) {
		return invalid("InvalidResourceName", "The name %q is invalid.", name)
	}
	return nil
}

func checkLocation(location *string) *apiError {
	if !same(location, new(Location)) {
		return invalid("LocationRequired", "The location must be %s.", Location)
	}
	return nil
}

// nameChildren checks a list's names, and gives each child its ID.
func nameChildren[T any](within string, children []*T, fields func(*T) (name *string, id **string)) *apiError {
	seen := sets.New[string]()
	for _, child := range children {
		name, id := fields(child)
		if err := checkName(opt.Val(name)); err != nil {
			return err
		}
		if seen.Has(key(*name)) {
			return invalid("DuplicateResourceName", "Two children of %s are named %s.", within, *name)
		}
		seen.Insert(key(*name))
		*id = new(within + "/" + *name)
	}
	return nil
}

func (s *State) putPublicIP(id string, ip *armnetwork.PublicIPAddress) *apiError {
	if err := checkLocation(ip.Location); err != nil {
		return err
	}
	p := new(opt.Val(ip.Properties))
	if opt.Val(p.PublicIPAllocationMethod) != armnetwork.IPAllocationMethodStatic || opt.Val(opt.Val(ip.SKU).Name) != armnetwork.PublicIPAddressSKUNameStandard {
		return invalid("StandardSkuPublicIPAddressesMustBeStatic", "A public IP must be Standard and Static.")
	}
	if p.PublicIPPrefix != nil && !same(p.PublicIPPrefix.ID, &Prefix) {
		return invalid("InvalidResourceReference", "The prefix %s was not found.", opt.Val(p.PublicIPPrefix.ID))
	}
	for otherID, other := range s.PublicIPs {
		if label := opt.Val(p.DNSSettings).DomainNameLabel; label != nil && otherID != key(id) && same(label, opt.Val(other.Properties.DNSSettings).DomainNameLabel) {
			return invalid("DnsRecordInUse", "The DNS record %s is already used.", *label)
		}
	}
	p.PublicIPAddressVersion = cmp.Or(p.PublicIPAddressVersion, new(armnetwork.IPVersionIPv4))
	switch old := s.PublicIPs[key(id)]; {
	case old != nil && (len(old.Zones) != len(ip.Zones) || len(old.Properties.IPTags) != len(p.IPTags) || *old.Properties.PublicIPAddressVersion != *p.PublicIPAddressVersion):
		return invalid("PropertyChangeNotAllowed", "Zones, IP tags and the version cannot be changed.")
	case old != nil:
		id, p.IPAddress, p.IPConfiguration = *old.ID, old.Properties.IPAddress, old.Properties.IPConfiguration
	case *p.PublicIPAddressVersion == armnetwork.IPVersionIPv6:
		p.IPAddress = new(s.allocate("2001:db8::/64"))
	default:
		p.IPAddress = new(s.allocate("198.18.0.0/16"))
	}
	p.ProvisioningState = succeeded()
	ip.ID, ip.Name, ip.Etag, ip.Properties = &id, new(path.Base(id)), s.etag(), p
	s.PublicIPs[key(id)] = ip
	return nil
}

func (s *State) putFirewall(id string, group *armnetwork.SecurityGroup) *apiError {
	rules := append([]*armnetwork.SecurityRule{}, opt.Val(group.Properties).SecurityRules...)
	err := nameChildren(id+"/securityRules", rules, func(r *armnetwork.SecurityRule) (*string, **string) { return r.Name, &r.ID })
	if err = cmp.Or(err, checkLocation(group.Location)); err != nil {
		return err
	}
	priorities := sets.New[int32]()
	for _, rule := range rules {
		p := opt.Val(rule.Properties)
		if priority := opt.Val(p.Priority); priority < 100 || priority > 4096 || priorities.Has(priority) {
			return invalid("SecurityRuleConflict", "The rule %s has a priority that is taken or out of range.", *rule.Name)
		}
		priorities.Insert(*p.Priority)
		if err := checkSecurityRule(*rule.Name, p); err != nil {
			return err
		}
	}
	group.ID, group.Name, group.Etag = &id, new(path.Base(id)), s.etag()
	group.Properties = &armnetwork.SecurityGroupPropertiesFormat{SecurityRules: rules, ProvisioningState: succeeded()}
	s.Firewalls[key(id)] = group
	return nil
}

func checkSecurityRule(name string, p armnetwork.SecurityRulePropertiesFormat) *apiError {
	exactlyOne := func(one *string, many []*string) bool { return (opt.Val(one) != "") != (len(many) > 0) }
	if p.Access == nil || p.Direction == nil || p.Protocol == nil || !exactlyOne(p.SourcePortRange, p.SourcePortRanges) ||
		!exactlyOne(p.DestinationPortRange, p.DestinationPortRanges) || !exactlyOne(p.SourceAddressPrefix, p.SourceAddressPrefixes) ||
		!exactlyOne(p.DestinationAddressPrefix, p.DestinationAddressPrefixes) {
		return invalid("SecurityRuleParameterInvalid", "The rule %s lacks a field, or sets both its singular and plural.", name)
	}
	for _, list := range [][]*string{p.SourceAddressPrefixes, p.DestinationAddressPrefixes} {
		ranges := slicesx.Map(list, func(text *string) netip.Prefix { return rangeOf(*text) })
		for i, r := range ranges {
			if !r.IsValid() || slices.ContainsFunc(ranges[:i], r.Overlaps) {
				return invalid("SecurityRuleInvalidAddressPrefix", "In the rule %s, %s is a tag in a list, or overlaps another.", name, *list[i])
			}
		}
	}
	isIPv6 := sets.New[bool]()
	for _, text := range append(either(p.SourceAddressPrefix, p.SourceAddressPrefixes), either(p.DestinationAddressPrefix, p.DestinationAddressPrefixes)...) {
		if r := rangeOf(text); r.IsValid() {
			isIPv6.Insert(r.Addr().Is6())
		}
	}
	if len(isIPv6) > 1 {
		return invalid("ResourceCannotContainAddressPrefixesFromDifferentAddressFamilies", "The rule %s mixes families.", name)
	}
	return nil
}

// rangeOf reads an address or a range. It is invalid for a tag.
func rangeOf(text string) netip.Prefix {
	if address, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(address, address.BitLen())
	}
	prefix, _ := netip.ParsePrefix(text)
	return prefix
}

// either reads a field that has a singular and a plural.
func either(one *string, many []*string) []string {
	if opt.Val(one) != "" {
		return []string{*one}
	}
	return slicesx.Map(many, opt.Val)
}

func (s *State) putTable(id string, table *armnetwork.RouteTable) *apiError {
	p := new(opt.Val(table.Properties))
	p.Routes, p.ProvisioningState = append([]*armnetwork.Route{}, p.Routes...), succeeded()
	err := nameChildren(id+"/routes", p.Routes, func(r *armnetwork.Route) (*string, **string) { return r.Name, &r.ID })
	if err = cmp.Or(err, checkLocation(table.Location)); err != nil {
		return err
	}
	destinations := sets.New[string]()
	for _, route := range p.Routes {
		r := opt.Val(route.Properties)
		if destinations.Has(opt.Val(r.AddressPrefix)) {
			return invalid("RouteConflict", "Two routes have the prefix %s.", opt.Val(r.AddressPrefix))
		}
		destinations.Insert(opt.Val(r.AddressPrefix))
		if hop := rangeOf(opt.Val(r.NextHopIPAddress)); opt.Val(r.NextHopType) == armnetwork.RouteNextHopTypeVirtualAppliance &&
			(!hop.IsValid() || hop.Addr().Is6() != rangeOf(opt.Val(r.AddressPrefix)).Addr().Is6()) {
			return invalid("InvalidNextHopIpAddress", "The route %s needs a next hop of its own family.", *route.Name)
		}
	}
	table.ID, table.Name, table.Etag, table.Properties = &id, new(path.Base(id)), s.etag(), p
	s.Tables[key(id)] = table
	return nil
}
