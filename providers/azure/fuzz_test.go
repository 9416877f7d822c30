package azure

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	azuresim "github.com/cloudkeel/cloudkeel/internal/sim/azure"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

func FuzzConfig(f *testing.F) {
	simtest.FuzzConfig(f, Name, decodeConfig, azuresim.With(identity.Config(), azuresim.IPPools, azuresim.SharedProbes,
		`"tags": "a=b,c=d", "tagsMap": {"e": "f"}, "cloudProviderBackoffExponent": 1.5, "loadBalancerRateLimit": {"cloudProviderRateLimit": true}`),
		"subscriptionId: s\nresourceGroup: g\nlocation: eastus\nuseManagedIdentityExtension: true\ntagsMap: {a: b}\n")
}

func FuzzProviderID(f *testing.F) {
	simtest.FuzzProviderID(f, new(cloud).ParseProviderID, computePath+"virtualMachines/vm-1",
		computePath+"virtualMachineScaleSets/pool/virtualMachines/7", computePath+"virtualMachineScaleSets/pool/virtualMachines/pool_7")
}

func FuzzAnnotations(f *testing.F) {
	var perPort []string
	for _, name := range []string{"no_lb_rule", "no_probe_rule", "health-probe_protocol", "health-probe_port", "health-probe_request-path",
		"health-probe_interval", "health-probe_num-of-probe"} {
		perPort = append(perPort, "service.beta.kubernetes.io/port_80_"+name)
	}
	simtest.FuzzAnnotations(f, Name, annotations, "service.beta.kubernetes.io/azure-", func(service *v1.Service) error {
		return parseSpec(Config{}, service, false).err
	}, perPort...)
}

func FuzzNodeID(f *testing.F) { simtest.FuzzProviderID(f, disks{}.ParseNodeID, "VM-1") }

func FuzzDiskParameters(f *testing.F) {
	simtest.FuzzParameters(f, diskParameters, func(req driver.VolumeRequest) error {
		_, err := parseDisk(req, Config{})
		return err
	})
}

func FuzzShareParameters(f *testing.F) {
	simtest.FuzzParameters(f, shareParameters, func(req driver.VolumeRequest) error {
		_, err := parseShare(req, Config{})
		return err
	})
}
