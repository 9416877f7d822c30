package vsphere

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"strings"
	"testing"

	cloudproviderapi "k8s.io/cloud-provider/api"
	nodehelpers "k8s.io/cloud-provider/node/helpers"

	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	vcsim "github.com/cloudkeel/cloudkeel/internal/sim/vsphere"
)

func TestByDefaultTheOneIPIsBothInternalAndExternal(t *testing.T) {
	r := newRig(t)
	r.Equal("addresses", describe(r.Metadata(nodeOf(add(r.Server, 5, "w1"))).NodeAddresses), "Hostname=w1 InternalIP=10.0.0.5 ExternalIP=10.0.0.5")
}

func TestABridgeAddressIsNeverReported(t *testing.T) {
	r := newRig(t, "[Nodes]", "internal-network-subnet-cidr = 172.17.0.0/16")
	m := add(r.Server, 5, "w1", func(vm *vcsim.VM) { vm.NICs = append([]vcsim.NIC{{IPs: []string{"172.17.0.1"}}}, vm.NICs...) })
	r.Equal("addresses", describe(r.Metadata(nodeOf(m)).NodeAddresses), "Hostname=w1 InternalIP=10.0.0.5 ExternalIP=10.0.0.5")
}

func TestTheKubeletsNodeIPWinsOverAFloatingAddress(t *testing.T) {
	r := newRig(t)
	node := nodeOf(add(r.Server, 5, "w1", func(vm *vcsim.VM) { vm.NICs[0].IPs = []string{"10.0.0.100", "10.0.0.5"} }))
	node.Annotations = map[string]string{cloudproviderapi.AnnotationAlphaProvidedIPAddr: "10.0.0.5"}
	narrowed, err := nodehelpers.GetNodeAddressesFromNodeIP("10.0.0.5", r.Metadata(node).NodeAddresses)
	r.Must(err)
	r.Equal("addresses", describe(narrowed), "InternalIP=10.0.0.5 ExternalIP=10.0.0.5 Hostname=w1")
}

func TestAddressRules(t *testing.T) {
	subnets := func(list string) (s Subnets) {
		if err := s.UnmarshalText([]byte(list)); err != nil {
			t.Fatal(err)
		}
		return s
	}
	guest := entity{hostName: "W1", nics: []nic{
		{"Front", []string{"junk", "0.0.0.0", "127.0.0.1", "169.254.1.1", "fe80::1", "10.1.0.1", "10.1.0.2", "2001:db8::1"}},
		{"Back", []string{"10.2.0.1"}},
	}}
	for name, c := range map[string]struct {
		nodes             Nodes
		families, kubelet string
		want, wantErr     string
	}{
		"local addresses are skipped": {want: "InternalIP=10.1.0.1 ExternalIP=10.1.0.1"},
		"families keep their order": {families: "IPv6,ipv4",
			want: "InternalIP=2001:db8::1 ExternalIP=2001:db8::1 InternalIP=10.1.0.1 ExternalIP=10.1.0.1"},
		"the earliest subnet wins, and the other side stays absent": {
			nodes: Nodes{InternalSubnets: subnets("192.0.2.0/24,10.2.0.0/16,10.1.0.0/16")}, want: "InternalIP=10.2.0.1"},
		"a subnet beats a network": {
			nodes: Nodes{ExternalSubnets: subnets("10.1.0.2/32"), ExternalNetwork: "Back"}, want: "ExternalIP=10.1.0.2"},
		"networks ignore case": {
			nodes: Nodes{InternalNetwork: "BACK", ExternalNetwork: "front"}, want: "InternalIP=10.2.0.1 ExternalIP=10.1.0.1"},
		"one unknown network falls back": {nodes: Nodes{InternalNetwork: "x"}, want: "InternalIP=10.1.0.1 ExternalIP=10.1.0.1"},
		"two unknown networks fail":      {nodes: Nodes{InternalNetwork: "x", ExternalNetwork: "y"}, wantErr: `neither network "x" nor "y"`},
		"each side has its own exclusions": {
			nodes: Nodes{ExcludedInternalSubnets: subnets("10.1.0.0/16"), ExcludedExternalSubnets: subnets("10.1.0.1/32")},
			want:  "InternalIP=10.2.0.1 ExternalIP=10.1.0.2"},
		"a family with no address fails": {families: "ipv4,ipv6",
			nodes: Nodes{ExcludedInternalSubnets: subnets("::/0"), ExcludedExternalSubnets: subnets("::/0")}, wantErr: "no usable ipv6"},
		"a node IP that the rules find changes nothing": {kubelet: "10.1.0.2",
			nodes: Nodes{InternalSubnets: subnets("10.1.0.2/32"), ExternalNetwork: "Front"}, want: "InternalIP=10.1.0.2 ExternalIP=10.1.0.1"},
		"a node IP that the guest lacks is not invented": {kubelet: "10.9.9.9", want: "InternalIP=10.1.0.1 ExternalIP=10.1.0.1"},
	} {
		t.Run(name, func(t *testing.T) {
			addresses, err := c.nodes.addressesOf(&guest, firstList([]string{c.families}, []string{ipv4}), parseIPs([]string{c.kubelet}))
			if c.wantErr != "" {
				simtest.Fails(t, err, c.wantErr)
			} else if got := describe(addresses); err != nil || got != "Hostname=W1 "+c.want {
				t.Errorf("got %s, %v; want %s", got, err, c.want)
			}
		})
	}
}

func TestStaticAddressesComeFirstInDeclaredOrder(t *testing.T) {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	const network = "{ethernets: {z: {addresses: [10.9.9.9/8, 10.0.0.3/24]}, a: {addresses: [10.0.0.2/24]}}}"
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	if _, err := w.Write([]byte(network)); err != nil || w.Close() != nil {
		t.Fatal("cannot zip")
	}
	for _, c := range []struct{ metadata, encoding, want string }{
		{"network: " + network, "base64", "10.0.0.3"},
		{"network.encoding: b64\nnetwork: " + encode(network), "base64", "10.0.0.3"},
		{"network.encoding: gzip+base64\nnetwork: " + encode(zipped.String()), "base64", "10.0.0.3"},
		{"network: " + network, "b64", "10.0.0.1"},
		{"local-hostname: w1", "base64", "10.0.0.1"},
		{"network: *hunter2", "base64", "guestinfo.metadata: not cloud-init metadata"},
		{"network.encoding: gz+b64\nnetwork: " + encode(network), "base64", "guestinfo.metadata: not cloud-init metadata"},
	} {
		guest := entity{hostName: "w1", metadata: encode(c.metadata), metadataEncoding: c.encoding, nics: []nic{{ips: []string{"10.0.0.1", "10.0.0.2", "10.0.0.3"}}}}
		var got string
		if addresses, err := (Nodes{}).addressesOf(&guest, []string{ipv4}, nil); err != nil {
			got = err.Error()
		} else {
			got = addresses[1].Address
		}
		if !strings.HasPrefix(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("with %q in %s: got %s, want %s", c.metadata, c.encoding, got, c.want)
		}
	}
}
