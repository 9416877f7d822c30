package azure

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

func (s *State) putBalancer(id string, lb *armnetwork.LoadBalancer) *apiError {
	old := s.Balancers[key(id)]
	if old != nil {
		id = *old.ID
	}
	p := new(opt.Val(lb.Properties))
	if err := cmp.Or(
		checkLocation(lb.Location),
		nameChildren(id+"/frontendIPConfigurations", p.FrontendIPConfigurations, func(c *armnetwork.FrontendIPConfiguration) (*string, **string) { return c.Name, &c.ID }),
		nameChildren(id+"/backendAddressPools", p.BackendAddressPools, func(c *armnetwork.BackendAddressPool) (*string, **string) { return c.Name, &c.ID }),
		nameChildren(id+"/probes", p.Probes, func(c *armnetwork.Probe) (*string, **string) { return c.Name, &c.ID }),
		nameChildren(id+"/loadBalancingRules", p.LoadBalancingRules, func(c *armnetwork.LoadBalancingRule) (*string, **string) { return c.Name, &c.ID }),
		nameChildren(id+"/outboundRules", p.OutboundRules, func(c *armnetwork.OutboundRule) (*string, **string) { return c.Name, &c.ID }),
		nameChildren(id+"/inboundNatRules", p.InboundNatRules, func(c *armnetwork.InboundNatRule) (*string, **string) { return c.Name, &c.ID }),
	); err != nil {
		return err
	}
	if opt.Val(opt.Val(lb.SKU).Name) != armnetwork.LoadBalancerSKUNameStandard {
		return invalid("BasicSkuRetired", "A load balancer must be of the Standard SKU.")
	}
	if err := cmp.Or(s.placeFrontends(id, p.FrontendIPConfigurations, opt.Val(opt.Val(old).Properties).FrontendIPConfigurations), checkProbes(p.Probes), checkRules(p)); err != nil {
		return err
	}
	for _, pool := range opt.Val(opt.Val(old).Properties).BackendAddressPools {
		if !slices.ContainsFunc(p.BackendAddressPools, func(kept *armnetwork.BackendAddressPool) bool { return same(kept.ID, pool.ID) }) && s.poolInUse(*pool.ID) {
			return invalid("LoadBalancerBackendAddressPoolInUse", "The pool %s has members.", *pool.Name)
		}
	}
	p.ProvisioningState = succeeded()
	lb.ID, lb.Name, lb.Properties = &id, new(path.Base(id)), p
	s.Balancers[key(id)] = lb
	s.touch(lb)
	s.attachPublicIPs(id, p.FrontendIPConfigurations)
	return nil
}

// touch gives a load balancer and its pools a new ETag.
func (s *State) touch(lb *armnetwork.LoadBalancer) {
	lb.Etag = s.etag()
	for _, pool := range lb.Properties.BackendAddressPools {
		pool.Etag = lb.Etag
	}
}

func (s *State) attachPublicIPs(balancer string, frontends []*armnetwork.FrontendIPConfiguration) {
	holders := map[string]*armnetwork.IPConfiguration{}
	for _, f := range frontends {
		if ref := f.Properties.PublicIPAddress; ref != nil {
			holders[key(*ref.ID)] = &armnetwork.IPConfiguration{ID: f.ID}
		}
	}
	for id, ip := range s.PublicIPs {
		before := opt.Val(ip.Properties.IPConfiguration).ID
		if (holders[id] != nil || key(parent(opt.Val(before))) == key(balancer)) && !same(before, opt.Val(holders[id]).ID) {
			ip.Properties.IPConfiguration, ip.Etag = holders[id], s.etag()
		}
	}
}

