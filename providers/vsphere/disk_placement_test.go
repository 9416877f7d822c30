package vsphere

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/vmware/govmomi/vim25/types"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	vcsim "github.com/cloudkeel/cloudkeel/internal/sim/vsphere"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

// made creates a disk, and describes it.
func (r rig) made(parameters class) string {
	r.Helper()
	disk := r.disk(r.CreateVolume(claim(fmt.Sprint("data-", len(r.Resources())), parameters)).ID)
	return strings.TrimSpace(fmt.Sprintln(disk.Datastore, disk.Format, disk.PolicyID))
}

func TestPolicyNameInAnyKeyCasePutsTheDiskOnACompatibleDatastore(t *testing.T) {
	r, _ := newDiskRig(t)
	for _, key := range []string{"storagepolicyName", "STORAGEPOLICYNAME"} {
		r.Equal(key, r.made(class{key: "Gold"}), "shared-nfs thin id-of-Gold")
	}
	r.createFails(claim("data", class{"storagepolicyname": "gold"}), `there is no storage policy "gold"`, driver.ErrInvalid.Error())
}

func TestPolicyIDWorksInPlaceOfANameAndTheVolumeRecordsBoth(t *testing.T) {
	r, _ := newDiskRig(t)
	for name, parameters := range map[string]class{"by-id": {"storagePolicyID": "id-of-Gold"}, "by-name": gold} {
		volume := r.CreateVolume(claim(name, parameters))
		r.Equal("attributes", volume.Attributes, class{"type": "vSphere CNS Block Volume", "storagePolicyID": "id-of-Gold", "storagePolicyName": "Gold"})
		r.Equal("policy", r.disk(volume.ID).PolicyID, "id-of-Gold")
	}
	r.createFails(claim("by-id", class{"storagePolicyName": "Encryption"}), volumes.ErrConflict.Error(), "id-of-Gold")
}

func TestCompatibleDatastoreWithMostRoomIsChosen(t *testing.T) {
	r, _ := newDiskRig(t)
	r.Equal("of those that every Node reaches", r.made(nil), "shared-vmfs thin")
	r.Equal("of the compatible ones", r.made(gold), "shared-nfs thin id-of-Gold")
	r.EditDatastore(vcsim.VSANDatastore, func(s *types.DatastoreSummary) { s.FreeSpace = 250 * driver.GiB })
	r.Equal("once another has more", r.made(gold), "VSANDatastore thin id-of-Gold")
	r.EditDatastore(vcsim.VSANDatastore, func(s *types.DatastoreSummary) { s.MaintenanceMode = "enteringMaintenance" })
	r.Equal("while that is in maintenance", r.made(gold), "shared-nfs thin id-of-Gold")
}

func TestPolicyWithACompatibleDatastoreCreatesTheDiskThere(t *testing.T) {
	r, _ := newDiskRig(t)
	for key, value := range map[string]string{
		"datastore": "VSANDatastore", "datastore-migrationparam": "VSANDatastore", "datastoreurl": "ds:///vmfs/volumes/VSANDatastore",
	} {
		r.Equal(key, r.made(class{"storagepolicyname": "Gold", "csimigration": "true", key: value}), "VSANDatastore thin id-of-Gold")
	}
	r.createFails(claim("data-0", class{"datastore": vcsim.NFSDatastore}), volumes.ErrConflict.Error(), "is on datastore VSANDatastore")
}

func TestPolicyWithAnIncompatibleDatastoreCreatesNothingAndGivesTheReasons(t *testing.T) {
	r, _ := newDiskRig(t)
	r.createFails(claim("data", class{"storagepolicyname": "Gold", "datastore": vcsim.VMFSDatastore}),
		`shared-vmfs is not compatible with storage policy "Gold" (Datastore does not satisfy required properties.)`, driver.ErrInvalid.Error())
	r.createFails(claim("data", class{"storagepolicyname": "Platinum"}),
		"shared-vmfs is not compatible", "shared-nfs is not compatible", "VSANDatastore is not compatible", `cluster-only is out of reach of VM "VM 2"`)
	r.createFails(claim("data", class{"datastore": "missing"}), `there is no datastore "missing"`)
}

func TestPoliciesWorkOnVMFSAndNFSAsOnVSAN(t *testing.T) {
	r, m := newDiskRig(t)
	for name, want := range map[string]string{"IO control": vcsim.VMFSDatastore, "Encryption": vcsim.NFSDatastore, "RAID-5": vcsim.VSANDatastore} {
		volume := r.CreateVolume(claim(name, class{"storagepolicyname": name}))
		r.Attach(volume, m)
		disk := r.disk(volume.ID)
		r.Equal(name, []string{disk.Datastore, disk.PolicyID}, []string{want, vcsim.PolicyID(name)})
	}
}

