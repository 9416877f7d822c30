package drivertest

import (
	"context"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/utils/clock"

	"github.com/cloudkeel/cloudkeel/internal/fakeclock"
	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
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
