package transport

import (
	"context"
	"sync"
	"time"

	"github.com/cloudkeel/cloudkeel/internal/wait"
)

const (
	shortestGap = 50 * time.Millisecond
	// Refusals in a row say nothing of the rate that the cloud allows, so they
	// widen a gap only so far. The shared pause answers those.
	longestBlindGap = time.Second
	longestGap      = 8 * time.Second
	// gapMemory is how long an operation may rest before its gap is forgotten.
	gapMemory = 30 * time.Second
)

// spacing keeps the calls of a throttled operation apart, or all that waited
// out a pause would be refused together again. The gap doubles with a refusal
// and shrinks by an eighth with a success, so about one call in six is refused.
type spacing struct {
	turn chan struct{}

	mu                sync.Mutex
	gap               time.Duration
	lastSent, widened time.Time
	accepted          bool // the last call was
}

// spacingOf is by operation, since clouds give each its own allowance.
func (t *transport) spacingOf(operation string) *spacing {
	s, known := t.spacings.Load(operation)
	if !known {
		s, _ = t.spacings.LoadOrStore(operation, &spacing{turn: make(chan struct{}, 1)})
	}
	return s.(*spacing)
}

// wait returns when it is the caller's turn, and both the gap and p have passed.
func (s *spacing) wait(ctx context.Context, p *pause) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := wait.For(ctx, p.clock, s.left(p.clock.Now())); err != nil {
		return err
	}
	if err := p.wait(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastSent = p.clock.Now()
	return nil
}

func (s *spacing) left(now time.Time) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	rested := now.Sub(s.lastSent)
	if rested > gapMemory {
		s.gap = 0
	}
	return s.gap - rested
}

// observe learns from the reply to a call, unless that was sent on an older gap.
func (s *spacing) observe(sent, now time.Time, throttled bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sent.Before(s.widened) {
		return
	}
	if throttled {
		s.widened = now
	}
	wider := max(2*s.gap, shortestGap)
	switch {
	case throttled && s.accepted:
		s.gap = min(wider, longestGap)
	case throttled:
		s.gap = max(s.gap, min(wider, longestBlindGap))
	case s.gap < shortestGap/10:
		s.gap = 0
	default:
		s.gap -= s.gap / 8
	}
	s.accepted = !throttled
}
