//go:build chart

package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vmware/govmomi/vim25/soap"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	awssim "github.com/cloudkeel/cloudkeel/internal/sim/aws"
	azuresim "github.com/cloudkeel/cloudkeel/internal/sim/azure"
	gcesim "github.com/cloudkeel/cloudkeel/internal/sim/gce"
	ossim "github.com/cloudkeel/cloudkeel/internal/sim/openstack"
	rackspacesim "github.com/cloudkeel/cloudkeel/internal/sim/rackspace"
	vspheresim "github.com/cloudkeel/cloudkeel/internal/sim/vsphere"
)

const exampleConfigs = "../../examples/config"

// fillIn returns an example config as its user would complete it: with the
// simulator's names for the placeholders, and its endpoints.
func fillIn(t *testing.T, l *lab.Lab, name string) string {
	text := string(get(os.ReadFile(filepath.Join(exampleConfigs, name)))(t))
	replace := func(placeholder, value string) {
		if !strings.Contains(text, placeholder) {
			t.Fatalf("%s has no %s", name, placeholder)
		}
		text = strings.ReplaceAll(text, placeholder, value)
	}
	switch server := l.Cloud.(type) {
	case *awssim.Server:
		replace("vpc-0123456789abcdef0", awssim.VPC)
		replace("subnet-0123456789abcdef0", "subnet-0privatea")
		replace("my-cluster", awssim.ClusterID+"\n"+awssim.Overrides(server.URL))
	case *azuresim.Server:
		replace("00000000-0000-0000-0000-000000000000", azuresim.Subscription)
		replace("my-cluster-", "")
		replace("my-cluster", azuresim.Group)
		replace("{", fmt.Sprintf(`{"resourceManagerEndpoint": %q,`, server.URL()))
	case *gcesim.Server:
		replace("my-project", gcesim.Project)
		replace("my-network", gcesim.Network)
		replace("my-subnet", gcesim.Network)
		replace("my-cluster-node", gcesim.NodeTag)
		replace("[global]", fmt.Sprintf("[global]\napi-endpoint = %[1]s/compute/v1/\nkms-endpoint = %[1]s/", server.URL()))
	case *ossim.Server:
		replace("https://keystone.example.com:5000", server.URL+"/identity")
		replace("6f1c0e8a2b7d4c3f9a5e1d0b8c7a6f5e", ossim.CredentialID)
		replace("replace-me", ossim.CredentialSecret)
		replace("0b6f3a52-7c1e-4d89-9f20-5e8a1c4d7b36", ossim.NodeSubnet)
		replace(";[Route]\n;router-id = 9d2e7c14-3a5b-4f68-8c01-b7e4a6d2f953", "[Route]\nrouter-id = "+ossim.RouterID)
		replace("[Global]", fmt.Sprintf("[Metadata]\nurl = %s\nconfig-drive = %s/none\n[Global]", server.URL, os.DevNull))
	case rackspacesim.Server:
		replace("replace-me", rackspacesim.APIKey)
		replace("[Global]", fmt.Sprintf("[Metadata]\nconfig-drive = %s/none\n[Global]\nauth-url = %s/v2.0", os.DevNull, server.URL))
	case *vspheresim.Server:
		second := get(get(sim.Lookup("vsphere"))(t).Start())(t).(*vspheresim.Server)
		t.Cleanup(second.Close)
		line, keys := "\n%s = %v", map[string]string{}
		if strings.HasSuffix(name, ".yaml") {
			line = "\n    %s: %v"
		}
		for _, vCenter := range []struct {
			placeholder, host string
			*vspheresim.Server
		}{{"vc1.example.com\n", "127.0.0.1", server}, {"vc2.example.com\n", "localhost", second}} {
			replace(vCenter.placeholder, vCenter.host+fmt.Sprintf(line+line+"\n", "port", vCenter.Port(), "thumbprint", soap.ThumbprintSHA256(vCenter.Certificate())))
			keys[vCenter.host+".username"], keys[vCenter.host+".password"] = vspheresim.User, vspheresim.Password
		}
		replace("east-1, east-2", vspheresim.Datacenter+", "+vspheresim.OtherDatacenter)
		secret := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "vsphere-credentials"}, StringData: keys}
		get(l.Client.CoreV1().Secrets(metav1.NamespaceSystem).Create(t.Context(), secret, metav1.CreateOptions{}))(t)
	default:
		t.Fatalf("there is no way to fill in %s", name)
	}
	return text
}
