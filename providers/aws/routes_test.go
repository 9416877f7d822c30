package aws

import (
	"context"
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	cloudprovider "k8s.io/cloud-provider"
	routecontroller "k8s.io/cloud-provider/controllers/route"
	controllersmetrics "k8s.io/component-base/metrics/prometheus/controllers"
	_ "k8s.io/controller-manager/pkg/features/register" // the route controller reads a gate
	netutils "k8s.io/utils/net"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	awssim "github.com/cloudkeel/cloudkeel/internal/sim/aws"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

func (r *rig) routes() cloudprovider.Routes {
	routes, _ := r.Provider.Routes()
	return routes
}

func (r *rig) createRoute(node *v1.Node, cidr string) error {
	return r.routes().CreateRoute(r.Context(), "kubernetes", "hint", &cloudprovider.Route{TargetNode: types.NodeName(node.Name), DestinationCIDR: cidr})
}

func (r *rig) podRoutes() []awssim.Route {
	return r.state().RouteTable(awssim.PodRouteTable).Routes[1:]
}

// runRouteController runs the stock controller until it has made three passes.
func (r *rig) runRouteController() {
	r.Helper()
	cidrs, err := netutils.ParseCIDRs([]string{"100.64.0.0/10"})
	r.Must(err)
	factory := informers.NewSharedInformerFactory(r.Cluster.Client, 0)
	passes := make(chan struct{})
	controller, err := routecontroller.New(countedRoutes{r.routes(), passes}, r.Cluster.Client, factory.Core().V1().Nodes(), "kubernetes", cidrs)
	r.Must(err)
	factory.Start(r.Context().Done())
	go controller.Run(r.Context(), 1, controllersmetrics.NewControllerManagerMetrics("test"))
	for range 4 {
		passes <- struct{}{}
	}
}

// countedRoutes starts a pass only when told to.
type countedRoutes struct {
	cloudprovider.Routes
	passes chan struct{}
}

func (c countedRoutes) ListRoutes(ctx context.Context, cluster string) ([]*cloudprovider.Route, error) {
	select {
	case <-c.passes:
		return c.Routes.ListRoutes(ctx, cluster)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func TestBlackholesInsideTheClusterCIDRAreDeletedAndOthersStay(t *testing.T) {
	r := newRig(t, 0)
	outside := awssim.Route{Destination: "172.16.0.0/24", Interface: "eni-gone"}
	r.aws.With(func(s *awssim.State) {
		table := s.RouteTable(awssim.PodRouteTable)
		table.Routes = append(table.Routes, awssim.Route{Destination: "100.64.7.0/24", Interface: "eni-gone"}, outside)
	})
	r.runRouteController()
	r.Equal("routes", r.podRoutes(), []awssim.Route{outside})
}

func TestNodesNamedByInstanceIDGetTheirRouteOnce(t *testing.T) {
	r := newRig(t, 0)
	for i, providerID := range []func(drivertest.Machine) string{
		func(m drivertest.Machine) string { return m.ProviderID },
		func(drivertest.Machine) string { return "" }, // not initialised yet
	} {
		m := r.aws.Launch()
		node := fakecluster.Node(awssim.ID(m), providerID(m))
		node.Spec.PodCIDRs = []string{fmt.Sprintf("100.64.%d.0/24", i)}
		r.Cluster.PutNode(node)
	}
	writes := r.Calls(r.runRouteController).Writes()
	r.Equal("routes made", len(writes.Of("ec2:CreateRoute")), 2)
	r.Equal("writes in all passes", len(writes), 4)
	r.Equal("source/destination check", r.state().Instances[0].Interfaces[0].SourceDestCheck, false)
}

func TestARouteToAnInstanceWithTwoInterfacesUsesThePrimary(t *testing.T) {
	r := newRig(t, 0)
	node := r.Join(r.aws.LaunchWith(func(i *awssim.Instance) {
		i.Interfaces = append(i.Interfaces, &awssim.Interface{ID: "eni-cni", Status: "in-use", Device: 1, IPv4: []string{"10.0.64.20"}, SourceDestCheck: true})
	}))
	r.Must(r.createRoute(node, "100.64.0.0/24"))
	r.Must(r.createRoute(node, "2001:db8:1::/64"))
	interfaces := r.state().Instances[0].Interfaces
	r.Equal("routes", r.podRoutes(), []awssim.Route{{Destination: "100.64.0.0/24", Interface: interfaces[0].ID}, {Destination: "2001:db8:1::/64", Interface: interfaces[0].ID}})
	r.Equal("source/destination checks", []bool{interfaces[0].SourceDestCheck, interfaces[1].SourceDestCheck}, []bool{false, true})
}

func TestCreateRouteReplacesABlackholeButNotALiveRoute(t *testing.T) {
	r := newRig(t, 1)
	m := r.aws.Launch()
	old := r.Join(m)
	r.Must(r.createRoute(old, "100.64.0.0/24"))
	simtest.Fails(t, r.createRoute(r.Nodes[0], "100.64.0.0/24"), "already sends 100.64.0.0/24 elsewhere")

	r.aws.Stop(m)
	r.Must(r.createRoute(r.Nodes[0], "100.64.0.0/24"))
	r.Equal("target", r.podRoutes()[0].Interface, r.state().Instances[0].Interfaces[0].ID)
	r.Restart()
	simtest.Fails(t, r.createRoute(old, "100.64.1.0/24"), "stopped")
}

func TestRoutesNeedOneTable(t *testing.T) {
	r := newRig(t, 1)
	r.aws.With(func(s *awssim.State) { s.RouteTables[0].Tags = awssim.Tags{legacyClusterTag: awssim.ClusterID} })
	_, err := r.routes().ListRoutes(t.Context(), "kubernetes")
	simtest.Fails(t, err, "2 route tables", "RouteTableID")

	r.Harness.Config += "RouteTableID = rtb-0public"
	r.Restart()
	r.Must(r.createRoute(r.Nodes[0], "100.64.0.0/24"))
	calls := r.Calls(func() {
		listed, err := r.routes().ListRoutes(t.Context(), "kubernetes")
		r.Must(err)
		r.Equal("routes", listed, []*cloudprovider.Route{
			{Name: "kubernetes-100.64.0.0/24", DestinationCIDR: "100.64.0.0/24", TargetNode: types.NodeName(r.Nodes[0].Name)},
		})
	})
	r.Equal("calls to list", calls.Operations(), []string{"ec2:DescribeRouteTables"})
}
