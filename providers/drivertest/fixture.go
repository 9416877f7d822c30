package drivertest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudprovider "k8s.io/cloud-provider"
	cloudproviderapi "k8s.io/cloud-provider/api"
	"k8s.io/utils/clock"

	"github.com/cloudkeel/cloudkeel/internal/fakeclock"
	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/wait"
	"github.com/cloudkeel/cloudkeel/providers"
)

const (
	clusterName = "kubernetes"
	// mostRetries bounds how often a busy cloud may put Ensure off.
	mostRetries = 60
)

// reporter is the part of testing.T that checks use, so that the suite's own
// tests can watch them fail.
type reporter interface {
	fakecluster.T
	Errorf(format string, args ...any)
	Logf(format string, args ...any)
}

// fixture is a provider, a cloud and a cluster for one check.
type fixture struct {
	reporter
	suite   Suite
	variant Variant
	harness Harness
	clock   clock.Clock
	cluster *fakecluster.Cluster
	cloud   *providers.Cloud
	// apart runs a part of the check on a new fixture.
	apart func(name string, run func(*fixture))
}

func newFixture(t reporter, suite Suite, variant Variant, harness Harness) *fixture {
	f := &fixture{reporter: t, suite: suite, variant: variant, harness: harness, clock: fakeclock.New(), cluster: fakecluster.New(t)}
	if suite.RealTime {
		f.clock = clock.RealClock{}
	}
	f.restart()
	return f
}

// restart replaces the provider. Its cache is off, so that every answer is the
// driver's.
func (f *fixture) restart() {
	f.Helper()
	cloud, err := f.harness.Open(f.Context(), func(s *providers.Settings) { s.Clock, s.InstanceCacheAge = f.clock, 0 })
	f.must(err, "opening the provider")
	f.cluster.Attach(cloud)
	f.cloud = cloud
}

func (f *fixture) must(err error, doing string) {
	f.Helper()
	if err != nil {
		f.Fatalf("%s: %v", doing, err)
	}
}

