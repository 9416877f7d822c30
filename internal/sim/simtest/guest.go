package simtest

import (
	"context"
	"fmt"
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

// OpenHost implements drivertest.Guest.
func (h *Harness) OpenHost(ctx context.Context, m drivertest.Machine, name string) (driver.VolumeHost, error) {
	guest, ok := h.Cloud.(sim.Guest)
	if !ok {
		return nil, fmt.Errorf("the simulator of %s has no guests", h.Provider)
	}
	file, err := config.Read("node.conf", strings.NewReader(guest.Enter(m)))
	if err != nil {
		return nil, err
	}
	return providers.OpenHost(ctx, h.Provider, name, file)
}

// Devices implements drivertest.Guest.
func (h *Harness) Devices(_ context.Context, m drivertest.Machine) ([]driver.BlockDevice, error) {
	return h.Cloud.(sim.Guest).Devices(m), nil
}

// Volumes returns the provider's default kind of volume.
func (r *Rig) Volumes() *volumes.Manager {
	r.Helper()
	manager, err := r.Provider.Volumes("")
	r.Must(err)
	return manager
}

// CreateVolume creates a volume of the default kind.
func (r *Rig) CreateVolume(req volumes.Request) volumes.Created {
	r.Helper()
	created, err := r.Volumes().Create(r.Context(), req)
	r.Must(err)
	return created
}

// Attach attaches a volume of the default kind.
func (r *Rig) Attach(volume volumes.Created, m drivertest.Machine) driver.Attachment {
	r.Helper()
	attachment, err := r.Volumes().Attach(r.Context(), volume.ID, m.VolumeNodeID, volumes.Use{Attributes: volume.Attributes})
	r.Must(err)
	return attachment
}
