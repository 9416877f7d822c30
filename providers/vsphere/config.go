package vsphere

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cloudkeel/cloudkeel/internal/commas"
)

const (
	defaultPort             = 443
	defaultAttempts         = 3
	defaultSecretsDirectory = "/etc/cloud/secrets"

	ipv4 = "ipv4"
	ipv6 = "ipv6"
)

// Config is the provider's configuration. The tags give the INI keys.
type Config struct {
	// Global fills the empty fields of VCenters. Its Server, if set, is a
	// vCenter too.
	Global VCenter
	// SecretsDirectory holds a Secret's keys as files. If it exists, it stands
	// in place of Global's Secret. The default is /etc/cloud/secrets.
	SecretsDirectory string
	// VCenters is by an ID of the user's choice.
	VCenters map[string]VCenter
	Labels   Labels
	Nodes    Nodes
}

// VCenter says how to reach one vCenter.
type VCenter struct {
	// Server is a host name or IP address. The default is the vCenter's ID.
	Server string `config:"server"`
	Port   Port   `config:"port"`
	// User and Password may be a PEM certificate and its key.
	User     string `config:"user"`
	Password string `config:"password"`
	// SecretName and SecretNamespace count only as a pair.
	SecretName      string `config:"secret-name"`
	SecretNamespace string `config:"secret-namespace"`

	Insecure bool `config:"insecure-flag"`
	// CAFile replaces the system's roots. Several paths are joined as in PATH.
	CAFile string `config:"ca-file"`
	// Thumbprint, in SHA-1 or SHA-256, admits a certificate whose authority is
	// unknown or whose name is wrong.
	Thumbprint string `config:"thumbprint"`
	// Attempts is how often a call is tried on a temporary network error.
	Attempts uint16 `config:"soap-roundtrip-count"`

	// Datacenters holds names, inventory paths or references. None means all.
	Datacenters []string `config:"datacenters"`
	// IPFamilies holds "ipv4", "ipv6" or both, the preferred one first.
	IPFamilies []string `config:"ip-family"`
}

// Labels says where zones come from.
type Labels struct {
	// Zone and Region name tag categories. They count only as a pair.
	Zone   string `config:"zone"`
	Region string `config:"region"`
	// ClusterAsZone makes the name of a VM's compute cluster its zone.
	ClusterAsZone bool `config:"cluster-as-zone"`
}

// Nodes says which of a guest's addresses its Node gets, and what else.
type Nodes struct {
	InternalSubnets         Subnets `config:"internal-network-subnet-cidr"`
	ExternalSubnets         Subnets `config:"external-network-subnet-cidr"`
	ExcludedInternalSubnets Subnets `config:"exclude-internal-network-subnet-cidr"`
	ExcludedExternalSubnets Subnets `config:"exclude-external-network-subnet-cidr"`
	// InternalNetwork and ExternalNetwork name port groups.
	InternalNetwork string `config:"internal-vm-network-name"`
	ExternalNetwork string `config:"external-vm-network-name"`

	// Labels are added to every new Node.
	Labels NodeLabels `config:"labels"`
	// SkipDeletion makes a missing VM an error, so that no Node is deleted.
	SkipDeletion bool `config:"skip-deletion"`
	// SerialFile is where a CSI node reads its VM's serial number. The default is
	// /sys/class/dmi/id/product_serial.
	SerialFile string `config:"serial-file"`
}

// Port is a TCP port. Zero stands for the default.
type Port uint16

// UnmarshalText reads a number, or nothing.
func (p *Port) UnmarshalText(text []byte) error {
	number, err := strconv.ParseUint(cmp.Or(string(text), "0"), 10, 16)
	if err != nil {
		return errors.New("want a port number, such as 443")
	}
	*p = Port(number)
	return nil
}

// Subnets is a list of subnets, the preferred one first.
type Subnets []netip.Prefix

// UnmarshalText reads a comma-separated list.
func (s *Subnets) UnmarshalText(text []byte) error {
	*s = nil
	for _, item := range commas.Split(string(text)) {
		subnet, err := netip.ParsePrefix(item)
		if err != nil {
			return errors.New("want comma-separated subnets, such as 192.0.2.0/24,2001:db8::/64")
		}
		*s = append(*s, subnet)
	}
	return nil
}

// NodeLabels is a set of Kubernetes labels.
type NodeLabels map[string]string

// UnmarshalText reads comma-separated key=value pairs.
func (l *NodeLabels) UnmarshalText(text []byte) error {
	*l = NodeLabels{}
	for _, item := range commas.Split(string(text)) {
		key, value, ok := strings.Cut(item, "=")
		if !ok {
			return errors.New("want comma-separated key=value pairs")
		}
		(*l)[key] = value
	}
	return nil
}

func (l NodeLabels) valid() bool {
	for key, value := range l {
		if len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) > 0 {
			return false
		}
	}
	return true
}

func (l Labels) fromTags() bool { return l.Zone != "" && l.Region != "" }

// resolved returns every vCenter by ID, with what it inherits.
func (c Config) resolved() map[string]VCenter {
	all := map[string]VCenter{}
	if c.Global.Server != "" {
		all[c.Global.Server] = VCenter{Server: c.Global.Server}.inheriting(c.Global)
	}
	for id, v := range c.VCenters {
		v.Server = cmp.Or(v.Server, id)
		all[id] = v.inheriting(c.Global)
	}
	return all
}

// existingSecretsDirectory returns "" if there is none.
func (c Config) existingSecretsDirectory() string {
	directory := cmp.Or(c.SecretsDirectory, defaultSecretsDirectory)
	if _, err := os.Stat(directory); errors.Is(err, os.ErrNotExist) {
		return ""
	}
	return directory
}

func (v VCenter) inheriting(global VCenter) VCenter {
	if !v.hasSecret() {
		v.User, v.Password = cmp.Or(v.User, global.User), cmp.Or(v.Password, global.Password)
	}
	v.Port = cmp.Or(v.Port, global.Port, defaultPort)
	v.Insecure = v.Insecure || global.Insecure
	v.CAFile = cmp.Or(v.CAFile, global.CAFile)
	v.Thumbprint = cmp.Or(v.Thumbprint, global.Thumbprint)
	v.Attempts = cmp.Or(v.Attempts, global.Attempts, defaultAttempts)
	v.Datacenters = firstList(v.Datacenters, global.Datacenters)
	v.IPFamilies = firstList(v.IPFamilies, global.IPFamilies, []string{ipv4})
	return v
}

func (v VCenter) hasSecret() bool { return v.SecretName != "" && v.SecretNamespace != "" }

func (v VCenter) host() string { return strings.Trim(v.Server, "[]") }

func (v VCenter) address() string { return net.JoinHostPort(v.host(), strconv.Itoa(int(v.Port))) }

// firstList returns the items of the first list that has any.
func firstList(lists ...[]string) []string {
	for _, list := range lists {
		if items := commas.Split(list...); len(items) > 0 {
			return items
		}
	}
	return nil
}
