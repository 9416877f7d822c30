package vsphere

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

func FuzzConfig(f *testing.F) {
	simtest.FuzzConfig(f, Name, func(file config.File) (Config, []string, error) { return decode(file, nil) },
		account+tagZones+"[VirtualCenter \"vc.example\"]\nport = 443\nip-family = ipv6,ipv4\nthumbprint = "+strings.Repeat("AB:", 19)+"AB\n"+
			"[Nodes]\ninternal-network-subnet-cidr = 10.0.0.0/8,fd00::/8\n")
}

func FuzzEnvironment(f *testing.F) {
	f.Add("VSPHERE_VCENTER=vc.example\nVSPHERE_USER=u\nVSPHERE_PASSWORD=hunter2\nVSPHERE_VCENTER_PORT=443\nVSPHERE_INSECURE=true")
	f.Add("VSPHERE_VCENTER_A=a.example\nVCENTER_A_USERNAME=u\nVCENTER_A_PASSWORD=hunter2\nVCENTER_A_PORT=1\nVCENTER_A_IP_FAMILY=ipv6")
	f.Fuzz(func(t *testing.T, environ string) {
		cfg, _, err := decode(config.File{}, strings.Split(environ, "\n"))
		if err == nil && len(cfg.resolved()) == 0 {
			t.Error("a config with no vCenter is accepted")
		}
	})
}

func FuzzProviderID(f *testing.F) {
	simtest.FuzzProviderID(f, new(cloud).ParseProviderID, missingID, "4210AB01-A1B2-C3D4-8000-000000000001")
}

// Whoever owns a VM writes its metadata.
func FuzzCloudInitMetadata(f *testing.F) {
	const network = "ethernets:\n  id0:\n    addresses: [10.0.0.1/16, 'fd00::1']\n"
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	f.Add("network:\n  " + strings.ReplaceAll(network, "\n", "\n  "))
	f.Add("network.encoding: b64\nnetwork: " + encode(network))
	f.Add("network.encoding: gz+b64\nnetwork: H4sIAAAAAAAAAwMAAAAAAAAAAAA=")
	f.Fuzz(func(t *testing.T, metadata string) {
		addresses, err := staticAddresses(encode(metadata), "base64")
		if err != nil && err.Error() != errBadMetadata.Error() {
			t.Errorf("the error could quote the metadata: %v", err)
		}
		for _, address := range addresses {
			if !address.IsValid() {
				t.Errorf("an address is not valid: %v", addresses)
			}
		}
	})
}

func FuzzParameters(f *testing.F) {
	simtest.FuzzParameters(f, diskParameters, func(req driver.VolumeRequest) error {
		_, err := parseDisk(req)
		return err
	})
}
