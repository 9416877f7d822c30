package drivertest

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

var loadBalancerChecks = []check{
	{"ServesTheService", driver.LoadBalancers, servesTheService},
	{"SecondEnsureWritesNothing", driver.LoadBalancers, secondEnsureWritesNothing},
	{"PlanningOnlyReads", driver.LoadBalancers, planningOnlyReads},
	{"FollowsPorts", driver.LoadBalancers, followsPorts},
	{"FollowsNodes", driver.LoadBalancers, followsNodes},
	{"FollowsTrafficPolicy", driver.LoadBalancers, followsTrafficPolicy},
	{"FollowsSourceRanges", driver.LoadBalancers, followsSourceRanges},
	{"AnnotatedSourceRangesHold", driver.LoadBalancers, annotatedSourceRangesHold},
	{"UpdateNeverCreates", driver.LoadBalancers, updateNeverCreates},
	{"DeletionLeavesNothingAndSparesOthers", driver.LoadBalancers, deletionLeavesNothingAndSparesOthers},
	{"OutageIsNeverAbsence", driver.LoadBalancers, outageIsNeverAbsence},
	{"ConcurrentServicesShareParts", driver.LoadBalancers, concurrentServicesShareParts},
	{"HonoursCancellation", driver.LoadBalancers, balancerHonoursCancellation},
}

func servesTheService(f *fixture) {
	nodes, service := f.joinNodes(2), f.newService("web")
	given, givenNode := service.DeepCopy(), nodes[0].DeepCopy()
	status, err := f.tryEnsure(given, nodes)
	f.must(err, "EnsureLoadBalancer")
	f.equal("the Service that the driver was given", given, service)
	f.equal("the Node that the driver was given", nodes[0], givenNode)
	if len(status.Ingress) == 0 || status.Ingress[0].IP+status.Ingress[0].Hostname == "" {
		f.Errorf("the status has no address: %+v", status)
	}
	f.expectServed("after creation", service, nodes)

	got, exists, err := f.balancer().GetLoadBalancer(f.Context(), clusterName, f.cluster.Service(service))
	f.must(err, "GetLoadBalancer")
	f.equal("exists", exists, true)
	f.equal("status from GetLoadBalancer", got, status)
}

func secondEnsureWritesNothing(f *fixture) {
	nodes := f.joinNodes(2)
	service := f.ensure(f.newService("web"), nodes)
	for _, who := range []string{"the same process", "a new process"} {
		f.expectNoWrites("a second sync by "+who, func() {
			f.equal("status", f.ensure(service, nodes).Status, service.Status)
			f.must(f.balancer().UpdateLoadBalancer(f.Context(), clusterName, service, nodes), "UpdateLoadBalancer")
		})
		f.restart()
	}
}

func (f *fixture) plan(ctx context.Context, intent driver.Intent, service *v1.Service) (driver.Plan, error) {
	return f.cloud.Driver().(driver.LoadBalancerPlanner).PlanLoadBalancer(ctx, driver.LoadBalancerRequest{
		Intent: intent, ClusterName: clusterName, Service: service, Previous: service,
		Backends: func(context.Context, []*v1.Node) ([]driver.Backend, error) { return nil, nil },
	})
}

func planningOnlyReads(f *fixture) {
	existing := f.ensure(f.newService("existing"), f.joinNodes(1))
	for _, service := range []*v1.Service{existing, f.newService("new")} {
		for _, intent := range []driver.Intent{driver.IntentEnsure, driver.IntentBackends, driver.IntentDelete} {
			f.expectNoWrites("planning", func() {
				plan, err := f.plan(f.Context(), intent, service)
				f.must(err, "PlanLoadBalancer")
				f.equal("Plan.Exists for Service "+service.Name, plan.Exists, service == existing)
			})
		}
	}
}

