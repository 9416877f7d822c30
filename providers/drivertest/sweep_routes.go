package drivertest

import (
	"errors"
	"maps"
	"net/netip"

	v1 "k8s.io/api/core/v1"
)

func routesSurviveAFaultAtAnyCall(f *fixture) {
	f.sweep("create", func(f *fixture) (task, []string) {
		nodes := f.joinNodes(2)
		empty := f.resources()
		f.must(f.routing(nodes[:1]).do(), "creating the first route")
		return f.routing(nodes), empty
	})
	f.sweep("replace", func(f *fixture) (task, []string) {
		m, gone := f.join()
		_, heir := f.join()
		empty := f.resources()
		f.must(f.routing([]*v1.Node{gone}).do(), "creating the first route")
		f.must(f.harness.Terminate(f.Context(), m), "terminating an instance")
		f.cluster.DeleteNode(gone)
		return f.routing([]*v1.Node{heir}), empty
	})
	f.sweep("delete", func(f *fixture) (task, []string) {
		nodes := f.joinNodes(2)
		empty := f.resources()
		f.must(f.routing(nodes).do(), "creating the routes")
		f.cluster.DeleteNode(nodes[1])
		work := f.routing(nodes[:1])
		work.deletes = true
		return work, empty
	})
}

// routing gives each Node a pod range, and returns the task of routing them.
func (f *fixture) routing(nodes []*v1.Node) task {
	want := map[string]string{}
	for i, node := range nodes {
		node.Spec.PodCIDR = routeTo(node, i).DestinationCIDR
		node.Spec.PodCIDRs, want[node.Spec.PodCIDR] = []string{node.Spec.PodCIDR}, node.Name
		f.cluster.PutNode(node)
	}
	return task{
		do:     func() error { return f.syncRoutes(nodes, maps.Clone(want)) },
		verify: func() { f.expectRoutes("once they are synced", want) },
		remove: func() {
			for _, node := range nodes {
				f.cluster.DeleteNode(node)
			}
			f.must(f.syncRoutes(nil, nil), "deleting the routes")
		},
	}
}

// syncRoutes is one pass of the route controller, which believes the listing:
// it never finishes a route that is listed, nor cleans up after one that is not.
// missing maps each wanted range to its Node.
func (f *fixture) syncRoutes(nodes []*v1.Node, missing map[string]string) error {
	listed, err := f.routes().ListRoutes(f.Context(), clusterName)
	if err != nil {
		return err
	}
	for _, route := range listed {
		target, wanted := missing[route.DestinationCIDR]
		switch {
		case !podRange.Contains(netip.MustParsePrefix(route.DestinationCIDR).Addr()):
		case wanted && !route.Blackhole && target == string(route.TargetNode):
			delete(missing, route.DestinationCIDR)
		default:
			err = errors.Join(err, f.routes().DeleteRoute(f.Context(), clusterName, route))
		}
	}
	for i, node := range nodes {
		if _, ok := missing[node.Spec.PodCIDR]; ok {
			err = errors.Join(err, f.createRoute(node, i))
		}
	}
	return err
}
