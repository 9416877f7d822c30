package rackspace

import (
	"context"

	"github.com/cloudkeel/cloudkeel/internal/cinder"
	"github.com/cloudkeel/cloudkeel/providers/annotation"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

var (
	blockStorageKind = driver.VolumeKind{Name: "cbs.csi.rackspace.com", DeviceKey: cinder.DeviceKey, DefaultSize: leastSize["SATA"], SizeUnit: driver.GiB}

	parameters = annotation.NewParameters()
	volumeType = parameters.Enum("type", "The volume type.", "SATA", "SSD").Default("SATA")
	leastSize  = map[string]int64{"SATA": 75 * driver.GiB, "SSD": 50 * driver.GiB}
)

// blockStorage is the driver of Cloud Block Storage, whose volumes cannot grow.
type blockStorage struct{ cinder.Service }

// VolumeDrivers implements driver.VolumeProvider.
func (c *cloud) VolumeDrivers() []driver.VolumeDriver {
	return []driver.VolumeDriver{blockStorage{cinder.Service{Storage: c.BlockStorage, Compute: c.Compute, V1: true, IgnoreZones: true}}}
}

// Disabled implements driver.Switchable.
func (c *cloud) Disabled(capability driver.Capability) bool {
	return capability == driver.Volumes && c.BlockStorage == nil
}

func (blockStorage) Kind() driver.VolumeKind { return blockStorageKind }

func (b blockStorage) PlanVolume(ctx context.Context, req driver.VolumeRequest) (driver.VolumePlan, error) {
	spec, err := parseVolume(req)
	if err != nil {
		return driver.VolumePlan{}, err
	}
	return b.Plan(ctx, spec)
}

func parseVolume(req driver.VolumeRequest) (cinder.Spec, error) {
	r := parameters.Read(req.Parameters)
	kind := volumeType.Get(r)
	return cinder.Spec{Name: req.Name, Size: max(req.Size, leastSize[kind]), Type: kind, Metadata: cinder.ClaimMetadata(req.Claim)}, r.Err()
}
