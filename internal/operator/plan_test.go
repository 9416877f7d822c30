package operator_test

import (
	"errors"
	"net/netip"
	"testing"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/operator"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/memory"
)

func (w *world) plan(want operator.Summary, rows ...string) {
	w.Helper()
	before := w.cloud.Writes()
	plan, err := w.session(true).Plan(w.Context())
	w.must(err)
	w.equal("summary of\n"+plan.Table(), plan.Summary, want)
	w.shows(plan.Table(), rows...)
	w.equal("writes", w.cloud.Writes(), before)
}

func TestASettledClusterHasNoChanges(t *testing.T) {
	w := newWorld(t, "prod")
	w.serve("web")
	w.plan(operator.Summary{}, "Service default/web unchanged", "1 Service, 0 routes and 2 Nodes: 0 changes")
}

func TestPlanOfServices(t *testing.T) {
	w := newWorld(t, "prod")
	w.PutService(sim.Service("new"))
	w.PutService(sim.Service("classy", func(s *v1.Service) { s.Spec.LoadBalancerClass = new("example.com/other") }))
	retired := w.serve("retired")
	retired.Spec.Type = v1.ServiceTypeClusterIP
	w.PutService(retired)
	lost := w.serve("lost")
	w.abandon(lost)
	lost.UID = "another"
	w.PutService(lost)
	w.plan(operator.Summary{Changes: 6, Disruptive: 2},
		"default/new change create load balancer", "default/classy warning Left to the controller of its loadBalancerClass",
		"default/retired DISRUPTIVE delete load balancer", "default/lost DISRUPTIVE update: replace the address lb-2.memory.invalid")
}

func TestPlanNamesABadSetting(t *testing.T) {
	w := newWorld(t, "prod")
	web := w.serve("web")
	web.Annotations = map[string]string{"memory.cloudkeel.io/idle-timeout": "\x1b[2Jlong"}
	w.PutService(web)
	w.plan(operator.Summary{Errors: 1}, "default/web ERROR", "memory.cloudkeel.io/idle-timeout")
}

func TestAWithheldChangeCountsOnlyAfterTheOptIn(t *testing.T) {
	w := newWorld(t, "prod")
	web := w.serve("web")
	fallback := driver.Skip
	w.driver = twisted{Driver: w.cloud, plan: func(plan *driver.Plan) {
		plan.Changes = []driver.Change{
			{Verb: driver.Update, Kind: "tags", Name: "x"},
			{Verb: driver.Update, Kind: "scheme", Name: "x", Disruptive: true, WithoutOptIn: fallback},
		}
	}}
	w.plan(operator.Summary{Changes: 1, Withheld: 1}, "withheld update scheme x", "cloudkeel.io/allow-disruptive-changes=true")
	fallback = driver.Refuse
	w.plan(operator.Summary{Withheld: 2, Errors: 1})

	web.Annotations = map[string]string{"cloudkeel.io/allow-disruptive-changes": "true"}
	w.PutService(web)
	w.plan(operator.Summary{Changes: 2, Disruptive: 1}, "DISRUPTIVE update scheme x")
}

func TestPlanOfNodes(t *testing.T) {
	w := newWorld(t, "prod")
	w.join("new", "10.0.0.3", func(n *v1.Node) {
		n.Spec = v1.NodeSpec{Taints: []v1.Taint{{Key: cloudproviderapi.TaintExternalCloudProvider}}}
	})
	w.join("moved", "10.0.0.4", func(n *v1.Node) { n.Status.Addresses[0].Address = "10.9.9.9" })
	w.PutNode(fakecluster.NotReady(w.join("gone", "10.0.0.5")))
	w.cloud.DeleteMachine("gone")
	w.PutNode(fakecluster.NotReady(w.join("stopped", "10.0.0.6")))
	w.cloud.SetMachine("stopped", memory.Machine{Stopped: true})
	w.PutNode(fakecluster.Node("foreign", "other://x"))
	w.plan(operator.Summary{Changes: 4, Disruptive: 2},
		"Node new change update: initialise: memory://new, zone-a, InternalIP=10.0.0.3", "Node moved DISRUPTIVE update: set the addresses",
		"Node gone DISRUPTIVE delete", "Node stopped change update: add the shutdown taint", "Node foreign warning Left alone")
}

func TestPlanDeletesNoNodeThatTheGuardWouldKeep(t *testing.T) {
	w := newWorld(t, "prod")
	for _, node := range w.nodes {
		w.PutNode(fakecluster.NotReady(node))
		w.cloud.DeleteMachine(node.Name)
	}
	w.plan(operator.Summary{Errors: 2}, "so the Node is kept")
}

func TestPlanOfRoutes(t *testing.T) {
	w := newWorld(t, "prod")
	w.join("routed", "10.0.0.3", func(n *v1.Node) { n.Spec.PodCIDRs = []string{"100.64.0.0/24"} })
	w.join("unrouted", "10.0.0.4", func(n *v1.Node) { n.Spec.PodCIDRs = []string{"100.64.1.0/24"} })
	for destination, node := range map[string]string{"100.64.0.0/24": "routed", "100.64.2.0/24": "a"} {
		w.must(w.cloud.CreateRoute(t.Context(), driver.RouteRequest{
			Destination: netip.MustParsePrefix(destination), Target: driver.Ref{Name: node},
			Instance: driver.Instance{NodeName: node, ProviderID: memory.ProviderID(node)},
		}))
	}
	w.plan(operator.Summary{Changes: 2, Disruptive: 1}, "Route 100.64.1.0/24 change create: to Node unrouted", "Route 100.64.2.0/24 DISRUPTIVE delete")
}

func TestAnOutageIsAnErrorAndNeverAnEmptyPlan(t *testing.T) {
	w := newWorld(t, "prod")
	w.serve("web")
	w.cloud.SetOutage(errors.New("no answer"))
	w.plan(operator.Summary{Errors: 4}, "default/web ERROR", "Route * ERROR", "Node a ERROR")
}
