package providers_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

var optIn = sim.Annotate("cloudkeel.io/", "allow-disruptive-changes=TRUE")

func (w *world) balancer() cloudprovider.LoadBalancer {
	balancer, _ := w.LoadBalancer()
	return balancer
}

func (w *world) ensure(service *v1.Service, nodes ...*v1.Node) error {
	_, err := w.balancer().EnsureLoadBalancer(w.Context(), "kubernetes", service, nodes)
	return err
}

func (w *world) delete(service *v1.Service) error {
	return w.balancer().EnsureLoadBalancerDeleted(w.Context(), "kubernetes", service)
}

func (w *world) exists(service *v1.Service) bool {
	w.Helper()
	_, exists, err := w.balancer().GetLoadBalancer(w.Context(), "kubernetes", service)
	w.must(err)
	return exists
}

// script makes every plan the given changes, and returns the log of those applied.
func (w *world) script(changes ...driver.Change) *[]string {
	applied := new([]string)
	for i, change := range changes {
		changes[i].Apply = func(ctx context.Context) error {
			*applied = append(*applied, change.Name)
			if change.Apply != nil {
				return change.Apply(ctx)
			}
			return nil
		}
	}
	w.spy.plan = func(driver.LoadBalancerRequest) (driver.Plan, error) {
		return driver.Plan{Exists: true, Changes: changes}, nil
	}
	return applied
}

