package openstack

import (
	"cmp"
	"errors"
	"regexp"
	"time"

	"github.com/cloudkeel/cloudkeel/providers/config"
)

// Config mirrors cloud.conf. A field left zero has the key's default, so only
// Global needs filling in.
type Config struct {
	Global            Global
	Networking        Networking
	LoadBalancer      LoadBalancer
	LoadBalancerClass map[string]Placement
	Route             Route
	Metadata          Metadata
	BlockStorage      BlockStorage
}

// Global is the [Global] section. Of the credentials, an application
// credential is used if there is one, then a password, then a token.
type Global struct {
	AuthURL string `config:"auth-url"`
	Region  string `config:"region"`
	// EndpointType is public (the default), internal or admin.
	EndpointType string `config:"os-endpoint-type"`

	Username string `config:"username"`
	UserID   string `config:"user-id"`
	Password string `config:"password"`
	Token    string `config:"token"`

	TenantID   string `config:"tenant-id"`
	TenantName string `config:"tenant-name"`
	// DomainID or DomainName stands in for the user's and the tenant's domain.
	DomainID         string `config:"domain-id"`
	DomainName       string `config:"domain-name"`
	TenantDomainID   string `config:"tenant-domain-id"`
	TenantDomainName string `config:"tenant-domain-name"`
	UserDomainID     string `config:"user-domain-id"`
	UserDomainName   string `config:"user-domain-name"`

	// TrustID takes the place of the tenant. With it, TrusteeID and
	// TrusteePassword override UserID and Password.
	TrustID         string `config:"trust-id"`
	TrusteeID       string `config:"trustee-id"`
	TrusteePassword string `config:"trustee-password"`

	ApplicationCredentialID     string `config:"application-credential-id"`
	ApplicationCredentialName   string `config:"application-credential-name"`
	ApplicationCredentialSecret string `config:"application-credential-secret"`

	// UseClouds fills empty keys from the entry Cloud of a clouds.yaml.
	UseClouds  bool   `config:"use-clouds"`
	CloudsFile string `config:"clouds-file"`
	Cloud      string `config:"cloud"`

	// CAFile, or else the PEM text in CAFileContents, replaces the system's roots.
	CAFile         string `config:"ca-file"`
	CAFileContents string `config:"cafilecontents"`
	CertFile       string `config:"cert-file"`
	KeyFile        string `config:"key-file"`
	// TLSInsecure turns certificate checks off if it is exactly "true".
	TLSInsecure string `config:"tls-insecure"`
}

// Networking is the [Networking] section, which shapes a Node's addresses.
type Networking struct {
	// PublicNetworkNames give ExternalIPs. If InternalNetworkNames is set, fixed
	// addresses on any network in neither list are left out.
	PublicNetworkNames   []string `config:"public-network-name"`
	InternalNetworkNames []string `config:"internal-network-name"`
	IPv6SupportDisabled  bool     `config:"ipv6-support-disabled"`
	// AddressSortOrder lists CIDRs whose addresses come first.
	AddressSortOrder string `config:"address-sort-order"`
}

// Placement says where a load balancer's addresses come from. It is part of
// [LoadBalancer], and the whole of a [LoadBalancerClass "name"].
type Placement struct {
	SubnetID          string `config:"subnet-id"`
	NetworkID         string `config:"network-id"`
	MemberSubnetID    string `config:"member-subnet-id"`
	FloatingNetworkID string `config:"floating-network-id"`
	// FloatingSubnetID, or else a name pattern and tags, choose the subnet of a
	// new floating IP.
	FloatingSubnetID   string `config:"floating-subnet-id"`
	FloatingSubnet     string `config:"floating-subnet"`
	FloatingSubnetTags string `config:"floating-subnet-tags"`
}

// LoadBalancer is the [LoadBalancer] section.
type LoadBalancer struct {
	Placement
	// Enabled defaults to true.
	Enabled *bool `config:"enabled"`
	// Version can only be v2.
	Version string `config:"lb-version"`
	// Provider defaults to amphora.
	Provider string `config:"lb-provider"`
	// Method defaults to ROUND_ROBIN, and with OVN to SOURCE_IP_PORT.
	Method string `config:"lb-method"`
	// Internal makes every Service internal.
	Internal bool `config:"internal-lb"`
	// CascadeDelete defaults to true.
	CascadeDelete *bool `config:"cascade-delete"`
	// MaxShared is how many Services may use one load balancer. It defaults to 2.
	MaxShared            *int   `config:"max-shared-lb"`
	ManageSecurityGroups bool   `config:"manage-security-groups"`
	NodeSelector         string `config:"node-selector"`
	FlavorID             string `config:"flavor-id"`
	AvailabilityZone     string `config:"availability-zone"`
	// SerialCalls changes one member with each call.
	SerialCalls bool `config:"provider-requires-serial-api-calls"`

	// The monitors' defaults are a delay of 5s, a timeout of 3s, 1 pass to be up
	// and 3 failures to be down.
	CreateMonitor         bool          `config:"create-monitor"`
	MonitorDelay          time.Duration `config:"monitor-delay"`
	MonitorTimeout        time.Duration `config:"monitor-timeout"`
	MonitorMaxRetries     int32         `config:"monitor-max-retries"`
	MonitorMaxRetriesDown int32         `config:"monitor-max-retries-down"`

	// EnableIngressHostname publishes a PROXY protocol Service as
	// <address>.<IngressHostnameSuffix>. The suffix defaults to nip.io.
	EnableIngressHostname bool   `config:"enable-ingress-hostname"`
	IngressHostnameSuffix string `config:"ingress-hostname-suffix"`
	// DefaultTLSContainerRef makes every listener terminate TLS. It is looked up
	// first if ContainerStore is barbican, the default, and not if it is external.
	DefaultTLSContainerRef string `config:"default-tls-container-ref"`
	ContainerStore         string `config:"container-store"`
}

