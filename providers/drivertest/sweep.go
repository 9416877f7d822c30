package drivertest

import (
	"hash/fnv"
	"math/rand/v2"
	"regexp"
	"slices"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// sampledPoints is how many of a task's fault points a quick run tries.
const sampledPoints = 2

// task is work that a controller repeats until it succeeds. Its functions use
// the fixture's provider of the moment.
type task struct {
	do func() error
	// verify checks the cloud once do has succeeded.
	verify func()
	// remove deletes what do and its preparation made, finished or not.
	remove func()
	// deletes is set if do is a deletion, which nothing can take the place of.
	deletes bool
}

// trial is a fault, and what the next process is asked to do about it.
type trial struct {
	faultPoint
	abandon bool // delete, in place of trying again
}

func (t trial) String() string {
	if t.abandon {
		return t.faultPoint.String() + ", deleted"
	}
	return t.faultPoint.String() + ", retried"
}

// sweep runs a task undisturbed, to learn its calls and its result. Then it
// runs it again for a fault at each call, each time in a new cloud. prepare
// returns the task, and the resources that must be left once it is removed.
func (f *fixture) sweep(name string, prepare func(*fixture) (_ task, empty []string)) {
	f.apart(name, func(f *fixture) {
		model, empty := prepare(f)
		calls := f.record(func() { f.must(model.do(), "the undisturbed run") })
		model.verify()
		whole := f.resources()
		model.remove()
		f.expectResources("after deletion", empty)

		tried := 0
		for _, t := range sample(trialsOf(calls, model), f.variant.Name+name) {
			f.apart(t.String(), func(f *fixture) {
				work, empty := prepare(f)
				if f.runTrial(t, work, whole) {
					tried++
				}
				f.expectResources("after deletion", empty)
			})
		}
		f.tally(tried, "fault points")
	})
}

func (f *fixture) runTrial(t trial, work task, whole []string) (struck bool) {
	expectDone := func(when string) {
		work.verify()
		f.expectLikeResources("resources "+when+", against an undisturbed build", f.resources(), whole)
	}
	var err error
	struck = f.disturb(t.faultPoint, nil, func() { err = work.do() })
	if err == nil {
		expectDone("after a success, which nothing repeats")
	}
	f.restart()
	if !t.abandon {
		f.must(work.do(), "trying again in a new process")
		expectDone("after trying again")
	}
	work.remove()
	return struck
}

// trialsOf spends one trial on a read: a failed one leaves the cloud as the
// failure of the next write does.
func trialsOf(calls []Call, work task) (trials []trial) {
	for i, call := range calls {
		at := pointAt(calls, i)
		if !call.Write {
			trials = append(trials, trial{faultPoint: at.with(Failed, persists)})
			continue
		}
		trials = append(trials, trial{faultPoint: at.with(LostReply, recovers)})
		for _, p := range []faultPoint{at.with(Failed, persists), at.with(LostReply, dies)} {
			if trials = append(trials, trial{faultPoint: p}); !work.deletes {
				trials = append(trials, trial{faultPoint: p, abandon: true})
			}
		}
	}
	return trials
}

// sample picks the same few items for the same seed, unless all are asked for.
func sample[T any](items []T, seed string) []T {
	if exhaustive() {
		return items
	}
	hash := fnv.New64()
	hash.Write([]byte(seed))
	items = slices.Clone(items)
	rand.New(rand.NewPCG(hash.Sum64(), 0)).Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items[:min(len(items), sampledPoints)]
}

// assigned matches what differs from build to build: IDs, hashes and addresses.
var assigned = regexp.MustCompile(`[0-9a-f][0-9a-f-]{7,}|[0-9]+`)

// expectLikeResources compares the resources of two builds.
func (f *fixture) expectLikeResources(what string, got, want []string) {
	f.Helper()
	mask := func(name string) string { return assigned.ReplaceAllString(name, "#") }
	f.equal(what, slicesx.Map(got, mask), slicesx.Map(want, mask), anyOrder)
}
