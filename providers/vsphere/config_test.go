package vsphere

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
)

const thumbprint = "01:02:03:04:05:06:07:08:09:0A:0B:0C:0D:0E:0F:10:11:12:13:14"

func decodeText(text string, environ ...string) (Config, []string, error) {
	return decode(config.File{Name: "vsphere.conf", Text: text}, environ)
}

func expectConfig(t *testing.T, want Config, text string, environ ...string) {
	t.Helper()
	got, warnings, err := decodeText(text, environ...)
	if err != nil || len(warnings) > 0 {
		t.Fatalf("error %v, warnings %q", err, warnings)
	}
	got.VCenters, got.Global = got.resolved(), VCenter{SecretName: got.Global.SecretName, SecretNamespace: got.Global.SecretNamespace}
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Prefix{}), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("config (-want +got):\n%s", diff)
	}
}

func TestEveryKeyMeansTheSameInBothForms(t *testing.T) {
	subnet := func(text string) Subnets { return Subnets{netip.MustParsePrefix(text)} }
	want := Config{
		Global: VCenter{SecretName: "shared", SecretNamespace: "kube-system"}, SecretsDirectory: "/run/creds",
		VCenters: map[string]VCenter{
			"vc0.example.com": {Server: "vc0.example.com", Port: 8443, User: `CORP\k8s`, Password: "p#1", Insecure: true, CAFile: "/ca.pem",
				Thumbprint: thumbprint, Attempts: 5, Datacenters: []string{"east", "west"}, IPFamilies: []string{"ipv6", "ipv4"}},
			"own": {Server: "2001:db8::1", Port: 444, SecretName: "own", SecretNamespace: "infra", Insecure: true, CAFile: "/own.pem",
				Thumbprint: thumbprint, Attempts: 1, Datacenters: []string{"north"}, IPFamilies: []string{"ipv4"}},
		},
		Labels: Labels{Zone: "z", Region: "r"},
		Nodes: Nodes{
			InternalSubnets: append(subnet("10.1.0.0/16"), subnet("fd00::/8")...), ExternalSubnets: subnet("10.2.0.0/16"),
			ExcludedInternalSubnets: subnet("10.3.0.0/16"), ExcludedExternalSubnets: subnet("10.4.0.0/16"),
			InternalNetwork: "In", ExternalNetwork: "Out", Labels: NodeLabels{"a": "b"}, SkipDeletion: true,
		},
	}
	expectConfig(t, want, `# comment
[Global]
server = vc0.example.com
port = "8443"
user = "CORP\\k8s"
password = "p#1"
insecure-flag = "1"
ca-file = /ca.pem
thumbprint = `+thumbprint+`
soap-roundtrip-count = 5
datacenters = "east, west"
ip-family = ipv6,ipv4
secret-name = shared
secret-namespace = kube-system
secrets-directory = /run/creds
api-disable = true
api-binding = :43001
[VirtualCenter "own"]
server = 2001:db8::1
port = 444
insecure-flag = false
ca-file = /own.pem
soap-roundtrip-count = 1
datacenters = north
ip-family = ipv4
secret-name = own
secret-namespace = infra
[Labels]
zone = z
region = r
[Nodes]
internal-network-subnet-cidr = 10.1.0.0/16, fd00::/8
external-network-subnet-cidr = 10.2.0.0/16
exclude-internal-network-subnet-cidr = 10.3.0.0/16
exclude-external-network-subnet-cidr = 10.4.0.0/16
internal-vm-network-name = In
external-vm-network-name = Out
labels = a=b
skip-deletion = true
`)
	expectConfig(t, want, `# comment
global:
  server: vc0.example.com
  port: 8443
  user: CORP\k8s
  password: p#1
  insecureFlag: true
  caFile: /ca.pem
  thumbprint: `+thumbprint+`
  soapRoundtripCount: 5
  datacenters: [east, west]
  ipFamily:
    - ipv6
    - ipv4
  secretName: shared
  secretNamespace: kube-system
  secretsDirectory: /run/creds
  apiDisable: true
  apiBinding: ":43001"
vcenter:
  own:
    server: 2001:db8::1
    port: 444
    insecureFlag: false
    caFile: /own.pem
    soapRoundtripCount: 1
    datacenters: [north]
    ipFamily: [ipv4]
    secretName: own
    secretNamespace: infra
labels:
  zone: z
  region: r
nodes:
  internalNetworkSubnetCidr: 10.1.0.0/16,fd00::/8
  externalNetworkSubnetCidr: 10.2.0.0/16
  excludeInternalNetworkSubnetCidr: 10.3.0.0/16
  excludeExternalNetworkSubnetCidr: 10.4.0.0/16
  internalVmNetworkName: In
  externalVmNetworkName: Out
  labels: a=b
  skipDeletion: true
nsxt:
loadBalancer: {}
`)
}

