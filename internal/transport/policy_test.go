package transport

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

func TestADriverCanHaveWritesRepeatedOnItsOwnSchedule(t *testing.T) {
	c, call := setUp(t, rate.Inf, driver.API{
		Retries:   5,
		Transient: func(status int, _ []byte) bool { return status == 0 || status == http.StatusConflict },
		Backoff:   func(n int) time.Duration { return time.Duration(n+1) * time.Second },
		Pace:      func(*http.Request) time.Duration { return time.Minute },
	}, 0, http.StatusConflict, http.StatusInternalServerError)
	status, _ := call(t.Context(), http.MethodPut)
	want := []time.Duration{time.Minute, 2*time.Minute + time.Second, 3*time.Minute + 3*time.Second}
	if status != http.StatusInternalServerError || !slices.Equal(c.arrivals, want) {
		t.Errorf("status %d after calls at %v; want 500 after %v", status, c.arrivals, want)
	}
}

func TestATransient429HoldsBackNoOtherCall(t *testing.T) {
	c, call := setUp(t, rate.Inf, driver.API{Transient: func(int, []byte) bool { return true }}, http.StatusTooManyRequests)
	c.retryAfter = "30"
	call(t.Context(), http.MethodPut)
	if call(t.Context(), http.MethodGet); c.arrivals[1] != 0 {
		t.Errorf("the next call waited %s", c.arrivals[1])
	}
}

func TestRetryAfterMayBeInMilliseconds(t *testing.T) {
	for _, name := range []string{"Retry-After-Ms", "X-Ms-Retry-After-Ms"} {
		if got := retryAfter(http.Header{name: {"1500"}, "Retry-After": {"9"}}, time.Now()); got != 1500*time.Millisecond {
			t.Errorf("%s gives %s", name, got)
		}
	}
}
