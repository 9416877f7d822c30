package app

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/kubernetes"
	"k8s.io/cloud-provider/names"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/operator"
)

// progressPeriod is also how long work may take in silence.
const progressPeriod = 2 * time.Second

const tableOutput, jsonOutput = "table", "json"

// inspection is what doctor, plan and orphans share: the manager's flags, a
// provider and a cluster that cannot be written to, and a report.
type inspection struct {
	*options
	own     *pflag.FlagSet
	output  string
	session operator.Session
}

// report is what an inspection prints.
type report interface{ Table() string }

func newInspection(opts *options) *inspection {
	i := &inspection{options: opts, own: pflag.NewFlagSet("own", pflag.ContinueOnError)}
	i.own.StringVarP(&i.output, "output", "o", tableOutput, "The report's form: table or json.")
	return i
}

// command completes cmd. work may return both a report and an error.
func (i *inspection) command(cmd *cobra.Command, work func(ctx context.Context, args []string) (report, error)) *cobra.Command {
	i.addFlagsTo(cmd)
	cmd.Flags().AddFlagSet(i.own)
	cmd.SetHelpFunc(func(*cobra.Command, []string) { printInspectionHelp(cmd, i.own) })
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case i.helpAll:
			return printHelp(cmd.Root(), i.options)
		case i.output != tableOutput && i.output != jsonOutput:
			return fmt.Errorf("--output: %q is neither %s nor %s", i.output, tableOutput, jsonOutput)
		}
		if err := i.setUpLogs(); err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(cmd.Context())
		defer cancel()
		stop := i.showProgress(cmd.ErrOrStderr())
		result, err := work(ctx, args)
		stop()
		if result != nil {
			if err := i.print(cmd.OutOrStdout(), result); err != nil {
				return err
			}
		}
		return err
	}
	return cmd
}

// setUpLogs is silent without --v, since the report has all that matters.
func (i *inspection) setUpLogs() error {
	if i.logs.Verbosity == 0 {
		klog.SetLogger(logr.Discard())
		return nil
	}
	return logsapi.ValidateAndApply(i.logs, utilfeature.DefaultFeatureGate)
}

func (i *inspection) showProgress(out io.Writer) (stop func()) {
	i.session.Progress = &operator.Progress{Out: out}
	ticker, done := time.NewTicker(progressPeriod), make(chan struct{})
	var showing sync.WaitGroup
	showing.Go(func() {
		for {
			select {
			case <-ticker.C:
				i.session.Progress.Tick()
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		showing.Wait()
	}
}

func (i *inspection) print(out io.Writer, result report) error {
	if i.output == tableOutput {
		_, err := io.WriteString(out, result.Table())
		return err
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// start takes the manager's steps towards running.
func (i *inspection) start(ctx context.Context, readOnly bool) error {
	if err := i.complete(); err != nil {
		return err
	}
	if err := i.open(ctx, readOnly); err != nil {
		return err
	}
	return i.connect(ctx)
}

func (i *inspection) open(ctx context.Context, readOnly bool) (err error) {
	s := &i.session
	s.ClusterName = i.stock.KubeCloudShared.ClusterName
	s.Controllers = operator.Controllers{
		Nodes: i.runs(names.CloudNodeController), Lifecycle: i.runs(names.CloudNodeLifecycleController),
		Services: i.runs(names.ServiceLBController), Routes: i.runs(names.NodeRouteController) && i.whyNoRoutes() == "",
		PodCIDRs: len(i.podCIDRs.families) > 0,
	}
	i.core.ReadOnly = readOnly
	s.Progress.Begin("Starting the provider", 0)
	ctx, warnings := collectWarnings(ctx)
	s.Cloud, err = i.openCloud(ctx)
	s.Warnings = warnings()
	return err
}

func (i *inspection) connect(ctx context.Context) error {
	config, err := i.restConfig()
	if err != nil {
		return err
	}
	config.QPS, config.Burst = i.stock.Generic.ClientConnection.QPS, int(i.stock.Generic.ClientConnection.Burst)
	client, err := kubernetes.NewForConfig(operator.ReadOnly(config))
	if err != nil {
		return err
	}
	return i.session.Connect(ctx, client)
}
