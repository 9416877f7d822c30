package drivertest

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// depthVariable, set to "all", has the fault checks try every variant, every
// fault point and many histories, in place of a fixed sample.
const depthVariable = "DRIVERTEST_FAULTS"

// Saboteur is a Harness whose cloud can be made to misbehave. The fault checks
// need one. They make a harness for each fault, so NewHarness should be quick.
type Saboteur interface {
	// Inject asks rule about each call that reaches the cloud, repeats
	// included, until it is removed. rule is safe for concurrent use.
	Inject(rule func(Call) Fault) (remove func())
	// OpenElsewhere returns a provider whose credentials or region lead to a
	// place that has none of this cloud's resources. It lasts as long as ctx.
	OpenElsewhere(ctx context.Context, opts ...providers.Option) (*providers.Cloud, error)
}

// Call is a request to the cloud.
type Call struct {
	// Operation is the same for calls that differ only in their arguments.
	Operation string
	// Write is set if the call asks for a change.
	Write bool
}

// Fault is a way for a call to go wrong.
type Fault int

// The faults. The cloud refuses the call in its own words, up to Failed. With
// the later ones, the call takes effect and only its reply suffers.
const (
	NoFault         Fault = iota
	Unauthenticated       // status 401
	Denied                // status 403
	Throttled             // status 429, or what the cloud sends in its place
	Failed                // status 5xx
	LostReply             // the connection drops
	CutOff                // the body ends halfway, with no sign that more was due
	EmptyReply            // the body ends before it begins
)

func (f Fault) String() string {
	names := []string{"no fault", "unauthenticated", "denied", "throttled", "failed", "lost reply", "cut off", "empty reply"}
	if f < 0 || int(f) >= len(names) {
		return fmt.Sprintf("Fault(%d)", int(f))
	}
	return names[f]
}

var (
	faultChecks = []check{
		{"NoFaultDeletesALiveNode", driver.Instances, noFaultDeletesALiveNode},
		{"NoFaultShortensAListing", driver.Listing, noFaultShortensAListing},
		{"LaggingReadsDeleteNoNode", driver.Instances, laggingReadsDeleteNoNode},
		{"WrongAccountDeletesNoNode", driver.Instances, wrongAccountDeletesNoNode},
		{"RoutesSurviveAFaultAtAnyCall", driver.Routes, routesSurviveAFaultAtAnyCall},
	}
	loadBalancerFaultChecks = []check{
		{"SurvivesAFaultAtAnyCall", driver.LoadBalancers, balancerSurvivesAFaultAtAnyCall},
		{"RandomHistoriesConverge", driver.LoadBalancers, randomHistoriesConverge},
		{"WrongAccountIsNeverAbsence", driver.LoadBalancers, wrongAccountIsNeverAbsence},
	}
)

func runFaultChecks(t *testing.T, suite Suite, variants []Variant) {
	if _, ok := suite.NewHarness(t).(Saboteur); !ok {
		t.Skip("the harness is not a Saboteur, so no fault can be injected")
	}
	runChecks(t, suite, Variant{}, faultChecks)
	if !exhaustive() {
		variants, suite.Volumes = variants[:1], suite.Volumes[:min(len(suite.Volumes), 1)]
	}
	for _, variant := range variants {
		t.Run("LoadBalancer/"+variant.Name, func(t *testing.T) { runChecks(t, suite, variant, loadBalancerFaultChecks) })
	}
	runVolumeChecks(t, suite, volumeFaultChecks)
}

func exhaustive() bool { return os.Getenv(depthVariable) == "all" }

func (f *fixture) saboteur() Saboteur {
	f.Helper()
	saboteur, ok := f.harness.(Saboteur)
	if !ok {
		f.Fatalf("the suite's harness is a Saboteur, so each variant's must be one")
	}
	return saboteur
}
