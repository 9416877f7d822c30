package openstack

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	nodehelpers "k8s.io/cloud-provider/node/helpers"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	ossim "github.com/cloudkeel/cloudkeel/internal/sim/openstack"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

func (r *rig) read(ref driver.Ref) driver.Instance {
	r.Helper()
	instance, err := r.Provider.Driver().Instance(r.Context(), ref)
	r.Must(err)
	return instance
}

func (r *rig) listed(m drivertest.Machine) driver.Instance {
	r.Helper()
	instances, err := r.Provider.Driver().(driver.Lister).ListInstances(r.Context())
	r.Must(err)
	instance, _ := slicesx.First(instances, func(i driver.Instance) bool { return i.ProviderID == m.ProviderID })
	return instance
}

// pass looks up the Nodes as a status pass does, once the cache has aged.
func (r *rig) pass(nodes []*v1.Node) sim.Calls {
	r.Clock.Step(5 * time.Minute)
	return r.Calls(func() {
		for _, node := range nodes {
			metadata, err := r.Instances().InstanceMetadata(r.Context(), node)
			r.Must(err)
			if len(metadata.NodeAddresses) == 0 || metadata.InstanceType == "" {
				r.Fatalf("Node %s: %+v", node.Name, metadata)
			}
		}
	})
}

func brief(addresses []v1.NodeAddress) string {
	return strings.Join(slicesx.Map(addresses, func(a v1.NodeAddress) string { return string(a.Type[0]) + ":" + a.Address }), " ")
}

func TestAStatusPassOver5000ServersTakesAtMost25Calls(t *testing.T) {
	r := newRig(t)
	for len(r.Nodes) < 5000 {
		r.Join(r.sim.Launch())
	}
	r.Restart()
	calls := r.pass(r.Nodes)
	if t.Logf("%d calls", len(calls)); len(calls) > 25 {
		t.Errorf("%d calls: %q", len(calls), calls.Operations())
	}
}

func TestAFewNodesInALargeProjectNeverCauseAListing(t *testing.T) {
	r := newRig(t)
	for range 5000 {
		r.sim.Launch()
	}
	for range 7 {
		r.Join(r.sim.Launch())
	}
	r.Nodes[8].Spec.ProviderID = ""
	for range 3 {
		for _, call := range r.pass(r.Nodes) {
			if call.Operation != "GET /servers/{id}" && !call.Params.Has("name") && !call.Params.Has("device_id") {
				t.Errorf("a listing: %s %v", call.Operation, call.Params)
			}
		}
	}
}

func TestAServerIsTheSameByNameAndByEveryFormOfID(t *testing.T) {
	r := newRig(t)
	m := r.sim.LaunchWith(func(_ *ossim.State, i *ossim.Instance) { i.Name, i.Zone = "web.1", "AZ 1 (east)" })
	for _, lookalike := range []string{"web-1", "WEB.1", "web.10"} {
		r.sim.LaunchWith(func(_ *ossim.State, i *ossim.Instance) { i.Name = lookalike })
	}
	want := driver.Instance{
		ProviderID: m.ProviderID, NodeName: "web.1", Aliases: []string{"web.1"}, State: driver.Running, Type: "m1.small",
		Zone: "AZ-1-east", Region: ossim.Region, Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "10.0.0.4"}},
	}
	r.Equal("by name", r.read(driver.Ref{Name: "web.1"}), want)
	for _, prefix := range []string{"openstack:///", "openstack://RegionOne/", "/", "RegionOne/"} {
		r.Equal("by "+prefix, r.read(driver.Ref{ProviderID: prefix + strings.ToUpper(ossim.ID(m))}), want)
	}
	t.Setenv("OS_CCM_REGIONAL", "true")
	r.Restart()
	r.Equal("regional ID", r.read(driver.Ref{Name: "web.1"}).ProviderID, "openstack://RegionOne/"+ossim.ID(m))
}

