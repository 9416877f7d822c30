package openstack

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/cloudkeel/cloudkeel/internal/cinder"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	cinderName    = "cinder.csi.openstack.org"
	cinderZoneKey = "topology." + cinderName + "/zone"
	// onlineGrowthMicroversion is the first in which an attached volume can grow.
	onlineGrowthMicroversion = "3.42"
)

var cinderKind = driver.VolumeKind{
	Name: cinderName, ZoneKeys: []string{cinderZoneKey}, DeviceKey: cinder.DeviceKey,
	DefaultSize: driver.GiB, SizeUnit: driver.GiB, SharedWrites: true,
	RefusedSecrets: map[string]string{"cloud": `only [Global] is served, not [Global "name"]`},
}

// cinderVolumes is the driver of Cinder volumes.
type cinderVolumes struct {
	cinder.Service
	cfg     BlockStorage
	cluster atomic.Pointer[driver.Cluster] // nil until Initialize
}

var (
	_ driver.Expander    = (*cinderVolumes)(nil)
	_ driver.Initializer = (*cinderVolumes)(nil)
)

// VolumeDrivers implements driver.VolumeProvider.
func (c *cloud) VolumeDrivers() []driver.VolumeDriver {
	service := cinder.Service{Storage: c.BlockStorage, Compute: c.Compute, IgnoreZones: c.cfg.BlockStorage.IgnoreVolumeAZ}
	return []driver.VolumeDriver{&cinderVolumes{Service: service, cfg: c.cfg.BlockStorage}}
}

func (*cinderVolumes) Kind() driver.VolumeKind { return cinderKind }

// Initialize gives access to the annotations of claims.
func (v *cinderVolumes) Initialize(_ context.Context, cluster driver.Cluster) {
	v.cluster.Store(&cluster)
}

func (v *cinderVolumes) ExpandVolume(ctx context.Context, volume driver.Volume, size int64) error {
	switch {
	case len(volume.Attachments) == 0:
		return v.Grow(ctx, volume.ID, size, "")
	case v.cfg.IgnoreVolumeMicroversion:
		return fmt.Errorf("%w: with ignore-volume-microversion, a volume can grow only while it is detached", driver.ErrRejected)
	}
	return v.Grow(ctx, volume.ID, size, onlineGrowthMicroversion)
}
