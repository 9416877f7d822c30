package azure

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	azuresim "github.com/cloudkeel/cloudkeel/internal/sim/azure"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

const (
	internal     = azuresim.Internal
	denyOthers   = azuresim.DenyOthers
	noFloatingIP = azuresim.NoFloatingIP
	userIP       = "pip-name=" + azuresim.UserIP
	everyone     = "0.0.0.0/0"
)

var annotate = azuresim.Annotate

type rig struct {
	*simtest.Rig
	server   *azuresim.Server
	machines []drivertest.Machine
	empty    []string
}

// newRig returns a cluster with no Nodes.
func newRig(t *testing.T, settings ...string) *rig {
	server, harness := startSimulator(t, settings...)
	return &rig{Rig: simtest.NewRig(t, harness), server: server, empty: server.Resources()}
}

// newCluster returns one with a Node of each kind: uniform, plain and flexible.
func newCluster(t *testing.T, settings ...string) *rig { return newRig(t, settings...).withNodes() }

func (r *rig) withNodes() *rig {
	for range 3 {
		r.machines = append(r.machines, r.server.Launch())
	}
	r.Join(r.machines...)
	return r
}

func (r *rig) dualStack() *rig {
	r.server.Do(func(s *azuresim.State) { s.DualStack = true })
	return r
}

func (r *rig) reconfigure(settings ...string) {
	r.Harness.Config = azuresim.With(r.Harness.Config, settings...)
	r.Restart()
}

// look reads the simulator's state.
func look[T any](r *rig, read func(*azuresim.State) T) (value T) {
	r.server.Do(func(s *azuresim.State) { value = read(s) })
	return value
}

func (r *rig) inSet(name string) drivertest.Machine {
	return look(r, func(s *azuresim.State) drivertest.Machine { return s.LaunchInSet(name, false) })
}

func (r *rig) balancer(name string) *armnetwork.LoadBalancer {
	return look(r, func(s *azuresim.State) *armnetwork.LoadBalancer { return s.Balancer(name) })
}

func (r *rig) editBalancer(change func(*armnetwork.LoadBalancer)) {
	r.server.Do(func(s *azuresim.State) {
		if lb := s.Balancer("kubernetes"); lb != nil {
			change(lb)
			s.Put(lb)
		}
	})
}

func (r *rig) publicIP(address string) *publicIP {
	return look(r, func(s *azuresim.State) *publicIP {
		ip, _ := slicesx.First(slices.Collect(maps.Values(s.PublicIPs)), func(ip *publicIP) bool { return *ip.Properties.IPAddress == address })
		return ip
	})
}

// securityRules describes the managed rules, sorted.
func (r *rig) securityRules() []string {
	rules := slicesx.Map(look(r, (*azuresim.State).Firewall).Properties.SecurityRules, readSecurityRule)
	return slicesx.SortedSet(slicesx.Map(slicesx.Where(rules, securityRule.managed), func(rule securityRule) string {
		return rule.describe() + " to " + strings.Join(rule.destinations, " ")
	}))
}

func (r *rig) expectRules(want ...string) {
	r.Helper()
	r.Equal("security rules", r.securityRules(), slicesx.SortedSet(want))
}

func (r *rig) expectNothingLeft() {
	r.Helper()
	r.Equal("resources", r.server.Resources(), r.empty)
}

func (r *rig) port(service *v1.Service) drivertest.ExposedPort {
	r.Helper()
	exposure, err := r.server.Inspect(service)
	r.Must(err)
	slices.Sort(exposure.Ports[0].Nodes)
	return exposure.Ports[0]
}

func (r *rig) expectMembers(service *v1.Service, machines ...drivertest.Machine) {
	r.Helper()
	r.Equal("members", r.port(service).Nodes, slicesx.SortedSet(slicesx.Map(machines, func(m drivertest.Machine) string { return m.NodeName })))
}

func (r *rig) label(i int, key, value string) {
	r.Nodes[i] = r.Nodes[i].DeepCopy()
	metav1.SetMetaDataLabel(&r.Nodes[i].ObjectMeta, key, value)
	r.Cluster.PutNode(r.Nodes[i])
}

func (r *rig) nodeIP(m drivertest.Machine, f family) string {
	return look(r, func(s *azuresim.State) string { return *ipConfiguration(s.NIC(m), f).PrivateIPAddress })
}

// once runs act before the first call of an operation is served.
func (r *rig) once(operation string, act func()) {
	act = sync.OnceFunc(act)
	r.Kit.Inject(func(call sim.Call) sim.Fault {
		if call.Operation == operation {
			act()
		}
		return sim.None
	})
}

func address(service *v1.Service) string { return service.Status.LoadBalancer.Ingress[0].IP }

func families(names ...v1.IPFamily) func(*v1.Service) {
	return func(service *v1.Service) { service.Spec.IPFamilies = names }
}

func plainTags(t tags) map[string]string {
	plain := map[string]string{}
	for key, value := range t {
		plain[key] = *value
	}
	return plain
}
