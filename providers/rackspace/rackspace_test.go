package rackspace

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	ossim "github.com/cloudkeel/cloudkeel/internal/sim/openstack"
	raxsim "github.com/cloudkeel/cloudkeel/internal/sim/rackspace"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

const missingUUID = "ffffffff-ffff-4fff-8fff-ffffffffffff"

func TestMain(m *testing.M) {
	klog.LogToStderr(false)
	klog.SetOutput(io.Discard)
	m.Run()
}

func startSimulator(t *testing.T) (raxsim.Server, *simtest.Harness) {
	server := raxsim.Start()
	t.Cleanup(server.Close)
	return server, &simtest.Harness{Provider: Name, Cloud: server, MissingID: scheme + missingUUID, Config: server.Config()}
}

func newRig(t *testing.T) (raxsim.Server, *simtest.Rig) {
	server, harness := startSimulator(t)
	return server, simtest.NewRig(t, harness)
}

func TestConformance(t *testing.T) {
	drivertest.Run(t, drivertest.Suite{
		NewHarness: func(t *testing.T) drivertest.Harness {
			_, harness := startSimulator(t)
			return harness
		},
		MalformedIDs: []string{missingUUID, "rackspace://detail", "rackspace://DFW/" + missingUUID, "openstack:///" + missingUUID},
	})
}

func TestANodeIsTheSameByNameAddressAndProviderID(t *testing.T) {
	server, r := newRig(t)
	server.Launch()
	m := server.Launch()
	want := driver.Instance{
		ProviderID: m.ProviderID, NodeName: m.NodeName, State: driver.Running, Type: raxsim.Flavor, Region: "DFW",
		Aliases: []string{m.NodeName, "10.0.0.3", "203.0.113.2", "2001:db8:1::2"},
		Addresses: []v1.NodeAddress{
			{Type: v1.NodeInternalIP, Address: "10.0.0.3"},
			{Type: v1.NodeExternalIP, Address: "203.0.113.2"},
			{Type: v1.NodeExternalIP, Address: "2001:db8:1::2"},
		},
	}
	for _, ref := range []driver.Ref{
		{Name: m.NodeName}, {Name: "10.0.0.3"}, {Name: "203.0.113.2"}, {ProviderID: m.ProviderID}, {ProviderID: "rackspace:///" + ossim.ID(m)},
	} {
		got, err := r.Provider.Driver().Instance(t.Context(), ref)
		r.Must(err)
		r.Equal(fmt.Sprintf("instance for %+v", ref), got, want)
	}
}

func TestAServerOffServiceNetUsesItsPublicAddress(t *testing.T) {
	server, r := newRig(t)
	m := server.Launch()
	server.With(func(s *ossim.State) { s.PortsOf(ossim.ID(m))[0].DeviceID = "" })
	got, err := r.Provider.Driver().Instance(t.Context(), driver.Ref{Name: m.NodeName})
	r.Must(err)
	r.Equal("first address", got.Addresses[0], v1.NodeAddress{Type: v1.NodeInternalIP, Address: "203.0.113.1"})
}

func TestTwoServersOfOneNameAreAnError(t *testing.T) {
	server, r := newRig(t)
	first, second := server.Launch(), server.Launch()
	server.With(func(s *ossim.State) { ossim.Find(s.Instances, ossim.ID(second)).Name = first.NodeName })
	_, err := r.Provider.Driver().Instance(t.Context(), driver.Ref{Name: first.NodeName})
	simtest.Fails(t, err, "2 servers", ossim.ID(first), ossim.ID(second))
}

func TestLoadBalancersAndRoutesAreUnsupported(t *testing.T) {
	_, r := newRig(t)
	_, balancers := r.Provider.LoadBalancer()
	_, routes := r.Provider.Routes()
	r.Equal("support", []bool{balancers, routes}, []bool{false, false})
}

func TestAStatusPassIsOneListing(t *testing.T) {
	server, r := newRig(t)
	for range 50 {
		r.Join(server.Launch())
	}
	calls := r.Calls(func() {
		for _, node := range r.Nodes {
			_, err := r.Instances().InstanceMetadata(t.Context(), node)
			r.Must(err)
		}
	})
	r.Equal("calls", calls.Operations(), []string{"GET /servers/detail", "GET /flavors/detail"})
}

func TestOverLimitIsRetried(t *testing.T) {
	server, r := newRig(t)
	m := server.Launch()
	r.Kit.Inject(sim.AtCall(1, sim.Throttled))
	_, err := r.Instances().InstanceMetadata(t.Context(), fakecluster.Node(m.NodeName, m.ProviderID))
	r.Must(err)
}

