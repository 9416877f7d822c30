// Package sharedread lets many callers share one read of the cloud.
package sharedread

import (
	"context"
	"sync/atomic"
	"time"
)

// Value is the result of a read. Callers share it and must not change it.
type Value[T any] struct {
	read func(context.Context) (T, error)
	now  func() time.Time

	started atomic.Uint64 // how many reads have begun
	turn    chan struct{} // held while reading; guards the fields below
	value   T
	serial  uint64 // which read gave value; 0 for none
	readAt  time.Time
}

// New returns a Value that calls read when it must.
func New[T any](now func() time.Time, read func(context.Context) (T, error)) *Value[T] {
	return &Value[T]{read: read, now: now, turn: make(chan struct{}, 1)}
}

// Fresh returns the result of a read that began after this call did, so it is
// as good as a read of one's own. Callers that wait together share one.
func (v *Value[T]) Fresh(ctx context.Context) (T, error) {
	return v.Recent(ctx, 0)
}

// Recent is like Fresh, but also accepts a result younger than maxAge.
func (v *Value[T]) Recent(ctx context.Context, maxAge time.Duration) (T, error) {
	var none T
	arrival := v.started.Load()
	select {
	case v.turn <- struct{}{}:
		defer func() { <-v.turn }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	if v.serial > arrival || v.serial > 0 && v.now().Sub(v.readAt) < maxAge {
		return v.value, nil
	}
	serial, readAt := v.started.Add(1), v.now()
	value, err := v.read(ctx)
	if err != nil {
		return none, err
	}
	v.value, v.serial, v.readAt = value, serial, readAt
	return value, nil
}
