package gce

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/api/compute/v1"

	"github.com/cloudkeel/cloudkeel/internal/csi/csitest"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	gcesim "github.com/cloudkeel/cloudkeel/internal/sim/gce"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

type class = map[string]string

var (
	regionalClass = class{"replication-type": "regional-pd"}
	diskVariants  = []drivertest.VolumeVariant{{Name: "Zonal"}, {Name: "Regional", Parameters: regionalClass, Zones: gcesim.Zones}}
)

// claim asks for 10 GiB, best in the zone of the first VM.
func claim(name string, parameters class) volumes.Request {
	return volumes.Request{Name: name, Size: volumes.Range{Least: 10 * driver.GiB}, Zones: gcesim.Zones, Parameters: parameters}
}

func (r rig) disk(id string) (disk *compute.Disk) {
	r.cloud.With(func(s *gcesim.State) { disk = s.Disks[id] })
	return disk
}

func (r rig) launchIn(zone string) drivertest.Machine {
	return r.cloud.LaunchWith(func(vm *compute.Instance) { vm.Zone = zone })
}

func (r rig) devicesOf(m drivertest.Machine, ref driver.VolumeRef) []string {
	r.Helper()
	source, err := diskHost{}.Locate(r.Context(), ref)
	r.Must(err)
	return slicesx.Map(slicesx.Where(r.cloud.Devices(m), source.Disk.Matches), func(d driver.BlockDevice) string { return d.Name })
}

// The suite allows only its node's zone, which is too few for a regional disk.
func TestCSISanity(t *testing.T) {
	csitest.Sanity(t, func(t *testing.T) csitest.Harness {
		_, harness := startSimulator(t)
		return harness
	}, diskVariants[0])
}

func TestParameterAnnotationReference(t *testing.T) {
	simtest.Reference(t, "../../docs/providers/gce.md", "parameters", diskParameters)
}

func FuzzVolumeHandle(f *testing.F) {
	c := &cloud{placement: placement{project: gcesim.Project, region: gcesim.Region}, cfg: Global{ProjectID: gcesim.ProjectNumber}}
	simtest.FuzzProviderID(f, disks{c}.ParseVolumeID, "projects/sim-project/zones/us-central1-a/disks/pvc-1",
		"projects/UNSPECIFIED/regions/UNSPECIFIED/disks/d", "projects/"+gcesim.ProjectNumber+"/zones/UNSPECIFIED/disks/zones")
}

func TestRegionalDiskIsCreatedInTwoZonesAttachedInEitherResizedAndDeleted(t *testing.T) {
	r := newRig(t)
	volume := r.CreateVolume(claim("data", regionalClass))
	r.Equal("handle", volume.ID, "projects/sim-project/regions/us-central1/disks/data")
	r.Equal("zones", volume.Zones, gcesim.Zones[:2])
	for _, zone := range volume.Zones {
		m := r.launchIn(zone)
		r.Equal("device name", r.Attach(volume, m).Device, "data_regional")
		r.Equal("devices under upstream's attachment", len(r.devicesOf(m, driver.VolumeRef{ID: volume.ID})), 1)
		r.Must(r.Volumes().Detach(r.Context(), volume.ID, m.VolumeNodeID))
	}
	_, err := r.Volumes().Attach(r.Context(), volume.ID, r.launchIn(gcesim.Zones[2]).VolumeNodeID, volumes.Use{})
	simtest.Fails(t, err, "it is in zone us-central1-a and us-central1-b")
	_, err = r.Volumes().Expand(r.Context(), volume.ID, volumes.Range{Least: 20 * driver.GiB})
	r.Must(err)
	r.Equal("size", r.disk(volume.ID).SizeGb, int64(20))
	r.Must(r.Volumes().Delete(r.Context(), volume.ID))
	r.Equal("left", r.made(), []string(nil))
}

func TestRegionalDiskNeedsTwoAllowedZones(t *testing.T) {
	r := newRig(t)
	req := claim("data", class{"type": alwaysRegionalType})
	req.Zones = []string{gcesim.Zones[1], "europe-west1-b"}
	_, err := r.Volumes().Create(r.Context(), req)
	simtest.Fails(t, err, "two zones of one region", driver.ErrInvalid.Error())
	req.Zones = nil
	zones := r.CreateVolume(req).Zones
	r.Equal("with no zones given, the local one and another", len(zones) == 2 && zones[0] == gcesim.Zones[0], true)
}

