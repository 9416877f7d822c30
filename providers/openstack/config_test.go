package openstack

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	ossim "github.com/cloudkeel/cloudkeel/internal/sim/openstack"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	password   = "password = " + ossim.Password
	secret     = "application-credential-secret = " + ossim.CredentialSecret
	credential = "application-credential-id = " + ossim.CredentialID + "\n" + secret
)

func (r *rig) loginWith(lines ...string) {
	r.Helper()
	r.Harness.Config = r.sim.ConfigWith(strings.Join(lines, "\n"))
	r.Restart()
	r.read(driver.Ref{Name: r.Nodes[0].Name})
}

func (r *rig) save(path, text string) string {
	r.Must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestLogins(t *testing.T) {
	r := newRig(t)
	var token string
	r.sim.With(func(s *ossim.State) { token = s.IssueToken(ossim.Project) })
	const user, userID, project = "username = " + ossim.User, "user-id = " + ossim.UserID, "tenant-id = " + ossim.Project
	r.loginWith(user, password, "tenant-name = kubernetes", "domain-id = default", "domain-name = Default")
	r.loginWith(user, password, "tenant-name = kubernetes", "domain-id = other", "user-domain-name = Default", "tenant-domain-id = default")
	r.loginWith(user, password, "tenant-name = kubernetes", "user-domain-id = default", "tenant-domain-name = Default")
	r.loginWith(user, userID, password, project, "tenant-name = ignored", "domain-name = Default", "os-endpoint-type = publicURL")
	r.loginWith(credential, project)
	r.loginWith("application-credential-name = "+ossim.CredentialName, secret, user, "domain-name = Default")
	r.loginWith("trust-id = "+ossim.TrustID, userID, password)
	r.loginWith("trust-id = "+ossim.TrustID, "trustee-id = "+ossim.UserID, "trustee-"+password, user, "password = other", "tenant-id = other")
	r.loginWith("token = " + token)
	r.loginWith("token = "+token, project, "domain-name = Default")
}

func TestCloudsYAMLFillsOnlyEmptyKeys(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	t.Setenv("HOME", dir)
	clouds := r.save(filepath.Join(dir, "clouds.yaml"), "\ufeff"+`
clouds:
  other: {auth: {username: nobody}}
  ours:
    profile: vendor
    region_name: Elsewhere
    auth: {auth_url: "http://127.0.0.1:1/v3", username: kubernetes, password: wrong, project_name: kubernetes}
`)
	r.save(filepath.Join(dir, "secure.yaml"), "clouds: {ours: {auth: {password: 0123}}}")
	r.save(filepath.Join(dir, "clouds-public.yaml"), "public-clouds: {vendor: {auth: {default_domain: default}}}")
	r.sim.With(func(s *ossim.State) { s.Password = "0123" })
	t.Setenv("OS_USERNAME", "nobody")
	r.loginWith("use-clouds = true", "clouds-file = "+clouds, "cloud = ours")

	t.Setenv("OS_CLIENT_CONFIG_FILE", clouds)
	t.Setenv("OS_CLOUD", "ours")
	r.loginWith("use-clouds = true")
	t.Setenv("OS_CLOUD", "missing")
	_, err := r.Harness.Open(t.Context())
	simtest.Fails(t, err, "Global.cloud", "other, ours")
	r.save(clouds, "clouds:\n  ours:\n    auth: hunter2")
	_, err = r.Harness.Open(t.Context())
	simtest.Fails(t, err, "clouds.yaml: line 3")
	r.Equal("the error holds the value", strings.Contains(err.Error(), "hunter2"), false)
}

func TestAChangedCredentialIsPickedUpWithoutARestart(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	t.Setenv("HOME", dir)
	path, clouds := filepath.Join(dir, "cloud.conf"), filepath.Join(dir, "clouds.yaml")
	file, err := config.Load(r.save(path, r.sim.Config()))
	r.Must(err)
	provider, err := providers.Open(t.Context(), Name, file)
	r.Must(err)
	after := func(password, text string) error {
		r.sim.With(func(s *ossim.State) { s.Password = password; s.ExpireTokens() })
		r.save(path, text)
		_, err := provider.Driver().Instance(t.Context(), driver.Ref{ProviderID: r.Nodes[0].Spec.ProviderID})
		return err
	}
	r.Must(after(ossim.Password, "[half written"))
	simtest.Fails(t, after("second", r.sim.Config()), "401")
	r.Must(after("second", r.sim.Config()+"[Global]\npassword = second"))
	r.Must(after("third", r.sim.ConfigWith(credential)))
	for _, password := range []string{"fourth", "fifth"} {
		r.save(clouds, fmt.Sprintf("clouds: {only: {auth: {user_id: %s, password: %s, project_id: %s}}}", ossim.UserID, password, ossim.Project))
		r.Must(after(password, r.sim.ConfigWith("use-clouds = true\nclouds-file = "+clouds)))
	}
	// There, the server would look deleted.
	simtest.Fails(t, after(ossim.Password, r.sim.Config()+"[Global]\ntenant-id = "+ossim.OtherProject), ossim.OtherProject, "restart")
}

func TestTLS(t *testing.T) {
	r := newRig(t)
	secured := httptest.NewTLSServer(r.sim.Server.Config.Handler)
	t.Cleanup(secured.Close)
	address := "auth-url = " + secured.URL + "/identity/v3"
	root := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secured.Certificate().Raw}))
	key, err := x509.MarshalPKCS8PrivateKey(secured.TLS.Certificates[0].PrivateKey)
	r.Must(err)
	rootFile := r.save(filepath.Join(t.TempDir(), "ca.pem"), root)
	keyFile := r.save(filepath.Join(t.TempDir(), "key.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))

	r.loginWith(credential, address, "ca-file = "+rootFile)
	r.loginWith(credential, address, fmt.Sprintf("cafilecontents = %q", root))
	r.loginWith(credential, address, "tls-insecure = true")
	r.Harness.Config = r.sim.ConfigWith(credential + "\ntls-insecure = True\n" + address)
	_, err = r.Harness.Open(t.Context())
	simtest.Fails(t, err, "certificate")

	mutual := httptest.NewUnstartedServer(r.sim.Server.Config.Handler)
	mutual.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	mutual.StartTLS()
	t.Cleanup(mutual.Close)
	r.loginWith(credential, "auth-url = "+mutual.URL+"/identity/v3", "ca-file = "+rootFile, "cert-file = "+rootFile, "key-file = "+keyFile)
}

func TestABadOptionStopsStartUpAndNamesTheKey(t *testing.T) {
	server, harness := startSimulator(t)
	for settings, words := range map[string]string{
		credential + "\n[Metadata]\nsearch-order = cloud-init":                  "cloud.conf:11: Metadata.search-order",
		credential + "\n[Metadata]\nrequest-timeout = 5":                        "Metadata.request-timeout",
		credential + "\n[LoadBalancer]\nlb-version = v1":                        "LoadBalancer.lb-version",
		credential + "\n[LoadBalancer]\nmonitor-delay = soon":                   "LoadBalancer.monitor-delay",
		credential + "\n[LoadBalancer]\nmonitor-timeout = 500ms":                "LoadBalancer.monitor-timeout",
		credential + "\n[LoadBalancer]\nmonitor-max-retries = 11":               "LoadBalancer.monitor-max-retries",
		credential + "\n[LoadBalancer]\nlb-method = FASTEST":                    "LoadBalancer.lb-method",
		credential + "\n[LoadBalancerClass \"a\"]\nfloating-subnet = ~(":        "LoadBalancerClass.a.floating-subnet",
		credential + "\nos-endpoint-type = private":                             "Global.os-endpoint-type",
		credential + "\nos-endpoint-type = internal":                            "internal compute endpoint",
		credential + "\nregion = Elsewhere":                                     "Global.region",
		credential + "\nauth-url = keystone:5000":                               "Global.auth-url",
		credential + "\nauth_url = http://127.0.0.1:1":                          "write it as auth-url",
		credential + "\ncert-file = cert.pem":                                   "Global.key-file",
		credential + "\nca-file = " + os.DevNull:                                "Global.ca-file",
		"username = kubernetes":                                                 "Global.password",
		password:                                                                "Global.username",
		secret:                                                                  "Global.application-credential-id",
		"application-credential-id = x":                                         "Global.application-credential-secret",
		password + "\nuser-id = " + ossim.UserID:                                "Global.tenant-id",
		"token = simulated-token":                                               "401",
		"username = kubernetes\n" + password + "\ntenant-id = " + ossim.Project: "Global.user-domain-name",
	} {
		harness.Config = server.ConfigWith(settings)
		_, err := harness.Open(t.Context())
		if simtest.Fails(t, err, words); strings.Contains(err.Error(), "simulated-") {
			t.Errorf("the error holds a secret: %v", err)
		}
	}
	_, err := providers.Open(t.Context(), Name, config.File{})
	simtest.Fails(t, err, "--cloud-config")
}

func TestAFileSharedWithTheVolumeDriverIsRead(t *testing.T) {
	file, err := config.Load("../../examples/config/openstack.conf")
	if err != nil {
		t.Fatal(err)
	}
	file.Text += "[Global \"second\"]\nregion = Second\n[BlockStorage]\nignore-volume-az = true\n[LoadBalancer]\nuse-octavia = true\n"
	cfg, warnings, err := decode(file)
	if err != nil || cfg.Global.Region != "RegionOne" || len(warnings) != 1 || !strings.Contains(warnings[0], "use-octavia") {
		t.Errorf("region %q, warnings %q, error %v", cfg.Global.Region, warnings, err)
	}
}

func TestAConfigWithoutALoadBalancerSectionStarts(t *testing.T) {
	r := newRig(t)
	r.loginWith(credential)
	r.Ensure(sim.Service("web"))
	r.Equal("subnet", r.cloud().Balancers[0].SubnetID, ossim.NodeSubnet)
	nodes := r.Nodes
	r.Nodes = nil
	r.refused(sim.Service("placeless"), "subnet-id")

	r.Nodes = nodes
	r.loginWith(credential, "[LoadBalancer]", "enabled = false")
	r.Equal("load balancers when disabled", r.Provider.Supports(driver.LoadBalancers), false)
	r.sim.With(func(s *ossim.State) { s.MissingServices = []string{"load-balancer", "volumev3"} })
	r.loginWith(credential)
	r.Equal("load balancers and routes", []bool{r.Provider.Supports(driver.LoadBalancers), r.Provider.Supports(driver.Routes)}, []bool{false, false})
}

func TestImportersGetAuthenticatedClients(t *testing.T) {
	r := newRig(t)
	provider, err := New(t.Context(), Config{Global: Global{
		AuthURL: r.sim.URL + "/identity/v3", ApplicationCredentialID: ossim.CredentialID, ApplicationCredentialSecret: ossim.CredentialSecret,
	}})
	r.Must(err)
	clients, ok := ClientsOf(provider)
	r.Equal("an OpenStack provider", ok, true)
	for path, client := range map[string]*gophercloud.ServiceClient{
		"/compute/v2.1/": clients.Compute, "/network/v2.0/": clients.Network, "/load-balancer/v2.0/": clients.LoadBalancer,
		"/volume/v3/" + ossim.Project + "/": clients.BlockStorage,
	} {
		r.Equal("endpoint", client.ResourceBaseURL(), r.sim.URL+path)
	}
	r.sim.With((*ossim.State).ExpireTokens)
	r.Must(servers.Get(t.Context(), clients.Compute, r.cloud().Instances[0].ID).Err)

	borrower, err := NewFromClients(t.Context(), Config{}, clients)
	r.Must(err)
	r.sim.With((*ossim.State).ExpireTokens)
	_, err = borrower.Driver().Instance(t.Context(), driver.Ref{Name: r.Nodes[0].Name})
	r.Must(err)
}
