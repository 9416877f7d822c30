package locks

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestOppositeOrdersDoNotDeadlockAndLeaveNothing(t *testing.T) {
	var s Set
	var holders sync.WaitGroup
	count := 0
	for i := range 100 {
		names := [][]string{{"a", "b"}, {"b", "a", "b"}}[i%2]
		holders.Go(func() {
			unlock, err := s.Lock(t.Context(), Exclusive, names...)
			if err != nil {
				t.Error(err)
				return
			}
			defer unlock()
			count++
		})
	}
	holders.Wait()
	if count != 100 || len(s.locks) != 0 {
		t.Errorf("count %d, %d locks left", count, len(s.locks))
	}
}

func TestAWaiterThatGivesUpReleasesWhatItHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Set
		unlock, _ := s.Lock(t.Context(), Shared, "b")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := s.Lock(ctx, Exclusive, "a", "b"); err == nil {
			t.Fatal("took a lock that is held")
		}
		if unlock(); len(s.locks) != 0 {
			t.Errorf("%d locks left", len(s.locks))
		}
	})
}

func TestOnlyAConflictingHolderOfTheSameNameDisturbs(t *testing.T) {
	other := "b"
	for bucket(other) == bucket("a") {
		other += "b"
	}
	for _, c := range []struct {
		name         string
		theirs, ours Mode
		want         bool
	}{
		{"a", Exclusive, Exclusive, true},
		{"a", Exclusive, Shared, true},
		{"a", Shared, Exclusive, true},
		{"a", Shared, Shared, false},
		{other, Exclusive, Exclusive, false},
	} {
		var s Set
		mark := s.Mark()
		unlock, _ := s.Lock(t.Context(), c.theirs, c.name)
		unlock()
		if got := s.Disturbed(c.ours, mark, "a"); got != c.want || s.Disturbed(c.ours, s.Mark(), "a") {
			t.Errorf("%+v: got %t, or a later mark is disturbed too", c, got)
		}
	}
}
