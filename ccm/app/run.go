package app

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/wait"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
)

const (
	apiServerPoll    = time.Second
	apiServerTimeout = 10 * time.Second
	// pollsPerLogLine keeps a long wait from filling the log.
	pollsPerLogLine = 15
	// gcPercent is half of Go's default. The heap is mostly caches, and the
	// process mostly idle, so memory is dearer than CPU.
	gcPercent = 50
)

// run stands in for the framework's own, which exits the process on errors and
// can neither drain writes nor give the lease up.
func run(ctx context.Context, opts *options, flags *pflag.FlagSet) error {
	if err := opts.complete(); err != nil {
		return err
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	logs.InitLogs()
	if err := logsapi.ValidateAndApply(opts.logs, utilfeature.DefaultFeatureGate); err != nil {
		return err
	}
	cliflag.PrintFlags(flags)
	klog.InfoS("Starting", "version", buildVersion(), "provider", opts.providerName())
	if reason := opts.whyNoRoutes(); reason != "" {
		klog.InfoS("Routes are off, because " + reason)
		opts.stock.KubeCloudShared.ConfigureCloudRoutes = false
	}

	// The provider comes first, so that a bad config does not wait for a cluster.
	cloud, err := opts.openCloud(ctx)
	if err != nil {
		return err
	}
	if err := waitForAPIServer(ctx, opts); err != nil || ctx.Err() != nil {
		return err
	}

	stock, err := opts.stock.Config(controllerNames(), nil, controllerAliases(), nil, nil)
	if err != nil {
		return err
	}
	m := newManager(stock.Complete(), cloud, opts)
	stock.EventBroadcaster.StartStructuredLogging(0)
	stock.EventBroadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: stock.Client.CoreV1().Events("")})
	defer stock.EventBroadcaster.Shutdown()
	return m.run(ctx)
}

func (o *options) openCloud(ctx context.Context) (*providers.Cloud, error) {
	file, err := config.Load(o.stock.KubeCloudShared.CloudProvider.CloudConfigFile)
	if err != nil {
		return nil, err
	}
	cloud, err := providers.Open(ctx, o.providerName(), file, providers.WithSettings(o.core))
	if err != nil {
		return nil, err
	}
	if apply, hasFlags := o.applyProviderFlags[o.providerName()]; hasFlags {
		return cloud, apply(cloud.Driver())
	}
	return cloud, nil
}

func (o *options) restConfig() (*rest.Config, error) {
	restConfig, err := clientcmd.BuildConfigFromFlags(o.stock.Master, o.stock.Generic.ClientConnection.Kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("finding the API server (outside a pod, set --kubeconfig): %w", err)
	}
	return restConfig, nil
}

// waitForAPIServer returns once the API server is healthy or ctx has ended.
func waitForAPIServer(ctx context.Context, opts *options) error {
	restConfig, err := opts.restConfig()
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(restConfig)
	if err != nil {
		return err
	}
	awaitHealthy(ctx, client)
	return nil
}

// awaitHealthy returns false if ctx ends first.
func awaitHealthy(ctx context.Context, client kubernetes.Interface) bool {
	polls := 0
	err := wait.PollUntilContextCancel(ctx, apiServerPoll, true, func(ctx context.Context) (bool, error) {
		_, err := client.Discovery().RESTClient().Get().AbsPath("/healthz").Timeout(apiServerTimeout).DoRaw(ctx)
		if err != nil && polls%pollsPerLogLine == 0 {
			klog.InfoS("Waiting for a healthy API server", "reason", err)
		}
		polls++
		return err == nil, nil
	})
	return err == nil
}