func TestCreatingADiskThatExistsReusesItInBothErrorShapes(t *testing.T) {
	for _, inOperation := range []bool{false, true} {
		r := newRig(t)
		first := r.CreateVolume(claim("data", nil))
		disk := r.disk(first.ID)
		r.cloud.With(func(s *gcesim.State) { s.ErrorsInOperations, s.Disks = inOperation, gcesim.Table[compute.Disk]{} })
		r.Kit.Inject(func(call sim.Call) sim.Fault { // it appears between the look and the insert
			if call.Write {
				r.cloud.With(func(s *gcesim.State) { s.Disks[first.ID] = disk })
			}
			return sim.None
		})
		r.Equal("writes", r.writes(func() { r.Equal("volume", r.CreateVolume(claim("data", nil)), first) }), []string{"disks.insert"})
	}
}

func TestDiskOfTheSameNameThatDiffersIsAConflict(t *testing.T) {
	r := newRig(t)
	first := r.CreateVolume(claim("data", nil))
	elsewhere, larger, reordered := claim("data", nil), claim("data", nil), claim("data", nil)
	elsewhere.Zones, larger.Size.Least, reordered.Zones = gcesim.Zones[1:], 11*driver.GiB, []string{gcesim.Zones[2], gcesim.Zones[0]}
	r.Equal("writes", r.writes(func() {
		for want, req := range map[string]volumes.Request{
			"is in zone us-central1-a": elsewhere, "has 10Gi": larger, "is of type pd-standard": claim("data", class{"type": "pd-ssd"}),
			"is zonal": claim("data", regionalClass), "has the key": claim("data", class{"disk-encryption-kms-key": gcesim.Key}),
		} {
			_, err := r.Volumes().Create(r.Context(), req)
			simtest.Fails(t, err, want, volumes.ErrConflict.Error())
		}
		r.Equal("with another zone preferred", r.CreateVolume(reordered), first)
	}), []string(nil))
}

func TestLostRepliesMakeOneDisk(t *testing.T) {
	r := newRig(t)
	restore := r.Kit.Inject(sim.Always(sim.LostReply, "disks.insert"))
	_, err := r.Volumes().Create(r.Context(), claim("data", nil))
	simtest.Fails(t, err, "data")
	restore()
	r.Restart()
	r.CreateVolume(claim("data", class{"zone": gcesim.Zones[0]}))
	r.Equal("made", r.made(), []string{"zones/us-central1-a/disks/data"})
}

func TestDiskReportsItsZoneAndDeletingAMissingOneSucceeds(t *testing.T) {
	r := newRig(t)
	volume := r.CreateVolume(claim("data", class{"zone": gcesim.Zones[2]}))
	r.Equal("volume", volume.Volume, driver.Volume{
		ID: "projects/sim-project/zones/us-central1-c/disks/data", Size: 10 * driver.GiB, State: driver.VolumeReady, Zones: gcesim.Zones[2:],
	})
	r.Kit.Inject(func(call sim.Call) sim.Fault { // it goes between the look and the deletion
		if call.Write {
			r.cloud.With(func(s *gcesim.State) { clear(s.Disks) })
		}
		return sim.None
	})
	r.Must(r.Volumes().Delete(r.Context(), volume.ID))
	r.Must(r.Volumes().Delete(r.Context(), volume.ID))
}

