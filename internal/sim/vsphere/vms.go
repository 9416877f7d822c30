package vsphere

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// The port groups that launched VMs are on.
const (
	FrontNetwork = "VM Network"
	BackNetwork  = "Backend"
)

// VM describes a virtual machine.
type VM struct {
	Name, UUID string
	// Host is required. Pool and Folder default to the top ones.
	Host, Pool, Folder string
	GuestID            string
	CPUs, MemoryMB     int32
	Off                bool
	// Inaccessible is a VM whose storage is lost: vCenter knows only its name.
	Inaccessible bool

	HostName string
	NICs     []NIC
	// Metadata is cloud-init's, before its encoding.
	Metadata string
}

// NIC is an interface in a guest. One on no network is not a virtual card.
type NIC struct {
	Network string
	IPs     []string
}

type machine struct {
	VM
	object *simulator.VirtualMachine
	hardware
}

// Launch implements sim.Cloud. Its VMs take turns among three unlike kinds.
func (s *Server) Launch() drivertest.Machine {
	s.inventoryMu.Lock()
	s.launched++
	n := s.launched
	s.inventoryMu.Unlock()

	front, back, v6 := fmt.Sprintf("10.1.%d.%d", n/250, n%250+1), fmt.Sprintf("10.2.%d.%d", n/250, n%250+1), fmt.Sprintf("2001:db8::%x", n)
	vm := VM{
		Name: fmt.Sprint("VM ", n), UUID: fmt.Sprintf("4210%04x-a1b2-c3d4-8000-%012x", n, n), HostName: fmt.Sprint("node-", n),
		Host: ClusterHost, GuestID: "ubuntu64Guest", CPUs: 4, MemoryMB: 8000,
		NICs: []NIC{{IPs: []string{"172.17.0.1"}}, {FrontNetwork, []string{"fe80::1", front, v6}}},
	}
	systemUUID := vm.UUID
	switch n % 3 {
	case 2:
		vm.Host, vm.Pool, vm.GuestID, vm.CPUs = StandaloneHost, Pool, "vmwarePhoton64Guest", 2
		vm.NICs = append(vm.NICs, NIC{BackNetwork, []string{back}})
		systemUUID = fmt.Sprintf("%02X%02X1042-B2A1-D4C3-8000-%012X", n&0xff, n>>8, n)
	case 0:
		vm.Host, vm.Folder, vm.GuestID, vm.MemoryMB = StandaloneHost, Folder, "rockylinux_64Guest", 16384
		vm.NICs = []NIC{{FrontNetwork, []string{"10.1.255.100", front, v6}}, {BackNetwork, []string{"169.254.0.1", back}}}
		vm.Metadata = fmt.Sprintf("network:\n  version: 2\n  ethernets:\n    id0:\n      addresses: [%s/16]\n", front)
	}
	s.Add(vm)
	return drivertest.Machine{NodeName: vm.HostName, ProviderID: "vsphere://" + vm.UUID, SystemUUID: systemUUID, VolumeNodeID: vm.UUID}
}

// Add registers a VM. It makes no files, so that thousands are quick.
func (s *Server) Add(vm VM) {
	s.inventoryMu.Lock()
	defer s.inventoryMu.Unlock()
	registry, ctx := s.model.Map(), s.context()
	m := &machine{VM: vm, object: &simulator.VirtualMachine{}, hardware: newHardware()}
	m.object.Self = types.ManagedObjectReference{Type: "VirtualMachine", Value: fmt.Sprint("vm-", 1000+len(s.entities))}
	m.object.Config, m.object.Guest = &types.VirtualMachineConfigInfo{}, &types.GuestInfo{}
	registry.Update(ctx, m.object, append(s.propertiesOf(vm), m.deviceProperties()...))

	folder := registry.Get(s.datacenterOf(s.entities[vm.Host]).VmFolder).(*simulator.Folder)
	if vm.Folder != "" {
		folder = s.entities[vm.Folder].(*simulator.Folder)
	}
	registry.AppendReference(ctx, folder, &folder.ChildEntity, m.object.Self)
	registry.PutEntity(folder, m.object)
	s.vms, s.entities[m.object.Self.Value] = append(s.vms, m), m.object
}

// context is a new one each time, since vcsim's locks are held by context.
func (s *Server) context() *simulator.Context { return &simulator.Context{Map: s.model.Map()} }

