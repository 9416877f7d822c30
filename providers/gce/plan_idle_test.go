package gce

import (
	"slices"
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	gcesim "github.com/cloudkeel/cloudkeel/internal/sim/gce"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

func TestASharedPartGoesThoughItsLastUserWasInterruptedInLeaving(t *testing.T) {
	for deletion, before := range map[string][]edit{
		"httpHealthChecks.delete": nil,
		"healthChecks.delete":     {gcesim.Internal},
		"backendServices.delete":  {gcesim.Internal, gcesim.SharedBackend},
	} {
		t.Run(deletion, func(t *testing.T) {
			r := newRig(t).withNodes(1)
			clean := r.Ensure(sim.Service("clean", append(slices.Clone(before), sim.LocalTraffic)...))
			want := len(r.cloud.Resources())
			r.Delete(clean)
			r.Cluster.DeleteService(clean)

			service := r.Ensure(sim.Service("web", before...))
			heal := r.Kit.Inject(sim.Always(sim.Failed, deletion))
			service, err := r.TryEnsure(service, sim.LocalTraffic)
			simtest.Fails(t, err, unlessInUse)
			heal()
			r.Settled(r.Ensure(service))
			r.Equal("number of resources", len(r.cloud.Resources()), want)
		})
	}
}
