package azure

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// balancer is one of the cluster's two load balancers, as a plan found it.
type balancer struct {
	id       resourceID
	internal bool
	// found is nil if there is none. Plans share it and must not change it.
	found *armnetwork.LoadBalancer
}

type (
	frontend      = armnetwork.FrontendIPConfiguration
	balancerParts = armnetwork.LoadBalancerPropertiesFormat
)

func (b balancer) parts() balancerParts { return opt.Val(opt.Val(b.found).Properties) }

func (b balancer) pool(name string) *armnetwork.BackendAddressPool {
	pool, _ := slicesx.First(b.parts().BackendAddressPools, func(pool *armnetwork.BackendAddressPool) bool { return is(pool.Name, name) })
	return pool
}

func (b balancer) rulesOf(n names) []*armnetwork.LoadBalancingRule {
	return slicesx.Where(b.parts().LoadBalancingRules, func(r *armnetwork.LoadBalancingRule) bool { return n.owns(r.Name) })
}

// frontendsOf returns the frontends that a Service uses. A shared one keeps the
// name of its first user after that has left.
func (b balancer) frontendsOf(n names) []*frontend {
	rules := b.rulesOf(n)
	return slicesx.Where(b.parts().FrontendIPConfigurations, func(f *frontend) bool {
		return slices.ContainsFunc(rules, func(r *armnetwork.LoadBalancingRule) bool { return listensOn(r, f) }) ||
			n.owns(f.Name) && !b.servesOthers(f, n)
	})
}

// servesOthers reports whether anything but the Service's rules uses f.
func (b balancer) servesOthers(f *frontend, n names) bool {
	parts := b.parts()
	var users []*armnetwork.SubResource
	for _, r := range parts.LoadBalancingRules {
		if !n.owns(r.Name) {
			users = append(users, opt.Val(r.Properties).FrontendIPConfiguration)
		}
	}
	for _, r := range parts.OutboundRules {
		users = append(users, opt.Val(r.Properties).FrontendIPConfigurations...)
	}
	for _, r := range parts.InboundNatRules {
		users = append(users, opt.Val(r.Properties).FrontendIPConfiguration)
	}
	for _, pool := range parts.InboundNatPools {
		users = append(users, opt.Val(pool.Properties).FrontendIPConfiguration)
	}
	return slices.ContainsFunc(users, func(user *armnetwork.SubResource) bool { return refersTo(user, f.Name) })
}

// refersTo reports whether ref means the sibling of that name.
func refersTo(ref *armnetwork.SubResource, name *string) bool {
	return ref != nil && is(name, idOf(ref.ID).name())
}

func listensOn(r *armnetwork.LoadBalancingRule, f *frontend) bool {
	return refersTo(opt.Val(r.Properties).FrontendIPConfiguration, f.Name)
}

func publicIPOf(f *frontend) resourceID {
	return idOf(opt.Val(opt.Val(f.Properties).PublicIPAddress).ID)
}

func privateIPOf(f *frontend) netip.Addr {
	return addressOf(opt.Val(opt.Val(opt.Val(f).Properties).PrivateIPAddress))
}

// frontendWish describes the frontend that a Service needs for one family.
type frontendWish struct {
	family   family
	publicIP resourceID // for the public load balancer
	address  netip.Addr // for the internal one; zero for any

	// These only shape a new internal frontend.
	subnet    resourceID
	preferred netip.Addr
	zones     []*string
}

// match returns the frontend that fulfils the wish, whoever made it, or nil.
func (w frontendWish) match(b balancer, n names) *frontend {
	found, _ := slicesx.First(b.parts().FrontendIPConfigurations, func(f *frontend) bool {
		switch {
		case w.publicIP != "":
			return publicIPOf(f).key() == w.publicIP.key()
		case w.address.IsValid():
			return privateIPOf(f) == w.address
		}
		return (is(f.Name, n.frontend(w.family)) || is(f.Name, spareName(n.frontend(w.family)))) &&
			familyOfVersion(opt.Val(f.Properties).PrivateIPAddressVersion) == w.family
	})
	return found
}

// spareName names a frontend whose own name is held by one left to others.
func spareName(name string) string { return cut(name, longestName+2) + "-2" }

func (w frontendWish) build(name string) *frontend {
	if w.publicIP != "" {
		return &frontend{Name: &name, Properties: &armnetwork.FrontendIPConfigurationPropertiesFormat{
			PublicIPAddress: &armnetwork.PublicIPAddress{ID: w.publicIP.ptr()},
		}}
	}
	p := &armnetwork.FrontendIPConfigurationPropertiesFormat{
		Subnet: &armnetwork.Subnet{ID: w.subnet.ptr()}, PrivateIPAddressVersion: new(armnetwork.IPVersion(w.family)),
		PrivateIPAllocationMethod: new(armnetwork.IPAllocationMethodDynamic),
	}
	if address := cmp.Or(w.address, w.preferred); address.IsValid() {
		p.PrivateIPAllocationMethod, p.PrivateIPAddress = new(armnetwork.IPAllocationMethodStatic), new(address.String())
	}
	return &frontend{Name: &name, Zones: w.zones, Properties: p}
}
