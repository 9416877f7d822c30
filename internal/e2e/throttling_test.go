//go:build faults

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/sim"
)

const (
	// mostDelay is against the time that the limits allow, and mostCalls against
	// the calls of the same work with no limits.
	mostDelay = 1.5
	mostCalls = 2.5
	// fewCalls is no storm, however little the work needs.
	fewCalls = 60
)

// backlog is the work that a manager finds when it starts.
type backlog struct {
	cloud           string
	nodes, services int
	routes          bool
}

func (b backlog) String() string {
	switch {
	case b.routes:
		return fmt.Sprint(b.cloud, " ", b.nodes, " routes")
	case b.services > 0:
		return fmt.Sprint(b.cloud, " ", b.services, " Services")
	}
	return fmt.Sprint(b.cloud, " ", b.nodes, " Nodes")
}

func TestFaultsOfRateLimits(t *testing.T) {
	for _, b := range []backlog{
		{cloud: "aws", nodes: 200, routes: true},
		{cloud: "aws", nodes: 3, services: 12},
		{cloud: "azure", nodes: 3, services: 100},
		{cloud: "gce", nodes: 200, routes: true},
		{cloud: "gce", nodes: 3, services: 20},
		{cloud: "rackspace", nodes: 100},
	} {
		t.Run(b.String(), func(t *testing.T) {
			t.Parallel()
			limits := newThrottle(documentedLimits[b.cloud])
			var needed, made sim.Calls
			if !t.Run("free", func(t *testing.T) { needed = b.work(t, func(sim.Call) sim.Fault { return sim.None }, func() {}) }) {
				return
			}
			var took time.Duration
			var refused int
			made = b.work(t, limits.rule, func() { took, refused = limits.result() })

			allowed := limits.shortestTime(needed)
			delay := took.Seconds() / allowed.Seconds()
			t.Logf("took %s where the limits allow %s (%.2fx); made %d calls for %d needed, %d of them refused",
				took.Round(time.Second), allowed.Round(time.Second), delay, len(made), len(needed), refused)
			if refused == 0 {
				t.Error("the work never met a limit")
			}
			if delay > mostDelay {
				t.Errorf("want at most %.1fx the time", mostDelay)
			}
			if len(made) > max(fewCalls, int(mostCalls*float64(len(needed)))) {
				t.Errorf("want at most %.1fx the calls", mostCalls)
			}
		})
	}
}

// work has ccm clear the backlog on its defaults, and returns its calls.
func (b backlog) work(t *testing.T, rule sim.Rule, done func()) sim.Calls {
	l := startLab(t, b.cloud)
	get(l.Join(t.Context(), b.nodes))(t)
	for i := range b.services {
		must(t, l.CreateServices(t.Context(), sim.Service(fmt.Sprint("web-", i))))
	}
	l.Cloud.Kit().Inject(rule)
	flags := patientLease
	if b.routes {
		flags = append(flags, "--cluster-cidr="+lab.PodRange)
	}
	startCCM(t, l, flags...)
	get(l.AwaitInitialized(t.Context()))(t)
	awaitBackends(t, l, b.nodes)
	if b.routes {
		get(l.AwaitRoutes(t.Context()))(t)
	}
	done()
	return l.Cloud.Kit().Calls()
}
