package simtest

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/cloudkeel/cloudkeel/internal/fakeclock"
	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// Rig is a provider on default settings and a fake clock, with a simulator and
// an in-memory cluster. Its methods call the provider as the framework does.
type Rig struct {
	*testing.T
	Harness  *Harness
	Kit      *sim.Kit
	Clock    fakeclock.Clock
	Cluster  *fakecluster.Cluster
	Provider *providers.Cloud
	// Nodes are those that have joined.
	Nodes []*v1.Node
}

// NewRig opens the harness's provider.
func NewRig(t *testing.T, harness *Harness) *Rig {
	t.Helper()
	r := &Rig{T: t, Harness: harness, Kit: harness.Cloud.Kit(), Clock: fakeclock.New(), Cluster: fakecluster.New(t)}
	r.Restart()
	return r
}

// Restart replaces the provider with one that remembers nothing.
func (r *Rig) Restart() {
	r.Helper()
	provider, err := r.Harness.Open(r.Context(), func(s *providers.Settings) { s.Clock = r.Clock })
	r.Must(err)
	r.Cluster.Attach(provider)
	r.Provider = provider
}

// Must stops the test on an error.
func (r *Rig) Must(err error) {
	r.Helper()
	check(r.T, err)
}

// Equal reports a difference. Empty and nil are alike.
func (r *Rig) Equal(what string, got, want any) {
	r.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		r.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// Mentions checks that text holds every part.
func Mentions(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in: %s", part, text)
		}
	}
}

// Fails checks that there is an error, and that it holds every part.
func Fails(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("want an error that mentions %q", parts)
	}
	Mentions(t, err.Error(), parts...)
}

// Join gives each machine an initialised Node, and returns the last.
func (r *Rig) Join(machines ...drivertest.Machine) (node *v1.Node) {
	r.Helper()
	for _, m := range machines {
		node = fakecluster.Node(m.NodeName, m.ProviderID)
		node.Status.NodeInfo.SystemUUID = m.SystemUUID
		node = r.Cluster.PutNode(node)
		r.Nodes = append(r.Nodes, node)
	}
	return node
}

// Instances returns the provider's InstancesV2.
func (r *Rig) Instances() cloudprovider.InstancesV2 {
	instances, _ := r.Provider.InstancesV2()
	return instances
}

// Metadata describes a Node's instance.
func (r *Rig) Metadata(node *v1.Node) *cloudprovider.InstanceMetadata {
	r.Helper()
	metadata, err := r.Instances().InstanceMetadata(r.Context(), node)
	r.Must(err)
	return metadata
}

// Exists reports whether a Node would be kept.
func (r *Rig) Exists(node *v1.Node) bool {
	r.Helper()
	exists, err := r.Instances().InstanceExists(r.Context(), node)
	r.Must(err)
	return exists
}

// Balancer returns the provider's LoadBalancer.
func (r *Rig) Balancer() cloudprovider.LoadBalancer {
	balancer, _ := r.Provider.LoadBalancer()
	return balancer
}

// TryEnsure stores the Service with the edits, and ensures it on all Nodes. It
// returns the Service as it is afterwards.
func (r *Rig) TryEnsure(service *v1.Service, edits ...func(*v1.Service)) (*v1.Service, error) {
	r.Helper()
	service = service.DeepCopy()
	for _, edit := range edits {
		edit(service)
	}
	service = r.Cluster.PutService(service)
	for attempt := 0; ; attempt++ {
		status, err := r.Balancer().EnsureLoadBalancer(r.Context(), clusterName, service, r.Nodes)
		service = r.Cluster.Service(service)
		var retry *cloudproviderapi.RetryError
		switch {
		case err == nil:
			service.Status.LoadBalancer = *status
			return r.Cluster.PutService(service), nil
		case !errors.As(err, &retry) || attempt == 20:
			return service, err
		}
		r.Clock.Step(retry.RetryAfter())
	}
}

// Ensure is TryEnsure for when it must work.
func (r *Rig) Ensure(service *v1.Service, edits ...func(*v1.Service)) *v1.Service {
	r.Helper()
	service, err := r.TryEnsure(service, edits...)
	r.Must(err)
	return service
}

// Update syncs the Service's backends with all Nodes.
func (r *Rig) Update(service *v1.Service) {
	r.Helper()
	r.Must(r.Balancer().UpdateLoadBalancer(r.Context(), clusterName, service, r.Nodes))
}

// TryDelete deletes the load balancer only if the provider says it exists.
func (r *Rig) TryDelete(service *v1.Service) error {
	_, exists, err := r.Balancer().GetLoadBalancer(r.Context(), clusterName, service)
	if err != nil || !exists {
		return err
	}
	return r.Balancer().EnsureLoadBalancerDeleted(r.Context(), clusterName, service)
}

// Delete is TryDelete for when it must work.
func (r *Rig) Delete(service *v1.Service) {
	r.Helper()
	r.Must(r.TryDelete(service))
}

// Calls returns the cloud calls that act makes.
func (r *Rig) Calls(act func()) sim.Calls {
	r.Kit.Reset()
	act()
	return r.Kit.Calls()
}

// Settled checks that a further Ensure writes nothing.
func (r *Rig) Settled(service *v1.Service) {
	r.Helper()
	r.Equal("writes of a further sync", r.Calls(func() { r.Ensure(service) }).Writes().Operations(), []string(nil))
}
