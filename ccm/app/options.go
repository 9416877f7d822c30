package app

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	stockapp "k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/names"
	stockoptions "k8s.io/cloud-provider/options"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/cli/globalflag"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	controllermanager "k8s.io/controller-manager/app"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// options holds every flag: the framework's, the core's and the command's own.
type options struct {
	stock           *stockoptions.CloudControllerManagerOptions
	logs            *logs.Options
	core            providers.Settings
	podCIDRs        podCIDROptions
	shutdownTimeout time.Duration
	helpAll         bool
	version         string

	sections cliflag.NamedFlagSets
	// applyProviderFlags gives each provider's own flags to its driver.
	applyProviderFlags map[string]func(driver.Driver) error
}

func newOptions() (*options, error) {
	stock, err := stockoptions.NewCloudControllerManagerOptions()
	if err != nil {
		return nil, err
	}
	// The stock defaults initialise under seven Nodes a second.
	stock.NodeController.ConcurrentNodeSyncs = 16
	stock.NodeLifecycleController.ConcurrentNodeLifecycleSyncs = 16
	stock.ServiceController.ConcurrentServiceSyncs = 8
	stock.Generic.ClientConnection.QPS, stock.Generic.ClientConnection.Burst = 500, 1000

	core := providers.DefaultSettings()
	core.Drift = providers.DriftRepair
	return &options{stock: stock, logs: logs.NewOptions(), core: core}, nil
}

func controllerNames() []string {
	return append(stockapp.ControllerNames(stockapp.DefaultInitFuncConstructors), podCIDRController)
}

func controllerAliases() map[string]string {
	aliases := names.CCMControllerAliases()
	aliases[podCIDRControllerAlias] = podCIDRController
	return aliases
}

func providerNames() []string {
	var all []string
	for _, p := range providers.Registered() {
		all = append(all, p.Name)
	}
	return all
}

func (o *options) addFlags(cmd *cobra.Command) {
	o.sections = o.stock.Flags(controllerNames(), nil, controllerAliases(), nil, nil)

	own := o.sections.FlagSet("cloudkeel")
	o.core.AddFlags(own)
	own.DurationVar(&o.shutdownTimeout, "shutdown-timeout", 25*time.Second,
		"How long running cloud writes may take to end after SIGTERM. Keep it below the pod's grace period.")

	o.podCIDRs.addFlags(o.sections.FlagSet("node IPAM controller"))
	o.applyProviderFlags = map[string]func(driver.Driver) error{}
	for _, p := range providers.Registered() {
		if p.AddFlags != nil {
			o.applyProviderFlags[p.Name] = p.AddFlags(o.sections.FlagSet(providerSection(p.Name)))
		}
	}

	global := o.sections.FlagSet("global")
	global.BoolVar(&o.helpAll, "help-all", false, "List every flag.")
	global.StringVar(&o.version, "version", "", "Print the version.")
	global.Lookup("version").NoOptDefVal = "true"
	logsapi.AddFlags(o.logs, global)
	globalflag.AddGlobalFlags(global, cmd.Name(), logs.SkipLoggingConfigurationFlags())
	o.addFlagsTo(cmd)
}

// addFlagsTo gives the flags to the manager's command, or to another that takes them.
func (o *options) addFlagsTo(cmd *cobra.Command) {
	flags, checkArgs := cmd.Flags(), cmd.Args
	flags.SetNormalizeFunc(cliflag.WordSepNormalizeFunc)
	for _, section := range o.sections.FlagSets {
		flags.AddFlagSet(section)
	}
	// Known only so that they can be refused with a reason.
	for _, p := range providers.Registered() {
		for _, refused := range p.RefusedFlags {
			if flags.Lookup(refused.Name) == nil {
				flags.AddFlag(&pflag.Flag{Name: refused.Name, Value: new(refusedValue), NoOptDefVal: "true", Hidden: true})
			}
		}
	}
	// A refused flag takes no separate value, so its value shows up as an argument.
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if err := o.checkRefusedFlags(flags); err != nil {
			return err
		}
		return checkArgs(cmd, args)
	}
}

func providerSection(name string) string { return "provider " + name }

// checkProviderFlags refuses the flags of a provider that was not chosen.
func (o *options) checkProviderFlags() error {
	var errs []error
	for _, name := range providerNames() {
		if own := o.sections.FlagSets[providerSection(name)]; own != nil && name != o.providerName() {
			own.VisitAll(func(flag *pflag.Flag) {
				if flag.Changed {
					errs = append(errs, fmt.Errorf("--%s is a flag of provider %s, not of %s", flag.Name, name, o.providerName()))
				}
			})
		}
	}
	return errors.Join(errs...)
}

type refusedValue string

