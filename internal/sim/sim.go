// Package sim is what the cloud simulators share: one interface for the demo,
// the takeover check and the tests, and a kit for counting calls and injecting
// faults.
package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// DeadEnd is an environment in which a request for any host but loopback goes to
// a closed loopback port instead: a net under an endpoint that was overlooked.
var DeadEnd = []string{"HTTP_PROXY=http://127.0.0.1:1", "HTTPS_PROXY=http://127.0.0.1:1", "NO_PROXY=localhost"}

// Cloud is a running simulator. It listens on loopback only.
type Cloud interface {
	// Config returns a cloud config that reaches the simulator. With Env as
	// the whole environment, a manager dials nothing else.
	Config() string
	Env() []string
	Kit() *Kit
	Close()

	// Launch starts an instance of the cluster.
	Launch() drivertest.Machine
	Stop(drivertest.Machine)
	Terminate(drivertest.Machine)

	// Resources names all that a manager could leak, sorted.
	Resources() []string
	// Inspect says what traffic a Service's load balancer lets through.
	Inspect(*v1.Service) (drivertest.Exposure, error)

	// Dump returns the whole state as JSON, and Load replaces it.
	Dump() ([]byte, error)
	Load([]byte) error
}

// Definition describes one cloud's simulator.
type Definition struct {
	// Name is the provider's.
	Name  string
	Start func() (Cloud, error)
	Features
	// Scenarios are what the takeover check builds.
	Scenarios []Scenario
	// PeerFlags are further flags that upstream's manager needs.
	PeerFlags []string
	// PeerLeaks, if set, recognises resources that upstream leaves behind even
	// when it made them itself.
	PeerLeaks func(resource string) bool
}

// Features says what the cloud has besides instances.
type Features struct {
	LoadBalancers, Routes bool
}

// Scenario is a cluster under one config.
type Scenario struct {
	Name string
	// Configure, if set, changes the simulator's config.
	Configure func(config string) string
	Services  []*v1.Service
}

// ConfigFor returns the scenario's config for a running simulator.
func (s Scenario) ConfigFor(cloud Cloud) string {
	if s.Configure == nil {
		return cloud.Config()
	}
	return s.Configure(cloud.Config())
}

var definitions = map[string]Definition{}

// Register adds a simulator. Call it from an init function.
func Register(d Definition) { definitions[d.Name] = d }

// Names returns the registered clouds, sorted.
func Names() []string { return slices.Sorted(maps.Keys(definitions)) }

// Lookup returns the named simulator.
func Lookup(name string) (Definition, error) {
	d, ok := definitions[name]
	if !ok {
		return d, fmt.Errorf("no simulator for %q; there are: %s", name, strings.Join(Names(), ", "))
	}
	return d, nil
}
