package gce

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/api/compute/v1"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const diskListFields = "items(selfLink,sizeGb,status,zone,replicaZones,users)"

var diskKind = driver.VolumeKind{
	Name: "pd.csi.storage.gke.io", ZoneKeys: []string{"topology.gke.io/zone"}, DeviceKey: "deviceName",
	DefaultSize: driver.GiB, SizeUnit: driver.GiB, Serial: true, SharedReads: true,
}

// disks is the driver of zonal and regional persistent disks.
type disks struct{ cloud *cloud }

var (
	_ driver.Attacher = disks{}
	_ driver.Expander = disks{}
)

// VolumeDrivers implements driver.VolumeProvider.
func (c *cloud) VolumeDrivers() []driver.VolumeDriver { return []driver.VolumeDriver{disks{c}} }

func (disks) Kind() driver.VolumeKind { return diskKind }

func (d disks) Volume(ctx context.Context, id string) (driver.Volume, error) {
	ref, err := parseHandle(id)
	if err != nil {
		return driver.Volume{}, err
	}
	places, complete := []place{ref.place}, true
	if ref.location == unspecified {
		var zones []string
		if zones, complete, err = d.cloud.regionZones(ctx); err != nil {
			return driver.Volume{}, fmt.Errorf("listing zones: %w", err)
		}
		places = zonalPlaces(ref.project, zones)
	}
	disk, err := d.named(ctx, ref.name, places)
	switch {
	case err != nil:
		return driver.Volume{}, err
	case disk == nil && !complete:
		return driver.Volume{}, errors.New("its handle names no zone, and searching all of them needs compute.zones.list")
	case disk == nil:
		return driver.Volume{}, driver.ErrVolumeNotFound
	}
	return d.describe(ctx, disk)
}

func zonalPlaces(project string, zones []string) []place {
	return slicesx.Map(zones, func(zone string) place { return place{project: project, location: zone} })
}

// named returns the one disk of a name in any of the places, or nil.
func (d disks) named(ctx context.Context, name string, places []place) (found *compute.Disk, err error) {
	for _, at := range places {
		var disk *compute.Disk
		if at.regional {
			disk, err = find(ctx, d.cloud.api.RegionDisks.Get(at.project, at.location, name))
		} else {
			disk, err = find(ctx, d.cloud.api.Disks.Get(at.project, at.location, name))
		}
		switch {
		case err != nil:
			return nil, diskError(err, driver.ErrVolumeNotFound)
		case disk != nil && found != nil:
			return nil, fmt.Errorf("both %s and %s have its name", linkOf(found.SelfLink), linkOf(disk.SelfLink))
		case disk != nil:
			found = disk
		}
	}
	return found, nil
}

// describe asks each of a disk's users, since only a VM knows the device's name
// and mode.
func (d disks) describe(ctx context.Context, disk *compute.Disk) (driver.Volume, error) {
	volume := translateDisk(disk)
	for _, user := range linksOf(disk.Users) {
		attached, err := d.attachedTo(ctx, user.String())
		if err != nil && !errors.Is(err, driver.ErrNotFound) {
			return driver.Volume{}, fmt.Errorf("reading its user %s: %w", user, err)
		}
		own, found := slicesx.First(attached, func(a *compute.AttachedDisk) bool { return linkOf(a.Source).String() == volume.ID })
		switch {
		case found && own.Boot:
			return driver.Volume{}, fmt.Errorf("%w: it is the boot disk of %s", driver.ErrUnmanaged, user)
		case found:
			volume.Attachments = append(volume.Attachments, driver.Attachment{
				NodeID: user.String(), State: driver.Attached, Device: own.DeviceName, ReadOnly: own.Mode == readOnlyMode,
			})
		}
	}
	return volume, nil
}

