package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/cloudkeel/cloudkeel/internal/balancer"
	"github.com/cloudkeel/cloudkeel/internal/cluster"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

func wantsBalancer(service *v1.Service) bool {
	return service.Spec.Type == v1.ServiceTypeLoadBalancer && service.Spec.LoadBalancerClass == nil
}

// needsCleanup is the Service controller's rule for deleting a load balancer.
func needsCleanup(service *v1.Service) bool {
	return servicehelpers.HasLBFinalizer(service) && (service.DeletionTimestamp != nil || service.Spec.Type != v1.ServiceTypeLoadBalancer)
}

func (s *Session) planServices(ctx context.Context) []Object {
	services := slicesx.Where(s.services, func(service *v1.Service) bool {
		return service.Spec.Type == v1.ServiceTypeLoadBalancer || needsCleanup(service)
	})
	nodes := slicesx.Where(s.nodes, cluster.Balanceable)
	return each(s.Progress, "Planning Services", services, func(service *v1.Service) Object {
		o := Object{Kind: serviceKind, Name: nameOf(service)}
		switch {
		case !s.uses(driver.LoadBalancers):
			o.warn("Left alone: load balancers are off, or provider %s has none.", s.Cloud.ProviderName())
		case needsCleanup(service):
			s.planCleanup(ctx, &o, service)
		case !wantsBalancer(service):
			o.warn("Left to the controller of its loadBalancerClass, %s.", *service.Spec.LoadBalancerClass)
		default:
			s.planEnsure(ctx, &o, service, nodes)
		}
		return o
	})
}

func (s *Session) planCleanup(ctx context.Context, o *Object, service *v1.Service) {
	plan, err := s.balancer().Preview(ctx, driver.IntentDelete, s.ClusterName, service, nil)
	if err != nil && !errors.Is(err, driver.ErrUnmanaged) {
		o.fail(err)
		return
	}
	o.adopt(plan)
	o.change(driver.Update, "remove finalizer "+servicehelpers.LoadBalancerCleanupFinalizer, false)
}

func (s *Session) planEnsure(ctx context.Context, o *Object, service *v1.Service, nodes []*v1.Node) {
	if !servicehelpers.HasLBFinalizer(service) {
		o.change(driver.Update, "add finalizer "+servicehelpers.LoadBalancerCleanupFinalizer, false)
	}
	plan, err := s.balancer().Preview(ctx, driver.IntentEnsure, s.ClusterName, service, nodes)
	switch {
	case errors.Is(err, driver.ErrUnmanaged):
		o.warn("Left to another controller, which its annotations or finalizers name.")
		return
	case errors.Is(err, driver.ErrBusy):
		o.fail(fmt.Errorf("%w; plan again when it has settled", err))
		return
	case err != nil:
		o.fail(err)
		return
	}
	published := addressesIn(&service.Status.LoadBalancer)
	complete := o.adopt(plan)
	switch planned := addressesIn(plan.Status); {
	case len(o.Errors) > 0:
	case !plan.Exists && published != "":
		o.change(driver.Update, "replace the address "+published+", whose load balancer was not found", true)
	case complete && planned != "" && planned != published:
		o.change(driver.Update, "publish the address "+planned, published != "")
	}
}

// adopt records a driver's plan as the core would apply it, and reports whether
// that is all there would be to do.
func (o *Object) adopt(plan driver.Plan) (complete bool) {
	o.Warnings = append(o.Warnings, plan.Warnings...)
	if len(plan.Unchecked) > 0 {
		o.warn("Not compared, because the credentials may not read them: %s.", strings.Join(plan.Unchecked, ", "))
	}
	refused := slices.ContainsFunc(plan.Changes, func(c driver.Change) bool { return c.WithoutOptIn == driver.Refuse })
	if refused {
		o.fail(errors.New("no change would be made until the Service is annotated with " + balancer.OptIn()))
	}
	complete = !refused
	for _, planned := range plan.Changes {
		change := changeOf(planned)
		change.Withheld = refused || planned.WithoutOptIn != driver.Proceed
		o.Changes = append(o.Changes, change)
		complete = complete && (change.Withheld || !planned.Replan)
	}
	if !complete && !refused {
		o.warn("More changes may follow, which depend on the results of these.")
	}
	return complete
}

func addressesIn(status *v1.LoadBalancerStatus) string {
	if status == nil {
		return ""
	}
	return strings.Join(slicesx.Map(status.Ingress, func(i v1.LoadBalancerIngress) string {
		return strings.TrimSpace(i.IP + " " + i.Hostname)
	}), ", ")
}
