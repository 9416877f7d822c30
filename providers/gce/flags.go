package gce

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	gkeOnly        = "it is for GKE's own control plane, and is not supported; remove it"
	noDenyFirewall = "deny firewalls are not supported; have upstream's manager remove them with " +
		"--enable-l4-deny-firewall=false --enable-l4-deny-firewall-rollback-cleanup, then drop both flags"
	noLegacyClasses = "the load-balancer classes " + legacyExternalClass + " and " + legacyInternalClass +
		" are not supported; use Services with no loadBalancerClass"
)

func refusedFlags() []providers.Refusal {
	return []providers.Refusal{
		{Name: "enable-rbs-default-l4-netlb", Reason: gkeOnly},
		{Name: "enable-l4-ilb-fine-grained-lock", Reason: gkeOnly},
		{Name: "enable-gke-tenant-controller", Reason: gkeOnly},
		{Name: "enable-multi-networking", Reason: gkeOnly},
		{Name: "enable-multi-subnet-cluster", Reason: gkeOnly},
		{Name: "enable-l4-deny-firewall", Reason: noDenyFirewall},
		{Name: "enable-l4-deny-firewall-rollback-cleanup", Reason: noDenyFirewall},
	}
}

func refusedControllers() []providers.Refusal {
	return []providers.Refusal{
		{Name: "gke-service-lb-controller", Reason: noLegacyClasses},
		{Name: "gke-service", Reason: noLegacyClasses},
		{Name: "gkenetworkparamset", Reason: gkeOnly},
		{Name: "gke-tenant-controller-manager", Reason: gkeOnly},
		{Name: "gke-tenant", Reason: gkeOnly},
	}
}

// addFlags adds upstream's flags. Each stands in place of a config key.
func addFlags(flags *pflag.FlagSet) func(driver.Driver) error {
	const multiProject, annotate, probes = "enable-multi-project", "enable-l4-lb-annotations", "cloud-provider-gce-lb-src-cidrs"
	var given Global
	flags.BoolVar(&given.MultiProject, multiProject, false, "Trust the project in a Node's provider ID.")
	flags.BoolVar(&given.AnnotateServices, annotate, false, "Annotate Services with the name of their target pool or backend service.")
	flags.StringSliceVar(&given.ProbeRanges, probes, nil, "The ranges that health checks come from, in place of Google's.")
	flags.StringSlice("cloud-provider-gce-l7lb-src-cidrs", nil, "Has no effect, here as in upstream's manager.")

	return func(d driver.Driver) error {
		cfg := &d.(*cloud).cfg
		if flags.Changed(multiProject) {
			cfg.MultiProject = given.MultiProject
		}
		if flags.Changed(annotate) {
			cfg.AnnotateServices = given.AnnotateServices
		}
		if !allIPv4Ranges(given.ProbeRanges) {
			return fmt.Errorf("--%s: %s", probes, wantIPv4Ranges)
		}
		if flags.Changed(probes) {
			cfg.ProbeRanges = given.ProbeRanges
		}
		return nil
	}
}
