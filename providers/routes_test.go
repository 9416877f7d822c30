package providers_test

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

func (w *world) routes() cloudprovider.Routes {
	routes, _ := w.Routes()
	return routes
}

func route(node, cidr string) *cloudprovider.Route {
	return &cloudprovider.Route{TargetNode: types.NodeName(node), DestinationCIDR: cidr}
}

func (w *world) targets() map[string]string {
	w.Helper()
	listed, err := w.routes().ListRoutes(w.Context(), "")
	w.must(err)
	targets := map[string]string{}
	for _, r := range listed {
		targets[r.DestinationCIDR] = string(r.TargetNode)
	}
	return targets
}

func TestRoutesFindTheirNodeByProviderIDWithNoLookups(t *testing.T) {
	w := newWorld(t).attach()
	w.cluster.PutNode(fakecluster.Node("renamed", w.launch("node-", 1)[0].Spec.ProviderID))
	w.must(w.routes().CreateRoute(t.Context(), "", "", route("renamed", "10.1.0.0/24")))
	w.spent(1, 0)
	w.clock.Step(time.Hour)
	w.equal("routes", w.targets(), map[string]string{"10.1.0.0/24": "renamed"})
	w.spent(0, 0)
}

func TestAFailedTargetLookupFailsTheListing(t *testing.T) {
	w := newWorld(t).attach()
	w.launch("node-", 1)
	w.must(w.routes().CreateRoute(t.Context(), "", "", route("node-0", "10.1.0.0/24")))
	w.clock.Step(time.Hour)
	w.spy.onRead = func(driver.Ref, *driver.Instance) error { return errors.New("timeout") }
	_, err := w.routes().ListRoutes(t.Context(), "")
	simtest.Fails(t, err, "10.1.0.0/24", "timeout")
}

func TestRoutesThatAreNotOursAreNeitherListedNorDeleted(t *testing.T) {
	w := newWorld(t, func(s *providers.Settings) { s.ClusterCIDRs = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/16")} }).attach()
	w.join("node-", 1)
	w.launch("vpn-", 1)
	w.spy.onRead = func(_ driver.Ref, instance *driver.Instance) error {
		instance.Unclaimed = instance.NodeName == "vpn-0"
		return nil
	}
	foreign := []*cloudprovider.Route{route("node-0", "10.0.0.0/8"), route("vpn-0", "10.0.9.0/24")}
	for _, r := range append(foreign, route("node-0", "10.0.1.0/24")) {
		w.must(w.routes().CreateRoute(t.Context(), "", "", r))
	}
	w.equal("routes", w.targets(), map[string]string{"10.0.1.0/24": "node-0"})
	for _, r := range foreign {
		w.must(w.routes().DeleteRoute(t.Context(), "", r))
	}
	w.equal("writes", w.spy.Writes(), 3)
}
