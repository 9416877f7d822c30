package memory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cloudkeel/cloudkeel/providers/annotation"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	zoneKey      = "topology.kubernetes.io/zone"
	volumePrefix = "disk/"
)

var (
	parameters = annotation.NewParameters()
	diskType   = parameters.Enum("type", "The kind of disk.", "slow", "fast").Default("slow")
	diskSlots  = strings.Split("bcdefghijk", "")
)

// disk is a volume of the cloud.
type disk struct {
	kind, zone    string
	size          int64
	machine, slot string // where it is attached
}

// VolumeDrivers implements [driver.VolumeProvider].
func (d *Driver) VolumeDrivers() []driver.VolumeDriver { return []driver.VolumeDriver{disks{d}} }

// disks is the volume driver.
type disks struct{ cloud *Driver }

func (disks) Kind() driver.VolumeKind {
	return driver.VolumeKind{
		Name: "memory.cloudkeel.io", ZoneKeys: []string{zoneKey}, DeviceKey: "slot",
		DefaultSize: driver.GiB, SizeUnit: driver.GiB, Slotted: true,
	}
}

func (disks) ParseVolumeID(id string) (string, error) {
	if name, ours := strings.CutPrefix(id, volumePrefix); !ours || name == "" {
		return "", errors.New("want disk/<name>")
	}
	return id, nil
}

func (v disks) Volume(ctx context.Context, id string) (volume driver.Volume, err error) {
	missing := driver.ErrVolumeNotFound
	err = v.cloud.read(ctx, func() {
		if _, found := v.cloud.disks[id]; found {
			volume, missing = v.describe(id), nil
		}
	})
	if err != nil {
		return volume, err // not ErrVolumeNotFound: the cloud did not say so
	}
	return volume, missing
}

func (v disks) ListVolumes(ctx context.Context) (volumes []driver.Volume, err error) {
	err = v.cloud.read(ctx, func() {
		for id := range v.cloud.disks {
			volumes = append(volumes, v.describe(id))
		}
	})
	return volumes, err
}

func (v disks) describe(id string) driver.Volume {
	d := v.cloud.disks[id]
	volume := driver.Volume{ID: id, Size: d.size, State: driver.VolumeReady}
	if d.zone != "" {
		volume.Zones = []string{d.zone}
	}
	if _, held := v.cloud.machines[d.machine]; held {
		volume.Attachments = []driver.Attachment{{NodeID: d.machine, State: driver.Attached, Device: d.slot}}
	}
	return volume
}

func (v disks) PlanVolume(ctx context.Context, req driver.VolumeRequest) (driver.VolumePlan, error) {
	r := parameters.Read(req.Parameters)
	id, wanted := volumePrefix+req.Name, disk{kind: diskType.Get(r), size: req.Size}
	if err := r.Err(); err != nil {
		return driver.VolumePlan{}, err
	}
	if len(req.Zones) > 0 {
		wanted.zone = req.Zones[0]
	}
	plan := driver.VolumePlan{Size: req.Size, Zones: req.Zones, Create: func(ctx context.Context) (string, error) {
		return id, v.cloud.write(ctx, func() { put(&v.cloud.disks, id, wanted) })
	}}
	err := v.cloud.read(ctx, func() {
		if existing, found := v.cloud.disks[id]; found {
			plan.Existing = new(v.describe(id))
			if existing.kind != wanted.kind {
				plan.Conflict = "is of type " + existing.kind
			}
		}
	})
	return plan, err
}

func (v disks) DeleteVolume(ctx context.Context, volume driver.Volume) error {
	return v.cloud.write(ctx, func() { delete(v.cloud.disks, volume.ID) })
}

func (v disks) ExpandVolume(ctx context.Context, volume driver.Volume, size int64) error {
	return v.change(ctx, volume, func(d *disk) { d.size = size })
}

func (disks) ParseNodeID(id string) (string, error) { return id, nil }

func (v disks) VolumeNode(ctx context.Context, id string) (driver.VolumeNode, error) {
	instance, err := v.cloud.Instance(ctx, driver.Ref{Name: id})
	if err != nil {
		return driver.VolumeNode{}, err
	}
	devices := v.cloud.Devices(id)
	free := slices.DeleteFunc(slices.Clone(diskSlots), func(slot string) bool {
		return slices.ContainsFunc(devices, func(d driver.BlockDevice) bool { return d.Name == "vd"+slot })
	})
	return driver.VolumeNode{ID: id, Zone: instance.Zone, FreeSlots: free}, nil
}

func (v disks) Attach(ctx context.Context, req driver.AttachRequest) error {
	return v.change(ctx, req.Volume, func(d *disk) { d.machine, d.slot = req.Node.ID, req.Slot })
}

func (v disks) Detach(ctx context.Context, volume driver.Volume, _ driver.Attachment) error {
	return v.change(ctx, volume, func(d *disk) { d.machine, d.slot = "", "" })
}

func (v disks) change(ctx context.Context, volume driver.Volume, edit func(*disk)) error {
	return v.cloud.write(ctx, func() {
		if d, found := v.cloud.disks[volume.ID]; found {
			edit(&d)
			v.cloud.disks[volume.ID] = d
		}
	})
}

// Devices returns the disks that a machine's kernel would see.
func (d *Driver) Devices(machine string) []driver.BlockDevice {
	d.mu.Lock()
	defer d.mu.Unlock()
	devices := []driver.BlockDevice{{Name: "vda", Serials: []string{"boot"}}}
	for id, disk := range d.disks {
		if disk.machine == machine {
			devices = append(devices, driver.BlockDevice{Name: "vd" + disk.slot, Serials: []string{id}})
		}
	}
	return devices
}

// Host is the node's side of the volumes. It implements [driver.VolumeHost].
type Host struct {
	// Machines stands for the metadata service.
	Machines map[string]Machine
}

func openHosts(ctx context.Context, file config.File, env driver.Env) ([]driver.VolumeHost, error) {
	d, err := open(ctx, file, env)
	if err != nil {
		return nil, err
	}
	return []driver.VolumeHost{Host{d.(*Driver).machines}}, nil
}

// Kind implements [driver.VolumeHost].
func (Host) Kind() driver.VolumeKind { return disks{}.Kind() }

// LocalNode implements [driver.VolumeHost].
func (h Host) LocalNode(_ context.Context, nodeName string) (driver.LocalNode, error) {
	machine, found := h.Machines[nodeName]
	if !found {
		return driver.LocalNode{}, fmt.Errorf("no machine is named %q", nodeName)
	}
	return driver.LocalNode{ID: nodeName, Topology: map[string]string{zoneKey: machine.Zone}, MostVolumes: len(diskSlots)}, nil
}

// Locate implements [driver.VolumeHost].
func (Host) Locate(_ context.Context, ref driver.VolumeRef) (driver.Source, error) {
	matches := func(device driver.BlockDevice) bool { return slices.Contains(device.Serials, ref.ID) }
	return driver.Source{Disk: &driver.Disk{Matches: matches}}, nil
}
