package vsphere

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const topologyDomain = "topology.csi.vmware.com/"

var diskKind = driver.VolumeKind{
	Name: "csi.vsphere.vmware.com", ZoneKeys: []string{topologyDomain + "zone"}, RegionKey: topologyDomain + "region", DeviceKey: "diskUUID",
	DefaultSize: 10 * driver.GiB, SizeUnit: driver.MiB, Slotted: true, Serial: true,
}

// disks is the driver of first-class disks.
type disks struct{ cloud *cloud }

var (
	_ driver.Attacher    = disks{}
	_ driver.Expander    = disks{}
	_ driver.Initializer = disks{}
)

// VolumeDrivers implements driver.VolumeProvider.
func (c *cloud) VolumeDrivers() []driver.VolumeDriver { return []driver.VolumeDriver{disks{c}} }

func (disks) Kind() driver.VolumeKind { return diskKind }

func (d disks) Initialize(ctx context.Context, cluster driver.Cluster) {
	d.cloud.Initialize(ctx, cluster)
}

func (disks) ParseVolumeID(handle string) (string, error) {
	id, ok := parseUUID(handle)
	switch {
	case ok:
		return string(id), nil
	case strings.Contains(handle, ".vmdk"):
		return "", fmt.Errorf("%w: it is the path of an in-tree volume; register that as a first-class disk, and use its ID", driver.ErrUnmanaged)
	case strings.HasPrefix(handle, "file:"):
		return "", fmt.Errorf("%w: vSAN file shares are not supported", driver.ErrUnmanaged)
	}
	return "", errors.New("want the ID of a first-class disk")
}

// survey is the cloud's, with the VMs' hardware. A manager that serves no
// volumes never asks for that.
func (d disks) survey(ctx context.Context) survey {
	for _, vc := range d.cloud.vCenters {
		vc.wantsHardware.Store(true)
	}
	return d.cloud.survey(ctx, func(survey) bool { return false })
}

// disk is a first-class disk where it was found.
type disk struct {
	types.VStorageObjectConfigInfo
	backing types.BaseConfigInfoFileBackingInfo
	vCenter *vCenter
	holders []holder
}

// find needs every vCenter's answer only to say that there is no such disk.
func (d disks) find(ctx context.Context, id string) (disk, error) {
	s := d.survey(ctx)
	unanswered := s.err
	for _, vc := range d.cloud.vCenters {
		if !d.seesAllOf(vc, s) {
			continue
		}
		found, err := vc.findDisk(ctx, id)
		if err == nil {
			return found.heldIn(s), nil
		}
		if !errors.Is(err, driver.ErrVolumeNotFound) {
			unanswered = errors.Join(unanswered, err)
		}
	}
	return disk{}, cmp.Or(unanswered, driver.ErrVolumeNotFound)
}

// seesAllOf reports whether every entry for vc's server answered. The VMs of
// any may hold a disk.
func (d disks) seesAllOf(vc *vCenter, s survey) bool {
	_, silent := slicesx.First(d.cloud.vCenters, func(other *vCenter) bool { return other.sharesServerWith(vc) && s.snapshots[other] == nil })
	return !silent
}

func (vc *vCenter) sharesServerWith(other *vCenter) bool {
	return vc.settings.address() == other.settings.address()
}

func (k disk) heldIn(s survey) disk {
	k.holders = s.holders(k.vCenter).of(k.Id.Id, k.backing.FilePath)
	return k
}

func (d disks) Volume(ctx context.Context, id string) (driver.Volume, error) {
	found, err := d.find(ctx, id)
	return found.volume(), err
}

func (k disk) volume() driver.Volume { return translateDisk(k.Id, k.CapacityInMB, k.holders) }

func translateDisk(id types.ID, mebibytes int64, holders []holder) driver.Volume {
	volume := driver.Volume{ID: id.Id, Size: max(mebibytes, 0) * driver.MiB, State: driver.VolumeReady}
	for _, h := range holders {
		// A disk's record can lag behind growth through its VM.
		volume.Size = max(volume.Size, h.device.CapacityInBytes)
		volume.Attachments = append(volume.Attachments, driver.Attachment{NodeID: string(h.uuid), State: driver.Attached, Device: h.wwn()})
	}
	return volume
}

func (d disks) ListVolumes(ctx context.Context) (volumes []driver.Volume, err error) {
	s := d.survey(ctx)
	if s.err != nil {
		return nil, s.err
	}
	for _, vc := range d.servers() {
		entries, err := vc.queryCatalog(ctx)
		if err != nil {
			return nil, err
		}
		holders := s.holders(vc)
		for _, entry := range entries {
			volumes = append(volumes, translateDisk(entry.Id, entry.CapacityInMB, holders.of(entry.Id.Id, entry.DiskPath)))
		}
	}
	return volumes, nil
}

// servers returns the first entry for each server, which has one catalog.
func (d disks) servers() []*vCenter {
	return slicesx.Where(d.cloud.vCenters, func(vc *vCenter) bool { return d.serverOf(vc) == vc })
}

func (d disks) serverOf(vc *vCenter) *vCenter {
	first, _ := slicesx.First(d.cloud.vCenters, vc.sharesServerWith)
	return first
}

// toChange finds a disk again. Since nothing has been sent, a failure is a refusal.
func (d disks) toChange(ctx context.Context, volume driver.Volume) (disk, error) {
	found, err := d.find(ctx, volume.ID)
	if err != nil {
		return found, fmt.Errorf("%w: %w", driver.ErrRejected, err)
	}
	return found, nil
}

func (d disks) DeleteVolume(ctx context.Context, volume driver.Volume) error {
	k, err := d.toChange(ctx, volume)
	if err != nil {
		return err
	}
	return k.vCenter.run(ctx, func(rt soap.RoundTripper, manager reference) (reference, error) {
		reply, err := methods.DeleteVStorageObject_Task(ctx, rt, &types.DeleteVStorageObject_Task{This: manager, Id: k.Id, Datastore: k.backing.Datastore})
		return opt.Val(reply).Returnval, err
	})
}

// ExpandVolume goes through the VM of an attached disk, which has its file locked.
func (d disks) ExpandVolume(ctx context.Context, volume driver.Volume, size int64) error {
	k, err := d.toChange(ctx, volume)
	if err != nil {
		return err
	}
	if len(k.holders) > 0 {
		grown := *k.holders[0].device
		grown.CapacityInBytes, grown.CapacityInKB = size, size>>10
		return k.holders[0].reconfigure(ctx, &types.VirtualDeviceConfigSpec{Operation: types.VirtualDeviceConfigSpecOperationEdit, Device: &grown})
	}
	return k.vCenter.run(ctx, func(rt soap.RoundTripper, manager reference) (reference, error) {
		reply, err := methods.ExtendDisk_Task(ctx, rt, &types.ExtendDisk_Task{
			This: manager, Id: k.Id, Datastore: k.backing.Datastore, NewCapacityInMB: size / driver.MiB,
		})
		return opt.Val(reply).Returnval, err
	})
}
