package operator_test

import (
	"context"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	servicehelpers "k8s.io/cloud-provider/service/helpers"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/fakeclock"
	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/operator"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/memory"
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	m.Run()
}

// world is a cluster of two Nodes on the memory provider.
type world struct {
	*testing.T
	*fakecluster.Cluster
	name  string
	cloud *memory.Driver
	// driver is cloud, or a wrapper of it.
	driver driver.Driver
	nodes  []*v1.Node
}

func newWorld(t *testing.T, clusterName string) *world {
	w := &world{T: t, Cluster: fakecluster.New(t), name: clusterName, cloud: &memory.Driver{}}
	w.driver = w.cloud
	w.nodes = []*v1.Node{w.join("a", "10.0.0.1"), w.join("b", "10.0.0.2")}
	return w
}

func (w *world) join(name, address string, edits ...func(*v1.Node)) *v1.Node {
	w.cloud.SetMachine(name, memory.Machine{Address: address, Zone: "zone-a"})
	node := fakecluster.Node(name, memory.ProviderID(name))
	node.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: address}}
	for _, edit := range edits {
		edit(node)
	}
	return w.PutNode(node)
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

// shows looks for each row in a table, whatever its columns' widths.
func (w *world) shows(table string, rows ...string) {
	w.Helper()
	for _, row := range rows {
		if !strings.Contains(strings.Join(strings.Fields(table), " "), row) {
			w.Errorf("want %q in:\n%s", row, table)
		}
	}
}

func (w *world) open(readOnly bool) *providers.Cloud {
	cloud, err := providers.New(memory.Name, func(driver.Env) (driver.Driver, error) { return w.driver, nil },
		func(s *providers.Settings) { s.Clock, s.ReadOnly = fakeclock.New(), readOnly })
	w.must(err)
	return cloud
}

func (w *world) session(readOnly bool) *operator.Session {
	s := &operator.Session{
		Cloud: w.open(readOnly), ClusterName: w.name, Controllers: operator.Controllers{Nodes: true, Lifecycle: true, Services: true, Routes: true},
	}
	w.must(s.Connect(w.Context(), w.Client))
	return s
}

// serve does for a new Service what the manager would.
func (w *world) serve(name string) *v1.Service {
	service := w.PutService(sim.Service(name))
	balancer, _ := w.open(false).LoadBalancer()
	status, err := balancer.EnsureLoadBalancer(w.Context(), w.name, service, w.nodes)
	w.must(err)
	service.Finalizers, service.Status.LoadBalancer = []string{servicehelpers.LoadBalancerCleanupFinalizer}, *status
	return w.PutService(service)
}

// abandon returns the name of the orphan that it leaves.
func (w *world) abandon(service *v1.Service) string {
	w.must(w.Client.CoreV1().Services(service.Namespace).Delete(w.Context(), service.Name, metav1.DeleteOptions{}))
	return string(service.UID)
}

// twisted is the memory driver with some answers changed.
type twisted struct {
	*memory.Driver
	plan       func(*driver.Plan)
	footprints func([]driver.Footprint)
	checks     []driver.Check
}

func (d twisted) PlanLoadBalancer(ctx context.Context, req driver.LoadBalancerRequest) (driver.Plan, error) {
	plan, err := d.Driver.PlanLoadBalancer(ctx, req)
	if d.plan != nil {
		d.plan(&plan)
	}
	return plan, err
}

func (d twisted) ListFootprints(ctx context.Context, req driver.FootprintRequest) ([]driver.Footprint, error) {
	footprints, err := d.Driver.ListFootprints(ctx, req)
	d.footprints(footprints)
	return footprints, err
}

func (d twisted) SelfChecks(string) []driver.Check { return d.checks }
