package vsphere

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cloudkeel/cloudkeel/internal/sharedread"
)

// readTimeout bounds a shared read, which may take many calls.
const readTimeout = 5 * time.Minute

// shared is a sharedread.Value whose callers share failures too, so that a
// queue of them does not wait for one timeout each. A read outlives the caller
// that starts it, who would otherwise fail the rest.
type shared[T any] struct {
	value   *sharedread.Value[outcome[T]]
	last    atomic.Pointer[finished[T]]
	probing atomic.Bool
	now     func() time.Time
}

type outcome[T any] struct {
	value T
	err   error
}

type finished[T any] struct {
	outcome[T]
	at time.Time
}

// newShared never runs read twice at once.
func newShared[T any](now func() time.Time, read func(context.Context) (T, error)) *shared[T] {
	s := &shared[T]{now: now}
	s.value = sharedread.New(now, func(ctx context.Context) (outcome[T], error) {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		value, err := read(ctx)
		s.last.Store(&finished[T]{outcome[T]{value, err}, now()})
		return outcome[T]{value, err}, nil
	})
	return s
}

// recent returns the outcome of a read that ended less than maxAge ago, or else
// of one that began after this call did.
func (s *shared[T]) recent(ctx context.Context, maxAge time.Duration) (T, error) {
	if last := s.last.Load(); last != nil && s.now().Sub(last.at) < maxAge {
		return last.value, last.err
	}
	var none T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	done := make(chan outcome[T], 1)
	go func() {
		result, _ := s.value.Fresh(context.WithoutCancel(ctx)) // errors come inside the outcome
		done <- result
	}()
	select {
	case result := <-done:
		return result.value, result.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// lastError returns the error of the last read, if there was one.
func (s *shared[T]) lastError() error {
	if last := s.last.Load(); last != nil {
		return last.err
	}
	return nil
}

// probe starts a read that nobody waits for, unless one is under way.
func (s *shared[T]) probe(ctx context.Context) {
	if s.probing.CompareAndSwap(false, true) {
		go func() {
			defer s.probing.Store(false)
			_, _ = s.value.Fresh(context.WithoutCancel(ctx)) // the outcome lands in last
		}()
	}
}
