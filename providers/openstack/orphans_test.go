package openstack

import (
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	ossim "github.com/cloudkeel/cloudkeel/internal/sim/openstack"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

const defaultName = `: its mark "kubernetes" is a default name, which other clusters have too`

func TestOperatingWhatUpstreamBuilt(t *testing.T) { simtest.ReplayOperating(t, Name) }

func TestOrphansAreProvenByTheClustersMark(t *testing.T) {
	r := newRig(t)
	r.Abandon(r.Ensure(sim.Service("web")))
	r.Equal("orphans", r.Verdicts(), []string{"load balancer: proven"})
	r.Equal("orphans of a cluster of the same name", newCluster(t, r.sim, r.Harness, "cluster-b").Verdicts(), []string(nil))
}

func TestAWrongClusterNameMakesNoOrphans(t *testing.T) {
	r := newRig(t, managedGroups)
	r.Ensure(sim.Service("web"))
	s := r.Session(t.Context(), true)
	s.ClusterName = "mistyped"
	found, err := s.FindOrphans(t.Context())
	r.Must(err)
	r.Equal("orphans", len(found.Orphans), 0)
}

func TestAnOrphanLeavesASharedLoadBalancerToItsOtherUser(t *testing.T) {
	for _, leaver := range []string{"owner", "guest"} {
		t.Run(leaver, func(t *testing.T) {
			r := newRig(t)
			owner := r.Ensure(sim.Service("owner"))
			guest := r.Ensure(sim.Service("guest", sim.Ports(443), ossim.Annotate("load-balancer-id="+owner.Annotations[annID.Name()])))
			gone, staying, verdict := owner, guest, "tag: proven"
			if leaver == "guest" {
				gone, staying, verdict = guest, owner, "tag"+defaultName
			}
			r.Abandon(gone)
			r.Equal("orphans", r.Verdicts(), []string{verdict})
			r.DeleteOrphans()
			r.Settled(staying)

			r.Abandon(staying)
			r.DeleteOrphans()
			r.Equal("resources", r.sim.Resources(), r.empty)
		})
	}
}

func TestALoadBalancerThatAServiceAsksForIsNoOrphan(t *testing.T) {
	r := newRig(t)
	old := r.Ensure(sim.Service("old"))
	r.Abandon(old)
	r.Cluster.PutService(sim.Service("new", ossim.Annotate("load-balancer-id="+old.Annotations[annID.Name()])))
	r.Equal("orphans", r.Verdicts(), []string(nil))
}

func TestAFloatingIPOutlivesItsOrphanWhileAServiceAsksForIt(t *testing.T) {
	r := newRig(t)
	old := r.Ensure(sim.Service("old"))
	r.Abandon(old)
	heir := r.Cluster.PutService(sim.Service("heir", ossim.At(old.Status.LoadBalancer.Ingress[0].IP)))
	r.DeleteOrphans()
	r.Equal("orphans", r.Verdicts(), []string(nil))

	r.Abandon(heir)
	r.Equal("orphans once nothing asks", r.Verdicts(), []string{"floating IP" + defaultName})
	r.DeleteOrphans()
	r.Equal("resources", r.sim.Resources(), r.empty)
}
