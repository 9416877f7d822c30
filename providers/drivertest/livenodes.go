package drivertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// readFaults are all that can befall a read, besides a timeout.
var readFaults = []Fault{Unauthenticated, Denied, Throttled, Failed, LostReply, CutOff, EmptyReply}

// longEnough outlasts every cache, pause and rest.
const longEnough = time.Hour

// underEveryFault repeats a read with each fault, and a timeout, at each of its
// calls. The read checks its own result, and says what it suffered.
func (f *fixture) underEveryFault(faults []Fault, read func(ctx context.Context, suffering string)) (tried int) {
	try := func(p faultPoint, timesOut bool) {
		ctx, suffering := newDeadline(f.Context()), p.String()
		defer ctx.pass()
		var onFault func()
		if timesOut {
			onFault, suffering = ctx.pass, suffering+" too late"
		}
		if f.disturb(p, onFault, func() { read(ctx, suffering) }) {
			tried++
		}
		f.pass(longEnough)
	}
	// The first read of a process also logs in and fills caches.
	for _, reset := range []func(){f.restart, func() { read(f.Context(), NoFault.String()) }} {
		reset()
		calls := f.record(func() { read(f.Context(), NoFault.String()) })
		for _, i := range sample(indices(len(calls)), fmt.Sprint(calls)) {
			for _, fault := range faults {
				reset()
				try(pointAt(calls, i).with(fault, persists), false)
			}
			reset()
			try(pointAt(calls, i).with(Failed, persists), true)
		}
	}
	return tried
}

func indices(count int) []int {
	all := make([]int, count)
	for i := range all {
		all[i] = i
	}
	return all
}

// deadline is a context that times out when it is told to.
type deadline struct {
	context.Context
	pass context.CancelFunc
}

func newDeadline(parent context.Context) deadline {
	ctx, cancel := context.WithCancel(parent)
	return deadline{ctx, cancel}
}

func (d deadline) Err() error {
	if d.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

// Value hides the inner context, whose own error derived contexts would copy.
func (deadline) Value(any) any { return nil }

// The core asks twice and wants a witness, but one fault can strike twice and
// spare the witness. So the driver's own answer must be right as well.
func noFaultDeletesALiveNode(f *fixture) {
	f.join()
	m, node := f.join()
	node = f.cluster.PutNode(fakecluster.NotReady(node))

	tried := f.underEveryFault(readFaults, func(ctx context.Context, suffering string) { f.expectKept(ctx, node, suffering) })
	for _, ref := range []driver.Ref{{ProviderID: m.ProviderID, Name: m.NodeName}, {Name: m.NodeName}} {
		tried += f.underEveryFault(readFaults, func(ctx context.Context, suffering string) {
			instance, err := f.cloud.Driver().Instance(ctx, ref)
			if errors.Is(err, driver.ErrNotFound) || err == nil && (instance.State != driver.Running || instance.ProviderID != m.ProviderID) {
				f.Errorf("%s: Instance(%+v) = %q in state %q, %v; want it running, or an error other than ErrNotFound",
					suffering, ref, instance.ProviderID, instance.State, err)
			}
		})
	}
	f.tally(tried, "fault points")
}

// expectKept asks what the lifecycle controller asks, by both interfaces.
func (f *fixture) expectKept(ctx context.Context, node *v1.Node, when string) {
	f.Helper()
	if exists, err := f.instancesV2().InstanceExists(ctx, node); err == nil && !exists {
		f.Errorf("%s: InstanceExists has the live Node %s deleted", when, node.Name)
	}
	if node.Spec.ProviderID == "" {
		instances, _ := f.cloud.Instances()
		if _, err := instances.InstanceID(ctx, types.NodeName(node.Name)); errors.Is(err, cloudprovider.InstanceNotFound) {
			f.Errorf("%s: InstanceID has the live Node %s deleted", when, node.Name)
		}
	}
}

// A driver may leave out what it is forbidden to list, for single reads to find.
func noFaultShortensAListing(f *fixture) {
	nodes := f.joinNodes(3)
	f.tally(f.underEveryFault(slicesx.Without(readFaults, []Fault{Denied}), func(ctx context.Context, suffering string) {
		listed, err := f.cloud.Driver().(driver.Lister).ListInstances(ctx)
		for _, instance := range listed {
			if instance.State == driver.Terminated {
				f.Errorf("%s: %s is listed as terminated", suffering, instance.ProviderID)
			}
		}
		for _, node := range nodes {
			if err == nil && !slices.ContainsFunc(listed, func(i driver.Instance) bool { return i.ProviderID == node.Spec.ProviderID }) {
				f.Errorf("%s: the listing lacks %s, with no error", suffering, node.Spec.ProviderID)
			}
		}
	}), "fault points")
}

// To a provider, an instance that reads do not show yet is one that is missing.
func laggingReadsDeleteNoNode(f *fixture) {
	f.join()
	for i, id := range []string{f.harness.MissingProviderID(), ""} {
		node := fakecluster.NotReady(fakecluster.Node(fmt.Sprint("too-new-", i), id))
		node.CreationTimestamp = metav1.NewTime(f.clock.Now())
		node = f.cluster.PutNode(node)
		for age := time.Duration(0); age < providers.DefaultSettings().NodeDeletionGrace-time.Minute; age += 30 * time.Second {
			f.expectKept(f.Context(), node, fmt.Sprintf("with reads %s behind", age))
			f.pass(30 * time.Second)
		}
	}
}

func wrongAccountDeletesNoNode(f *fixture) {
	nodes := f.joinNodes(3)
	f.moveElsewhere()
	// In the end no Node is Ready, as when a whole cluster is cut off.
	for i := range nodes {
		nodes[i] = f.cluster.PutNode(fakecluster.NotReady(nodes[i]))
		for _, node := range nodes[:i+1] {
			f.expectKept(f.Context(), node, "in the wrong account")
		}
		f.pass(longEnough)
	}
}

// moveElsewhere restarts the provider with the wrong credentials, and its cache on.
func (f *fixture) moveElsewhere() {
	f.Helper()
	cloud, err := f.saboteur().OpenElsewhere(f.Context(), func(s *providers.Settings) { s.Clock = f.clock })
	f.must(err, "opening the provider elsewhere")
	f.cluster.Attach(cloud)
	f.cloud = cloud
}

// pass lets time go by, unless it would really have to.
func (f *fixture) pass(d time.Duration) {
	if !f.suite.RealTime {
		f.clock.Sleep(d)
	}
}
