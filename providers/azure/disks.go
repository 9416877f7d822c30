package azure

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

const (
	diskZoneKey = "topology.disk.csi.azure.com/zone"
	// noZone is the topology of disks and machines that are in none.
	noZone = ""
	// mostZones is how many zones a region can have.
	mostZones = 4
)

var (
	diskKind = driver.VolumeKind{
		Name: "disk.csi.azure.com", ZoneKeys: []string{diskZoneKey, v1.LabelTopologyZone}, DeviceKey: "LUN",
		DefaultSize: driver.GiB, SizeUnit: driver.GiB, Slotted: true, SharedWrites: true,
	}
	diskPattern = regexp.MustCompile(`(?i)^/subscriptions/` + namePattern + `/resourceGroups/` + namePattern + `/providers/Microsoft\.Compute/disks/` + namePattern + `$`)
)

// disks is the driver of Managed Disks.
type disks struct {
	cloud *cloud
	// machines keeps one write in flight for each machine, and gathers the
	// attaches and detaches that wait meanwhile into the next.
	machines *editor[machine]
	// found holds the resourceID that each node name last led to.
	found *sync.Map
}

var (
	_ driver.Attacher    = disks{}
	_ driver.Expander    = disks{}
	_ driver.Initializer = disks{}
)

func (disks) Kind() driver.VolumeKind { return diskKind }

func (d disks) Initialize(_ context.Context, cluster driver.Cluster) {
	d.cloud.cluster.CompareAndSwap(nil, &cluster)
}

func (d disks) ParseVolumeID(handle string) (string, error) {
	id := resourceID(handle).key()
	switch {
	case strings.HasPrefix(string(id), "https://") || strings.HasPrefix(string(id), "http://"):
		return "", fmt.Errorf("%w: blob disks are retired; convert it to a managed disk", driver.ErrUnmanaged)
	case !strings.Contains(string(id), "/subscriptions/"):
		return "", errors.New("want the resource ID of a managed disk")
	case !diskPattern.MatchString(string(id)):
		return "", fmt.Errorf("%w: it is not the resource ID of a managed disk", driver.ErrUnmanaged)
	case !strings.EqualFold(id.part(subscriptionPart), d.cloud.cfg.SubscriptionID):
		return "", fmt.Errorf("%w: it is outside subscriptionId", driver.ErrUnmanaged)
	}
	return string(id), nil
}

// diskHandle is upstream's spelling. Azure's own varies between calls.
func (c Config) diskHandle(group, name string) resourceID {
	return resourceID("/subscriptions/"+c.SubscriptionID+"/resourceGroups/"+strings.ToLower(group)+"/providers/Microsoft.Compute").child("disks", name)
}

func (d disks) read(ctx context.Context, id resourceID) (*armcompute.Disk, error) {
	reply, err := d.cloud.diskAPI.Get(ctx, id.group(), id.name(), nil)
	return &reply.Disk, volumeError(explain(err))
}

func (d disks) Volume(ctx context.Context, id string) (driver.Volume, error) {
	disk, err := d.read(ctx, resourceID(id))
	if err != nil {
		return driver.Volume{}, err
	}
	volume := d.translate(disk)
	for _, holder := range holdersOf(disk) {
		attachment, err := d.readAttachment(ctx, holder, idOf(disk.ID))
		if err != nil {
			return driver.Volume{}, fmt.Errorf("it is held by %s: %w", holder, err)
		}
		volume.Attachments = append(volume.Attachments, attachment)
	}
	return volume, nil
}

// translate leaves the attachments out.
func (d disks) translate(disk *armcompute.Disk) driver.Volume {
	p := opt.Val(disk.Properties)
	volume := driver.Volume{
		ID:   string(d.cloud.cfg.diskHandle(idOf(disk.ID).group(), opt.Val(disk.Name))),
		Size: int64(opt.Val(p.DiskSizeGB)) * driver.GiB, State: driver.VolumeChanging, Shareable: opt.Val(p.MaxShares) > 1,
	}
	switch strings.ToLower(opt.Val(p.ProvisioningState)) {
	case "succeeded":
		volume.State = driver.VolumeReady
	case "deleting":
		volume.State = driver.VolumeDeleting
	case "failed":
		volume.State = driver.VolumeFailed
	}
	for _, zone := range disk.Zones {
		volume.Zones = append(volume.Zones, zoneOf(opt.Val(disk.Location), opt.Val(zone), noZone))
	}
	if zoneRedundant(skuOf(disk)) {
		for zone := range mostZones {
			volume.Zones = append(volume.Zones, zoneOf(opt.Val(disk.Location), fmt.Sprint(zone+1), noZone))
		}
	}
	if len(disk.Zones) == 0 {
		volume.Zones = append(volume.Zones, noZone)
	}
	return volume
}

