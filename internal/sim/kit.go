package sim

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// Call is one request to a simulator.
type Call struct {
	Operation string
	Write     bool
	// Params and Header are for tests that look at what was sent.
	Params url.Values
	Header http.Header
}

// Fault is a way for a call to go wrong.
type Fault = drivertest.Fault

// The faults. A simulator words the refusals, and the kit spoils the replies.
const (
	None            = drivertest.NoFault
	Unauthenticated = drivertest.Unauthenticated
	Denied          = drivertest.Denied
	Throttled       = drivertest.Throttled
	Failed          = drivertest.Failed
	LostReply       = drivertest.LostReply
	CutOff          = drivertest.CutOff
	EmptyReply      = drivertest.EmptyReply
)

// Rule decides a call's fault. It may block, to hold the call back.
type Rule func(Call) Fault

// Kit logs calls and injects faults. The zero value is ready.
type Kit struct {
	mu    sync.Mutex
	calls []Call
	rules []*Rule
}

// Inject applies rule to every call until it is removed. The first rule that
// gives a fault decides.
func (k *Kit) Inject(rule Rule) (remove func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.rules = append(k.rules, &rule)
	return func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.rules = slices.DeleteFunc(k.rules, func(r *Rule) bool { return r == &rule })
	}
}

// Serve logs call and answers it with serve, or with refuse if a rule says so.
func (k *Kit) Serve(w http.ResponseWriter, call Call, serve func(http.ResponseWriter), refuse func(http.ResponseWriter, Fault)) {
	switch fault := k.Admit(call); fault {
	case None:
		serve(w)
	case LostReply:
		serve(httptest.NewRecorder())
		panic(http.ErrAbortHandler) // how a handler drops its connection
	case CutOff, EmptyReply:
		whole := httptest.NewRecorder()
		serve(whole)
		maps.Copy(w.Header(), whole.Header())
		w.Header().Del("Content-Length")
		if w.WriteHeader(whole.Code); fault == CutOff {
			_, _ = w.Write(whole.Body.Next(whole.Body.Len() / 2)) // the client may have gone
		}
	default:
		refuse(w, fault)
	}
}

// Admit logs call and returns its fault, for simulators that cannot use Serve.
func (k *Kit) Admit(call Call) Fault {
	k.mu.Lock()
	k.calls = append(k.calls, call)
	rules := slices.Clone(k.rules)
	k.mu.Unlock()
	for _, rule := range rules {
		if fault := (*rule)(call); fault != None {
			return fault
		}
	}
	return None
}

// Calls returns the log since the last Reset.
func (k *Kit) Calls() Calls {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.calls)
}

// Reset empties the log.
func (k *Kit) Reset() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.calls = nil
}

// Calls is a call log.
type Calls []Call

// Writes returns the calls that ask for a change, whether or not they made one.
func (c Calls) Writes() Calls {
	return slices.DeleteFunc(slices.Clone(c), func(call Call) bool { return !call.Write })
}

// Of returns the calls of one operation.
func (c Calls) Of(operation string) Calls {
	return slices.DeleteFunc(slices.Clone(c), func(call Call) bool { return call.Operation != operation })
}

// Operations returns each call's operation, in order.
func (c Calls) Operations() []string {
	var operations []string
	for _, call := range c {
		operations = append(operations, call.Operation)
	}
	return operations
}

// Always gives the fault to the named operations, or to all if none is named.
func Always(fault Fault, operations ...string) Rule {
	return func(call Call) Fault {
		if len(operations) == 0 || slices.Contains(operations, call.Operation) {
			return fault
		}
		return None
	}
}

// AtCall gives the fault to the nth call from now, counting from 1.
func AtCall(n int, fault Fault) Rule {
	var count atomic.Int64
	return func(Call) Fault {
		if count.Add(1) == int64(n) {
			return fault
		}
		return None
	}
}

// Latency delays every call.
func Latency(d time.Duration) Rule {
	return func(Call) Fault {
		time.Sleep(d)
		return None
	}
}
