package balancer

import (
	"context"
	"errors"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	utilwait "k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/cluster"
	"github.com/cloudkeel/cloudkeel/internal/metrics"
	"github.com/cloudkeel/cloudkeel/internal/wait"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// driftResult is the outcome of one check, as its metric labels it.
type driftResult string

const (
	inSync   driftResult = "in_sync"
	repaired driftResult = "repaired"
	reported driftResult = "reported"
	skipped  driftResult = "skipped"
	failed   driftResult = "error"
)

// WatchDrift checks for drift about once a period, until ctx ends.
func (b *Balancer) WatchDrift(ctx context.Context, period time.Duration, repair bool) {
	for wait.For(ctx, b.Clock, utilwait.Jitter(period, 0.2)) == nil {
		b.CheckDrift(ctx, repair)
	}
}

// CheckDrift compares each load balancer that this process has ensured with
// its Service. It takes them one at a time, to leave the cloud's rate limit to
// work that somebody is waiting for.
func (b *Balancer) CheckDrift(ctx context.Context, repair bool) {
	for _, known := range b.history.repairable() {
		result, err := b.checkDrift(ctx, known, repair)
		if err != nil {
			result = failed
			klog.FromContext(ctx).Error(err, "Checking a load balancer for drift failed", "service", klog.KObj(known.service))
		}
		metrics.DriftChecks.WithLabelValues(b.Provider, string(result)).Inc()
	}
}

func (b *Balancer) checkDrift(ctx context.Context, known entry, repair bool) (driftResult, error) {
	ctx, end, err := b.begin(ctx, known.service)
	if err != nil {
		return failed, err
	}
	defer end()

	service, err := b.View.Service(known.service.Namespace, known.service.Name)
	if apierrors.IsNotFound(err) {
		return skipped, nil
	}
	if err != nil {
		return failed, err
	}
	if !stillWanted(known.service, service) || !b.history.get(service).repairable {
		return skipped, nil
	}
	nodes, err := b.View.List(labels.Everything())
	if err != nil {
		return failed, err
	}
	nodes = slices.DeleteFunc(nodes, func(node *v1.Node) bool { return !cluster.Balanceable(node) })

	result, err := b.mend(ctx, b.request(driver.IntentEnsure, known.clusterName, service, nodes), repair)
	if errors.Is(err, driver.ErrUnmanaged) {
		return skipped, nil
	}
	return result, err
}

// mend applies the harmless start of a plan, and reports the rest.
func (b *Balancer) mend(ctx context.Context, req driver.LoadBalancerRequest, repair bool) (driftResult, error) {
	var mended []driver.Change
	var left string
	_, err := b.converge(ctx, req, ensurePatience, func(plan driver.Plan) ([]driver.Change, error) {
		if !plan.Exists {
			left = "the load balancer is missing, and a new one would have another address"
			return nil, nil
		}
		changes, err := b.permitted(ctx, req, plan)
		harmless := 0
		for repair && harmless < len(changes) && !changes[harmless].Disruptive {
			harmless++
		}
		if left = describeAll(changes[harmless:]); harmless > 0 {
			mended = changes[:harmless]
		}
		return changes[:harmless], err
	})
	if err != nil {
		return failed, err
	}
	result := inSync
	if len(mended) > 0 {
		result = repaired
		b.Events.Inform(ctx, req.Service, "LoadBalancerDriftRepaired", "Repaired: "+describeAll(mended))
	}
	if left != "" {
		result = reported
		b.Events.Warn(ctx, req.Service, "LoadBalancerDrift", "Not repaired: "+left+". To apply it, change any annotation of the Service.")
	}
	return result, nil
}