// walk takes a Service through edits. Each must take effect at the same
// address and settle, and deletion must then leave nothing.
func (f *fixture) walk(edits ...func(*v1.ServiceSpec)) {
	f.Helper()
	nodes := f.joinNodes(2)
	before := f.resources()
	service := f.ensure(f.newService("web"), nodes)
	address := service.Status
	for i, edit := range edits {
		when := fmt.Sprint("after edit ", i+1)
		service = f.ensure(service, nodes, edit)
		f.expectServed(when, service, nodes)
		f.equal("address "+when, service.Status, address)
		f.expectNoWrites("a second sync "+when, func() { f.ensure(service, nodes) })
	}
	f.delete(service)
	f.expectResources("after deletion", before)
}

func followsPorts(f *fixture) {
	f.walk(
		func(s *v1.ServiceSpec) { s.Ports = append(s.Ports, tcpPort(443)) },
		func(s *v1.ServiceSpec) { s.Ports[0].NodePort = 0 }, // gets a new one
		func(s *v1.ServiceSpec) { s.Ports[1].Port = 8443 },
		func(s *v1.ServiceSpec) { s.Ports = s.Ports[1:] },
	)
}

func followsTrafficPolicy(f *fixture) {
	nodes := f.joinNodes(1)
	service := f.ensure(f.newService("probed"), nodes)
	local := func(s *v1.ServiceSpec) { s.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyLocal }
	cluster := func(s *v1.ServiceSpec) { s.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyCluster }
	f.expectServed("after creation", service, nodes)
	original := f.inspect(service).HealthCheckPort
	f.ensure(f.ensure(service, nodes, local), nodes, cluster)
	f.equal("health check port back under policy Cluster", f.inspect(service).HealthCheckPort, original)
	f.delete(service)

	f.walk(local, cluster, local)
}

func followsSourceRanges(f *fixture) {
	from := func(ranges ...string) func(*v1.ServiceSpec) {
		return func(s *v1.ServiceSpec) { s.LoadBalancerSourceRanges = ranges }
	}
	f.walk(from("192.0.2.0/24"), from("198.51.100.0/24", "203.0.113.0/24"), from())
}

// The annotation counts while the spec has no ranges. A value that cannot be
// read must not pass for no value, which admits everyone.
func annotatedSourceRangesHold(f *fixture) {
	nodes, service := f.joinNodes(1), f.newService("web")
	annotate := func(value string) {
		service = f.cluster.Service(service)
		metav1.SetMetaDataAnnotation(&service.ObjectMeta, v1.AnnotationLoadBalancerSourceRangesKey, value)
		service = f.cluster.PutService(service)
	}
	annotate("192.0.2.0/24, 198.51.100.0/24")
	want := f.ensure(service, nodes)
	want.Spec.LoadBalancerSourceRanges = []string{"192.0.2.0/24", "198.51.100.0/24"}
	f.expectServed("with annotated source ranges", want, nodes)

	for _, malformed := range []string{",", "192.0.2.0/33"} {
		annotate(malformed)
		_, _ = f.tryEnsure(service, nodes) // it may fail and keep the ranges, or warn and close them
		for _, port := range f.inspect(service).Ports {
			if wider := slicesx.Without(port.SourceRanges, want.Spec.LoadBalancerSourceRanges); len(wider) > 0 && !f.variant.IgnoresSourceRanges {
				f.Errorf("the source ranges %q admit %q", malformed, wider)
			}
		}
	}
	f.delete(service)
}

func followsNodes(f *fixture) {
	nodes := f.joinNodes(2)
	service := f.ensure(f.newService("web"), nodes)
	update := func(when string, nodes []*v1.Node) {
		f.must(f.balancer().UpdateLoadBalancer(f.Context(), clusterName, service, nodes), "UpdateLoadBalancer "+when)
	}
	m, joined := f.join()
	update("with a new Node", append(nodes, joined))
	f.expectServed("with a new Node", service, append(nodes, joined))

	f.must(f.harness.Terminate(f.Context(), m), "terminating an instance")
	f.cluster.DeleteNode(joined)
	update("after two Nodes left", nodes[:1])
	f.expectServed("after two Nodes left", service, nodes[:1])

	update("with no Nodes", nil)
	update("with the Nodes back", nodes)
	f.expectServed("with the Nodes back", service, nodes)
}

