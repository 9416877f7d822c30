package openstack

import (
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	ossim "github.com/cloudkeel/cloudkeel/internal/sim/openstack"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

func TestOtherLoadBalancersAreSparedEvenIfFiltersAreIgnored(t *testing.T) {
	for _, ignored := range []bool{false, true} {
		r := newRig(t, noCascade, withMonitors, managedGroups)
		r.sim.With(func(s *ossim.State) { s.IgnoreFilters = ignored })
		r.Ensure(sim.Service("kept", sim.Ports(80, 443)))
		before := r.cloud()
		r.Delete(r.Ensure(r.Ensure(sim.Service("doomed")), sim.Ports(443)))
		after := r.cloud()
		r.Equal("what is left", []any{after.Balancers, after.Listeners, after.Pools, after.FloatingIPs, after.Groups},
			[]any{before.Balancers, before.Listeners, before.Pools, before.FloatingIPs, before.Groups})
	}
}

func TestWithoutCascadeChildrenGoFirst(t *testing.T) {
	r := newRig(t, noCascade, withMonitors)
	service := r.Ensure(sim.Service("web"))
	r.Equal("writes", r.writes(func() { r.Delete(service) }), []string{
		"DELETE /floatingips/{id}", "DELETE /healthmonitors/{id}", "DELETE /pools/{id}", "DELETE /listeners/{id}", "DELETE /loadbalancers/{id}",
	})
	r.expectEmpty()
}

func TestARemovedPortTakesItsPoolAndAFailureNamesIt(t *testing.T) {
	r := newRig(t)
	service := r.Ensure(sim.Service("web", sim.Ports(80, 443)))
	before := r.cloud()
	heal := r.Kit.Inject(sim.Always(sim.Failed, "DELETE /pools/{id}"))
	service, err := r.TryEnsure(service, func(s *v1.Service) { s.Spec.Ports = s.Spec.Ports[:1] })
	simtest.Fails(t, err, "delete pool "+before.Pools[1].ID)
	heal()
	r.Ensure(service)
	r.Equal("what is left", []any{r.cloud().Listeners, r.cloud().Pools}, []any{before.Listeners[:1], before.Pools[:1]})
}

func TestWithoutMonitorsDeletionAsksForNone(t *testing.T) {
	r := newRig(t, noCascade)
	service := r.Ensure(sim.Service("web"))
	calls := r.Calls(func() { r.Delete(service) }).Operations()
	r.Equal("monitor calls", slices.ContainsFunc(calls, func(call string) bool { return strings.Contains(call, "healthmonitors") }), false)
	r.expectEmpty()
}

func TestWhatIsAlreadyGoneCountsAsDeleted(t *testing.T) {
	for operation, vanish := range map[string]func(*ossim.State){
		"DELETE /floatingips/{id}":     func(s *ossim.State) { s.FloatingIPs = nil },
		"DELETE /healthmonitors/{id}":  func(s *ossim.State) { s.Pools[0].Monitor = nil },
		"DELETE /pools/{id}":           func(s *ossim.State) { s.RemovePool(s.Pools[0]) },
		"DELETE /listeners/{id}":       func(s *ossim.State) { s.Listeners = nil },
		"DELETE /loadbalancers/{id}":   func(s *ossim.State) { s.RemoveBalancer(s.Balancers[0]) },
		"DELETE /security-groups/{id}": func(s *ossim.State) { s.Groups = s.Groups[:1] },
	} {
		r := newRig(t, noCascade, withMonitors, managedGroups)
		service := r.Ensure(sim.Service("web"))
		r.Kit.Inject(once(operation, func() { r.sim.With(vanish) }))
		r.Delete(service)
		r.expectEmpty()
	}
}

func TestAServiceThatReturnsFromClusterIPGetsANewLoadBalancer(t *testing.T) {
	r := newRig(t)
	first := r.Ensure(sim.Service("web"))
	r.Delete(first)
	r.Equal("annotations", r.Cluster.Service(first).Annotations, map[string]string{})
	if second := r.Ensure(r.Cluster.Service(first)); idOf(second) == idOf(first) || idOf(second) == "" {
		t.Errorf("the IDs are %q and %q; want a new one", idOf(first), idOf(second))
	}
}

func TestAMissingTargetIsReplacedOnlyWithTheOptIn(t *testing.T) {
	r := newRig(t)
	service := sim.Service("web", ossim.Annotate("load-balancer-id=gone"))
	r.refused(service, "gone", "does not exist")
	r.Equal("ID", idOf(r.Ensure(service, optIn)), r.cloud().Balancers[0].ID)
}

func TestALoadBalancerInErrorIsReplacedOnlyIfItNeverServed(t *testing.T) {
	r := newRig(t, noCascade)
	r.sim.With(func(s *ossim.State) { s.FailBuilds = true })
	service, err := r.TryEnsure(sim.Service("web"))
	simtest.Fails(t, err, "ERROR", "created again")
	r.sim.With(func(s *ossim.State) { s.FailBuilds = false })
	service = r.Ensure(service)

	r.sim.With(func(s *ossim.State) { s.Balancers[0].Status = failed })
	r.refused(service, idOf(service), "ERROR")
	r.Delete(service)
	r.expectEmpty()
}

func TestAStuckPoolIsReplacedOnlyWhenItMustChangeAndWithTheOptIn(t *testing.T) {
	r := newRig(t, withMonitors, noCascade)
	strand := func(s *ossim.State) { s.Pools[0].Status = "PENDING_CREATE" }
	service := r.Ensure(sim.Service("web"))
	r.sim.With(strand)
	r.Equal("writes with nothing to change", r.writes(func() { r.Ensure(service, optIn) }), []string(nil))
	r.Join(r.sim.Launch())
	r.Settled(service)
	simtest.Mentions(t, r.Cluster.AwaitEvent("LoadBalancerChangeWithheld"), "stuck in PENDING_CREATE")
	service = r.Ensure(service, optIn)
	r.Equal("members", len(r.cloud().Pools[0].Members), 3)

	r.sim.With(strand)
	r.Delete(service)
	r.expectEmpty()
}
