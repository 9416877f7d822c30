// Package fakeclock provides a clock on which waiting takes no time.
package fakeclock

import (
	"time"

	clocktesting "k8s.io/utils/clock/testing"
)

// Clock stands still until it is stepped or waited on.
type Clock struct {
	*clocktesting.FakeClock
}

// New returns a clock set to the present.
func New() Clock {
	return Clock{clocktesting.NewFakeClock(time.Now())}
}

// After moves the clock on by d and fires at once.
func (c Clock) After(d time.Duration) <-chan time.Time {
	fired := c.FakeClock.After(d)
	c.Step(d)
	return fired
}
