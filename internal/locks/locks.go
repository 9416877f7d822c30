// Package locks provides named reader-writer locks that honour a context.
package locks

import (
	"context"
	"hash/maphash"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Mode says whether a holder tolerates others.
type Mode int64

// The modes, as their share of a lock.
const (
	Shared    Mode = 1
	Exclusive Mode = math.MaxInt32
)

// Set holds a lock for each name in use. The zero value is ready.
type Set struct {
	mu       sync.Mutex
	locks    map[string]*lock
	releases Mark
	// latest is the last release of any name in a bucket. Names share buckets so
	// that nothing is kept for each.
	latest [buckets]Mark
}

const buckets = 512

var seed = maphash.MakeSeed()

func bucket(name string) uint64 { return maphash.String(seed, name) % buckets }

type lock struct {
	*semaphore.Weighted
	users int
}

// Mark is a moment in a Set's history.
type Mark struct {
	all, exclusive uint64
}

// Lock takes the named locks, in an order that cannot deadlock.
func (s *Set) Lock(ctx context.Context, mode Mode, names ...string) (unlock func(), err error) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	for i, name := range names {
		if err := s.join(name).Acquire(ctx, int64(mode)); err != nil {
			s.leave(0, name)
			s.leave(mode, names[:i]...)
			return nil, err
		}
	}
	return func() { s.leave(mode, names...) }, nil
}

// Mark returns the present moment.
func (s *Set) Mark() Mark {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.releases
}

// Disturbed reports whether a holder that conflicts with mode may have been at
// work on one of the names since mark. Now and then it errs towards yes.
func (s *Set) Disturbed(mode Mode, mark Mark, names ...string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(names, func(name string) bool {
		latest := s.latest[bucket(name)]
		return latest.exclusive > mark.exclusive || mode == Exclusive && latest.all > mark.all
	})
}

func (s *Set) join(name string) *lock {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.locks == nil {
		s.locks = map[string]*lock{}
	}
	if s.locks[name] == nil {
		s.locks[name] = &lock{Weighted: semaphore.NewWeighted(int64(Exclusive))}
	}
	s.locks[name].users++
	return s.locks[name]
}

func (s *Set) leave(held Mode, names ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		latest := &s.latest[bucket(name)]
		s.releases.all++
		latest.all = s.releases.all
		if held == Exclusive {
			s.releases.exclusive++
			latest.exclusive = s.releases.exclusive
		}
		l := s.locks[name]
		l.Release(int64(held))
		if l.users--; l.users == 0 {
			delete(s.locks, name)
		}
	}
}
