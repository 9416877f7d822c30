package azure

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"golang.org/x/sync/errgroup"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// parallelListings is how many scale sets are listed at once.
const parallelListings = 8

// haunts remembers where single reads have found Nodes' machines, so that a
// listing spends no call on places that have none.
type haunts struct {
	mu     sync.Mutex
	hasVMs map[string]bool // by lower-case resource group
}

func (h *haunts) note(id resourceID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.hasVMs == nil {
		h.hasVMs = map[string]bool{}
	}
	group := id.key().group()
	h.hasVMs[group] = h.hasVMs[group] || !id.inScaleSet()
}

// groups returns whether each group, home among them, is known to have Nodes
// outside uniform scale sets.
func (h *haunts) groups(home string) map[string]bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	groups := map[string]bool{home: false}
	maps.Copy(groups, h.hasVMs)
	return groups
}

// ListInstances implements driver.Lister.
func (c *cloud) ListInstances(ctx context.Context) ([]driver.Instance, error) {
	var (
		mu        sync.Mutex
		instances []driver.Instance
		jobs      []func(context.Context) ([]driver.Instance, error)
	)
	for group, hasVMs := range c.haunts.groups(c.cfg.ResourceGroup) {
		var scaleSets []*armcompute.VirtualMachineScaleSet
		if c.cfg.hasScaleSets() {
			var err error
			if scaleSets, err = c.scaleSets.in(group, c.now).Fresh(ctx); err != nil && !absent(err) {
				return nil, err
			}
		}
		for _, set := range scaleSets {
			if !flexible(set) {
				jobs = append(jobs, func(ctx context.Context) ([]driver.Instance, error) {
					return c.listSetInstances(ctx, group, opt.Val(set.Name))
				})
			}
		}
		if hasVMs || c.cfg.hasVMs() && (len(scaleSets) == 0 || slices.ContainsFunc(scaleSets, flexible)) {
			jobs = append(jobs, func(ctx context.Context) ([]driver.Instance, error) { return c.listVMInstances(ctx, group) })
		}
	}
	running, ctx := errgroup.WithContext(ctx)
	running.SetLimit(parallelListings)
	for _, job := range jobs {
		running.Go(func() error {
			found, err := job(ctx)
			if absent(err) {
				return nil // the set or group has just been deleted
			}
			mu.Lock()
			defer mu.Unlock()
			instances = append(instances, found...)
			return err
		})
	}
	if err := running.Wait(); err != nil {
		return nil, err
	}
	return instances, nil
}

func (c *cloud) listSetInstances(ctx context.Context, group, set string) ([]driver.Instance, error) {
	network := newNetworkListing(ctx, c.nicAPI.NewListVirtualMachineScaleSetNetworkInterfacesPager(group, set, nil),
		func(page armnetwork.InterfacesClientListVirtualMachineScaleSetNetworkInterfacesResponse) []*armnetwork.Interface {
			return page.Value
		}, func() ([]*armnetwork.PublicIPAddress, error) {
			return allPages(ctx, c.publicIPAPI.NewListVirtualMachineScaleSetPublicIPAddressesPager(group, set, nil),
				func(page armnetwork.PublicIPAddressesClientListVirtualMachineScaleSetPublicIPAddressesResponse) []*armnetwork.PublicIPAddress {
					return page.Value
				})
		})
	machines, err := allPages(ctx, c.setVMAPI.NewListPager(group, set, &armcompute.VirtualMachineScaleSetVMsClientListOptions{Expand: new("instanceView")}),
		func(page armcompute.VirtualMachineScaleSetVMsClientListResponse) []machine {
			network.nics.startIf(len(page.Value) > 0)
			return slicesx.Map(page.Value, machineOfSetVM)
		})
	if err != nil || len(machines) == 0 {
		return nil, err
	}
	return network.join(machines)
}

func (c *cloud) listVMInstances(ctx context.Context, group string) ([]driver.Instance, error) {
	network := newNetworkListing(ctx, c.nicAPI.NewListPager(group, nil),
		func(page armnetwork.InterfacesClientListResponse) []*armnetwork.Interface { return page.Value },
		func() ([]*armnetwork.PublicIPAddress, error) { return c.listPublicIPs(ctx, group) })
	// Only the listing of the whole subscription has every machine's power state.
	statusListing := beside(func() ([]machine, error) {
		return allPages(ctx, c.vmAPI.NewListAllPager(&armcompute.VirtualMachinesClientListAllOptions{StatusOnly: new("true")}),
			func(page armcompute.VirtualMachinesClientListAllResponse) []machine {
				network.nics.startIf(true)
				return slicesx.Map(page.Value, machineOfVM)
			})
	})
	vms, err := allPages(ctx, c.vmAPI.NewListPager(group, nil), func(page armcompute.VirtualMachinesClientListResponse) []*armcompute.VirtualMachine {
		statusListing.startIf(len(page.Value) > 0)
		return page.Value
	})
	if err != nil || len(vms) == 0 {
		return nil, err
	}
	states, err := statusListing.result()
	if errors.Is(err, driver.ErrForbidden) {
		return nil, nil // these machines are read singly, and scale sets still listed
	}
	if err != nil {
		return nil, err
	}
	return network.join(withStates(vms, states))
}

func withStates(vms []*armcompute.VirtualMachine, states []machine) (machines []machine) {
	stateOf := map[resourceID]machine{}
	for _, state := range states {
		stateOf[state.id.key()] = state
	}
	for _, vm := range vms {
		m, p := machineOfVM(vm), opt.Val(vm.Properties)
		state, listed := stateOf[m.id.key()]
		m.statuses, m.faultDomain = state.statuses, state.faultDomain
		// A Node's zone is written once, so it must not rest on a missing field.
		spread := p.AvailabilitySet != nil || p.VirtualMachineScaleSet != nil
		if listed && (len(m.zones) > 0 || m.faultDomain != nil || !spread) {
			machines = append(machines, m)
		}
	}
	return machines
}