func TestAServerExistsInEveryStatusAndEvenIfUnlisted(t *testing.T) {
	r := newRig(t)
	for _, status := range []string{"SHUTOFF", "ERROR", "PAUSED", "SUSPENDED", "SHELVED_OFFLOADED", "SOFT_DELETED", "BUILD"} {
		node := fakecluster.NotReady(r.join(func(_ *ossim.State, i *ossim.Instance) { i.Status, i.Unlisted = status, true }))
		exists, err := r.Instances().InstanceExists(t.Context(), node)
		r.Must(err)
		stopped, err := r.Instances().InstanceShutdown(t.Context(), node)
		r.Must(err)
		r.Equal("exists and stopped in "+status, []bool{exists, stopped}, []bool{true, status == "SHUTOFF"})
	}
}

func TestANodeWithoutAProviderIDIsNotFoundByNameAndKept(t *testing.T) {
	r := newRig(t)
	node := r.Cluster.PutNode(fakecluster.NotReady(fakecluster.Node("deleted", "")))
	_, err := r.Instances().InstanceMetadata(t.Context(), node)
	r.Equal("not found", errors.Is(err, cloudprovider.InstanceNotFound), true)
	_, err = r.Instances().InstanceExists(t.Context(), node)
	simtest.Fails(t, err, "delete the Node by hand")
}

func TestTheInstanceTypeIsTheFlavorNameInBothMicroversions(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct {
		flavor   ossim.Flavor
		old, new string
	}{
		{ossim.Flavor{Resource: ossim.Resource{ID: "f2", Name: "m1.large"}}, "m1.large", "m1.large"},
		{ossim.Flavor{Resource: ossim.Resource{ID: "f3", Name: "15 GB Compute"}}, "f3", "f3"},
		{ossim.Flavor{Resource: ossim.Resource{ID: "f4", Name: "private"}, Unlisted: true}, "private", "private"},
		{ossim.Flavor{Resource: ossim.Resource{ID: "f5", Name: "long gone"}, Deleted: true}, "f5", "long-gone"},
	} {
		m := r.sim.LaunchWith(func(s *ossim.State, i *ossim.Instance) {
			s.Flavors, i.FlavorID = append(s.Flavors, &c.flavor), c.flavor.ID
		})
		for microversion, want := range map[string]string{"": c.old, "2.47": c.new} {
			clients, _ := ClientsOf(r.Provider)
			clients.Compute.Microversion = microversion
			provider, err := NewFromClients(t.Context(), Config{}, clients)
			r.Must(err)
			instance, err := provider.Driver().Instance(t.Context(), driver.Ref{Name: m.NodeName})
			r.Must(err)
			r.Equal(fmt.Sprintf("type of %q at %q", c.flavor.Name, microversion), instance.Type, want)
		}
	}
}

func TestAnUnreadableFlavorFailsTheLookup(t *testing.T) {
	r := newRig(t)
	r.Restart()
	r.Kit.Inject(sim.Always(sim.Failed, "GET /flavors/detail"))
	_, err := r.Instances().InstanceMetadata(t.Context(), r.Nodes[0])
	simtest.Fails(t, err, "flavors")
}

func TestAddressOrder(t *testing.T) {
	for settings, want := range map[string]string{
		"": "I:10.0.0.4 I:10.1.0.1 I:2001:db8::2 E:198.51.100.1 H:web E:203.0.113.1 I:10.1.0.2",
		"ipv6-support-disabled = true\npublic-network-name = side": "I:10.0.0.4 E:198.51.100.1 H:web E:203.0.113.1 E:10.1.0.1 E:10.1.0.2",
		"internal-network-name = side\ninternal-network-name = x":  "I:10.1.0.1 E:198.51.100.1 H:web E:203.0.113.1 I:10.1.0.2",
		"address-sort-order = 2001::/16, junk 10.1.0.0/16":         "I:2001:db8::2 I:10.1.0.1 I:10.1.0.2 I:10.0.0.4 E:198.51.100.1 H:web E:203.0.113.1",
	} {
		r := newRig(t, "[Networking]", settings)
		m := r.sim.LaunchWith(func(s *ossim.State, i *ossim.Instance) {
			i.AccessIPv4, i.Metadata = "198.51.100.1", map[string]string{"hostname": "web"}
			s.Allocate(ossim.PublicSubnet).PortID = s.PortsOf(i.ID)[0].ID
			parent := s.Plug(i.ID, ossim.SideSubnet)
			parent.Trunk = &ossim.Trunk{SubPorts: []ossim.SubPort{{PortID: s.Plug("trunk", ossim.SideSubnet).ID}}}
			s.Plug(i.ID, ossim.IPv6Subnet)
		})
		r.Equal("read with "+settings, brief(r.read(driver.Ref{Name: m.NodeName}).Addresses), want)
		r.Equal("listed with "+settings, brief(r.listed(m).Addresses), want)
	}
}

