package gce

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"google.golang.org/api/compute/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	gcesim "github.com/cloudkeel/cloudkeel/internal/sim/gce"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

func (r rig) routes() cloudprovider.Routes {
	routes, _ := r.Provider.Routes()
	return routes
}

func (r rig) createRoute(node *v1.Node, cidr string) error {
	return r.routes().CreateRoute(r.Context(), "kubernetes", string(node.UID), &cloudprovider.Route{TargetNode: types.NodeName(node.Name), DestinationCIDR: cidr})
}

// routeTable returns each listed route as "destination target".
func (r rig) routeTable() (table []string) {
	r.Helper()
	routes, err := r.routes().ListRoutes(r.Context(), "kubernetes")
	r.Must(err)
	for _, route := range routes {
		table = append(table, route.DestinationCIDR+" "+string(route.TargetNode))
	}
	return table
}

func TestRouteIsListedUnderItsNodesFullName(t *testing.T) {
	r := newRig(t)
	m := r.cloud.Launch()
	m.NodeName += ".c.sim-project.internal"
	r.Must(r.createRoute(r.Join(m), "10.1.0.0/24"))
	r.Equal("routes", r.routeTable(), []string{"10.1.0.0/24 " + m.NodeName})
}

func TestNodeGetsARouteForEachOfItsRanges(t *testing.T) {
	r := newRig(t).withNodes(1)
	for _, cidr := range []string{"fd00::/64", "10.1.0.0/24", "10.2.0.0/24", "10.2.0.0/24"} {
		r.Must(r.createRoute(r.Nodes[0], cidr))
	}
	r.Equal("routes", len(r.routeTable()), 3)
	r.cloud.With(func(s *gcesim.State) {
		r.Equal("the route with upstream's name", s.Routes.Named("kubernetes-uid-worker-1").DestRange, "10.1.0.0/24")
	})
}

func TestRouteNamesFitALongClusterName(t *testing.T) {
	const uid = "0b1e7a4c-5d2f-4c3b-9a8e-7f6d5c4b3a21"
	names := routeNames(driver.RouteRequest{ClusterName: strings.Repeat("c", 40), NameHint: uid, Destination: netip.MustParsePrefix("10.1.0.0/24")})
	if len(names) != 2 || names[0] != strings.Repeat("c", 26)+"-"+uid || !namePattern.MatchString(names[1]) {
		t.Errorf("names: %q", names)
	}
}

func TestRouteFollowsItsNodeToAnotherVM(t *testing.T) {
	r := newRig(t).withNodes(1)
	r.Must(r.createRoute(r.Nodes[0], "10.1.0.0/24"))
	moved := r.cloud.LaunchWith(named("worker-1", gcesim.Zones[1]))
	r.Must(r.createRoute(r.Cluster.PutNode(fakecluster.Node("worker-1", moved.ProviderID)), "10.1.0.0/24"))
	r.cloud.With(func(s *gcesim.State) {
		r.Equal("zone of the next hop", linkOf(s.Routes.Named("kubernetes-uid-worker-1").NextHopInstance).zone(), gcesim.Zones[1])
	})
}

func TestNewRouteReplacesABlackhole(t *testing.T) {
	r := newRig(t)
	doomed := r.cloud.Launch()
	r.Must(r.createRoute(r.Join(doomed), "10.1.0.0/24"))
	r.cloud.Terminate(doomed)
	r.Equal("routes", r.routeTable(), []string{"10.1.0.0/24 "})
	r.Must(r.createRoute(r.Join(r.cloud.Launch()), "10.1.0.0/24"))
	r.Equal("routes", r.routeTable(), []string{"10.1.0.0/24 worker-2"})
}

func TestOthersRoutesAreNotListed(t *testing.T) {
	for name, change := range map[string]func(*compute.Route){
		"name":        func(route *compute.Route) { route.Name = "other-cluster-1" },
		"description": func(route *compute.Route) { route.Description = "by hand" },
		"network":     func(route *compute.Route) { route.Network += "-two" },
		"project": func(route *compute.Route) {
			route.NextHopInstance = "projects/neighbour/zones/us-central1-a/instances/n"
		},
	} {
		r := newRig(t, gcesim.SharedVPC()).withNodes(1)
		r.Must(r.createRoute(r.Nodes[0], "10.1.0.0/24"))
		r.Equal("resources", r.made(), []string{"projects/sim-host/routes/kubernetes-uid-worker-1"})
		r.cloud.With(func(s *gcesim.State) { change(s.Routes.Named("kubernetes-uid-worker-1")) })
		r.Equal("routes with another "+name, r.routeTable(), []string(nil))
	}
}

func TestSpentRouteQuotaIsLeftAlone(t *testing.T) {
	r := newRig(t).withNodes(10)
	r.cloud.With(func(s *gcesim.State) { s.RouteQuota, s.ErrorsInOperations = 2, true })
	routed := 0
	pass := func() {
		for i, node := range r.Nodes[routed:] {
			if err := r.createRoute(node, fmt.Sprintf("10.1.%s.0/24", strings.TrimPrefix(node.Name, "worker-"))); err == nil {
				routed++
			} else if simtest.Fails(t, err, "Quota 'ROUTES' exceeded"); i == 0 {
				_, err := r.lookUp(node.Spec.ProviderID) // other calls flow
				r.Must(err)
			}
		}
	}
	r.Equal("inserts in the first pass", len(r.writes(pass)), 3)
	r.Equal("inserts in the second", len(r.writes(pass)), 0)
	r.Clock.Step(quotaRest)
	r.Equal("inserts after a rest", len(r.writes(pass)), 1)
	r.cloud.With(func(s *gcesim.State) { s.RouteQuota = 100 })
	r.Clock.Step(quotaRest)
	r.Equal("inserts once there is room", len(r.writes(pass)), 8)
}
