package gce

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	gcesim "github.com/cloudkeel/cloudkeel/internal/sim/gce"
	"github.com/cloudkeel/cloudkeel/internal/sim/gce/discovery"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

const testClusterID = "0123456789abcdef"

var apis discovery.APIs

func TestMain(m *testing.M) {
	metadata := httptest.NewServer(gcesim.Metadata())
	defer metadata.Close()
	home, homeErr := os.MkdirTemp("", "home")
	defer os.RemoveAll(home)
	var err error
	// A fuzz worker inherits the empty home, from which go finds no modules.
	if !slices.Contains(os.Args, "-test.fuzzworker") {
		apis, err = discovery.Load("compute/v1/compute-api.json", "cloudkms/v1/cloudkms-api.json")
	}
	// Default credentials are looked for in variables and under the home folder.
	err = errors.Join(err, homeErr, simtest.Isolate("GOOGLE_", "HOME="+home), simtest.Isolate("CLOUDSDK_"),
		simtest.Isolate("GCE_", gcesim.MetadataEnv(metadata.URL)...))
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	klog.LogToStderr(false)
	klog.SetOutput(io.Discard)
	m.Run()
}

// startSimulator returns a simulator, and a harness whose config has the given
// lines too. The test fails on traffic that the discovery documents do not
// allow, and on a write with no request ID.
func startSimulator(t *testing.T, settings ...string) (*gcesim.Server, *simtest.Harness) {
	server := gcesim.Start()
	t.Cleanup(server.Close)
	t.Setenv("GCE_METADATA_HOST", strings.TrimPrefix(server.URL(), "http://")) // this one can answer as any VM
	server.Watch(func(e gcesim.Exchange) {
		if e.Status != http.StatusOK {
			e.Reply = nil
		}
		if err := apis.Check(e.Request, e.Sent, e.Reply); err != nil {
			t.Error(err)
		}
	})
	server.Kit().Inject(func(call sim.Call) sim.Fault {
		if call.Write && call.Params.Get("requestId") == "" {
			t.Errorf("%s has no requestId", call.Operation)
		}
		return sim.None
	})
	return server, &simtest.Harness{
		Provider: Name, Cloud: server, MissingID: "gce://" + gcesim.Project + "/" + gcesim.Zones[0] + "/missing",
		Config: server.Config() + strings.Join(settings, "\n"),
	}
}

// rig is a provider with a simulator and a cluster that has an ID.
type rig struct {
	*simtest.Rig
	cloud *gcesim.Server
}

func newRig(t *testing.T, settings ...string) rig {
	t.Helper()
	server, harness := startSimulator(t, settings...)
	r := rig{Rig: simtest.NewRig(t, harness), cloud: server}
	r.setClusterID(map[string]string{uidKey: testClusterID})
	return r
}

func (r rig) driver() *cloud { return r.Provider.Driver().(*cloud) }

// setClusterID replaces the ConfigMap, or with no data deletes it.
func (r rig) setClusterID(data map[string]string) {
	r.Helper()
	configMaps := r.Cluster.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	_ = configMaps.Delete(r.Context(), clusterIDMap, metav1.DeleteOptions{}) // there may be none
	if data != nil {
		_, err := configMaps.Create(r.Context(), &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: clusterIDMap}, Data: data}, metav1.CreateOptions{})
		r.Must(err)
	}
}

// withNodes joins Nodes, one to a zone in turn.
func (r rig) withNodes(count int) rig {
	for range count {
		r.Join(r.cloud.Launch())
	}
	return r
}

func (r rig) exposure(service *v1.Service) drivertest.Exposure {
	r.Helper()
	exposure, err := r.cloud.Inspect(service)
	r.Must(err)
	return exposure
}

// served returns the VMs that get traffic on the Service's first port.
func (r rig) served(service *v1.Service) []string {
	r.Helper()
	ports := r.exposure(service).Ports
	if len(ports) == 0 {
		r.Fatalf("the load balancer of %s lets nothing through", service.Name)
	}
	return ports[0].Nodes
}

// made returns the resources beyond a new simulator's, with the Services'
// names in place of their load balancers' and "ID" in place of the cluster's.
func (r rig) made(services ...*v1.Service) (names []string) {
	replacements := []string{testClusterID, "ID", "global/", "", "regions/" + gcesim.Region + "/", ""}
	for _, service := range services {
		replacements = append(replacements, nameOf(service), service.Name)
	}
	for _, name := range r.cloud.Resources() {
		if !strings.Contains(name, "/addresses/reserved") {
			names = append(names, strings.NewReplacer(replacements...).Replace(name))
		}
	}
	return names
}

// writes returns the operations of the writes that act makes.
func (r rig) writes(act func()) []string { return r.Calls(act).Writes().Operations() }

func nameOf(service *v1.Service) string { return cloudprovider.DefaultLoadBalancerName(service) }

func ipOf(service *v1.Service) string { return service.Status.LoadBalancer.Ingress[0].IP }

type edit = func(*v1.Service)

func unchanged(*v1.Service) {}

// eachKind runs a test for external and for internal load balancers.
func eachKind(t *testing.T, test func(t *testing.T, kind edit)) {
	t.Run("external", func(t *testing.T) { test(t, unchanged) })
	t.Run("internal", func(t *testing.T) { test(t, gcesim.Internal) })
}

// backends stands in for the core's, for tests that look at a plan.
func (r rig) backends(_ context.Context, nodes []*v1.Node) (backends []driver.Backend, err error) {
	for _, node := range nodes {
		instance, err := r.lookUp(node.Spec.ProviderID)
		if err != nil {
			return nil, err
		}
		backends = append(backends, driver.Backend{Node: node, Instance: instance})
	}
	return backends, nil
}
