package inventory

import (
	"context"
	"time"
)

// Pace says how a crowd of lookups weighs time against calls.
type Pace int

// The paces.
const (
	Steady Pace = iota
	// Hurried is for a crowd that someone waits for. Its listing is renewed
	// before it expires, so that the work never stands still.
	Hurried
	// Patient is for a crowd that asks again and again. Where answering all of
	// it takes many calls, the answers stand for longer.
	Patient
)

// restPerCall holds a patient crowd to 30 calls a minute.
const restPerCall = 2 * time.Second

// listAhead starts a listing if the last one is about to expire under a crowd.
func (inv *Inventory) listAhead(ctx context.Context, crowd func() int) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	l, now := &inv.listing, inv.clock.Now()
	// It will be slower than the last, for which all the work had stopped.
	lead := min(2*l.took, inv.maxAge/2)
	left := inv.maxAge - now.Sub(l.endedAt)
	if left > 0 && left <= lead && l.running == nil && !now.Before(l.restUntil) && crowd() >= l.price() {
		inv.startListing(ctx, now)
	}
}

// recallPatiently accepts an answer as old as the crowd is dear to answer anew,
// by single reads or by a listing.
func (inv *Inventory) recallPatiently(keys []Key, crowd func() int) (record, bool) {
	inv.mu.Lock()
	listingCalls, readCalls := inv.listing.calls, max(inv.listing.readCalls, 1)
	inv.mu.Unlock()
	rest := func(calls int) time.Duration { return min(time.Duration(calls)*restPerCall, inv.retention()) }
	if _, ok := inv.recall(keys, rest(listingCalls)); !ok {
		return record{}, false // without counting the crowd
	}
	return inv.recall(keys, rest(crowd()*readCalls))
}
