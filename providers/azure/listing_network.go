package azure

import (
	"context"
	"slices"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// sideListing runs beside another listing, from the first page that shows a need
// for it. Azure's pages are small, so listings in a row would take too long.
type sideListing[T any] struct {
	start func()
	// result waits for the listing, and starts it if nothing has.
	result func() ([]T, error)
}

func beside[T any](list func() ([]T, error)) sideListing[T] {
	result := sync.OnceValues(list)
	return sideListing[T]{result: result, start: sync.OnceFunc(func() {
		go func() { _, _ = result() }() // it keeps the outcome
	})}
}

func (l sideListing[T]) startIf(needed bool) {
	if needed {
		l.start()
	}
}

// networkListing finds the addresses of listed machines. It lists public
// addresses only if one is in use.
type networkListing struct {
	nics      sideListing[*armnetwork.Interface]
	publicIPs sideListing[*armnetwork.PublicIPAddress]
}

func newNetworkListing[Page any](ctx context.Context, pager *runtime.Pager[Page], nicsOf func(Page) []*armnetwork.Interface,
	listPublicIPs func() ([]*armnetwork.PublicIPAddress, error),
) networkListing {
	publicIPs := beside(listPublicIPs)
	return networkListing{publicIPs: publicIPs, nics: beside(func() ([]*armnetwork.Interface, error) {
		return allPages(ctx, pager, func(page Page) []*armnetwork.Interface {
			publicIPs.startIf(anyPublic(nicsOf(page)))
			return nicsOf(page)
		})
	})}
}

func anyPublic(nics []*armnetwork.Interface) bool {
	return slices.ContainsFunc(nics, func(nic *armnetwork.Interface) bool { return len(publicIPsOf(nic)) > 0 })
}

// join leaves out a machine with a part that the listings lack, as when it is
// in another resource group.
func (n networkListing) join(machines []machine) ([]driver.Instance, error) {
	nics, err := n.nics.result()
	if err != nil {
		return nil, err
	}
	nicOf, publicIPs := map[resourceID]*armnetwork.Interface{}, map[resourceID]string{}
	for _, nic := range nics {
		nicOf[idOf(nic.ID).key()] = nic
	}
	if anyPublic(nics) {
		listed, err := n.publicIPs.result()
		if err != nil {
			return nil, err
		}
		for _, public := range listed {
			publicIPs[idOf(public.ID).key()] = opt.Val(opt.Val(public.Properties).IPAddress)
		}
	}
	unlisted := func(id resourceID) bool {
		_, listed := publicIPs[id]
		return !listed
	}
	var instances []driver.Instance
	for _, m := range machines {
		if nic := nicOf[m.nic.key()]; nic != nil && !m.deleting() && !slices.ContainsFunc(publicIPsOf(nic), unlisted) {
			instances = append(instances, m.instance(nic, publicIPs))
		}
	}
	return instances, nil
}
