package azure

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/internal/standin"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

var _ driver.FootprintLister = (*cloud)(nil)

// survey is the cluster's two load balancers and its public IPs.
type survey struct {
	*planner
	nodes []driver.Backend
}

// ListFootprints implements driver.FootprintLister. Each Service's share of the
// load balancers is one, and so is each public IP that nothing holds.
func (c *cloud) ListFootprints(ctx context.Context, req driver.FootprintRequest) ([]driver.Footprint, error) {
	s := survey{&planner{cloud: c, req: driver.LoadBalancerRequest{ClusterName: req.ClusterName}}, req.Backends}
	if err := s.readBalancers(ctx); err != nil {
		return nil, err
	}
	inUse := slicesx.Map(s.public.parts().FrontendIPConfigurations, publicIPOf)
	if err := s.listIPsBeside(ctx, inUse); err != nil {
		return nil, err
	}
	var footprints []driver.Footprint
	for _, prefix := range s.prefixes() {
		if f, ours := s.shareFootprint(names{prefix: prefix}); ours && len(f.Parts) > 0 {
			footprints = append(footprints, f)
		}
	}
	for _, ip := range s.listedIPs {
		held := slices.ContainsFunc(inUse, func(id resourceID) bool { return id.is(ip.ID) }) || s.stillAttached(ip, nil)
		if len(s.users(ip)) > 0 && !held {
			footprints = append(footprints, s.addressFootprint(ip))
		}
	}
	return footprints, nil
}

// listIPsBeside lists the cluster's resource group, and those of the given IPs.
func (p *planner) listIPsBeside(ctx context.Context, ips []resourceID) error {
	groups := append(slicesx.Map(ips, resourceID.group), p.cfg.ResourceGroup)
	for _, group := range slicesx.Without(slicesx.SortedSet(slicesx.Map(groups, strings.ToLower)), []string{""}) {
		listed, err := p.publicIPs.in(group, p.now).Fresh(ctx)
		if err != nil {
			return fmt.Errorf("listing the public IPs in %s: %w", group, err)
		}
		p.listedIPs = append(p.listedIPs, listed...)
	}
	return nil
}

func (s survey) prefixes() []string {
	var all []*string
	for _, b := range []balancer{s.public, s.private} {
		all = slices.Concat(all,
			slicesx.Map(b.parts().FrontendIPConfigurations, func(f *frontend) *string { return f.Name }),
			slicesx.Map(b.parts().LoadBalancingRules, func(r *armnetwork.LoadBalancingRule) *string { return r.Name }),
			slicesx.Map(b.parts().Probes, func(p *armnetwork.Probe) *string { return p.Name }))
	}
	prefixes := slicesx.Map(all, func(name *string) string { return strings.ToLower(servicePrefix.FindString(opt.Val(name))) })
	return slicesx.Where(slicesx.SortedSet(prefixes), standin.IsBalancerName)
}

// shareFootprint takes the mark from the rules' pool, which has the cluster's name.
func (s survey) shareFootprint(n names) (_ driver.Footprint, ours bool) {
	f := driver.Footprint{Name: n.prefix, ClaimedBy: func(service *v1.Service) bool { return standin.Owns(service, n.prefix) }}
	add := func(kind string, name *string) {
		f.Parts = append(f.Parts, driver.Part{Kind: kind, Name: opt.Val(name)})
	}
	var ips []resourceID
	var pools []*armnetwork.BackendAddressPool
	for _, b := range []balancer{s.public, s.private} {
		for _, front := range b.frontendsOf(n) {
			ip, alone := s.listedIP(publicIPOf(front)), !b.servesOthers(front, n) && servicePrefix.MatchString(opt.Val(front.Name))
			if alone {
				add("frontend", front.Name)
			}
			if ip == nil || len(s.users(ip)) == 0 {
				continue
			}
			if ips = append(ips, idOf(ip.ID)); alone {
				add(publicIPKind, ip.Name)
				f.Service = strings.Join(s.users(ip), ",")
			}
		}
		for _, r := range b.rulesOf(n) {
			pool, found := slicesx.First(s.poolsIn(b), func(pool *armnetwork.BackendAddressPool) bool {
				return refersTo(opt.Val(r.Properties).BackendAddressPool, pool.Name)
			})
			if !found {
				return f, false
			}
			add("rule", r.Name)
			pools = append(pools, pool)
		}
		for _, probe := range slicesx.Where(b.parts().Probes, func(p *armnetwork.Probe) bool { return n.owns(p.Name) }) {
			add("probe", probe.Name)
		}
	}
	if len(pools) > 0 {
		s.vouch(&f, pools)
	}
	f.PlanDeletion = func(ctx context.Context, living []*v1.Service) (driver.Plan, error) {
		return s.planSweep(ctx, n.prefix, ips, living)
	}
	return f, true
}

