package drivertest

import (
	v1 "k8s.io/api/core/v1"
)

// Edit is a change to a Service that only some clouds can follow, or that only
// they care about.
type Edit struct {
	Name  string
	Apply func(*v1.Service)
	// ChangesAddress is set if the load balancer cannot keep its address.
	ChangesAddress bool
}

var commonEdits = []Edit{
	{Name: "ports", Apply: func(s *v1.Service) { s.Spec.Ports = []v1.ServicePort{tcpPort(443)} }},
	{Name: "access", Apply: func(s *v1.Service) {
		s.Spec.ExternalTrafficPolicy, s.Spec.LoadBalancerSourceRanges = v1.ServiceExternalTrafficPolicyLocal, []string{"192.0.2.0/24"}
	}},
}

func balancerSurvivesAFaultAtAnyCall(f *fixture) {
	f.sweep("create", func(f *fixture) (task, []string) {
		nodes := f.joinNodes(2)
		return f.ensuring(f.newService("web"), nodes), f.resources()
	})
	for _, edit := range append(commonEdits, f.variant.Edits...) {
		f.sweep("edit "+edit.Name, func(f *fixture) (task, []string) { return prepareEdit(f, edit) })
	}
	f.sweep("backends", prepareBackends)
	f.sweep("delete", prepareDeletion)
}

func (f *fixture) ensuring(service *v1.Service, nodes []*v1.Node) task {
	return task{
		do: func() error { return f.sync(service, nodes) },
		verify: func() {
			f.expectServed("once it is ensured", service, nodes)
			f.expectNoWrites("a further sync", func() { f.ensure(service, nodes) })
		},
		remove: func() {
			f.delete(service)
			f.expectReleased(service)
		},
	}
}

// expectReleased checks that the driver does not keep a Service from going.
func (f *fixture) expectReleased(service *v1.Service) {
	f.Helper()
	f.equal("finalizers of "+service.Name+" after deletion", f.cluster.Service(service).Finalizers, []string(nil))
}

func prepareEdit(f *fixture, edit Edit) (task, []string) {
	nodes := f.joinNodes(2)
	empty := f.resources()
	service := f.ensure(f.newService("web"), nodes)
	edit.Apply(service)
	service = f.cluster.PutService(service)

	work := f.ensuring(service, nodes)
	verify := work.verify
	work.verify = func() {
		if verify(); !edit.ChangesAddress {
			f.equal("address", f.cluster.Service(service).Status, service.Status)
		}
	}
	return work, empty
}

func prepareBackends(f *fixture) (task, []string) {
	nodes := f.joinNodes(3)
	empty := f.resources()
	service := f.ensure(f.newService("web"), nodes[:2])
	nodes[0].Labels[v1.LabelNodeExcludeBalancers] = "true"
	f.cluster.PutNode(nodes[0])
	work := f.ensuring(service, nodes[1:])
	work.do = func() error {
		return f.balancer().UpdateLoadBalancer(f.Context(), clusterName, f.cluster.Service(service), nodes[1:])
	}
	work.verify = func() { f.expectServed("once its backends are updated", service, nodes[1:]) }
	return work, empty
}

func prepareDeletion(f *fixture) (task, []string) {
	nodes := f.joinNodes(2)
	empty := f.resources()
	service := f.ensure(f.newService("web"), nodes)
	return task{
		do:      func() error { return f.tryDelete(f.cluster.Service(service)) },
		verify:  func() { f.expectReleased(service) },
		remove:  func() {},
		deletes: true,
	}, empty
}

// The framework lets a Service go once it hears that nothing is left.
func wrongAccountIsNeverAbsence(f *fixture) {
	service := f.ensure(f.newService("web"), f.joinNodes(2))
	f.moveElsewhere()
	if err := f.tryDelete(service); err == nil {
		f.Errorf("a provider in the wrong account calls the load balancer deleted")
	}
}
