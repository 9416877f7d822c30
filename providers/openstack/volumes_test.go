package openstack

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudkeel/cloudkeel/internal/csi/csitest"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	ossim "github.com/cloudkeel/cloudkeel/internal/sim/openstack"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

type class = map[string]string

func claim(name string, parameters class) volumes.Request {
	return volumes.Request{Name: name, Parameters: parameters}
}

func (r *rig) volume(id string) *ossim.Volume { return ossim.Find(r.cloud().Volumes, id) }

func (r *rig) changeVolume(id string, change func(*ossim.Volume)) {
	r.sim.With(func(s *ossim.State) { change(ossim.Find(s.Volumes, id)) })
}

// devices names those that the node takes for a volume.
func (r *rig) devices(m drivertest.Machine, id, reported string) []string {
	r.Helper()
	source, err := cinderHost{}.Locate(r.Context(), driver.VolumeRef{ID: id, Device: reported})
	r.Must(err)
	return slicesx.Map(slicesx.Where(r.sim.Devices(m), source.Disk.Matches), func(d driver.BlockDevice) string { return d.Name })
}

func (r *rig) failsWith(err, want error, words ...string) {
	r.Helper()
	simtest.Fails(r.T, err, words...)
	r.Equal(fmt.Sprintf("%q is %q", err, want), errors.Is(err, want), true)
}

func TestCSISanity(t *testing.T) {
	csitest.Sanity(t, func(t *testing.T) csitest.Harness {
		_, harness := startSimulator(t)
		return harness
	}, drivertest.VolumeVariant{Name: "Cinder"})
}

func TestParameterAnnotationReference(t *testing.T) {
	simtest.Reference(t, "../../docs/providers/openstack.md", "parameters", parameters)
}

func TestAVolumeIsMadeAsUpstreamMakesIt(t *testing.T) {
	r := newRig(t)
	r.configure("[BlockStorage]", "cluster-name = blue")
	req := claim("pvc-1", class{"csi.storage.k8s.io/pvc/name": "db", "csi.storage.k8s.io/pvc/namespace": "shop", "csi.storage.k8s.io/pv/name": "pvc-1"})
	req.Size.Least = driver.GiB + 1
	id := r.CreateVolume(req).ID
	r.Equal("volume", r.volume(id), &ossim.Volume{
		ID: id, Name: "pvc-1", Description: "Created by OpenStack Cinder CSI driver", Type: ossim.DefaultVolumeType, Zone: ossim.Zone, Status: "available", Size: 2,
		Metadata: class{
			"cinder.csi.openstack.org/cluster": "blue",
			"csi.storage.k8s.io/pvc/name":      "db", "csi.storage.k8s.io/pvc/namespace": "shop", "csi.storage.k8s.io/pv/name": "pvc-1",
		},
	})
}

func TestAVolumeReportsTheZoneThatCinderGaveIt(t *testing.T) {
	r := newRig(t)
	r.sim.With(func(s *ossim.State) { s.VolumeZones, s.ZoneFallback = []string{"main", "east", "west"}, true })
	zones := func(name string, parameters class, topology ...string) []string {
		req := claim(name, parameters)
		req.Zones = topology
		first := r.CreateVolume(req)
		r.Equal("the same request again", r.CreateVolume(req), first)
		return first.Zones
	}
	r.Equal("by topology", zones("a", nil, "west", "east"), []string{"west"})
	r.Equal("by parameter", zones("b", class{"availability": "east"}, "west"), []string{"east"})
	r.Equal("after a fallback", zones("c", nil, "compute-1"), []string{"main"})
	r.configure("[BlockStorage]", "ignore-volume-az = true")
	r.Equal("with ignore-volume-az", zones("d", class{"availability": "east"}, "compute-1", "compute-2"), []string{"compute-1", "compute-2"})
	r.Equal("with ignore-volume-az and no topology", zones("e", nil), []string(nil))
}

