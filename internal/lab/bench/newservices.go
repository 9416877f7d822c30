package bench

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// mostServices fits in the API server's range of node ports.
const mostServices = 2000

// serviceFlags keep the Node controllers' calls out of the count.
const serviceFlags = "--controllers=service"

// newServices has each manager build load balancers, restart, and add a Node to them.
func (b *Bench) newServices(ctx context.Context, flags Flags) (Report, error) {
	if !b.Cloud.LoadBalancers {
		return nil, nil
	}
	balance := func(services int, managers ...Manager) (Report, error) {
		setting := Setting{Flags: flags, Nodes: b.Services, Services: services}
		return b.compare(setting, managers, func(who Manager) (outcome, error) {
			return onStage(ctx, b, func(ctx context.Context, s *stage) (outcome, error) { return s.balance(ctx, who, setting) })
		})
	}
	full, err := balance(b.Services, Ours, Upstream)
	if err != nil || flags != Defaults || b.Services < growth*growth {
		return full, err
	}
	small, err := balance(b.Services/growth, Ours)
	return full.Merge(small), err
}

func (s *stage) balance(ctx context.Context, who Manager, setting Setting) (outcome, error) {
	latecomer, err := s.prepareServices(ctx, setting)
	if err != nil {
		return nil, err
	}
	measured := outcome{}
	var manager *lab.Manager
	for _, measure := range []Measure{CreateServices, Restart} {
		if manager != nil {
			manager.Kill()
		}
		ensured := s.announcements("EnsuredLoadBalancer")
		if manager, err = s.start(who, setting.Flags, serviceFlags); err != nil {
			return nil, err
		}
		done := map[Measure]func() int{CreateServices: s.addressed, Restart: ensured}[measure]
		if err := s.await(ctx, "Services", setting.Services, done); err != nil {
			return nil, err
		}
		if err := s.finish(ctx, manager, measure, measured); err != nil {
			return nil, err
		}
		// Events lag, and none of this manager's may pass for the next one's.
		if err := s.await(ctx, "Events", setting.Services, ensured); err != nil {
			return nil, err
		}
	}
	return measured, s.joinServices(ctx, manager, latecomer, measured)
}

// prepareServices returns a further initialised Node that is not in the cluster yet.
func (s *stage) prepareServices(ctx context.Context, setting Setting) (*v1.Node, error) {
	machines, err := s.prepare(ctx, setting.Nodes+1)
	if err != nil {
		return nil, err
	}
	nodes := s.Client.CoreV1().Nodes()
	latecomer, err := nodes.Get(ctx, machines[setting.Nodes].NodeName, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if err := nodes.Delete(ctx, latecomer.Name, metav1.DeleteOptions{}); err != nil {
		return nil, err
	}
	latecomer.ObjectMeta = metav1.ObjectMeta{Name: latecomer.Name, Labels: latecomer.Labels}

	for i := range setting.Services {
		if err := s.CreateServices(ctx, sim.Service(fmt.Sprint("service-", i))); err != nil {
			return nil, err
		}
	}
	s.informers.Core().V1().Services().Informer()
	s.informers.Core().V1().Events().Informer()
	s.watch(ctx)
	return latecomer, nil
}

func (s *stage) joinServices(ctx context.Context, manager *lab.Manager, node *v1.Node, into outcome) error {
	updated, services := s.announcements("UpdatedLoadBalancer"), s.balanced()
	s.meter.reset()
	if _, err := s.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); err != nil {
		return err
	}
	if err := s.await(ctx, "Services updated", len(services), updated); err != nil {
		return err
	}
	if err := s.finish(ctx, manager, JoinServices, into); err != nil {
		return err
	}
	// Few calls are no merit unless the work was done.
	for _, service := range services {
		exposure, err := s.Cloud.Inspect(service)
		if err != nil {
			return err
		}
		if len(exposure.Ports) != 1 || !slices.Contains(exposure.Ports[0].Nodes, node.Name) {
			return fmt.Errorf("the load balancer of %s does not reach the new Node", service.Name)
		}
	}
	return nil
}

func (s *stage) balanced() []*v1.Service {
	services, _ := s.informers.Core().V1().Services().Lister().List(labels.Everything()) // a cache does not fail
	return slicesx.Where(services, func(service *v1.Service) bool { return len(service.Status.LoadBalancer.Ingress) > 0 })
}

func (s *stage) addressed() int { return len(s.balanced()) }

// announcements returns a count of the objects that get an Event with the reason from now on.
func (s *stage) announcements(reason string) func() int {
	events := func() []*v1.Event {
		all, _ := s.informers.Core().V1().Events().Lister().List(labels.Everything())
		return slicesx.Where(all, func(event *v1.Event) bool { return event.Reason == reason })
	}
	earlier := map[types.UID]int32{}
	for _, event := range events() {
		earlier[event.UID] = event.Count
	}
	return func() int {
		objects := sets.New[string]()
		for _, event := range events() {
			if event.Count > earlier[event.UID] {
				objects.Insert(event.InvolvedObject.Name)
			}
		}
		return objects.Len()
	}
}
