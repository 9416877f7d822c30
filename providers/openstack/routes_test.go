package openstack

import (
	"fmt"
	"net/netip"
	"testing"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	ossim "github.com/cloudkeel/cloudkeel/internal/sim/openstack"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers"
)

func (r *rig) routes() cloudprovider.Routes {
	routes, _ := r.Provider.Routes()
	return routes
}

func (r *rig) route(node *v1.Node, destination string) error {
	return r.routes().CreateRoute(r.Context(), "kubernetes", "", &cloudprovider.Route{TargetNode: types.NodeName(node.Name), DestinationCIDR: destination})
}

func (r *rig) listRoutes() []*cloudprovider.Route {
	listed, err := r.routes().ListRoutes(r.Context(), "kubernetes")
	r.Must(err)
	return listed
}

func (r *rig) withoutExtensions(aliases ...string) {
	r.sim.With(func(s *ossim.State) { s.Extensions = slicesx.Without(s.Extensions, aliases) })
	r.Restart()
}

func TestDeletingARouteRemovesJustItsOwnPair(t *testing.T) {
	for _, lacking := range [][]string{nil, {"extraroute-atomic", "revision-if-match"}} {
		r := newRig(t)
		r.withoutExtensions(lacking...)
		var group errgroup.Group
		for i := range 6 {
			group.Go(func() error { return r.route(r.Nodes[0], fmt.Sprintf("100.64.%d.0/24", i)) })
		}
		r.Must(group.Wait())
		for _, route := range r.listRoutes() {
			destination := route.DestinationCIDR
			want := slicesx.Without(r.sim.Resources(), []string{"route to " + destination + " via 10.0.0.2", "address pair " + destination + " on 10.0.0.2"})
			r.Equal("resources that go", len(r.sim.Resources())-len(want), 2)
			r.Must(r.routes().DeleteRoute(t.Context(), "kubernetes", route))
			r.Equal("resources", r.sim.Resources(), want)
		}
		r.expectEmpty()
	}
}

func TestRoutesOutsideTheClusterRangeSurvive(t *testing.T) {
	for _, lacking := range [][]string{nil, {"extraroute-atomic"}} {
		r := newRig(t)
		r.withoutExtensions(lacking...)
		foreign := []ossim.Route{{Destination: "0.0.0.0/0", NextHop: "10.0.9.1"}, {Destination: "10.244.1.0/24", NextHop: "10.0.9.2"}}
		r.sim.With(func(s *ossim.State) { s.Router.Routes = foreign })
		var err error
		r.Provider, err = r.Harness.Open(t.Context(), func(s *providers.Settings) { s.ClusterCIDRs = []netip.Prefix{netip.MustParsePrefix("100.64.0.0/10")} })
		r.Must(err)
		r.Cluster.Attach(r.Provider)

		r.Must(r.route(r.Nodes[0], "100.64.0.0/24"))
		for _, route := range r.listRoutes() {
			r.Must(r.routes().DeleteRoute(t.Context(), "kubernetes", route))
		}
		r.Equal("routes", r.cloud().Router.Routes, foreign)
	}
}

func TestAPairGoesWithItsNodeButNotFromAnotherNetwork(t *testing.T) {
	r := newRig(t)
	r.sim.With(func(s *ossim.State) {
		twin := s.Plug("another-cluster", ossim.SideSubnet)
		twin.FixedIPs[0].Address, twin.AddressPairs = "10.0.0.2", []ossim.AddressPair{{Range: "100.64.0.0/24"}}
		s.Ports = append([]*ossim.Port{twin}, s.Ports[:len(s.Ports)-1]...)
	})
	want := r.sim.Resources()
	r.Must(r.route(r.Nodes[0], "100.64.0.0/24"))
	r.Equal("new resources", len(r.sim.Resources())-len(want), 2)
	r.Cluster.DeleteNode(r.Nodes[0])
	stale := r.listRoutes()[0]
	r.Equal("blackhole", stale.Blackhole, true)
	r.Must(r.routes().DeleteRoute(t.Context(), "kubernetes", stale))
	r.Equal("resources", r.sim.Resources(), want)
}

func TestARouteReplacesABlackhole(t *testing.T) {
	r := newRig(t)
	r.sim.With(func(s *ossim.State) {
		s.Router.Routes = []ossim.Route{{Destination: "100.64.0.0/24", NextHop: "10.0.9.9"}}
	})
	r.Must(r.route(r.Nodes[0], "100.64.0.0/24"))
	r.Equal("routes", r.cloud().Router.Routes, []ossim.Route{{Destination: "100.64.0.0/24", NextHop: "10.0.0.2"}})
}

func TestARefusedRouteLeavesNoPair(t *testing.T) {
	r := newRig(t)
	r.sim.With(func(s *ossim.State) { s.RouteQuota = 0 })
	simtest.Fails(t, r.route(r.Nodes[0], "100.64.0.0/24"), "exceeds the maximum")
	r.expectEmpty()
}

func TestARouteUsesTheAddressOfItsFamily(t *testing.T) {
	r := newRig(t)
	simtest.Fails(t, r.route(r.Nodes[0], "fd00:1::/64"), "no InternalIP")
	dual := r.join(func(s *ossim.State, i *ossim.Instance) { s.Plug(i.ID, ossim.IPv6Subnet).Secured = false })
	r.Must(r.route(dual, "fd00:1::/64"))
	r.Equal("new resources, with no pair on an unsecured port", slicesx.Without(r.sim.Resources(), r.empty), []string{"route to fd00:1::/64 via 2001:db8::2"})
}

func TestRoutesNeedTheirExtension(t *testing.T) {
	r := newRig(t)
	r.withoutExtensions("allowed-address-pairs")
	r.Must(r.route(r.Nodes[0], "100.64.0.0/24"))
	r.withoutExtensions("extraroute", "extraroute-atomic")
	_, supported := r.Provider.Routes()
	r.Equal("supported", supported, false)
}