func (s survey) addressFootprint(ip *publicIP) driver.Footprint {
	id := idOf(ip.ID)
	f := driver.Footprint{
		Name: id.key().group() + "/" + id.name(), Service: strings.Join(s.users(ip), ","), Parts: []driver.Part{{Kind: publicIPKind, Name: id.name()}},
		ClaimedBy: func(service *v1.Service) bool { return s.tagNames(ip, service) || s.asksFor(service, ip) },
		PlanDeletion: func(ctx context.Context, living []*v1.Service) (driver.Plan, error) {
			return s.planSweep(ctx, "", []resourceID{id}, living)
		},
	}
	if clusterTag.in(ip.Tags) != "" {
		s.vouch(&f, append(s.poolsIn(s.public), s.poolsIn(s.private)...))
	}
	return f
}

// poolsIn returns the pools that have the cluster's name.
func (s survey) poolsIn(b balancer) []*armnetwork.BackendAddressPool {
	pools := slicesx.Map(bothFamilies, func(f family) *armnetwork.BackendAddressPool { return b.pool(poolName(s.req.ClusterName, f)) })
	return slicesx.Without(pools, []*armnetwork.BackendAddressPool{nil})
}

// vouch marks f with the cluster's name, which is confirmed if the pools of that
// name hold Nodes. A bare address that is no Node's could be any machine's.
func (s survey) vouch(f *driver.Footprint, pools []*armnetwork.BackendAddressPool) {
	nics, addresses := sets.New[resourceID](), sets.New[string]()
	for _, pool := range pools {
		nics = nics.Union(nicsIn(pool))
		for _, entry := range opt.Val(pool.Properties).LoadBalancerBackendAddresses {
			if address := addressOf(opt.Val(opt.Val(entry.Properties).IPAddress)); address.IsValid() {
				addresses.Insert(address.String())
			}
		}
	}
	members := len(nics) + len(addresses)
	for _, node := range s.nodes {
		nics.Delete(slicesx.Map(node.Instance.Interfaces, func(nic driver.Interface) resourceID { return resourceID(nic.ID) })...)
		addresses.Delete(slicesx.Map(node.Instance.Addresses, func(a v1.NodeAddress) string { return addressOf(a.Address).String() })...)
	}
	f.Mark = driver.Mark{Cluster: s.req.ClusterName, Confirmed: len(nics) < members && len(addresses) == 0}
	f.Targets = func(ctx context.Context) ([]string, error) { return s.machinesOf(ctx, sets.List(nics)) }
}

func (c *cloud) machinesOf(ctx context.Context, nics []resourceID) (providerIDs []string, _ error) {
	for _, id := range nics {
		machine := id.parent()
		if !id.inScaleSet() {
			nic, err := c.nics.read(ctx, id)
			if err != nil {
				return nil, err
			}
			machine = idOf(opt.Val(opt.Val(opt.Val(nic).Properties).VirtualMachine).ID)
		}
		if machine != "" {
			providerIDs = append(providerIDs, machine.providerID())
		}
	}
	return providerIDs, nil
}
