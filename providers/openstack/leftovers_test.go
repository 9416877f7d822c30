package openstack

import (
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	ossim "github.com/cloudkeel/cloudkeel/internal/sim/openstack"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

func TestARouteWithoutItsPairIsLeftForCreateRouteToFinish(t *testing.T) {
	r := newRig(t)
	node := r.Nodes[0]
	node.Spec.PodCIDR = "100.64.0.0/24"
	r.Cluster.PutNode(node)
	heal := r.Kit.Inject(sim.Always(sim.Failed, "PUT /ports/{id}"))
	simtest.Fails(t, r.route(node, node.Spec.PodCIDR))
	heal()
	r.Restart()
	r.Equal("unfinished routes listed", len(r.listRoutes()), 0)

	r.Must(r.route(node, node.Spec.PodCIDR))
	r.Restart()
	r.Equal("finished routes listed", len(r.listRoutes()), 1)
	r.Equal("calls of a later listing", r.Calls(func() { r.listRoutes() }).Operations(), []string{"GET /routers/{id}"})
}

func TestOnlyTheServicesOwnPoolGoesAfterItsListenerIsDeletedByHand(t *testing.T) {
	for name, wantPools := range map[string]int{"pool_0_kube_service_kubernetes_default_web": 1, "pool_0_an_admins": 2} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			service := r.Ensure(sim.Service("web"))
			r.sim.With(func(s *ossim.State) { s.Listeners, s.Pools[0].Name = nil, name })
			r.Settled(r.Ensure(service))
			r.Equal("pools", len(r.cloud().Pools), wantPools)
		})
	}
}