func TestTheEnvironmentAddsVCentersAndLeavesTheFilesAlone(t *testing.T) {
	expectConfig(t, Config{
		Global: VCenter{SecretName: "s", SecretNamespace: "n"}, SecretsDirectory: "/d",
		VCenters: map[string]VCenter{
			"file.example.com": {Server: "file.example.com", Port: 443, User: "u", Password: "p", Attempts: 3, IPFamilies: []string{"ipv4"}},
			"plain.example.com": {Server: "plain.example.com", Port: 1, User: "eu", Password: "a=b", CAFile: "/e.pem", Thumbprint: thumbprint,
				Attempts: 7, Datacenters: []string{"edc"}, IPFamilies: []string{"ipv4"}},
			"full": {Server: "full.example.com", Port: 2, User: "fu", Password: "fp", SecretName: "fs", SecretNamespace: "fn", Insecure: true,
				CAFile: "/f.pem", Thumbprint: strings.ToLower(thumbprint), Attempts: 8, Datacenters: []string{"a", "b"}, IPFamilies: []string{"ipv6"}},
		},
		Labels: Labels{Zone: "z", Region: "r"},
		Nodes: Nodes{
			InternalSubnets: Subnets{netip.MustParsePrefix("10.1.0.0/16")}, ExternalSubnets: Subnets{netip.MustParsePrefix("10.2.0.0/16")},
			InternalNetwork: "In", ExternalNetwork: "Out",
		},
	}, "[Global]\nuser = u\npassword = p\n[VirtualCenter \"file.example.com\"]\n[Labels]\nzone = old\n", strings.Fields(`
		VSPHERE_VCENTER=ignored.example.com VSPHERE_VCENTER_PORT=1 VSPHERE_USER=eu VSPHERE_PASSWORD=a=b VSPHERE_DATACENTER=edc VSPHERE_INSECURE=true
		VSPHERE_SECRET_NAME=s VSPHERE_SECRET_NAMESPACE=n VSPHERE_SECRETS_DIRECTORY=/d VSPHERE_ROUNDTRIP_COUNT=7 VSPHERE_CAFILE=/e.pem
		VSPHERE_THUMBPRINT=`+thumbprint+` VSPHERE_LABEL_ZONE=z VSPHERE_LABEL_REGION=r
		VSPHERE_NODES_INTERNAL_NETWORK_SUBNET_CIDR=10.1.0.0/16 VSPHERE_NODES_EXTERNAL_NETWORK_SUBNET_CIDR=10.2.0.0/16
		VSPHERE_NODES_INTERNAL_VM_NETWORK_NAME=In VSPHERE_NODES_EXTERNAL_VM_NETWORK_NAME=Out
		VSPHERE_VCENTER_A=plain.example.com
		VSPHERE_VCENTER_B=full VCENTER_B_SERVER=full.example.com VCENTER_B_PORT=2 VCENTER_B_USERNAME=fu VCENTER_B_PASSWORD=fp
		VCENTER_B_INSECURE=TRUE VCENTER_B_DATACENTERS=a,b VCENTER_B_ROUNDTRIP=8 VCENTER_B_CAFILE=/f.pem VCENTER_B_IP_FAMILY=ipv6
		VCENTER_B_THUMBPRINT=`+strings.ToLower(thumbprint)+` VCENTER_B_SECRET_NAME=fs VCENTER_B_SECRET_NAMESPACE=fn`)...)
}

func TestTheEnvironmentAloneIsEnough(t *testing.T) {
	expectConfig(t, Config{VCenters: map[string]VCenter{
		"vc.example.com": {Server: "vc.example.com", Port: 443, User: "u", Password: "p", Insecure: true, Attempts: 3, IPFamilies: []string{"ipv4"}},
	}}, "", "VSPHERE_VCENTER=vc.example.com", "VSPHERE_USER=u", "VSPHERE_PASSWORD=p", "VSPHERE_INSECURE=1")
}

const (
	goodINI  = "[Global]\nserver = vc\nuser = u\npassword = hunter2\n"
	goodYAML = "global:\n  server: vc\n  user: u\n  password: hunter2\n"
)