func failing(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

func TestChangesThatNeedTheOptInWaitForIt(t *testing.T) {
	w := newWorld(t).attach()
	applied := w.script(driver.Change{Name: "risky", WithoutOptIn: driver.Skip}, driver.Change{Name: "plain"})
	w.must(w.ensure(w.cluster.PutService(sim.Service("web"))))
	w.equal("applied", *applied, []string{"plain"})
	simtest.Mentions(t, w.cluster.AwaitEvent("LoadBalancerChangeWithheld"), "risky", "cloudkeel.io/allow-disruptive-changes=true")

	applied = w.script(driver.Change{Name: "plain"}, driver.Change{Name: "essential", WithoutOptIn: driver.Refuse})
	simtest.Fails(t, w.ensure(w.cluster.PutService(sim.Service("web"))), "essential")
	w.equal("applied", *applied, []string{})
	w.must(w.ensure(w.cluster.PutService(sim.Service("web", optIn))))
	w.equal("applied with the opt-in", *applied, []string{"plain", "essential"})
}

func TestABadAnnotationBlocksEnsureButNotBackendsOrDeletion(t *testing.T) {
	for _, bad := range []string{"memory.cloudkeel.io/idle-timeout=soon", "cloudkeel.io/allow-disruptive-changes=maybe"} {
		w := newWorld(t).attach()
		nodes := w.join("node-", 2)
		service := w.cluster.PutService(sim.Service("web"))
		w.must(w.ensure(service, nodes[0]))

		sim.Annotate("", bad)(service)
		service = w.cluster.PutService(service)
		simtest.Fails(t, w.ensure(service, nodes...), "cloudkeel.io/", "want")
		w.equal("writes", w.spy.Writes(), 1)
		simtest.Mentions(t, w.cluster.AwaitEvent("InvalidAnnotation"), "cloudkeel.io/")

		w.must(w.balancer().UpdateLoadBalancer(t.Context(), "kubernetes", service, nodes))
		w.equal("backends", w.spy.LoadBalancers()[string(service.UID)].Backends, []string{"node-0", "node-1"})
		w.must(w.delete(service))
		w.equal("exists", w.exists(service), false)
	}
}

func TestAForbiddenOptionalChangeIsOnlyAWarning(t *testing.T) {
	w := newWorld(t).attach()
	service := w.cluster.PutService(sim.Service("web"))
	applied := w.script(driver.Change{Name: "tags", Optional: true, Apply: failing(driver.ErrForbidden)}, driver.Change{Name: "listener"})
	w.must(w.ensure(service))
	w.equal("applied", *applied, []string{"tags", "listener"})
	simtest.Mentions(t, w.cluster.AwaitEvent("LoadBalancerChangeForbidden"), "tags")

	applied = w.script(driver.Change{Name: "listener", Apply: failing(driver.ErrForbidden)}, driver.Change{Name: "later"})
	simtest.Fails(t, w.ensure(service), "listener", "permission denied")
	w.equal("applied", *applied, []string{"listener"})
}

func TestALongWaitFreesTheWorkerInEnsureButNotInDelete(t *testing.T) {
	w := newWorld(t)
	start := w.clock.Now()
	w.spy.plan = func(driver.LoadBalancerRequest) (driver.Plan, error) {
		if w.clock.Since(start) < time.Minute {
			return driver.Plan{}, driver.ErrBusy
		}
		return driver.Plan{}, nil
	}
	var retry *cloudproviderapi.RetryError
	if err := w.ensure(sim.Service("web")); !errors.As(err, &retry) || w.clock.Since(start) > 10*time.Second {
		t.Fatalf("got %v after %s", err, w.clock.Since(start))
	}
	w.equal("exists while busy", w.exists(sim.Service("web")), true)
	w.must(w.delete(sim.Service("web")))
	w.equal("waited for the cloud", w.clock.Since(start) >= time.Minute, true)
}

func TestADeletionThatDoesNotTakeEffectFailsAtTheDeadline(t *testing.T) {
	w := newWorld(t)
	start := w.clock.Now()
	applied := w.script(driver.Change{Verb: driver.Delete, Name: "stubborn"})
	simtest.Fails(t, w.delete(sim.Service("web")), "stubborn")
	if waited := w.clock.Since(start); waited > 5*time.Minute || waited < 4*time.Minute || len(*applied) > 50 {
		t.Errorf("gave up after %s and %d attempts", waited, len(*applied))
	}
}

func TestReplanDropsTheRestOfThePlan(t *testing.T) {
	w := newWorld(t)
	var applied []string
	w.spy.plan = func(driver.LoadBalancerRequest) (driver.Plan, error) {
		step := func(name string, replan bool) driver.Change {
			return driver.Change{Name: name, Replan: replan, Apply: func(context.Context) error { applied = append(applied, name); return nil }}
		}
		if len(applied) == 0 {
			return driver.Plan{Changes: []driver.Change{step("first", true), step("stale", false)}}, nil
		}
		return driver.Plan{Changes: []driver.Change{step("second", false)}}, nil
	}
	w.must(w.ensure(sim.Service("web")))
	w.equal("applied", applied, []string{"first", "second"})
}

func TestACreateWhoseReplyWasLostCannotLeak(t *testing.T) {
	w := newWorld(t)
	service := sim.Service("web")
	w.script(driver.Change{Verb: driver.Create, Apply: failing(errors.New("connection reset"))})
	simtest.Fails(t, w.ensure(service), "connection reset")

	showsAt, deleted := w.clock.Now().Add(20*time.Second), false
	w.spy.plan = func(driver.LoadBalancerRequest) (driver.Plan, error) {
		if deleted || w.clock.Now().Before(showsAt) {
			return driver.Plan{}, nil
		}
		return driver.Plan{Changes: []driver.Change{{Verb: driver.Delete, Apply: func(context.Context) error { deleted = true; return nil }}}}, nil
	}
	w.equal("exists before the cloud shows it", w.exists(service), true)
	w.must(w.delete(service))
	w.equal("deleted", deleted, true)
	w.equal("exists afterwards", w.exists(service), false)
}

func TestARejectedCreateLeavesNoDoubt(t *testing.T) {
	w := newWorld(t)
	w.script(driver.Change{Verb: driver.Create, Apply: failing(driver.ErrRejected)})
	simtest.Fails(t, w.ensure(sim.Service("web")))
	w.script()
	w.equal("exists", w.exists(sim.Service("web")), false)
}

func TestAnotherControllersServiceIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	service := sim.Service("web")
	w.spy.plan = func(driver.LoadBalancerRequest) (driver.Plan, error) {
		return driver.Plan{}, fmt.Errorf("x: %w", driver.ErrUnmanaged)
	}
	for _, err := range []error{w.ensure(service), w.balancer().UpdateLoadBalancer(t.Context(), "", service, nil)} {
		if err != cloudprovider.ImplementedElsewhere { //nolint:errorlint // the framework compares with ==
			t.Errorf("got %v", err)
		}
	}
	w.equal("exists", w.exists(service), false)
	w.must(w.delete(service))
}

func TestUpdateWorksFromTheCurrentService(t *testing.T) {
	w := newWorld(t).attach()
	old := w.cluster.PutService(sim.Service("web"))
	var seen [][]string
	w.spy.plan = func(req driver.LoadBalancerRequest) (driver.Plan, error) {
		seen = append(seen, req.Service.Spec.LoadBalancerSourceRanges)
		return driver.Plan{Exists: true}, nil
	}
	current := old.DeepCopy()
	sim.From("192.0.2.0/24")(current)
	w.cluster.PutService(current)
	w.must(w.balancer().UpdateLoadBalancer(t.Context(), "", old, nil))
	current.Spec.Type = v1.ServiceTypeClusterIP
	w.cluster.PutService(current)
	w.must(w.balancer().UpdateLoadBalancer(t.Context(), "", old, nil))
	w.equal("planned for", seen, [][]string{{"192.0.2.0/24"}})
}

