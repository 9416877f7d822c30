package vsphere

import (
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	vcsim "github.com/cloudkeel/cloudkeel/internal/sim/vsphere"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

func (r rig) placement(m drivertest.Machine) string {
	r.Helper()
	metadata := r.Metadata(nodeOf(m))
	return metadata.Region + "/" + metadata.Zone
}

func on(host, pool, folder string) func(*vcsim.VM) {
	return func(vm *vcsim.VM) { vm.Host, vm.Pool, vm.Folder = host, pool, folder }
}

func TestZonesComeFromTheHostThenThePoolThenTheFolder(t *testing.T) {
	r := newRig(t, tagZones)
	r.Equal("by host", r.placement(add(r.Server, 1, "a", on(vcsim.PlainHost, vcsim.Pool, vcsim.Folder))), "region-0/zone-cluster")
	r.Equal("by pool", r.placement(add(r.Server, 2, "b", on(vcsim.StandaloneHost, vcsim.Pool, vcsim.Folder))), "region-0/zone-pool")
	r.Equal("by folder", r.placement(add(r.Server, 3, "c", on(vcsim.StandaloneHost, "", vcsim.Folder))), "region-0/zone-folder")
}

func TestAHigherTagOverwritesALowerOneUntilBothAreKnown(t *testing.T) {
	r := newRig(t, tagZones)
	m := add(r.Server, 1, "w1", on(vcsim.ClusterHost, "", ""))
	r.Equal("with the region on the datacenter", r.placement(m), "region-0/zone-cluster")
	r.Must(r.Tag(vcsim.ClusterHost, vcsim.RegionCategory, "region-host"))
	r.Clock.Step(tagMaxAge)
	r.Equal("with both on the host", r.placement(m), "region-host/zone-host")
}

func TestChainsAreNotMixedAndAnUntaggedNodeWaitsForItsTags(t *testing.T) {
	r := newRig(t, tagZones)
	m := add(r.Server, 1, "w1", on(vcsim.OtherHost, vcsim.Pool, ""))
	r.Equal("by the pool alone", r.placement(m), "region-0/zone-pool")

	m = add(r.Server, 2, "w2", inOtherDatacenter)
	r.Must(r.Tag(vcsim.OtherHost, vcsim.ZoneCategory, "zone-new"))
	r.Clock.Step(secondLookAge)
	r.metadataFails(nodeOf(m), "display-2", vcsim.ZoneCategory, vcsim.RegionCategory)
	r.Must(r.Tag(vcsim.OtherDatacenter, vcsim.RegionCategory, "region-new"))
	r.Clock.Step(secondLookAge)
	r.Equal("once tagged", r.placement(m), "region-new/zone-new")
}

func TestAMisnamedCategoryIsNamed(t *testing.T) {
	r := newRig(t, "[Labels]", "zone = K8S-ZONE", "region = "+vcsim.RegionCategory)
	r.metadataFails(nodeOf(r.Launch()), `no tag category "K8S-ZONE"`)
}

func TestWithoutBothCategoriesThereIsNoZoneAndNoRESTLogin(t *testing.T) {
	r := newRig(t, "[Labels]", "zone = "+vcsim.ZoneCategory)
	r.Equal("placement", r.placement(r.Launch()), "/")
	r.Equal("REST logins", len(r.Rig.Kit.Calls().Of("POST session")), 0)
}

func TestTheComputeClusterIsTheZoneOnRequest(t *testing.T) {
	r := newRig(t, "[Labels]", "cluster-as-zone = true")
	r.Equal("in a cluster", r.placement(add(r.Server, 1, "w1")), "/"+vcsim.Cluster)
	r.Equal("on a standalone host", r.placement(add(r.Server, 2, "w2", on(vcsim.StandaloneHost, "", ""))), "/")
}

func TestATagFailureHoldsUpOnlyNewNodes(t *testing.T) {
	r := newRig(t, tagZones)
	m := r.Launch()
	r.Rig.Kit.Inject(sim.Always(sim.Failed, "POST session"))
	r.metadataFails(nodeOf(m), "reading tags", "502")
	zones, _ := r.Provider.Zones()
	_, err := zones.GetZoneByProviderID(r.Context(), m.ProviderID)
	simtest.Fails(t, err, "reading tags")

	node := r.Join(m)
	r.Equal("addresses of an old Node", len(r.Metadata(node).NodeAddresses), 3)
	r.Equal("attempts to log in", len(r.Rig.Kit.Calls().Of("POST session")), 1)
	r.Equal("fate", r.fate(node), "exists")
}
