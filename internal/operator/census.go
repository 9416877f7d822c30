package operator

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/inventory"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// match is a Node with what the cloud says of its instance.
type match struct {
	node     *v1.Node
	instance driver.Instance
	// err is driver.ErrNotFound for a terminated instance too.
	err error
}

// census looks up every Node's instance.
func (s *Session) census(ctx context.Context, inv *inventory.Inventory) []match {
	return each(s.Progress, "Looking up the Nodes' instances", s.nodes, func(node *v1.Node) match {
		instance, err := inv.Get(ctx, inventory.Query{Ref: inventory.RefOf(node), Crowd: func() int { return len(s.nodes) }})
		if err == nil && instance.State == driver.Terminated {
			err = fmt.Errorf("%s is terminated: %w", instance.ProviderID, driver.ErrNotFound)
		}
		return match{node, instance, err}
	})
}

func (m match) missing() bool   { return errors.Is(m.err, driver.ErrNotFound) }
func (m match) unmanaged() bool { return errors.Is(m.err, driver.ErrUnmanaged) }
func (m match) foreign() bool   { return errors.Is(m.err, inventory.ErrBadProviderID) }

// unanswered reports whether the cloud failed to say.
func (m match) unanswered() bool {
	return m.err != nil && !m.missing() && !m.unmanaged() && !m.foreign()
}

// vouches reports whether the Node shows that this is its cluster's cloud. One
// found by name does not: two clusters can each have a "worker-1".
func (m match) vouches() bool {
	return m.err == nil && !m.instance.Unclaimed && m.node.Spec.ProviderID != ""
}
