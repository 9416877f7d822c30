package azure

import (
	"cmp"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

func (s *State) pool(id string) *armnetwork.BackendAddressPool {
	pool, _ := slicesx.First(opt.Val(opt.Val(s.Balancers[key(parent(id))]).Properties).BackendAddressPools,
		func(pool *armnetwork.BackendAddressPool) bool { return same(pool.ID, &id) })
	return pool
}

// addressEntries leaves out the entries that only mirror a NIC.
func addressEntries(pool *armnetwork.BackendAddressPool) []*armnetwork.LoadBalancerBackendAddress {
	return slicesx.Where(opt.Val(pool.Properties).LoadBalancerBackendAddresses, func(entry *armnetwork.LoadBalancerBackendAddress) bool {
		return opt.Val(opt.Val(entry.Properties).IPAddress) != ""
	})
}

// nicMembers returns the IDs of the IP configurations that name a pool.
func (s *State) nicMembers(pool string) []string {
	var members []string
	for _, nic := range s.NICs {
		for _, c := range nic.Properties.IPConfigurations {
			if slices.ContainsFunc(c.Properties.LoadBalancerBackendAddressPools, func(p *armnetwork.BackendAddressPool) bool { return same(p.ID, &pool) }) {
				members = append(members, *c.ID)
			}
		}
	}
	slices.Sort(members)
	return members
}

// ModelPools returns the pools that a scale set's new instances start in.
func ModelPools(set *armcompute.VirtualMachineScaleSet) []string {
	return profilePools(set.Properties.VirtualMachineProfile.NetworkProfile.NetworkInterfaceConfigurations)
}

type setNIC = armcompute.VirtualMachineScaleSetNetworkConfiguration

func profilePools(nics []*setNIC) []string {
	var pools []string
	for _, nic := range nics {
		for _, c := range opt.Val(nic.Properties).IPConfigurations {
			for _, pool := range opt.Val(c.Properties).LoadBalancerBackendAddressPools {
				pools = append(pools, key(opt.Val(pool.ID)))
			}
		}
	}
	return pools
}

func nicPools(nic *armnetwork.Interface) []string {
	var pools []string
	for _, c := range opt.Val(nic.Properties).IPConfigurations {
		for _, pool := range opt.Val(c.Properties).LoadBalancerBackendAddressPools {
			pools = append(pools, key(opt.Val(pool.ID)))
		}
	}
	return pools
}

func (s *State) poolInUse(pool string) bool {
	return len(s.nicMembers(pool)) > 0 ||
		slices.ContainsFunc(sorted(s.Sets), func(set *armcompute.VirtualMachineScaleSet) bool { return slices.Contains(ModelPools(set), key(pool)) })
}

func (s *State) putPool(id string, pool *armnetwork.BackendAddressPool) *apiError {
	stored, entries, network := s.pool(id), addressEntries(pool), opt.Val(pool.Properties).VirtualNetwork
	if stored == nil {
		return notFound(id)
	}
	if len(entries) > 0 && len(s.nicMembers(id)) > 0 {
		return invalid("MixedBackendPool", "A pool holds NICs or addresses, not both.")
	}
	for _, entry := range entries {
		if (network == nil) == (entry.Properties.VirtualNetwork == nil) {
			return invalid("InvalidVirtualNetwork", "Name the virtual network on the pool or on its entries.")
		}
	}
	if err := nameChildren("", entries, func(e *armnetwork.LoadBalancerBackendAddress) (*string, **string) { return e.Name, new(*string) }); err != nil {
		return err
	}
	stored.Properties = &armnetwork.BackendAddressPoolPropertiesFormat{LoadBalancerBackendAddresses: entries, VirtualNetwork: network}
	s.touch(s.Balancers[key(parent(id))])
	return nil
}

// rejoin checks a member's new pools. A change moves the load balancer's ETag.
func (s *State) rejoin(before, after []string) *apiError {
	for _, id := range slicesx.Without(after, before) {
		if pool := s.pool(id); pool == nil || len(addressEntries(pool)) > 0 {
			return invalid("InvalidResourceReference", "The pool %s does not exist, or holds addresses.", id)
		}
	}
	for _, id := range append(slicesx.Without(after, before), slicesx.Without(before, after)...) {
		s.touch(s.Balancers[parent(id)])
	}
	return nil
}

func (s *State) putNIC(id string, nic *armnetwork.Interface) *apiError {
	old := s.NICs[key(id)]
	if old == nil {
		return notFound(id)
	}
	if len(opt.Val(nic.Properties).IPConfigurations) != len(old.Properties.IPConfigurations) {
		return invalid("IpConfigDeleteNotSupported", "The NIC must keep its IP configurations.")
	}
	if err := s.rejoin(nicPools(old), nicPools(nic)); err != nil {
		return err
	}
	nic.Etag, nic.Properties.ProvisioningState = s.etag(), succeeded()
	s.NICs[key(id)] = nic
	return nil
}

func (s *State) putSet(id string, set *armcompute.VirtualMachineScaleSet) *apiError {
	old, profile := s.Sets[key(id)], opt.Val(opt.Val(set.Properties).VirtualMachineProfile).NetworkProfile
	if old == nil || profile == nil {
		return invalid("InvalidParameter", "Only the network profile of an existing scale set can be written.")
	}
	if err := cmp.Or(checkLocation(set.Location), s.rejoin(ModelPools(old), profilePools(profile.NetworkInterfaceConfigurations))); err != nil {
		return err
	}
	old.Properties.VirtualMachineProfile.NetworkProfile, old.Etag = profile, s.etag()
	return nil
}

func (s *State) putSetVM(id string, vm *armcompute.VirtualMachineScaleSetVM) *apiError {
	old, profile := s.SetVMs[key(id)], opt.Val(vm.Properties).NetworkProfileConfiguration
	if old == nil {
		return notFound(id)
	}
	if storage := opt.Val(vm.Properties).StorageProfile; storage != nil && profile == nil {
		return s.putStorage(id, storage)
	}
	if profile == nil || len(profile.NetworkInterfaceConfigurations) == 0 {
		return invalid("InvalidParameter", "Only the network profile or the data disks of an instance can be written.")
	}
	nic := s.NICs[key(*old.Properties.NetworkProfile.NetworkInterfaces[0].ID)]
	if err := s.rejoin(nicPools(nic), profilePools(profile.NetworkInterfaceConfigurations)); err != nil {
		return err
	}
	old.Properties.NetworkProfileConfiguration, old.Etag = profile, s.etag()
	mirrorPools(profile.NetworkInterfaceConfigurations[0], nic)
	return nil
}

// mirrorPools gives an instance's NIC the pools of its profile.
func mirrorPools(profile *setNIC, nic *armnetwork.Interface) {
	for i, c := range profile.Properties.IPConfigurations[:len(nic.Properties.IPConfigurations)] {
		nic.Properties.IPConfigurations[i].Properties.LoadBalancerBackendAddressPools = slicesx.Map(c.Properties.LoadBalancerBackendAddressPools,
			func(pool *armcompute.SubResource) *armnetwork.BackendAddressPool {
				return &armnetwork.BackendAddressPool{ID: pool.ID}
			})
	}
}

func (s *State) nicAt(address string) *armnetwork.Interface {
	for _, nic := range s.NICs {
		if slices.ContainsFunc(nic.Properties.IPConfigurations, func(c *armnetwork.InterfaceIPConfiguration) bool { return *c.Properties.PrivateIPAddress == address }) {
			return nic
		}
	}
	return nil
}
