package azure

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/providers/config"
)

// Config is upstream's azure.json. docs/providers/azure.md explains each key.
// A zero field has its default.
type Config struct {
	Cloud                   string `config:"cloud"`
	ResourceManagerEndpoint string `config:"resourceManagerEndpoint"`
	DisableAzureStackCloud  bool   `config:"disableAzureStackCloud"`
	SubscriptionID          string `config:"subscriptionId"`
	ResourceGroup           string `config:"resourceGroup"`
	Location                string `config:"location"`
	UserAgent               string `config:"userAgent"`

	TenantID                              string `config:"tenantId"`
	AADClientID                           string `config:"aadClientId"`
	AADClientSecret                       string `config:"aadClientSecret"`
	AADClientCertPath                     string `config:"aadClientCertPath"`
	AADClientCertPassword                 string `config:"aadClientCertPassword"`
	UseManagedIdentityExtension           bool   `config:"useManagedIdentityExtension"`
	UserAssignedIdentityID                string `config:"userAssignedIdentityID"`
	UseFederatedWorkloadIdentityExtension bool   `config:"useFederatedWorkloadIdentityExtension"`
	AADFederatedTokenFile                 string `config:"aadFederatedTokenFile"`

	VMType                                   string `config:"vmType"`
	DisableAvailabilitySetNodes              bool   `config:"disableAvailabilitySetNodes"`
	EnableVmssFlexNodes                      bool   `config:"enableVmssFlexNodes"`
	UseInstanceMetadata                      bool   `config:"useInstanceMetadata"`
	InstanceMetadataEndpoint                 string `config:"instanceMetadataEndpoint"`
	NodeInstanceNotFoundGracePeriodInSeconds uint32 `config:"nodeInstanceNotFoundGracePeriodInSeconds"`

	VnetName                   string `config:"vnetName"`
	VnetResourceGroup          string `config:"vnetResourceGroup"`
	SubnetName                 string `config:"subnetName"`
	SecurityGroupName          string `config:"securityGroupName"`
	SecurityGroupResourceGroup string `config:"securityGroupResourceGroup"`
	RouteTableName             string `config:"routeTableName"`
	RouteTableResourceGroup    string `config:"routeTableResourceGroup"`

	LoadBalancerSKU                                 string `config:"loadBalancerSku"`
	LoadBalancerName                                string `config:"loadBalancerName"`
	LoadBalancerResourceGroup                       string `config:"loadBalancerResourceGroup"`
	LoadBalancerBackendPoolConfigurationType        string `config:"loadBalancerBackendPoolConfigurationType"`
	PreConfiguredBackendPoolLoadBalancerTypes       string `config:"preConfiguredBackendPoolLoadBalancerTypes"`
	ExcludeMasterFromStandardLB                     *bool  `config:"excludeMasterFromStandardLB"`
	DisableOutboundSNAT                             bool   `config:"disableOutboundSNAT"`
	PutVMSSVMBatchSize                              uint16 `config:"putVMSSVMBatchSize"`
	ClusterServiceLoadBalancerHealthProbeMode       string `config:"clusterServiceLoadBalancerHealthProbeMode"`
	ClusterServiceSharedLoadBalancerHealthProbePort uint16 `config:"clusterServiceSharedLoadBalancerHealthProbePort"`
	ClusterServiceSharedLoadBalancerHealthProbePath string `config:"clusterServiceSharedLoadBalancerHealthProbePath"`

	Tags       string            `config:"tags"`
	TagsMap    map[string]string `config:"tagsMap"`
	SystemTags string            `config:"systemTags"`

	CloudProviderBackoff         bool    `config:"cloudProviderBackoff"`
	CloudProviderBackoffRetries  uint16  `config:"cloudProviderBackoffRetries"`
	CloudProviderBackoffDuration uint32  `config:"cloudProviderBackoffDuration"`
	CloudProviderBackoffExponent float64 `config:"cloudProviderBackoffExponent"`
	CloudProviderBackoffJitter   float64 `config:"cloudProviderBackoffJitter"`
	EnableMinimumRetryAfter      bool    `config:"enableMinimumRetryAfter"`

	RateLimit
	DiskRateLimit                   *RateLimit `config:"diskRateLimit"`
	InterfaceRateLimit              *RateLimit `config:"interfaceRateLimit"`
	LoadBalancerRateLimit           *RateLimit `config:"loadBalancerRateLimit"`
	PublicIPAddressRateLimit        *RateLimit `config:"publicIPAddressRateLimit"`
	RouteTableRateLimit             *RateLimit `config:"routeTableRateLimit"`
	SecurityGroupRateLimit          *RateLimit `config:"securityGroupRateLimit"`
	StorageAccountRateLimit         *RateLimit `config:"storageAccountRateLimit"`
	SubnetsRateLimit                *RateLimit `config:"subnetsRateLimit"`
	VirtualMachineRateLimit         *RateLimit `config:"virtualMachineRateLimit"`
	VirtualMachineScaleSetRateLimit *RateLimit `config:"virtualMachineScaleSetRateLimit"`
}

