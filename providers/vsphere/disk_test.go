package vsphere

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/cloudkeel/cloudkeel/internal/csi/csitest"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	vcsim "github.com/cloudkeel/cloudkeel/internal/sim/vsphere"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

type class = map[string]string

var gold = class{"storagePolicyName": "Gold"}

func claim(name string, parameters class) volumes.Request {
	return volumes.Request{Name: name, Size: volumes.Range{Least: 10 * driver.GiB}, Parameters: parameters}
}

// newDiskRig has a Node in the compute cluster, which it returns, and one on
// the standalone host.
func newDiskRig(t *testing.T, lines ...string) (rig, drivertest.Machine) {
	r := newRig(t, lines...)
	m := r.Launch()
	r.Join(m, r.Launch())
	return r, m
}

// disk returns a copy.
func (r rig) disk(id string) (disk vcsim.Disk) {
	r.WithDisks(func(d *vcsim.Disks) { disk = *d.ByID[id] })
	return disk
}

func (r rig) addDisks(count int) (added []*vcsim.Disk) {
	r.WithDisks(func(d *vcsim.Disks) {
		for range count {
			added = append(added, d.Add(vcsim.Disk{Name: "other", Datastore: vcsim.VMFSDatastore, Format: thin, MiB: 1024}))
		}
	})
	return added
}

func (r rig) createFails(req volumes.Request, parts ...string) {
	r.Helper()
	writes := r.Calls(func() {
		_, err := r.Volumes().Create(r.Context(), req)
		simtest.Fails(r.T, err, parts...)
	}).Writes()
	r.Equal("writes", writes.Operations(), []string(nil))
}

func (r rig) tryAttach(id string, m drivertest.Machine) error {
	_, err := r.Volumes().Attach(r.Context(), id, m.VolumeNodeID, volumes.Use{})
	return err
}

// before runs act when the operation is first called.
func (r rig) before(operation string, act func()) {
	once := make(chan func(), 1)
	once <- act
	r.Rig.Kit.Inject(func(call sim.Call) sim.Fault {
		if call.Operation == operation {
			select {
			case act := <-once:
				act()
			default:
			}
		}
		return sim.None
	})
}

// holdTasks keeps new tasks running until release.
func (r rig) holdTasks() (release func()) {
	hold := make(chan struct{})
	r.WithDisks(func(d *vcsim.Disks) { d.Hold = hold })
	return func() { close(hold) }
}

func TestCSISanity(t *testing.T) {
	csitest.Sanity(t, func(t *testing.T) csitest.Harness {
		server := startVCenter(t)
		return &simtest.Harness{Provider: Name, Cloud: server, Config: server.Config()}
	}, drivertest.VolumeVariant{Name: "Gold", Parameters: gold})
}

func TestParameterAnnotationReference(t *testing.T) {
	simtest.Reference(t, "../../docs/providers/vsphere.md", "parameters", diskParameters)
}

func FuzzVolumeHandle(f *testing.F) {
	simtest.FuzzProviderID(f, disks{}.ParseVolumeID, "4210AB01-A1B2-C3D4-8000-000000000001")
}

func TestHandlesThatOnlyUpstreamServesAreNeverCalledDeleted(t *testing.T) {
	r := newRig(t)
	for _, handle := range []string{"[vsan] kubevols/pvc-1.vmdk", "file:4210ab01-a1b2-c3d4-8000-000000000001"} {
		err := r.Volumes().Delete(r.Context(), handle)
		r.Equal(handle, errors.Is(err, driver.ErrUnmanaged) && !errors.Is(err, volumes.ErrMalformedID), true)
	}
}

func TestAttachCarriesTheDisksPolicy(t *testing.T) {
	r, m := newDiskRig(t)
	volume := r.CreateVolume(claim("data", gold))
	r.WithDisks(func(d *vcsim.Disks) { d.ByID[volume.ID].PolicyID = "" })
	r.Attach(volume, m)
	r.Equal("policy, from the attributes", r.disk(volume.ID).PolicyID, vcsim.PolicyID("Gold"))

	r.Must(r.Volumes().Detach(r.Context(), volume.ID, m.VolumeNodeID))
	r.WithDisks(func(d *vcsim.Disks) { d.ByID[volume.ID].PolicyID = vcsim.PolicyID("Encryption") })
	r.Attach(volume, m)
	r.Equal("policy, as an admin changed it", r.disk(volume.ID).PolicyID, vcsim.PolicyID("Encryption"))
}

