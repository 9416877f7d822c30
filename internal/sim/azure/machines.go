package azure

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/to"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

const machineSize = "Standard_D2s_v5"

// Launch implements sim.Cloud. It takes the three kinds of machine in turn.
func (s *Server) Launch() (m drivertest.Machine) {
	s.Do(func(state *State) {
		switch state.Launched % 3 {
		case 0:
			m = state.LaunchInSet("pool", false)
		case 1:
			m = state.LaunchVM(Group)
		default:
			m = state.LaunchFlexible()
		}
	})
	return m
}

// Stop implements sim.Cloud.
func (s *Server) Stop(m drivertest.Machine) {
	s.Do(func(state *State) { state.SetStatus(m, "Succeeded", "deallocated") })
}

// Terminate implements sim.Cloud.
func (s *Server) Terminate(m drivertest.Machine) {
	s.Do(func(state *State) {
		state.DetachAll(m)
		nic := state.NIC(m)
		must(state.rejoin(nicPools(nic), nil))
		maps.DeleteFunc(state.PublicIPs, func(_ string, ip *armnetwork.PublicIPAddress) bool {
			return key(parent(opt.Val(opt.Val(ip.Properties.IPConfiguration).ID))) == key(*nic.ID)
		})
		delete(state.NICs, key(*nic.ID))
		delete(state.VMs, Key(m))
		delete(state.SetVMs, Key(m))
	})
}

// Key returns a machine's key in the state.
func Key(m drivertest.Machine) string { return key(strings.TrimPrefix(m.ProviderID, "azure://")) }

// NIC returns a machine's network interface.
func (s *State) NIC(m drivertest.Machine) *armnetwork.Interface {
	profile := cmp.Or(opt.Val(opt.Val(s.VMs[Key(m)]).Properties).NetworkProfile, opt.Val(opt.Val(s.SetVMs[Key(m)]).Properties).NetworkProfile)
	return s.NICs[key(*profile.NetworkInterfaces[0].ID)]
}

// SetStatus sets a machine's two states. No power state means no status at all.
func (s *State) SetStatus(m drivertest.Machine, provisioning, power string) {
	var statuses []*armcompute.InstanceViewStatus
	if power != "" {
		statuses = []*armcompute.InstanceViewStatus{{Code: new("ProvisioningState/" + key(provisioning))}, {Code: new("PowerState/" + power)}}
	}
	if vm := s.VMs[Key(m)]; vm != nil {
		vm.Properties.ProvisioningState, vm.Properties.InstanceView.Statuses = &provisioning, statuses
		return
	}
	vm := s.SetVMs[Key(m)]
	vm.Properties.ProvisioningState, vm.Properties.InstanceView.Statuses = &provisioning, statuses
}

func (s *State) launched(id, nodeName string) drivertest.Machine {
	s.Launched++
	m := drivertest.Machine{NodeName: key(nodeName), VolumeNodeID: key(nodeName), ProviderID: "azure://" + strings.Replace(id, Group, key(Group), 1)}
	s.SetStatus(m, "Succeeded", "running")
	return m
}

// LaunchVM starts a virtual machine with a public IP, in no zone. It is in fault
// domain 0, which upstream reports for any such machine: it reads no instance view.
func (s *State) LaunchVM(group string) drivertest.Machine {
	name := fmt.Sprint("vm-", s.Launched)
	vm := s.addVM(group, name, name, true)
	return s.launched(*vm.ID, name)
}

// LaunchFlexible starts a machine of a flexible scale set, in zone 3. Its
// computer name is not its own.
func (s *State) LaunchFlexible() drivertest.Machine {
	set, computerName := s.scaleSet("flex", armcompute.OrchestrationModeFlexible), fmt.Sprintf("flex%06X", 0xA00+s.Launched)
	vm := s.addVM(Group, fmt.Sprintf("flex_%08x", s.Launched), computerName, false)
	vm.Zones, vm.Properties.VirtualMachineScaleSet = to.SliceOfPtrs("3"), &armcompute.SubResource{ID: set.ID}
	return s.launched(*vm.ID, computerName)
}

func (s *State) addVM(group, name, computerName string, public bool) *armcompute.VirtualMachine {
	id := resourceID(group, "Microsoft.Compute/virtualMachines/"+name)
	nic := s.addNIC(NetworkID(group, "networkInterfaces/"+name+"-nic"), id, s.DualStack)
	if public {
		s.expose(nic, NetworkID(group, "publicIPAddresses/"+name+"-ip"))
	}
	s.VMs[key(id)] = &armcompute.VirtualMachine{ID: &id, Name: &name, Location: new(Location), Etag: s.etag(), Properties: &armcompute.VirtualMachineProperties{
		HardwareProfile: &armcompute.HardwareProfile{VMSize: new(armcompute.VirtualMachineSizeTypes(machineSize))},
		OSProfile:       &armcompute.OSProfile{ComputerName: &computerName},
		NetworkProfile:  &armcompute.NetworkProfile{NetworkInterfaces: []*armcompute.NetworkInterfaceReference{{ID: nic.ID}}},
		InstanceView:    &armcompute.VirtualMachineInstanceView{PlatformFaultDomain: new(int32(0))},
	}}
	return s.VMs[key(id)]
}

