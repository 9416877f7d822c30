package azure

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/cloudkeel/cloudkeel/internal/sharedread"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// mostConflicts is how often an edit is made anew after another writer won.
const mostConflicts = 8

// edit brings a resource to a wanted state, whatever state it finds, and
// reports whether it had to. If it fails, it has changed nothing.
type edit[T any] func(*T) (changed bool, err error)

// editor changes resources that Azure replaces whole. It keeps one write in
// flight for each, puts all the edits that wait meanwhile into the next, and
// never overwrites what it has not read.
type editor[T any] struct {
	get  func(context.Context, resourceID) (*T, error)
	put  func(ctx context.Context, id resourceID, resource *T, condition http.Header) error
	etag func(*T) *string

	mu     sync.Mutex
	queues map[resourceID]*queue[T]
	reads  sync.Map // resourceID to *sharedread.Value[*T]
}

type queue[T any] struct {
	turn    chan struct{} // held while writing
	waiting []*request[T] // guarded by editor.mu
}

type request[T any] struct {
	edit edit[T]
	// These are guarded by the turn.
	done bool
	err  error
}

// read returns the resource, or nil if there is none.
func (e *editor[T]) read(ctx context.Context, id resourceID) (*T, error) {
	resource, err := e.get(ctx, id)
	if absent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return resource, nil
}

// apply makes an edit and returns once it is written. A resource that does not
// exist is shown to the edit as the zero T.
func (e *editor[T]) apply(ctx context.Context, id resourceID, change edit[T]) error {
	r := &request[T]{edit: change}
	q := e.enqueue(id, r)
	defer e.leave(id, q, r)
	select {
	case q.turn <- struct{}{}:
		defer func() { <-q.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if r.done {
		return r.err // it went with another's write
	}
	var batch []*request[T]
	gather := func() []*request[T] {
		e.mu.Lock()
		defer e.mu.Unlock()
		batch = slicesx.Where(q.waiting, func(r *request[T]) bool { return !r.done })
		return batch
	}
	err := e.commit(ctx, id, gather)
	if len(batch) > 1 && ctx.Err() == nil && blamesContent(err) {
		return e.commitAlone(ctx, id, batch, r)
	}
	if err != nil && ctx.Err() != nil {
		return err // the others have deadlines of their own
	}
	for _, member := range batch {
		member.done, member.err = true, cmp.Or(member.err, err)
	}
	return cmp.Or(r.err, err)
}

// blamesContent reports whether one edit of a batch may have failed it all.
func blamesContent(err error) bool {
	call, answered := errors.AsType[*callError](err)
	return answered && !errors.Is(err, driver.ErrBusy) && call.reply.StatusCode != http.StatusTooManyRequests && !transient(call.reply.StatusCode, nil)
}

// commitAlone writes each edit by itself, so that only the bad one fails.
func (e *editor[T]) commitAlone(ctx context.Context, id resourceID, batch []*request[T], own *request[T]) error {
	for _, member := range append([]*request[T]{own}, slicesx.Without(batch, []*request[T]{own})...) {
		err := e.commit(ctx, id, func() []*request[T] { return []*request[T]{member} })
		if member != own && ctx.Err() != nil {
			break
		}
		member.done, member.err = true, cmp.Or(member.err, err)
	}
	return own.err
}

// commit reads, makes the edits that wait by then, and writes.
func (e *editor[T]) commit(ctx context.Context, id resourceID, gather func() []*request[T]) error {
	for conflicts := 0; ; conflicts++ {
		resource, err := e.read(ctx, id)
		if err != nil {
			return err
		}
		condition := ifAbsent()
		if resource != nil {
			condition = ifUnchanged(e.etag(resource))
		}
		dirty := false
		for _, r := range gather() {
			var changed bool
			changed, r.err = r.edit(filled(&resource))
			dirty = dirty || changed
		}
		if !dirty {
			return nil
		}
		if err := e.put(ctx, id, resource, condition); !overtaken(err) || conflicts == mostConflicts {
			return err
		}
	}
}

func (e *editor[T]) enqueue(id resourceID, r *request[T]) *queue[T] {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.queues == nil {
		e.queues = map[resourceID]*queue[T]{}
	}
	q := e.queues[id.key()]
	if q == nil {
		q = &queue[T]{turn: make(chan struct{}, 1)}
		e.queues[id.key()] = q
	}
	q.waiting = append(q.waiting, r)
	return q
}

func (e *editor[T]) leave(id resourceID, q *queue[T], r *request[T]) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if q.waiting = slicesx.Without(q.waiting, []*request[T]{r}); len(q.waiting) == 0 {
		delete(e.queues, id.key())
	}
}

// current returns the resource as of now, or nil. Callers that ask together
// share one read, and must not change it.
func (e *editor[T]) current(ctx context.Context, id resourceID) (*T, error) {
	shared, _ := e.reads.LoadOrStore(id.key(), sharedread.New(time.Now, func(ctx context.Context) (*T, error) { return e.read(ctx, id) }))
	return shared.(*sharedread.Value[*T]).Fresh(ctx)
}
