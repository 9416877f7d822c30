// Package memorytest is the conformance harness of the memory driver.
package memorytest

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
	"github.com/cloudkeel/cloudkeel/providers/memory"
)

// Harness implements [drivertest.Harness] and [drivertest.Inspector]. The zero
// value controls an empty cloud.
type Harness struct {
	memory.Driver
	launched int
}

// Open implements [drivertest.Harness].
func (h *Harness) Open(_ context.Context, opts ...providers.Option) (*providers.Cloud, error) {
	return memory.New(&h.Driver, opts...)
}

// Launch implements [drivertest.Harness].
func (h *Harness) Launch(context.Context) (drivertest.Machine, error) {
	h.launched++
	name := fmt.Sprint("node-", h.launched)
	h.SetMachine(name, memory.Machine{Address: fmt.Sprint("10.0.0.", h.launched), Type: "small", Zone: "zone-a"})
	return drivertest.Machine{NodeName: name, ProviderID: memory.ProviderID(name), VolumeNodeID: name}, nil
}

// Stop implements [drivertest.Harness].
func (h *Harness) Stop(_ context.Context, m drivertest.Machine) error {
	h.SetMachine(m.NodeName, memory.Machine{Stopped: true})
	return nil
}

// Terminate implements [drivertest.Harness].
func (h *Harness) Terminate(_ context.Context, m drivertest.Machine) error {
	h.DeleteMachine(m.NodeName)
	return nil
}

// MissingProviderID implements [drivertest.Harness].
func (h *Harness) MissingProviderID() string { return memory.ProviderID("missing") }

// SetOutage implements [drivertest.Harness].
func (h *Harness) SetOutage(down bool) {
	var err error
	if down {
		err = errors.New("simulated outage")
	}
	h.Driver.SetOutage(err)
}

// Resources implements [drivertest.Harness].
func (h *Harness) Resources(ctx context.Context) ([]string, error) {
	var names []string
	for uid := range h.LoadBalancers() {
		names = append(names, "load balancer "+uid)
	}
	routes, err := h.Routes(ctx, "")
	for _, route := range routes {
		names = append(names, "route "+route.Name)
	}
	return names, err
}

// Inspect implements [drivertest.Inspector].
func (h *Harness) Inspect(_ context.Context, service *v1.Service) (drivertest.Exposure, error) {
	lb, exists := h.LoadBalancers()[string(service.UID)]
	if !exists {
		return drivertest.Exposure{}, errors.New("there is no load balancer")
	}
	exposure := drivertest.Exposure{HealthCheckPort: lb.HealthCheckPort}
	for port, nodePort := range lb.NodePorts {
		exposure.Ports = append(exposure.Ports, drivertest.ExposedPort{Port: port, NodePort: nodePort, Nodes: lb.Backends, SourceRanges: lb.SourceRanges})
	}
	return exposure, nil
}
