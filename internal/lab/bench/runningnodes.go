package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/clock"

	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/wait"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

const mostNotReady = 500

// The stock Node controller shows the end of a status pass only in its log. No
// second pass may fall into a later measure.
var (
	onePassFlags = []string{"--vmodule=node_controller=2", "--node-status-update-frequency=24h"}
	passEnded    = []byte("nodes status took")
)

// runningNodes has each manager in turn look after one initialised cluster.
func (b *Bench) runningNodes(ctx context.Context, flags Flags) (Report, error) {
	return onStage(ctx, b, func(ctx context.Context, s *stage) (Report, error) {
		machines, err := s.prepare(ctx, b.Nodes)
		if err != nil {
			return nil, err
		}
		return b.compare(Setting{Flags: flags, Nodes: b.Nodes}, []Manager{Ours, Upstream}, func(who Manager) (outcome, error) {
			return s.lookAfter(ctx, who, flags, machines)
		})
	})
}

func (s *stage) lookAfter(ctx context.Context, who Manager, flags Flags, machines []drivertest.Machine) (outcome, error) {
	manager, err := s.start(who, flags, onePassFlags...)
	if err != nil {
		return nil, err
	}
	defer manager.Kill()
	measured := outcome{}
	if err := s.statusPass(ctx, manager, measured); err != nil {
		return nil, err
	}
	for _, measure := range []Measure{JoinByID, JoinByName} {
		if err := s.joinSingly(ctx, manager, measure, measured); err != nil {
			return nil, err
		}
	}
	return measured, s.notReady(ctx, manager, machines[:min(len(machines)/2, mostNotReady)], measured)
}

func (s *stage) statusPass(ctx context.Context, manager *lab.Manager, into outcome) error {
	log, err := os.Open(manager.LogPath)
	if err != nil {
		return err
	}
	defer log.Close()
	var tail []byte
	err = s.follow(ctx, func() (string, bool) {
		more, _ := io.ReadAll(log) // a failure shows as a pass that never ends
		tail = append(tail[max(len(tail)-len(passEnded), 0):], more...)
		return fmt.Sprintf("%d cloud calls into the status pass", s.meter.calls.Load()), bytes.Contains(tail, passEnded)
	})
	if err != nil {
		return err
	}
	return s.finish(ctx, manager, StatusPass, into)
}

// joinSingly launches each machine only when the one before has been initialised.
func (s *stage) joinSingly(ctx context.Context, manager *lab.Manager, measure Measure, into outcome) error {
	s.meter.reset()
	var joined []drivertest.Machine
	for range s.bench.Joins {
		m := s.Cloud.Launch()
		joined = append(joined, m)
		if measure == JoinByName {
			m.ProviderID = ""
		}
		if err := s.register(ctx, m); err != nil {
			return err
		}
		err := s.follow(ctx, func() (string, bool) {
			node, err := s.informers.Core().V1().Nodes().Lister().Get(m.NodeName)
			return "initialising " + m.NodeName, err == nil && initialised(node)
		})
		if err != nil {
			return err
		}
	}
	if err := s.finish(ctx, manager, measure, into); err != nil {
		return err
	}
	// The next manager gets a cluster of the same size.
	return inParallel(ctx, joined, func(ctx context.Context, m drivertest.Machine) error {
		return s.Client.CoreV1().Nodes().Delete(ctx, m.NodeName, metav1.DeleteOptions{})
	})
}

// notReady lets caches age before it counts, so that it sees the steady state.
func (s *stage) notReady(ctx context.Context, manager *lab.Manager, machines []drivertest.Machine, into outcome) error {
	window := s.bench.Window
	fmt.Fprintf(s.bench.Progress, "   %d Nodes are not Ready for %s\n", len(machines), window/4+window)
	if err := s.setReady(ctx, machines, v1.ConditionUnknown); err != nil {
		return err
	}
	for _, d := range []time.Duration{window / 4, window} {
		s.meter.reset()
		if err := wait.For(ctx, clock.RealClock{}, d); err != nil {
			return err
		}
	}
	result, err := s.meter.read(manager, time.Now())
	if err != nil {
		return err
	}
	perMinute := func(calls float64) float64 { return math.Round(10*calls/window.Minutes()) / 10 }
	result.Reads, result.Writes = perMinute(result.Reads), perMinute(result.Writes)
	s.record(NotReady, result, into)
	return s.setReady(ctx, machines, v1.ConditionTrue) // which fails if a Node was deleted
}

func (s *stage) setReady(ctx context.Context, machines []drivertest.Machine, status v1.ConditionStatus) error {
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":%q}]}}`, status)
	return inParallel(ctx, machines, func(ctx context.Context, m drivertest.Machine) error {
		// One slow write of etcd's must not void an hour's run.
		return retry.OnError(retry.DefaultBackoff, func(err error) bool { return !apierrors.IsNotFound(err) }, func() error {
			_, err := s.Client.CoreV1().Nodes().Patch(ctx, m.NodeName, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
			return err
		})
	})
}
