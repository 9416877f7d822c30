package drivertest

import (
	"fmt"
	"strings"
	"sync"
)

// faultPoint is a fault at one call of a task.
type faultPoint struct {
	// operation and nth pick the call. Counting by operation keeps a point in
	// its place when calls run side by side. With no operation, all calls
	// count, or else all writes.
	operation string
	writes    bool
	nth       int
	fault     Fault
	aftermath aftermath
}

// aftermath is what becomes of the calls that follow a fault.
type aftermath int

const (
	recovers aftermath = iota // they work
	persists                  // those of the same operation have the fault too, so the SDK's repeats cannot hide it
	dies                      // none gets through, as when the process is killed
)

func (p faultPoint) String() string {
	call := strings.ReplaceAll(p.operation, "/", " ") // a slash would start a subtest
	if p.writes {
		call = "write"
	} else if call == "" {
		call = "call"
	}
	return fmt.Sprintf("%s %d %s%s", call, p.nth, p.fault, [...]string{" once", "", " then dies"}[p.aftermath])
}

// pointAt returns a point, with no fault yet, for the ith of calls.
func pointAt(calls []Call, i int) faultPoint {
	p := faultPoint{operation: calls[i].Operation}
	for _, call := range calls[:i+1] {
		if call.Operation == p.operation {
			p.nth++
		}
	}
	return p
}

func (p faultPoint) with(fault Fault, after aftermath) faultPoint {
	p.fault, p.aftermath = fault, after
	return p
}

// record returns the calls that act makes.
func (f *fixture) record(act func()) []Call {
	var mu sync.Mutex
	var calls []Call
	remove := f.saboteur().Inject(func(call Call) Fault {
		mu.Lock()
		defer mu.Unlock()
		calls = append(calls, call)
		return NoFault
	})
	defer remove()
	act()
	mu.Lock()
	defer mu.Unlock()
	return calls
}

// disturb runs act with a fault, and reports whether act came to that call.
// onFault, if set, runs just before each call that suffers.
func (f *fixture) disturb(p faultPoint, onFault, act func()) (struck bool) {
	var mu sync.Mutex
	seen := 0
	remove := f.saboteur().Inject(func(call Call) Fault {
		mu.Lock()
		defer mu.Unlock()
		if seen >= p.nth && p.aftermath == dies {
			return Failed
		}
		if p.operation != "" && call.Operation != p.operation || p.writes && !call.Write {
			return NoFault
		}
		if seen++; seen < p.nth || seen > p.nth && p.aftermath == recovers {
			return NoFault
		}
		if onFault != nil {
			onFault()
		}
		return p.fault
	})
	defer remove()
	act()
	mu.Lock()
	defer mu.Unlock()
	return seen >= p.nth
}

// tally logs a figure in the form that `make test-faults` adds up.
func (f *fixture) tally(count int, what string) {
	f.Helper()
	f.Logf("tried %d %s", count, what)
}