func (s *State) placeFrontends(balancer string, frontends, old []*armnetwork.FrontendIPConfiguration) *apiError {
	addresses, public := sets.New[string](), sets.New[bool]()
	for _, f := range frontends {
		f.Properties = new(opt.Val(f.Properties))
		p := f.Properties
		var address string
		if p.PublicIPAddress != nil {
			ip := s.PublicIPs[key(opt.Val(p.PublicIPAddress.ID))]
			if ip == nil {
				return invalid("InvalidResourceReference", "The public IP of %s was not found.", *f.Name)
			}
			if holder := ip.Properties.IPConfiguration; holder != nil && key(parent(*holder.ID)) != key(balancer) {
				return invalid("PublicIPAddressInUse", "%s is in use by %s.", *ip.Name, *holder.ID)
			}
			address, p.PublicIPAddress = *ip.ID, &armnetwork.PublicIPAddress{ID: ip.ID}
		} else {
			before, _ := slicesx.First(old, func(other *armnetwork.FrontendIPConfiguration) bool { return same(other.Name, f.Name) })
			if err := s.placePrivately(f, before); err != nil {
				return err
			}
			address = *p.PrivateIPAddress
		}
		if addresses.Has(address) || len(public.Insert(p.PublicIPAddress != nil)) > 1 {
			return invalid("FrontendIPConfigurationsConflict", "The frontend %s repeats an address, or mixes public with private.", *f.Name)
		}
		addresses.Insert(address)
	}
	return nil
}

func (s *State) placePrivately(f, before *armnetwork.FrontendIPConfiguration) *apiError {
	p := f.Properties
	subnet := s.Subnets[key(opt.Val(opt.Val(p.Subnet).ID))]
	if subnet == nil {
		return invalid("InvalidResourceReference", "The subnet of %s was not found.", *f.Name)
	}
	if before != nil && !slicesx.SameSet(slicesx.Map(before.Zones, opt.Val), slicesx.Map(f.Zones, opt.Val)) {
		return invalid("ResourceAvailabilityZonesCannotBeModified", "The zones of %s cannot change.", *f.Name)
	}
	p.Subnet, p.PrivateIPAddressVersion = &armnetwork.Subnet{ID: subnet.ID}, cmp.Or(p.PrivateIPAddressVersion, new(armnetwork.IPVersionIPv4))
	within := *subnet.Properties.AddressPrefixes[0]
	if *p.PrivateIPAddressVersion == armnetwork.IPVersionIPv6 {
		within = *subnet.Properties.AddressPrefixes[1]
	}
	inside := func(address *string) bool { return rangeOf(within).Overlaps(rangeOf(opt.Val(address))) }
	switch static := opt.Val(p.PrivateIPAllocationMethod) == armnetwork.IPAllocationMethodStatic; {
	case static && !inside(p.PrivateIPAddress):
		return invalid("PrivateIPAddressNotInSubnet", "The address of %s is outside its subnet.", *f.Name)
	case static && s.nicAt(*p.PrivateIPAddress) != nil:
		return invalid("PrivateIPAddressInUse", "The address of %s is in use.", *f.Name)
	case static:
	case before != nil && inside(before.Properties.PrivateIPAddress):
		p.PrivateIPAddress = before.Properties.PrivateIPAddress
	default:
		p.PrivateIPAddress = new(s.allocate(within))
	}
	return nil
}

func checkProbes(probes []*armnetwork.Probe) *apiError {
	for _, probe := range probes {
		p := opt.Val(probe.Properties)
		if p.Protocol == nil || opt.Val(p.Port) < 1 || (*p.Protocol == armnetwork.ProbeProtocolTCP) != (opt.Val(p.RequestPath) == "") {
			return invalid("InvalidProbe", "The probe %s needs a protocol, a port, and a path just if it is for the web.", *probe.Name)
		}
	}
	return nil
}

