package gce

import (
	"errors"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	gcesim "github.com/cloudkeel/cloudkeel/internal/sim/gce"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// first gives a fault to the first calls of an operation.
func first(count int32, fault sim.Fault, operation string) sim.Rule {
	var seen atomic.Int32
	return func(call sim.Call) sim.Fault {
		if call.Operation == operation && seen.Add(1) <= count {
			return fault
		}
		return sim.None
	}
}

func TestErrorsAreClassifiedInBothShapes(t *testing.T) {
	for _, c := range []struct {
		status       int
		reason, code string
		want         cause
	}{
		{404, "notFound", "RESOURCE_NOT_FOUND", notFound},
		{409, "alreadyExists", "RESOURCE_ALREADY_EXISTS", alreadyExists},
		{400, "resourceInUseByAnotherResource", "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", inUse},
		{400, "resourceNotReady", "RESOURCE_NOT_READY", notReady},
		{412, "conditionNotMet", "CONDITION_NOT_MET", outdated},
		{403, "quotaExceeded", "QUOTA_EXCEEDED", overQuota},
		{403, "userRateLimitExceeded", "RATE_LIMIT_EXCEEDED", rateLimited},
		{403, "forbidden", "PERMISSIONS_ERROR", denied},
		{400, "invalid", "INVALID_USAGE", badValue},
		{400, "limitExceeded", "LIMIT_EXCEEDED", overLimit},
		{400, "badRequest", "UNSUPPORTED_OPERATION", otherCause},
	} {
		for _, err := range []error{
			classify(&googleapi.Error{Code: c.status, Message: "not found", Errors: []googleapi.ErrorItem{{Reason: c.reason}}}),
			outcome(&compute.Operation{HttpErrorStatusCode: int64(c.status), Error: &compute.OperationError{Errors: []*compute.OperationErrorErrors{{Code: c.code}}}}),
		} {
			if !is(err, c.want) || !errors.Is(err, driver.ErrRejected) || errors.Is(err, driver.ErrNotFound) ||
				errors.Is(err, driver.ErrForbidden) != (c.want == denied) || errors.Is(err, driver.ErrBusy) != (c.want == notReady || c.want == outdated) {
				t.Errorf("misread: %v", err)
			}
		}
	}
	if errors.Is(classify(&googleapi.Error{Code: 503}), driver.ErrRejected) {
		t.Error("a server's error leaves the outcome open")
	}
}

func TestRateLimitIsWaitedOutAndADenialIsNot(t *testing.T) {
	r := newRig(t)
	id, start := r.cloud.Launch().ProviderID, r.Clock.Now()
	r.Kit.Inject(first(3, sim.Throttled, "instances.get"))
	_, err := r.lookUp(id)
	r.Must(err)
	r.Equal("it backed off", r.Clock.Since(start) >= 1750*time.Millisecond, true)

	r.Kit.Inject(sim.Always(sim.Denied))
	r.Equal("calls", len(r.Calls(func() { _, err = r.lookUp(id) })), 1)
	r.Equal("forbidden", errors.Is(err, driver.ErrForbidden), true)
}

func TestPollingBacksOffWhenWaitReturnsEarly(t *testing.T) {
	r := newRig(t).withNodes(1)
	r.cloud.With(func(s *gcesim.State) { s.EarlyWaits = 4 })
	start := r.Clock.Now()
	r.Equal("polls", len(r.Calls(func() { r.Must(r.createRoute(r.Nodes[0], "10.1.0.0/24")) }).Of("operations.wait")), 5)
	r.Equal("time between them", r.Clock.Since(start), 3750*time.Millisecond)
}

func TestUnansweredWriteIsResentUnderItsRequestID(t *testing.T) {
	r := newRig(t).withNodes(1)
	r.Kit.Inject(first(1, sim.LostReply, "addresses.insert"))
	calls := r.Calls(func() { r.Ensure(sim.Service("web")) })
	uses := map[string]int{}
	for _, call := range calls.Writes() {
		uses[call.Params.Get("requestId")]++
	}
	r.Equal("sends of the address", uses[calls.Of("addresses.insert")[0].Params.Get("requestId")], 2)
	r.Equal("request IDs", len(uses), len(calls.Writes())-1)
}

func TestFailedPollSaysNothingAboutTheWrite(t *testing.T) {
	r := newRig(t).withNodes(1)
	r.Kit.Inject(sim.Always(sim.Denied, "operations.wait"))
	err := r.createRoute(r.Nodes[0], "10.1.0.0/24")
	simtest.Fails(t, err, "is unknown", "operations.wait")
	r.Equal("rejected", errors.Is(err, driver.ErrRejected), false)
}

func TestOperationNamesHoldNoResourceNames(t *testing.T) {
	for request, want := range map[string]string{
		"GET p":                                        "projects.get",
		"GET p/zones":                                  "zones.list",
		"GET p/zones/z/instances":                      "instances.list",
		"GET p/zones/z/instances/i":                    "instances.get",
		"POST p/global/firewalls":                      "firewalls.insert",
		"PATCH p/global/firewalls/f":                   "firewalls.patch",
		"POST p/regions/r/targetPools/t/addInstance":   "targetPools.addInstance",
		"POST p/global/operations/o/wait":              "operations.wait",
		"POST p/locations/l/keyRings/r/keys/k:encrypt": "cryptoKeys.encrypt",
	} {
		verb, path, _ := strings.Cut(request, " ")
		if got := operationOf(httptest.NewRequest(verb, "/v1/projects/"+path, nil)); got != want {
			t.Errorf("%s is named %s, want %s", request, got, want)
		}
	}
}

func TestDiscoveryCheckCatchesWhatTheAPIDoesNotHave(t *testing.T) {
	for _, c := range []struct{ request, sent, reply, want string }{
		{"GET global/walls/w", "", "{}", "no API has"},
		{"GET global/firewalls/Upper", "", "{}", "does not match"},
		{"GET global/firewalls?size=1", "", "{}", "no such parameter"},
		{"GET global/firewalls/f", "", `{"kind":"compute#route"}`, "want compute#firewall"},
		{"GET global/firewalls/f", "", `{"id":1}`, "want type string"},
		{"GET global/firewalls/f", "", `{"id":"x"}`, "want format uint64"},
		{"POST global/firewalls", `{"name":"f","direction":"UP"}`, "{}", "is not one of"},
		{"POST global/firewalls", `{"name":"f","allowed":[{"port":"1"}]}`, "{}", "allowed[].port: no such field"},
		{"POST global/routes", `{"name":"r"}`, "{}", "destRange: required"},
	} {
		verb, path, _ := strings.Cut(c.request, " ")
		simtest.Fails(t, apis.Check(httptest.NewRequest(verb, "/compute/v1/projects/p/"+path, nil), []byte(c.sent), []byte(c.reply)), c.want)
	}
}

func failWritesAfter(allowed int32) sim.Rule {
	var writes atomic.Int32
	return func(call sim.Call) sim.Fault {
		if call.Write && writes.Add(1) > allowed {
			return sim.Denied
		}
		return sim.None
	}
}
