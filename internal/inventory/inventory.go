// Package inventory answers instance lookups with few cloud calls: single
// reads while few instances are asked for, one shared listing when many are.
package inventory

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/cloudkeel/cloudkeel/internal/metrics"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Inventory is safe for concurrent use. Callers get copies.
type Inventory struct {
	provider string
	driver   driver.Driver
	lister   driver.Lister // nil if the driver cannot list
	clock    clock.Clock
	maxAge   time.Duration

	mu      sync.Mutex
	store   store
	listing listing
}

// New returns an inventory whose answers, but for Patient ones, are younger than
// maxAge. With a maxAge of 0 every lookup is a single read. lister may be nil.
func New(provider string, d driver.Driver, lister driver.Lister, c clock.Clock, maxAge time.Duration) *Inventory {
	if maxAge == 0 {
		lister = nil
	}
	return &Inventory{
		provider: provider, driver: d, lister: lister, clock: c, maxAge: maxAge,
		store:   store{records: map[Key]record{}},
		listing: listing{misses: map[Key]time.Time{}},
	}
}

// Query is a lookup that may be answered from memory.
type Query struct {
	Ref driver.Ref
	// Crowd, if set, estimates how many lookups like this one are about to
	// come, itself included, or returns 0 if it cannot tell.
	Crowd func() int
	// AcceptAbsence allows a remembered ErrNotFound.
	AcceptAbsence bool
	// Pace needs a Crowd.
	Pace Pace
}

// Get answers q from memory, from a listing or by a single read.
func (inv *Inventory) Get(ctx context.Context, q Query) (driver.Instance, error) {
	keys, err := inv.Keys(q.Ref)
	if err != nil {
		return driver.Instance{}, err
	}
	if err := ctx.Err(); err != nil {
		return driver.Instance{}, err
	}
	source := "memory"
	r, ok := inv.recall(keys, inv.maxAge)
	switch {
	case ok && q.Pace == Hurried:
		inv.listAhead(ctx, q.Crowd)
	case !ok && q.Pace == Patient:
		r, ok = inv.recallPatiently(keys, q.Crowd)
	}
	if !ok {
		if err := inv.listIfWorthwhile(ctx, keys, q.Crowd); err != nil {
			return driver.Instance{}, err
		}
		source = "listing"
		r, ok = inv.recall(keys, inv.maxAge)
	}
	if !ok || r.absent() && !q.AcceptAbsence {
		return inv.Read(ctx, q.Ref)
	}
	metrics.InstanceLookups.WithLabelValues(inv.provider, source).Inc()
	if r.absent() {
		return driver.Instance{}, fmt.Errorf("%s: %w", describe(q.Ref), driver.ErrNotFound)
	}
	return clone(*r.instance), nil
}

// Read asks the cloud about one instance now.
func (inv *Inventory) Read(ctx context.Context, ref driver.Ref) (driver.Instance, error) {
	keys, err := inv.Keys(ref)
	if err != nil {
		return driver.Instance{}, err
	}
	metrics.InstanceLookups.WithLabelValues(inv.provider, "single_read").Inc()
	began := inv.clock.Now()
	ctx, calls := tally(ctx)
	instance, err := inv.driver.Instance(ctx, ref)
	if errors.Is(err, driver.ErrNotFound) {
		inv.remember(keys[0], "", nil, began)
	}
	if err != nil {
		return driver.Instance{}, fmt.Errorf("%s: %w", describe(ref), err)
	}
	id, err := inv.idKey(instance.ProviderID)
	if err != nil {
		return driver.Instance{}, fmt.Errorf("%s: the driver answered with an %w", describe(ref), err)
	}
	inv.remember(keys[0], id, &instance, began)
	inv.priceRead(calls())
	return clone(instance), nil
}

// Knows reports whether the last answer about ref was an instance.
func (inv *Inventory) Knows(ref driver.Ref) bool {
	keys, err := inv.Keys(ref)
	if err != nil {
		return false
	}
	r, ok := inv.recall(keys, inv.retention())
	return ok && !r.absent()
}

// Forget drops what is known about ref, by ID and by name. A new Node of the
// same name must not inherit a deleted Node's instance.
func (inv *Inventory) Forget(ref driver.Ref) {
	byID, _ := inv.Keys(ref) // nothing is stored under a bad reference
	ref.ProviderID = ""
	byName, _ := inv.Keys(ref)

	inv.mu.Lock()
	defer inv.mu.Unlock()
	for _, key := range append(byID, byName...) {
		delete(inv.store.records, key)
	}
}

func (inv *Inventory) recall(keys []Key, maxAge time.Duration) (record, bool) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	return inv.store.find(keys, inv.clock.Now(), maxAge)
}

// remember stores the answer to a single read. Only the key that was asked for
// becomes an alias: another instance may share the others.
func (inv *Inventory) remember(asked, id Key, instance *driver.Instance, began time.Time) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	now := inv.clock.Now()
	inv.store.prune(now, inv.retention())
	if asked != id {
		inv.store.put(asked, record{at: now, id: id}, began)
	}
	if instance != nil {
		inv.store.put(id, record{at: now, instance: instance}, began)
	}
}

func (inv *Inventory) retention() time.Duration {
	return max(inv.maxAge, backendMaxAge)
}

func describe(ref driver.Ref) string {
	if ref.ProviderID != "" {
		return fmt.Sprintf("looking up %q", ref.ProviderID)
	}
	return fmt.Sprintf("looking up the instance named %q", ref.Name)
}
