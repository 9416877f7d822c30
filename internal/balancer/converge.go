package balancer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/locks"
	"github.com/cloudkeel/cloudkeel/internal/metrics"
	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/internal/wait"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	shortestWait = 500 * time.Millisecond
	longestWait  = 8 * time.Second
)

// A selection picks the changes to apply from a plan, or stops the operation.
type selection func(driver.Plan) ([]driver.Change, error)

// converge plans and applies until the plan is done. It waits for a busy cloud
// as long as its patience lasts, and then returns driver.ErrBusy.
func (b *Balancer) converge(ctx context.Context, req driver.LoadBalancerRequest, patience time.Duration, choose selection) (driver.Plan, error) {
	deadline, pause := b.Clock.Now().Add(patience), shortestWait
	tried := sets.New[string]()
	for {
		plan, applied, err := b.round(ctx, req, choose)
		if err == nil {
			// Deletion is only done when a new look finds nothing.
			if len(applied) == 0 || req.Intent != driver.IntentDelete && !applied[len(applied)-1].Replan {
				return plan, nil
			}
			work := describeAll(applied)
			if !tried.Has(work) {
				tried.Insert(work)
				pause = shortestWait // the next wait is for new work
				continue
			}
			err = fmt.Errorf("%w: it does not show the result of: %s", driver.ErrBusy, work)
		}
		if !errors.Is(err, driver.ErrBusy) || b.Clock.Now().Add(pause).After(deadline) {
			return plan, err
		}
		if waitErr := wait.For(ctx, b.Clock, pause); waitErr != nil {
			return plan, fmt.Errorf("%w after: %s", waitErr, err.Error())
		}
		pause = min(2*pause, longestWait)
	}
}

// round makes one plan and applies it, holding the shared parts that it names.
func (b *Balancer) round(ctx context.Context, req driver.LoadBalancerRequest, choose selection) (plan driver.Plan, applied []driver.Change, err error) {
	held := claim{mode: locks.Shared}
	unlock := func() {}
	defer func() { unlock() }()
	for {
		mark := b.parts.Mark()
		if plan, err = b.Planner.PlanLoadBalancer(ctx, req); err != nil {
			return plan, nil, err
		}
		changes, err := choose(plan)
		if err != nil || len(changes) == 0 {
			return plan, nil, err
		}
		if held.widen(req, plan) {
			unlock()
			unlock = func() {}
			release, err := b.parts.Lock(ctx, held.mode, held.parts...)
			if err != nil {
				return plan, nil, fmt.Errorf("waiting for %s: %w", strings.Join(held.parts, ", "), err)
			}
			unlock = release
			if b.parts.Disturbed(held.mode, mark, held.parts...) {
				continue // count the parts' users again
			}
		}
		applied, err = b.apply(ctx, req, changes)
		return plan, applied, err
	}
}

// claim is a set of shared parts, and how they are held.
type claim struct {
	parts []string
	mode  locks.Mode
}

// widen grows the claim to cover plan, and reports whether it had to.
func (c *claim) widen(req driver.LoadBalancerRequest, plan driver.Plan) (grew bool) {
	for _, part := range plan.Shared {
		if !slices.Contains(c.parts, part) {
			c.parts, grew = append(c.parts, part), true
		}
	}
	// Two last users that leave side by side would each count the other.
	exclusive := !plan.AddsOnly || req.Intent == driver.IntentDelete
	if len(plan.Shared) > 0 && exclusive && c.mode != locks.Exclusive {
		c.mode, grew = locks.Exclusive, true
	}
	return grew
}

// apply runs changes up to the first that fails or asks for a new plan.
func (b *Balancer) apply(ctx context.Context, req driver.LoadBalancerRequest, changes []driver.Change) (applied []driver.Change, err error) {
	for _, change := range changes {
		err := b.Gate.Do(ctx, func(ctx context.Context) error { return b.applyOne(ctx, req, change) })
		if change.Optional && errors.Is(err, driver.ErrForbidden) {
			b.Events.Warn(ctx, req.Service, "LoadBalancerChangeForbidden", "The credentials do not allow this change: "+planning.Describe(change))
			continue
		}
		if err != nil {
			return applied, fmt.Errorf("%s: %w", planning.Describe(change), err)
		}
		if applied = append(applied, change); change.Replan {
			break
		}
	}
	return applied, nil
}

func (b *Balancer) applyOne(ctx context.Context, req driver.LoadBalancerRequest, change driver.Change) error {
	err := change.Apply(ctx)
	if err == nil {
		klog.FromContext(ctx).Info("Changed load balancer", "change", planning.Describe(change))
		metrics.LoadBalancerChanges.WithLabelValues(b.Provider, string(change.Verb), "success").Inc()
		return nil
	}
	metrics.LoadBalancerChanges.WithLabelValues(b.Provider, string(change.Verb), "error").Inc()
	// A busy cloud may be refusing a duplicate of something that it does not show yet.
	refused := errors.Is(err, driver.ErrRejected) || errors.Is(err, driver.ErrForbidden)
	if change.Verb == driver.Create && (!refused || errors.Is(err, driver.ErrBusy)) {
		b.history.createUnanswered(req.Service, b.Clock.Now())
	}
	return err
}

func describeAll(changes []driver.Change) string {
	return strings.Join(slicesx.Map(changes, planning.Describe), "; ")
}
