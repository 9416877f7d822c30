package vsphere

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	cloudproviderapi "k8s.io/cloud-provider/api"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	vcsim "github.com/cloudkeel/cloudkeel/internal/sim/vsphere"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

const (
	missingID = "vsphere://42ffffff-ffff-ffff-ffff-ffffffffffff"
	account   = "[Global]\nuser = " + vcsim.User + "\npassword = " + vcsim.Password + "\n"
	tagZones  = "[Labels]\nzone = " + vcsim.ZoneCategory + "\nregion = " + vcsim.RegionCategory + "\n"
)

func TestMain(m *testing.M) {
	err := errors.Join(simtest.Isolate("VSPHERE_", vcsim.Env()...), simtest.Isolate("NSXT_"), simtest.Isolate("SKIP_NODE_DELETION"))
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	klog.LogToStderr(false)
	klog.SetOutput(io.Discard)
	m.Run()
}

func startVCenter(t *testing.T) *vcsim.Server {
	t.Helper()
	server, err := vcsim.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server
}

// rig is a provider, a cluster and one vCenter.
type rig struct {
	*simtest.Rig
	*vcsim.Server
}

// newRig has zones off. The lines go in the vCenter's section, or open others.
func newRig(t *testing.T, lines ...string) rig {
	t.Helper()
	server := startVCenter(t)
	return rigOn(t, server, account+server.Section("a")+strings.Join(lines, "\n"))
}

func rigOn(t *testing.T, server *vcsim.Server, config string) rig {
	t.Helper()
	return rig{simtest.NewRig(t, &simtest.Harness{Provider: Name, Cloud: server, Config: config}), server}
}

// add registers a running VM on a cluster's host, with one address.
func add(server *vcsim.Server, n int, hostName string, edits ...func(*vcsim.VM)) drivertest.Machine {
	vm := vcsim.VM{
		Name: fmt.Sprint("display-", n), UUID: fmt.Sprintf("4201%04x-0506-0708-090a-0b0c0d0e0f10", n), HostName: hostName,
		Host: vcsim.PlainHost, GuestID: "ubuntu64Guest", CPUs: 4, MemoryMB: 8000,
		NICs: []vcsim.NIC{{Network: vcsim.FrontNetwork, IPs: []string{fmt.Sprint("10.0.0.", n)}}},
	}
	for _, edit := range edits {
		edit(&vm)
	}
	server.Add(vm)
	return drivertest.Machine{NodeName: hostName, ProviderID: scheme + vm.UUID, SystemUUID: vm.UUID}
}

// newNode returns a Node as its kubelet registers it.
func newNode(name, systemUUID string) *v1.Node {
	node := fakecluster.Node(name, "")
	node.Status.NodeInfo.SystemUUID = systemUUID
	node.Spec.Taints = []v1.Taint{{Key: cloudproviderapi.TaintExternalCloudProvider, Effect: v1.TaintEffectNoSchedule}}
	return node
}

func nodeOf(m drivertest.Machine) *v1.Node { return newNode(m.NodeName, m.SystemUUID) }

// later lets the core's cache run out.
func (r rig) later() { r.Clock.Step(31 * time.Second) }

func (r rig) tryMetadata(node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	return r.Instances().InstanceMetadata(r.Context(), node)
}

func (r rig) metadataFails(node *v1.Node, parts ...string) {
	r.Helper()
	_, err := r.tryMetadata(node)
	simtest.Fails(r.T, err, parts...)
}

// fate is what the lifecycle controller would do with the Node if it fell silent.
func (r rig) fate(node *v1.Node) string {
	r.Helper()
	r.later()
	node = r.Cluster.PutNode(fakecluster.NotReady(node))
	switch exists, err := r.Instances().InstanceExists(r.Context(), node); {
	case err != nil:
		return "kept: " + err.Error()
	case exists:
		return "exists"
	}
	return "deleted"
}

func (r rig) kept(node *v1.Node, why ...string) {
	r.Helper()
	simtest.Mentions(r.T, r.fate(node), append(why, "kept: ")...)
}

func describe(addresses []v1.NodeAddress) string {
	var parts []string
	for _, address := range addresses {
		parts = append(parts, fmt.Sprintf("%s=%s", address.Type, address.Address))
	}
	return strings.Join(parts, " ")
}