func checkRules(lb *armnetwork.LoadBalancerPropertiesFormat) *apiError {
	children := sets.New[string]()
	children.Insert(slicesx.Map(lb.FrontendIPConfigurations, func(c *armnetwork.FrontendIPConfiguration) string { return key(*c.ID) })...)
	children.Insert(slicesx.Map(lb.BackendAddressPools, func(c *armnetwork.BackendAddressPool) string { return key(*c.ID) })...)
	children.Insert(slicesx.Map(lb.Probes, func(c *armnetwork.Probe) string { return key(*c.ID) })...)
	exists := func(ref *armnetwork.SubResource) bool { return children.Has(key(opt.Val(opt.Val(ref).ID))) }
	taken := sets.New[string]()
	for _, rule := range lb.LoadBalancingRules {
		p := opt.Val(rule.Properties)
		if !exists(p.FrontendIPConfiguration) || !exists(p.BackendAddressPool) || p.Probe != nil && !exists(p.Probe) {
			return invalid("InvalidResourceReference", "The rule %s refers to something that does not exist.", *rule.Name)
		}
		uses := []string{fmt.Sprint(key(*p.FrontendIPConfiguration.ID), opt.Val(p.Protocol), opt.Val(p.FrontendPort))}
		if !opt.Val(p.EnableFloatingIP) {
			uses = append(uses, fmt.Sprint(key(*p.BackendAddressPool.ID), opt.Val(p.Protocol), opt.Val(p.BackendPort)))
		}
		if taken.HasAny(uses...) {
			return invalid("RulesUseSamePortAndProtocol", "The rule %s repeats another's port.", *rule.Name)
		}
		taken.Insert(uses...)
	}
	for _, rule := range lb.OutboundRules {
		if p := opt.Val(rule.Properties); !exists(p.BackendAddressPool) || len(slicesx.Where(p.FrontendIPConfigurations, exists)) < len(p.FrontendIPConfigurations) {
			return invalid("InvalidResourceReference", "The outbound rule %s refers to something that does not exist.", *rule.Name)
		}
	}
	return nil
}

func (s *State) deleteBalancer(id string) *apiError {
	for _, pool := range s.Balancers[id].Properties.BackendAddressPools {
		if s.poolInUse(*pool.ID) {
			return invalid("LoadBalancerInUse", "The pool %s is used by a NIC or a scale set.", *pool.Name)
		}
	}
	s.attachPublicIPs(id, nil)
	delete(s.Balancers, id)
	return nil
}

// withMembers fills in the fields that point back at a load balancer's children.
func (s *State) withMembers(lb *armnetwork.LoadBalancer) *armnetwork.LoadBalancer {
	if lb == nil {
		return nil
	}
	users := map[string][]*armnetwork.SubResource{}
	for _, rule := range lb.Properties.LoadBalancingRules {
		for _, ref := range []*armnetwork.SubResource{rule.Properties.FrontendIPConfiguration, rule.Properties.BackendAddressPool, rule.Properties.Probe} {
			id := key(opt.Val(opt.Val(ref).ID))
			users[id] = append(users[id], &armnetwork.SubResource{ID: rule.ID})
		}
	}
	for _, f := range lb.Properties.FrontendIPConfigurations {
		f.Properties.LoadBalancingRules = users[key(*f.ID)]
	}
	for _, probe := range lb.Properties.Probes {
		probe.Properties.LoadBalancingRules = users[key(*probe.ID)]
	}
	for _, pool := range lb.Properties.BackendAddressPools {
		p := new(opt.Val(pool.Properties))
		pool.Properties, p.LoadBalancingRules, p.BackendIPConfigurations = p, users[key(*pool.ID)], nil
		p.LoadBalancerBackendAddresses = addressEntries(pool)
		for i, id := range s.nicMembers(*pool.ID) {
			p.BackendIPConfigurations = append(p.BackendIPConfigurations, &armnetwork.InterfaceIPConfiguration{ID: &id})
			p.LoadBalancerBackendAddresses = append(p.LoadBalancerBackendAddresses, &armnetwork.LoadBalancerBackendAddress{
				Name:       new(fmt.Sprint("nic-", i)),
				Properties: &armnetwork.LoadBalancerBackendAddressPropertiesFormat{NetworkInterfaceIPConfiguration: &armnetwork.SubResource{ID: &id}},
			})
		}
	}
	return lb
}