func TestARefusedVolumeSaysWhyAndLeavesNothing(t *testing.T) {
	r := newRig(t)
	create := func(req volumes.Request) error {
		_, err := r.Volumes().Create(t.Context(), req)
		return err
	}
	r.failsWith(create(claim("data", class{"type": "gold"})), driver.ErrInvalid, "gold")
	r.failsWith(create(claim("data", class{"availability": "mars"})), driver.ErrInvalid, "mars")
	r.failsWith(create(volumes.Request{Name: "data", Size: volumes.Range{Least: 20_000 * driver.GiB}}), driver.ErrExhausted, "quota")
	r.failsWith(create(volumes.Request{Name: "data", Shareable: true}), driver.ErrInvalid, "multiattach")
	r.sim.With(func(s *ossim.State) { s.FailVolumes = true })
	simtest.Fails(t, create(claim("data", nil)), "failed to make it")
	r.Equal("volumes", len(r.cloud().Volumes), 0)
}

func TestANameFindsOnlyItsOwnVolume(t *testing.T) {
	for _, ignored := range []bool{false, true} {
		r := newRig(t)
		r.sim.With(func(s *ossim.State) { s.IgnoreFilters = ignored })
		for _, name := range []string{"data", "DATA", "data&name=x", " padded "} {
			r.Equal("the volume named "+name, r.CreateVolume(claim(name, nil)).ID, r.CreateVolume(claim(name, nil)).ID)
		}
		r.Equal("volumes", len(r.cloud().Volumes), 4)
		_, err := r.Volumes().Create(t.Context(), claim("data", class{"type": ossim.SharedVolumeType}))
		r.failsWith(err, volumes.ErrConflict, ossim.DefaultVolumeType)

		r.sim.With(func(s *ossim.State) { s.Volumes[1].Name = "data" })
		_, err = r.Volumes().Create(t.Context(), claim("data", nil))
		simtest.Fails(t, err, "several volumes")
	}
}

func TestALostReplyMakesOneVolume(t *testing.T) {
	r := newRig(t)
	restore := r.Kit.Inject(sim.Always(sim.LostReply, "POST /volumes"))
	_, err := r.Volumes().Create(t.Context(), claim("data", nil))
	simtest.Fails(t, err)
	restore()
	r.Restart()
	r.CreateVolume(claim("data", nil))
	r.Equal("volumes", len(r.cloud().Volumes), 1)
}

func TestAClaimsAffinityBecomesSchedulerHints(t *testing.T) {
	r := newRig(t)
	r.Volumes().Connect(t.Context(), r.Cluster.Client)
	near, far := r.CreateVolume(claim("near", nil)).ID, r.CreateVolume(claim("far away", nil)).ID
	create := func(name string, annotations class) (volumes.Created, error) {
		pvc := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations}}
		_, err := r.Cluster.Client.CoreV1().PersistentVolumeClaims("shop").Create(t.Context(), pvc, metav1.CreateOptions{})
		r.Must(err)
		return r.Volumes().Create(t.Context(), claim(name, class{"csi.storage.k8s.io/pvc/name": name, "csi.storage.k8s.io/pvc/namespace": "shop"}))
	}
	created, err := create("db", class{affinityKey: near, antiAffinityKey: " far away ,"})
	r.Must(err)
	r.Equal("hints", r.volume(created.ID).Hints, map[string][]string{"same_host": {near}, "different_host": {far}})
	_, err = create("lost", class{antiAffinityKey: "nothing"})
	r.failsWith(err, driver.ErrInvalid, antiAffinityKey, `"nothing"`)
}

func TestFindingOneVolumeAmongThousandsTakesOneRequest(t *testing.T) {
	r := newRig(t)
	r.sim.With(func(s *ossim.State) { s.FillWithVolumes(3000) })
	volume := r.CreateVolume(claim("data", nil))
	r.Equal("calls by name", r.Calls(func() { r.CreateVolume(claim("data", nil)) }).Operations(), []string{"GET /volumes/detail"})
	r.Equal("calls by ID", r.Calls(func() {
		_, err := r.Volumes().Get(t.Context(), strings.ToUpper(volume.ID))
		r.Must(err)
	}).Operations(), []string{"GET /volumes/{id}"})
}

