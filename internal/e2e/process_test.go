package e2e

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	awssim "github.com/cloudkeel/cloudkeel/internal/sim/aws"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

const leaseName = "cloud-controller-manager"

// patientLease is not lost on a busy machine, and does not expire in a test.
var patientLease = []string{"--leader-elect-lease-duration=20m", "--leader-elect-renew-deadline=10m", "--leader-elect-retry-period=500ms"}

func leaseHolder(t *testing.T, l *lab.Lab) string {
	t.Helper()
	return *get(l.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(t.Context(), leaseName, metav1.GetOptions{}))(t).Spec.HolderIdentity
}

// holdCreate makes a Service, and keeps the call that creates its load balancer
// waiting until it is released.
func holdCreate(t *testing.T, l *lab.Lab) (release func()) {
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	var held atomic.Bool
	l.Cloud.Kit().Inject(func(call sim.Call) sim.Fault {
		if call.Operation == creates[l.Provider] {
			held.Store(true)
			<-released
		}
		return sim.None
	})
	must(t, l.CreateServices(t.Context(), sim.Service("web")))
	await(t, l, "the create", held.Load)
	return release
}

func TestSIGTERMFinishesTheRunningWriteThenHandsOver(t *testing.T) {
	t.Parallel()
	l := startLab(t, "aws")
	get(l.Join(t.Context(), 2))(t)
	leader := startCCM(t, l, append(patientLease, "--shutdown-timeout=5m", "--cloud-api-timeout=5m")...)
	get(l.AwaitInitialized(t.Context()))(t)
	holder := leaseHolder(t, l)

	// The standby signs with another key, so the simulator can tell who writes.
	standby := startManager(t, l, lab.Launch{Binary: ccm, Flags: patientLease, Env: []string{"AWS_ACCESS_KEY_ID=" + awssim.AssumedAccessKey}})
	awaitLog(t, l, standby, "ttempting to acquire leader lease")
	for path, want := range map[string]string{"/healthz": "ok", "/metrics": "leader_election_master_status", "/debug/pprof/goroutine?debug=1": "goroutine profile", "/configz": `"qps":500`} {
		simtest.Mentions(t, get(standby.Get(t.Context(), path))(t), want)
	}

	release := holdCreate(t, l)
	leader.Terminate()
	awaitLog(t, l, leader, "Shutting down")
	if now := leaseHolder(t, l); now != holder {
		t.Fatalf("the lease went to %q while a write was running", now)
	}
	l.Cloud.Kit().Reset()
	release()
	must(t, leader.Wait())

	services := get(l.AwaitAddresses(t.Context()))(t)
	if exposure := get(l.Cloud.Inspect(&services[0]))(t); len(exposure.Ports[0].Nodes) != 2 {
		t.Errorf("the standby did not finish the load balancer: %+v", exposure)
	}
	for _, write := range l.Cloud.Kit().Calls().Writes() {
		if write.Operation == "elb:CreateLoadBalancer" || !strings.Contains(write.Header.Get("Authorization"), awssim.AssumedAccessKey) {
			t.Errorf("%s came after SIGTERM from the old leader, or repeated its work", write.Operation)
		}
	}
}

func TestAWriteThatOutlastsShutdownKeepsTheLease(t *testing.T) {
	t.Parallel()
	l := startLab(t, "aws")
	leader := startCCM(t, l, append(patientLease, "--shutdown-timeout=1s", "--cloud-api-timeout=5m")...)
	holdCreate(t, l)
	holder := leaseHolder(t, l)
	leader.Terminate()
	simtest.Fails(t, leader.Wait(), "exit status 1")
	simtest.Mentions(t, leader.Log(), "the lease is left to expire")
	if now := leaseHolder(t, l); now != holder {
		t.Errorf("the lease went to %q", now)
	}
}