// equal reports a difference. Empty and nil are alike.
func (f *fixture) equal(what string, got, want any, opts ...cmp.Option) {
	f.Helper()
	if diff := cmp.Diff(want, got, append(opts, cmpopts.EquateEmpty())...); diff != "" {
		f.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

var anyOrder = cmpopts.SortSlices(func(a, b string) bool { return a < b })

func (f *fixture) instancesV2() cloudprovider.InstancesV2 {
	instances, _ := f.cloud.InstancesV2()
	return instances
}

// newNode returns the machine's Node as its kubelet would register it.
func newNode(m Machine) *v1.Node {
	node := fakecluster.Node(m.NodeName, "")
	node.Status.NodeInfo.SystemUUID = m.SystemUUID
	return node
}

// join launches a machine and gives it an initialised Node.
func (f *fixture) join() (Machine, *v1.Node) {
	f.Helper()
	m, err := f.harness.Launch(f.Context())
	f.must(err, "launching an instance")
	node := newNode(m)
	node.Spec.ProviderID = m.ProviderID
	metadata, err := f.instancesV2().InstanceMetadata(f.Context(), node)
	f.must(err, "initialising Node "+node.Name)
	node.Status.Addresses = metadata.NodeAddresses
	node.Labels = map[string]string{v1.LabelTopologyZone: metadata.Zone, v1.LabelTopologyRegion: metadata.Region}
	return m, f.cluster.PutNode(node)
}

func (f *fixture) joinNodes(count int) []*v1.Node {
	f.Helper()
	nodes := make([]*v1.Node, count)
	for i := range nodes {
		_, nodes[i] = f.join()
	}
	return nodes
}

func (f *fixture) resources() []string {
	f.Helper()
	resources, err := f.harness.Resources(f.Context())
	f.must(err, "listing resources")
	return resources
}

func (f *fixture) expectResources(when string, want []string) {
	f.Helper()
	f.equal("resources "+when, f.resources(), want, anyOrder)
}

func (f *fixture) expectNoWrites(during string, act func()) {
	f.Helper()
	before := f.harness.Writes()
	act()
	if writes := f.harness.Writes() - before; writes != 0 {
		f.Errorf("%s made %d cloud writes, want none", during, writes)
	}
}

func (f *fixture) cancelled() context.Context {
	ctx, cancel := context.WithCancel(f.Context())
	cancel()
	return ctx
}

func (f *fixture) balancer() cloudprovider.LoadBalancer {
	balancer, _ := f.cloud.LoadBalancer()
	return balancer
}

func tcpPort(number int32) v1.ServicePort {
	return v1.ServicePort{Name: fmt.Sprint("port-", number), Port: number, Protocol: v1.ProtocolTCP}
}

func (f *fixture) newService(name string) *v1.Service {
	f.Helper()
	service := &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec: v1.ServiceSpec{
			Type: v1.ServiceTypeLoadBalancer, Ports: []v1.ServicePort{tcpPort(80)}, IPFamilies: []v1.IPFamily{v1.IPv4Protocol},
			SessionAffinity: v1.ServiceAffinityNone, ExternalTrafficPolicy: v1.ServiceExternalTrafficPolicyCluster,
		},
	}
	if f.variant.Prepare != nil {
		f.variant.Prepare(service)
	}
	return f.cluster.PutService(service)
}

// tryEnsure retries as the framework does. It is safe on any goroutine.
func (f *fixture) tryEnsure(service *v1.Service, nodes []*v1.Node) (*v1.LoadBalancerStatus, error) {
	for attempt := 0; ; attempt++ {
		status, err := f.balancer().EnsureLoadBalancer(f.Context(), clusterName, service, nodes)
		var retry *cloudproviderapi.RetryError
		if !errors.As(err, &retry) || attempt == mostRetries {
			return status, err
		}
		if err := wait.For(f.Context(), f.clock, retry.RetryAfter()); err != nil {
			return nil, err
		}
	}
}

// ensure applies an edit, if any, and returns the Service with its status.
func (f *fixture) ensure(service *v1.Service, nodes []*v1.Node, edits ...func(*v1.ServiceSpec)) *v1.Service {
	f.Helper()
	service = f.cluster.Service(service)
	for _, edit := range edits {
		edit(&service.Spec)
	}
	service = f.cluster.PutService(service)
	status, err := f.tryEnsure(service, nodes)
	f.must(err, "ensuring Service "+service.Name)
	service = f.cluster.Service(service)
	service.Status.LoadBalancer = *status
	return f.cluster.PutService(service)
}

// tryDelete deletes as the framework does: only if Get says "exists".
func (f *fixture) tryDelete(service *v1.Service) error {
	_, exists, err := f.balancer().GetLoadBalancer(f.Context(), clusterName, service)
	if err != nil || !exists {
		return err
	}
	return f.balancer().EnsureLoadBalancerDeleted(f.Context(), clusterName, service)
}

func (f *fixture) delete(service *v1.Service) {
	f.Helper()
	f.must(f.tryDelete(f.cluster.Service(service)), "deleting Service "+service.Name)
}

// expectServed checks that the load balancer does what the Service says.
func (f *fixture) expectServed(when string, service *v1.Service, nodes []*v1.Node) {
	f.Helper()
	inspector, ok := f.harness.(Inspector)
	if !ok {
		f.Fatalf("the driver has load balancers, so its harness must be an Inspector")
	}
	got, err := inspector.Inspect(f.Context(), service)
	f.must(err, "inspecting the load balancer "+when)

	var names []string
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	ranges := service.Spec.LoadBalancerSourceRanges
	if len(ranges) == 0 {
		ranges = []string{"0.0.0.0/0"}
	}
	passesThrough := !slices.ContainsFunc(got.Ports, func(p ExposedPort) bool { return p.NodePort != 0 })
	var want []ExposedPort
	for _, port := range service.Spec.Ports {
		if passesThrough {
			port.NodePort = 0
		}
		want = append(want, ExposedPort{Port: port.Port, NodePort: port.NodePort, Nodes: names, SourceRanges: ranges})
	}
	opts := []cmp.Option{anyOrder, cmpopts.SortSlices(func(a, b ExposedPort) bool { return a.Port < b.Port })}
	if f.variant.IgnoresSourceRanges {
		opts = append(opts, cmpopts.IgnoreFields(ExposedPort{}, "SourceRanges"))
	}
	f.equal("ports of "+service.Name+" "+when, got.Ports, want, opts...)
	if port := service.Spec.HealthCheckNodePort; port != 0 {
		f.equal("health check port "+when, got.HealthCheckPort, port)
	}
}
