//go:build faults

package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

var (
	soakCloud = flag.String("soak.cloud", "aws", "the provider to soak")
	soakTime  = flag.Duration("soak.time", 10*time.Minute, "how long the churn lasts")
)

const (
	soakNodes, soakServices = 8, 4
	roundLength             = 2 * time.Second
	// One call in faultOdds goes wrong.
	faultOdds = 100

	// mostGrowth is from the second quarter of the run to the last.
	mostGrowth = 1.05
	// roundsPerProfile keeps the profiles from being most of the work.
	roundsPerProfile = 5
	// eventCaches each hold at most 4,096 Events, but take an hour to fill.
	eventCaches = "k8s.io/client-go/tools/record."
)

func TestSoak(t *testing.T) {
	c := churn{T: t, lab: startLab(t, *soakCloud), Features: get(sim.Lookup(*soakCloud))(t).Features}
	l, empty := c.lab, c.lab.Cloud.Resources()
	manager := startManager(t, l, lab.Launch{
		Binary: ccm, Env: []string{"GODEBUG=memprofilerate=2048"},
		Flags: append(patientLease, "--cluster-cidr="+lab.PodRange, "--route-reconciliation-period=3s",
			"--node-deletion-grace=0s", "--node-monitor-period=1s", "--instance-cache-age=2s", "--load-balancer-drift-period=5s"),
	})
	awaitLog(t, l, manager, "ttempting to acquire leader lease")
	var calls, faults atomic.Int64
	heal := l.Cloud.Kit().Inject(func(sim.Call) sim.Fault {
		if calls.Add(1); rand.N(faultOdds) > 0 {
			return sim.None
		}
		faults.Add(1)
		return []sim.Fault{sim.Throttled, sim.Failed, sim.LostReply, sim.CutOff}[rand.N(4)]
	})

	var heap, goroutines []float64
	rounds, ticks := max(int(*soakTime/roundLength), 4*soakNodes), time.Tick(roundLength)
	for round := range rounds {
		c.replaceNode()
		c.replaceService(round)
		<-ticks
		l.Cloud.Kit().Reset()
		goroutines = append(goroutines, get(manager.Metric(t.Context(), "go_goroutines"))(t))
		if round%roundsPerProfile == 0 {
			events, rest := liveMiB(t, manager)
			heap = append(heap, rest)
			t.Logf("round %d of %d: %.1f MiB live, %.1f more in Events, %.0f goroutines", round+1, rounds, rest, events, goroutines[round])
		}
	}
	heal()
	t.Logf("%d rounds, %d cloud calls, %d faults", rounds, calls.Load(), faults.Load())
	expectFlat(t, "live heap in MiB", heap)
	expectFlat(t, "goroutines", goroutines)

	await(t, l, "only the live Nodes", func() bool { return len(get(l.Nodes(t.Context()))(t)) == soakNodes })
	await(t, l, "only the wanted Services", func() bool { return len(get(l.Services(t.Context()))(t)) <= soakServices })
	for _, m := range c.machines {
		get(l.Client.CoreV1().Nodes().Get(t.Context(), m.NodeName, metav1.GetOptions{}))(t)
	}
	awaitBackends(t, l, soakNodes)
	must(t, l.DeleteServices(t.Context()))
	must(t, l.DeleteNodes(t.Context()))
	must(t, l.AwaitResources(t.Context(), empty))
}

// churn keeps a cluster at one size while all of it is replaced.
type churn struct {
	*testing.T
	sim.Features
	lab      *lab.Lab
	machines []drivertest.Machine
}

// replaceNode also silences a live Node, which must stay.
func (c *churn) replaceNode() {
	c.machines = append(c.machines, get(c.lab.Join(c.Context(), 1))(c.T)...)
	if len(c.machines) <= soakNodes {
		return
	}
	oldest := c.machines[0]
	c.machines = c.machines[1:]
	// A Node that never got its provider ID would be kept for good.
	await(c.T, c.lab, "the provider ID of "+oldest.NodeName, func() bool {
		return get(c.lab.Client.CoreV1().Nodes().Get(c.Context(), oldest.NodeName, metav1.GetOptions{}))(c.T).Spec.ProviderID != ""
	})
	must(c.T, c.lab.Silence(c.Context(), oldest.NodeName))
	c.lab.Cloud.Terminate(oldest)
	must(c.T, c.lab.Silence(c.Context(), c.machines[1].NodeName))
}

func (c *churn) replaceService(round int) {
	if !c.LoadBalancers {
		return
	}
	services := c.lab.Client.CoreV1().Services(metav1.NamespaceDefault)
	name := func(age int) string { return fmt.Sprint("web-", round-age) }
	must(c.T, c.lab.CreateServices(c.Context(), sim.Service(name(0))))
	if round < soakServices {
		return
	}
	edit := []byte(`{"spec":{"externalTrafficPolicy":"Local","loadBalancerSourceRanges":["192.0.2.0/24"]}}`)
	get(services.Patch(c.Context(), name(soakServices/2), types.MergePatchType, edit, metav1.PatchOptions{}))(c.T)
	must(c.T, services.Delete(c.Context(), name(soakServices), metav1.DeleteOptions{}))
}

// liveMiB divides the live heap into client-go's caches of Events, and the rest.
func liveMiB(t *testing.T, manager *lab.Manager) (events, rest float64) {
	heap := get(profile.ParseData([]byte(get(manager.Get(t.Context(), "/debug/pprof/heap?gc=1"))(t))))(t)
	inUse := get(heap.SampleIndexByName("inuse_space"))(t)
	for _, sample := range heap.Sample {
		share := &rest
		for _, location := range sample.Location {
			if slices.ContainsFunc(location.Line, func(line profile.Line) bool { return strings.HasPrefix(line.Function.Name, eventCaches) }) {
				share = &events
			}
		}
		*share += float64(sample.Value[inUse]) / (1 << 20)
	}
	return events, rest
}

func expectFlat(t *testing.T, what string, samples []float64) {
	t.Helper()
	quarter := len(samples) / 4
	median := func(part []float64) float64 { return slices.Sorted(slices.Values(part))[len(part)/2] }
	early, late := median(samples[quarter:2*quarter]), median(samples[3*quarter:])
	t.Logf("%s: %.1f in the second quarter, %.1f in the last", what, early, late)
	if early == 0 || late > early*mostGrowth {
		t.Errorf("%s: want at most %.2fx growth", what, mostGrowth)
	}
}
