package inventory

import (
	"context"
	"errors"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	// fewestMisses is how many different instances make a listing worthwhile.
	fewestMisses = 10
	// instancesPerCall prices the listing of a driver that does not use HTTP.
	instancesPerCall = 500

	listTimeout        = 5 * time.Minute
	restAfterFailure   = time.Minute
	restAfterForbidden = 10 * time.Minute
)

// listing decides when to list. Inventory.mu guards it.
type listing struct {
	misses    map[Key]time.Time // since the last listing
	running   chan struct{}     // closed when the listing in flight ends
	endedAt   time.Time
	took      time.Duration // the last listing
	restUntil time.Time
	calls     int // that the next listing should take
	lastCalls int // that the last one took
	readCalls int // that the last single read took to find an instance
	futile    int // listings in a row that answered few of their misses
}

// price is how many single reads cost as much as a listing.
func (l *listing) price() int {
	return max(fewestMisses, l.calls/max(l.readCalls, 1))
}

// due reports whether a listing would save calls. Misses are only a guess at the
// lookups to come, so a known crowd overrules them: each of the Nodes that join
// one at a time is newer than any listing.
func (l *listing) due(stale bool, crowd func() int) bool {
	piledUp := len(l.misses) >= l.price()<<l.futile
	if crowd != nil && (piledUp || stale) {
		if waiting := crowd(); waiting > 0 {
			return waiting >= l.price()
		}
	}
	return piledUp
}

// listIfWorthwhile records a miss, and waits for a listing if one is due or
// running. A listing that fails is no error: single reads go on.
func (inv *Inventory) listIfWorthwhile(ctx context.Context, keys []Key, crowd func() int) error {
	done := inv.joinListing(ctx, keys, crowd)
	if done == nil {
		return nil
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (inv *Inventory) joinListing(ctx context.Context, keys []Key, crowd func() int) <-chan struct{} {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	l, now := &inv.listing, inv.clock.Now()
	if inv.lister == nil || now.Before(l.restUntil) {
		return nil
	}
	if l.running != nil {
		return l.running
	}
	if _, ok := inv.store.find(keys, now, inv.maxAge); ok {
		return nil // a listing ended since the caller looked
	}

	maps.DeleteFunc(l.misses, func(_ Key, at time.Time) bool { return now.Sub(at) >= inv.maxAge })
	l.misses[keys[0]] = now
	if l.due(now.Sub(l.endedAt) >= inv.maxAge, crowd) {
		inv.startListing(ctx, now)
	}
	return l.running
}

// startListing is called with inv.mu held.
func (inv *Inventory) startListing(ctx context.Context, now time.Time) {
	inv.listing.running = make(chan struct{})
	// Others wait for this listing, so it outlives the caller who starts it.
	go inv.list(context.WithoutCancel(ctx), now)
}

func (inv *Inventory) list(ctx context.Context, began time.Time) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	ctx, calls := tally(ctx)
	instances, err := inv.lister.ListInstances(ctx)

	inv.mu.Lock()
	defer inv.mu.Unlock()
	l, now := &inv.listing, inv.clock.Now()
	if err == nil {
		l.judge(inv.absorb(instances, began, now))
		// One dear listing proves nothing: it may have paid for a login, or for a
		// watch that makes the later ones cheap.
		l.calls = max(min(calls(), l.lastCalls), len(instances)/instancesPerCall)
		l.endedAt, l.took, l.lastCalls = now, now.Sub(began), calls()
	} else {
		rest := restAfterFailure
		if errors.Is(err, driver.ErrForbidden) {
			rest = restAfterForbidden
		}
		l.restUntil = now.Add(rest)
		klog.FromContext(ctx).Error(err, "Listing instances failed; reading them one at a time", "for", rest)
	}
	clear(l.misses)
	close(l.running)
	l.running = nil
}

// absorb stores a listing, and returns the keys that it answers.
func (inv *Inventory) absorb(instances []driver.Instance, began, now time.Time) sets.Set[Key] {
	inv.store.prune(now, inv.retention())
	const ambiguous = Key("")
	answered, owners := sets.New[Key](), map[Key]Key{}
	for _, instance := range instances {
		id, err := inv.idKey(instance.ProviderID)
		if err != nil {
			continue // a single read reports it to whoever asks
		}
		inv.store.put(id, record{at: now, instance: &instance}, began)
		if answered.Insert(id); instance.State == driver.Terminated {
			continue
		}
		for _, alias := range AliasKeys(instance) {
			if owner, taken := owners[alias]; taken && owner != id {
				owners[alias] = ambiguous
			} else {
				owners[alias] = id
			}
		}
	}
	for alias, id := range owners {
		if id == ambiguous {
			delete(inv.store.records, alias) // the driver's single read decides
			continue
		}
		inv.store.put(alias, record{at: now, id: id}, began)
		answered.Insert(alias)
	}
	return answered
}

// judge doubles the misses needed after a listing that answered few of them,
// as when the Nodes asked about are outside what the driver lists.
func (l *listing) judge(answered sets.Set[Key]) {
	if useful := answered.Intersection(sets.KeySet(l.misses)); 2*len(useful) >= len(l.misses) {
		l.futile = 0
	} else {
		l.futile = min(l.futile+1, 10)
	}
}

// priceRead notes what a single read that found its instance has cost.
func (inv *Inventory) priceRead(calls int) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	inv.listing.readCalls = calls
}
