package gce

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/api/compute/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	gcesim "github.com/cloudkeel/cloudkeel/internal/sim/gce"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

func named(name, zone string) func(*compute.Instance) {
	return func(vm *compute.Instance) { vm.Name, vm.Zone = name, zone }
}

// statusPass asks about each Node as the framework does, and returns the calls.
func (r rig) statusPass(nodes []*v1.Node) sim.Calls {
	return r.Calls(func() {
		for _, node := range nodes {
			metadata, err := r.Instances().InstanceMetadata(r.Context(), node)
			r.Must(err)
			if len(metadata.NodeAddresses) != 2 {
				r.Fatalf("Node %s has the addresses %v", node.Name, metadata.NodeAddresses)
			}
		}
	})
}

// launchNodes returns Nodes that the cluster does not hold, which is quicker for
// thousands and leaves the core no way to see a pass coming.
func (r rig) launchNodes(count int) (nodes []*v1.Node) {
	for range count {
		m := r.cloud.Launch()
		nodes = append(nodes, fakecluster.Node(m.NodeName, m.ProviderID))
	}
	return nodes
}

func TestStatusPassOver5000NodesTakesAtMost25Calls(t *testing.T) {
	r := newRig(t)
	calls := r.statusPass(r.launchNodes(5000))
	t.Logf("%d calls: %d gets, %d pages", len(calls), len(calls.Of("instances.get")), len(calls.Of("instances.list")))
	if len(calls) > 25 {
		t.Errorf("%d calls, want at most 25", len(calls))
	}
}

func TestInstancesAreReadSinglyWhereListingIsForbidden(t *testing.T) {
	r := newRig(t)
	r.Kit.Inject(sim.Always(sim.Denied, "instances.list"))
	r.Equal("gets", len(r.statusPass(r.launchNodes(30)).Of("instances.get")), 30)
}

func TestPrefixNarrowsListingsAndHidesNoNode(t *testing.T) {
	r := newRig(t, "node-instance-prefix = worker-1.")
	nodes := r.launchNodes(12)
	listed, err := r.driver().ListInstances(t.Context())
	r.Must(err)
	r.Equal("instances whose name has a dot there", len(listed), 0)
	r.statusPass(nodes)
}

func TestNodeInAnotherZoneIsFoundWithoutMultizone(t *testing.T) {
	r := newRig(t, "multizone = false")
	m := r.cloud.LaunchWith(named("worker-far", gcesim.Zones[2]))
	node := r.Cluster.PutNode(fakecluster.NotReady(fakecluster.Node(m.NodeName+".c.sim-project.internal", "")))
	exists, err := r.Instances().InstanceExists(t.Context(), node)
	r.Must(err)
	metadata, err := r.Instances().InstanceMetadata(t.Context(), node)
	r.Must(err)
	r.Equal("answers", []any{exists, metadata.ProviderID, metadata.Zone, metadata.Region, metadata.InstanceType},
		[]any{true, m.ProviderID, gcesim.Zones[2], gcesim.Region, "e2-standard-4"})
	r.Must(r.createRoute(node, "10.1.0.0/24"))
}

func TestNamesakesInTwoZonesAreNeverGuessed(t *testing.T) {
	for setting, want := range map[string]string{"multizone = true": "", "multizone = false": gcesim.Zones[0]} {
		r := newRig(t, setting)
		r.cloud.LaunchWith(named("twin", gcesim.Zones[0]))
		r.cloud.LaunchWith(named("twin", gcesim.Zones[1]))
		node := fakecluster.Node("twin", "")
		instance, err := r.driver().Instance(t.Context(), driver.Ref{Name: node.Name, Node: node})
		if r.Equal("zone under "+setting, instance.Zone, want); want == "" {
			simtest.Fails(t, err, "--provider-id")
		}
		node.Labels = map[string]string{v1.LabelTopologyZone: gcesim.Zones[1]}
		instance, _ = r.driver().Instance(t.Context(), driver.Ref{Name: node.Name, Node: node})
		r.Equal("zone with a label", instance.Zone, gcesim.Zones[1])
	}
}

func TestForbiddenZoneListIsNeverAbsence(t *testing.T) {
	r := newRig(t)
	r.Kit.Inject(sim.Always(sim.Denied, "zones.list"))
	r.Join(r.cloud.LaunchWith(named("known", gcesim.Zones[1])))
	r.cloud.LaunchWith(named("beside", gcesim.Zones[1]))
	r.cloud.LaunchWith(named("hidden", gcesim.Zones[2]))
	_, err := r.driver().Instance(t.Context(), driver.Ref{Name: "beside"})
	r.Must(err)
	_, err = r.driver().Instance(t.Context(), driver.Ref{Name: "hidden"})
	simtest.Fails(t, err, "compute.zones.list")
	r.Equal("not found", errors.Is(err, driver.ErrNotFound), false)
}