func TestConfig(t *testing.T) {
	server, harness := startSimulator(t)
	const key = "api-key = " + raxsim.APIKey
	for settings, problem := range map[string]string{
		"password = " + ossim.Password: "",
		key + "\nregion = dfw":         "",
		key + "\nuser-id = 1\ndomain-name = x\n[LoadBalancer]\nmonitor-delay = 1m": "",
		"":                        "cloud.conf:4: Global.api-key",
		"api-key = wrong-secret":  "401",
		key + "\nregion = SJC3":   "OpenStack Flex",
		key + "\nregion =":        "Global.region",
		key + "\nauth-url = host": "Global.auth-url",
	} {
		harness.Config = server.ConfigWith(settings)
		_, err := harness.Open(t.Context())
		switch {
		case problem != "":
			simtest.Fails(t, err, problem)
			if strings.Contains(err.Error(), "secret") {
				t.Errorf("the error holds the key: %v", err)
			}
		case err != nil:
			t.Errorf("%q: %v", settings, err)
		}
	}
}

func TestTheExampleConfigIsValid(t *testing.T) {
	file, err := config.Load("../../examples/config/rackspace.conf")
	if err != nil {
		t.Fatal(err)
	}
	if _, warnings, err := decode(file); err != nil || len(warnings) > 0 {
		t.Errorf("error %v, warnings %q", err, warnings)
	}
}

func TestAChangedKeyIsPickedUpWithoutARestart(t *testing.T) {
	server, r := newRig(t)
	ref, path := driver.Ref{ProviderID: server.Launch().ProviderID}, filepath.Join(t.TempDir(), "cloud.conf")
	r.Must(os.WriteFile(path, []byte(server.Config()), 0o600))
	file, err := config.Load(path)
	r.Must(err)
	provider, err := providers.Open(t.Context(), Name, file)
	r.Must(err)
	rotate := func(settings string) error {
		server.With(func(s *ossim.State) { s.CredentialSecret = "rotated"; s.ExpireTokens() })
		r.Must(os.WriteFile(path, []byte(server.ConfigWith(settings)), 0o600))
		_, err := provider.Driver().Instance(t.Context(), ref)
		return err
	}
	r.Must(rotate("api-key = rotated"))
	simtest.Fails(t, rotate("api-key = rotated\ntenant-id = another"), `"another"`, "restart")
}

func TestTheLocalServerComesFromTheConfigDriveAndIsNoOtherNodes(t *testing.T) {
	server, harness := startSimulator(t)
	local, other, drive := server.Launch(), server.Launch(), t.TempDir()
	harness.Config += "[Metadata]\nconfig-drive = " + drive
	r := simtest.NewRig(t, harness)
	r.Must(os.MkdirAll(filepath.Join(drive, "openstack/latest"), 0o700))
	document := fmt.Appendf(nil, `{"uuid": %q, "name": %q}`, ossim.ID(local), local.NodeName)
	r.Must(os.WriteFile(filepath.Join(drive, "openstack/latest/meta_data.json"), document, 0o600))

	got, err := r.Provider.Driver().(driver.LocalIdentifier).LocalInstance(t.Context())
	r.Must(err)
	r.Equal("local instance", got, driver.Instance{ProviderID: local.ProviderID, NodeName: local.NodeName, Region: "DFW"})
	metadata, err := r.Instances().InstanceMetadata(t.Context(), fakecluster.Node(other.NodeName, ""))
	r.Must(err)
	r.Equal("another Node's provider ID", metadata.ProviderID, other.ProviderID)
}

func TestConstructors(t *testing.T) {
	server, r := newRig(t)
	m := server.Launch()
	cfg := Config{Global: Global{AuthURL: server.URL + "/v2.0", Username: ossim.User, APIKey: raxsim.APIKey, Region: "DFW"}}
	fromConfig, err := New(t.Context(), cfg)
	r.Must(err)
	session, _, err := login(t.Context(), cfg.Global, *server.Client())
	r.Must(err)
	compute, err := computeClient(session, "DFW")
	r.Must(err)
	fromClients, err := NewFromClients(t.Context(), cfg, Clients{Compute: compute})
	r.Must(err)
	for _, provider := range []*providers.Cloud{fromConfig, fromClients} {
		got, err := provider.Driver().Instance(t.Context(), driver.Ref{Name: m.NodeName})
		r.Must(err)
		r.Equal("provider ID", got.ProviderID, m.ProviderID)
	}
}
