package drivertest

import "testing"

// VolumeFailures runs every volume check, and returns what each that failed had to say.
func VolumeFailures(t *testing.T, newHarness func() Harness) (failures map[string][]string, checks []string) {
	failures = map[string][]string{}
	for _, c := range volumeChecks {
		v, done := &verdict{T: t}, make(chan struct{})
		go func() {
			defer close(done)
			c.run(volumeFixture{fixture: newFixture(v, Suite{}, Variant{}, newHarness())})
		}()
		<-done
		if checks = append(checks, c.name); len(v.failures) > 0 {
			failures[c.name] = v.failures
		}
	}
	return failures, checks
}
