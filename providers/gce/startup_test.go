package gce

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/oauth2"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	gcesim "github.com/cloudkeel/cloudkeel/internal/sim/gce"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

func (r rig) lookUp(providerID string) (driver.Instance, error) {
	return r.driver().Instance(r.Context(), driver.Ref{ProviderID: providerID})
}

// bearer returns the token that a lookup carries.
func (r rig) bearer() string {
	r.Helper()
	calls := r.Calls(func() {
		_, err := r.lookUp(r.cloud.Launch().ProviderID)
		r.Must(err)
	})
	return strings.TrimPrefix(calls[0].Header.Get("Authorization"), "Bearer ")
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// useKeyFile makes a service account's key the Application Default Credentials.
func useKeyFile(t *testing.T, universe string) {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		t.Fatal(err)
	}
	data, _ := json.Marshal(map[string]string{
		"type": "service_account", "client_email": "ccm@example.com", "universe_domain": universe,
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
		"token_uri": serve(t, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"access_token":"key-file-token","token_type":"Bearer","expires_in":3600}`)
		}),
	})
	path := filepath.Join(t.TempDir(), "key.json")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", path)
}

func TestTokenComesFromTheMetadataServerUnlessTokenURLIsNil(t *testing.T) {
	r := newRig(t, "token-url = nil")
	r.Equal("token with no key file", r.bearer(), gcesim.Token)
	useKeyFile(t, defaultUniverse)
	r.Equal("token by default", newRig(t).bearer(), gcesim.Token)
	r.Equal("token with a key file", newRig(t, "token-url = nil").bearer(), "key-file-token")
}

func TestAnotherUniverseHasItsOwnEndpointsAndSelfSignedTokens(t *testing.T) {
	useKeyFile(t, "example.test")
	r := newRig(t, "token-url = nil", "kms-endpoint =")
	r.Equal("parts of the token", strings.Count(r.bearer(), "."), 2)
	r.Equal("KMS endpoint", r.driver().kms.BasePath, "https://cloudkms.example.test/")
}

func TestTokenURLTradesTheBodyForAToken(t *testing.T) {
	var fetches atomic.Int32
	r := newRig(t, "token-body = secret", "token-url = "+serve(t, func(w http.ResponseWriter, req *http.Request) {
		fetches.Add(1)
		if body, _ := io.ReadAll(req.Body); string(body) != "secret" || req.Header.Get("Authorization") != "Bearer "+gcesim.Token {
			t.Errorf("token-url got %q with %q", body, req.Header)
		}
		fmt.Fprintf(w, `{"accessToken":"traded","expireTime":%q}`, time.Now().Add(time.Hour).Format(time.RFC3339))
	}))
	r.Equal("tokens", []string{r.bearer(), r.bearer()}, []string{"traded", "traded"})
	r.Equal("fetches", fetches.Load(), int32(1))
}

func TestFailingTokenURLIsSparedAndLeaksNoSecret(t *testing.T) {
	var fetches atomic.Int32
	r := newRig(t, "token-body = hunter2", "token-url = "+serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fetches.Add(1)
		http.Error(w, "bad body hunter2", http.StatusBadRequest)
	}))
	_, err := r.lookUp(r.cloud.Launch().ProviderID)
	simtest.Fails(t, err, "token-url answered with status 400")
	r.Equal("the error holds the secret", strings.Contains(err.Error(), "hunter2"), false)
	r.Equal("fetches in five attempts", fetches.Load(), int32(tokenBurst))
}

func TestEveryComputeCallGoesToTheEndpointEvenWithoutItsSlash(t *testing.T) {
	server, harness := startSimulator(t)
	harness.Config += "api-endpoint = " + server.URL() + "/compute/v1\n"
	r := rig{Rig: simtest.NewRig(t, harness), cloud: server}.withNodes(1)
	r.Equal("backends", r.served(r.Ensure(sim.Service("web", gcesim.Internal))), []string{"worker-1"})
}

func TestProjectZoneAndNetworkEachTakeEffectAlone(t *testing.T) {
	server, _ := startSimulator(t)
	fromMetadata := placement{
		project: gcesim.Project, hostProject: gcesim.Project, region: gcesim.Region, localZone: gcesim.Zones[0],
		network: "projects/sim-project/global/networks/default",
	}
	for name, c := range map[string]struct {
		set  Global
		want func(*placement)
	}{
		"nothing":        {Global{}, func(*placement) {}},
		"project number": {Global{ProjectID: gcesim.ProjectNumber}, func(*placement) {}},
		"project": {Global{ProjectID: "example.com:p"}, func(p *placement) {
			p.project, p.hostProject, p.network = "example.com:p", "example.com:p", "projects/example.com:p/global/networks/default"
		}},
		"zone":    {Global{LocalZone: "europe-west1-b"}, func(p *placement) { p.localZone, p.region = "europe-west1-b", "europe-west1" }},
		"network": {Global{NetworkName: "vpc"}, func(p *placement) { p.network = "projects/sim-project/global/networks/vpc" }},
		"host project": {Global{NetworkProjectID: gcesim.HostProjectNumber}, func(p *placement) {
			p.hostProject, p.network = gcesim.HostProject, "projects/sim-host/global/networks/default"
		}},
	} {
		c.set.APIEndpoint = server.URL() + "/compute/v1/"
		provider, err := New(t.Context(), Config{Global: c.set})
		if err != nil {
			t.Fatal(err)
		}
		want := fromMetadata
		if c.want(&want); provider.Driver().(*cloud).placement != want {
			t.Errorf("with %s set: %+v, want %+v", name, provider.Driver().(*cloud).placement, want)
		}
	}
	if calls := server.Kit().Calls(); len(calls) != len(calls.Of("projects.get")) {
		t.Errorf("start-up called %q; the network is never guessed", calls.Operations())
	}
}

func TestMissingMetadataNamesTheKeyToSet(t *testing.T) {
	_, harness := startSimulator(t, "project-id = sim-project")
	t.Setenv("GCE_METADATA_HOST", strings.TrimPrefix(serve(t, http.NotFound), "http://"))
	_, err := harness.Open(t.Context())
	simtest.Fails(t, err, "local-zone is not set")
}

func TestNewFromClientUsesItsCredentials(t *testing.T) {
	server, _ := startSimulator(t)
	client := oauth2.NewClient(t.Context(), oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "vendor"}))
	provider, err := NewFromClient(t.Context(), Config{Global: Global{APIEndpoint: server.URL() + "/compute/v1/"}}, client)
	r := rig{Rig: &simtest.Rig{T: t, Kit: server.Kit(), Provider: provider}, cloud: server}
	r.Must(err)
	r.Equal("token", r.bearer(), "vendor")
	_, err = r.Balancer().EnsureLoadBalancer(t.Context(), "kubernetes", sim.Service("web"), nil)
	simtest.Fails(t, err, "need Kubernetes")
}

func decode(text string) (cfg Config, warnings []string, err error) {
	file, err := config.Read("gce.conf", strings.NewReader(text))
	if err == nil {
		warnings, err = file.DecodeINI(&cfg)
	}
	return cfg, warnings, err
}

func TestBadConfigNamesLineKeyAndCure(t *testing.T) {
	for setting, cure := range map[string]string{
		"project-id = My Project":                        "ID or number",
		"local-zone = us-central1":                       "us-central1-a",
		"network-name = projects/p/global/firewalls/web": "network's name",
		"subnetwork-name = a/b":                          "subnet's name",
		"stack-type = both":                              "IPV4_IPV6",
		"token-url = none":                               "or nil",
		"api-endpoint = compute.example.test":            "https://",
		"node-tags = a,b":                                "repeat the key",
		"lb-src-cidrs = ::/0":                            "IPv4 ranges",
	} {
		_, _, err := decode("[global]\n" + setting)
		simtest.Fails(t, err, "gce.conf:2: global."+strings.Fields(setting)[0], cure)
	}
}

func TestReadsEveryUpstreamKeyAndWarnsOfAForks(t *testing.T) {
	cfg, warnings, err := decode("\ufeff[Global]\r\nProject-ID = p\r\nlocal-zone = us-east1-b\r\nmultizone\r\nregional = true\r\nnetwork-project-id = 12\r\n" +
		"network-name = n\r\nsubnetwork-name = s\r\nnode-tags = a\r\nnode-tags = b\r\nnode-instance-prefix = x\r\nstack-type = IPV6\r\napi-endpoint = https://a/\r\n" +
		"token-url = nil\r\ntoken-body = t\r\nalpha-features = ILBSubsets\r\ncontainer-api-endpoint = c\r\nsecondary-range-name = r\r\nfirewall-rules-management = Disabled")
	r := simtest.Rig{T: t}
	r.Must(err)
	r.Equal("config", cfg.Global, Global{
		ProjectID: "p", LocalZone: "us-east1-b", Multizone: true, Regional: true, NetworkProjectID: "12", NetworkName: "n", SubnetworkName: "s",
		NodeTags: []string{"a", "b"}, NodeInstancePrefix: "x", StackType: "IPV6", APIEndpoint: "https://a/", TokenURL: "nil", TokenBody: "t",
		AlphaFeatures: []string{"ILBSubsets"}, ContainerAPIEndpoint: "c", SecondaryRangeName: "r",
	})
	r.Equal("warnings", len(warnings), 1)
}

func TestExampleConfigIsValid(t *testing.T) {
	text, err := os.ReadFile("../../examples/config/gce.conf")
	r := simtest.Rig{T: t}
	r.Must(err)
	_, warnings, err := decode(string(text))
	r.Must(err)
	r.Equal("warnings", warnings, []string(nil))
}

func TestFlagsStandInPlaceOfKeys(t *testing.T) {
	r := newRig(t, "enable-multi-project = true", "enable-l4-lb-annotations = true").withNodes(1)
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	apply := addFlags(flags)
	r.Must(flags.Parse([]string{"--enable-multi-project=false", "--cloud-provider-gce-lb-src-cidrs=192.0.2.0/24,198.51.100.0/24"}))
	r.Must(apply(r.driver()))
	r.Equal("multi-project", r.driver().cfg.MultiProject, false)

	service := r.Ensure(sim.Service("web", gcesim.Internal))
	r.Equal("annotation", service.Annotations[backendAnnotation.Name()], nameOf(service))
	r.Equal("probe sources", r.firewall("k8s-"+testClusterID+"-node-hc").SourceRanges, []string{"192.0.2.0/24", "198.51.100.0/24"})
	r.Delete(service)
	r.Equal("annotation after deletion", r.Cluster.Service(service).Annotations[backendAnnotation.Name()], "")
}