func TestRestartDuringACreationTaskEndsWithOneDisk(t *testing.T) {
	r, _ := newDiskRig(t)
	release := r.holdTasks()
	r.before("CreateDisk_Task", func() {
		r.before("RetrievePropertiesEx", func() {
			r.before("Login", release)
			r.Server.Restart()
		})
	})
	calls := r.Calls(func() { r.CreateVolume(claim("data", nil)) })
	r.Equal("logins", len(calls.Of("Login")), 2)
	r.Equal("writes", calls.Writes().Operations(), []string{"CreateDisk_Task"})
	r.Equal("disks", r.Resources(), []string{"shared-vmfs/data"})
}

func TestCreationThatOutlastsItsCallerIsNotRepeated(t *testing.T) {
	for _, end := range []string{"the caller gives up", "the reply is lost", "the process restarts"} {
		t.Run(end, func(t *testing.T) {
			r, _ := newDiskRig(t)
			r.WithDisks(func(d *vcsim.Disks) { d.CatalogLags = true })
			release := r.holdTasks()
			ctx, giveUp := context.WithCancel(t.Context())
			defer giveUp()
			if end == "the reply is lost" {
				r.Rig.Kit.Inject(sim.Always(sim.LostReply, "CreateDisk_Task"))
			} else {
				r.before("CreateDisk_Task", func() { r.before("RetrievePropertiesEx", giveUp) })
			}
			_, err := r.Volumes().Create(ctx, claim("data", nil))
			simtest.Fails(t, err, "data")
			if end == "the process restarts" {
				r.Rig.Restart()
			}
			r.later()
			_, err = r.Volumes().Driver().PlanVolume(t.Context(), driver.VolumeRequest{Name: "data", Size: driver.GiB})
			simtest.Fails(t, err, "may be making it", driver.ErrBusy.Error())
			release()
			r.CreateVolume(claim("data", nil))
			r.Equal("creations", len(r.Rig.Kit.Calls().Of("CreateDisk_Task")), 1)
			r.Equal("disks", r.Resources(), []string{"shared-vmfs/data"})
		})
	}
}

func TestDiskIsNeverCalledDeletedWhileItMayExist(t *testing.T) {
	r, _ := newDiskRig(t)
	id := r.CreateVolume(claim("data", nil)).ID
	setAccessible := func(to bool) {
		r.EditDatastore(vcsim.VMFSDatastore, func(s *types.DatastoreSummary) { s.Accessible = to })
	}
	setAccessible(false)
	simtest.Fails(t, r.Volumes().Delete(r.Context(), id), "InaccessibleDatastore")
	setAccessible(true)
	r.WithDisks(func(d *vcsim.Disks) { d.ByID[id].Unindexed = true })
	r.Must(r.Volumes().Delete(r.Context(), id))
	r.Equal("disks", r.Resources(), []string(nil))
}

func TestWithOneOfTwoVCentersDownTheOthersDisksStillMove(t *testing.T) {
	other := startVCenter(t)
	r, m := newDiskRig(t, other.Section("b"))
	volume := r.CreateVolume(claim("data", nil))
	elsewhere := rig{Server: other}.addDisks(1)[0]
	other.Kit().Inject(sim.Always(sim.Failed))
	r.Attach(volume, m)
	r.Must(r.Volumes().Detach(r.Context(), volume.ID, m.VolumeNodeID))
	simtest.Fails(t, r.Volumes().Delete(r.Context(), elsewhere.ID), "vCenter b")
	r.createFails(claim("more", nil), "vCenter b")
}

func TestSixtiethVolumeIsExhaustionWithNoFifthController(t *testing.T) {
	r, m := newDiskRig(t)
	host, err := r.Harness.OpenHost(r.Context(), m, "")
	r.Must(err)
	local, err := host.LocalNode(r.Context(), m.NodeName)
	r.Must(err)
	r.Equal("limit", local.MostVolumes, 59)

	all := r.addDisks(60)
	for _, plugged := range []int{6, 14, 58} { // before unit 7, a new controller and the last slot
		r.Plug(m, all[:plugged]...)
		r.Rig.Restart()
		r.Must(r.tryAttach(all[plugged].ID, m))
	}
	r.Equal("devices", len(r.Devices(m)), 60)
	calls := r.Calls(func() { simtest.Fails(t, r.tryAttach(all[59].ID, m), driver.ErrExhausted.Error()) })
	r.Equal("writes", calls.Writes().Operations(), []string(nil))
}

