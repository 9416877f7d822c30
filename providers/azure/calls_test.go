package azure

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	azuresim "github.com/cloudkeel/cloudkeel/internal/sim/azure"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// waits returns the time between the calls that act makes, in seconds.
func (r *rig) waits(act func()) (waits []float64) {
	var mu sync.Mutex
	var times []time.Time
	defer r.Kit.Inject(func(sim.Call) sim.Fault {
		mu.Lock()
		defer mu.Unlock()
		times = append(times, r.Clock.Now())
		return sim.None
	})()
	act()
	mu.Lock()
	defer mu.Unlock()
	for i := 1; i < len(times); i++ {
		waits = append(waits, times[i].Sub(times[i-1]).Seconds())
	}
	return waits
}

func (r *rig) readPlainVM() error {
	_, err := r.Provider.Driver().Instance(r.Context(), driver.Ref{ProviderID: r.machines[1].ProviderID})
	return err
}

func TestBackoffIsOffByDefault(t *testing.T) {
	r := newCluster(t, `"cloudProviderBackoffRetries": 9`, `"cloudProviderBackoffDuration": 60`)
	r.Equal("waits", r.waits(func() {
		r.Kit.Inject(sim.Always(sim.Failed))
		simtest.Fails(t, r.readPlainVM(), "GET virtualmachines: status 500: InternalServerError")
	}), []float64{0.25, 0.5, 1})
}

func TestBackoffGrowsAsTheConfigSays(t *testing.T) {
	r := newCluster(t, `"cloudProviderBackoff": true`, `"cloudProviderBackoffRetries": 4`, `"cloudProviderBackoffDuration": 2`,
		`"cloudProviderBackoffExponent": 3`, `"cloudProviderBackoffJitter": 0.1`)
	waits := r.waits(func() {
		r.Kit.Inject(sim.Always(sim.Failed))
		simtest.Fails(t, r.readPlainVM(), "status 500")
	})
	r.Equal("retries", len(waits), 4)
	for i, least := range []float64{2, 6, 18, 54} {
		if waits[i] < least || waits[i] > 1.1*least {
			t.Errorf("wait %d is %v s, want %v s and up to a tenth more", i, waits[i], least)
		}
	}
}

func TestOneFailureOfAnyCallIsRetriedAndLeaksNothing(t *testing.T) {
	for _, fault := range []sim.Fault{sim.Failed, sim.Throttled, sim.LostReply} {
		r := newCluster(t, `"cloudProviderBackoff": true`)
		var failed sync.Map
		r.Kit.Inject(func(call sim.Call) sim.Fault {
			if _, again := failed.LoadOrStore(call.Operation, true); !again {
				return fault
			}
			return sim.None
		})
		service := r.Ensure(sim.Service("web"))
		r.expectMembers(service, r.machines...)
		r.Delete(service)
		r.expectNothingLeft()
	}
}

func TestAnAnswerIsNotRetried(t *testing.T) {
	r := newCluster(t, `"cloudProviderBackoff": true`)
	r.server.Terminate(r.machines[1])
	r.Equal("calls for a 404", len(r.Calls(func() { simtest.Fails(t, r.readPlainVM(), "status 404") })), 1)
	r.Kit.Inject(sim.Always(sim.Denied))
	r.Equal("calls for a 403", len(r.Calls(func() { simtest.Fails(t, r.readPlainVM(), "AuthorizationFailed") })), 1)
}

func TestABusyResourceIsTransientAndAQuotaIsNot(t *testing.T) {
	for body, want := range map[string]bool{
		`{"error": {"code": "RetryableError", "details": [{"code": "RetryableErrorDueToAnotherOperation"}]}}`: true,
		`{"error": {"code": "Other", "details": [{"code": "ReferencedResourceNotProvisioned"}]}}`:             true,
		`{"error": {"code": "OperationNotAllowed", "details": [{"code": "TooManyRequests"}]}}`:                false,
		`<html>`: false,
	} {
		if got := transient(http.StatusTooManyRequests, []byte(body)); got != want {
			t.Errorf("transient(%s) = %v", body, got)
		}
	}
}

func TestOneCallersRetryAfterHoldsBackTheOthers(t *testing.T) {
	for setting, least := range map[string]time.Duration{`"enableMinimumRetryAfter": false`: azuresim.RetryAfter, `"enableMinimumRetryAfter": true`: time.Minute} {
		r := newCluster(t, setting, `"cloudProviderBackoffDuration": 60`)
		remove := r.Kit.Inject(sim.Always(sim.Throttled))
		simtest.Fails(t, r.readPlainVM(), "status 429")
		remove()
		start := r.Clock.Now()
		routes, _ := r.Provider.Routes()
		_, err := routes.ListRoutes(t.Context(), "kubernetes")
		r.Must(err)
		if held := r.Clock.Since(start); held < least || held > 2*least {
			t.Errorf("with %s another caller was held for %s, want about %s", setting, held, least)
		}
	}
}

func TestTheRateLimitIsSwitchedAndSizedInTheConfig(t *testing.T) {
	const on = `"cloudProviderRateLimit": true, "cloudProviderRateLimitQPS": 2, "cloudProviderRateLimitBucket": 4`
	for settings, want := range map[string]time.Duration{
		`"cloudProviderRateLimitQPS": 2`: 0,
		on:                               8 * time.Second,
		on + `, "virtualMachineRateLimit": {"cloudProviderRateLimit": true, "cloudProviderRateLimitQPS": 0.5}`: 32 * time.Second,
		on + `, "virtualMachineRateLimit": {"cloudProviderRateLimit": false}`:                                  0,
	} {
		r := newRig(t, settings)
		start := r.Clock.Now()
		for i := range 20 {
			_, err := r.Provider.Driver().Instance(t.Context(), driver.Ref{ProviderID: fmt.Sprint(computePath, "virtualMachines/joining-", i)})
			simtest.Fails(t, err, "not found")
		}
		r.Equal("time for 20 reads with "+settings, r.Clock.Since(start).Round(time.Second), want)
	}
}

func TestWritesHaveARateOfTheirOwn(t *testing.T) {
	r := newCluster(t, `"cloudProviderRateLimit": true, "cloudProviderRateLimitQPS": 1000, "cloudProviderRateLimitQPSWrite": 0.1, "cloudProviderRateLimitBucketWrite": 1`)
	start := r.Clock.Now()
	for i, node := range r.Nodes {
		r.Must(r.createRoute(node, fmt.Sprintf("10.244.%d.0/24", i)))
	}
	r.Equal("time for three writes", r.Clock.Since(start).Round(time.Second), 20*time.Second)
}

func TestEveryCallAndEveryFailureIsLogged(t *testing.T) {
	r := newCluster(t)
	r.Kit.Inject(sim.Always(sim.Failed))
	logger := ktesting.NewLogger(ktesting.NopTL{}, ktesting.NewConfig(ktesting.Verbosity(5), ktesting.BufferLogs(true)))
	_, err := r.Provider.Driver().Instance(klog.NewContext(t.Context(), logger), driver.Ref{ProviderID: r.machines[1].ProviderID})
	simtest.Fails(t, err)
	const failure = `Cloud call failed provider="azure" operation="GET virtualmachines" status=500 `
	simtest.Mentions(t, logger.GetSink().(ktesting.Underlier).GetBuffer().String(),
		"Cloud call started", "Cloud call ended", "duration=", failure+"attempt=1 willRetry=true", failure+"attempt=4 willRetry=false")
}
