// Package guard decides whether a Node's instance is gone.
//
// The framework deletes a Node the moment it hears "gone", and a cloud says
// "not found" just as readily to credentials for the wrong account. So absence
// counts only with proof that we are looking in the right place.
package guard

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/cloudkeel/cloudkeel/internal/cluster"
	"github.com/cloudkeel/cloudkeel/internal/inventory"
	"github.com/cloudkeel/cloudkeel/internal/metrics"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Guard is safe for concurrent use once its fields are set.
type Guard struct {
	Provider  string
	Driver    driver.Driver
	Inventory *inventory.Inventory
	View      *cluster.View
	Events    *cluster.Events
	Clock     clock.Clock
	// Grace is how old a Node must be before absence counts.
	Grace time.Duration
	// SkipProof takes the cloud's word for absence.
	SkipProof bool

	seen      sync.Map // inventory.Key of each Node's instance that this process has found
	unvouched sync.Map // scope to the time.Time when no witness was last found in it
}

// Exists reports whether ref's instance exists. It returns false only if the
// Node may be deleted, and an error when in doubt.
func (g *Guard) Exists(ctx context.Context, ref driver.Ref) (bool, error) {
	if !g.View.Attached() {
		return g.confirm(ctx, ref, func() error { return nil })
	}
	// Memory is enough to keep a Node, which is all that most calls end in.
	instance, err := g.Recall(ctx, ref)
	allowAbsence := sync.OnceValue(func() error { return g.allowAbsence(ctx, ref) })
	switch {
	case errors.Is(err, driver.ErrNotFound):
		if err := allowAbsence(); err != nil {
			return false, err
		}
	case errors.Is(err, driver.ErrUnmanaged):
		return true, nil
	case err != nil:
		return false, err
	case instance.State != driver.Terminated:
		return true, nil
	}
	return g.confirm(ctx, ref, allowAbsence)
}

// Recall looks up the instance of a Node that is not Ready.
func (g *Guard) Recall(ctx context.Context, ref driver.Ref) (driver.Instance, error) {
	instance, err := g.Inventory.Get(ctx, inventory.Query{Ref: ref, AcceptAbsence: true, Pace: inventory.Patient, Crowd: func() int {
		return g.View.Count(func(node *v1.Node) bool { return !cluster.Ready(node) })
	}})
	if err == nil {
		g.Saw(ref, instance)
	}
	return instance, err
}

// confirm has the last word, from a fresh single read.
func (g *Guard) confirm(ctx context.Context, ref driver.Ref, allowAbsence func() error) (bool, error) {
	instance, err := g.Inventory.Read(ctx, ref)
	switch {
	case errors.Is(err, driver.ErrNotFound):
		return false, allowAbsence()
	case errors.Is(err, driver.ErrUnmanaged):
		return true, nil
	case err != nil:
		return false, err
	}
	return instance.State != driver.Terminated, nil
}

// allowAbsence returns nil if "not found" may be believed.
func (g *Guard) allowAbsence(ctx context.Context, ref driver.Ref) error {
	node := ref.Node
	switch {
	case node == nil && g.View.Synced():
		return nil // no Node is at stake
	case node == nil:
		return fmt.Errorf("the instance was not found, but its Node cannot be checked: %w", cluster.ErrUnavailable)
	case g.Grace > 0 && g.Clock.Since(node.CreationTimestamp.Time) < g.Grace:
		metrics.HeldDeletions.WithLabelValues(g.Provider, "young").Inc()
		return fmt.Errorf("the instance was not found, but Node %s is under %s old and the cloud may lag", node.Name, g.Grace)
	case ref.ProviderID == "":
		return g.hold(ctx, node, "no_provider_id", "No instance matches this Node's name, which does not show that its machine is gone. "+
			"Give the kubelet a --provider-id or the name that the cloud uses, or delete the Node by hand.")
	case g.SkipProof:
		return nil
	}
	proven, err := g.lookingInTheRightPlace(ctx, ref)
	if err != nil {
		return fmt.Errorf("the instance was not found, but that cannot be confirmed: %w", err)
	}
	if !proven {
		return g.hold(ctx, node, "no_proof", "This Node's instance was not found, but neither was any other Node's, so the Node is kept. "+
			"Check that the credentials and region are this cluster's. If they are, delete the Node by hand or set --node-deletion-proof=false.")
	}
	return nil
}

func (g *Guard) hold(ctx context.Context, node *v1.Node, reason, message string) error {
	metrics.HeldDeletions.WithLabelValues(g.Provider, reason).Inc()
	g.Events.Warn(ctx, node, "NodeDeletionHeld", message)
	return errors.New(message)
}

// Saw notes that the cloud showed ref's instance to this process.
func (g *Guard) Saw(ref driver.Ref, instance driver.Instance) {
	if ref.Node == nil || !g.View.Attached() {
		return // no Node deletion would ever clear the note
	}
	if key, ok := g.key(instance.ProviderID); ok {
		g.seen.Store(key, struct{}{})
	}
}

// Forget drops the note about a deleted Node.
func (g *Guard) Forget(node *v1.Node) {
	if key, ok := g.key(node.Spec.ProviderID); ok {
		g.seen.Delete(key)
	}
}

// key returns the inventory key of a provider ID that is set and ours.
func (g *Guard) key(providerID string) (inventory.Key, bool) {
	keys, err := g.Inventory.Keys(driver.Ref{ProviderID: providerID})
	if err != nil {
		return "", false
	}
	return keys[0], true
}