func TestDetachSparesADiskThatHasJustTakenItsSlot(t *testing.T) {
	r, m := newDiskRig(t)
	both := r.addDisks(2)
	r.Plug(m, both[0])
	r.before("ReconfigVM_Task", func() { r.Plug(m, both[1]) })
	r.Must(r.Volumes().Detach(r.Context(), both[0].ID, m.VolumeNodeID))
	r.Equal("devices", len(r.Devices(m)), 2)
}

func TestInaccessibleVMStillHoldsItsDisks(t *testing.T) {
	r, m := newDiskRig(t)
	volume := r.CreateVolume(claim("data", nil))
	r.Attach(volume, m)
	r.Edit(m.ProviderID, func(vm *vcsim.VM) { vm.Inaccessible = true })
	for range 2 {
		simtest.Fails(t, r.Volumes().Delete(r.Context(), volume.ID), volumes.ErrInUse.Error(), m.VolumeNodeID)
		r.EndSessions()
	}
}

func TestAttachOutOfTheDatastoresReachIsRefused(t *testing.T) {
	r := newRig(t)
	r.Join(r.Launch())
	simtest.Fails(t, r.tryAttach(r.CreateVolume(claim("data", nil)).ID, r.Launch()), "cannot write to its datastore, "+vcsim.ClusterDatastore)
}

func TestDetachedDiskGrows(t *testing.T) {
	r, _ := newDiskRig(t)
	id := r.CreateVolume(claim("data", class{"diskformat": "zeroedthick"})).ID
	_, err := r.Volumes().Expand(r.Context(), id, volumes.Range{Least: 20 * driver.GiB})
	r.Must(err)
	r.Equal("size", r.disk(id).MiB, int64(20<<10))
	_, err = r.Volumes().Expand(r.Context(), id, volumes.Range{Least: 900 * driver.GiB})
	simtest.Fails(t, err, "NoDiskSpace", driver.ErrExhausted.Error())
}

func TestNodeNeedsNoConfigButOnlyTakesAVMwareSerial(t *testing.T) {
	_, err := openHosts(t.Context(), config.File{}, driver.Env{})
	host := diskHost{serialFile: filepath.Join(t.TempDir(), "serial")}
	if err := errors.Join(err, os.WriteFile(host.serialFile, []byte("4210ab01-a1b2-c3d4-8000-000000000001\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	_, err = host.LocalNode(t.Context(), "node-1")
	simtest.Fails(t, err, host.serialFile, "VMware VM")
}

func TestNodeFindsNoDiskWithoutAWholeUUID(t *testing.T) {
	for _, device := range []string{"", "6000c29a"} {
		_, err := new(diskHost).Locate(t.Context(), driver.VolumeRef{Device: device})
		simtest.Fails(t, err, "diskUUID")
	}
}

func TestOnlyVolumesMakeTheWatchReadHardware(t *testing.T) {
	r, m := newDiskRig(t)
	disksSeen := func() int {
		return len(r.Provider.Driver().(*cloud).remembered().withUUID(biosUUID(m.VolumeNodeID).canonical())[0].hardware.disks)
	}
	r.Metadata(nodeOf(m))
	r.Equal("disks that a manager sees", disksSeen(), 0)
	r.Attach(r.CreateVolume(claim("data", nil)), m)
	r.Equal("disks that the CSI driver sees", disksSeen(), 2)
}

func TestVerifyingAThousandAttachmentsCostsPages(t *testing.T) {
	r := newRig(t)
	for range 20 {
		r.Plug(r.Launch(), r.addDisks(50)...)
	}
	plugin := csitest.Start(t, r.Harness, "")
	verify := func() { r.Equal("attachments", plugin.CountPublished(t), 1000) }
	first := r.Calls(verify).Operations()
	r.Equal(fmt.Sprint("the first time, with the login and the inventory: ", first), len(first), 10)
	r.Equal("calls after that", strings.Join(r.Calls(verify).Operations(), " "), "WaitForUpdatesEx VslmListVStorageObjectForSpec VslmListVStorageObjectForSpec")
}
