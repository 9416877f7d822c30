package gce

import (
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	gcesim "github.com/cloudkeel/cloudkeel/internal/sim/gce"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

func TestOperatingWhatUpstreamBuilt(t *testing.T) { simtest.ReplayOperating(t, Name) }

func TestOrphansAreProvenByTheClusterID(t *testing.T) {
	r := newRig(t)
	r.Join(r.cloud.Launch())
	r.Abandon(r.Ensure(sim.Service("external")))
	r.Abandon(r.Ensure(sim.Service("local", sim.LocalTraffic)))
	r.Abandon(r.Ensure(sim.Service("internal", gcesim.Internal, sim.LocalTraffic)))
	r.Abandon(r.Ensure(sim.Service("shared", gcesim.Internal, gcesim.SharedBackend)))
	// An external load balancer with a health check of its own uses nothing that bears the ID.
	const proven, unmarked = "forwarding rule: proven", "forwarding rule: it bears no cluster's mark"
	r.Equal("orphans", r.Verdicts(), []string{unmarked, proven, proven, proven})

	r.setClusterID(map[string]string{uidKey: "fedcba9876543210"})
	r.Equal("orphans of another cluster", r.Verdicts(), []string{unmarked})
}

func TestACloneOfTheClusterProvesNoOrphan(t *testing.T) {
	r := newRig(t)
	theirs := r.Join(r.cloud.Launch())
	r.Abandon(r.Ensure(sim.Service("external")))
	r.Abandon(r.Ensure(sim.Service("internal", gcesim.Internal)))
	r.Cluster.DeleteNode(theirs)
	r.Join(r.cloud.Launch())
	doubt := "forwarding rule: it serves " + theirs.Spec.ProviderID + ", which is not a Node of this cluster"
	r.Equal("orphans", r.Verdicts(), []string{doubt, doubt})
}

func TestListingOrphansNamesEachMissingPermission(t *testing.T) {
	r := newRig(t)
	r.Kit.Inject(gcesim.UpstreamRole)
	_, err := r.Session(t.Context(), true).FindOrphans(t.Context())
	simtest.Fails(t, err, "compute.forwardingRules.list", "compute.firewalls.list")
}
