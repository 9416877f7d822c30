package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const balancerKind = "load balancer"

func (p *planner) shareOf(b balancer, wishes []frontendWish) share {
	return share{id: b.id, cfg: p.cfg, cluster: p.req.ClusterName, spec: p.spec, wishes: wishes}
}

// internalWishes reads the subnet and the zones only for a new frontend.
func (p *planner) internalWishes(ctx context.Context) ([]frontendWish, error) {
	subnetName := cmp.Or(p.spec.subnet, p.cfg.SubnetName)
	if p.cfg.VnetName == "" || subnetName == "" {
		return nil, errors.New("an internal load balancer needs vnetName and subnetName in the cloud config")
	}
	var wishes []frontendWish
	for _, f := range p.spec.families {
		wish := frontendWish{family: f, address: p.spec.wishes[f].address, subnet: p.vnetID().child("subnets", subnetName)}
		if wish.match(p.private, p.spec.names) == nil {
			reply, err := p.subnetAPI.Get(ctx, p.cfg.VnetResourceGroup, p.cfg.VnetName, subnetName, nil)
			if err != nil {
				return nil, fmt.Errorf("reading the subnet %s: %w", subnetName, explain(err))
			}
			if wish.address.IsValid() && !inSubnet(wish.address, reply.Subnet) {
				return nil, fmt.Errorf("the address %s is outside the subnet %s", wish.address, subnetName)
			}
			wish.preferred = p.formerAddress(f, reply.Subnet)
			if wish.zones, err = p.zones(ctx); err != nil {
				return nil, err
			}
		}
		wishes = append(wishes, wish)
	}
	return wishes, nil
}

func (c *cloud) vnetID() resourceID {
	return c.cfg.networkID(c.cfg.VnetResourceGroup, "virtualNetworks", c.cfg.VnetName)
}

func inSubnet(address netip.Addr, subnet armnetwork.Subnet) bool {
	p := opt.Val(subnet.Properties)
	return slices.ContainsFunc(append(p.AddressPrefixes, p.AddressPrefix), func(text *string) bool {
		prefix, err := netip.ParsePrefix(opt.Val(text))
		return err == nil && prefix.Contains(address)
	})
}

// formerAddress returns the address in the Service's status, if a new frontend
// can have it again.
func (p *planner) formerAddress(f family, subnet armnetwork.Subnet) netip.Addr {
	former, _ := slicesx.First(statusAddresses(p.req.Service), func(address netip.Addr) bool {
		held := slices.ContainsFunc(p.private.parts().FrontendIPConfigurations, func(other *frontend) bool {
			return privateIPOf(other) == address && (!p.spec.owns(other.Name) || p.private.servesOthers(other, p.spec.names))
		})
		return familyOf(address) == f && inSubnet(address, subnet) && !held && !slices.Contains(p.spec.additional, address)
	})
	return former
}

func statusAddresses(service *v1.Service) []netip.Addr {
	return slicesx.Where(slicesx.Map(service.Status.LoadBalancer.Ingress, func(i v1.LoadBalancerIngress) netip.Addr { return addressOf(i.IP) }), netip.Addr.IsValid)
}

// planRevision writes the Service's share. The write compares again, with the
// load balancer as it is by then.
func (p *planner) planRevision(b balancer, wishes []frontendWish, planned revision) {
	if len(planned.details) == 0 {
		return
	}
	s := p.shareOf(b, wishes)
	change := driver.Change{
		Verb: driver.Update, Kind: balancerKind, Name: b.id.name(), Detail: strings.Join(planned.details, ", "),
		Disruptive: planned.dropsFrontend || planned.dropsRule,
		Replan:     planned.addsPool || planned.addsFrontend && b.internal, // for the members, and the new address
		Apply: func(ctx context.Context) error {
			return p.balancers.apply(ctx, b.id, func(have *armnetwork.LoadBalancer) (bool, error) {
				r, err := s.revise(have)
				switch {
				case err != nil || len(r.details) == 0:
					return false, err
				case s.spent(r, b.internal):
					return false, fmt.Errorf("%w: the other Services have left, so the whole load balancer must go", driver.ErrBusy)
				}
				*have = *r.next
				return true, nil
			})
		},
	}
	if planned.addsFrontend {
		change.Verb = driver.Create
		p.plan.Shared = append(p.plan.Shared, string(b.id.key())) // so that it is not being taken down meanwhile
	}
	p.plan.AddsOnly = p.plan.AddsOnly && !planned.dropsFrontend
	p.plan.Add(change)
}

// planDeparture takes the Service off a load balancer, which goes with its last
// frontend.
func (p *planner) planDeparture(ctx context.Context, b balancer) (revision, error) {
	s := p.shareOf(b, nil)
	r, err := s.revise(b.found)
	if err != nil {
		return r, err
	}
	if !s.spent(r, b.internal) {
		p.planRevision(b, nil, r)
		return r, nil
	}
	p.plan.Shared, p.plan.AddsOnly = append(p.plan.Shared, string(b.id.key())), false
	for _, f := range bothFamilies {
		if err := p.planEviction(ctx, b, f); err != nil {
			return r, err
		}
	}
	p.plan.Add(driver.Change{Verb: driver.Delete, Kind: balancerKind, Name: b.id.name(), Disruptive: true, Apply: func(ctx context.Context) error {
		have, err := p.balancers.read(ctx, b.id) // its ETag has moved with each member that left
		if have == nil {
			return err
		}
		if r, err := s.revise(have); err != nil || !s.spent(r, b.internal) {
			return cmp.Or(err, fmt.Errorf("%w: the load balancer has a new user", driver.ErrBusy))
		}
		return write(ctx, ifUnchanged(have.Etag), func(ctx context.Context) (*runtime.Poller[armnetwork.LoadBalancersClientDeleteResponse], error) {
			return p.balancerAPI.BeginDelete(ctx, b.id.group(), b.id.name(), nil)
		})
	}})
	return r, nil
}
