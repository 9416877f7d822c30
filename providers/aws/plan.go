package aws

import (
	"context"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// The kinds of resource that changes name, besides load balancers.
const (
	groupResource       = "security group"
	listenerResource    = "listener"
	targetGroupResource = "target group"
)

// planner makes one plan. Its methods that take a context read the cloud. The
// others only compare, and leave the writing to the changes that they add.
type planner struct {
	*cloud
	req   driver.LoadBalancerRequest
	names names
	// spec is the Service as it is now, and previous as it was last ensured.
	spec, previous spec
	// vpcGroups was read for this plan, and backends holds the selected Nodes'.
	vpcGroups securityGroups
	backends  []driver.Instance

	plan planning.Draft
}

// PlanLoadBalancer implements driver.LoadBalancerPlanner.
func (c *cloud) PlanLoadBalancer(ctx context.Context, req driver.LoadBalancerRequest) (driver.Plan, error) {
	wanted := kindOf(req.Service)
	if wanted == foreignKind {
		return driver.Plan{}, driver.ErrUnmanaged
	}
	p := &planner{
		cloud: c, req: req, names: namesOf(req.Service, c.cluster.id, req.ClusterName),
		plan: planning.Draft{Plan: driver.Plan{Status: &v1.LoadBalancerStatus{}, AddsOnly: true}},
	}
	p.readAs(wanted)

	var err error
	switch {
	case req.Intent == driver.IntentDelete:
		err = p.planDeletion(ctx)
	case req.Intent == driver.IntentBackends:
		err = p.planBackends(ctx)
	case p.spec.err != nil:
		err = p.spec.err
	case wanted == classicKind:
		err = p.planClassic(ctx)
	default:
		err = p.planNetwork(ctx)
	}
	if err != nil {
		return driver.Plan{}, err
	}
	p.plan.Warnings = append(p.plan.Warnings, p.spec.warnings...)
	return p.plan.Plan, nil
}

func (p *planner) readAs(k kind) {
	p.spec, p.previous = parseSpec(p.req.Service, k, p.cfg), parseSpec(p.req.Previous, k, p.cfg)
}

// planBackends serves whichever kind exists: a change of type may be waiting
// for its opt-in.
func (p *planner) planBackends(ctx context.Context) error {
	byKind := map[kind]func(context.Context) error{classicKind: p.planClassicBackends, networkKind: p.planNetworkBackends}
	if err := byKind[p.spec.kind](ctx); err != nil || p.plan.Exists {
		return err
	}
	p.readAs(p.spec.kind.other())
	return byKind[p.spec.kind](ctx)
}

func (k kind) other() kind {
	if k == classicKind {
		return networkKind
	}
	return classicKind
}

// readBackends finds the selected Nodes' instances and the VPC's groups.
func (p *planner) readBackends(ctx context.Context) error {
	backends, err := p.req.Backends(ctx, slicesx.Where(p.req.Nodes, p.spec.nodeLabels.Matches))
	if err != nil {
		return err
	}
	p.backends = slicesx.Map(backends, func(b driver.Backend) driver.Instance { return b.Instance })
	p.vpcGroups, err = p.groups.Fresh(ctx)
	return err
}

// update adds a change to the load balancer itself.
func (p *planner) update(detail string, apply func(context.Context) error) {
	p.plan.Add(p.updating(detail, apply))
}

func (p *planner) updating(detail string, apply func(context.Context) error) driver.Change {
	return driver.Change{Verb: driver.Update, Kind: string(p.spec.kind), Name: p.names.balancer, Detail: detail, Apply: apply}
}

// replace offers to delete the load balancer so that a new one can be made,
// for what AWS cannot change in place.
func (p *planner) replace(reason string, deletion driver.Change) {
	deletion.Detail = reason + ", which takes a new load balancer with a new address"
	deletion.WithoutOptIn, deletion.Replan = driver.Skip, true
	p.plan.Add(deletion)
}

// schemeDiffers reports whether the load balancer has the wrong scheme, and
// says so in words.
func (p *planner) schemeDiffers(internal bool) (reason string, differs bool) {
	return "make it " + scheme(p.spec.internal), internal != p.spec.internal && !p.spec.schemeInDoubt
}

func scheme(internal bool) string {
	if internal {
		return "internal"
	}
	return "internet-facing"
}

// found records the load balancer's address.
func (p *planner) found(hostname string) {
	if p.plan.Status.Ingress = nil; hostname != "" {
		p.plan.Status.Ingress = []v1.LoadBalancerIngress{{Hostname: hostname}}
	}
}
