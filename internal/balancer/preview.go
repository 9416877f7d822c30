package balancer

import (
	"context"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Preview returns the plan that an operation would start from, and applies
// nothing. A change whose WithoutOptIn is not Proceed would not be made.
func (b *Balancer) Preview(ctx context.Context, intent driver.Intent, clusterName string, service *v1.Service, nodes []*v1.Node) (driver.Plan, error) {
	ctx, end, err := b.begin(ctx, service)
	if err != nil {
		return driver.Plan{}, err
	}
	defer end()

	if _, err := optedIn(service); err != nil && intent == driver.IntentEnsure {
		return driver.Plan{}, err
	}
	req := b.request(intent, clusterName, service, nodes)
	plan, err := b.Planner.PlanLoadBalancer(ctx, req)
	if err != nil {
		return driver.Plan{}, err
	}
	if intent == driver.IntentDelete {
		err = b.checkAbsence(ctx, service, plan)
	}
	for i := range plan.Changes {
		if req.OptedIn || intent == driver.IntentDelete {
			plan.Changes[i].WithoutOptIn = driver.Proceed
		}
	}
	return plan, err
}

// OptIn is the annotation that allows withheld changes, as a user writes it.
func OptIn() string { return allowDisruption.Name() + "=true" }

// Sweep applies deletion plans that belong to no Service, as a Service's are
// applied, until one is empty.
func (b *Balancer) Sweep(ctx context.Context, name string, plan func(context.Context) (driver.Plan, error)) error {
	sweeper := &Balancer{
		Provider: b.Provider, Planner: plannerFunc(plan), Inventory: b.Inventory, View: b.View,
		Events: b.Events, Guard: b.Guard, Gate: b.Gate, Clock: b.Clock, Timeout: b.Timeout,
	}
	nobody := &v1.Service{}
	nobody.Name = name
	return sweeper.EnsureLoadBalancerDeleted(ctx, "", nobody)
}

type plannerFunc func(context.Context) (driver.Plan, error)

func (f plannerFunc) PlanLoadBalancer(ctx context.Context, _ driver.LoadBalancerRequest) (driver.Plan, error) {
	return f(ctx)
}
