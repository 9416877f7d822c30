package vsphere

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// vCenter derives a device's key from its place, so keys are used again.
const (
	firstControllerKey = 1000
	firstDiskKey       = 2000
	busUnits           = 16
	controllerUnit     = 7
)

// hardware is a VM's SCSI controllers and disks.
type hardware struct {
	version int
	buses   [4]bool
	slots   map[int32]*Disk // by device key
}

func newHardware() hardware {
	boot := &Disk{ID: fmt.Sprintf("00000000-b007-4000-8000-%012x", serial.Add(1)), Datastore: VMFSDatastore, MiB: 20 << 10}
	return hardware{buses: [4]bool{true}, slots: map[int32]*Disk{firstDiskKey: boot}}
}

func (m *machine) deviceProperties() []types.PropertyChange {
	if m.Inaccessible {
		return []types.PropertyChange{{Name: "config.changeVersion", Val: ""}, {Name: "config.hardware.device"}}
	}
	var devices []types.BaseVirtualDevice
	for bus, present := range m.buses {
		if present {
			controller := &types.ParaVirtualSCSIController{}
			controller.Key, controller.BusNumber, controller.SharedBus = firstControllerKey+int32(bus), int32(bus), types.VirtualSCSISharingNoSharing
			devices = append(devices, controller)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(m.slots)) {
		disk := m.slots[key]
		backing := &types.VirtualDiskFlatVer2BackingInfo{Uuid: disk.uuid(), VirtualDeviceFileBackingInfo: types.VirtualDeviceFileBackingInfo{FileName: disk.file()}}
		device := &types.VirtualDisk{CapacityInBytes: disk.MiB * driver.MiB, CapacityInKB: disk.MiB << 10}
		device.Key, device.Backing = key, backing
		device.ControllerKey, device.UnitNumber = firstControllerKey+(key-firstDiskKey)/busUnits, new((key-firstDiskKey)%busUnits)
		if key != firstDiskKey {
			device.VDiskId = &types.ID{Id: disk.ID}
		}
		devices = append(devices, device)
	}
	return []types.PropertyChange{{Name: "config.changeVersion", Val: strconv.Itoa(m.version)}, {Name: "config.hardware.device", Val: devices}}
}

func (s *Server) isHeld(disk *Disk) bool {
	return slices.ContainsFunc(s.vms, func(m *machine) bool { return slices.Contains(slices.Collect(maps.Values(m.slots)), disk) })
}

func (s *Server) rewire(m *machine, next hardware) {
	next.version++
	m.hardware = next
	s.model.Map().AtomicUpdate(s.context(), m.object, m.deviceProperties())
}

func (s *Server) machine(m drivertest.Machine) *machine {
	found, _ := slicesx.First(s.vms, func(each *machine) bool { return each.is(m.ProviderID) })
	return found
}

// Plug makes a VM's disks, besides its boot disk, just these, as an admin might.
func (s *Server) Plug(m drivertest.Machine, disks ...*Disk) {
	s.inventoryMu.Lock()
	defer s.inventoryMu.Unlock()
	vm := s.machine(m)
	next, place := vm.hardware, int32(0)
	next.slots = map[int32]*Disk{firstDiskKey: vm.slots[firstDiskKey]}
	for _, disk := range disks {
		if place++; place%busUnits == controllerUnit {
			place++
		}
		next.slots[firstDiskKey+place], next.buses[place/busUnits] = disk, true
	}
	s.rewire(vm, next)
}

func (st *storage) ReconfigVMTask(ctx *simulator.Context, req *types.ReconfigVM_Task) soap.HasFault {
	task := st.task(ctx, "reconfigure", func() (types.AnyType, types.BaseMethodFault) { return nil, st.server.reconfigure(st.target, req.Spec) })
	return &methods.ReconfigVM_TaskBody{Res: &types.ReconfigVM_TaskResponse{Returnval: task}}
}

func (s *Server) reconfigure(ref types.ManagedObjectReference, spec types.VirtualMachineConfigSpec) types.BaseMethodFault {
	m, found := slicesx.First(s.vms, func(m *machine) bool { return m.object.Self == ref })
	switch {
	case !found:
		return &types.ManagedObjectNotFound{Obj: ref}
	case m.Inaccessible:
		return &types.InvalidState{}
	case spec.ChangeVersion != "" && spec.ChangeVersion != strconv.Itoa(m.version):
		return &types.ConcurrentAccess{}
	}
	r := reconfiguration{server: s, host: s.entities[m.Host].Reference(), hardware: m.hardware, busOf: map[int32]int32{}}
	r.slots = maps.Clone(m.slots)
	for bus, present := range m.buses {
		if present {
			r.busOf[firstControllerKey+int32(bus)] = int32(bus)
		}
	}
	for _, change := range spec.DeviceChange {
		if fault := r.apply(change.GetVirtualDeviceConfigSpec()); fault != nil {
			return fault
		}
	}
	s.rewire(m, r.hardware)
	return nil
}

// reconfiguration is a VM's hardware part of the way through a request.
type reconfiguration struct {
	hardware
	server *Server
	host   types.ManagedObjectReference
	busOf  map[int32]int32 // by controller key
}

func (r *reconfiguration) apply(change *types.VirtualDeviceConfigSpec) types.BaseMethodFault {
	adding := change.Operation == types.VirtualDeviceConfigSpecOperationAdd
	switch device := change.Device.(type) {
	case *types.ParaVirtualSCSIController:
		if bus := device.BusNumber; adding && device.Key < 0 && bus >= 0 && int(bus) < len(r.buses) && !r.buses[bus] && device.SharedBus != "" {
			r.buses[bus], r.busOf[device.Key] = true, bus
			return nil
		}
	case *types.VirtualDisk:
		switch disk := r.slots[device.Key]; {
		case adding && change.FileOperation == "":
			return r.attach(device, policyIn(change.Profile))
		case disk == nil:
		case change.Operation == types.VirtualDeviceConfigSpecOperationRemove:
			if delete(r.slots, device.Key); change.FileOperation == types.VirtualDeviceConfigSpecFileOperationDestroy {
				delete(r.server.disks.ByID, disk.ID)
			}
			return nil
		case device.CapacityInBytes >= disk.MiB*driver.MiB && device.CapacityInBytes == device.CapacityInKB<<10:
			return r.server.resize(disk, device.CapacityInBytes/driver.MiB)
		}
	}
	return &types.InvalidDeviceSpec{}
}

// attach replaces the disk's policy, even by none.
func (r *reconfiguration) attach(device *types.VirtualDisk, policyID string) types.BaseMethodFault {
	backing, flat := device.Backing.(*types.VirtualDiskFlatVer2BackingInfo)
	bus, wired := r.busOf[device.ControllerKey]
	if unit := device.UnitNumber; !flat || !wired || unit == nil || *unit < 0 || *unit >= busUnits || *unit == controllerUnit {
		return &types.InvalidDeviceSpec{}
	}
	key := firstDiskKey + bus*busUnits + *device.UnitNumber
	disk, found := slicesx.First(slices.Collect(maps.Values(r.server.disks.ByID)), func(d *Disk) bool { return d.file() == backing.FileName })
	switch {
	case r.slots[key] != nil:
		return &types.InvalidDeviceSpec{}
	case !found || !slices.ContainsFunc(r.server.datastore(datastoreRef(disk.Datastore)).Host, func(m types.DatastoreHostMount) bool { return m.Key == r.host }):
		return &types.FileNotFound{}
	case r.server.isHeld(disk):
		return &types.FileLocked{}
	}
	r.slots[key], disk.PolicyID = disk, policyID
	return nil
}
