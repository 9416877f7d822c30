package azure

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	azuresim "github.com/cloudkeel/cloudkeel/internal/sim/azure"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

func TestEachKindOfMachineIsTheSameByNameByIDAndInAListing(t *testing.T) {
	r := newRig(t).dualStack().withNodes()
	r.machines = append(r.machines, look(r, func(s *azuresim.State) drivertest.Machine { return s.LaunchInSet("exposed", true) }))
	r.server.Do(func(s *azuresim.State) {
		s.VMs[azuresim.Key(r.machines[1])].Properties.InstanceView.PlatformFaultDomain = new(int32(1))
	})
	const in, host, out = v1.NodeInternalIP, v1.NodeHostName, v1.NodeExternalIP
	var singles []driver.Instance
	for i, want := range []struct {
		id, name, zone string
		addresses      []v1.NodeAddressType
	}{
		{"virtualMachineScaleSets/pool/virtualMachines/46", "k8s-pool-00001a", "eastus-2", []v1.NodeAddressType{in, host, in}},
		{"virtualMachines/vm-1", "vm-1", "1", []v1.NodeAddressType{in, host, out, in}},
		{"virtualMachines/flex_00000002", "flex000a02", "eastus-3", []v1.NodeAddressType{in, host, in}},
		{"virtualMachineScaleSets/exposed/virtualMachines/49", "k8s-exposed-00001d", "eastus-2", []v1.NodeAddressType{in, host, out, in}},
	} {
		byName, err := r.Provider.Driver().Instance(t.Context(), driver.Ref{Name: want.name})
		r.Must(err)
		byID, err := r.Provider.Driver().Instance(t.Context(), driver.Ref{ProviderID: strings.ToLower(computePath + want.id)})
		r.Must(err)
		r.Equal("by ID", byID, byName)
		r.Equal("facts", []string{byID.ProviderID, byID.Zone, byID.Region, byID.Type}, []string{computePath + want.id, want.zone, "eastus", "Standard_D2s_v5"})
		r.Equal("addresses", slicesx.Map(byID.Addresses, func(a v1.NodeAddress) v1.NodeAddressType { return a.Type }), want.addresses)
		r.Equal("first address", byID.Addresses[0].Address, r.nodeIP(r.machines[i], ipv4))
		singles = append(singles, byID)
	}
	listed, err := r.Provider.Driver().(driver.Lister).ListInstances(t.Context())
	r.Must(err)
	byID := func(a, b driver.Instance) int { return strings.Compare(a.ProviderID, b.ProviderID) }
	r.Equal("listing", slices.SortedFunc(slices.Values(listed), byID), slices.SortedFunc(slices.Values(singles), byID))
}

func TestAnInstanceIDMayRepeatItsSetsName(t *testing.T) {
	r := newCluster(t)
	id := computePath + "virtualMachineScaleSets/pool/virtualMachines/pool_46"
	metadata := r.Metadata(fakecluster.Node("any", id))
	r.Equal("provider ID and zone", []string{metadata.ProviderID, metadata.Zone}, []string{id, "eastus-2"})
}

func TestAStatusPassOverFiveThousandNodesTakesElevenListings(t *testing.T) {
	r := newRig(t)
	for i := range 5000 {
		r.Join(r.inSet(fmt.Sprint("set", i%5)))
	}
	calls := r.Calls(func() {
		for _, node := range r.Nodes {
			r.Equal("host name", r.Metadata(node).NodeAddresses[1].Address, node.Name)
		}
	})
	listings := slicesx.Where(calls, func(call sim.Call) bool { return !call.Params.Has("$skiptoken") })
	singles := slicesx.Where(calls, func(call sim.Call) bool { return !strings.HasPrefix(call.Operation, "LIST ") })
	r.Equal("listings, pages and single reads", []int{len(listings), len(calls), len(singles)}, []int{11, 201, 0})
}

func TestPlainMachinesBesideScaleSetsAreListedOnceOneHasBeenSeen(t *testing.T) {
	r := newRig(t)
	r.Join(r.inSet("pool"))
	for range 60 {
		r.Join(look(r, func(s *azuresim.State) drivertest.Machine { return s.LaunchVM(azuresim.Group) }))
	}
	pass := func() {
		for _, node := range r.Nodes {
			r.Metadata(node)
		}
	}
	pass()
	r.Clock.Step(5 * time.Minute)
	r.Equal("single reads", len(r.Calls(pass).Of("GET virtualmachines")), 0)
}

func TestNodesAreReadSinglyWhenASetsNICsMayNotBeListed(t *testing.T) {
	r := newRig(t)
	for range 20 {
		r.Join(r.inSet("pool"))
	}
	r.Kit.Inject(sim.Always(sim.Denied, "LIST virtualmachinescalesets/networkinterfaces"))
	for _, node := range r.Nodes {
		r.Equal("addresses", len(r.Metadata(node).NodeAddresses), 2)
	}
	r.Equal("refused listings", len(r.Kit.Calls().Of("LIST virtualmachinescalesets/networkinterfaces")), 1)
}

