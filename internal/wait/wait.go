// Package wait sleeps on a clock that tests can replace.
package wait

import (
	"context"
	"time"

	"k8s.io/utils/clock"
)

// For returns after d has passed, or with the context's error if it ends first.
func For(ctx context.Context, c clock.Clock, d time.Duration) error {
	if d <= 0 || ctx.Err() != nil {
		return ctx.Err()
	}
	select {
	case <-c.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
