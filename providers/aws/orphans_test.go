package aws

import (
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	awssim "github.com/cloudkeel/cloudkeel/internal/sim/aws"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

func TestOperatingWhatUpstreamBuilt(t *testing.T) { simtest.ReplayOperating(t, Name) }

func TestOrphansAreProvenByTheirTags(t *testing.T) {
	r := newRig(t, 1)
	r.Abandon(r.Ensure(sim.Service("classic")))
	r.Abandon(r.Ensure(sim.Service("network", asNLB)))
	classic, network := string(classicKind), string(networkKind)
	r.Equal("orphans", r.Verdicts(), []string{classic + ": proven", network + ": proven"})

	// Only the Classic has a group of its own, whose tags can still be read.
	r.Kit.Inject(awssim.UpstreamPolicy)
	r.Equal("orphans under upstream's policy", r.Verdicts(), []string{classic + ": proven", network + ": it bears no cluster's mark"})
}

func TestAnotherClustersLoadBalancersAreNoOrphans(t *testing.T) {
	r := newRig(t, 1, "NLBSecurityGroupMode = Managed")
	r.Abandon(r.Ensure(sim.Service("classic")))
	r.Abandon(r.Ensure(sim.Service("network", asNLB)))
	r.Harness.Config += "\nKubernetesClusterID = neighbour\n"
	r.Equal("orphans", r.Verdicts(), []string(nil))
}

func TestTheOrphanOfARecreatedServiceGoesAlone(t *testing.T) {
	r := newRig(t, 1, "NLBSecurityGroupMode = Managed", sharedProbes)
	nothingLeft := r.leavesNothing()
	r.Abandon(r.Ensure(sim.Service("web", asNLB)))
	web := r.Ensure(sim.Service("web", asNLB))
	r.DeleteOrphans()
	r.Settled(web)
	r.Delete(web)
	nothingLeft()
}

func TestTheLooseGroupsOfAHalfBuiltNLBAreOrphans(t *testing.T) {
	r := newRig(t, 1, "NLBSecurityGroupMode = Managed")
	nothingLeft := r.leavesNothing()
	web := r.Ensure(sim.Service("web", asNLB))
	// The load balancer goes, and its groups stay.
	allow := r.Kit.Inject(sim.Always(sim.Denied, "elbv2:DeleteTargetGroup"))
	simtest.Fails(t, r.TryDelete(web), "DeleteTargetGroup")
	allow()
	r.Equal("orphans while the Service lives", r.Verdicts(), []string(nil))

	r.Abandon(web)
	r.Equal("orphans", r.Verdicts(), []string{"security group: proven", "target group: proven"})
	r.DeleteOrphans()
	nothingLeft()
}

func TestAGroupThatAServiceAsksForKeepsItsFootprint(t *testing.T) {
	r := newRig(t, 1)
	r.Abandon(r.Ensure(sim.Service("old")))
	r.Cluster.PutService(sim.Service("new", awssim.Annotate("security-groups="+r.Orphans()[0].Parts[1].Name)))
	r.Equal("orphans", r.Verdicts(), []string(nil))
}
