package providers_test

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// driftWorld has one ensured Service. tick runs one round of drift checks.
func driftWorld(t *testing.T, mode providers.DriftMode) (w *world, service *v1.Service, tick func()) {
	clock := clocktesting.NewFakeClock(time.Now()) // the loop must not skip its own waits
	w = newWorld(t, func(s *providers.Settings) { s.Drift, s.Clock = mode, clock }).attach()
	service = w.cluster.PutService(sim.Service("web"))
	w.must(w.ensure(service))
	return w, service, func() {
		fakecluster.Eventually(t, "the loop to wait", clock.HasWaiters)
		clock.Step(12 * time.Minute)
		fakecluster.Eventually(t, "the round to end", clock.HasWaiters)
	}
}

func TestDriftRepairUsesTheCurrentNodes(t *testing.T) {
	w, service, tick := driftWorld(t, providers.DriftRepair)
	nodes := w.launch("node-", 5)
	nodes[1].Labels = map[string]string{v1.LabelNodeExcludeBalancers: ""}
	nodes[2].Labels = map[string]string{v1.LabelNodeExcludeBalancers: "false"}
	nodes[3].Spec.Taints = []v1.Taint{{Key: "ToBeDeletedByClusterAutoscaler"}}
	nodes[4].DeletionTimestamp = new(metav1.Now())
	for _, node := range nodes {
		w.cluster.PutNode(node)
	}
	tick()
	w.equal("backends", w.spy.LoadBalancers()[string(service.UID)].Backends, []string{"node-0", "node-2"})
	simtest.Mentions(t, w.cluster.AwaitEvent("LoadBalancerDriftRepaired"), "update load balancer")
}

func TestDriftRepairStopsAtTheFirstDisruptiveChange(t *testing.T) {
	w, _, tick := driftWorld(t, providers.DriftRepair)
	applied := w.script(driver.Change{Name: "harmless"}, driver.Change{Name: "outage", Disruptive: true}, driver.Change{Name: "dependent"})
	tick()
	w.equal("applied", *applied, []string{"harmless"})
	simtest.Mentions(t, w.cluster.AwaitEvent("LoadBalancerDrift"), "outage", "dependent")
}

func TestDriftReportWritesNothing(t *testing.T) {
	w, _, tick := driftWorld(t, providers.DriftReport)
	applied := w.script(driver.Change{Name: "harmless"})
	tick()
	w.equal("applied", *applied, []string{})
	simtest.Mentions(t, w.cluster.AwaitEvent("LoadBalancerDrift"), "harmless")
}

func TestAMissingLoadBalancerIsReportedNotRebuilt(t *testing.T) {
	w, service, tick := driftWorld(t, providers.DriftRepair)
	plan, err := w.spy.Driver.PlanLoadBalancer(t.Context(), driver.LoadBalancerRequest{Intent: driver.IntentDelete, Service: service})
	w.must(err)
	w.must(plan.Changes[0].Apply(t.Context()))
	tick()
	w.equal("load balancers", len(w.spy.LoadBalancers()), 0)
	simtest.Mentions(t, w.cluster.AwaitEvent("LoadBalancerDrift"), "missing")
}

func TestDriftLeavesAloneAServiceThatIsNoLongerTheOneEnsured(t *testing.T) {
	for name, edit := range map[string]func(*world, *v1.Service){
		"going":         func(_ *world, s *v1.Service) { s.DeletionTimestamp = new(metav1.Now()) },
		"recreated":     func(_ *world, s *v1.Service) { s.UID = "another" },
		"retyped":       func(_ *world, s *v1.Service) { s.Spec.Type = v1.ServiceTypeNodePort },
		"being deleted": func(w *world, s *v1.Service) { w.must(w.delete(s)) },
	} {
		w, service, tick := driftWorld(t, providers.DriftRepair)
		edit(w, service)
		w.cluster.PutService(service)
		w.cluster.PutService(sim.Service("never-ensured"))
		applied := w.script(driver.Change{Name: "harmless"})
		tick()
		w.equal("applied to a Service that is "+name, *applied, []string{})
	}
}
