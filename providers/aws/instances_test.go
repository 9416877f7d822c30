package aws

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	awssim "github.com/cloudkeel/cloudkeel/internal/sim/aws"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

func spell(addresses []v1.NodeAddress) []string {
	return slicesx.Map(addresses, func(a v1.NodeAddress) string { return string(a.Type) + " " + a.Address })
}

func TestEverySpellingOfAProviderIDNamesTheSameInstance(t *testing.T) {
	r := newRig(t, 0)
	m := r.aws.Launch()
	id := awssim.ID(m)
	for _, spelling := range []string{m.ProviderID, "aws:////" + id, "aws:///" + id, "aws://us-east-1a/" + id, id} {
		r.Equal("provider ID", r.Metadata(fakecluster.Node("any", spelling)).ProviderID, spelling)
	}
	for _, name := range []string{m.NodeName, id, id + ".cluster.example"} {
		r.Equal("provider ID of "+name, r.Metadata(fakecluster.Node(name, "")).ProviderID, m.ProviderID)
	}
}

func TestAddressesAndTypeResolveFromAProviderIDAlone(t *testing.T) {
	r := newRig(t, 0)
	m := r.aws.LaunchWith(func(i *awssim.Instance) { i.PublicIP, i.PublicDNS, i.Tags = "203.0.113.7", "eip.example", nil })
	instances, _ := r.Provider.Instances()
	addresses, err := instances.NodeAddressesByProviderID(t.Context(), m.ProviderID)
	r.Must(err)
	r.Equal("addresses", spell(addresses),
		[]string{"InternalIP 10.0.64.10", "ExternalIP 203.0.113.7", "InternalDNS " + m.NodeName, "Hostname " + m.NodeName, "ExternalDNS eip.example"})
	instanceType, err := instances.InstanceTypeByProviderID(t.Context(), m.ProviderID)
	r.Must(err)
	r.Equal("type", instanceType, "m5.large")

	_, err = instances.NodeAddresses(t.Context(), types.NodeName(m.NodeName))
	simtest.Fails(t, err, awssim.ClusterTag) // by name, the tag is needed
}

func TestThePrimaryAddressStaysFirstWhenACNIAddsMore(t *testing.T) {
	ipv4 := []string{"InternalIP 10.0.64.10", "InternalIP 10.0.64.11", "InternalIP 10.0.64.20", "InternalDNS node", "Hostname node"}
	ipv6 := []string{"InternalIP 2001:db8::1", "InternalIP 2001:db8::20"}
	for families, want := range map[string][]string{"": ipv4, "ipv6": ipv6, "ipv6 ipv4": append(ipv6, ipv4...)} {
		t.Run(families, func(t *testing.T) {
			r := newRig(t, 0, slicesx.Map(strings.Fields(families), func(f string) string { return "NodeIPFamilies = " + f })...)
			node := r.Join(r.aws.LaunchWith(func(i *awssim.Instance) {
				i.PrivateDNS, i.PublicIP, i.PublicDNS = "node", "", ""
				i.Interfaces[0].IPv4, i.Interfaces[0].IPv6 = []string{"10.0.64.10", "10.0.64.11"}, []string{"2001:db8::1", "2001:db8::2"}
				i.Interfaces = append(i.Interfaces,
					&awssim.Interface{ID: "eni-cni", Status: "in-use", Device: 1, IPv4: []string{"10.0.64.20"}, IPv6: []string{"2001:db8::20"}},
					&awssim.Interface{ID: "eni-leaving", Status: "detaching", Device: 2, IPv4: []string{"10.0.64.30"}})
			}))
			r.Equal("addresses", spell(r.Metadata(node).NodeAddresses), want)
		})
	}
}

func TestLookingUpManyNamesFindsAllInFewCallsWithSmallFilters(t *testing.T) {
	for _, count := range []int{400, 5000} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			r := newRig(t, 0)
			machines := make([]drivertest.Machine, count)
			for i := range machines {
				machines[i] = r.aws.Launch()
			}
			calls := r.Calls(func() {
				for _, m := range machines {
					if got := r.Metadata(fakecluster.Node(m.NodeName, "")).ProviderID; got != m.ProviderID {
						t.Fatalf("%s is %s, want %s", m.NodeName, got, m.ProviderID)
					}
				}
			})
			t.Log(len(calls), "calls")
			if len(calls) > 20 {
				t.Errorf("%d calls", len(calls))
			}
			for _, call := range calls {
				r.Equal("a filter has over 150 values", call.Params.Has("Filter.1.Value.151"), false)
			}
		})
	}
}

func TestAReusedNameFindsTheLiveInstanceAndASharedOneIsAnError(t *testing.T) {
	r := newRig(t, 0)
	named := func(state string) drivertest.Machine {
		return r.aws.LaunchWith(func(i *awssim.Instance) { i.PrivateDNS, i.State = "reused", state })
	}
	named("terminated")
	live := named("running")
	r.Equal("provider ID", r.Metadata(fakecluster.Node("reused", "")).ProviderID, live.ProviderID)

	twin := named("stopped")
	r.Restart()
	_, err := r.Instances().InstanceMetadata(t.Context(), fakecluster.Node("reused", ""))
	simtest.Fails(t, err, awssim.ID(live), awssim.ID(twin))
}

func TestInstanceStates(t *testing.T) {
	r := newRig(t, 0)
	for state, want := range map[string][2]bool{
		"pending": {true, false}, "running": {true, false}, "stopping": {true, false}, "shutting-down": {true, false},
		"stopped": {true, true}, "terminated": {false, false},
	} {
		node := r.Join(r.aws.LaunchWith(func(i *awssim.Instance) { i.State = state }))
		shutdown, err := r.Instances().InstanceShutdown(t.Context(), node)
		r.Must(err)
		r.Equal("exists and shutdown when "+state, [2]bool{r.Exists(node), shutdown}, want)
	}
}

