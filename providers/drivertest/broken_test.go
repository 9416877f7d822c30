package drivertest_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/memorytest"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
	"github.com/cloudkeel/cloudkeel/providers/memory"
)

type (
	ctx     = context.Context
	request = driver.LoadBalancerRequest
)

// flaw replaces some of the memory driver's methods.
type flaw struct {
	parse    func(d *memory.Driver, id string) (string, error)
	instance func(c ctx, d *memory.Driver, ref driver.Ref) (driver.Instance, error)
	list     func(c ctx, d *memory.Driver) ([]driver.Instance, error)
	plan     func(c ctx, d *memory.Driver, req request) (driver.Plan, error)
	routes   func(c ctx, d *memory.Driver) ([]driver.Route, error)
	orphans  func([]driver.Footprint, error) ([]driver.Footprint, error)
	checks   []driver.Check
}

type broken struct {
	*memory.Driver
	flaw
}

func (b broken) ParseProviderID(id string) (string, error) {
	if b.parse != nil {
		return b.parse(b.Driver, id)
	}
	return b.Driver.ParseProviderID(id)
}

func (b broken) Instance(c ctx, ref driver.Ref) (driver.Instance, error) {
	if b.instance != nil {
		return b.instance(c, b.Driver, ref)
	}
	return b.Driver.Instance(c, ref)
}

func (b broken) ListInstances(c ctx) ([]driver.Instance, error) {
	if b.list != nil {
		return b.list(c, b.Driver)
	}
	return b.Driver.ListInstances(c)
}

func (b broken) PlanLoadBalancer(c ctx, req request) (driver.Plan, error) {
	if b.plan != nil {
		return b.plan(c, b.Driver, req)
	}
	return b.Driver.PlanLoadBalancer(c, req)
}

func (b broken) Routes(c ctx, cluster string) ([]driver.Route, error) {
	if b.routes != nil {
		return b.routes(c, b.Driver)
	}
	return b.Driver.Routes(c, cluster)
}

func (b broken) ListFootprints(c ctx, req driver.FootprintRequest) ([]driver.Footprint, error) {
	if b.orphans != nil {
		return b.orphans(b.Driver.ListFootprints(c, req))
	}
	return b.Driver.ListFootprints(c, req)
}

func (b broken) SelfChecks(cluster string) []driver.Check {
	return append(b.Driver.SelfChecks(cluster), b.checks...)
}

type brokenHarness struct {
	*memorytest.Harness
	flaw flaw
}

func (h brokenHarness) Open(_ ctx, opts ...providers.Option) (*providers.Cloud, error) {
	return providers.New(memory.Name, func(driver.Env) (driver.Driver, error) { return broken{&h.Driver, h.flaw}, nil }, opts...)
}

func (h brokenHarness) OpenElsewhere(c ctx, opts ...providers.Option) (*providers.Cloud, error) {
	return brokenHarness{&memorytest.Harness{}, h.flaw}.Open(c, opts...)
}

// misreads spoils the answer to a single read.
func misreads(spoil func(driver.Ref, *driver.Instance, error) error) flaw {
	return flaw{instance: func(c ctx, d *memory.Driver, ref driver.Ref) (driver.Instance, error) {
		instance, err := d.Instance(c, ref)
		return instance, spoil(ref, &instance, err)
	}}
}

// misplans plans for another request than the one given.
func misplans(spoil func(*memory.Driver, *request)) flaw {
	return flaw{plan: func(c ctx, d *memory.Driver, req request) (driver.Plan, error) {
		req.Service = req.Service.DeepCopy()
		spoil(d, &req)
		return d.PlanLoadBalancer(c, req)
	}}
}

func applyAll(c ctx, d *memory.Driver, req request) error {
	plan, err := d.PlanLoadBalancer(c, req)
	for _, change := range plan.Changes {
		err = errors.Join(err, change.Apply(c))
	}
	return err
}

// brokenDriver is a flaw, and checks that must fail on it.
type brokenDriver struct {
	name     string
	caughtBy []string
	flaw
}