func TestLosingEitherLeaseEndsTheProcess(t *testing.T) {
	t.Parallel()
	l := startLab(t, "aws")
	get(l.Join(t.Context(), 1))(t)
	manager := startCCM(t, l, "--enable-leader-migration", "--leader-elect-lease-duration=12s", "--leader-elect-renew-deadline=10s")
	must(t, l.CreateServices(t.Context(), sim.Service("web")))
	get(l.AwaitAddresses(t.Context()))(t) // by a migrated controller
	get(l.AwaitInitialized(t.Context()))(t)

	const migrationLease = "cloud-provider-extraction-migration"
	theft := []byte(`{"spec":{"holderIdentity":"another","leaseDurationSeconds":3600}}`)
	get(l.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Patch(t.Context(), migrationLease, types.MergePatchType, theft, metav1.PatchOptions{}))(t)
	simtest.Fails(t, manager.Wait(), "exit status 1")
	simtest.Mentions(t, manager.Log(), "lost the lease kube-system/"+migrationLease)
}

func TestWaitsForTheAPIServer(t *testing.T) {
	t.Parallel()
	l := startLab(t, "aws")
	get(l.Join(t.Context(), 1))(t)
	listener := get(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	up := make(chan struct{})
	go forward(listener, get(url.Parse(l.Config.Host))(t).Host, up)

	manager := startCCM(t, l, fmt.Sprint("--master=https://", listener.Addr()))
	awaitLog(t, l, manager, "Waiting for a healthy API server")
	close(up)
	get(l.AwaitInitialized(t.Context()))(t)
}

// forward hangs up on callers until up is closed, then passes them to target.
func forward(listener net.Listener, target string, up <-chan struct{}) {
	for {
		caller, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer caller.Close()
			select {
			case <-up:
			default:
				return
			}
			if server, err := net.Dial("tcp", target); err == nil {
				defer server.Close()
				go func() { _, _ = io.Copy(server, caller) }()
				_, _ = io.Copy(caller, server)
			}
		}()
	}
}

// The rules are those in docs/running.md.
func TestServiceAccountCredentialsNeedOnlyTheDocumentedRole(t *testing.T) {
	t.Parallel()
	l := startLab(t, "aws")
	allow := func(group string, resources string, verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: strings.Fields(resources), Verbs: verbs}
	}
	meta := metav1.ObjectMeta{Name: "ccm"}
	get(l.Client.RbacV1().ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		allow("", "nodes services", "list", "watch"),
		allow("", "events", "create", "patch"),
		allow("coordination.k8s.io", "leases", "get", "create", "update"),
		allow("", "serviceaccounts", "get", "create"),
		allow("", "serviceaccounts/token", "create"),
	}}, metav1.CreateOptions{}))(t)
	get(l.Client.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "ccm"}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "ccm"}},
	}, metav1.CreateOptions{}))(t)

	machines := get(l.Join(t.Context(), 2))(t)
	empty := l.Cloud.Resources()
	must(t, l.CreateServices(t.Context(), sim.Service("web", awssim.Annotate("internal=False"))))
	manager := startCCM(t, l, "--kubeconfig="+get(l.AddUser("ccm"))(t), "--use-service-account-credentials",
		"--cluster-cidr="+lab.PodRange, "--route-reconciliation-period=1s", "--instance-cache-age=0s", "--node-monitor-period=1s")
	get(l.AwaitInitialized(t.Context()))(t)
	get(l.AwaitRoutes(t.Context()))(t)
	get(l.AwaitAddresses(t.Context()))(t)
	await(t, l, "the provider's own Event", func() bool {
		return slices.ContainsFunc(events(t, l, "LoadBalancerWarning"), func(e v1.Event) bool { return e.Source.Component == "aws-cloud-provider" })
	})

	must(t, l.DeleteServices(t.Context()))
	for _, m := range machines {
		l.Cloud.Terminate(m)
		must(t, l.Silence(t.Context(), m.NodeName))
		must(t, l.AwaitNodeGone(t.Context(), m.NodeName))
	}
	must(t, l.AwaitResources(t.Context(), empty))
	if strings.Contains(manager.Log(), "forbidden") {
		t.Error("a request was forbidden")
	}
}
