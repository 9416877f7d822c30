package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/sim"
)

func TestImportingOneProviderCompilesNoOther(t *testing.T) {
	sdks := map[string]string{
		"aws": "github.com/aws/", "azure": "github.com/Azure/azure-sdk-for-go", "gce": "google.golang.org/api",
		"openstack": "github.com/gophercloud/", "rackspace": "github.com/gophercloud/", "vsphere": "github.com/vmware/",
	}
	packages := map[string]string{"ccm/app": "", "providers/drivertest": "", "providers/memory": ""}
	for _, cloud := range sim.Names() {
		packages["providers/"+cloud] = sdks[cloud]
	}
	for path, ownSDK := range packages {
		deps := string(get(exec.Command("go", "list", "-deps", module+"/"+path).Output())(t))
		if !strings.Contains(deps, ownSDK) {
			t.Errorf("%s does not import %s", path, ownSDK)
		}
		unwanted := []string{module + "/internal/sim", module + "/internal/lab", "sigs.k8s.io/controller-runtime", "govmomi/simulator"}
		if path != "ccm/app" {
			unwanted = append(unwanted, "k8s.io/mount-utils", "container-storage-interface")
		}
		for _, sdk := range sdks {
			if sdk != ownSDK {
				unwanted = append(unwanted, sdk)
			}
		}
		for _, dep := range unwanted {
			if strings.Contains(deps, dep) {
				t.Errorf("%s imports %s", path, dep)
			}
		}
	}
}
