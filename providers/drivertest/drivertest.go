// Package drivertest is the conformance suite for drivers. A provider in any
// repository runs it with one call:
//
//	func TestConformance(t *testing.T) {
//		drivertest.Run(t, drivertest.Suite{NewHarness: newHarness})
//	}
//
// The suite runs every check that the driver's capabilities allow, each
// through the core and against a harness of its own. If the harness is a
// [Saboteur], it also injects faults: at a fixed sample of the driver's calls,
// or at every one when DRIVERTEST_FAULTS=all is in the environment.
package drivertest

import (
	"context"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Suite describes what to test.
type Suite struct {
	// NewHarness returns a cloud for one check, and arranges its clean-up.
	NewHarness func(t *testing.T) Harness
	// MalformedIDs are provider IDs that the driver must reject, beyond those
	// that every driver must.
	MalformedIDs []string
	// Variants are the kinds of load balancer to check. The default is one,
	// from a Service with no annotations.
	Variants []Variant
	// Volumes are the kinds of volume to check. The default is one, with no
	// parameters.
	Volumes []VolumeVariant
	// OwnsFootprint, if set, picks out what the suite has made. A cloud that
	// anything else uses needs it, since the suite deletes orphans.
	OwnsFootprint func(driver.Footprint) bool
	// RealTime makes waits take their time, as a real cloud needs. Otherwise
	// the provider runs on a clock that skips them.
	RealTime bool
}

// Variant is one kind of load balancer.
type Variant struct {
	Name string
	// Prepare, if set, changes each Service before it is first ensured.
	Prepare func(*v1.Service)
	// NewHarness, if set, stands in for the suite's, to use another config.
	NewHarness func(t *testing.T) Harness
	// IgnoresSourceRanges is set if the load balancer's firewall is the user's.
	IgnoresSourceRanges bool
	// Edits join the suite's own in the fault checks. Any may follow any other.
	Edits []Edit
}

// Harness controls a cloud behind the driver's back. Its methods return when
// their change shows in the cloud's API.
type Harness interface {
	// Open returns a new provider for the cloud, as after a restart.
	Open(ctx context.Context, opts ...providers.Option) (*providers.Cloud, error)

	// Launch starts an instance that could join the cluster.
	Launch(ctx context.Context) (Machine, error)
	Stop(ctx context.Context, m Machine) error
	// Terminate deletes an instance, whether or not the cloud goes on listing it.
	Terminate(ctx context.Context, m Machine) error
	// MissingProviderID returns a well-formed ID that no instance has.
	MissingProviderID() string

	// SetOutage makes every call of the providers fail, or work again.
	SetOutage(down bool)
	// Writes counts the calls so far in which a provider asked for a change.
	Writes() int
	// Resources names every load balancer, part, firewall rule and route. Two
	// builds of one Service must give the same names, but for numbers and hex IDs.
	Resources(ctx context.Context) ([]string, error)
}

// Inspector is a Harness that can see what a load balancer does. Drivers with
// load balancers need one.
type Inspector interface {
	Inspect(ctx context.Context, service *v1.Service) (Exposure, error)
}

// Machine is an instance, as a Node would know it.
type Machine struct {
	NodeName string
	// ProviderID is the spelling that a new Node should get.
	ProviderID string
	// SystemUUID is what the kubelet would report, if the driver uses it.
	SystemUUID string
	// VolumeNodeID is its CSI node ID, if the driver attaches volumes.
	VolumeNodeID string
}

// Exposure is the traffic that a load balancer lets through. No order matters.
type Exposure struct {
	Ports []ExposedPort
	// HealthCheckPort is the port that is probed over HTTP, or 0.
	HealthCheckPort int32
}

// ExposedPort is one port of a load balancer.
type ExposedPort struct {
	Port int32
	// NodePort is 0 in a cloud that passes packets on unchanged.
	NodePort int32
	// Nodes names the Nodes that get its traffic.
	Nodes []string
	// SourceRanges may connect. Everyone is 0.0.0.0/0.
	SourceRanges []string
}

// check is one rule that drivers with a capability must keep.
type check struct {
	name  string
	needs driver.Capability
	run   func(*fixture)
}

// Run runs the suite.
func Run(t *testing.T, suite Suite) {
	t.Helper()
	variants := suite.Variants
	if len(variants) == 0 {
		variants = []Variant{{Name: "default"}}
	}
	runChecks(t, suite, Variant{}, slices.Concat(instanceChecks, routeChecks, selfChecks))
	for _, variant := range variants {
		t.Run("LoadBalancer/"+variant.Name, func(t *testing.T) { runChecks(t, suite, variant, slices.Concat(loadBalancerChecks, operatingChecks)) })
	}
	runVolumeChecks(t, suite, volumeChecks)
	t.Run("Faults", func(t *testing.T) { runFaultChecks(t, suite, variants) })
}

func runChecks(t *testing.T, suite Suite, variant Variant, checks []check) {
	f := begin(t, suite, variant)
	for _, c := range checks {
		if f.cloud.Supports(c.needs) {
			f.apart(c.name, c.run)
		}
	}
}

// begin returns a fixture on a new harness, whose parts run as subtests of t.
func begin(t *testing.T, suite Suite, variant Variant) *fixture {
	newHarness := suite.NewHarness
	if variant.NewHarness != nil {
		newHarness = variant.NewHarness
	}
	f := newFixture(t, suite, variant, newHarness(t))
	f.apart = func(name string, run func(*fixture)) {
		t.Run(name, func(t *testing.T) { run(begin(t, suite, variant)) })
	}
	return f
}
