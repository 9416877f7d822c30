package providers_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/fakeclock"
	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/memory"
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	m.Run()
}

// spy is the memory driver, counted and open to meddling.
type spy struct {
	memory.Driver
	reads, lists atomic.Int64

	onRead func(driver.Ref, *driver.Instance) error
	onList func(*[]driver.Instance) error
	plan   func(driver.LoadBalancerRequest) (driver.Plan, error)
	scopes sync.Map // by Node name
}

func (s *spy) Instance(ctx context.Context, ref driver.Ref) (driver.Instance, error) {
	s.reads.Add(1)
	instance, err := s.Driver.Instance(ctx, ref)
	if err == nil && s.onRead != nil {
		err = s.onRead(ref, &instance)
	}
	return instance, err
}

func (s *spy) ListInstances(ctx context.Context) ([]driver.Instance, error) {
	s.lists.Add(1)
	instances, err := s.Driver.ListInstances(ctx)
	if err == nil && s.onList != nil {
		err = s.onList(&instances)
	}
	return instances, err
}

func (s *spy) PlanLoadBalancer(ctx context.Context, req driver.LoadBalancerRequest) (driver.Plan, error) {
	if s.plan != nil {
		return s.plan(req)
	}
	return s.Driver.PlanLoadBalancer(ctx, req)
}

func (s *spy) Scope(ref driver.Ref) string {
	scope, _ := s.scopes.Load(ref.Name)
	return fmt.Sprint(scope)
}

// world is a provider around a spy. It has no cluster until attach is called.
type world struct {
	*testing.T
	*providers.Cloud
	spy     *spy
	clock   fakeclock.Clock
	cluster *fakecluster.Cluster
}

func newWorld(t *testing.T, opts ...providers.Option) *world {
	w := &world{T: t, spy: &spy{}, clock: fakeclock.New()}
	opts = append([]providers.Option{func(s *providers.Settings) { s.Clock = w.clock }}, opts...)
	var err error
	w.Cloud, err = providers.New(memory.Name, func(driver.Env) (driver.Driver, error) { return w.spy, nil }, opts...)
	w.must(err)
	return w
}

func (w *world) attach() *world {
	w.cluster = fakecluster.New(w.T)
	w.cluster.Attach(w.Cloud)
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) equal(what string, got, want any) {
	w.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		w.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// launch returns the Nodes of new machines, without putting them in the cluster.
func (w *world) launch(prefix string, count int) []*v1.Node {
	nodes := make([]*v1.Node, count)
	for i := range nodes {
		name := fmt.Sprint(prefix, i)
		w.spy.SetMachine(name, memory.Machine{Address: fmt.Sprintf("10.0.%d.%d", i/256, i%256), Zone: "a"})
		nodes[i] = fakecluster.Node(name, memory.ProviderID(name))
	}
	return nodes
}

func (w *world) join(prefix string, count int) []*v1.Node {
	nodes := w.launch(prefix, count)
	for _, node := range nodes {
		w.cluster.PutNode(node)
	}
	return nodes
}

func (w *world) v2() cloudprovider.InstancesV2 {
	instances, _ := w.InstancesV2()
	return instances
}

func (w *world) v1() cloudprovider.Instances {
	instances, _ := w.Instances()
	return instances
}

func (w *world) metadata(nodes ...*v1.Node) (last *cloudprovider.InstanceMetadata) {
	w.Helper()
	for _, node := range nodes {
		var err error
		last, err = w.v2().InstanceMetadata(w.Context(), node)
		w.must(err)
	}
	return last
}

// spent checks the driver calls since it was last called.
func (w *world) spent(reads, lists int64) {
	w.Helper()
	w.equal("single reads and listings", []int64{w.spy.reads.Swap(0), w.spy.lists.Swap(0)}, []int64{reads, lists})
}
