package acme

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"reflect"
	"slices"

	v1 "k8s.io/api/core/v1"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

type balancer struct {
	IP               string // chosen by the cloud
	Servers, Sources []string
	NodePorts        map[int32]int32 // by port
	HealthPort       int32
}

// PlanLoadBalancer only reads. The core applies the plan, reports it or repeats it.
func (c *cloud) PlanLoadBalancer(ctx context.Context, req driver.LoadBalancerRequest) (plan driver.Plan, err error) {
	name := string(req.Service.UID)
	var have balancer
	if plan.Exists, err = c.call(ctx, http.MethodGet, "balancers", name, &have); err != nil {
		return plan, err
	}
	plan.Status = &v1.LoadBalancerStatus{Ingress: []v1.LoadBalancerIngress{{IP: have.IP}}}
	change := func(verb driver.Verb, method string, lb balancer) {
		plan.Changes = append(plan.Changes, driver.Change{
			Verb: verb, Kind: "balancer", Name: name, Disruptive: verb == driver.Delete,
			Apply: func(ctx context.Context) error {
				_, err := c.call(ctx, method, "balancers", name, &lb)
				plan.Status.Ingress[0].IP = lb.IP
				return err
			},
		})
	}
	if req.Intent == driver.IntentDelete {
		if plan.Exists {
			change(driver.Delete, http.MethodDelete, have)
		}
		return plan, nil
	}
	switch want, err := wanted(ctx, req, have); {
	case err != nil:
		return plan, err
	case !plan.Exists:
		change(driver.Create, http.MethodPut, want)
	case !reflect.DeepEqual(have, want):
		change(driver.Update, http.MethodPut, want)
	}
	return plan, nil
}

func wanted(ctx context.Context, req driver.LoadBalancerRequest, lb balancer) (balancer, error) {
	backends, err := req.Backends(ctx, req.Nodes)
	lb.Servers = nil
	for _, backend := range backends {
		lb.Servers = append(lb.Servers, backend.Instance.NodeName)
	}
	slices.Sort(lb.Servers)
	if err != nil || req.Intent == driver.IntentBackends {
		return lb, err
	}
	spec := req.Service.Spec
	lb.NodePorts, lb.HealthPort = map[int32]int32{}, spec.HealthCheckNodePort
	for _, port := range spec.Ports {
		if port.Protocol != v1.ProtocolTCP {
			return lb, errors.New("acme balances only TCP")
		}
		lb.NodePorts[port.Port] = port.NodePort
	}
	sources, err := servicehelpers.GetLoadBalancerSourceRanges(req.Service) // from the spec or the annotation
	lb.Sources = slices.Sorted(maps.Keys(sources))
	return lb, err
}
