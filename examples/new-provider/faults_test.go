package acme

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path"

	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// This file is optional. It turns the suite's fault checks on.
var _ drivertest.Saboteur = (*harness)(nil)

func (h *harness) OpenElsewhere(ctx context.Context, opts ...providers.Option) (*providers.Cloud, error) {
	return h.elsewhere.Open(ctx, opts...)
}

func (h *harness) Inject(rule func(drivertest.Call) drivertest.Fault) (remove func()) {
	defer h.lock()()
	h.rule = rule
	return func() { h.Inject(nil) }
}

var refusals = map[drivertest.Fault]int{
	drivertest.Unauthenticated: http.StatusUnauthorized,
	drivertest.Denied:          http.StatusForbidden,
	drivertest.Throttled:       http.StatusTooManyRequests,
	drivertest.Failed:          http.StatusInternalServerError,
}

func (h *harness) serveWithFaults(w http.ResponseWriter, r *http.Request) {
	unlock := h.lock()
	rule, fault := h.rule, drivertest.NoFault
	unlock()
	if rule != nil {
		fault = rule(drivertest.Call{Operation: r.Method + " " + path.Dir(r.URL.Path), Write: r.Method != http.MethodGet})
	}
	if status, refused := refusals[fault]; refused {
		w.WriteHeader(status)
		return
	}
	reply := httptest.NewRecorder()
	h.serve(reply, r)
	switch fault {
	case drivertest.LostReply:
		panic(http.ErrAbortHandler)
	case drivertest.CutOff:
		reply.Body.Truncate(reply.Body.Len() / 2)
	case drivertest.EmptyReply:
		reply.Body.Reset()
	}
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w) // the caller may have gone
}
