// Package balancer builds every load-balancer operation on a driver's plans.
package balancer

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	cloudproviderapi "k8s.io/cloud-provider/api"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/cloudkeel/cloudkeel/internal/cluster"
	"github.com/cloudkeel/cloudkeel/internal/guard"
	"github.com/cloudkeel/cloudkeel/internal/inventory"
	"github.com/cloudkeel/cloudkeel/internal/locks"
	"github.com/cloudkeel/cloudkeel/internal/wait"
	"github.com/cloudkeel/cloudkeel/internal/writegate"
	"github.com/cloudkeel/cloudkeel/providers/annotation"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	// ensurePatience is how long Ensure waits for a busy cloud before it frees
	// its worker, and ensureRetry how soon it then wants to be called again.
	ensurePatience = 10 * time.Second
	ensureRetry    = 10 * time.Second
)

// Balancer implements cloudprovider.LoadBalancer. It is safe for concurrent
// use once its fields are set.
type Balancer struct {
	Provider  string
	Planner   driver.LoadBalancerPlanner
	Inventory *inventory.Inventory
	View      *cluster.View
	Events    *cluster.Events
	Guard     *guard.Guard
	Gate      *writegate.Gate
	Clock     clock.Clock
	// Timeout is the deadline of one operation.
	Timeout time.Duration

	services locks.Set
	parts    locks.Set
	history  history
}

// GetLoadBalancerName implements cloudprovider.LoadBalancer.
func (b *Balancer) GetLoadBalancerName(_ context.Context, clusterName string, service *v1.Service) string {
	if namer, ok := b.Planner.(driver.LoadBalancerNamer); ok {
		return namer.LoadBalancerName(clusterName, service)
	}
	return cloudprovider.DefaultLoadBalancerName(service)
}

// GetLoadBalancer reports "exists" while there is anything to delete, because
// the framework skips deletion otherwise.
func (b *Balancer) GetLoadBalancer(ctx context.Context, clusterName string, service *v1.Service) (*v1.LoadBalancerStatus, bool, error) {
	ctx, end, err := b.begin(ctx, service)
	if err != nil {
		return nil, false, err
	}
	defer end()

	plan, err := b.Planner.PlanLoadBalancer(ctx, b.request(driver.IntentDelete, clusterName, service, nil))
	switch {
	case errors.Is(err, driver.ErrUnmanaged):
		return nil, false, nil
	case errors.Is(err, driver.ErrBusy):
		return &v1.LoadBalancerStatus{}, true, nil
	case err != nil:
		return nil, false, err
	}
	if err := b.checkAbsence(ctx, service, plan); err != nil {
		return nil, false, err
	}
	if len(plan.Changes) == 0 && b.history.doubt(service, b.Clock.Now()) <= 0 {
		return nil, false, nil
	}
	return status(plan), true, nil
}

// checkAbsence wants proof before it believes that a Service with an address has
// no load balancer. The wrong account says the same, and the real one would leak.
func (b *Balancer) checkAbsence(ctx context.Context, service *v1.Service, plan driver.Plan) error {
	if plan.Exists || len(service.Status.LoadBalancer.Ingress) == 0 {
		return nil
	}
	if err := b.Guard.SeesCluster(ctx); err != nil {
		return fmt.Errorf("the Service has an address, but its load balancer was not found: %w", err)
	}
	return nil
}

// EnsureLoadBalancer implements cloudprovider.LoadBalancer.
func (b *Balancer) EnsureLoadBalancer(ctx context.Context, clusterName string, service *v1.Service, nodes []*v1.Node) (*v1.LoadBalancerStatus, error) {
	ctx, end, err := b.begin(ctx, service)
	if err != nil {
		return nil, err
	}
	defer end()

	plan, err := b.ensure(ctx, clusterName, service, nodes)
	var invalid *annotation.Error
	switch {
	case errors.Is(err, driver.ErrUnmanaged):
		b.history.forget(service)
		return nil, cloudprovider.ImplementedElsewhere
	case errors.Is(err, driver.ErrBusy):
		return nil, cloudproviderapi.NewRetryError(err.Error(), ensureRetry)
	case errors.As(err, &invalid):
		b.Events.Warn(ctx, service, "InvalidAnnotation", err.Error())
		return nil, err
	case err != nil:
		return nil, err
	}
	b.history.ensured(clusterName, service)
	return status(plan), nil
}

