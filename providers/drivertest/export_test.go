package drivertest

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
)

// verdict records whether a check failed, in place of failing the test.
type verdict struct {
	*testing.T
	failures []string
}

func (v *verdict) Errorf(format string, args ...any) {
	v.failures = append(v.failures, fmt.Sprintf(format, args...))
}

func (v *verdict) Fatalf(format string, args ...any) {
	v.Errorf(format, args...)
	runtime.Goexit()
}

func (*verdict) Logf(string, ...any) {}

// run waits for a check, which may end its goroutine.
func (v *verdict) run(check func(*fixture), newHarness func() Harness) {
	var running sync.WaitGroup
	running.Go(func() {
		f := newFixture(v, Suite{}, Variant{}, newHarness())
		f.apart = func(_ string, part func(*fixture)) {
			if len(v.failures) == 0 {
				v.run(part, newHarness)
			}
		}
		check(f)
	})
	running.Wait()
}

func allChecks() []check {
	return slices.Concat(instanceChecks, routeChecks, loadBalancerChecks, selfChecks, operatingChecks, faultChecks, loadBalancerFaultChecks)
}

// Checks names every check.
func Checks() (names []string) {
	for _, c := range allChecks() {
		names = append(names, c.name)
	}
	return names
}

// Failures runs the named check, and returns what it had to complain of.
func Failures(t *testing.T, name string, newHarness func() Harness) []string {
	t.Setenv(depthVariable, "all")
	v := &verdict{T: t}
	v.run(allChecks()[slices.Index(Checks(), name)].run, newHarness)
	return v.failures
}