func TestOneReadOfAVMGivesItsDisksAndADiskLostWithItsVMShowsAsDetached(t *testing.T) {
	r := newRig(t)
	m, volume := r.cloud.Launch(), r.CreateVolume(claim("data", nil))
	r.Attach(volume, m)
	holders := func() int {
		read, err := r.Volumes().Get(r.Context(), volume.ID)
		r.Must(err)
		return len(read.Attachments)
	}
	r.Equal("calls", r.Calls(func() { r.Equal("holders", holders(), 1) }).Operations(), []string{"disks.get", "instances.get"})

	restore := r.Kit.Inject(sim.Always(sim.Denied, "instances.get"))
	simtest.Fails(t, r.Volumes().Detach(r.Context(), volume.ID, m.VolumeNodeID), "compute.instances.get")
	restore()

	r.cloud.With(func(s *gcesim.State) { delete(s.Instances, m.VolumeNodeID) }) // the disk still names it
	r.Equal("holders after the VM's loss", holders(), 0)
	r.cloud.LaunchWith(func(vm *compute.Instance) { vm.Name, vm.Zone = m.NodeName, gcesim.Zones[0] })
	r.Equal("holders once a new VM has the name", holders(), 0)
}

func TestMigratedHandlesFindTheirDisks(t *testing.T) {
	r := newRig(t)
	m := r.launchIn(gcesim.Zones[1])
	for handle, parameters := range map[string]class{
		"projects/UNSPECIFIED/zones/UNSPECIFIED/disks/data":   {"zone": gcesim.Zones[1]},
		"projects/UNSPECIFIED/zones/us-central1-b/disks/data": {"zone": gcesim.Zones[1]},
		"projects/UNSPECIFIED/regions/UNSPECIFIED/disks/data": regionalClass,
	} {
		volume := r.CreateVolume(claim("data", parameters))
		volume.ID = handle
		r.Equal("devices", r.devicesOf(m, driver.VolumeRef{ID: handle, Device: r.Attach(volume, m).Device}), []string{"nvme0n2"})
		r.Must(r.Volumes().Detach(r.Context(), handle, m.VolumeNodeID))
		r.Must(r.Volumes().Delete(r.Context(), handle))
		r.Equal("left", r.made(), []string(nil))
	}
}

func TestDiskThatMayBeElsewhereIsNeverCalledDeleted(t *testing.T) {
	const anywhere = "projects/UNSPECIFIED/zones/UNSPECIFIED/disks/data"
	r := newRig(t)
	err := r.Volumes().Delete(r.Context(), "projects/sim-project/zones/multi-zone/disks/data")
	r.Equal("unmanaged", errors.Is(err, driver.ErrUnmanaged) && !errors.Is(err, volumes.ErrMalformedID), true)

	twin := *r.disk(r.CreateVolume(claim("data", class{"zone": gcesim.Zones[1]})).ID)
	twin.SelfLink = strings.Replace(twin.SelfLink, gcesim.Zones[1], gcesim.Zones[2], 1)
	r.cloud.With(func(s *gcesim.State) { s.Disks[linkOf(twin.SelfLink).String()] = &twin })
	simtest.Fails(t, r.Volumes().Delete(r.Context(), anywhere), "both")

	r.Kit.Inject(sim.Always(sim.Denied, "zones.list"))
	r.Restart()
	simtest.Fails(t, r.Volumes().Delete(r.Context(), anywhere), "compute.zones.list")
	r.Equal("disks", len(r.made()), 2)
}

func TestDiskOfAnotherProjectOrRegionIsServed(t *testing.T) {
	r := newRig(t)
	for _, id := range []string{"projects/sim-host/zones/us-central1-a/disks/data", "projects/sim-project/zones/europe-west1-b/disks/data"} {
		r.cloud.With(func(s *gcesim.State) {
			s.Disks[id] = &compute.Disk{SelfLink: "https://www.googleapis.com/compute/v1/" + id, Status: "READY"}
		})
		r.Must(r.Volumes().Delete(r.Context(), id))
		r.Equal("left", r.made(), []string(nil))
	}
}

func TestDiskAttachedUnderAnotherNameIsFoundAndDetachedByThatName(t *testing.T) {
	r := newRig(t)
	m, volume := r.cloud.Launch(), r.CreateVolume(claim("data", regionalClass))
	r.Attach(volume, m)
	r.cloud.With(func(s *gcesim.State) { s.Instances[m.VolumeNodeID].Disks[1].DeviceName = "data" }) // as the in-tree plugin did
	r.Equal("devices", r.devicesOf(m, driver.VolumeRef{ID: volume.ID, Device: r.Attach(volume, m).Device}), []string{"sdb"})
	r.Must(r.Volumes().Detach(r.Context(), volume.ID, m.VolumeNodeID))
	r.Equal("devices left", len(r.cloud.Devices(m)), 1)
}