func (b *Balancer) ensure(ctx context.Context, clusterName string, service *v1.Service, nodes []*v1.Node) (driver.Plan, error) {
	if _, err := optedIn(service); err != nil {
		return driver.Plan{}, err
	}
	b.history.saw(service)
	req := b.request(driver.IntentEnsure, clusterName, service, nodes)
	return b.converge(ctx, req, ensurePatience, func(plan driver.Plan) ([]driver.Change, error) {
		b.announce(ctx, service, plan)
		return b.permitted(ctx, req, plan)
	})
}

// UpdateLoadBalancer changes backends only, and never creates a load balancer.
func (b *Balancer) UpdateLoadBalancer(ctx context.Context, clusterName string, service *v1.Service, nodes []*v1.Node) error {
	ctx, end, err := b.begin(ctx, service)
	if err != nil {
		return err
	}
	defer end()

	// The framework may hand over a Service that Ensure or Delete has overtaken.
	if current, err := b.View.Service(service.Namespace, service.Name); err == nil {
		if !stillWanted(service, current) {
			return nil
		}
		service = current
	}
	req := b.request(driver.IntentBackends, clusterName, service, nodes)
	_, err = b.converge(ctx, req, b.Timeout, func(plan driver.Plan) ([]driver.Change, error) {
		if !plan.Exists {
			return nil, errors.New("the load balancer does not exist")
		}
		return b.permitted(ctx, req, plan)
	})
	if errors.Is(err, driver.ErrUnmanaged) {
		return cloudprovider.ImplementedElsewhere
	}
	return err
}

// EnsureLoadBalancerDeleted succeeds only when a fresh plan finds nothing left.
func (b *Balancer) EnsureLoadBalancerDeleted(ctx context.Context, clusterName string, service *v1.Service) error {
	ctx, end, err := b.begin(ctx, service)
	if err != nil {
		return err
	}
	defer end()

	b.history.stopRepairs(service)
	req := b.request(driver.IntentDelete, clusterName, service, nil)
	sweep := func() error {
		_, err := b.converge(ctx, req, b.Timeout, func(plan driver.Plan) ([]driver.Change, error) {
			return plan.Changes, nil
		})
		return err
	}
	err = sweep()
	if doubt := b.history.doubt(service, b.Clock.Now()); err == nil && doubt > 0 {
		if err = wait.For(ctx, b.Clock, doubt); err == nil {
			err = sweep()
		}
	}
	if err != nil && !errors.Is(err, driver.ErrUnmanaged) {
		return err
	}
	b.history.forget(service)
	return nil
}

// Forget drops what is remembered about a Service that no longer exists.
func (b *Balancer) Forget(service *v1.Service) {
	b.history.forget(service)
}

// begin starts an operation: one at a time for each Service, with a deadline.
func (b *Balancer) begin(ctx context.Context, service *v1.Service) (_ context.Context, end func(), _ error) {
	ctx = klog.NewContext(ctx, klog.FromContext(ctx).WithValues("service", klog.KObj(service)))
	// By name, since some clouds name resources so and a Service can be recreated.
	unlock, err := b.services.Lock(ctx, locks.Exclusive, service.Namespace+"/"+service.Name)
	if err != nil {
		return nil, nil, fmt.Errorf("waiting for another operation on the Service: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, b.Timeout)
	return ctx, func() { cancel(); unlock() }, nil
}

func (b *Balancer) request(intent driver.Intent, clusterName string, service *v1.Service, nodes []*v1.Node) driver.LoadBalancerRequest {
	allowed, _ := optedIn(service) // a bad value is no consent, and Ensure reports it
	return driver.LoadBalancerRequest{
		Intent:      intent,
		ClusterName: clusterName,
		Service:     service,
		Previous:    b.history.previous(service),
		OptedIn:     allowed,
		Nodes:       nodes,
		Backends:    b.Inventory.Backends,
		Services:    b.View.Services,
	}
}

func stillWanted(known, current *v1.Service) bool {
	return current.UID == known.UID && current.DeletionTimestamp == nil &&
		current.Spec.Type == v1.ServiceTypeLoadBalancer && current.Spec.LoadBalancerClass == nil
}

func status(plan driver.Plan) *v1.LoadBalancerStatus {
	if plan.Status == nil {
		return &v1.LoadBalancerStatus{}
	}
	return plan.Status
}