// RateLimit sizes two token buckets, for reads and writes, for each kind of
// resource.
type RateLimit struct {
	CloudProviderRateLimit            bool    `config:"cloudProviderRateLimit"`
	CloudProviderRateLimitQPS         float64 `config:"cloudProviderRateLimitQPS"`
	CloudProviderRateLimitBucket      uint32  `config:"cloudProviderRateLimitBucket"`
	CloudProviderRateLimitQPSWrite    float64 `config:"cloudProviderRateLimitQPSWrite"`
	CloudProviderRateLimitBucketWrite uint32  `config:"cloudProviderRateLimitBucketWrite"`
}

const (
	vmTypeStandard = "standard"
	poolTypeIP     = "nodeIP"
	probeModeShare = "shared"
)

// Validate reports every wrong or unsupported key.
func (c Config) Validate() error {
	var errs []error
	check := func(ok bool, key, problem string) {
		if !ok {
			errs = append(errs, config.Invalid(key, problem))
		}
	}
	oneOf := func(key, value string, choices ...string) {
		check(value == "" || containsFold(choices, value), key, "want one of: "+strings.Join(choices, ", "))
	}
	check(c.SubscriptionID != "", "subscriptionId", "missing; name the cluster's subscription")
	check(c.ResourceGroup != "", "resourceGroup", "missing; name the resource group of the cluster's machines")
	check(c.Location != "", "location", "missing; name the cluster's region, such as eastus")

	_, known := knownClouds[strings.ToLower(c.Cloud)]
	stack := strings.EqualFold(c.Cloud, stackCloud)
	check(known || stack || c.ResourceManagerEndpoint != "", "cloud",
		"want AzurePublicCloud, AzureChinaCloud or AzureUSGovernment, or else set resourceManagerEndpoint")
	check(!stack || c.DisableAzureStackCloud, "cloud",
		"Azure Stack is not supported; for a custom cloud with Azure's own API versions, set disableAzureStackCloud")
	check(c.ResourceManagerEndpoint == "" || safeForTokens(c.ResourceManagerEndpoint), "resourceManagerEndpoint",
		"want an https URL; http is for loopback only")
	metadata, err := url.Parse(c.InstanceMetadataEndpoint)
	check(c.InstanceMetadataEndpoint == "" || err == nil && metadata.Host != "", "instanceMetadataEndpoint", "want a URL")

	oneOf("vmType", c.VMType, "vmss", vmTypeStandard, "vmssflex")
	check(!c.DisableAvailabilitySetNodes || c.VMType == "" || strings.EqualFold(c.VMType, "vmss"), "disableAvailabilitySetNodes", "it needs vmType vmss")
	check(c.LoadBalancerSKU == "" || strings.EqualFold(c.LoadBalancerSKU, "standard"), "loadBalancerSku",
		"only standard is supported; upgrade a Basic load balancer first")
	oneOf("loadBalancerBackendPoolConfigurationType", c.LoadBalancerBackendPoolConfigurationType, "nodeIPConfiguration", poolTypeIP)
	oneOf("preConfiguredBackendPoolLoadBalancerTypes", c.PreConfiguredBackendPoolLoadBalancerTypes, "internal", "external", "all")
	oneOf("clusterServiceLoadBalancerHealthProbeMode", c.ClusterServiceLoadBalancerHealthProbeMode, "servicenodeport", probeModeShare)

	check(c.CloudProviderBackoffExponent == 0 || c.CloudProviderBackoffExponent >= 1, "cloudProviderBackoffExponent", "want 1 or more")
	check(c.CloudProviderBackoffJitter >= 0, "cloudProviderBackoffJitter", "want 0 or more")
	checkRates := func(section string, limit RateLimit) {
		check(limit.CloudProviderRateLimitQPS >= 0, section+"cloudProviderRateLimitQPS", "want 0 or more")
		check(limit.CloudProviderRateLimitQPSWrite >= 0, section+"cloudProviderRateLimitQPSWrite", "want 0 or more")
	}
	checkRates("", c.RateLimit)
	for _, own := range c.ownRateLimits() {
		checkRates(own.key+".", opt.Val(own.limit))
	}
	return errors.Join(errs...)
}

