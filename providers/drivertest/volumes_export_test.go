package drivertest

import (
	"slices"
	"testing"
)

// VolumeFailures runs every volume check, and returns what each that failed had to say.
func VolumeFailures(t *testing.T, newHarness func() Harness) (failures map[string][]string, checks []string) {
	t.Setenv(depthVariable, "all")
	failures = map[string][]string{}
	for _, c := range slices.Concat(volumeChecks, volumeFaultChecks) {
		v := &verdict{T: t}
		v.run(func(f *fixture) { c.run(volumeFixture{fixture: f}) }, newHarness)
		if checks = append(checks, c.name); len(v.failures) > 0 {
			failures[c.name] = v.failures
		}
	}
	return failures, checks
}