func (s *Server) propertiesOf(vm VM) []types.PropertyChange {
	power, connection := types.VirtualMachinePowerStatePoweredOn, types.VirtualMachineConnectionStateConnected
	if vm.Inaccessible {
		vm, connection = VM{Name: vm.Name, Host: vm.Host, Off: true}, types.VirtualMachineConnectionStateInaccessible
	}
	if vm.Off {
		power, vm.HostName, vm.NICs = types.VirtualMachinePowerStatePoweredOff, "", nil
	}
	pool := s.rootPoolOf(vm.Host)
	if vm.Pool != "" {
		pool = s.entities[vm.Pool].Reference()
	}
	nics, primaryIP := []types.GuestNicInfo{}, ""
	for i, nic := range vm.NICs {
		info := types.GuestNicInfo{Network: nic.Network, IpAddress: nic.IPs, Connected: true, DeviceConfigId: -1}
		if nic.Network != "" {
			info.DeviceConfigId, primaryIP = int32(4000+i), cmp.Or(primaryIP, cmp.Or(nic.IPs...))
		}
		nics = append(nics, info)
	}
	extra := []types.BaseOptionValue{&types.OptionValue{Key: "guestinfo.userdata", Value: "bootstrap secrets"}}
	if vm.Metadata != "" {
		extra = append(extra,
			&types.OptionValue{Key: "guestinfo.metadata", Value: base64.StdEncoding.EncodeToString([]byte(vm.Metadata))},
			&types.OptionValue{Key: "guestinfo.metadata.encoding", Value: "base64"})
	}
	return []types.PropertyChange{
		{Name: "name", Val: vm.Name},
		{Name: "resourcePool", Val: pool},
		{Name: "config.uuid", Val: vm.UUID},
		{Name: "config.extraConfig", Val: extra},
		{Name: "runtime.host", Val: s.entities[vm.Host].Reference()},
		{Name: "runtime.powerState", Val: power},
		{Name: "runtime.connectionState", Val: connection},
		{Name: "summary.runtime.host", Val: s.entities[vm.Host].Reference()},
		{Name: "summary.runtime.powerState", Val: power},
		{Name: "summary.runtime.connectionState", Val: connection},
		{Name: "summary.config.uuid", Val: vm.UUID},
		{Name: "summary.config.guestId", Val: vm.GuestID},
		{Name: "summary.config.numCpu", Val: vm.CPUs},
		{Name: "summary.config.memorySizeMB", Val: vm.MemoryMB},
		{Name: "guest.hostName", Val: vm.HostName},
		{Name: "guest.ipAddress", Val: primaryIP},
		{Name: "guest.net", Val: nics},
	}
}

func (m *machine) is(providerID string) bool {
	return m.UUID == strings.TrimPrefix(providerID, "vsphere://")
}

// Edit changes the VMs with a provider ID, and tells watchers. Folder and
// Metadata are fixed.
func (s *Server) Edit(providerID string, edit func(*VM)) {
	s.inventoryMu.Lock()
	defer s.inventoryMu.Unlock()
	for _, m := range s.vms {
		if m.is(providerID) {
			edit(&m.VM)
			s.model.Map().AtomicUpdate(s.context(), m.object, append(s.propertiesOf(m.VM), m.deviceProperties()...))
		}
	}
}

// Stop implements sim.Cloud. The guest's data goes with the power.
func (s *Server) Stop(m drivertest.Machine) { s.Edit(m.ProviderID, func(vm *VM) { vm.Off = true }) }

// Terminate implements sim.Cloud.
func (s *Server) Terminate(doomed drivertest.Machine) {
	s.remove(func(m *machine) bool { return m.is(doomed.ProviderID) })
}

func (s *Server) remove(doomed func(*machine) bool) {
	s.inventoryMu.Lock()
	defer s.inventoryMu.Unlock()
	registry, ctx := s.model.Map(), s.context()
	for _, m := range slicesx.Where(s.vms, doomed) {
		folder := registry.Get(*m.object.Parent).(*simulator.Folder)
		registry.RemoveReference(ctx, folder, &folder.ChildEntity, m.object.Self)
		registry.Remove(ctx, m.object.Self)
	}
	s.vms = slices.DeleteFunc(s.vms, doomed)
}

// Dump implements sim.Cloud. The rest of the inventory is always the same.
func (s *Server) Dump() ([]byte, error) {
	s.inventoryMu.Lock()
	defer s.inventoryMu.Unlock()
	return json.Marshal(slicesx.Map(s.vms, func(m *machine) VM { return m.VM }))
}

// Load implements sim.Cloud.
func (s *Server) Load(data []byte) error {
	var vms []VM
	if err := json.Unmarshal(data, &vms); err != nil {
		return err
	}
	s.remove(func(*machine) bool { return true })
	for _, vm := range vms {
		s.Add(vm)
	}
	return nil
}
