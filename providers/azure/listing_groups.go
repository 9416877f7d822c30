package azure

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/cloudkeel/cloudkeel/internal/sharedread"
)

// groupReads shares one listing for each resource group.
type groupReads[T any] struct {
	read   func(ctx context.Context, group string) (T, error)
	values sync.Map // lower-case group to *sharedread.Value[T]
}

func (g *groupReads[T]) in(group string, now func() time.Time) *sharedread.Value[T] {
	value, _ := g.values.LoadOrStore(strings.ToLower(group), sharedread.New(now, func(ctx context.Context) (T, error) { return g.read(ctx, group) }))
	return value.(*sharedread.Value[T])
}

func (c *cloud) listScaleSets(ctx context.Context, group string) ([]*armcompute.VirtualMachineScaleSet, error) {
	return allPages(ctx, c.scaleSetAPI.NewListPager(group, nil),
		func(page armcompute.VirtualMachineScaleSetsClientListResponse) []*armcompute.VirtualMachineScaleSet {
			return page.Value
		})
}

func (c *cloud) listVMs(ctx context.Context, group string) ([]*armcompute.VirtualMachine, error) {
	return allPages(ctx, c.vmAPI.NewListPager(group, nil),
		func(page armcompute.VirtualMachinesClientListResponse) []*armcompute.VirtualMachine {
			return page.Value
		})
}

func (c *cloud) listPublicIPs(ctx context.Context, group string) ([]*armnetwork.PublicIPAddress, error) {
	return allPages(ctx, c.publicIPAPI.NewListPager(group, nil),
		func(page armnetwork.PublicIPAddressesClientListResponse) []*armnetwork.PublicIPAddress {
			return page.Value
		})
}