func TestAVolumeInTransitGetsNoSecondRequest(t *testing.T) {
	r := newRig(t)
	m, volume := r.sim.Launch(), r.CreateVolume(claim("data", nil))
	attach := func() error {
		_, err := r.Volumes().Attach(t.Context(), volume.ID, m.VolumeNodeID, volumes.Use{})
		return err
	}
	detach := func() error { return r.Volumes().Detach(t.Context(), volume.ID, m.VolumeNodeID) }
	for _, start := range []func() error{attach, detach} {
		r.Equal("writes", len(r.writes(func() {
			r.changeVolume(volume.ID, func(v *ossim.Volume) { v.Stalled = true })
			r.failsWith(start(), driver.ErrBusy)
			r.Restart()
			r.failsWith(attach(), driver.ErrBusy)
			r.failsWith(detach(), driver.ErrBusy)
			r.changeVolume(volume.ID, func(v *ossim.Volume) { v.Stalled = false })
			r.Must(start())
		})), 1)
	}
}

func TestAttachingWithNoAttachmentsYetMeansKeepWaiting(t *testing.T) {
	r := newRig(t)
	m, volume := r.sim.Launch(), r.CreateVolume(claim("data", nil))
	r.changeVolume(volume.ID, func(v *ossim.Volume) {
		v.Status, v.Attachments = "attaching", []*ossim.Attachment{{ServerID: m.VolumeNodeID, Device: "/dev/vdb", State: "attaching"}}
	})
	r.Equal("calls", r.Calls(func() { r.Equal("state", r.Attach(volume, m).State, driver.Attached) }).Operations(),
		[]string{"GET /volumes/{id}", "GET /volumes/{id}"})
}

func TestTheDeviceIsFoundBySerialAndAgainAfterAReattach(t *testing.T) {
	r := newRig(t)
	m, volume := r.sim.Launch(), r.CreateVolume(claim("data", nil))
	reported := r.Attach(volume, m).Device
	r.Equal("reported and found", []any{reported, r.devices(m, volume.ID, reported)}, []any{"/dev/vdb", []string{"vdc"}})
	r.Must(r.Volumes().Detach(t.Context(), volume.ID, m.VolumeNodeID))
	r.Attach(r.CreateVolume(claim("other", nil)), m)
	r.Attach(volume, m)
	r.Equal("found after a reattach", r.devices(m, volume.ID, reported), []string{"vdd"})
}

func TestAStoppedServersVolumesAreCheckedInOneRequest(t *testing.T) {
	r := newRig(t)
	m := r.sim.Launch()
	for i := range 5 {
		r.Attach(r.CreateVolume(claim(fmt.Sprint("data", i), nil)), m)
	}
	r.sim.Stop(m)
	r.Equal("calls", len(r.Calls(func() {
		listed, err := r.Volumes().List(t.Context())
		r.Must(err)
		r.Equal("volumes", len(listed), 5)
		for i, volume := range listed {
			r.Equal("attachments", volume.Attachments, []driver.Attachment{{NodeID: m.VolumeNodeID, State: driver.Attached, Device: fmt.Sprintf("/dev/vd%c", 'b'+i)}})
		}
	})), 1)
}

func TestVerifyingAThousandAttachmentsCostsTwoPages(t *testing.T) {
	server, harness := startSimulator(t)
	d, r := csitest.Start(t, harness, ""), simtest.NewRig(t, harness)
	server.With(func(s *ossim.State) { s.FillWithVolumes(1000) })
	r.Equal("calls", len(r.Calls(func() { r.Equal("published nodes", d.CountPublished(t), 1000) })), 2)
}

func TestDeletingAVolumeThatIsAlreadyGoneSucceeds(t *testing.T) {
	r := newRig(t)
	id := r.CreateVolume(claim("data", nil)).ID
	r.Kit.Inject(once("DELETE /volumes/{id}", func() { r.sim.With(func(s *ossim.State) { s.Volumes = nil }) }))
	for range 2 {
		r.Must(r.Volumes().Delete(t.Context(), id))
	}
}

func TestAVolumeWithSnapshotsIsKept(t *testing.T) {
	r := newRig(t)
	id := r.CreateVolume(claim("data", nil)).ID
	r.changeVolume(id, func(v *ossim.Volume) { v.Snapshots = 1 })
	r.Equal("writes", len(r.writes(func() { simtest.Fails(t, r.Volumes().Delete(t.Context(), id), "snapshots") })), 1)
}

