package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/sim"
)

const progressPeriod = 10 * time.Second

var (
	commonFlags = []string{"--leader-elect=false", "--configure-cloud-routes=false"}
	flagSets    = map[Flags][]string{
		Tuned: {"--concurrent-node-syncs=32", "--concurrent-service-syncs=32", "--kube-api-qps=1000", "--kube-api-burst=2000"},
	}
)

// stage is a lab with instruments. It follows objects by watching them, since
// polling would take the CPU from what is being measured.
type stage struct {
	*lab.Lab
	bench     *Bench
	meter     *meter
	informers informers.SharedInformerFactory
}

// quotaRaiser is a simulator whose default quotas are for small clusters.
type quotaRaiser interface{ RaiseQuotas(services int) }

// onStage runs play on a new control plane and a new cloud.
func onStage[T any](ctx context.Context, b *Bench, play func(context.Context, *stage) (T, error)) (result T, err error) {
	dir, err := os.MkdirTemp(b.Dir, "stage-")
	if err != nil {
		return result, err
	}
	l, err := lab.Start(dir, b.Cloud, sim.Scenario{})
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	if cloud, ok := l.Cloud.(quotaRaiser); ok {
		cloud.RaiseQuotas(b.Services)
	}

	config := rest.CopyConfig(l.Config)
	config.ContentType = runtime.ContentTypeProtobuf
	if l.Client, err = kubernetes.NewForConfig(config); err != nil {
		return result, err
	}
	s := &stage{
		Lab: l, bench: b, meter: newMeter(l.Cloud.Kit(), b.Latency),
		informers: informers.NewSharedInformerFactoryWithOptions(l.Client, 0, informers.WithTransform(dropImages)),
	}
	defer s.informers.Shutdown()
	ctx, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	return play(ctx, s)
}

func dropImages(obj any) (any, error) {
	if node, ok := obj.(*v1.Node); ok {
		node.Status.Images, node.ManagedFields = nil, nil
	}
	return obj, nil
}

// watch fills the caches of the listers that have been asked for.
func (s *stage) watch(ctx context.Context) {
	s.informers.Start(ctx.Done())
	s.informers.WaitForCacheSync(ctx.Done())
}

// start starts a manager, and the meter with it.
func (s *stage) start(manager Manager, flags Flags, more ...string) (*lab.Manager, error) {
	if manager == Upstream {
		more = slices.Concat(s.bench.Cloud.PeerFlags, more)
	}
	s.meter.reset()
	return s.StartManager(lab.Launch{Binary: s.bench.Binaries[manager], Flags: slices.Concat(commonFlags, flagSets[flags], more)})
}

// await waits until done has reached want, for as long as it keeps rising.
func (s *stage) await(ctx context.Context, what string, want int, done func() int) error {
	return s.follow(ctx, func() (string, bool) {
		n := done()
		return fmt.Sprintf("%d of %d %s", n, want, what), n >= want
	})
}

// follow waits for the end of some work, for as long as its state keeps changing.
func (s *stage) follow(ctx context.Context, look func() (state string, ended bool)) error {
	shown := time.Now()
	for state, ended := look(); !ended; {
		err := s.Await(ctx, func() error {
			before := state
			if state, ended = look(); !ended && state == before {
				return errors.New("stuck at " + state)
			}
			return nil
		})
		if err != nil {
			return err
		}
		if !ended {
			time.Sleep(pace)
		}
		if time.Since(shown) >= progressPeriod {
			shown = time.Now()
			fmt.Fprintf(s.bench.Progress, "   %.0f s: %s\n", time.Since(s.meter.began).Seconds(), state)
		}
	}
	return nil
}

// pace is the least time between two looks at work that is moving.
const pace = 50 * time.Millisecond

// finish is called when work has ended. It counts the calls that trail behind too.
func (s *stage) finish(ctx context.Context, manager *lab.Manager, measure Measure, into outcome) error {
	ended := time.Now()
	err := s.follow(ctx, func() (string, bool) {
		return fmt.Sprintf("%d cloud calls, and more coming", s.meter.calls.Load()), s.meter.idle() >= s.bench.Lull
	})
	if err != nil {
		return err
	}
	result, err := s.meter.read(manager, ended)
	s.record(measure, result, into)
	return err
}

func (s *stage) record(measure Measure, result Result, into outcome) {
	into[measure] = result
	fmt.Fprintf(s.bench.Progress, "   %s: %s s, %s reads, %s writes, %s MiB\n",
		measure, count(result.Seconds), count(result.Reads), count(result.Writes), count(result.PeakMiB))
}
