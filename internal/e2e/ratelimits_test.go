//go:build faults

package e2e

import (
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/cloudkeel/cloudkeel/internal/sim"
)

// limit is one of a cloud's allowances. Calls with equal limits share it.
type limit struct {
	name string
	// size calls may be saved up. They come back at refill a second, or else
	// all at once each minute.
	size   int
	refill float64
}

// documentedLimits gives the limits that a call counts against. OpenStack and
// vSphere document none.
var documentedLimits = map[string]func(sim.Call) []limit{
	"aws": awsLimits,
	"azure": func(call sim.Call) []limit {
		switch {
		case strings.HasPrefix(call.Operation, "METADATA"):
			return nil
		case strings.HasPrefix(call.Operation, "DELETE"):
			return []limit{{"deletes", 200, 10}}
		case call.Write:
			return []limit{{"writes", 200, 10}}
		}
		return []limit{{"reads", 250, 25}}
	},
	"gce": func(call sim.Call) []limit {
		switch {
		case call.Write:
			return []limit{{name: "writes", size: 1500}}
		case call.Operation == "operations.wait":
			return []limit{{name: "operations", size: 1500}}
		}
		return []limit{{name: "reads", size: 1500}}
	},
	"rackspace": func(call sim.Call) []limit {
		if strings.HasPrefix(call.Operation, "GET") {
			return []limit{{name: "GET", size: 1000}}
		}
		return nil
	},
}

func awsLimits(call sim.Call) []limit {
	api, action, _ := strings.Cut(call.Operation, ":")
	account := limit{api, 40, 10}
	switch {
	case api == "sts":
		return nil
	case call.Operation == "ec2:CreateTags":
		return []limit{{action, 100, 10}}
	case api == "ec2" && call.Write:
		return []limit{{action, 50, 5}}
	case api == "ec2":
		return []limit{{action, 100, 20}}
	case action == "CreateLoadBalancer":
		return []limit{account, {api + " resource-intensive", 10, 0.2}}
	case strings.HasPrefix(action, "Register"), strings.HasPrefix(action, "Deregister"):
		return []limit{account, {api + " registration", 20, 4}}
	case call.Write:
		return []limit{account, {api + " mutating", 20, 3}}
	}
	return []limit{account, {api + " non-mutating", 40, 10}}
}

// throttle enforces limits. They start out spent, as when the account's other
// users have been busy, so that little work is enough to meet them.
type throttle struct {
	limitsOf func(sim.Call) []limit
	began    time.Time

	mu      sync.Mutex
	buckets map[limit]*rate.Limiter
	spent   map[limit]map[time.Duration]int // by minute
	refused int
}

func newThrottle(limitsOf func(sim.Call) []limit) *throttle {
	return &throttle{limitsOf: limitsOf, buckets: map[limit]*rate.Limiter{}, spent: map[limit]map[time.Duration]int{}}
}

func (t *throttle) rule(call sim.Call) sim.Fault {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.began.IsZero() {
		t.began = time.Now()
	}
	if slices.ContainsFunc(t.limitsOf(call), func(l limit) bool { return !t.take(l) }) {
		t.refused++
		return sim.Throttled
	}
	return sim.None
}

func (t *throttle) take(l limit) bool {
	if t.buckets[l] == nil {
		t.buckets[l], t.spent[l] = rate.NewLimiter(rate.Limit(l.refill), l.size), map[time.Duration]int{0: l.size}
		t.buckets[l].AllowN(t.began, l.size)
	}
	if l.refill > 0 {
		return t.buckets[l].Allow()
	}
	minute := time.Since(t.began).Truncate(time.Minute)
	t.spent[l][minute]++
	return t.spent[l][minute] <= l.size
}

// result returns the time since the first call, and how many calls were refused.
func (t *throttle) result() (time.Duration, int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Since(t.began), t.refused
}

// shortestTime is the least time in which the limits let the calls through.
func (t *throttle) shortestTime(calls sim.Calls) time.Duration {
	counts := map[limit]float64{}
	for _, call := range calls {
		for _, l := range t.limitsOf(call) {
			counts[l]++
		}
	}
	var seconds float64
	for l, count := range counts {
		if l.refill > 0 {
			seconds = max(seconds, count/l.refill)
		} else {
			seconds = max(seconds, 60*math.Ceil(count/float64(l.size)))
		}
	}
	return time.Duration(seconds * float64(time.Second))
}
