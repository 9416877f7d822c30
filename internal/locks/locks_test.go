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
