package openstack

import (
	"context"

	"github.com/cloudkeel/cloudkeel/internal/cinder"
	"github.com/cloudkeel/cloudkeel/internal/nova"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// mostVolumes is both the default and the ceiling of node-volume-attach-limit.
const mostVolumes = 256

// cinderHost finds volumes on a server. It needs no credentials.
type cinderHost struct {
	local *nova.Local
	limit int
}

// nodeFile is a config that may lack [Global].
type nodeFile struct{ configFile }

func (f nodeFile) Validate() error { return f.Metadata.validate() }

func openHosts(ctx context.Context, file config.File, env driver.Env) ([]driver.VolumeHost, error) {
	var f nodeFile
	warnings, err := decodeInto(file, &f)
	providers.LogWarnings(ctx, warnings)
	if err != nil {
		return nil, err
	}
	limit := f.BlockStorage.NodeVolumeAttachLimit
	if limit < 1 || limit > mostVolumes {
		limit = mostVolumes
	}
	return []driver.VolumeHost{cinderHost{localServer(f.Metadata, env), limit}}, nil
}

func (cinderHost) Kind() driver.VolumeKind { return cinderKind }

func (h cinderHost) LocalNode(ctx context.Context, _ string) (driver.LocalNode, error) {
	identity, err := h.local.Identity(ctx)
	if err != nil {
		return driver.LocalNode{}, err
	}
	return driver.LocalNode{ID: identity.UUID, Topology: map[string]string{cinderZoneKey: nova.Label(identity.Zone)}, MostVolumes: h.limit}, nil
}

// Locate ignores ref.Device: the guest's kernel names disks as it pleases.
func (cinderHost) Locate(_ context.Context, ref driver.VolumeRef) (driver.Source, error) {
	matches, err := cinder.BySerial(ref.ID)
	if err != nil {
		return driver.Source{}, err
	}
	return driver.Source{Disk: &driver.Disk{Matches: matches}}, nil
}