func (c Config) withDefaults() Config {
	c.ResourceGroup = strings.ToLower(c.ResourceGroup)
	for _, group := range []*string{&c.VnetResourceGroup, &c.SecurityGroupResourceGroup, &c.RouteTableResourceGroup, &c.LoadBalancerResourceGroup} {
		*group = cmp.Or(*group, c.ResourceGroup)
	}
	c.InstanceMetadataEndpoint = cmp.Or(c.InstanceMetadataEndpoint, defaultMetadataEndpoint)
	c.ExcludeMasterFromStandardLB = cmp.Or(c.ExcludeMasterFromStandardLB, new(true))
	c.PutVMSSVMBatchSize = cmp.Or(c.PutVMSSVMBatchSize, 1)
	c.ClusterServiceSharedLoadBalancerHealthProbePort = cmp.Or(c.ClusterServiceSharedLoadBalancerHealthProbePort, 10256)
	c.ClusterServiceSharedLoadBalancerHealthProbePath = cmp.Or(c.ClusterServiceSharedLoadBalancerHealthProbePath, "/healthz")
	c.CloudProviderBackoffRetries = cmp.Or(c.CloudProviderBackoffRetries, 6)
	c.CloudProviderBackoffDuration = cmp.Or(c.CloudProviderBackoffDuration, 5)
	c.CloudProviderBackoffExponent = cmp.Or(c.CloudProviderBackoffExponent, 1.5)
	c.CloudProviderBackoffJitter = cmp.Or(c.CloudProviderBackoffJitter, 1)
	return c
}

func (c Config) hasScaleSets() bool { return !strings.EqualFold(c.VMType, vmTypeStandard) }
func (c Config) hasVMs() bool       { return !c.DisableAvailabilitySetNodes || c.EnableVmssFlexNodes }

func (c Config) poolsHoldIPs() bool {
	return strings.EqualFold(c.LoadBalancerBackendPoolConfigurationType, poolTypeIP)
}

// preconfigured reports whether the user fills a load balancer's pools.
func (c Config) preconfigured(internal bool) bool {
	kind := "external"
	if internal {
		kind = "internal"
	}
	return containsFold([]string{kind, "all"}, c.PreConfiguredBackendPoolLoadBalancerTypes)
}

func containsFold(list []string, item string) bool {
	return slices.ContainsFunc(list, func(other string) bool { return strings.EqualFold(other, item) })
}