func skuOf(disk *armcompute.Disk) string { return string(opt.Val(opt.Val(disk.SKU).Name)) }

// holdersOf returns the keys of the machines that have the disk. Azure calls a
// scale set's instance <set>_<number> here.
func holdersOf(disk *armcompute.Disk) (holders []resourceID) {
	for _, field := range append([]*string{disk.ManagedBy}, disk.ManagedByExtended...) {
		if id, err := parseProviderID(providerIDScheme + opt.Val(field)); err == nil {
			holders = append(holders, id.key())
		} else if opt.Val(field) != "" {
			holders = append(holders, idOf(field).key())
		}
	}
	return slicesx.SortedSet(holders)
}

func (d disks) PlanVolume(ctx context.Context, req driver.VolumeRequest) (driver.VolumePlan, error) {
	spec, err := parseDisk(req, d.cloud.cfg)
	if err != nil {
		return driver.VolumePlan{}, err
	}
	plan := driver.VolumePlan{Size: int64(*spec.disk.Properties.DiskSizeGB) * driver.GiB, Attributes: spec.attributes, Zones: spec.zones}
	switch existing, err := d.read(ctx, spec.id); {
	case err == nil:
		plan.Existing, plan.Conflict = new(d.translate(existing)), spec.conflictWith(existing)
		return plan, nil
	case !errors.Is(err, driver.ErrVolumeNotFound):
		return driver.VolumePlan{}, err
	}
	zone, err := d.chooseZone(ctx, req.Name, spec)
	plan.Create = func(ctx context.Context) (string, error) {
		return string(spec.id), creationError(write(ctx, nil, func(ctx context.Context) (*runtime.Poller[armcompute.DisksClientCreateOrUpdateResponse], error) {
			return d.cloud.diskAPI.BeginCreateOrUpdate(ctx, spec.id.group(), spec.id.name(), spec.in(zone), nil)
		}))
	}
	return plan, err
}

// chooseZone falls back on the zones where machines run, and then on none.
func (d disks) chooseZone(ctx context.Context, name string, spec diskSpec) (string, error) {
	if len(spec.zones) > 0 {
		return spec.zones[0], nil
	}
	instances, err := d.cloud.ListInstances(ctx)
	if err != nil {
		return "", fmt.Errorf("finding the cluster's zones: %w", err)
	}
	running := slicesx.Where(instances, func(i driver.Instance) bool { return i.State == driver.Running && i.Region == *spec.disk.Location })
	if len(running) == 0 {
		return noZone, nil
	}
	return volumes.Spread(name, zonesIn(*spec.disk.Location, slicesx.Map(running, func(i driver.Instance) string { return i.Zone })))[0], nil
}

func (d disks) DeleteVolume(ctx context.Context, volume driver.Volume) error {
	id := resourceID(volume.ID)
	return volumeError(write(ctx, nil, func(ctx context.Context) (*runtime.Poller[armcompute.DisksClientDeleteResponse], error) {
		return d.cloud.diskAPI.BeginDelete(ctx, id.group(), id.name(), nil)
	}))
}

func (d disks) ExpandVolume(ctx context.Context, volume driver.Volume, size int64) error {
	id, update := resourceID(volume.ID), armcompute.DiskUpdate{Properties: &armcompute.DiskUpdateProperties{DiskSizeGB: new(planning.Gibibytes(size))}}
	return volumeError(write(ctx, nil, func(ctx context.Context) (*runtime.Poller[armcompute.DisksClientUpdateResponse], error) {
		return d.cloud.diskAPI.BeginUpdate(ctx, id.group(), id.name(), update, nil)
	}))
}