func TestAVolumeOfANamedCloudIsNeverCalledDeleted(t *testing.T) {
	_, harness := startSimulator(t)
	d := csitest.Start(t, harness, "")
	req := &csi.DeleteVolumeRequest{VolumeId: strings.TrimPrefix(missingID, scheme+"/"), Secrets: class{"cloud": "second"}}
	_, err := d.DeleteVolume(t.Context(), req)
	simtest.Fails(t, err, "FailedPrecondition", `"cloud"`, `[Global "name"]`)
	req.Secrets["cloud"] = ""
	if _, err := d.DeleteVolume(t.Context(), req); err != nil {
		t.Errorf("in the default cloud: %v", err)
	}
}

func TestAMultiattachVolumeIsSharedBetweenNodes(t *testing.T) {
	r := newRig(t)
	id := r.CreateVolume(volumes.Request{Name: "data", Shareable: true, Parameters: class{"type": ossim.SharedVolumeType}}).ID
	first, second := r.sim.Launch().VolumeNodeID, r.sim.Launch().VolumeNodeID
	for _, node := range []string{first, second} {
		_, err := r.Volumes().Attach(t.Context(), id, node, volumes.Use{Shared: true})
		r.Must(err)
	}
	r.Must(r.Volumes().Detach(t.Context(), id, first))
	r.Equal("attachments", r.volume(id).Attachments, []*ossim.Attachment{{ServerID: second, Device: "/dev/vdb", State: "attached"}})
}

func TestGrowthThatCannotWorkIsReported(t *testing.T) {
	r := newRig(t)
	r.configure("[BlockStorage]", "ignore-volume-microversion = true")
	m, volume := r.sim.Launch(), r.CreateVolume(claim("data", nil))
	grow := func(gibibytes int64) error {
		_, err := r.Volumes().Expand(t.Context(), volume.ID, volumes.Range{Least: gibibytes * driver.GiB})
		return err
	}
	r.Must(grow(2))
	r.failsWith(grow(20_000), driver.ErrExhausted, "quota")
	r.Attach(volume, m)
	simtest.Fails(t, grow(3), "ignore-volume-microversion")
	r.Must(r.Volumes().Detach(t.Context(), volume.ID, m.VolumeNodeID))
	r.sim.With(func(s *ossim.State) { s.FailVolumes = true })
	simtest.Fails(t, grow(3), "failed")
}

func TestANodeNeedsOnlyMetadata(t *testing.T) {
	r := newRig(t)
	m := r.sim.LaunchWith(func(_ *ossim.State, i *ossim.Instance) { i.Zone = "AZ 1" })
	for settings, want := range map[string]int{"": 256, "node-volume-attach-limit = 25": 25, "node-volume-attach-limit = 999": 256} {
		calls := r.Calls(func() {
			host, err := providers.OpenHost(t.Context(), Name, "", config.File{Name: "node.conf", Text: r.sim.Enter(m) + "[BlockStorage]\n" + settings})
			r.Must(err)
			local, err := host.LocalNode(t.Context(), m.NodeName)
			r.Must(err)
			r.Equal("node", local, driver.LocalNode{ID: ossim.ID(m), Topology: class{"topology.cinder.csi.openstack.org/zone": "AZ-1"}, MostVolumes: want})
		})
		r.Equal("calls", calls.Operations(), []string{"GET /openstack/latest/meta_data.json"})
	}
	_, err := providers.OpenHost(t.Context(), Name, "", config.File{}) // this asks for no metadata yet
	r.Must(err)
	_, err = providers.OpenHost(t.Context(), Name, "", config.File{Name: "node.conf", Text: "[Metadata]\nsearch-order = guess"})
	simtest.Fails(t, err, "search-order")
}

func TestVolumesAreOffWithoutCinder(t *testing.T) {
	r := newRig(t)
	r.sim.With(func(s *ossim.State) { s.MissingServices = []string{"volumev3"} })
	r.Restart()
	_, err := r.Provider.Volumes("")
	simtest.Fails(t, err, "no volumes")
}