func TestOperationsOnOneServiceTakeTurns(t *testing.T) {
	w := newWorld(t)
	unguarded := 0 // the race detector watches it
	w.spy.plan = func(driver.LoadBalancerRequest) (driver.Plan, error) {
		unguarded++
		return driver.Plan{Exists: true}, nil
	}
	var group errgroup.Group
	for range 20 {
		group.Go(func() error { return w.ensure(sim.Service("web")) })
		group.Go(func() error { return w.balancer().UpdateLoadBalancer(t.Context(), "", sim.Service("web"), nil) })
		group.Go(func() error { return w.delete(sim.Service("web")) })
	}
	w.must(group.Wait())
	w.equal("plans", unguarded, 60)
}

// Both Services plan while the other is still a user, so neither's first plan
// removes the part.
func TestTheLastTwoUsersLeavingTogetherTakeTheSharedPart(t *testing.T) {
	w := newWorld(t)
	var mu sync.Mutex
	parts := map[string]bool{"a": true, "b": true, "shared": true}
	var plans atomic.Int32
	bothPlanned := make(chan struct{})
	w.spy.plan = func(req driver.LoadBalancerRequest) (driver.Plan, error) {
		plan := driver.Plan{Shared: []string{"shared"}}
		mu.Lock()
		if name := req.Service.Name; parts[name] {
			last := len(parts) == 2
			plan.Changes = []driver.Change{{Name: name, Apply: func(context.Context) error {
				mu.Lock()
				defer mu.Unlock()
				if delete(parts, name); last {
					delete(parts, "shared")
				}
				return nil
			}}}
		}
		mu.Unlock()
		if plans.Add(1) == 2 {
			close(bothPlanned)
		}
		<-bothPlanned
		return plan, nil
	}
	var group errgroup.Group
	for _, name := range []string{"a", "b"} {
		group.Go(func() error { return w.delete(sim.Service(name)) })
	}
	w.must(group.Wait())
	w.equal("left", parts, map[string]bool{})
}

func TestPlansThatOnlyAddShareTheLock(t *testing.T) {
	w := newWorld(t)
	var inside atomic.Int32
	w.spy.plan = func(driver.LoadBalancerRequest) (driver.Plan, error) {
		return driver.Plan{Shared: []string{"shared"}, AddsOnly: true, Changes: []driver.Change{{Apply: func(context.Context) error {
			inside.Add(1)
			fakecluster.Eventually(t, "the other Service to get in", func() bool { return inside.Load() == 2 })
			return nil
		}}}}, nil
	}
	var group errgroup.Group
	for _, name := range []string{"a", "b"} {
		group.Go(func() error { return w.ensure(sim.Service(name)) })
	}
	w.must(group.Wait())
}

func TestEachOperationHasADeadline(t *testing.T) {
	w := newWorld(t, func(s *providers.Settings) { s.LoadBalancerTimeout = time.Millisecond })
	w.script(driver.Change{Apply: func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	}})
	if err := w.ensure(sim.Service("web")); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestDrainWaitsForTheRunningWriteAndRefusesTheNext(t *testing.T) {
	w := newWorld(t)
	node := w.launch("node-", 1)[0]
	expired, cancel := context.WithCancel(t.Context())
	cancel()
	applied := w.script(driver.Change{Name: "running", Apply: func(context.Context) error {
		simtest.Fails(t, w.Drain(expired), "canceled")
		return nil
	}}, driver.Change{Name: "next"})
	simtest.Fails(t, w.ensure(sim.Service("web")), "shutting down")
	w.equal("applied", *applied, []string{"running"})
	w.must(w.Drain(t.Context()))
	simtest.Fails(t, w.routes().CreateRoute(t.Context(), "", "", route(node.Name, "10.1.0.0/24")), "shutting down")
}

func TestAServiceWithAnAddressIsNotLetGoOnTheWrongAccountsWord(t *testing.T) {
	w := newWorld(t).attach()
	service := sim.Service("web")
	service.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{{IP: "192.0.2.1"}}
	w.equal("exists in a cluster with no Nodes", w.exists(service), false)

	w.lost("invisible")
	_, _, err := w.balancer().GetLoadBalancer(t.Context(), "kubernetes", service)
	simtest.Fails(t, err, "check that the credentials")
	w.equal("exists for a Service that never had an address", w.exists(sim.Service("new")), false)

	w.join("witness-", 1)
	w.equal("exists once a Node's instance is visible", w.exists(service), false)
}
