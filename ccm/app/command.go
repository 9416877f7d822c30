// Package app is the ccm command, for a binary with any set of providers:
//
//	import _ "github.com/cloudkeel/cloudkeel/providers/aws"
//
//	func main() { os.Exit(app.Main()) }
package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"k8s.io/component-base/logs"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // client and work queue metrics
	_ "k8s.io/component-base/metrics/prometheus/version"

	"github.com/cloudkeel/cloudkeel/providers"
)

const module = "github.com/cloudkeel/cloudkeel"

// version is set by the linker in a build from a checkout.
var version string

// Main runs the command, with any further subcommands, on the process's
// arguments until it is done or signalled. It returns the exit status. It uses
// the framework's process-wide state, so it can run once in a process.
func Main(more ...*cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills the process
	defer logs.FlushLogs()

	cmd, err := newCommand()
	if err == nil {
		cmd.AddCommand(more...)
		err = cmd.ExecuteContext(ctx)
	}
	switch {
	case errors.Is(err, errChanges):
		return 2
	case err != nil:
		fmt.Fprintln(os.Stderr, "Error:", err)
		return 1
	}
	return 0
}

// newCommand returns the command. The manager shuts down in good order when
// the command's context ends.
func newCommand() (*cobra.Command, error) {
	opts, err := newOptions()
	if err != nil {
		return nil, err
	}
	cmd := &cobra.Command{
		Use:           "ccm --cloud-provider=NAME [--cloud-config=FILE] [flags]",
		Short:         "A Kubernetes cloud-controller-manager",
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case opts.helpAll:
				return printHelp(cmd, opts)
			case opts.version != "" && opts.version != "false":
				return printVersion(cmd)
			}
			return run(cmd.Context(), opts, cmd.Flags())
		},
	}
	cmd.CompletionOptions.DisableDefaultCmd = true
	opts.addFlags(cmd)
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return fmt.Errorf("%w; see ccm --help-all", err) })

	subcommandHelp := cmd.HelpFunc()
	cmd.SetHelpFunc(func(c *cobra.Command, args []string) {
		if c != cmd {
			subcommandHelp(c, args)
		} else if err := printHelp(cmd, opts); err != nil {
			cmd.PrintErrln(err)
		}
	})
	cmd.AddCommand(
		newCSICommand(),
		newDoctorCommand(opts),
		newPlanCommand(opts),
		newOrphansCommand(opts),
		newKMSCommand(),
		&cobra.Command{
			Use: "providers", Short: "List the providers and what each can do", Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error { return printProviders(cmd) },
		},
		&cobra.Command{
			Use: "version", Short: "Print the version", Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error { return printVersion(cmd) },
		},
	)
	return cmd, nil
}

func printProviders(cmd *cobra.Command) error {
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tCAPABILITIES")
	for _, p := range providers.Registered() {
		var capabilities []string
		for _, capability := range p.Capabilities() {
			capabilities = append(capabilities, string(capability))
		}
		fmt.Fprintf(table, "%s\t%s\n", p.Name, strings.Join(capabilities, ", "))
	}
	return table.Flush()
}

func printVersion(cmd *cobra.Command) error {
	_, err := fmt.Fprintln(cmd.OutOrStdout(), "cloudkeel", buildVersion())
	return err
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module {
				return m.Version
			}
		}
	}
	return "(unknown)"
}