func TestBare404IsNeverAbsence(t *testing.T) {
	r := newRig(t, "api-endpoint = "+serve(t, http.NotFound))
	_, err := r.lookUp(r.cloud.Launch().ProviderID)
	simtest.Fails(t, err, "404")
	r.Equal("not found", errors.Is(err, driver.ErrNotFound), false)
}

func TestProviderIDs(t *testing.T) {
	const id, foreign = "gce://sim-project/us-central1-a/n1", "gce://example.com:other/us-east1-b/n1"
	r := newRig(t, "project-id = "+gcesim.ProjectNumber)
	for _, spelling := range []string{id, id + ".c.sim-project.internal", strings.Replace(id, gcesim.Project, gcesim.ProjectNumber, 1)} {
		canonical, err := r.driver().ParseProviderID(spelling)
		r.Must(err)
		r.Equal("canonical form of "+spelling, canonical, id)
	}
	_, err := r.driver().ParseProviderID(foreign)
	simtest.Fails(t, err, "--enable-multi-project")

	r = newRig(t, "enable-multi-project = true").withNodes(1)
	node := r.Cluster.PutNode(fakecluster.NotReady(fakecluster.Node("n1", foreign)))
	calls := r.Calls(func() { _, err = r.Instances().InstanceExists(t.Context(), node) })
	r.Equal("where it looked", calls[0].Params.Get("path"), "projects/example.com:other/zones/us-east1-b/instances/n1")
	simtest.Fails(t, err, "the Node is kept") // our project's VMs prove nothing about another's
}

func TestShutdownFollowsTheStatus(t *testing.T) {
	r := newRig(t)
	for _, status := range strings.Fields("TERMINATED STOPPED SUSPENDED PENDING PROVISIONING STAGING RUNNING REPAIRING PENDING_STOP STOPPING SUSPENDING DEPROVISIONING") {
		node := fakecluster.NotReady(r.Join(r.cloud.LaunchWith(func(vm *compute.Instance) { vm.Status = status })))
		exists, err := r.Instances().InstanceExists(t.Context(), node)
		r.Must(err)
		shutdown, err := r.Instances().InstanceShutdown(t.Context(), node)
		r.Must(err)
		r.Equal("exists and shutdown when "+status, []bool{exists, shutdown}, []bool{true, status == "TERMINATED" || status == "STOPPED" || status == "SUSPENDED"})
	}
	r.Equal("state of a status that is new", stateOf("HIBERNATING"), driver.Changing)
}

func TestDualStackAddressesAndPodCIDRs(t *testing.T) {
	ipv4, ipv6 := "InternalIP 10.0.1.1, InternalIP 10.0.0.1, ExternalIP 192.0.2.1", "InternalIP fd00::1, InternalIP 2001:db8:0:0:0:7:0:1"
	for stack, want := range map[string]string{"IPV4_IPV6": ipv4 + ", " + ipv6, "IPV6": ipv6 + ", " + ipv4} {
		r := newRig(t, "stack-type = "+stack)
		instance, err := r.lookUp(r.cloud.LaunchWith(func(vm *compute.Instance) {
			vm.NetworkInterfaces = []*compute.NetworkInterface{
				{Name: "nic1", NetworkIP: "10.0.1.1", Ipv6Address: "fd00::1", AccessConfigs: []*compute.AccessConfig{{Name: "stopped"}}},
				{
					Name: "nic0", NetworkIP: "10.0.0.1", AccessConfigs: []*compute.AccessConfig{{NatIP: "192.0.2.1"}},
					Ipv6AccessType: "EXTERNAL", Ipv6AccessConfigs: []*compute.AccessConfig{{ExternalIpv6: "2001:db8::"}, {ExternalIpv6: "2001:db8:0:0:0:7:0:1"}},
					AliasIpRanges: []*compute.AliasIpRange{{IpCidrRange: "10.8.0.0/24"}, {IpCidrRange: "10.9.0.0/24", SubnetworkRangeName: "pods"}},
				},
			}
		}).ProviderID)
		r.Must(err)
		r.Equal("addresses", strings.Join(slicesx.Map(instance.Addresses, func(a v1.NodeAddress) string { return string(a.Type) + " " + a.Address }), ", "), want)
		r.Equal("pod CIDRs", instance.PodCIDRs, []string{"10.8.0.0/24", "2001:db8::7:0:0/112"})
	}
}

func TestUnmanagedNodeIsNeverDeleted(t *testing.T) {
	r := newRig(t).withNodes(1)
	node := fakecluster.NotReady(fakecluster.Node("guest", r.Harness.MissingID))
	node.Labels = map[string]string{unmanagedLabel: "true"}
	exists, err := r.Instances().InstanceExists(t.Context(), r.Cluster.PutNode(node))
	r.Must(err)
	r.Equal("exists", exists, true)
}
