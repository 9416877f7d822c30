package drivertest

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

var routeChecks = []check{
	{"RoutesComeAndGo", driver.Routes, routesComeAndGo},
	{"RouteOfATerminatedInstanceIsListed", driver.Routes, routeOfATerminatedInstanceIsListed},
	{"FailedRouteListingIsAnError", driver.Routes, failedRouteListingIsAnError},
}

// podRange holds the suite's routes. A real cloud may have others.
var podRange = netip.MustParsePrefix("172.29.0.0/16")

func (f *fixture) routes() cloudprovider.Routes {
	routes, _ := f.cloud.Routes()
	return routes
}

func routeTo(node *v1.Node, index int) *cloudprovider.Route {
	return &cloudprovider.Route{
		TargetNode: types.NodeName(node.Name), TargetNodeAddresses: node.Status.Addresses, DestinationCIDR: fmt.Sprintf("172.29.%d.0/24", index),
	}
}

func (f *fixture) createRoute(node *v1.Node, index int) error {
	return f.routes().CreateRoute(f.Context(), clusterName, string(node.UID), routeTo(node, index))
}

func (f *fixture) listRoutes() map[string]*cloudprovider.Route {
	f.Helper()
	listed, err := f.routes().ListRoutes(f.Context(), clusterName)
	f.must(err, "ListRoutes")
	routes := map[string]*cloudprovider.Route{}
	for _, route := range listed {
		if podRange.Contains(netip.MustParsePrefix(route.DestinationCIDR).Addr()) {
			routes[route.DestinationCIDR] = route
		}
	}
	return routes
}

func (f *fixture) expectRoutes(when string, want map[string]string) {
	f.Helper()
	got := map[string]string{}
	for destination, route := range f.listRoutes() {
		if got[destination] = string(route.TargetNode); route.Blackhole {
			got[destination] = "blackhole"
		}
	}
	f.equal("routes "+when, got, want)
}

func routesComeAndGo(f *fixture) {
	nodes := f.joinNodes(3)
	before := f.resources()
	want := map[string]string{}
	var group errgroup.Group
	for i, node := range nodes {
		want[routeTo(node, i).DestinationCIDR] = node.Name
		group.Go(func() error { return f.createRoute(node, i) })
	}
	f.must(group.Wait(), "creating routes side by side")
	f.must(f.createRoute(nodes[0], 0), "creating a route again")
	f.restart()
	f.expectNoWrites("ListRoutes", func() { f.expectRoutes("after creation", want) })

	for destination, route := range f.listRoutes() {
		for range 2 {
			f.must(f.routes().DeleteRoute(f.Context(), clusterName, route), "DeleteRoute")
		}
		delete(want, destination)
		f.expectRoutes("after deleting "+destination, want)
	}
	f.expectResources("after deleting the routes", before)
}

// The route controller can only remove a route that it is shown.
func routeOfATerminatedInstanceIsListed(f *fixture) {
	m, node := f.join()
	_, heir := f.join()
	f.must(f.createRoute(node, 0), "CreateRoute")
	f.must(f.harness.Terminate(f.Context(), m), "terminating an instance")
	f.cluster.DeleteNode(node)

	destination := routeTo(node, 0).DestinationCIDR
	stale := f.listRoutes()[destination]
	if stale == nil || !stale.Blackhole && stale.TargetNode != types.NodeName(node.Name) {
		f.Fatalf("the route is listed as %+v; want a blackhole, or the deleted Node as its target", stale)
	}
	f.must(f.routes().DeleteRoute(f.Context(), clusterName, stale), "DeleteRoute")
	f.must(f.createRoute(heir, 0), "giving the range to another Node")
	f.must(f.routes().DeleteRoute(f.Context(), clusterName, stale), "a late DeleteRoute")
	f.expectRoutes("after the range changed hands", map[string]string{destination: heir.Name})
}

func failedRouteListingIsAnError(f *fixture) {
	f.must(f.createRoute(f.joinNodes(1)[0], 0), "CreateRoute")
	if _, err := f.routes().ListRoutes(f.cancelled(), clusterName); !errors.Is(err, context.Canceled) {
		f.Errorf("ListRoutes with a cancelled context: error %v; want context.Canceled", err)
	}
	f.harness.SetOutage(true)
	defer f.harness.SetOutage(false)
	if routes, err := f.routes().ListRoutes(f.Context(), clusterName); err == nil {
		f.Errorf("ListRoutes in an outage gave %d routes and no error", len(routes))
	}
}