func TestAWrongConfigNamesItsLineAndKey(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "Global.server: no vCenter",
		"[VirtualCenter \"vc\"]\nuser = u":  ":2: VirtualCenter.vc.user: no credentials",
		goodINI + "[VirtualCenter]":         "VirtualCenter..server: missing",
		goodINI + "[VirtualCenter \"a b\"]": ":5: VirtualCenter.a b.server",
		goodINI + "port = 70000":            ":5: Global.port: want a port",
		goodINI + "thumbprint = AB:CD":      ":5: Global.thumbprint",
		goodINI + "ip-family = ipv5":        ":5: Global.ip-family",
		goodINI + "[VirtualCenter \"a\"]\nserver = https://vc":            ":6: VirtualCenter.a.server: want a host name",
		goodINI + "[Nodes]\ninternal-network-subnet-cidr = 10.0.0.1":      ":6: Nodes.internal-network-subnet-cidr",
		goodINI + "[Nodes]\nlabels = a b=c":                               ":6: Nodes.labels",
		goodINI + "[Labels]\nzone = z\nregion = r\ncluster-as-zone = yes": ":8: Labels.cluster-as-zone",
		goodYAML + "vcenter:\n  a:\n    user: x":                          ":6: vcenter.a.server: missing",
		goodYAML + "vcenter:\n  a:\n":                                     ":6: vcenter.a.server: missing",
		goodYAML + "vcenter:\n  a:\n    server: b\n    ipFamily: [ipv5]":  ":8: vcenter.a.ipFamily",
	} {
		_, _, err := decodeText(text)
		simtest.Fails(t, err, "vsphere.conf", want)
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the password is in: %v", err)
		}
	}
	for _, name := range []string{"VSPHERE_VCENTER_PORT", "VSPHERE_INSECURE", "VSPHERE_ROUNDTRIP_COUNT", "VSPHERE_NODES_INTERNAL_NETWORK_SUBNET_CIDR"} {
		_, _, err := decodeText(goodINI, name+"=junk")
		simtest.Fails(t, err, name+": want")
	}
}

func TestASettingThatDoesNothingIsAWarning(t *testing.T) {
	_, warnings, err := decodeText(goodYAML + "  insecure-flag: true\nlabels:\n  zone: z\n")
	if err != nil {
		t.Fatal(err)
	}
	simtest.Mentions(t, strings.Join(warnings, "\n"), ":5: global.insecure-flag", "insecureFlag", "zones from tags are off")
}

func TestNSXTIsRefusedByName(t *testing.T) {
	for text, want := range map[string]string{
		goodINI + "[NSXT]\nhost = nsx":                           ":6: nsxt.host",
		goodINI + "[Route]\nrouter-path = /infra/t1":             ":6: Route.router-path",
		goodINI + "[LoadBalancer]\ntier1-gateway-path = /t1":     ":6: LoadBalancer.tier1-gateway-path",
		goodINI + "[LoadBalancerClass \"x\"]\nip-pool-name = p":  ":5: LoadBalancerClass.x",
		goodYAML + "nsxt:\n  host: nsx":                          ":6: nsxt.host",
		goodYAML + "route:\n  routerPath: /infra/t1":             ":6: route.routerPath",
		goodYAML + "loadBalancer:\n  lbServiceId: x":             ":6: loadBalancer.lbServiceId",
		goodYAML + "loadBalancerClass:\n  x:\n    ipPoolName: p": ":6: loadBalancerClass.x",
	} {
		_, _, err := decodeText(text)
		simtest.Fails(t, err, want, "NSX-T")
	}
	_, _, err := decodeText(goodINI, "NSXT_MANAGER_HOST=nsx")
	simtest.Fails(t, err, "NSXT_MANAGER_HOST", "NSX-T")
}

func TestParavirtualIsRefusedByNameAndNotListed(t *testing.T) {
	_, err := providers.Open(t.Context(), "vsphere-paravirtual", config.File{})
	simtest.Fails(t, err, `"vsphere-paravirtual" is not supported`, "Supervisor")
	if _, err := providers.Lookup("other"); strings.Contains(err.Error(), "paravirtual") {
		t.Errorf("it is listed: %v", err)
	}
}

func TestLoadBalancersAndRoutesAreUnsupported(t *testing.T) {
	r := newRig(t)
	_, balancers := r.Provider.LoadBalancer()
	_, routes := r.Provider.Routes()
	r.Equal("load balancers and routes", []bool{balancers, routes}, []bool{false, false})
}

func TestTheExampleConfigsAgree(t *testing.T) {
	var configs []Config
	for _, path := range []string{"../../examples/config/vsphere.yaml", "../../examples/config/vsphere.conf"} {
		file, err := config.Load(path)
		if err != nil {
			t.Fatal(err)
		}
		cfg, warnings, err := decode(file, nil)
		if err != nil || len(warnings) > 0 {
			t.Fatalf("error %v, warnings %q", err, warnings)
		}
		configs = append(configs, cfg)
	}
	if diff := cmp.Diff(configs[0], configs[1], cmpopts.EquateComparable(netip.Prefix{})); diff != "" {
		t.Errorf("-YAML +INI:\n%s", diff)
	}
}