func TestAFailedPageVoidsTheListing(t *testing.T) {
	r := newRig(t)
	for range 60 {
		r.inSet("pool")
	}
	r.Kit.Inject(func(call sim.Call) sim.Fault {
		if call.Params.Has("$skiptoken") {
			return sim.Failed
		}
		return sim.None
	})
	_, err := r.Provider.Driver().(driver.Lister).ListInstances(t.Context())
	simtest.Fails(t, err, "status 500")
}

func TestOneNewInstanceAmongFiftySetsListsNoSet(t *testing.T) {
	r := newRig(t)
	for i := range 50 {
		r.Metadata(fakecluster.Node(r.inSet(fmt.Sprint("set", i)).NodeName, ""))
		r.Clock.Step(time.Minute)
	}
	node := fakecluster.Node(r.inSet("set7").NodeName, "")
	r.Equal("calls", r.Calls(func() { r.Metadata(node) }).Operations(),
		[]string{"GET virtualmachinescalesets/virtualmachines", "GET virtualmachinescalesets/virtualmachines/networkinterfaces"})
}

func TestPowerAndProvisioningStatesDecideShutdown(t *testing.T) {
	r := newCluster(t)
	for _, c := range []struct {
		provisioning, power string
		exists, shutdown    bool
	}{
		{"Succeeded", "running", true, false}, {"Succeeded", "starting", true, false}, {"Succeeded", "stopping", true, false},
		{"Succeeded", "stopped", true, true}, {"Succeeded", "deallocating", true, true}, {"Succeeded", "deallocated", true, true},
		{"Creating", "stopped", true, false}, {"Succeeded", "", true, false}, {"Deleting", "stopped", false, false},
	} {
		for i, m := range r.machines[:2] {
			r.server.Do(func(s *azuresim.State) { s.SetStatus(m, c.provisioning, c.power) })
			r.Clock.Step(time.Minute)
			shutdown, err := r.Instances().InstanceShutdown(t.Context(), r.Nodes[i])
			r.Must(err)
			r.Equal(fmt.Sprint(m.NodeName, c), []bool{r.Exists(r.Nodes[i]), shutdown}, []bool{c.exists, c.shutdown})
		}
	}
}

func TestAMachineThatTakesADeletedOnesNameExists(t *testing.T) {
	r := newCluster(t)
	r.server.Terminate(r.machines[1])
	r.Equal("exists when deleted", r.Exists(r.Nodes[1]), false)
	r.server.Do(func(s *azuresim.State) {
		s.Launched = 1
		s.LaunchVM(azuresim.Group)
	})
	r.Equal("exists when made again", r.Exists(r.Nodes[1]), true)
}

func TestTheNodesOfADeletedScaleSetAreGone(t *testing.T) {
	r := newCluster(t)
	r.server.Terminate(r.machines[0])
	r.server.Do(func(s *azuresim.State) { clear(s.Sets) })
	r.Equal("exists", r.Exists(r.Nodes[0]), false)
	r.Equal("listings", len(r.Kit.Calls().Of("LIST virtualmachinescalesets/virtualmachines")), 0)
}

func TestADeletedPlainMachineIsGoneWithNoScanOfTheSets(t *testing.T) {
	r := newCluster(t)
	r.server.Terminate(r.machines[1])
	r.Equal("exists", r.Exists(r.Nodes[1]), false)
	r.Equal("listings", slicesx.Where(r.Kit.Calls().Operations(), func(op string) bool { return strings.HasPrefix(op, "LIST") }), []string(nil))
}

func TestOnlyTheMachinesOwnAbsenceIsAbsence(t *testing.T) {
	for name, spoil := range map[string]func(*rig) driver.Ref{
		"its NIC is missing": func(r *rig) driver.Ref {
			r.server.Do(func(s *azuresim.State) { clear(s.NICs) })
			return driver.Ref{ProviderID: r.machines[1].ProviderID}
		},
		"the subscription is not found": func(r *rig) driver.Ref {
			r.reconfigure(`"subscriptionId": "other"`)
			return driver.Ref{ProviderID: strings.Replace(r.machines[1].ProviderID, azuresim.Subscription, "other", 1)}
		},
		"reading is denied": func(r *rig) driver.Ref {
			r.Kit.Inject(sim.Always(sim.Denied))
			return driver.Ref{Name: "vm-1"}
		},
	} {
		r := newCluster(t)
		ref := spoil(r)
		if _, err := r.Provider.Driver().Instance(t.Context(), ref); err == nil || errors.Is(err, driver.ErrNotFound) {
			t.Errorf("when %s: error %v; want one other than ErrNotFound", name, err)
		}
	}
}

func TestAYoungNodeExistsThroughTheConfigsGracePeriod(t *testing.T) {
	r := newCluster(t, `"nodeInstanceNotFoundGracePeriodInSeconds": 7200`)
	r.server.Terminate(r.machines[1])
	r.Equal("exists at one hour", r.Exists(r.Nodes[1]), true)
	r.Clock.Step(2 * time.Hour)
	r.Equal("exists at three hours", r.Exists(r.Nodes[1]), false)
}