// Route is the [Route] section.
type Route struct {
	// RouterID holds the pod routes. Without it, routes are off.
	RouterID string `config:"router-id"`
}

// Metadata is the [Metadata] section.
type Metadata struct {
	// SearchOrder defaults to "configDrive,metadataService".
	SearchOrder string `config:"search-order"`
	// RequestTimeout bounds every request, with its retries. It defaults to 60s.
	RequestTimeout time.Duration `config:"request-timeout"`
	// URL is the metadata service's. It defaults to http://169.254.169.254.
	URL string `config:"url"`
	// ConfigDrive is the drive's mount point or device. The default is the device
	// labelled config-2.
	ConfigDrive string `config:"config-drive"`
}

// BlockStorage is the [BlockStorage] section.
type BlockStorage struct {
	// NodeVolumeAttachLimit defaults to 256, which is also its most.
	NodeVolumeAttachLimit int `config:"node-volume-attach-limit"`
	// RescanOnResize has no effect: a disk that has grown is always rescanned.
	RescanOnResize bool `config:"rescan-on-resize"`
	// IgnoreVolumeAZ offers a new volume to all the zones that its claim allows,
	// whatever Cinder calls its zone.
	IgnoreVolumeAZ bool `config:"ignore-volume-az"`
	// IgnoreVolumeMicroversion sends Cinder none, so attached volumes cannot grow.
	IgnoreVolumeMicroversion bool `config:"ignore-volume-microversion"`
	// ClusterName goes into the metadata of new volumes. It defaults to kubernetes.
	ClusterName string `config:"cluster-name"`
}

const (
	ovnProvider   = "ovn"
	barbicanStore = "barbican"
)

func (lb LoadBalancer) withDefaults() LoadBalancer {
	lb.Enabled = cmp.Or(lb.Enabled, new(true))
	lb.Provider = cmp.Or(lb.Provider, "amphora")
	if lb.Provider == ovnProvider {
		lb.Method = cmp.Or(lb.Method, "SOURCE_IP_PORT")
	}
	lb.Method = cmp.Or(lb.Method, "ROUND_ROBIN")
	lb.CascadeDelete = cmp.Or(lb.CascadeDelete, new(true))
	lb.MaxShared = cmp.Or(lb.MaxShared, new(2))
	lb.MonitorDelay = cmp.Or(lb.MonitorDelay, 5*time.Second)
	lb.MonitorTimeout = cmp.Or(lb.MonitorTimeout, 3*time.Second)
	lb.MonitorMaxRetries = cmp.Or(lb.MonitorMaxRetries, 1)
	lb.MonitorMaxRetriesDown = cmp.Or(lb.MonitorMaxRetriesDown, 3)
	lb.IngressHostnameSuffix = cmp.Or(lb.IngressHostnameSuffix, "nip.io")
	lb.ContainerStore = cmp.Or(lb.ContainerStore, barbicanStore)
	return lb
}

func (m Metadata) timeout() time.Duration { return cmp.Or(m.RequestTimeout, time.Minute) }

// configFile adds upstream's further clouds, which are not served.
type configFile struct {
	Config
	NamedGlobal map[string]Global
}

// namedGlobal matches the start of [Global "name"]. The decoder cannot give one
// section both a plain and a named form.
var namedGlobal = regexp.MustCompile(`(?im)^([ \t]*\[[ \t]*)global([ \t]*")`)

func decode(file config.File) (Config, []string, error) {
	if file == (config.File{}) {
		return Config{}, nil, errors.New("a cloud config is required; pass --cloud-config")
	}
	var f configFile
	warnings, err := decodeInto(file, &f)
	return f.Config, warnings, err
}

func decodeInto[T configFile | nodeFile](file config.File, target *T) (warnings []string, err error) {
	file.Text = namedGlobal.ReplaceAllString(file.Text, "${1}NamedGlobal${2}")
	return file.DecodeINI(target)
}
