package drivertest

import (
	"fmt"
	"runtime"
	"slices"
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

// Failures runs every check, and returns what each that failed had to say.
func Failures(t *testing.T, newHarness func() Harness) (failures map[string][]string, checks []string) {
	failures = map[string][]string{}
	for _, c := range slices.Concat(instanceChecks, routeChecks, loadBalancerChecks) {
		v, done := &verdict{T: t}, make(chan struct{})
		go func() {
			defer close(done)
			c.run(newFixture(v, Suite{}, Variant{}, newHarness()))
		}()
		<-done
		if checks = append(checks, c.name); len(v.failures) > 0 {
			failures[c.name] = v.failures
		}
	}
	return failures, checks
}