func TestForeignNodesExistAndCostNoCall(t *testing.T) {
	r := newRig(t)
	labelled := fakecluster.Node("labelled", "")
	labelled.Labels = map[string]string{managedLabel: "false"}
	for _, node := range []*v1.Node{
		labelled, fakecluster.Node("metal", "metal://rack/7"),
		fakecluster.Node("elsewhere", strings.Replace(computePath, azuresim.Subscription, "other", 1)+"virtualMachines/vm"),
	} {
		shutdown, err := r.Instances().InstanceShutdown(t.Context(), node)
		r.Must(err)
		r.Equal(node.Name, []bool{r.Exists(node), shutdown, r.Metadata(node).NodeAddresses != nil}, []bool{true, false, false})
	}
	r.Equal("calls", len(r.Kit.Calls()), 0)
}

func TestALabelNamesANodesResourceGroup(t *testing.T) {
	r := newCluster(t)
	m := look(r, func(s *azuresim.State) drivertest.Machine { return s.LaunchVM(azuresim.OtherGroup) })
	node := fakecluster.Node(m.NodeName, "")
	node.Labels = map[string]string{groupLabel: azuresim.OtherGroup}
	r.Equal("provider ID", r.Metadata(node).ProviderID, m.ProviderID)

	// The other group's machines cannot vouch for this one's absence.
	node = r.Join(m)
	r.Restart()
	r.server.Terminate(m)
	_, err := r.Instances().InstanceExists(t.Context(), node)
	simtest.Fails(t, err, "the Node is kept")
}

func TestTheMachineTypeKeysLimitWhereNamesAreSought(t *testing.T) {
	r := newCluster(t, `"vmType": "standard"`)
	r.Equal("first call", r.Calls(func() { r.Metadata(fakecluster.Node("vm-1", "")) }).Operations()[0], "GET virtualmachines")
	r.reconfigure(`"vmType": "vmss"`, `"disableAvailabilitySetNodes": true`, `"enableVmssFlexNodes": false`)
	_, err := r.Instances().InstanceMetadata(t.Context(), fakecluster.Node("vm-1", ""))
	r.Equal("not found", errors.Is(err, cloudprovider.InstanceNotFound), true)
}

func TestTheLocalNodeIsReadFromTheMetadataServiceAlone(t *testing.T) {
	r := newCluster(t)
	local := look(r, func(s *azuresim.State) drivertest.Machine { return s.LaunchInSet("pool", true) })
	r.server.RunOn(local)
	want := r.Metadata(fakecluster.Node(local.NodeName, ""))
	want.NodeAddresses[0], want.NodeAddresses[1] = want.NodeAddresses[1], want.NodeAddresses[0]
	want.AdditionalLabels = map[string]string{subFaultDomainLabel: "4"}

	r.reconfigure(`"useInstanceMetadata": true`)
	r.Equal("calls", r.Calls(func() {
		r.Equal("by name", r.Metadata(fakecluster.Node(local.NodeName, "")), want)
		r.Equal("by ID", r.Metadata(fakecluster.Node("any", local.ProviderID)), want)
		zones, _ := r.Provider.Zones()
		zone, err := zones.GetZone(t.Context())
		r.Must(err)
		r.Equal("zone", zone, cloudprovider.Zone{FailureDomain: "eastus-2", Region: "eastus"})
	}).Operations(), []string{"METADATA instance", "METADATA loadbalancer"})
	r.Equal("first call for another Node", r.Calls(func() { r.Metadata(r.Nodes[1]) }).Operations()[0], "GET virtualmachines")

	r.reconfigure(`"useManagedIdentityExtension": false`)
	r.Equal("with no credential", r.Metadata(fakecluster.Node(local.NodeName, "")), want)
	_, err := r.Instances().InstanceMetadata(t.Context(), r.Nodes[1])
	simtest.Fails(t, err, "no credential")
}

func TestAFailingMetadataServiceIsAskedOnceAMinute(t *testing.T) {
	r := newCluster(t, `"useInstanceMetadata": true`)
	for _, node := range r.Nodes {
		r.Metadata(node)
	}
	r.Equal("calls to it", len(r.Kit.Calls().Of("METADATA instance")), 1)
}

func TestUpstreamsOutOfServiceTaintIsLiftedFromAReadyNode(t *testing.T) {
	r := newCluster(t)
	for i, value := range []string{"", "", "nodeshutdown"} {
		node := r.Nodes[i].DeepCopy()
		if i == 1 {
			node = fakecluster.NotReady(node)
		}
		node.Spec.Taints = []v1.Taint{{Key: v1.TaintNodeOutOfService, Value: value, Effect: v1.TaintEffectNoExecute}}
		r.Cluster.PutNode(node)
	}
	clearOutOfService(t.Context(), *r.Provider.Driver().(*cloud).cluster.Load())
	for i, want := range []int{0, 1, 1} {
		node, err := r.Cluster.Client.CoreV1().Nodes().Get(t.Context(), r.Nodes[i].Name, metav1.GetOptions{})
		r.Must(err)
		r.Equal("taints of "+node.Name, len(node.Spec.Taints), want)
	}
}
