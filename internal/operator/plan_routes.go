package operator

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// planRoutes compares as the route controller does: each pod CIDR needs a route
// to its Node, and any other route in the cluster's range goes.
func (s *Session) planRoutes(ctx context.Context) []Object {
	if !s.uses(driver.Routes) {
		return nil
	}
	s.Progress.Begin("Listing routes", 0)
	table, _ := s.Cloud.Routes()
	listed, err := table.ListRoutes(ctx, s.ClusterName)
	if err != nil {
		o := Object{Kind: routeKind, Name: "*"}
		o.fail(fmt.Errorf("listing routes: %w", err))
		return []Object{o}
	}

	type route struct{ destination, node string }
	wanted := sets.New[route]()
	for _, node := range s.nodes {
		for _, cidr := range node.Spec.PodCIDRs {
			wanted.Insert(route{cidr, node.Name})
		}
	}
	var objects []Object
	missing := wanted.Clone()
	for _, r := range listed {
		o, found := Object{Kind: routeKind, Name: r.DestinationCIDR}, route{r.DestinationCIDR, string(r.TargetNode)}
		switch {
		case r.Blackhole:
			o.change(driver.Delete, "its target is gone", false)
		case wanted.Has(found):
			missing.Delete(found)
		default:
			o.change(driver.Delete, "it leads to "+cmp.Or(found.node, "an unknown target")+", which is not a Node with this pod CIDR", true)
		}
		objects = append(objects, o)
	}
	for r := range missing {
		o := Object{Kind: routeKind, Name: r.destination}
		o.change(driver.Create, "to Node "+r.node, false)
		objects = append(objects, o)
	}
	slices.SortStableFunc(objects, func(a, b Object) int { return cmp.Compare(a.Name, b.Name) })
	return objects
}