func TestTheFirstInternalIPDoesNotFlap(t *testing.T) {
	r := newRig(t)
	m := r.sim.LaunchWith(func(s *ossim.State, i *ossim.Instance) { s.Plug(i.ID, ossim.SideSubnet) })
	for range 2 {
		r.sim.With(func(s *ossim.State) { slices.Reverse(s.Ports) })
		r.Equal("a new Node's addresses", brief(r.read(driver.Ref{Name: m.NodeName}).Addresses), "I:10.0.0.4 I:10.1.0.1")
	}
	node := r.Join(m)
	node.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "10.1.0.1"}, {Type: v1.NodeInternalIP, Address: "10.0.0.4"}}
	r.Cluster.PutNode(node)
	r.Equal("read", r.read(driver.Ref{ProviderID: m.ProviderID, Node: node}).Addresses, node.Status.Addresses)
	r.Equal("listed", r.listed(m).Addresses, node.Status.Addresses)
}

func TestTheKubeletsNodeIPBecomesTheFirstInternalIP(t *testing.T) {
	r := newRig(t)
	node := r.join(func(s *ossim.State, i *ossim.Instance) { s.Plug(i.ID, ossim.SideSubnet) })
	narrowed, err := nodehelpers.GetNodeAddressesFromNodeIP("10.1.0.1", node.Status.Addresses)
	r.Must(err)
	r.Equal("addresses", brief(narrowed), "I:10.1.0.1")
}

func TestTheLocalServerIsLookedForOnlyWhenAsked(t *testing.T) {
	const metadata = "GET /openstack/latest/meta_data.json"
	r := newRig(t)
	r.Delete(r.Ensure(sim.Service("web")))
	r.Equal("metadata calls of a manager", len(r.Kit.Calls().Of(metadata)), 0)

	served, drive := r.sim.Launch(), t.TempDir()
	r.sim.With(func(s *ossim.State) { s.Local = ossim.ID(served) })
	r.Must(os.MkdirAll(filepath.Join(drive, "openstack/latest"), 0o700))
	document := fmt.Appendf(nil, `{"uuid": %q, "name": "driven", "availability_zone": "zone b"}`, missingID[len("openstack:///"):])
	r.Must(os.WriteFile(filepath.Join(drive, "openstack/latest/meta_data.json"), document, 0o600))
	fromService := driver.Instance{ProviderID: served.ProviderID, NodeName: served.NodeName, Zone: ossim.Zone, Region: ossim.Region}
	expect := func(want driver.Instance, calls int, settings ...string) {
		r.configure(append([]string{"[Metadata]"}, settings...)...)
		r.Equal(fmt.Sprint("calls with ", settings), len(r.Calls(func() {
			for range 2 {
				got, err := r.Provider.Driver().(driver.LocalIdentifier).LocalInstance(t.Context())
				r.Must(err)
				r.Equal(fmt.Sprint("local instance with ", settings), got, want)
			}
		})), calls)
	}
	expect(fromService, 1)
	expect(driver.Instance{ProviderID: missingID, NodeName: "driven", Zone: "zone-b", Region: ossim.Region}, 0, "config-drive = "+drive)
	expect(fromService, 1, "search-order = metadataService, configDrive")
}
