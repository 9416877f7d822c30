package drivertest

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	allHistories     = 20
	sampledHistories = 2

	optInAnnotation = "cloudkeel.io/allow-disruptive-changes"
)

func randomHistoriesConverge(f *fixture) {
	count := sampledHistories
	if exhaustive() {
		count = allHistories
	}
	generator := histories(slices.Concat(historyEdits, f.variant.Edits))
	for seed := 1; seed <= count; seed++ {
		f.apart(fmt.Sprint("seed ", seed), func(f *fixture) {
			h := newHistory(f, seed%2 == 1)
			for _, s := range generator.Example(seed) {
				f.Logf("%s", s)
				h.take(s)
			}
			h.settle()
			h.compareWithACleanBuild()
		})
	}
	f.tally(count, "histories")
}

// history is a cluster whose provider is driven as the framework would.
type history struct {
	*fixture
	empty    []string
	machines []Machine
	nodes    []*v1.Node
	services map[string]*v1.Service
	// bystander, if set, is another user's Service. It is never ensured again,
	// so nothing mends harm that the others do to it.
	bystander *v1.Service
}

func newHistory(f *fixture, withBystander bool) *history {
	h := &history{fixture: f, services: map[string]*v1.Service{}}
	h.addNode()
	h.addNode()
	h.empty = f.resources()
	if withBystander {
		h.bystander = f.ensure(f.newService("bystander"), h.nodes)
	}
	return h
}

func (h *history) addNode() {
	m, node := h.join()
	h.machines, h.nodes = append(h.machines, m), append(h.nodes, node)
}

func (h *history) removeNode(i int) {
	h.must(h.harness.Terminate(h.Context(), h.machines[i]), "terminating an instance")
	h.cluster.DeleteNode(h.nodes[i])
	h.machines, h.nodes = slices.Delete(h.machines, i, i+1), slices.Delete(h.nodes, i, i+1)
}

// current returns the Services as they are now, by name.
func (h *history) current() (services []*v1.Service) {
	for _, name := range slices.Sorted(maps.Keys(h.services)) {
		services = append(services, h.cluster.Service(h.services[name]))
	}
	return services
}

func (h *history) take(s step) {
	follow := h.happen(s)
	if s.fault.fault == NoFault {
		follow()
	} else if h.disturb(s.fault, nil, follow) && s.fault.aftermath == dies {
		h.restart()
	}
}

// happen changes the cluster or the cloud, and returns the controller's reaction.
// Errors in that are logged: the controller would retry, and settle does.
func (h *history) happen(s step) (follow func()) {
	service, exists := h.services[s.service]
	if exists {
		service = h.cluster.Service(service)
	}
	switch {
	case s.event == restarted:
		h.restart()
	case s.event == nodeJoined:
		h.addNode()
		return h.updateBackends
	case s.event == nodeLeft && len(h.nodes) > 1:
		h.removeNode(s.pick % len(h.nodes))
		return h.updateBackends
	case s.event == partDestroyed && exists:
		h.destroyPart(service, s.pick)
	case s.event == serviceDeleted && exists:
		service.DeletionTimestamp = new(metav1.NewTime(h.clock.Now()))
		service = h.cluster.PutService(service)
		return func() { h.note(h.process(service)) }
	case s.event == serviceEdited:
		if !exists {
			service = h.newService(s.service)
		}
		s.edit.Apply(service)
		h.services[s.service] = h.cluster.PutService(service)
		return func() { h.note(h.process(h.services[s.service])) }
	}
	return func() {}
}

func (h *history) note(err error) {
	if err != nil {
		h.Logf("  %v", err)
	}
}

// process is the Service controller's sync.
func (h *history) process(service *v1.Service) error {
	if service.DeletionTimestamp == nil {
		return h.sync(service, h.nodes)
	}
	if err := h.tryDelete(service); err != nil {
		return err
	}
	h.expectReleased(service)
	h.cluster.DeleteService(service)
	delete(h.services, service.Name)
	return nil
}

func (h *history) updateBackends() {
	for _, service := range h.current() {
		if service.DeletionTimestamp == nil {
			h.note(h.balancer().UpdateLoadBalancer(h.Context(), clusterName, service, h.nodes))
		}
	}
}

// destroyPart deletes something behind the provider's back. Another process's
// deletion plan says what there is to delete, so the harness need not know.
func (h *history) destroyPart(service *v1.Service, pick int) {
	own := h.cloud
	defer func() { h.cloud = own }()
	h.restart()
	plan, err := h.plan(h.Context(), driver.IntentDelete, service)
	h.note(err)
	// The cloud refuses to delete a part that another depends on.
	for i := range plan.Changes {
		change := plan.Changes[(pick+i)%len(plan.Changes)]
		before := len(h.resources())
		if err := change.Apply(h.Context()); err == nil && len(h.resources()) < before {
			h.Logf("  %s %s %s", change.Verb, change.Kind, change.Name)
			break
		}
	}
	// Building it again may change the address, which can need the owner's consent.
	service = h.cluster.Service(service)
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, optInAnnotation, "true")
	h.cluster.PutService(service)
}

// settle gives the provider one undisturbed sync of each Service.
func (h *history) settle() {
	h.pass(longEnough)
	for _, service := range h.current() {
		h.must(h.process(service), "the last sync of "+service.Name)
	}
	if h.bystander != nil {
		h.must(h.balancer().UpdateLoadBalancer(h.Context(), clusterName, h.cluster.Service(h.bystander), h.nodes), "updating the bystander")
		h.expectServed("in the end", h.bystander, h.nodes)
		h.expectNoWrites("syncing the bystander", func() { h.equal("its address", h.ensure(h.bystander, h.nodes).Status, h.bystander.Status) })
		h.services[h.bystander.Name] = h.bystander
	}
	for _, service := range h.current() {
		h.expectServed("in the end", service, h.nodes)
		h.expectNoWrites("a further sync of "+service.Name, func() { h.ensure(service, h.nodes) })
	}
}

func (h *history) compareWithACleanBuild() {
	lived, services := h.resources(), h.current()
	for i, service := range services {
		h.delete(service)
		services[i] = h.cluster.Service(service) // without what the driver wrote on it
		h.cluster.DeleteService(service)
	}
	h.expectResources("after all deletions", h.empty)

	h.restart()
	for _, service := range services {
		service.UID, service.Status = "", v1.ServiceStatus{}
		h.must(h.sync(h.cluster.PutService(service), h.nodes), "building "+service.Name+" afresh")
	}
	h.expectLikeResources("resources after the history, against a clean build", lived, h.resources())
}
