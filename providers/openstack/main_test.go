package openstack

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	ossim "github.com/cloudkeel/cloudkeel/internal/sim/openstack"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

const (
	missingID     = "openstack:///ffffffff-ffff-4fff-8fff-ffffffffffff"
	managedGroups = "manage-security-groups = true"
	serialCalls   = "provider-requires-serial-api-calls = true"
	noCascade     = "cascade-delete = false"
	withMonitors  = "create-monitor = true"
)

func TestMain(m *testing.M) {
	if err := simtest.Isolate("OS_"); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	klog.LogToStderr(false)
	klog.SetOutput(io.Discard)
	m.Run()
}

// startSimulator returns a simulator, and a harness whose config has the given
// lines in its [LoadBalancer] section.
func startSimulator(t *testing.T, settings ...string) (*ossim.Server, *simtest.Harness) {
	server := ossim.Start()
	t.Cleanup(server.Close)
	return server, &simtest.Harness{
		Provider: Name, Cloud: server, MissingID: missingID,
		Config: server.Config() + "\n[LoadBalancer]\n" + strings.Join(settings, "\n") + "\n",
	}
}

// rig is a cluster of two Nodes on a simulator.
type rig struct {
	*simtest.Rig
	sim *ossim.Server
	// empty is the cloud's resources before any Service.
	empty []string
}

func newRig(t *testing.T, settings ...string) *rig {
	server, harness := startSimulator(t, settings...)
	return newCluster(t, server, harness, "cluster-a")
}

func newCluster(t *testing.T, server *ossim.Server, harness *simtest.Harness, uid types.UID) *rig {
	r := &rig{Rig: simtest.NewRig(t, harness), sim: server, empty: server.Resources()}
	if uid != "" {
		system := &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem, UID: uid}}
		_, err := r.Cluster.Client.CoreV1().Namespaces().Create(t.Context(), system, metav1.CreateOptions{})
		r.Must(err)
	}
	r.join(func(*ossim.State, *ossim.Instance) {})
	r.join(func(*ossim.State, *ossim.Instance) {})
	return r
}

// join launches a server, and gives it a Node with its addresses.
func (r *rig) join(customise func(*ossim.State, *ossim.Instance)) *v1.Node {
	r.Helper()
	node := r.Join(r.sim.LaunchWith(customise))
	metadata, err := r.Instances().InstanceMetadata(r.Context(), node)
	r.Must(err)
	node.Status.Addresses = metadata.NodeAddresses
	return r.Cluster.PutNode(node)
}

// configure restarts the provider with further lines of config.
func (r *rig) configure(lines ...string) {
	r.Helper()
	r.Harness.Config += strings.Join(lines, "\n") + "\n"
	r.Restart()
}

// cloud returns a copy of the simulator's state.
func (r *rig) cloud() *ossim.State {
	r.Helper()
	dump, err := r.sim.Dump()
	r.Must(err)
	var state ossim.State
	r.Must(json.Unmarshal(dump, &state))
	return &state
}

func (r *rig) writes(act func()) []string { return r.Calls(act).Writes().Operations() }

func (r *rig) expectEmpty() {
	r.Helper()
	r.Equal("resources left", r.sim.Resources(), r.empty)
}

// refused checks that Ensure fails with these words, and writes nothing.
func (r *rig) refused(service *v1.Service, words ...string) {
	r.Helper()
	r.Equal("writes of a refused Service", r.writes(func() {
		_, err := r.TryEnsure(service)
		simtest.Fails(r.T, err, words...)
	}), []string(nil))
}

func (r *rig) warned(words ...string) {
	r.Helper()
	fakecluster.Eventually(r.T, fmt.Sprintf("a warning that mentions %q", words), func() bool {
		text := r.Cluster.AwaitEvent("LoadBalancerWarning")
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
	})
}

func addressOf(service *v1.Service) string { return service.Status.LoadBalancer.Ingress[0].IP }

func idOf(service *v1.Service) string { return service.Annotations[annID.Name()] }

var optIn = sim.Annotate("cloudkeel.io/", "allow-disruptive-changes=true")

// once runs act just before the first call of an operation.
func once(operation string, act func()) sim.Rule {
	first := sync.OnceFunc(act)
	return func(call sim.Call) sim.Fault {
		if call.Operation == operation {
			first()
		}
		return sim.None
	}
}
