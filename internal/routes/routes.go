// Package routes serves the route controller from a driver's routes.
package routes

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/cluster"
	"github.com/cloudkeel/cloudkeel/internal/inventory"
	"github.com/cloudkeel/cloudkeel/internal/locks"
	"github.com/cloudkeel/cloudkeel/internal/writegate"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// timeout is the deadline of one operation, since the framework sets none.
const timeout = 5 * time.Minute

// Table implements cloudprovider.Routes. It is safe for concurrent use once
// its fields are set.
type Table struct {
	Router    driver.Router
	Inventory *inventory.Inventory
	View      *cluster.View
	Gate      *writegate.Gate
	// ClusterCIDRs, if set, hides routes that are not wholly inside one of
	// them. The framework would delete a wider route that merely overlaps.
	ClusterCIDRs []netip.Prefix

	destinations locks.Set
}

// ListRoutes fails rather than guess a target: the framework deletes a route
// whose Node it cannot find.
func (t *Table) ListRoutes(ctx context.Context, clusterName string) ([]*cloudprovider.Route, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	routes, err := t.Router.Routes(ctx, clusterName)
	if err != nil {
		return nil, err
	}
	var listed []*cloudprovider.Route
	for _, route := range routes {
		translated, err := t.translate(ctx, route)
		if err != nil {
			return nil, err
		}
		if translated != nil {
			listed = append(listed, translated)
		}
	}
	return listed, nil
}

// CreateRoute implements cloudprovider.Routes.
func (t *Table) CreateRoute(ctx context.Context, clusterName, nameHint string, route *cloudprovider.Route) error {
	return t.atDestination(ctx, route, func(ctx context.Context, destination netip.Prefix) error {
		target := t.View.RefByName(string(route.TargetNode))
		instance, err := t.Inventory.Get(ctx, inventory.Query{Ref: target})
		if err != nil {
			return err
		}
		if instance.State == driver.Terminated {
			return fmt.Errorf("the instance of Node %s is terminated", route.TargetNode)
		}
		err = t.Gate.Do(ctx, func(ctx context.Context) error {
			return t.Router.CreateRoute(ctx, driver.RouteRequest{
				ClusterName: clusterName, NameHint: nameHint, Destination: destination, Target: target, Instance: instance,
			})
		})
		if errors.Is(err, driver.ErrRejected) {
			t.Inventory.Forget(target) // it may have changed since it was read
		}
		return err
	})
}

// DeleteRoute looks again first: the framework runs deletes beside creates, so
// the destination may have gone to a new Node since it listed the route.
func (t *Table) DeleteRoute(ctx context.Context, clusterName string, stale *cloudprovider.Route) error {
	return t.atDestination(ctx, stale, func(ctx context.Context, destination netip.Prefix) error {
		routes, err := t.Router.Routes(ctx, clusterName)
		if err != nil {
			return err
		}
		for _, route := range routes {
			if route.Destination != destination {
				continue
			}
			current, err := t.translate(ctx, route)
			if err != nil {
				return err
			}
			if current == nil || !current.Blackhole && current.TargetNode != stale.TargetNode {
				continue
			}
			err = t.Gate.Do(ctx, func(ctx context.Context) error { return t.Router.DeleteRoute(ctx, clusterName, route) })
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *Table) atDestination(ctx context.Context, route *cloudprovider.Route, work func(context.Context, netip.Prefix) error) error {
	destination, err := netip.ParsePrefix(route.DestinationCIDR)
	if err != nil {
		return fmt.Errorf("route destination: %w", err)
	}
	destination = destination.Masked()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	unlock, err := t.destinations.Lock(ctx, locks.Exclusive, destination.String())
	if err != nil {
		return err
	}
	defer unlock()
	return work(ctx, destination)
}

// translate returns nil for a route that is not this cluster's to manage.
func (t *Table) translate(ctx context.Context, route driver.Route) (*cloudprovider.Route, error) {
	if !t.inCluster(route.Destination) {
		return nil, nil
	}
	translated := &cloudprovider.Route{Name: route.Name, DestinationCIDR: route.Destination.String(), Blackhole: route.Blackhole}
	if route.Blackhole {
		return translated, nil
	}
	name, ours, err := t.targetNode(ctx, route)
	switch {
	case err != nil:
		return nil, fmt.Errorf("finding the Node behind the route to %s: %w", route.Destination, err)
	case !ours:
		return nil, nil
	}
	translated.TargetNode = types.NodeName(name)
	return translated, nil
}

func (t *Table) targetNode(ctx context.Context, route driver.Route) (name string, ours bool, err error) {
	if route.Target.ProviderID == "" && route.Target.Name != "" {
		return route.Target.Name, true, nil
	}
	keys, err := t.Inventory.Keys(route.Target)
	if err != nil {
		return "", false, err
	}
	if name, err := t.nodeByKey(route.Destination, keys); name != "" || err != nil {
		return name, true, err
	}

	// The target's Node has no provider ID yet, or it has no Node.
	instance, err := t.Inventory.Get(ctx, inventory.Query{Ref: route.Target, AcceptAbsence: true})
	if errors.Is(err, driver.ErrNotFound) {
		return "", false, nil // the cloud lags: the route stays until it is a blackhole
	}
	if err != nil {
		return "", false, err
	}
	if name, err := t.nodeByKey(route.Destination, inventory.AliasKeys(instance)); name != "" || err != nil {
		return name, true, err
	}
	return instance.NodeName, !instance.Unclaimed && instance.NodeName != "", nil
}

// nodeByKey prefers the Node that owns the destination, should an instance
// have registered under two names.
func (t *Table) nodeByKey(destination netip.Prefix, keys []inventory.Key) (string, error) {
	if !t.View.Attached() {
		return "", nil
	}
	nodes, err := t.View.NodesByKey(keys...)
	if err != nil || len(nodes) == 0 {
		return "", err
	}
	owner := slices.IndexFunc(nodes, func(node *v1.Node) bool { return slices.Contains(node.Spec.PodCIDRs, destination.String()) })
	return nodes[max(owner, 0)].Name, nil
}

func (t *Table) inCluster(destination netip.Prefix) bool {
	return len(t.ClusterCIDRs) == 0 || slices.ContainsFunc(t.ClusterCIDRs, func(cidr netip.Prefix) bool {
		return cidr.Contains(destination.Addr()) && cidr.Bits() <= destination.Bits()
	})
}
