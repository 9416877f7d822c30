package rackspace

import (
	"errors"
	"fmt"
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/csi/csitest"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	ossim "github.com/cloudkeel/cloudkeel/internal/sim/openstack"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

func TestCSISanity(t *testing.T) {
	csitest.Sanity(t, func(t *testing.T) csitest.Harness {
		_, harness := startSimulator(t)
		return harness
	}, drivertest.VolumeVariant{Name: "CloudBlockStorage", Size: 75 * driver.GiB})
}

func TestParameterAnnotationReference(t *testing.T) {
	simtest.Reference(t, "../../docs/providers/rackspace.md", "parameters", parameters)
}

func TestASmallVolumeIsRaisedToItsTypesLeast(t *testing.T) {
	_, r := newRig(t)
	for kind, want := range map[string]int64{"": 75, "sata": 75, "SSD": 50} {
		req := volumes.Request{Name: "data" + kind, Size: volumes.Range{Least: driver.GiB}, Parameters: map[string]string{"type": kind}}
		volume := r.CreateVolume(req)
		r.Equal("volume of type "+kind, volume.Volume, driver.Volume{ID: volume.ID, Size: want * driver.GiB, State: driver.VolumeReady})
		r.Equal("the same request again", r.CreateVolume(req), volume)
	}
}

func TestVolumesCannotGrowOrBeShared(t *testing.T) {
	_, r := newRig(t)
	_, err := r.Volumes().Expand(t.Context(), r.CreateVolume(volumes.Request{Name: "data"}).ID, volumes.Range{Least: 100 * driver.GiB})
	r.Equal("growth is unsupported", errors.Is(err, errors.ErrUnsupported), true)
	_, err = r.Volumes().Create(t.Context(), volumes.Request{Name: "shared", Shareable: true})
	r.Equal("sharing is invalid", errors.Is(err, driver.ErrInvalid), true)
}

func TestOnlyADiskWithoutASerialIsKnownByName(t *testing.T) {
	for _, c := range []struct {
		reported string
		device   driver.BlockDevice
		want     bool
	}{
		{"/dev/xvdb", driver.BlockDevice{Name: "xvdb"}, true},
		{"/dev/xvdb", driver.BlockDevice{Name: "vdc", Serials: []string{missingUUID[:20]}}, true},
		{"/dev/xvdb", driver.BlockDevice{Name: "xvdb", Serials: []string{"another"}}, false},
		{"/dev/xvdb", driver.BlockDevice{Name: "xvdba"}, false},
		{"/dev/xvda", driver.BlockDevice{Name: "xvda"}, false},
		{"/dev/vdb", driver.BlockDevice{Name: "vdb"}, false},
		{"", driver.BlockDevice{Name: "xvdb"}, false},
	} {
		source, err := host{}.Locate(t.Context(), driver.VolumeRef{ID: missingUUID, Device: c.reported})
		if err != nil || source.Disk.Matches(c.device) != c.want {
			t.Errorf("%+v as %q: want a match to be %t; error %v", c.device, c.reported, c.want, err)
		}
	}
}

func TestVerifyingAThousandAttachmentsCostsTwoPages(t *testing.T) {
	server, harness := startSimulator(t)
	d, r := csitest.Start(t, harness, ""), simtest.NewRig(t, harness)
	server.With(func(s *ossim.State) { s.FillWithVolumes(1000) })
	r.Equal("calls", len(r.Calls(func() { r.Equal("published nodes", d.CountPublished(t), 1000) })), 2)
}

func TestADeletionBetweenPagesHidesNoOtherVolume(t *testing.T) {
	server, r := newRig(t)
	server.With(func(s *ossim.State) { s.PageSize = 3; s.FillWithVolumes(8) })
	deletions := 1
	r.Kit.Inject(func(call sim.Call) sim.Fault {
		server.With(func(s *ossim.State) {
			if call.Params.Has("offset") && deletions > 0 {
				s.Volumes, deletions = s.Volumes[2:], deletions-1
			}
		})
		return sim.None
	})
	listed, err := r.Volumes().List(t.Context())
	r.Must(err)
	server.With(func(s *ossim.State) {
		r.Equal("volumes", len(listed), len(s.Volumes))
		for i, volume := range listed[:min(len(listed), len(s.Volumes))] {
			r.Equal(fmt.Sprint("volume ", i), volume.ID, s.Volumes[i].ID)
		}
	})
}
