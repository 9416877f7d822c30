package azure

import (
	"errors"
	"strings"

	"github.com/cloudkeel/cloudkeel/providers/config"
)

// configFile is Config with the keys of upstream's that have no place in it.
type configFile struct {
	Config
	refusedKeys
	idleKeys
}

// refusedKeys would change cloud resources in ways that are not built.
type refusedKeys struct {
	CloudConfigType                            string
	MultipleStandardLoadBalancerConfigurations []struct{ Name string }
	IdentitySystem                             string
	ExtendedLocationName, ExtendedLocationType string
	NetworkResourceSubscriptionID              string
	NetworkResourceTenantID                    string
	AuxiliaryTokenProvider                     map[string]string
	AADMSIDataPlaneIdentityPath                string
	EnableMigrateToIPBasedBackendPoolAPI       bool
	EnableIPTagMutationForExistingPublicIP     bool
	ServiceGatewayEnabled                      bool
}

// idleKeys tune upstream's caches and timers, or matter only to something that
// is refused.
type idleKeys struct {
	DisableAPICallCache, ListVmssVirtualMachinesWithoutInstanceView bool

	VMCacheTTLInSeconds, VmssCacheTTLInSeconds, VmssVirtualMachinesCacheTTLInSeconds int
	VmssFlexCacheTTLInSeconds, VmssFlexVMCacheTTLInSeconds                           int
	AvailabilitySetsCacheTTLInSeconds, NonVmssUniformNodesCacheTTLInSeconds          int
	LoadBalancerCacheTTLInSeconds, NsgCacheTTLInSeconds, PublicIPCacheTTLInSeconds   int
	RouteTableCacheTTLInSeconds, PlsCacheTTLInSeconds                                int
	RouteUpdateIntervalInSeconds, RouteUpdateWaitingInSeconds                        int
	LoadBalancerBackendPoolUpdateIntervalInSeconds, MaximumLoadBalancerRuleCount     int
	PrimaryAvailabilitySetName, PrimaryScaleSetName, PrivateLinkServiceResourceGroup string

	AvailabilitySetRateLimit, ContainerServiceRateLimit, DeploymentRateLimit             RateLimit
	IPGroupRateLimit, NatGatewayRateLimit, PrivateDNSRateLimit, PrivateEndpointRateLimit RateLimit
	PrivateLinkServiceRateLimit, ServiceGatewayRateLimit, SnapshotRateLimit              RateLimit
	VirtualNetworkRateLimit                                                              RateLimit
}

func decodeConfig(file config.File) (_ Config, warnings []string, err error) {
	var decoded configFile
	warnings, err = decoderOf(file)(&decoded)
	return decoded.Config, warnings, err
}

func decoderOf(file config.File) func(into any) (warnings []string, err error) {
	if strings.HasPrefix(strings.TrimSpace(file.Text), "{") {
		return file.DecodeJSON
	}
	return file.DecodeYAML
}

// Validate implements config.Validator.
func (f configFile) Validate() error {
	errs := []error{f.Config.Validate()}
	refuse := func(set bool, key, what string) {
		if set {
			errs = append(errs, config.Invalid(key, "not supported: "+what))
		}
	}
	differs := func(value string, harmless ...string) bool { return value != "" && !containsFold(harmless, value) }
	const edgeZones, splitTenant = "edge zones", "network resources in another subscription or tenant"

	refuse(differs(f.CloudConfigType, "file", "merge"), "cloudConfigType", "reading the config from a Secret; mount it as a file")
	refuse(len(f.MultipleStandardLoadBalancerConfigurations) > 0, "multipleStandardLoadBalancerConfigurations", "multiple standard load balancers")
	refuse(differs(f.IdentitySystem, "azure_ad"), "identitySystem", "Azure Stack's identity systems")
	refuse(f.ExtendedLocationName != "", "extendedLocationName", edgeZones)
	refuse(f.ExtendedLocationType != "", "extendedLocationType", edgeZones)
	refuse(differs(f.NetworkResourceSubscriptionID, f.SubscriptionID), "networkResourceSubscriptionID", splitTenant)
	refuse(differs(f.NetworkResourceTenantID, f.TenantID), "networkResourceTenantID", splitTenant)
	refuse(len(f.AuxiliaryTokenProvider) > 0, "auxiliaryTokenProvider", splitTenant)
	refuse(f.AADMSIDataPlaneIdentityPath != "", "aadMSIDataPlaneIdentityPath", "identity files; use a managed or workload identity")
	refuse(f.EnableMigrateToIPBasedBackendPoolAPI, "enableMigrateToIPBasedBackendPoolAPI", "the pool migration API; remove the key once the pools hold IPs")
	refuse(f.EnableIPTagMutationForExistingPublicIP, "enableIPTagMutationForExistingPublicIP", "changing IP tags in place")
	refuse(f.ServiceGatewayEnabled, "serviceGatewayEnabled", "the service gateway")
	return errors.Join(errs...)
}
