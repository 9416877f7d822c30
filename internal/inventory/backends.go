package inventory

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// backendMaxAge is how long load balancers trust that an instance is running.
// What they need of it, its ID and its groups, seldom changes.
const backendMaxAge = 10 * time.Minute

// Backends implements driver.LoadBalancerRequest.Backends.
func (inv *Inventory) Backends(ctx context.Context, nodes []*v1.Node) ([]driver.Backend, error) {
	backends := make([]driver.Backend, 0, len(nodes))
	add := func(node *v1.Node, instance driver.Instance) {
		if instance.State != driver.Terminated && !instance.Unclaimed {
			backends = append(backends, driver.Backend{Node: node, Instance: instance})
		}
	}

	var unknown []*v1.Node
	for _, node := range nodes {
		keys, err := inv.Keys(RefOf(node))
		if node.Spec.ProviderID == "" || err != nil {
			continue
		}
		r, ok := inv.recall(keys, backendMaxAge)
		if inv.maxAge > 0 && ok && !r.absent() && r.instance.State == driver.Running && !r.instance.Unclaimed {
			add(node, clone(*r.instance))
		} else {
			unknown = append(unknown, node)
		}
	}
	for _, node := range unknown {
		instance, err := inv.Get(ctx, Query{Ref: RefOf(node), Crowd: func() int { return len(unknown) }})
		if errors.Is(err, driver.ErrNotFound) || errors.Is(err, driver.ErrUnmanaged) {
			continue
		}
		if err != nil {
			return nil, err
		}
		add(node, instance)
	}
	return backends, nil
}
