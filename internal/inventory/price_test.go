package inventory_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cloudkeel/cloudkeel/internal/fakeclock"
	"github.com/cloudkeel/cloudkeel/internal/inventory"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const callsPerRead, callsPerListing = 2, 60

// costly is a cloud with small pages.
type costly struct{ url string }

func (c costly) call(ctx context.Context, times int) error {
	for range times {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url, nil)
		if err != nil {
			return err
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return err
		}
		resp.Body.Close()
	}
	return nil
}

func (costly) ParseProviderID(id string) (string, error) { return id, nil }

func (c costly) Instance(ctx context.Context, ref driver.Ref) (driver.Instance, error) {
	return driver.Instance{ProviderID: ref.ProviderID}, c.call(ctx, callsPerRead)
}

func (c costly) ListInstances(ctx context.Context) ([]driver.Instance, error) {
	return []driver.Instance{{ProviderID: "one"}}, c.call(ctx, callsPerListing)
}

// newCostly returns a lookup that comes after a pause, and tells its calls.
func newCostly(t *testing.T, pace inventory.Pace) (lookUp func(after time.Duration, crowd int) int) {
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	t.Cleanup(server.Close)
	cloud, clock := costly{server.URL}, fakeclock.New()
	inv := inventory.New("costly", cloud, cloud, clock, time.Minute)
	return func(after time.Duration, crowd int) int {
		clock.Step(after)
		if _, err := inv.Get(t.Context(), inventory.Query{Ref: driver.Ref{ProviderID: "one"}, Pace: pace, Crowd: func() int { return crowd }}); err != nil {
			t.Fatal(err)
		}
		return int(calls.Swap(0))
	}
}

func TestAListingMustBeCheaperThanTheReadsThatItSaves(t *testing.T) {
	lookUp := newCostly(t, inventory.Steady)
	for _, step := range []struct{ crowd, calls int }{
		{10, callsPerListing}, // its price is not known yet
		{10, callsPerListing}, // nor after one, as the first of a watch is dearer than the rest
		{10, callsPerRead},
		{callsPerListing/callsPerRead - 1, callsPerRead},
		{callsPerListing / callsPerRead, callsPerListing},
	} {
		if got := lookUp(time.Minute, step.crowd); got != step.calls {
			t.Errorf("with a crowd of %d: %d calls, want %d", step.crowd, got, step.calls)
		}
	}
}

func TestAPatientCrowdMakesThirtyCallsAMinute(t *testing.T) {
	lookUp := newCostly(t, inventory.Patient)
	for i, step := range []struct {
		after        time.Duration
		crowd, calls int
	}{
		{0, 500, callsPerListing},
		{time.Minute, 500, callsPerListing}, // now its price is known
		{119 * time.Second, 500, 0},
		{time.Second, 500, callsPerListing},
		{time.Minute, 1, callsPerRead}, // one Node alone does not wait
		{79 * time.Second, 20, 0},
		{time.Second, 20, callsPerRead},
	} {
		if got := lookUp(step.after, step.crowd); got != step.calls {
			t.Errorf("step %d: %d calls, want %d", i, got, step.calls)
		}
	}
}
