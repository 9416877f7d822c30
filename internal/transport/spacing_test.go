package transport

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/clock"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// The clock is synctest's, on which waiting takes no time.
func TestACrowdOfCallsFindsTheRateThatTheCloudAllows(t *testing.T) {
	for name, c := range map[string]struct {
		calls, burst int
		perSecond    float64
		closedFor    time.Duration
	}{
		"a fast bucket":  {calls: 500, burst: 100, perSecond: 20},
		"a usual bucket": {calls: 200, burst: 50, perSecond: 5},
		"a slow bucket":  {calls: 60, burst: 10, perSecond: 0.2},
		"a spent minute": {calls: 200, burst: 1500, perSecond: 25, closedFor: time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start, bucket := time.Now(), rate.NewLimiter(rate.Limit(c.perSecond), c.burst)
				var sent atomic.Int64
				layer := Layer{Clock: clock.RealClock{}, Limiter: rate.NewLimiter(100, 200), Timeout: time.Minute}
				transport := layer.For(driver.API{Retries: 100, Base: sendFunc(func(*http.Request) (*http.Response, error) {
					reply := httptest.NewRecorder()
					if sent.Add(1); time.Since(start) < c.closedFor || !bucket.Allow() {
						reply.WriteHeader(http.StatusTooManyRequests)
					}
					time.Sleep(100 * time.Millisecond)
					return reply.Result(), nil
				})})
				var crowd sync.WaitGroup
				for range c.calls {
					crowd.Go(func() {
						resp, err := transport.RoundTrip(&http.Request{Method: http.MethodPost})
						if err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK {
							t.Errorf("got %v, %v", resp, err)
						}
					})
				}
				crowd.Wait()
				allowed := c.closedFor.Seconds() + float64(max(c.calls-c.burst, 0))/c.perSecond
				delay, attempts := time.Since(start).Seconds()/allowed, float64(sent.Load())/float64(c.calls)
				if t.Logf("%.2fx the time, %.2fx the calls", delay, attempts); delay > 1.5 || attempts > 2.5 {
					t.Error("want at most 1.5x and 2.5x")
				}
			})
		})
	}
}
