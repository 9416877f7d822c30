package azure

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cloudkeel/cloudkeel/internal/commas"
	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

type (
	poolEntry = armnetwork.LoadBalancerBackendAddress

	nodeAddress struct {
		node    string
		address netip.Addr
	}
)

// nodeAddresses returns the private addresses of the Nodes that belong in the
// pools. It asks the inventory only about a Node that shows none.
func (p *planner) nodeAddresses(ctx context.Context, families ...family) ([]nodeAddress, error) {
	var found []nodeAddress
	for _, f := range families {
		var silent []*v1.Node
		for _, node := range slicesx.Where(p.req.Nodes, p.belongsInPools) {
			if address := internalIP(node.Status.Addresses, f); address.IsValid() {
				found = append(found, nodeAddress{node.Name, address})
			} else {
				silent = append(silent, node)
			}
		}
		backends, err := p.req.Backends(ctx, silent)
		if err != nil {
			return nil, err
		}
		for _, backend := range backends {
			if address := internalIP(backend.Instance.Addresses, f); address.IsValid() {
				found = append(found, nodeAddress{backend.Node.Name, address})
			}
		}
	}
	return found, nil
}

// planAddressMembers makes a pool's addresses those of members, and of any
// Nodes named in spared.
func (p *planner) planAddressMembers(found *armnetwork.BackendAddressPool, members []nodeAddress, spared sets.Set[string]) {
	_, details := reviseEntries(opt.Val(found.Properties).LoadBalancerBackendAddresses, members, spared)
	if len(details) == 0 {
		return
	}
	id := idOf(found.ID)
	p.plan.Add(driver.Change{
		Verb: driver.Update, Kind: poolKind, Name: id.parent().name() + "/" + id.name(), Detail: commas.Few(details), Disruptive: !p.cfg.poolsHoldIPs(),
		Apply: func(ctx context.Context) error {
			return p.pools.apply(ctx, id, func(pool *armnetwork.BackendAddressPool) (bool, error) {
				if pool.ID == nil {
					return false, fmt.Errorf("%w: the pool has just been deleted", driver.ErrBusy)
				}
				props := filled(&pool.Properties)
				entries, details := reviseEntries(props.LoadBalancerBackendAddresses, members, spared)
				if len(details) == 0 {
					return false, nil
				}
				props.LoadBalancerBackendAddresses = entries
				// Azure wants the network named on the pool or on its entries, not both.
				onEntries := slices.ContainsFunc(entries, func(e *poolEntry) bool { return e.Properties.VirtualNetwork != nil })
				if props.VirtualNetwork = nil; onEntries {
					for _, entry := range entries {
						entry.Properties.VirtualNetwork = &armnetwork.SubResource{ID: p.vnetID().ptr()}
					}
				} else if p.cfg.poolsHoldIPs() {
					props.VirtualNetwork = &armnetwork.SubResource{ID: p.vnetID().ptr()}
				}
				return true, nil
			})
		},
	})
}

func reviseEntries(have []*poolEntry, members []nodeAddress, spared sets.Set[string]) (entries []*poolEntry, details []string) {
	missing := sets.New(slicesx.Map(members, func(m nodeAddress) netip.Addr { return m.address })...)
	entries = []*poolEntry{}
	for _, entry := range have {
		switch address := addressOf(opt.Val(opt.Val(entry.Properties).IPAddress)); {
		case !address.IsValid(): // it only mirrors a NIC
		case missing.Has(address) || spared.Has(opt.Val(entry.Name)):
			entries = append(entries, entry)
			missing.Delete(address)
		default:
			details = append(details, "-"+address.String())
		}
	}
	for _, m := range members {
		if missing.Has(m.address) {
			entries = append(entries, &poolEntry{Name: &m.node, Properties: &armnetwork.LoadBalancerBackendAddressPropertiesFormat{IPAddress: new(m.address.String())}})
			details = append(details, "+"+m.address.String())
			missing.Delete(m.address)
		}
	}
	return entries, details
}