func TestBootDiskIsNeverAVolume(t *testing.T) {
	r := newRig(t)
	m := r.cloud.Launch()
	id := strings.Replace(m.VolumeNodeID, "/instances/", "/disks/", 1)
	r.cloud.With(func(s *gcesim.State) {
		vm := s.Instances[m.VolumeNodeID]
		s.Disks[id] = &compute.Disk{SelfLink: vm.Disks[0].Source, Zone: vm.Zone, Status: "READY", Users: []string{vm.SelfLink}}
	})
	_, err := r.Volumes().Attach(r.Context(), id, m.VolumeNodeID, volumes.Use{})
	simtest.Fails(t, err, "boot disk")
	simtest.Fails(t, r.Volumes().Detach(r.Context(), id, m.VolumeNodeID), "boot disk")

	_, err = r.Volumes().Attach(r.Context(), r.CreateVolume(claim("persistent-disk-0", nil)).ID, m.VolumeNodeID, volumes.Use{})
	simtest.Fails(t, err, "duplicate device name")
}

func TestOnlyAPersistentDiskWithTheWholeNameMatches(t *testing.T) {
	for _, device := range []driver.BlockDevice{
		{Model: "PersistentDisk", Serials: []string{"data-1"}},
		{Model: "EphemeralDisk", Serials: []string{"data"}},
		{Model: "nvme_card-pd", Serials: []string{"data"}},
		{Model: "nvme_card-pd", VendorData: `{"device_name":"data`},
		{Model: "nvme_card-pd", VendorData: `{"device_name":"data_regional"}`},
	} {
		if hasDeviceName(device, "data") {
			t.Errorf("%+v matches", device)
		}
	}
	_, err := diskHost{}.Locate(t.Context(), driver.VolumeRef{ID: "projects/p/zones/a-b-c/disks/data", Attributes: class{"data-cache-size": "1"}})
	simtest.Fails(t, err, "data-cache-size")
}

func TestManyNodesReadADiskThatNoneWrites(t *testing.T) {
	r := newRig(t)
	volume := r.CreateVolume(claim("data", nil))
	attach := func(readOnly bool) error {
		_, err := r.Volumes().Attach(r.Context(), volume.ID, r.launchIn(gcesim.Zones[0]).VolumeNodeID, volumes.Use{Shared: true, ReadOnly: readOnly})
		return err
	}
	r.Must(attach(true))
	r.Must(attach(true))
	simtest.Fails(t, attach(false), volumes.ErrInUse.Error())
	r.Equal("users", len(r.disk(volume.ID).Users), 2)
}

func TestParametersShapeTheDisk(t *testing.T) {
	r := newRig(t)
	req := claim("pvc-1", class{
		"Type": "Hyperdisk-Balanced", "labels": "team=shop, tier=", "disk-encryption-kms-key": gcesim.Key,
		"provisioned-iops-on-create": "5k", "provisioned-throughput-on-create": "250Mi",
		"csi.storage.k8s.io/pvc/name": "db", "csi.storage.k8s.io/pvc/namespace": "shop", "csi.storage.k8s.io/pv/name": "pvc-1",
	})
	volume := r.CreateVolume(req)
	disk := r.disk(volume.ID)
	r.Equal("disk", fmt.Sprintln(lastPart(disk.Type), disk.Labels, disk.ProvisionedIops, disk.ProvisionedThroughput, keyOf(disk)),
		"hyperdisk-balanced map[team:shop tier:] 5000 250 "+gcesim.Key+"\n")
	r.Equal("description", disk.Description, `{"kubernetes.io/created-for/pv/name":"pvc-1","kubernetes.io/created-for/pvc/name":"db",`+
		`"kubernetes.io/created-for/pvc/namespace":"shop","storage.gke.io/created-by":"pd.csi.storage.gke.io"}`)
	r.Equal("a repeat", r.CreateVolume(req), volume)
	r.Equal("a name that no disk can have", lastPart(r.CreateVolume(claim("A", nil)).ID), "csi-559aead08264d5795d3909718cdd05abd49572e8")
}