func updateNeverCreates(f *fixture) {
	nodes, service := f.joinNodes(1), f.newService("web")
	f.expectNoWrites("UpdateLoadBalancer with no load balancer", func() {
		if err := f.balancer().UpdateLoadBalancer(f.Context(), clusterName, service, nodes); err == nil {
			f.Errorf("UpdateLoadBalancer succeeded with no load balancer")
		}
	})
}

func deletionLeavesNothingAndSparesOthers(f *fixture) {
	nodes := f.joinNodes(2)
	empty := f.resources()
	// The first Service makes the shared parts, and they must outlive it. The
	// names differ late, in case resource names are cut short.
	doomed := f.ensure(f.newService("long-named-service-one"), nodes)
	kept := f.ensure(f.newService("long-named-service-two"), nodes)

	f.restart()
	f.delete(doomed)
	f.expectServed("after another Service's deletion", kept, nodes)
	f.expectNoWrites("syncing the remaining Service", func() { f.ensure(kept, nodes) })
	_, exists, err := f.balancer().GetLoadBalancer(f.Context(), clusterName, f.cluster.Service(doomed))
	f.must(err, "GetLoadBalancer")
	f.equal("exists after deletion", exists, false)
	f.expectNoWrites("a second deletion", func() {
		f.must(f.balancer().EnsureLoadBalancerDeleted(f.Context(), clusterName, f.cluster.Service(doomed)), "a second deletion")
	})

	f.delete(kept)
	f.expectResources("after both deletions", empty)
}

func outageIsNeverAbsence(f *fixture) {
	service := f.ensure(f.newService("web"), f.joinNodes(1))
	f.harness.SetOutage(true)
	defer f.harness.SetOutage(false)
	if _, exists, err := f.balancer().GetLoadBalancer(f.Context(), clusterName, service); err == nil && !exists {
		f.Errorf("GetLoadBalancer calls the load balancer gone in an outage")
	}
	if err := f.balancer().EnsureLoadBalancerDeleted(f.Context(), clusterName, service); err == nil {
		f.Errorf("EnsureLoadBalancerDeleted succeeded in an outage")
	}
}

func concurrentServicesShareParts(f *fixture) {
	nodes := f.joinNodes(2)
	empty := f.resources()
	var old []*v1.Service
	for round, count := range []int{3, 3, 0} {
		var group errgroup.Group
		created := make([]*v1.Service, count)
		for i := range created {
			created[i] = f.newService(fmt.Sprintf("web-%d-%d", round, i))
		}
		for _, service := range old {
			service := f.cluster.Service(service)
			group.Go(func() error { return f.tryDelete(service) })
		}
		for _, service := range created {
			group.Go(func() error {
				_, err := f.tryEnsure(service, nodes)
				return err
			})
		}
		f.must(group.Wait(), "creating and deleting side by side")
		for _, service := range created {
			f.expectServed("after others came and went", service, nodes)
		}
		old = created
	}
	f.expectResources("after all deletions", empty)
}

func balancerHonoursCancellation(f *fixture) {
	nodes, service := f.joinNodes(1), f.newService("web")
	f.expectNoWrites("a cancelled operation", func() {
		if _, err := f.plan(f.cancelled(), driver.IntentEnsure, service); !errors.Is(err, context.Canceled) {
			f.Errorf("PlanLoadBalancer with a cancelled context: error %v; want context.Canceled", err)
		}
		if _, err := f.balancer().EnsureLoadBalancer(f.cancelled(), clusterName, service, nodes); !errors.Is(err, context.Canceled) {
			f.Errorf("EnsureLoadBalancer with a cancelled context: error %v; want context.Canceled", err)
		}
	})
}
