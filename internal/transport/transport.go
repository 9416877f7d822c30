// Package transport is the HTTP layer under every cloud SDK.
package transport

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/cloudkeel/cloudkeel/internal/metrics"
	"github.com/cloudkeel/cloudkeel/internal/wait"
	"github.com/cloudkeel/cloudkeel/internal/writegate"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	// callVerbosity is the log level of a call's start and end lines.
	callVerbosity = 5
	// retryVerbosity is that of a failure of the kind that is repeated.
	retryVerbosity = 2
	// errorBodyPeek is how much of an error reply a driver gets to classify.
	errorBodyPeek = 16 << 10
)

// Layer holds what all of one provider's transports share.
type Layer struct {
	Provider        string
	Clock           clock.Clock
	Limiter         *rate.Limiter
	Timeout         time.Duration
	LongPollTimeout time.Duration
	// ReadOnly refuses every request that is not known to be a read.
	ReadOnly bool
}

// For returns a transport for one API.
func (l Layer) For(api driver.API) http.RoundTripper {
	if api.Base == nil {
		api.Base = http.DefaultTransport
	}
	if api.Operation == nil {
		api.Operation = func(req *http.Request) string { return req.Method }
	}
	return &transport{Layer: l, api: api, pause: pause{clock: l.Clock}}
}

type transport struct {
	Layer
	api      driver.API
	pause    pause
	spacings sync.Map // by operation
}

// outcome is a finished attempt.
type outcome struct {
	driver.Call
	transient  bool
	retryAfter time.Duration
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, operation := req.Context(), t.api.Operation(req)
	for attempt := 0; ; attempt++ {
		if err := t.waitForTurn(req, operation); err != nil {
			if req.Body != nil {
				_ = req.Body.Close() // a RoundTripper owns the body
			}
			return nil, fmt.Errorf("not calling %s: %w", operation, err)
		}
		resp, call, err := t.send(req, operation)
		if t.api.Retries == 0 || !safeToRepeat(req, call) {
			return resp, err
		}
		again := attempt < t.api.Retries
		klog.FromContext(ctx).V(retryVerbosity).Info("Cloud call failed", "provider", t.Provider, "operation", operation,
			"status", call.Status, "attempt", attempt+1, "willRetry", again)
		if !again {
			return resp, err
		}
		if resp != nil {
			_ = resp.Body.Close() // the next attempt's reply replaces it
		}
		if err := wait.For(ctx, t.Clock, t.delay(attempt, call)); err != nil {
			return nil, err
		}
		if req, err = rewind(req); err != nil {
			return nil, err
		}
	}
}

// delay returns the wait before a failed attempt is repeated.
func (t *transport) delay(attempt int, call outcome) time.Duration {
	switch {
	case t.api.Backoff != nil:
		return max(t.api.Backoff(attempt), call.retryAfter)
	case call.Throttled:
		return 0 // the shared pause covers it
	}
	return max(backoff(attempt), call.retryAfter)
}

func (t *transport) waitForTurn(req *http.Request, operation string) error {
	if t.ReadOnly && !t.reads(req) {
		return writegate.ErrReadOnly
	}
	ctx := req.Context()
	if t.api.Pace != nil {
		if err := wait.For(ctx, t.Clock, t.api.Pace(req)); err != nil {
			return err
		}
	}
	now := t.Clock.Now()
	reservation := t.Limiter.ReserveN(now, 1)
	if err := wait.For(ctx, t.Clock, reservation.DelayFrom(now)); err != nil {
		reservation.CancelAt(t.Clock.Now())
		return err
	}
	return t.spacingOf(operation).wait(ctx, &t.pause)
}

func (t *transport) reads(req *http.Request) bool {
	return req.Method == http.MethodGet || req.Method == http.MethodHead || t.api.Reads != nil && t.api.Reads(req)
}

func (t *transport) send(req *http.Request, operation string) (*http.Response, outcome, error) {
	timeout := t.Timeout
	if t.api.LongPoll != nil && t.api.LongPoll(req) {
		timeout = t.LongPollTimeout
	}
	ctx, cancel := context.WithTimeout(req.Context(), timeout)
	log := klog.FromContext(ctx).V(callVerbosity)
	log.Info("Cloud call started", "provider", t.Provider, "operation", operation)

	start := t.Clock.Now()
	resp, err := t.api.Base.RoundTrip(req.WithContext(ctx))
	if err == nil && req.Method != http.MethodHead && t.reads(req) {
		if err = checkContent(resp); err != nil {
			resp = nil
		}
	}
	call := outcome{Call: driver.Call{Operation: operation, Duration: t.Clock.Since(start)}}
	if err != nil {
		cancel()
		call.transient = t.transient(0, nil)
	} else {
		call.Status = resp.StatusCode
		call.Throttled, call.transient = t.classify(resp)
		call.retryAfter = retryAfter(resp.Header, t.Clock.Now())
		resp.Body = body{resp.Body, cancelOnClose{resp.Body, cancel}}
		t.pause.observe(start, call.Throttled, resp.Header)
		t.spacingOf(operation).observe(start, t.Clock.Now(), call.Throttled)
	}

	log.Info("Cloud call ended", "provider", t.Provider, "operation", operation,
		"status", call.Status, "result", result(call.Call), "duration", call.Duration)
	metrics.CloudRequests.WithLabelValues(t.Provider, operation, result(call.Call)).Inc()
	metrics.CloudRequestDuration.WithLabelValues(t.Provider, operation).Observe(call.Duration.Seconds())
	if t.api.Observe != nil {
		t.api.Observe(call.Call)
	}
	return resp, call, err
}

// classify says what kind of failure a reply is, if any.
func (t *transport) classify(resp *http.Response) (throttled, transient bool) {
	status := resp.StatusCode
	if status < http.StatusBadRequest {
		return false, false
	}
	start, _ := io.ReadAll(io.LimitReader(resp.Body, errorBodyPeek)) // the SDK meets the same error as it reads on
	resp.Body = body{io.MultiReader(bytes.NewReader(start), resp.Body), resp.Body}
	transient = t.transient(status, start)
	throttled = status == http.StatusTooManyRequests && !transient || t.api.Throttled != nil && t.api.Throttled(status, start)
	return throttled, transient
}

func (t *transport) transient(status int, body []byte) bool {
	return t.api.Transient != nil && t.api.Transient(status, body)
}

func result(call driver.Call) string {
	switch {
	case call.Throttled:
		return "throttled"
	case call.Status == 0:
		return "no_reply"
	case call.Status >= http.StatusInternalServerError:
		return "server_error"
	case call.Status >= http.StatusBadRequest:
		return "client_error"
	}
	return "success"
}

// safeToRepeat repeats a write that may have happened only on the driver's word.
func safeToRepeat(req *http.Request, call outcome) bool {
	rewindable := req.Body == nil || req.Body == http.NoBody || req.GetBody != nil
	failed := call.Status == 0 || call.Status >= http.StatusInternalServerError
	return rewindable && (call.Throttled || call.transient || failed && req.Method == http.MethodGet)
}

func rewind(req *http.Request) (*http.Request, error) {
	if req.GetBody == nil {
		return req, nil
	}
	again := req.Clone(req.Context())
	var err error
	again.Body, err = req.GetBody()
	return again, err
}

type body struct {
	io.Reader
	io.Closer
}

// cancelOnClose keeps the timeout running while the caller reads the body.
type cancelOnClose struct {
	io.Closer
	cancel context.CancelFunc
}

func (c cancelOnClose) Close() error {
	defer c.cancel()
	return c.Closer.Close()
}
