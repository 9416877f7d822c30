package providers_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/memory"
)

func TestTheStockRegistryOpensAProvider(t *testing.T) {
	w := &world{T: t}
	path := filepath.Join(t.TempDir(), "cloud.conf")
	w.must(os.WriteFile(path, []byte("[Instance \"a\"]\nZone = west\n"), 0o600))
	cloud, err := cloudprovider.InitCloudProvider(memory.Name, path)
	w.must(err)
	zones, _ := cloud.Zones()
	zone, err := zones.GetZoneByNodeName(t.Context(), "a")
	w.must(err)
	w.equal("zone", zone.FailureDomain, "west")

	_, err = cloudprovider.InitCloudProvider(memory.Name, "")
	w.must(err)
	w.must(os.WriteFile(path, []byte("[Instance \"a\"]\nStopped = perhaps\n"), 0o600))
	_, err = cloudprovider.InitCloudProvider(memory.Name, path)
	simtest.Fails(t, err, path+":2")
}

func TestTheRegistryRefusesUnknownAndRepeatedNames(t *testing.T) {
	_, err := providers.Open(t.Context(), "nimbus", config.File{})
	simtest.Fails(t, err, `"nimbus"`, "memory")

	defer func() {
		if recover() == nil {
			t.Error("a name was registered twice")
		}
	}()
	providers.Register(providers.Registered()[0])
}

func TestBadSettingsAreNamed(t *testing.T) {
	_, err := memory.New(&memory.Driver{}, func(s *providers.Settings) { s.Drift, s.CloudBurst = "mend", 0 })
	simtest.Fails(t, err, "--load-balancer-drift", "--cloud-api-burst")
}

// bare has the required methods and nothing else.
type bare struct{ driver.Driver }

type routesOff struct{ *memory.Driver }

func (routesOff) Disabled(c driver.Capability) bool { return c == driver.Routes }

func TestCapabilitiesFollowTheDriverAndItsConfig(t *testing.T) {
	w := &world{T: t}
	for d, want := range map[driver.Driver][]bool{bare{&memory.Driver{}}: {false, false}, routesOff{&memory.Driver{}}: {true, false}} {
		cloud, err := providers.New("test", func(driver.Env) (driver.Driver, error) { return d, nil })
		w.must(err)
		_, balancers := cloud.LoadBalancer()
		_, routes := cloud.Routes()
		w.equal("load balancers and routes", []bool{balancers, routes}, want)

		zones, _ := cloud.Zones()
		_, err = zones.GetZone(t.Context())
		w.equal("GetZone is not implemented", errors.Is(err, cloudprovider.NotImplemented), true)
		instances, _ := cloud.Instances()
		name, err := instances.CurrentNodeName(t.Context(), "host")
		w.must(err)
		w.equal("CurrentNodeName", string(name), "host")
	}
}

type kubeAware struct {
	memory.Driver
	cluster driver.Cluster
}

func (k *kubeAware) Initialize(_ context.Context, cluster driver.Cluster) { k.cluster = cluster }

func TestADriverGetsKubernetesThroughInitialize(t *testing.T) {
	w, d := &world{T: t}, &kubeAware{}
	var err error
	w.Cloud, err = providers.New("test", func(driver.Env) (driver.Driver, error) { return d, nil })
	w.must(err)
	node := w.attach().cluster.PutNode(fakecluster.Node("a", "memory://a"))

	w.equal("has the client", d.cluster.Client == w.cluster.Client, true)
	cached, err := d.cluster.Nodes.Get("a")
	w.must(err)
	d.cluster.Recorder.Event(cached, v1.EventTypeNormal, "Greeting", "hello")
	simtest.Mentions(t, w.cluster.AwaitEvent("Greeting"), "hello")
	w.equal("Node", cached, node)
}
