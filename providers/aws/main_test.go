package aws

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	awssim "github.com/cloudkeel/cloudkeel/internal/sim/aws"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

const sharedProbes = "ClusterServiceLoadBalancerHealthProbeMode = Shared"

func TestMain(m *testing.M) {
	// Whatever a config does not send to its simulator goes to a closed loopback
	// port. The SDK's retries would sleep, so only the test of them has them on.
	if err := simtest.Isolate("AWS_", append(awssim.Env("http://127.0.0.1:1"), "AWS_MAX_ATTEMPTS=1")...); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	klog.SetLogger(logr.Discard())
	m.Run()
}

// startSimulator returns a simulator, and a harness whose config has the given
// lines in its [Global] section.
func startSimulator(t *testing.T, settings ...string) (*awssim.Server, *simtest.Harness) {
	server := awssim.Start()
	t.Cleanup(server.Close)
	return server, &simtest.Harness{
		Provider: Name, Cloud: server, MissingID: "aws:///us-east-1a/i-0fffffffffffffff0",
		Config: server.Config() + "\n[Global]\n" + strings.Join(settings, "\n"),
	}
}

// rig adds the simulator's own state to simtest.Rig.
type rig struct {
	*simtest.Rig
	aws *awssim.Server
}

// newRig returns a rig with the given number of Nodes.
func newRig(t *testing.T, nodes int, settings ...string) *rig {
	t.Parallel()
	server, harness := startSimulator(t, settings...)
	r := &rig{simtest.NewRig(t, harness), server}
	for range nodes {
		r.Join(server.Launch())
	}
	return r
}

// state returns a copy of the simulator's state.
func (r *rig) state() *awssim.State {
	r.Helper()
	dump, err := r.aws.Dump()
	r.Must(err)
	var state awssim.State
	r.Must(json.Unmarshal(dump, &state))
	return &state
}

// leavesNothing returns a check that the cloud is again as it is now.
func (r *rig) leavesNothing() func() {
	before := r.aws.Resources()
	return func() {
		r.Helper()
		r.Equal("resources", r.aws.Resources(), before)
	}
}

// served returns the Nodes that get the traffic of a Service's first port.
func (r *rig) served(service *v1.Service) []string {
	r.Helper()
	exposure, err := r.aws.Inspect(service)
	r.Must(err)
	return slices.Sorted(slices.Values(exposure.Ports[0].Nodes))
}

func nodeNames(nodes ...*v1.Node) []string {
	return slicesx.SortedSet(slicesx.Map(nodes, func(n *v1.Node) string { return n.Name }))
}

var (
	annotate = awssim.Annotate
	asNLB    = annotate("type=nlb")
	optIn    = sim.Annotate("cloudkeel.io/", "allow-disruptive-changes=true")
)

// eachKind runs a test for a Classic and for a Network Load Balancer.
func eachKind(t *testing.T, test func(t *testing.T, service *v1.Service)) {
	t.Run("Classic", func(t *testing.T) { test(t, sim.Service("web")) })
	t.Run("NLB", func(t *testing.T) { test(t, sim.Service("web", asNLB)) })
}
