package e2e

import (
	"os"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	awssim "github.com/cloudkeel/cloudkeel/internal/sim/aws"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

func events(t *testing.T, l *lab.Lab, reason string) []v1.Event {
	t.Helper()
	return get(l.Client.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason}))(t).Items
}

func TestInitialising200NodesTakesFewCalls(t *testing.T) {
	t.Parallel()
	l := startLab(t, "aws")
	get(l.Join(t.Context(), 200))(t)
	manager := startCCM(t, l)
	nodes := get(l.AwaitInitialized(t.Context()))(t)

	calls := l.Cloud.Kit().Calls()
	t.Logf("%d calls: %q", len(calls), calls.Operations())
	if len(calls) > 40 {
		t.Errorf("%d cloud calls, want at most 40", len(calls))
	}
	for _, node := range nodes {
		if len(node.Status.Images) != 1 || len(node.ManagedFields) < 2 {
			t.Fatalf("Node %s lost its images or managed fields to the trimmed cache: %+v", node.Name, node)
		}
	}
	simtest.Mentions(t, manager.Log(), "Routes are off, because --cluster-cidr is not set")
}

func TestRestartWritesNothingAndDriftIsRepaired(t *testing.T) {
	t.Parallel()
	l := startLab(t, "aws")
	get(l.Join(t.Context(), 2))(t)
	first := startCCM(t, l)
	get(l.AwaitInitialized(t.Context()))(t)
	must(t, l.CreateServices(t.Context(), sim.Service("classic"), sim.Service("network", awssim.Annotate("type=nlb"))))
	get(l.AwaitAddresses(t.Context()))(t)
	first.Terminate()
	must(t, first.Wait())
	built := l.Cloud.Resources()

	l.Cloud.Kit().Reset()
	second := startCCM(t, l, "--load-balancer-drift-period=1s")
	await(t, l, "two rounds of drift checks", func() bool {
		checks, _ := second.Metric(t.Context(), `cloudkeel_load_balancer_drift_checks_total{provider="aws",result="in_sync"}`)
		return checks >= 4
	})
	if writes := l.Cloud.Kit().Calls().Writes(); len(writes) > 0 {
		t.Errorf("the restart wrote %q", writes.Operations())
	}

	l.Cloud.(*awssim.Server).With(func(s *awssim.State) {
		nodes := s.Group(awssim.NodeGroup)
		nodes.Rules = nodes.Rules[:2]
	})
	must(t, l.AwaitResources(t.Context(), built))
	await(t, l, "an Event about the repair", func() bool { return len(events(t, l, "LoadBalancerDriftRepaired")) > 0 })
}

func TestCredentialsForAnotherAccountDeleteNoNode(t *testing.T) {
	t.Parallel()
	l := startLab(t, "aws")
	for range 3 {
		m := l.Cloud.Launch()
		must(t, l.Register(t.Context(), m, func(node *v1.Node) { node.Spec.ProviderID, node.Spec.Taints = m.ProviderID, nil }))
		must(t, l.Silence(t.Context(), m.NodeName))
	}
	manager := startManager(t, l, lab.Launch{
		Binary: ccm, Flags: []string{"--node-deletion-grace=0s", "--node-monitor-period=200ms"}, Env: []string{"AWS_ACCESS_KEY_ID=" + awssim.OtherAccountKey},
	})
	await(t, l, "five passes over three Nodes", func() bool {
		held, _ := manager.Metric(t.Context(), `cloudkeel_node_deletions_held_total{provider="aws",reason="no_proof"}`)
		return held >= 15
	})
	if nodes := get(l.Nodes(t.Context()))(t); len(nodes) != 3 {
		t.Errorf("%d Nodes are left, want 3", len(nodes))
	}
	await(t, l, "an Event on each Node", func() bool { return len(events(t, l, "NodeDeletionHeld")) == 3 })
}

func TestStockMainWithAWindowsConfigKeepsTheKubeletsNodeIPFirst(t *testing.T) {
	t.Parallel()
	for _, binary := range []string{stockMain, ccm} {
		l := startLab(t, "aws")
		must(t, os.WriteFile(l.ConfigPath, []byte("\ufeff"+strings.ReplaceAll(l.Cloud.Config(), "\n", "\r\n")), 0o600))
		const secondary = "10.0.64.200"
		m := l.Cloud.(*awssim.Server).LaunchWith(func(i *awssim.Instance) { i.Interfaces[0].IPv4 = append(i.Interfaces[0].IPv4, secondary) })
		must(t, l.Register(t.Context(), m, func(node *v1.Node) {
			node.Annotations = map[string]string{cloudproviderapi.AnnotationAlphaProvidedIPAddr: secondary}
		}))
		must(t, l.CreateServices(t.Context(), sim.Service("web")))
		startManager(t, l, lab.Launch{Binary: binary, Flags: []string{"--cluster-cidr=" + lab.PodRange, "--route-reconciliation-period=1s"}})

		node := get(l.AwaitInitialized(t.Context()))(t)[0]
		if node.Spec.ProviderID != m.ProviderID || node.Status.Addresses[0].Address != secondary {
			t.Errorf("%s: got %s with %v", binary, node.Spec.ProviderID, node.Status.Addresses)
		}
		get(l.AwaitAddresses(t.Context()))(t)
		get(l.AwaitRoutes(t.Context()))(t)
	}
}
