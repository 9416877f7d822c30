package rackspace

import (
	"context"
	"regexp"

	"github.com/cloudkeel/cloudkeel/internal/cinder"
	"github.com/cloudkeel/cloudkeel/internal/nova"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const mostVolumes = 14

// xenDataDisk matches the name of any Xen disk but the one that boots.
var xenDataDisk = regexp.MustCompile(`^xvd([b-z]|[a-z]{2})$`)

// host finds volumes on a server. It needs no credentials.
type host struct{ local *nova.Local }

// nodeFile is a config that may lack [Global].
type nodeFile struct{ configFile }

func (nodeFile) Validate() error { return nil }

func openHosts(ctx context.Context, file config.File, _ driver.Env) ([]driver.VolumeHost, error) {
	var f nodeFile
	warnings, err := file.DecodeINI(&f)
	providers.LogWarnings(ctx, warnings)
	if err != nil {
		return nil, err
	}
	return []driver.VolumeHost{host{localServer(f.Metadata)}}, nil
}

// localServer also looks for the drive's device, since a pod does not see where
// the server has mounted it.
func localServer(m Metadata) *nova.Local {
	if m.ConfigDrive != "" {
		return &nova.Local{Sources: []nova.Source{nova.ConfigDrive(m.ConfigDrive)}}
	}
	return &nova.Local{Sources: []nova.Source{nova.ConfigDrive(defaultConfigDrive), nova.ConfigDrive("")}}
}

func (host) Kind() driver.VolumeKind { return blockStorageKind }

func (h host) LocalNode(ctx context.Context, _ string) (driver.LocalNode, error) {
	identity, err := h.local.Identity(ctx)
	return driver.LocalNode{ID: identity.UUID, MostVolumes: mostVolumes}, err
}

// Locate goes by serial where a disk has one. A Xen disk has none, but it does
// get the name that Nova chose.
func (host) Locate(_ context.Context, ref driver.VolumeRef) (driver.Source, error) {
	bySerial, err := cinder.BySerial(ref.ID)
	if err != nil {
		return driver.Source{}, err
	}
	return driver.Source{Disk: &driver.Disk{Matches: func(device driver.BlockDevice) bool {
		return bySerial(device) || len(device.Serials) == 0 && xenDataDisk.MatchString(device.Name) && "/dev/"+device.Name == ref.Device
	}}}, nil
}
