package azure

import (
	"fmt"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	azuresim "github.com/cloudkeel/cloudkeel/internal/sim/azure"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

func (r *rig) createRoute(node *v1.Node, cidr string) error {
	routes, _ := r.Provider.Routes()
	return routes.CreateRoute(r.Context(), "kubernetes", "hint", &cloudprovider.Route{TargetNode: types.NodeName(node.Name), DestinationCIDR: cidr})
}

func (r *rig) routeNames() []string {
	return slicesx.SortedSet(slicesx.Map(look(r, (*azuresim.State).Table).Properties.Routes, func(route *armnetwork.Route) string { return *route.Name }))
}

func (r *rig) addRoute(name, cidr string, hop armnetwork.RouteNextHopType) {
	r.server.Do(func(s *azuresim.State) {
		table := s.Table()
		table.Properties.Routes = append(table.Properties.Routes, &armnetwork.Route{Name: &name, Properties: &armnetwork.RoutePropertiesFormat{
			AddressPrefix: &cidr, NextHopType: &hop, NextHopIPAddress: new("10.0.0.4"),
		}})
		s.Put(table)
	})
}

// waiting counts the edits that an editor holds.
func waiting[T any](e *editor[T]) (count int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, q := range e.queues {
		count += len(q.waiting)
	}
	return count
}

func TestRoutesThatWaitTogetherShareOneWrite(t *testing.T) {
	r := newCluster(t)
	r.once("GET routetables", func() {
		fakecluster.Eventually(t, "all routes to wait", func() bool { return waiting(r.Provider.Driver().(*cloud).routeTables) == 100 })
	})
	var creating errgroup.Group
	for i := range 100 {
		creating.Go(func() error { return r.createRoute(r.Nodes[i%3], fmt.Sprintf("10.244.%d.0/24", i)) })
	}
	r.Must(creating.Wait())
	r.Equal("routes and writes", []int{len(r.routeNames()), len(r.Kit.Calls().Writes())}, []int{100, 1})
}

func TestRoutesOfBothFamiliesHaveUpstreamsNamesInATableMadeOnDemand(t *testing.T) {
	r := newRig(t, `"tags": "env=test"`).dualStack().withNodes()
	r.server.Do(func(s *azuresim.State) { clear(s.Tables) })
	r.Must(r.createRoute(r.Nodes[1], "10.244.1.0/24"))
	r.Must(r.createRoute(r.Nodes[1], "fd12:1::/64"))
	r.Equal("names", r.routeNames(), []string{"vm-1____102441024", "vm-1____fd12164"})
	table := look(r, (*azuresim.State).Table)
	r.Equal("IPv6 next hop", *table.Properties.Routes[1].Properties.NextHopIPAddress, r.nodeIP(r.machines[1], ipv6))
	r.Equal("tags", plainTags(table.Tags), map[string]string{"env": "test"})
	r.Equal("condition of the create", r.Kit.Calls().Writes()[0].Header.Get("If-None-Match"), "*")
}

func TestOnlyRoutesToNodesAreListedAndEachIsDeletedAlone(t *testing.T) {
	r := newCluster(t)
	r.addRoute("n1", "10.244.1.0/24", armnetwork.RouteNextHopTypeVirtualAppliance)
	r.addRoute("n10____1024410024", "10.244.10.0/24", armnetwork.RouteNextHopTypeVirtualAppliance)
	r.addRoute("firewall", everyone, armnetwork.RouteNextHopTypeVirtualAppliance)
	r.addRoute("sink", "10.244.9.0/24", armnetwork.RouteNextHopTypeNone)
	routes, _ := r.Provider.Routes()
	listed, err := routes.ListRoutes(t.Context(), "kubernetes")
	r.Must(err)
	r.Equal("targets", slicesx.Map(listed, func(route *cloudprovider.Route) types.NodeName { return route.TargetNode }), []types.NodeName{"n1", "n10"})
	r.Must(routes.DeleteRoute(t.Context(), "kubernetes", listed[0]))
	simtest.Fails(t, r.createRoute(r.Nodes[0], "10.244.9.0/24"), "the route sink already covers")
	r.Equal("routes", r.routeNames(), []string{"firewall", "n10____1024410024", "sink"})
}

func TestAnotherWritersRouteSurvivesOurWrite(t *testing.T) {
	r := newCluster(t)
	r.once("PUT routetables", func() { r.addRoute("theirs", "192.0.2.0/24", armnetwork.RouteNextHopTypeNone) })
	r.server.FailLater("PUT routetables", "CanceledAndSupersededDueToAnotherOperation")
	r.Must(r.createRoute(r.Nodes[1], "10.244.1.0/24"))
	r.Equal("routes", r.routeNames(), []string{"theirs", "vm-1____102441024"})
	r.Equal("writes: refused, superseded, done", len(r.Kit.Calls().Writes()), 3)
}

func TestRoutesAreOffWithoutATableName(t *testing.T) {
	r := newRig(t, `"routeTableName": ""`)
	_, supported := r.Provider.Routes()
	r.Equal("supported", supported, false)
}
