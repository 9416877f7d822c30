package vsphere

import (
	"net/url"
	"testing"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/simulator"

	"github.com/cloudkeel/cloudkeel/internal/fakeclock"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

// Our simulator's storage could share a misreading with the driver. vcsim's cannot.
func TestDiskLivesItsWholeLifeOnUnchangedVcsim(t *testing.T) {
	r, ctx, model := &simtest.Rig{T: t}, t.Context(), simulator.VPX()
	model.Host, model.ClusterHost, model.Machine = 0, 1, 1
	t.Cleanup(model.Remove)
	r.Must(model.Create())
	model.Service.RegisterEndpoints, model.Service.Listen = true, &url.URL{Host: "127.0.0.1:0"}
	server := model.Service.NewServer()
	t.Cleanup(server.Close)
	client, err := govmomi.NewClient(ctx, server.URL, false)
	r.Must(err)
	r.Provider, err = NewFromClients(ctx, Config{}, map[string]Clients{"a": {SOAP: client.Client}}, func(s *providers.Settings) { s.Clock = fakeclock.New() })
	r.Must(err)
	node := model.Map().Any("VirtualMachine").(*simulator.VirtualMachine).Config.Uuid

	req := claim("data", class{"storagePolicyName": "vSAN Default Storage Policy"})
	volume := r.CreateVolume(req)
	r.Equal("a repeat", r.CreateVolume(req), volume)
	_, err = r.Volumes().Expand(ctx, volume.ID, volumes.Range{Least: 20 * driver.GiB})
	r.Must(err)
	attachment, err := r.Volumes().Attach(ctx, volume.ID, node, volumes.Use{Attributes: volume.Attributes})
	r.Must(err)
	r.Equal("the device is a UUID", wwnForm.MatchString(attachment.Device), true)
	_, err = r.Volumes().Expand(ctx, volume.ID, volumes.Range{Least: 30 * driver.GiB})
	r.Must(err)
	listed, err := r.Volumes().List(ctx)
	r.Must(err)
	r.Equal("listed", listed, []driver.Volume{{ID: volume.ID, Size: 30 * driver.GiB, State: driver.VolumeReady, Attachments: []driver.Attachment{attachment}}})
	r.Must(r.Volumes().Detach(ctx, volume.ID, node))
	r.Must(r.Volumes().Delete(ctx, volume.ID))
	listed, err = r.Volumes().List(ctx)
	r.Must(err)
	r.Equal("left", len(listed), 0)
}