func TestBadParametersAreRefusedByName(t *testing.T) {
	r := newRig(t)
	for want, parameters := range map[string]class{
		"availability-class":         {"availability-class": "regional-hard-failover"},
		"replication-type":           {"replication-type": "global"},
		"provisioned-iops-on-create": {"provisioned-iops-on-create": "-1"},
		"name of a disk type":        {"type": "../images/x"},
		"pd-gold":                    {"type": "pd-gold"},
		"resource.labels":            {"labels": "Team=x"},
		"disk type pd-standard":      {"provisioned-iops-on-create": "3000"},
	} {
		_, err := r.Volumes().Create(r.Context(), claim("data", parameters))
		simtest.Fails(t, err, want, driver.ErrInvalid.Error())
	}
	r.Equal("made", r.made(), []string(nil))
}

func TestSpentQuotaAndFullVMAreExhaustionInBothErrorShapes(t *testing.T) {
	for _, inOperation := range []bool{false, true} {
		r := newRig(t)
		r.cloud.With(func(s *gcesim.State) { s.ErrorsInOperations = inOperation })
		volume := r.CreateVolume(volumes.Request{Name: "first", Size: volumes.Range{Least: 60 << 40}})
		_, err := r.Volumes().Create(r.Context(), volumes.Request{Name: "second", Size: volumes.Range{Least: 60 << 40}})
		simtest.Fails(t, err, "DISKS_TOTAL_GB", driver.ErrExhausted.Error())
		full := r.cloud.LaunchWith(func(vm *compute.Instance) {
			for i := range mostDisks("e2-standard-4") {
				vm.Disks = append(vm.Disks, &compute.AttachedDisk{DeviceName: fmt.Sprint("other-", i)})
			}
		})
		_, err = r.Volumes().Attach(r.Context(), volume.ID, full.VolumeNodeID, volumes.Use{})
		simtest.Fails(t, err, "maximum_persistent_disks", driver.ErrExhausted.Error())
	}
}

func TestNodeNeedsOnlyMetadataAndKnowsItsLimit(t *testing.T) {
	r := newRig(t)
	m := r.launchIn(gcesim.Zones[2])
	host, err := r.Harness.OpenHost(r.Context(), m, "")
	r.Must(err)
	local, err := host.LocalNode(r.Context(), m.NodeName)
	r.Must(err)
	r.Equal("node", local, driver.LocalNode{
		ID: "projects/sim-project/zones/us-central1-c/instances/worker-1", Topology: class{"topology.gke.io/zone": "us-central1-c"}, MostVolumes: 127,
	})
	r.Equal("calls", len(r.Kit.Calls()), 0)
	for machineType, want := range map[string]int{
		"e2-medium": 15, "c4d-standard-2": 3, "c4-standard-2": 7, "c4-highmem-48-lssd": 63, "c4-standard-192": 127,
		"n4-custom-8-16384": 15, "n4-standard-80": 31, "c3-highcpu-192-metal": 15, "custom-2-4096": 127,
	} {
		r.Equal(machineType, mostDisks(machineType), want)
	}
}

func TestVerifyingAThousandAttachmentsCostsPages(t *testing.T) {
	r := newRig(t)
	r.cloud.With(func(s *gcesim.State) {
		for i := range 1000 {
			zone := "https://www.googleapis.com/compute/v1/projects/sim-project/zones/" + gcesim.Zones[i%3]
			disk := &compute.Disk{SelfLink: fmt.Sprint(zone, "/disks/pvc-", i), Zone: zone, Status: "READY", Users: []string{fmt.Sprint(zone, "/instances/worker-", i/20)}}
			s.Disks[linkOf(disk.SelfLink).String()] = disk
		}
	})
	plugin := csitest.Start(t, r.Harness, "")
	calls := r.Calls(func() { r.Equal("attachments", plugin.CountPublished(t), 1000) })
	r.Equal("calls", calls.Operations(), []string{"zones.list", "disks.list", "disks.list", "disks.list", "disks.list"})
}
