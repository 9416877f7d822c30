// Package writegate lets a process stop writing to the cloud, and know when it has.
package writegate

import (
	"context"
	"errors"
	"sync"
)

// ErrClosed is returned in place of a write that was not started.
var ErrClosed = errors.New("shutting down: the write is left to the next leader")

// ErrReadOnly is returned in place of a write that a process may never make.
var ErrReadOnly = errors.New("refused, because this run is read-only")

// Gate admits writes until it is closed. The zero value is open.
type Gate struct {
	// ReadOnly admits no write at all. Set it before the gate is used.
	ReadOnly bool

	mu      sync.Mutex
	closed  bool
	running sync.WaitGroup
}

// Do runs write unless the gate is closed or ctx has ended.
func (g *Gate) Do(ctx context.Context, write func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if g.ReadOnly {
		return ErrReadOnly
	}
	g.mu.Lock()
	if g.closed {
		g.mu.Unlock()
		return ErrClosed
	}
	g.running.Add(1)
	g.mu.Unlock()

	defer g.running.Done()
	return write(ctx)
}

// Close refuses new writes and waits for the running ones.
func (g *Gate) Close(ctx context.Context) error {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()

	idle := make(chan struct{})
	go func() {
		g.running.Wait()
		close(idle)
	}()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