// translateDisk leaves out the attachments.
func translateDisk(disk *compute.Disk) driver.Volume {
	volume := driver.Volume{
		ID: linkOf(disk.SelfLink).String(), Size: disk.SizeGb * driver.GiB, State: driver.VolumeChanging,
		Zones: slicesx.SortedSet(slicesx.Map(disk.ReplicaZones, lastPart)),
	}
	if disk.Zone != "" {
		volume.Zones = []string{lastPart(disk.Zone)}
	}
	switch disk.Status {
	case "READY", "UNAVAILABLE": // the second can last, and must not hold up a detach
		volume.State = driver.VolumeReady
	case "DELETING":
		volume.State = driver.VolumeDeleting
	case "FAILED":
		volume.State = driver.VolumeFailed
	}
	return volume
}

// homes returns the places of the cluster's disks, with any further zones.
func (d disks) homes(ctx context.Context, further ...string) (places []place, complete bool, err error) {
	zones, complete, err := d.cloud.regionZones(ctx)
	if err != nil {
		return nil, false, fmt.Errorf("listing zones: %w", err)
	}
	zones = slicesx.SortedSet(slices.Concat(zones, further))
	places = zonalPlaces(d.cloud.project, zones)
	for _, region := range slicesx.SortedSet(slicesx.Map(zones, regionOf)) {
		places = append(places, place{project: d.cloud.project, location: region, regional: true})
	}
	return places, complete, nil
}

// ListVolumes covers the project's disks in the region.
func (d disks) ListVolumes(ctx context.Context) (volumes []driver.Volume, err error) {
	places, complete, err := d.homes(ctx)
	if err != nil {
		return nil, err
	}
	if !complete {
		return nil, fmt.Errorf("%w: finding every zone's disks needs compute.zones.list", driver.ErrForbidden)
	}
	add := func(page *compute.DiskList) error {
		for _, disk := range page.Items {
			volume := translateDisk(disk)
			for _, user := range linksOf(disk.Users) {
				volume.Attachments = append(volume.Attachments, driver.Attachment{NodeID: user.String(), State: driver.Attached})
			}
			volumes = append(volumes, volume)
		}
		return nil
	}
	for _, at := range places {
		if at.regional {
			err = d.cloud.api.RegionDisks.List(at.project, at.location).MaxResults(pageSize).Fields("nextPageToken", diskListFields).Pages(ctx, add)
		} else {
			err = d.cloud.api.Disks.List(at.project, at.location).MaxResults(pageSize).Fields("nextPageToken", diskListFields).Pages(ctx, add)
		}
		if err != nil {
			return nil, classify(err)
		}
	}
	return volumes, nil
}

func (d disks) DeleteVolume(ctx context.Context, volume driver.Volume) error {
	ref, err := parseHandle(volume.ID)
	switch {
	case err != nil:
	case ref.regional:
		err = write(ctx, d.cloud, d.cloud.api.RegionDisks.Delete(ref.project, ref.location, ref.name))
	default:
		err = write(ctx, d.cloud, d.cloud.api.Disks.Delete(ref.project, ref.location, ref.name))
	}
	return diskError(err, driver.ErrVolumeNotFound)
}

func (d disks) ExpandVolume(ctx context.Context, volume driver.Volume, size int64) error {
	ref, err := parseHandle(volume.ID)
	switch {
	case err != nil:
	case ref.regional:
		err = write(ctx, d.cloud, d.cloud.api.RegionDisks.Resize(ref.project, ref.location, ref.name, &compute.RegionDisksResizeRequest{SizeGb: size / driver.GiB}))
	default:
		err = write(ctx, d.cloud, d.cloud.api.Disks.Resize(ref.project, ref.location, ref.name, &compute.DisksResizeRequest{SizeGb: size / driver.GiB}))
	}
	return diskError(err, driver.ErrVolumeNotFound)
}

// diskError says what the core should do about a refusal. absence is what "not
// found" means for the call. After ErrBusy, the core's next read tells more.
func diskError(err, absence error) error {
	var meaning error
	switch {
	case is(err, notFound):
		meaning = absence
	case is(err, inUse), is(err, alreadyExists):
		meaning = driver.ErrBusy
	case is(err, overQuota), is(err, overLimit):
		meaning = driver.ErrExhausted
	case is(err, badValue):
		meaning = driver.ErrInvalid
	default:
		return err
	}
	return fmt.Errorf("%w: %w", meaning, err)
}
