package azure

import (
	"path"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	azuresim "github.com/cloudkeel/cloudkeel/internal/sim/azure"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

func (r *rig) modelPools() []string {
	return look(r, func(s *azuresim.State) []string {
		return slicesx.Map(azuresim.ModelPools(s.Sets[string(scaleSetOf(resourceID(azuresim.Key(r.machines[0]))))]), path.Base)
	})
}

func TestAScaleSetsModelJoinsAndLeavesWithItsInstances(t *testing.T) {
	r := newCluster(t)
	service := r.Ensure(sim.Service("web"))
	r.Equal("pools of the model", r.modelPools(), []string{"kubernetes"})
	newcomer := r.inSet("pool")
	r.Join(newcomer)
	r.Equal("writes for a new instance", r.Calls(func() { r.Update(service) }).Writes().Operations(), []string(nil))
	r.expectMembers(service, append(r.machines, newcomer)...)
	r.Delete(service)
	r.Equal("pools of the model", r.modelPools(), []string(nil))
}

func TestLabelledNodesLeaveThePoolEvenAfterARestart(t *testing.T) {
	for _, label := range [][2]string{
		{v1.LabelNodeExcludeBalancers, "true"}, {"node-role.kubernetes.io/control-plane", ""}, {"node-role.kubernetes.io/master", ""},
		{"kubernetes.io/role", "master"}, {groupLabel, azuresim.OtherGroup},
	} {
		for _, pools := range []string{`"vmType": "vmss"`, azuresim.IPPools} {
			r := newCluster(t, pools)
			service := r.Ensure(sim.Service("web"))
			r.label(1, label[0], label[1])
			r.Restart()
			r.Update(service)
			r.expectMembers(service, r.machines[0], r.machines[2])
		}
	}
}

func TestControlPlaneNodesCanBeLetIntoNICPoolsButForeignOnesCannot(t *testing.T) {
	r := newCluster(t, `"excludeMasterFromStandardLB": false`)
	r.label(0, "node-role.kubernetes.io/control-plane", "")
	r.label(1, managedLabel, "false")
	r.expectMembers(r.Ensure(sim.Service("web")), r.machines[0], r.machines[2])
}

func TestMembersThatAreNoNodesStay(t *testing.T) {
	r := newCluster(t)
	service := r.Ensure(sim.Service("web"))
	stranger := r.inSet("pool")
	r.Settled(service)
	r.Update(service)
	r.expectMembers(service, append(r.machines, stranger)...)
}

func TestAnEnsureWithAnOldNodeListRemovesNobody(t *testing.T) {
	for _, pools := range []string{`"vmType": "vmss"`, azuresim.IPPools} {
		r := newCluster(t, pools)
		service := r.Ensure(sim.Service("web"))
		r.Nodes = r.Nodes[:1]
		r.Settled(service)
	}
}

func TestMachinesThatCannotJoinAreLeftOutWithAWarning(t *testing.T) {
	r := newCluster(t)
	healthy := r.inSet("pool")
	r.Join(healthy)
	r.server.Stop(r.machines[0])
	r.server.Do(func(s *azuresim.State) {
		s.NIC(r.machines[1]).Properties.ProvisioningState = new(armnetwork.ProvisioningStateFailed)
		ipConfiguration(s.NIC(r.machines[2]), ipv4).LoadBalancerBackendAddressPools = []*armnetwork.BackendAddressPool{
			{ID: new(azuresim.NetworkID(azuresim.Group, "loadBalancers/theirs/backendAddressPools/pool"))},
		}
	})
	service := r.Ensure(sim.Service("web"))
	r.expectMembers(service, healthy)
	r.Settled(service)
	fakecluster.Eventually(t, "both warnings", func() bool {
		events := r.Cluster.AwaitEvent("LoadBalancerWarning")
		return strings.Contains(events, "has failed: vm-1") && strings.Contains(events, "behind the load balancer theirs: flex000a02")
	})
}

func TestThePoolTypeCanBeChangedBothWays(t *testing.T) {
	r := newCluster(t)
	service := r.Ensure(sim.Service("web"))
	for kind, nics := range []int{0, 3} {
		r.reconfigure([]string{azuresim.IPPools, `"loadBalancerBackendPoolConfigurationType": "nodeIPConfiguration"`}[kind])
		r.Settled(r.Ensure(service))
		r.expectMembers(service, r.machines...)
		r.Equal("NICs in the pool", len(nicsIn(r.balancer("kubernetes").Properties.BackendAddressPools[0])), nics)
	}
}

func TestAPreconfiguredLoadBalancerKeepsItsMembersAndIsNeverDeleted(t *testing.T) {
	r := newCluster(t)
	service := r.Ensure(sim.Service("web"))
	r.reconfigure(`"preConfiguredBackendPoolLoadBalancerTypes": "external"`)
	r.Join(r.server.Launch(), r.server.Launch())
	r.Settled(service)
	r.Delete(service)
	r.Equal("left", slicesx.Without(r.server.Resources(), r.empty), []string{"load balancer kubernetes"})
	r.Equal("pools of the model", r.modelPools(), []string{"kubernetes"})
}