// LaunchInSet starts an instance of a uniform scale set, in zone 2, and in the
// pools of the set's model.
func (s *State) LaunchInSet(name string, public bool) drivertest.Machine {
	set, index := s.scaleSet(name, armcompute.OrchestrationModeUniform), s.Launched+46
	id, suffix := fmt.Sprint(*set.ID, "/virtualMachines/", index), "00000"+strings.ToUpper(strconv.FormatInt(int64(index), 36))
	computerName := *set.Properties.VirtualMachineProfile.OSProfile.ComputerNamePrefix + suffix[len(suffix)-6:]
	model := set.Properties.VirtualMachineProfile.NetworkProfile.NetworkInterfaceConfigurations // replaced by a write, never changed
	nic := s.addNIC(id+"/networkInterfaces/nic", id, len(model[0].Properties.IPConfigurations) > 1)
	if public {
		s.expose(nic, *nic.Properties.IPConfigurations[0].ID+"/publicIPAddresses/public")
	}
	mirrorPools(model[0], nic)
	must(s.rejoin(nil, nicPools(nic)))
	s.SetVMs[key(id)] = &armcompute.VirtualMachineScaleSetVM{
		ID: &id, Name: new(fmt.Sprint(name, "_", index)), InstanceID: new(fmt.Sprint(index)), Location: new(Location),
		Etag: s.etag(), SKU: &armcompute.SKU{Name: new(machineSize)}, Zones: to.SliceOfPtrs("2"),
		Properties: &armcompute.VirtualMachineScaleSetVMProperties{
			OSProfile:                   &armcompute.OSProfile{ComputerName: &computerName},
			NetworkProfile:              &armcompute.NetworkProfile{NetworkInterfaces: []*armcompute.NetworkInterfaceReference{{ID: nic.ID}}},
			NetworkProfileConfiguration: &armcompute.VirtualMachineScaleSetVMNetworkProfileConfiguration{NetworkInterfaceConfigurations: model},
			InstanceView:                &armcompute.VirtualMachineScaleSetVMInstanceView{PlatformFaultDomain: new(int32(0))},
		},
	}
	return s.launched(id, computerName)
}

func (s *State) scaleSet(name string, mode armcompute.OrchestrationMode) *armcompute.VirtualMachineScaleSet {
	id := resourceID(Group, "Microsoft.Compute/virtualMachineScaleSets/"+name)
	if set := s.Sets[key(id)]; set != nil {
		return set
	}
	nic := &setNIC{Name: new("nic"), Properties: &armcompute.VirtualMachineScaleSetNetworkConfigurationProperties{Primary: new(true)}}
	for i, version := range versions(s.DualStack) {
		nic.Properties.IPConfigurations = append(nic.Properties.IPConfigurations, &armcompute.VirtualMachineScaleSetIPConfiguration{
			Name: new(key(version)), Properties: &armcompute.VirtualMachineScaleSetIPConfigurationProperties{
				Primary: new(i == 0), PrivateIPAddressVersion: new(armcompute.IPVersion(version)),
			},
		})
	}
	s.Sets[key(id)] = &armcompute.VirtualMachineScaleSet{
		ID: &id, Name: &name, Location: new(Location), Etag: s.etag(), SKU: &armcompute.SKU{Name: new(machineSize)},
		Properties: &armcompute.VirtualMachineScaleSetProperties{
			OrchestrationMode: &mode, ProvisioningState: new("Succeeded"),
			VirtualMachineProfile: &armcompute.VirtualMachineScaleSetVMProfile{
				OSProfile:      &armcompute.VirtualMachineScaleSetOSProfile{ComputerNamePrefix: new("k8s-" + name + "-")},
				NetworkProfile: &armcompute.VirtualMachineScaleSetNetworkProfile{NetworkInterfaceConfigurations: []*setNIC{nic}},
			},
		},
	}
	return s.Sets[key(id)]
}

func versions(dualStack bool) []string {
	if dualStack {
		return []string{"IPv4", "IPv6"}
	}
	return []string{"IPv4"}
}

func (s *State) addNIC(id, machine string, dualStack bool) *armnetwork.Interface {
	nic := &armnetwork.Interface{ID: &id, Name: new(path.Base(id)), Location: new(Location), Etag: s.etag(), Properties: &armnetwork.InterfacePropertiesFormat{
		Primary: new(true), EnableIPForwarding: new(true), VirtualMachine: &armnetwork.SubResource{ID: &machine}, ProvisioningState: succeeded(),
	}}
	for i, version := range versions(dualStack) {
		nic.Properties.IPConfigurations = append(nic.Properties.IPConfigurations, &armnetwork.InterfaceIPConfiguration{
			ID: new(id + "/ipConfigurations/" + key(version)), Name: new(key(version)),
			Properties: &armnetwork.InterfaceIPConfigurationPropertiesFormat{
				Primary: new(i == 0), PrivateIPAddressVersion: new(armnetwork.IPVersion(version)),
				PrivateIPAddress: new(s.allocate(*s.Subnets[key(subnetID("nodes"))].Properties.AddressPrefixes[i])),
			},
		})
	}
	s.NICs[key(id)] = nic
	return nic
}

func (s *State) expose(nic *armnetwork.Interface, publicIP string) {
	c := nic.Properties.IPConfigurations[0]
	s.addPublicIP(publicIP, s.allocate("198.19.0.0/16")).Properties.IPConfiguration = &armnetwork.IPConfiguration{ID: c.ID}
	c.Properties.PublicIPAddress = &armnetwork.PublicIPAddress{ID: &publicIP}
}

func (s *State) nodeName(nic *armnetwork.Interface) string {
	id := key(*nic.Properties.VirtualMachine.ID)
	return key(*cmp.Or(opt.Val(opt.Val(s.VMs[id]).Properties).OSProfile, opt.Val(opt.Val(s.SetVMs[id]).Properties).OSProfile).ComputerName)
}
