package memory

import (
	"context"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/cloudkeel/cloudkeel/providers/annotation"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

var (
	annotations = annotation.NewSet("memory.cloudkeel.io/")
	idleTimeout = annotations.Int("idle-timeout", "Seconds that a connection may be idle.", 1, 3600).Default(60)
)

// LoadBalancer is a load balancer of the cloud.
type LoadBalancer struct {
	Hostname string
	// Cluster and Service record whom it was made for.
	Cluster, Service string
	// Backends names machines, in order.
	Backends []string
	// NodePorts maps each port to the port on the backends.
	NodePorts       map[int32]int32
	SourceRanges    []string
	HealthCheckPort int32
	IdleTimeout     int32
}

// LoadBalancers returns the load balancers by Service UID. Their slices and
// maps must not be changed.
func (d *Driver) LoadBalancers() map[string]LoadBalancer {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.balancers)
}

// PlanLoadBalancer implements [driver.LoadBalancerPlanner] in the three steps
// that every driver takes: read the cloud, work out what is wanted, compare.
func (d *Driver) PlanLoadBalancer(ctx context.Context, req driver.LoadBalancerRequest) (driver.Plan, error) {
	key := string(req.Service.UID)
	var have LoadBalancer
	plan := driver.Plan{Status: &v1.LoadBalancerStatus{}}
	if err := d.read(ctx, func() { have, plan.Exists = d.balancers[key] }); err != nil {
		return plan, err
	}
	change := func(verb driver.Verb, apply func()) {
		plan.Changes = append(plan.Changes, driver.Change{
			Verb: verb, Kind: "load balancer", Name: key, Disruptive: verb == driver.Delete,
			Apply: func(ctx context.Context) error { return d.write(ctx, apply) },
		})
	}
	if plan.Exists {
		plan.Status.Ingress = []v1.LoadBalancerIngress{{Hostname: have.Hostname}}
	}
	if req.Intent == driver.IntentDelete {
		if plan.Exists {
			change(driver.Delete, func() { delete(d.balancers, key) })
		}
		return plan, nil
	}

	want, warnings, err := wanted(ctx, req, have)
	if err != nil {
		return plan, err
	}
	plan.Warnings = warnings
	switch {
	case !plan.Exists:
		change(driver.Create, func() {
			d.addresses++
			want.Hostname = fmt.Sprintf("lb-%d.memory.invalid", d.addresses)
			want.Cluster, want.Service = req.ClusterName, req.Service.Namespace+"/"+req.Service.Name
			put(&d.balancers, key, want)
			plan.Status.Ingress = []v1.LoadBalancerIngress{{Hostname: want.Hostname}}
		})
	case !have.equal(want):
		change(driver.Update, func() { d.balancers[key] = want })
	}
	return plan, nil
}

// wanted returns the load balancer as req would have it.
func wanted(ctx context.Context, req driver.LoadBalancerRequest, lb LoadBalancer) (_ LoadBalancer, warnings []string, _ error) {
	backends, err := req.Backends(ctx, req.Nodes)
	if err != nil {
		return lb, nil, err
	}
	lb.Backends = nil
	for _, backend := range backends {
		lb.Backends = append(lb.Backends, backend.Instance.NodeName)
	}
	slices.Sort(lb.Backends)
	if req.Intent == driver.IntentBackends {
		return lb, nil, nil // a bad annotation must not hold backends up
	}

	spec := req.Service.Spec
	lb.NodePorts = map[int32]int32{}
	for _, port := range spec.Ports {
		lb.NodePorts[port.Port] = port.NodePort
	}
	sources, err := servicehelpers.GetLoadBalancerSourceRanges(req.Service)
	if err != nil {
		return lb, nil, err
	}
	lb.SourceRanges, lb.HealthCheckPort = slices.Sorted(maps.Keys(sources)), spec.HealthCheckNodePort
	r := annotations.Read(req.Service.Annotations)
	lb.IdleTimeout = idleTimeout.Get(r)
	return lb, r.Warnings(), r.Err()
}

func (lb LoadBalancer) equal(other LoadBalancer) bool {
	return slices.Equal(lb.Backends, other.Backends) && maps.Equal(lb.NodePorts, other.NodePorts) &&
		slices.Equal(lb.SourceRanges, other.SourceRanges) && lb.HealthCheckPort == other.HealthCheckPort && lb.IdleTimeout == other.IdleTimeout
}
