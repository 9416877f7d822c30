package azure

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"software.sslmate.com/src/go-pkcs12"

	azuresim "github.com/cloudkeel/cloudkeel/internal/sim/azure"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

func decode(t *testing.T, text string) (Config, []string, error) {
	file, err := config.Read("azure.json", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return decodeConfig(file)
}

const leastConfig = `{"subscriptionId": "s", "resourceGroup": "g", "location": "eastus"}`

func TestAConfigReadsTheSameAsJSONAndAsYAML(t *testing.T) {
	r := newRig(t)
	want := Config{SubscriptionID: "s", ResourceGroup: "g", Location: "eastus", TagsMap: map[string]string{"a": "b"},
		LoadBalancerRateLimit: &RateLimit{CloudProviderRateLimit: true, CloudProviderRateLimitQPS: 0.5}}
	for _, text := range []string{
		"\ufeff{\r\n\t\"SUBSCRIPTIONID\": \"s\", \"resourceGroup\": \"g\", \"location\": \"eastus\", \"tagsMap\": {\"a\": \"b\"}, \"vnetName\": null,\r\n" +
			`"loadBalancerRateLimit": {"cloudProviderRateLimit": true, "cloudProviderRateLimitQPS": 0.5},
			"vmCacheTTLInSeconds": 60, "primaryScaleSetName": "p", "maximumLoadBalancerRuleCount": 250, "snapshotRateLimit": {"cloudProviderRateLimit": true},
			"cloudConfigType": "merge", "networkResourceSubscriptionID": "S", "multipleStandardLoadBalancerConfigurations": []}`,
		"subscriptionId: s\nresourceGroup: g\nlocation: eastus\ntagsMap:\n  a: b\nnsgCacheTTLInSeconds: 1\n" +
			"loadBalancerRateLimit:\n  cloudProviderRateLimit: true\n  cloudProviderRateLimitQPS: 0.5",
	} {
		got, warnings, err := decode(t, text)
		r.Must(err)
		r.Equal("config", got, want)
		r.Equal("warnings", warnings, []string(nil))
	}
}

func TestTheExampleConfigIsValid(t *testing.T) {
	file, err := config.Load("../../examples/config/azure.json")
	if err != nil {
		t.Fatal(err)
	}
	if _, warnings, err := decodeConfig(file); err != nil || len(warnings) > 0 {
		t.Errorf("warnings %q, error %v", warnings, err)
	}
}

func TestWrongAndUnsupportedKeysAreRefusedByNameAndLine(t *testing.T) {
	for key, value := range map[string]string{
		"loadBalancerSku": `"basic"`, "multipleStandardLoadBalancerConfigurations": `[{"name": "kubernetes"}]`, "cloudConfigType": `"secret"`,
		"cloud": `"AzureStackCloud"`, "identitySystem": `"adfs"`, "extendedLocationName": `"x"`, "extendedLocationType": `"EdgeZone"`,
		"networkResourceSubscriptionID": `"x"`, "networkResourceTenantID": `"x"`, "auxiliaryTokenProvider": `{"vaultName": "x"}`,
		"aadMSIDataPlaneIdentityPath": `"/x"`, "enableMigrateToIPBasedBackendPoolAPI": "true", "enableIPTagMutationForExistingPublicIP": "true",
		"serviceGatewayEnabled": "true", "loadBalancerBackendPoolConfigurationType": `"podIP"`, "vmType": `"vms"`,
		"resourceManagerEndpoint": `"http://arm.invalid"`, "cloudProviderBackoffExponent": "0.5", "cloudProviderRateLimitQPS": "-1",
		"clusterServiceSharedLoadBalancerHealthProbePort": "70000", "preConfiguredBackendPoolLoadBalancerTypes": `"both"`,
	} {
		_, _, err := decode(t, fmt.Sprintf("%s,\n%q: %s}", strings.TrimSuffix(leastConfig, "}"), key, value))
		simtest.Fails(t, err, "azure.json:2: "+key+": ")
	}
	_, _, err := decode(t, "")
	simtest.Fails(t, err, "subscriptionId: missing", "resourceGroup: missing", "location: missing")
	_, _, err = decode(t, azuresim.With(leastConfig, `"cloud": "AzureChinaClod"`))
	simtest.Fails(t, err, "cloud: want")
}

func TestEachCloudHasItsOwnEndpoints(t *testing.T) {
	for name, want := range map[string]string{
		"": "management.azure.com login.microsoftonline.com", "azurechinacloud": "management.chinacloudapi.cn login.chinacloudapi.cn",
		"AzureUSGovernmentCloud": "management.usgovcloudapi.net login.microsoftonline.us",
	} {
		found, err := findEndpoints(t.Context(), Config{Cloud: name}, driver.Env{}) // with no transport, nothing can be dialled
		if err != nil {
			t.Fatal(err)
		}
		simtest.Mentions(t, found.Services[azcloud.ResourceManager].Endpoint+found.ActiveDirectoryAuthorityHost, strings.Fields(want)...)
	}
}

func TestDiscoveryThatFindsNoSuchCloudStopsStartUp(t *testing.T) {
	_, harness := startSimulator(t, `"cloud": "AzureChinaCloud"`)
	_, err := harness.Open(t.Context())
	simtest.Fails(t, err, `no cloud named "AzureChinaCloud"`, "AzurePublicCloud")
}

func writeFile(t *testing.T, content []byte) string {
	name := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(name, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

// logIn makes one call under the settings, and returns the request for its token.
func (r *rig) logIn(settings ...string) url.Values {
	r.Helper()
	r.reconfigure(append([]string{`"useManagedIdentityExtension": false`, `"aadClientId": "client"`}, settings...)...)
	r.Metadata(r.Nodes[0])
	logins := r.server.Logins()
	return logins[len(logins)-1]
}

const rightSecret = `"aadClientSecret": "` + azuresim.ClientSecret + `"`

func TestAnEnvironmentFileNamesACustomCloud(t *testing.T) {
	r := newCluster(t)
	t.Setenv(environmentFileVar, writeFile(t, fmt.Appendf(nil, `{"name": "x", "resourceManagerEndpoint": %q, "tokenAudience": %q, "activeDirectoryEndpoint": %q}`,
		r.server.URL(), azuresim.Audience, r.server.Authority())))
	login := r.logIn(rightSecret, `"cloud": "AzureStackCloud"`, `"disableAzureStackCloud": true`, `"resourceManagerEndpoint": ""`)
	r.Equal("client", login.Get("client_id"), "client")
}

func TestAClientSecretLogsInAndTheEnvironmentsWins(t *testing.T) {
	r := newCluster(t)
	r.Equal("secret", r.logIn(rightSecret).Get("client_secret"), azuresim.ClientSecret)

	r.reconfigure(`"aadClientSecret": "hunter2"`)
	_, err := r.Instances().InstanceExists(t.Context(), r.Nodes[0])
	simtest.Fails(t, err, "AADSTS7000215")
	r.Equal("the secret is in the error", strings.Contains(err.Error(), "hunter2"), false)

	t.Setenv("AZURE_CLIENT_SECRET", azuresim.ClientSecret)
	t.Setenv("AZURE_CLIENT_ID", "from-environment")
	r.Equal("client", r.logIn().Get("client_id"), "from-environment")
}

func TestACertificateLogsInOnlyWhenThereIsNoSecret(t *testing.T) {
	r := newCluster(t)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	r.Must(err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	r.Must(err)
	certificate, err := x509.ParseCertificate(der)
	r.Must(err)
	modern, err := pkcs12.Modern2023.Encode(key, certificate, nil, "open sesame") // OpenSSL 3's default: AES-256 and a SHA-256 MAC
	r.Must(err)
	legacy, err := pkcs12.LegacyDES.Encode(key, certificate, nil, "open sesame")
	r.Must(err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})...)

	for _, content := range [][]byte{text, legacy, modern} {
		assertion := r.logIn(fmt.Sprintf(`"aadClientCertPath": %q`, writeFile(t, content)), `"aadClientCertPassword": "open sesame"`).Get("client_assertion")
		header, err := base64.RawURLEncoding.DecodeString(strings.Split(assertion, ".")[0])
		r.Must(err)
		simtest.Mentions(t, string(header), base64.StdEncoding.EncodeToString(der))
	}
	r.Equal("an assertion beside a secret", r.logIn(rightSecret).Has("client_assertion"), false)

	r.Harness.Config = azuresim.With(r.Harness.Config, `"aadClientSecret": ""`, `"aadClientCertPassword": "wrong"`)
	_, err = r.Harness.Open(t.Context())
	simtest.Fails(t, err, "aadClientCertPassword does not open")
}

func TestWorkloadIdentityComesBeforeEveryOtherKind(t *testing.T) {
	r := newCluster(t)
	fromConfig := fmt.Sprintf(`"aadFederatedTokenFile": %q`, writeFile(t, []byte("first")))
	r.Equal("assertion", r.logIn(fromConfig, rightSecret, `"useFederatedWorkloadIdentityExtension": true`).Get("client_assertion"), "first")
	t.Setenv("AZURE_FEDERATED_TOKEN_FILE", writeFile(t, []byte("second")))
	r.Equal("assertion", r.logIn(`"useFederatedWorkloadIdentityExtension": false`, `"useManagedIdentityExtension": true`).Get("client_assertion"), "second")
}

func TestAManagedIdentityNeedsNoSecret(t *testing.T) {
	r := newCluster(t)
	unique := rand.Text() // tokens are cached for the whole process
	for parameter, id := range map[string]string{"client_id": unique, "mi_res_id": "/SUBSCRIPTIONS/s/resourceGroups/g/providers/p/identities/" + unique} {
		r.reconfigure(fmt.Sprintf(`"userAssignedIdentityID": %q`, id))
		r.Metadata(r.Nodes[0])
		logins := identity.Logins()
		r.Equal(parameter, logins[len(logins)-1].Get(parameter), id)
	}
}

func TestNoCredentialStopsStartUp(t *testing.T) {
	_, harness := startSimulator(t, `"useManagedIdentityExtension": false`)
	_, err := harness.Open(t.Context())
	simtest.Fails(t, err, "no credential", "aadClientSecret")
}

func TestTheTypedConstructorsReachTheCloud(t *testing.T) {
	r := newCluster(t, `"userAgent": "vendor/1"`)
	cfg, _, err := decode(t, r.Harness.Config)
	r.Must(err)
	r.Provider, err = New(t.Context(), cfg)
	r.Must(err)
	simtest.Mentions(t, r.Calls(func() { r.Metadata(r.Nodes[0]) })[0].Header.Get("User-Agent"), "vendor/1")

	where, err := customEndpoints(r.server.URL(), azuresim.Audience, r.server.Authority())
	r.Must(err)
	credential, err := newCredential(cfg, where)
	r.Must(err)
	cfg.ResourceManagerEndpoint, cfg.UseManagedIdentityExtension = "", false
	r.Provider, err = NewFromCredential(t.Context(), cfg, credential,
		arm.ClientOptions{ClientOptions: azcore.ClientOptions{Cloud: where.Configuration, InsecureAllowCredentialWithHTTP: true}})
	r.Must(err)
	r.Equal("zone", r.Metadata(r.Nodes[0]).Zone, "eastus-2")
}
