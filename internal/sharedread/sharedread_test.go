package sharedread

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitersShareAReadThatBeganAfterThemAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reads, finish := 0, make(chan struct{})
		value := New(time.Now, func(context.Context) (int, error) {
			reads++
			<-finish
			return reads, nil
		})
		var callers sync.WaitGroup
		for _, want := range []int{1, 2, 2, 2} {
			callers.Go(func() {
				if got, err := value.Fresh(t.Context()); got != want || err != nil {
					t.Errorf("got read %d (%v), want %d", got, err, want)
				}
			})
			synctest.Wait()
		}
		close(finish)
		callers.Wait()
	})
}

func TestRecentKeepsResultsButNotErrors(t *testing.T) {
	now, reads := time.Now(), 0
	value := New(func() time.Time { return now }, func(context.Context) (int, error) {
		if reads++; reads == 1 {
			return 0, errors.New("down")
		}
		return reads, nil
	})
	for _, want := range []int{0, 2, 2, 3} {
		if got, _ := value.Recent(t.Context(), time.Minute); got != want {
			t.Errorf("got read %d, want %d", got, want)
		}
		now = now.Add(30 * time.Second)
	}
}