var flaws = []brokenDriver{
	{"gives another zone by name", []string{"LookupPathsAgree"}, misreads(func(ref driver.Ref, i *driver.Instance, err error) error {
		if ref.ProviderID == "" {
			i.Zone = "elsewhere"
		}
		return err
	})},
	{"takes stopped for terminated", []string{"StoppedInstanceExists", "ListingAgreesWithSingleReads"}, misreads(func(_ driver.Ref, i *driver.Instance, err error) error {
		if i.State == driver.Stopped {
			i.State = driver.Terminated
		}
		return err
	})},
	{"takes any error for absence", []string{"ErrorIsNeverAbsence", "LookupsHonourCancellation", "NoFaultDeletesALiveNode"}, misreads(func(_ driver.Ref, _ *driver.Instance, err error) error {
		if err != nil {
			return driver.ErrNotFound
		}
		return nil
	})},
	{"never says not found", []string{"TerminatedInstanceIsGone", "MissingInstanceIsNotFound"}, misreads(func(_ driver.Ref, _ *driver.Instance, err error) error {
		if errors.Is(err, driver.ErrNotFound) {
			return errors.New("no idea")
		}
		return err
	})},
	{"accepts any provider ID", []string{"MalformedIDIsNeverGone"}, flaw{parse: func(_ *memory.Driver, id string) (string, error) { return id, nil }}},
	{"hides a failed listing", []string{"FailedListingIsAnError", "NoFaultShortensAListing"}, flaw{list: func(c ctx, d *memory.Driver) ([]driver.Instance, error) {
		instances, _ := d.ListInstances(c)
		return instances, nil
	}}},
	{"hides failed route listings and blackholes", []string{"FailedRouteListingIsAnError", "RouteOfATerminatedInstanceIsListed", "RoutesSurviveAFaultAtAnyCall"}, flaw{routes: func(c ctx, d *memory.Driver) ([]driver.Route, error) {
		routes, _ := d.Routes(c, "")
		return slices.DeleteFunc(routes, func(r driver.Route) bool { return r.Blackhole }), nil
	}}},
	{"names the wrong route target", []string{"RoutesComeAndGo"}, flaw{routes: func(c ctx, d *memory.Driver) ([]driver.Route, error) {
		routes, err := d.Routes(c, "")
		for i := range routes {
			routes[i].Target = driver.Ref{Name: "node-1"}
		}
		return routes, err
	}}},
	{"has a self-check that cannot fail", []string{"SelfChecksPassOnlyWhileTheCloudAnswers"}, flaw{checks: []driver.Check{{Run: func(ctx) error { return nil }}}}},
	{"lists no footprints", []string{"OrphansAreFoundAndDeletedAlone", "FailedOrphanListingIsAnError"}, flaw{orphans: func([]driver.Footprint, error) ([]driver.Footprint, error) {
		return nil, nil
	}}},
	{"lets no Service claim a footprint", []string{"OrphansAreFoundAndDeletedAlone"}, flaw{orphans: func(all []driver.Footprint, err error) ([]driver.Footprint, error) {
		for i := range all {
			all[i].ClaimedBy = func(*v1.Service) bool { return false }
		}
		return all, err
	}}},
	{"leaves out a Node", []string{"ServesTheService"}, misplans(func(_ *memory.Driver, req *request) { req.Nodes = req.Nodes[min(1, len(req.Nodes)):] })},
	{"serves only the first port", []string{"FollowsPorts"}, misplans(func(_ *memory.Driver, req *request) { req.Service.Spec.Ports = req.Service.Spec.Ports[:1] })},
	{"ignores source ranges", []string{"FollowsSourceRanges"}, misplans(func(_ *memory.Driver, req *request) { req.Service.Spec.LoadBalancerSourceRanges = nil })},
	{"ignores annotated source ranges", []string{"AnnotatedSourceRangesHold"}, misplans(func(_ *memory.Driver, req *request) { req.Service.Annotations = nil })},
	{"takes unreadable source ranges for none", []string{"AnnotatedSourceRangesHold"}, misplans(func(_ *memory.Driver, req *request) {
		if req.Service.Annotations[v1.AnnotationLoadBalancerSourceRangesKey] == "," {
			req.Service.Annotations = nil
		}
	})},
	{"ignores the traffic policy", []string{"FollowsTrafficPolicy"}, misplans(func(_ *memory.Driver, req *request) { req.Service.Spec.HealthCheckNodePort = 0 })},
	{"deletes another Service's load balancer", []string{"RandomHistoriesConverge", "DeletionLeavesNothingAndSparesOthers"}, misplans(func(d *memory.Driver, req *request) {
		for uid := range d.LoadBalancers() {
			if req.Intent == driver.IntentDelete {
				req.Service.UID = types.UID(uid)
			}
		}
	})},
	{"leaks", []string{"DeletionLeavesNothingAndSparesOthers", "ConcurrentServicesShareParts"}, misplans(func(_ *memory.Driver, req *request) {
		if req.Intent == driver.IntentDelete {
			req.Service.UID = "none"
		}
	})},
	{"ignores Node changes", []string{"FollowsNodes"}, flaw{plan: func(c ctx, d *memory.Driver, req request) (driver.Plan, error) {
		plan, err := d.PlanLoadBalancer(c, req)
		if req.Intent == driver.IntentBackends {
			plan.Changes = nil
		}
		return plan, err
	}}},
	{"writes on every sync", []string{"SecondEnsureWritesNothing", "PlansWhenReadOnly"}, flaw{plan: func(c ctx, d *memory.Driver, req request) (driver.Plan, error) {
		plan, err := d.PlanLoadBalancer(c, req)
		if req.Intent == driver.IntentEnsure {
			plan.Changes = append(plan.Changes, driver.Change{Apply: func(c ctx) error { return d.DeleteRoute(c, "", driver.Route{}) }})
		}
		return plan, err
	}}},
	{"writes while planning", []string{"PlanningOnlyReads", "UpdateNeverCreates"}, flaw{plan: func(c ctx, d *memory.Driver, req request) (driver.Plan, error) {
		if err := applyAll(c, d, req); err != nil {
			return driver.Plan{}, err
		}
		return d.PlanLoadBalancer(c, req)
	}}},
	{"takes an outage for no load balancer", []string{"OutageIsNeverAbsence", "HonoursCancellation"}, flaw{plan: func(c ctx, d *memory.Driver, req request) (driver.Plan, error) {
		plan, _ := d.PlanLoadBalancer(c, req)
		return plan, nil
	}}},
	{"changes the Service it is given", []string{"ServesTheService"}, flaw{plan: func(c ctx, d *memory.Driver, req request) (driver.Plan, error) {
		req.Service.Spec.SessionAffinity = v1.ServiceAffinityClientIP
		return d.PlanLoadBalancer(c, req)
	}}},
}

func TestEveryCheckCatchesABrokenDriver(t *testing.T) {
	klog.SetLogger(logr.Discard())
	failures := func(t *testing.T, check string, f flaw) []string {
		return drivertest.Failures(t, check, func() drivertest.Harness { return brokenHarness{&memorytest.Harness{}, f} })
	}
	unproven := drivertest.Checks()
	for _, check := range unproven {
		if complaints := failures(t, check, flaw{}); len(complaints) > 0 {
			t.Fatalf("a sound driver fails %s: %q", check, complaints)
		}
	}
	for _, f := range slices.Concat(flaws, hiddenFlaws) {
		t.Run(f.name, func(t *testing.T) {
			for _, check := range f.caughtBy {
				if complaints := failures(t, check, f.flaw); len(complaints) == 0 {
					t.Errorf("%s passes", check)
				} else {
					t.Logf("%s: %s", check, complaints[0])
				}
			}
		})
		unproven = slices.DeleteFunc(unproven, func(check string) bool { return slices.Contains(f.caughtBy, check) })
	}
	if len(unproven) > 0 {
		t.Errorf("no broken driver shows that these can fail: %q", unproven)
	}
}