func TestZeroedThickWithAPolicyIsLazilyZeroed(t *testing.T) {
	r, _ := newDiskRig(t)
	r.Equal("lazy", r.made(class{"diskformat": "zeroedthick", "storagepolicyname": "Gold"}), "shared-nfs lazyZeroedThick id-of-Gold")
	r.Equal("eager", r.made(class{"diskformat-migrationparam": "EagerZeroedThick"}), "shared-vmfs eagerZeroedThick")
	req := claim("large", class{"diskformat": "zeroedthick"})
	req.Size.Least = 500 * driver.GiB
	r.createFails(req, "shared-vmfs has only 296960 MiB free", driver.ErrExhausted.Error())
	r.createFails(claim("data", class{"diskformat": "sparse"}), "diskformat")
}

func TestInlineVSANCapabilitiesAreRefusedByName(t *testing.T) {
	r, _ := newDiskRig(t)
	for _, name := range strings.Fields("hostfailurestotolerate forceprovisioning cachereservation diskstripes objectspacereservation iopslimit") {
		for _, key := range []string{name, name + migrated} {
			r.createFails(claim("data", class{key: "1"}), "parameter "+key+"=", "not supported")
		}
	}
}

func inZones(name string, zones ...string) volumes.Request {
	req := claim(name, nil)
	req.Zones = zones
	return req
}

func TestDiskGoesToTheFirstZoneWithNodesAndReportsAllThatReachIt(t *testing.T) {
	r, _ := newDiskRig(t)
	for i, zone := range []string{"a", "b"} {
		r.Nodes[i].Labels = class{v1.LabelTopologyZone: zone, v1.LabelTopologyRegion: "r"}
		r.Cluster.PutNode(r.Nodes[i])
	}
	for want, req := range map[string]volumes.Request{
		"cluster-only [a] r": inZones("one", "empty", "a", "b"), "shared-vmfs [a b] r": inZones("two", "b", "a"), "shared-vmfs [b] r": inZones("three", "b"),
	} {
		volume := r.CreateVolume(req)
		r.Equal("placement", fmt.Sprintf("%s %s %s", r.disk(volume.ID).Datastore, volume.Zones, volume.Region), want)
		r.Equal("a repeat", r.CreateVolume(req), volume)
	}
	r.createFails(inZones("one", "b"), volumes.ErrConflict.Error())
	r.createFails(inZones("four", "empty"), "zone empty", driver.ErrExhausted.Error())
}

func TestWithNoNodesZonesComeFromTags(t *testing.T) {
	r := newRig(t, tagZones)
	r.Launch()
	r.Launch()
	volume := r.CreateVolume(inZones("data", "zone-pool", "zone-cluster"))
	r.Equal("placement", append(volume.Zones, volume.Region), []string{"zone-cluster", "zone-pool", "region-0"})
}

func TestNodeRepeatsItsZoneLabelsOnceItHasThem(t *testing.T) {
	r, m := newDiskRig(t)
	t.Setenv("VSPHERE_LABEL_ZONE", vcsim.ZoneCategory)
	t.Setenv("VSPHERE_LABEL_REGION", vcsim.RegionCategory)
	file, err := config.Read("node.conf", strings.NewReader(r.Enter(m)))
	r.Must(err)
	host, err := providers.OpenHost(r.Context(), Name, "", file)
	r.Must(err)
	host.(driver.Initializer).Initialize(r.Context(), driver.Cluster{Client: r.Cluster.Client})
	_, err = host.LocalNode(r.Context(), m.NodeName)
	simtest.Fails(t, err, "no label "+v1.LabelTopologyZone)

	r.Nodes[0].Labels = class{v1.LabelTopologyZone: "a", v1.LabelTopologyRegion: "r"}
	r.Cluster.PutNode(r.Nodes[0])
	local, err := host.LocalNode(r.Context(), m.NodeName)
	r.Must(err)
	r.Equal("topology", local.Topology, class{
		"topology.csi.vmware.com/zone": "a", "topology.csi.vmware.com/region": "r", v1.LabelOSStable: runtime.GOOS,
		"topology.csi.vmware.com/k8s-zone": "a", "topology.csi.vmware.com/k8s-region": "r",
	})
	r.Equal("calls to vCenter", len(r.Rig.Kit.Calls()), 0)
}