func TestANewNodeStaysWhileEC2DoesNotListItsInstance(t *testing.T) {
	r := newRig(t, 1)
	m := r.aws.LaunchWith(func(i *awssim.Instance) { i.Hidden = true })
	node := fakecluster.NotReady(fakecluster.Node(m.NodeName, m.ProviderID))
	node.CreationTimestamp = metav1.NewTime(r.Clock.Now())
	_, err := r.Instances().InstanceExists(t.Context(), r.Cluster.PutNode(node))
	simtest.Fails(t, err, "may lag")

	r.aws.With(func(s *awssim.State) { s.Instance(awssim.ID(m)).Hidden = false })
	r.Equal("provider ID", r.Metadata(node).ProviderID, m.ProviderID)
	r.aws.Terminate(m)
	r.Clock.Step(30 * time.Second)
	r.Equal("exists once terminated, however young", r.Exists(node), false)
}

func TestNoFaultMakesALiveInstanceLookGone(t *testing.T) {
	r := newRig(t, 2)
	for _, fault := range []sim.Fault{sim.Denied, sim.Throttled, sim.Failed, sim.LostReply} {
		remove := r.Kit.Inject(sim.Always(fault))
		_, err := r.Instances().InstanceExists(t.Context(), r.Nodes[0])
		simtest.Fails(t, err, "DescribeInstances")
		remove()
	}
}

func TestFargateNodesAreLeftAloneAndNeverDeleted(t *testing.T) {
	r := newRig(t, 1)
	const name = "fargate-ip-10-0-64-99.ec2.internal"
	calls := r.Calls(func() {
		for _, id := range []string{"aws:///us-east-1a/0a1b-2c3d/" + name, ""} {
			node := r.Cluster.PutNode(fakecluster.NotReady(fakecluster.Node(name, id)))
			r.Equal("exists", r.Exists(node), true)
			r.Equal("metadata", r.Metadata(node), &cloudprovider.InstanceMetadata{ProviderID: id})
			node.Spec.Taints = []v1.Taint{{Key: cloudproviderapi.TaintExternalCloudProvider}}
			_, err := r.Instances().InstanceMetadata(t.Context(), node)
			simtest.Fails(t, err, "Fargate")
		}
	})
	r.Equal("calls", calls.Operations(), []string{})
}

func TestZoneIDsAreReadOnceAndAgainForAnUnknownZone(t *testing.T) {
	r := newRig(t, 3)
	calls := r.Calls(func() {
		for i, node := range r.Nodes {
			r.Equal("labels", r.Metadata(node).AdditionalLabels, map[string]string{zoneIDLabel: fmt.Sprint("use1-az", i+1)})
		}
		r.aws.With(func(s *awssim.State) {
			s.Zones = append(s.Zones, awssim.Zone{Name: "us-east-1-bos-1a", ID: "use1-bos1-az1"})
		})
		node := r.Join(r.aws.LaunchWith(func(i *awssim.Instance) { i.Zone = "us-east-1-bos-1a" }))
		r.Equal("new zone", r.Metadata(node).AdditionalLabels[zoneIDLabel], "use1-bos1-az1")
	})
	r.Equal("zone reads", len(calls.Of("ec2:DescribeAvailabilityZones")), 2)
	r.Equal("topology reads for a type that has none", len(calls.Of("ec2:DescribeInstanceTopology")), 1)

	r.Restart()
	r.Nodes[0].Labels = map[string]string{zoneIDLabel: "x", networkNodeLabel + "1": "y"}
	r.Equal("calls for a labelled Node", r.Calls(func() { r.Metadata(r.Nodes[0]) }).Operations(), []string{"ec2:DescribeInstances"})
}

func accelerated(i *awssim.Instance) {
	i.Type, i.Topology = "p5.48xlarge", []string{"nn-top", "nn-" + i.ID}
}

func TestTopologyLabelsCostPagesNotNodes(t *testing.T) {
	r := newRig(t, 0)
	machines := make([]drivertest.Machine, 200)
	for i := range machines {
		machines[i] = r.aws.LaunchWith(accelerated)
	}
	calls := r.Calls(func() {
		for _, m := range machines {
			labels := r.Metadata(fakecluster.Node(m.NodeName, "")).AdditionalLabels
			r.Equal("layers", []string{labels[networkNodeLabel+"1"], labels[networkNodeLabel+"2"]}, []string{"nn-top", "nn-" + awssim.ID(m)})
		}
	})
	r.Equal("topology reads", len(calls.Of("ec2:DescribeInstanceTopology")), 3)
}

func TestAFailedTopologyReadHoldsUpOnlyTheTypesThatNeedIt(t *testing.T) {
	const operation = "ec2:DescribeInstanceTopology"
	r := newRig(t, 1, `SupportedTopologyInstanceTypePattern = ^p5`)
	node := r.Join(r.aws.LaunchWith(accelerated))
	remove := r.Kit.Inject(sim.Always(sim.Failed, operation))
	r.Metadata(r.Nodes[0])
	_, err := r.Instances().InstanceMetadata(t.Context(), node)
	simtest.Fails(t, err, "p5.48xlarge needs its network topology")
	remove()

	r.Kit.Inject(sim.Always(sim.Denied, operation))
	for _, step := range []struct {
		after time.Duration
		reads int
	}{{0, 1}, {23 * time.Hour, 0}, {time.Hour, 1}} {
		r.Clock.Step(step.after)
		r.Equal("reads while denied", len(r.Calls(func() { r.Metadata(node) }).Of(operation)), step.reads)
	}
}
