package azure

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/klog/v2"

	azuresim "github.com/cloudkeel/cloudkeel/internal/sim/azure"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

// identity gives out the managed identity's tokens for every simulator.
var identity *azuresim.Server

func TestMain(m *testing.M) {
	identity = azuresim.Start()
	defer identity.Close()
	dir, err := os.MkdirTemp("", "azure-test")
	if err == nil {
		defer os.RemoveAll(dir)
		trusted := filepath.Join(dir, "authority.pem")
		err = errors.Join(os.WriteFile(trusted, identity.AuthorityCertificate(), 0o600),
			simtest.Isolate("IDENTITY_"), simtest.Isolate("MSI_"), simtest.Isolate("NO_PROXY"), simtest.Isolate("no_proxy"),
			simtest.Isolate("AZURE_", append(identity.Env(), "SSL_CERT_FILE="+trusted)...))
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	klog.LogToStderr(false)
	klog.SetOutput(io.Discard)
	m.Run()
}

// startSimulator returns a simulator, and a harness whose config has the given
// settings, such as `"vmType": "standard"`.
func startSimulator(t *testing.T, settings ...string) (*azuresim.Server, *simtest.Harness) {
	server := azuresim.Start()
	t.Cleanup(server.Close)
	return server, &simtest.Harness{
		Provider: Name, Cloud: server, MissingID: computePath + "virtualMachines/missing",
		Config: azuresim.With(server.Config(), append([]string{fmt.Sprintf(`"instanceMetadataEndpoint": %q`, server.URL())}, settings...)...),
	}
}

const computePath = "azure:///subscriptions/" + azuresim.Subscription + "/resourceGroups/cluster-rg/providers/Microsoft.Compute/"
