package drivertest

import (
	"errors"
	"fmt"
	"slices"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudprovider "k8s.io/cloud-provider"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/cloudkeel/cloudkeel/internal/wait"
)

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

// sync ensures a Service as it is now, and stores its status.
func (f *fixture) sync(service *v1.Service, nodes []*v1.Node) error {
	status, err := f.tryEnsure(f.cluster.Service(service), nodes)
	if err == nil {
		service = f.cluster.Service(service)
		service.Status.LoadBalancer = *status
		f.cluster.PutService(service)
	}
	return err
}

// ensure applies an edit, if any, and returns the Service with its status.
func (f *fixture) ensure(service *v1.Service, nodes []*v1.Node, edits ...func(*v1.ServiceSpec)) *v1.Service {
	f.Helper()
	service = f.cluster.Service(service)
	for _, edit := range edits {
		edit(&service.Spec)
	}
	f.must(f.sync(f.cluster.PutService(service), nodes), "ensuring Service "+service.Name)
	return f.cluster.Service(service)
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

func (f *fixture) inspect(service *v1.Service) Exposure {
	f.Helper()
	inspector, ok := f.harness.(Inspector)
	if !ok {
		f.Fatalf("the driver has load balancers, so its harness must be an Inspector")
	}
	exposure, err := inspector.Inspect(f.Context(), service)
	f.must(err, "inspecting the load balancer of "+service.Name)
	return exposure
}

// expectServed checks that the load balancer does what the Service says.
func (f *fixture) expectServed(when string, service *v1.Service, nodes []*v1.Node) {
	f.Helper()
	got := f.inspect(service)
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