func (v *refusedValue) Set(value string) error { *v = refusedValue(value); return nil }
func (v *refusedValue) String() string         { return string(*v) }
func (v *refusedValue) Type() string           { return "refused" }

// checkRefusedFlags lets a flag pass that is set to false, which asks for nothing.
func (o *options) checkRefusedFlags(flags *pflag.FlagSet) error {
	var errs []error
	for _, p := range providers.Registered() {
		for _, refused := range p.RefusedFlags {
			flag := flags.Lookup(refused.Name)
			_, unknownHere := flag.Value.(*refusedValue)
			if flag.Changed && flag.Value.String() != "false" && (unknownHere || p.Name == o.providerName()) {
				errs = append(errs, fmt.Errorf("--%s (provider %s): %s", refused.Name, p.Name, refused.Reason))
			}
		}
	}
	return errors.Join(errs...)
}

func (o *options) providerName() string {
	return o.stock.KubeCloudShared.CloudProvider.Name
}

// complete checks the flags before anything is started, and derives what
// follows from them.
func (o *options) complete() error {
	if o.providerName() == "" {
		return fmt.Errorf("--cloud-provider is required; the known ones are: %s", strings.Join(providerNames(), ", "))
	}
	provider, err := providers.Lookup(o.providerName())
	if err != nil {
		return err
	}
	var errs []error
	for _, refused := range provider.RefusedControllers {
		if slices.Contains(o.stock.Generic.Controllers, refused.Name) {
			errs = append(errs, fmt.Errorf("--controllers=%s: %s", refused.Name, refused.Reason))
		}
		o.stock.Generic.Controllers = slices.DeleteFunc(o.stock.Generic.Controllers, func(name string) bool {
			return strings.TrimPrefix(name, "-") == refused.Name
		})
	}
	// The framework accepts 0 workers, and then does nothing.
	if o.stock.NodeController.ConcurrentNodeSyncs < 1 {
		errs = append(errs, errors.New("--concurrent-node-syncs must be at least 1"))
	}
	if o.stock.ServiceController.ConcurrentServiceSyncs < 1 {
		errs = append(errs, errors.New("--concurrent-service-syncs must be at least 1"))
	}
	if o.shutdownTimeout <= 0 {
		errs = append(errs, errors.New("--shutdown-timeout must be above 0"))
	}
	errs = append(errs, o.checkProviderFlags(), o.completePodCIDRs(provider))
	return errors.Join(append(errs, o.completeRoutes(), o.stock.Validate(controllerNames(), nil, controllerAliases(), nil, nil))...)
}

func (o *options) completeRoutes() error {
	shared := o.stock.KubeCloudShared
	if !shared.ConfigureCloudRoutes || strings.TrimSpace(shared.ClusterCIDR) == "" {
		return nil
	}
	cidrs, err := parseRanges("cluster-cidr", shared.ClusterCIDR)
	if err != nil {
		return err
	}
	o.core.ClusterCIDRs = slicesx.Map(cidrs, netip.Prefix.Masked)
	shared.ClusterCIDR = strings.Join(slicesx.Map(cidrs, netip.Prefix.String), ",")
	return nil
}

// parseRanges reads a flag that has a range for one IP family or for both.
func parseRanges(flag, value string) (ranges []netip.Prefix, _ error) {
	for text := range strings.SplitSeq(value, ",") {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("--%s: %q is not a range such as 10.244.0.0/16", flag, text)
		}
		if slices.ContainsFunc(ranges, func(other netip.Prefix) bool { return other.Addr().Is4() == prefix.Addr().Is4() }) {
			return nil, fmt.Errorf("--%s: want at most one IPv4 and one IPv6 range", flag)
		}
		ranges = append(ranges, prefix)
	}
	return ranges, nil
}

// whyNoRoutes is empty if the flags leave routes on.
func (o *options) whyNoRoutes() string {
	switch {
	case !o.stock.KubeCloudShared.ConfigureCloudRoutes:
		return "--configure-cloud-routes is false"
	case len(o.podCIDRs.families) > 0:
		return "the cloud routes the pod CIDRs that it gives out"
	case len(o.core.ClusterCIDRs) == 0:
		return "--cluster-cidr is not set"
	}
	return ""
}

// runs reports whether --controllers leaves a controller on, under any alias.
func (o *options) runs(controller string) bool {
	selection := slices.Clone(o.stock.Generic.Controllers)
	for i, item := range selection {
		alias := strings.TrimPrefix(item, "-")
		if name, ok := controllerAliases()[alias]; ok {
			selection[i] = strings.Replace(item, alias, name, 1)
		}
	}
	return controllermanager.IsControllerEnabled(controller, nil, selection)
}
