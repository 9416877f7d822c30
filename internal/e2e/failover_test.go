package e2e

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/sim"
)

// creates names the call that makes each cloud's load balancer.
var creates = map[string]string{
	"aws": "elb:CreateLoadBalancer", "azure": "PUT loadbalancers", "gce": "forwardingRules.insert", "openstack": "POST /loadbalancers",
}

func TestAnInterruptedCreateEndsInOneLoadBalancer(t *testing.T) {
	t.Parallel()
	interruptCreates(t, "aws")
}

// interruptCreates runs two replicas, and strikes while the cloud holds the
// leader's create. The create takes effect all the same.
func interruptCreates(t *testing.T, cloud string) {
	const nodes = 2
	l := startLab(t, cloud)
	get(l.Join(t.Context(), nodes))(t)
	startReplica := func() *lab.Manager {
		m := startCCM(t, l, append(patientLease, "--shutdown-timeout=5m", "--cloud-api-timeout=5m")...)
		awaitLog(t, l, m, "ttempting to acquire leader lease")
		return m
	}
	leader := startReplica()
	get(l.AwaitInitialized(t.Context()))(t)
	empty := l.Cloud.Resources()
	finish := func() (built []string) {
		awaitBackends(t, l, nodes)
		built = l.Cloud.Resources()
		must(t, l.DeleteServices(t.Context()))
		must(t, lab.SameResources(l.Cloud.Resources(), empty))
		return built
	}
	must(t, l.CreateServices(t.Context(), sim.Service("web")))
	undisturbed := finish()

	standby := startReplica()
	for _, strike := range []struct {
		name string
		do   func(release func())
	}{
		{"SIGKILL", func(release func()) {
			leader.Kill()
			release()
			expireLease(t, l)
			leader, standby = standby, startReplica()
		}},
		{"SIGTERM", func(release func()) {
			leader.Terminate()
			awaitLog(t, l, leader, "Shutting down")
			release()
			must(t, leader.Wait())
		}},
		{"a restart of the API server", func(release func()) { must(t, l.RestartAPIServer(release)) }},
	} {
		t.Log(strike.name)
		strike.do(holdCreate(t, l))
		if built := finish(); len(built) != len(undisturbed) {
			t.Errorf("after %s the cloud had %q; an undisturbed create gives %q", strike.name, built, undisturbed)
		}
	}
}

// expireLease cuts short the wait for a dead leader's patient lease.
func expireLease(t *testing.T, l *lab.Lab) {
	patch := []byte(`{"spec":{"leaseDurationSeconds":1}}`)
	get(l.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Patch(t.Context(), leaseName, types.MergePatchType, patch, metav1.PatchOptions{}))(t)
}

// awaitBackends waits until every Service has an address, and each of its ports
// reaches that many Nodes.
func awaitBackends(t *testing.T, l *lab.Lab, nodes int) {
	t.Helper()
	for _, service := range get(l.AwaitAddresses(t.Context()))(t) {
		must(t, l.Await(t.Context(), func() error {
			exposure, err := l.Cloud.Inspect(&service)
			served := 0
			for _, port := range exposure.Ports {
				served += len(port.Nodes)
			}
			if err == nil && served != nodes*len(service.Spec.Ports) {
				err = fmt.Errorf("want %d Nodes behind each port of %s, have %+v", nodes, service.Name, exposure)
			}
			return err
		}))
	}
}
