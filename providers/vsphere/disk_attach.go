package vsphere

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Negative keys stand for devices that a request adds.
const (
	newDiskKey       = -1
	newControllerKey = -2
)

func (disks) ParseNodeID(id string) (string, error) {
	uuid, ok := parseUUID(id)
	if !ok {
		return "", errors.New("want the VM's BIOS UUID")
	}
	return string(uuid), nil
}

// nodeVM never guesses between copies of a VM that are both on or both off.
func (d disks) nodeVM(ctx context.Context, s survey, id string) (vm, error) {
	uuid := biosUUID(id)
	switch vms := prefer(s.withUUID(uuid.canonical()), vm.running); {
	case len(vms) > 1:
		return vm{}, fmt.Errorf("the BIOS UUID is ambiguous: %s have it; give the copy a new one", listVMs(vms))
	case len(vms) == 1 && vms[0].uuid != uuid:
		return vm{}, fmt.Errorf("%w: the node ID of VM %s is %s, in vCenter's byte order", driver.ErrInvalid, vms[0], vms[0].uuid)
	case len(vms) == 1:
		return vms[0], nil
	case s.err != nil:
		return vm{}, s.err
	}
	for _, vc := range d.cloud.vCenters {
		if err := vc.confirmAbsence(ctx, uuid.canonical(), ""); err != nil {
			return vm{}, err
		}
	}
	return vm{}, driver.ErrNotFound
}

// VolumeNode gives no zone. What counts is whether the host has the datastore.
func (d disks) VolumeNode(ctx context.Context, id string) (driver.VolumeNode, error) {
	m, err := d.nodeVM(ctx, d.survey(ctx), id)
	if err != nil {
		return driver.VolumeNode{}, err
	}
	return driver.VolumeNode{ID: id, FreeSlots: m.hardware.freeSlots()}, nil
}

func (d disks) Attach(ctx context.Context, req driver.AttachRequest) error {
	m, changes, err := d.planAttach(ctx, req)
	if err != nil {
		return fmt.Errorf("%w: %w", driver.ErrRejected, err)
	}
	return m.reconfigure(ctx, changes...)
}

func (d disks) planAttach(ctx context.Context, req driver.AttachRequest) (m vm, changes []types.BaseVirtualDeviceConfigSpec, err error) {
	k, err := d.find(ctx, req.Volume.ID)
	if err != nil {
		return m, nil, err
	}
	if m, err = d.nodeVM(ctx, d.cloud.remembered(), req.Node.ID); err != nil {
		return m, nil, err
	}
	store, err := k.datastore(ctx)
	switch {
	case err != nil:
		return m, nil, err
	case !store.serves(m):
		return m, nil, fmt.Errorf("%w: the host of VM %s cannot write to its datastore, %s", driver.ErrInvalid, m, store.Summary.Name)
	case len(k.holders) > 0 || !slices.Contains(m.hardware.freeSlots(), req.Slot):
		return m, nil, fmt.Errorf("%w: the disk or the VM has just changed", driver.ErrBusy)
	}
	// A device that is added with no policy gets the datastore's default.
	policyID, err := k.policyID(ctx)
	if err != nil {
		return m, nil, err
	}
	changes, err = additions(m.hardware, req.Slot, k, cmp.Or(policyID, req.Attributes[policyIDAttribute]))
	return m, changes, err
}

func additions(h hardware, slot string, k disk, policyID string) (changes []types.BaseVirtualDeviceConfigSpec, err error) {
	var number, unit int32
	if _, err := fmt.Sscanf(slot, slotForm, &number, &unit); err != nil {
		return nil, err
	}
	controllerKey := h.buses[number].key
	if !h.buses[number].present {
		controller := &types.ParaVirtualSCSIController{}
		controller.Key, controller.BusNumber, controller.SharedBus = newControllerKey, number, types.VirtualSCSISharingNoSharing
		changes = append(changes, &types.VirtualDeviceConfigSpec{Operation: types.VirtualDeviceConfigSpecOperationAdd, Device: controller})
		controllerKey = newControllerKey
	}
	device := &types.VirtualDisk{VDiskId: &k.Id, CapacityInBytes: k.CapacityInMB * driver.MiB, CapacityInKB: k.CapacityInMB << 10}
	device.Key, device.ControllerKey, device.UnitNumber = newDiskKey, controllerKey, &unit
	device.Backing = &types.VirtualDiskFlatVer2BackingInfo{
		VirtualDeviceFileBackingInfo: types.VirtualDeviceFileBackingInfo{FileName: k.backing.FilePath, Datastore: &k.backing.Datastore},
		// Otherwise a snapshot of the VM would keep later writes from the disk.
		DiskMode: string(types.VirtualDiskModeIndependent_persistent), KeyId: k.backing.KeyId,
	}
	return append(changes, &types.VirtualDeviceConfigSpec{Operation: types.VirtualDeviceConfigSpecOperationAdd, Device: device, Profile: profileOf(policyID)}), nil
}

// Detach names no file operation, which would erase the data.
func (d disks) Detach(ctx context.Context, volume driver.Volume, attachment driver.Attachment) error {
	k, err := d.toChange(ctx, volume)
	if err != nil {
		return err
	}
	h, found := slicesx.First(k.holders, func(h holder) bool { return string(h.uuid) == attachment.NodeID })
	if !found {
		return nil
	}
	return h.reconfigure(ctx, &types.VirtualDeviceConfigSpec{Operation: types.VirtualDeviceConfigSpecOperationRemove, Device: h.device})
}

// reconfigure fails if the VM has changed since it was read: a device's key may
// by then be another disk's.
func (m vm) reconfigure(ctx context.Context, changes ...types.BaseVirtualDeviceConfigSpec) error {
	return m.vCenter.run(ctx, func(rt soap.RoundTripper, _ reference) (reference, error) {
		reply, err := methods.ReconfigVM_Task(ctx, rt, &types.ReconfigVM_Task{
			This: m.ref, Spec: types.VirtualMachineConfigSpec{ChangeVersion: m.hardware.version, DeviceChange: changes},
		})
		return opt.Val(reply).Returnval, err
	})
}
