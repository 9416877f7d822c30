package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/component-base/metrics/testutil"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/cloudkeel/cloudkeel/internal/fakeclock"
	"github.com/cloudkeel/cloudkeel/internal/metrics"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// cloud answers with its statuses in turn, then with 200. 0 is no reply.
type cloud struct {
	clock      fakeclock.Clock
	statuses   []int
	retryAfter string
	start      time.Time
	arrivals   []time.Duration
	bodies     []string
	deadline   time.Time
}

func (c *cloud) RoundTrip(req *http.Request) (*http.Response, error) {
	c.arrivals = append(c.arrivals, c.clock.Since(c.start))
	c.deadline, _ = req.Context().Deadline()
	body, _ := io.ReadAll(req.Body)
	c.bodies = append(c.bodies, string(body))
	status := http.StatusOK
	if len(c.statuses) > 0 {
		status, c.statuses = c.statuses[0], c.statuses[1:]
	}
	if status == 0 {
		return nil, errors.New("connection reset")
	}
	return &http.Response{StatusCode: status, Header: http.Header{"Retry-After": {c.retryAfter}}, Body: io.NopCloser(strings.NewReader("SlowDown"))}, nil
}

func setUp(t *testing.T, limit rate.Limit, api driver.API, statuses ...int) (*cloud, func(ctx context.Context, method string) (int, string)) {
	c := &cloud{clock: fakeclock.New(), statuses: statuses}
	c.start, api.Base = c.clock.Now(), c
	rt := Layer{Provider: t.Name(), Clock: c.clock, Limiter: rate.NewLimiter(limit, 2), Timeout: time.Minute, LongPollTimeout: time.Hour}.For(api)
	return c, func(ctx context.Context, method string) (int, string) {
		req, _ := http.NewRequestWithContext(ctx, method, "http://cloud.invalid/?token=hunter2", strings.NewReader("payload"))
		resp, err := rt.RoundTrip(req)
		if err != nil {
			return 0, err.Error()
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return resp.StatusCode, string(body)
	}
}

func TestCallsBeyondTheBurstAreSpaced(t *testing.T) {
	c, call := setUp(t, 10, driver.API{})
	for range 4 {
		call(t.Context(), http.MethodGet)
	}
	if c.arrivals[1] != 0 || c.arrivals[3].Round(time.Millisecond) != 200*time.Millisecond {
		t.Errorf("arrivals: %v", c.arrivals)
	}
}

func TestThrottlingPausesLaterCallsForLongerEachTime(t *testing.T) {
	api := driver.API{Throttled: func(_ int, body []byte) bool { return string(body) == "SlowDown" }}
	c, call := setUp(t, rate.Inf, api, 400, 400, 400, 200, 400)
	for range 6 {
		if _, body := call(t.Context(), http.MethodGet); body != "SlowDown" {
			t.Fatalf("the SDK gets the body %q", body)
		}
	}
	// A success ends the pauses, and leaves the gaps between calls of the operation.
	for i, least := range []time.Duration{250, 500, 1000, 175, 350} {
		if gap, least := c.arrivals[i+1]-c.arrivals[i], least*time.Millisecond; gap < least || gap > least*5/4 {
			t.Errorf("gap %d is %s, want %s and a little", i, gap, least)
		}
	}
	if count, err := testutil.GetCounterMetricValue(metrics.CloudRequests.WithLabelValues(t.Name(), "GET", "throttled")); count != 4 {
		t.Errorf("counted %v throttled calls (%v)", count, err)
	}
}

func TestRetryAfterHoldsBackOtherCallersWithinReason(t *testing.T) {
	for header, least := range map[string]time.Duration{"40": 40 * time.Second, "86400": 5 * time.Minute} {
		c, call := setUp(t, rate.Inf, driver.API{}, 429)
		c.retryAfter = header
		call(t.Context(), http.MethodPut)
		call(t.Context(), http.MethodGet)
		if c.arrivals[1] < least || c.arrivals[1] > least*5/4 {
			t.Errorf("Retry-After %s: the next call came after %s", header, c.arrivals[1])
		}
	}
}

func TestOnlyHarmlessRequestsAreRepeated(t *testing.T) {
	for _, c := range []struct {
		method          string
		retries         int
		statuses        []int
		attempts, final int
	}{
		{"GET", 0, []int{500}, 1, 500},
		{"GET", 3, []int{500, 0, 429}, 4, 200},
		{"GET", 1, []int{500, 503, 500}, 2, 503},
		{"GET", 3, []int{404}, 1, 404},
		{"POST", 3, []int{429}, 2, 200},
		{"POST", 3, []int{500}, 1, 500},
		{"POST", 3, []int{0}, 1, 0},
	} {
		cloud, call := setUp(t, rate.Inf, driver.API{Retries: c.retries}, c.statuses...)
		if status, _ := call(t.Context(), c.method); status != c.final || len(cloud.bodies) != c.attempts || cloud.bodies[c.attempts-1] != "payload" {
			t.Errorf("%+v: status %d after sending %q", c, status, cloud.bodies)
		}
	}
}

func TestLongPollsHaveTheirOwnTimeout(t *testing.T) {
	c, call := setUp(t, rate.Inf, driver.API{LongPoll: func(req *http.Request) bool { return req.Method == http.MethodPost }})
	for method, want := range map[string]time.Duration{http.MethodGet: time.Minute, http.MethodPost: time.Hour} {
		before := time.Now()
		call(t.Context(), method)
		if c.deadline.Before(before.Add(want)) || c.deadline.After(time.Now().Add(want)) {
			t.Errorf("%s: the deadline is in %s, want %s", method, time.Until(c.deadline), want)
		}
	}
}

func TestCallsAreLoggedAtHighVerbosityWithoutTheirURL(t *testing.T) {
	for verbosity, lines := range map[int]int{4: 0, 5: 2} {
		var log bytes.Buffer
		_, call := setUp(t, rate.Inf, driver.API{})
		call(klog.NewContext(t.Context(), textlogger.NewLogger(textlogger.NewConfig(textlogger.Verbosity(verbosity), textlogger.Output(&log)))), http.MethodGet)
		if strings.Count(log.String(), "Cloud call") != lines || strings.Contains(log.String(), "hunter2") {
			t.Errorf("at verbosity %d:\n%s", verbosity, &log)
		}
	}
}
