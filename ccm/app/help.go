package app

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	cliflag "k8s.io/component-base/cli/flag"
)

const helpWidth = 100

// commonFlag is one that most people need, in a line of our own words.
type commonFlag struct{ name, usage string }

// placingFlags say which cluster and cloud are meant.
var placingFlags = []commonFlag{
	{"cloud-provider", "The provider, one of: %s."},
	{"cloud-config", "The provider's config file, as its upstream manager reads it."},
	{"kubeconfig", "How to reach the API server. Not needed in a pod."},
	{"cluster-name", "The cluster's name, which is part of some cloud resources' names."},
	{"cluster-cidr", "The pods' address range. Without it, routes are off."},
}

var tuningFlags = []commonFlag{
	{"load-balancer-drift", "For a load balancer changed from outside: repair, report or off."},
	{"node-deletion-grace", "How old a Node must be before a missing instance deletes it."},
	{"use-service-account-credentials", "Run each controller as its own service account."},
	{"leader-elect", "Run only while holding the lease, so replicas can stand by."},
	{"v", "Log verbosity. 5 shows every cloud call."},
}

func printHelp(cmd *cobra.Command, opts *options) error {
	var help strings.Builder
	help.WriteString("ccm gives a cluster's Nodes their addresses and zones, removes those whose instance is gone,\n" +
		"and keeps load balancers and pod routes in step with the cluster.\n")
	fmt.Fprintf(&help, "\nUsage:\n  %s\n  ccm COMMAND\n\nCommands:\n", cmd.Use)
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			fmt.Fprintf(&help, "  %-10s  %s\n", sub.Name(), sub.Short)
		}
	}

	if opts.helpAll {
		cliflag.PrintSections(&help, opts.sections, helpWidth)
	} else {
		fmt.Fprintf(&help, "\nCommon flags:\n%s\nEvery flag of a stock cloud-controller-manager works too. ccm --help-all lists them all.\n",
			usageOf(cmd, slices.Concat(placingFlags, tuningFlags)))
	}
	_, err := io.WriteString(cmd.OutOrStdout(), help.String())
	return err
}

// printInspectionHelp leaves out the manager's flags that seldom matter to cmd.
func printInspectionHelp(cmd *cobra.Command, own *pflag.FlagSet) {
	fmt.Fprintf(cmd.OutOrStdout(), "%s\n\nUsage:\n  ccm %s\n\nFlags:\n%s\nThe manager's flags:\n%s\n"+
		"Give it all the flags that the manager has. ccm --help-all lists them.\n",
		cmd.Long, cmd.Use, own.FlagUsagesWrapped(helpWidth), usageOf(cmd, placingFlags))
}

func usageOf(cmd *cobra.Command, flags []commonFlag) string {
	common := pflag.NewFlagSet("common", pflag.ContinueOnError)
	common.SortFlags = false
	for _, f := range flags {
		flag := *cmd.Flags().Lookup(f.name)
		flag.Usage = strings.Replace(f.usage, "%s", strings.Join(providerNames(), ", "), 1)
		common.AddFlag(&flag)
	}
	return common.FlagUsagesWrapped(helpWidth)
}
