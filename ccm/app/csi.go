package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/csi"
	"github.com/cloudkeel/cloudkeel/internal/mounts"
	"github.com/cloudkeel/cloudkeel/internal/unixsocket"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	controllerMode = "controller"
	nodeMode       = "node"
	bothModes      = "all"
)

type csiOptions struct {
	socketOptions
	driverName                 string
	endpoint, mode, kubeconfig string
	nodeName                   string
	mostVolumes                int
	settings                   providers.Settings
}

func newCSICommand() *cobra.Command {
	opts := csiOptions{settings: providers.DefaultSettings()}
	cmd := &cobra.Command{
		Use:   "csi --cloud-provider=NAME [--cloud-config=FILE] [flags]",
		Short: "Serve a cloud's volumes as a CSI driver",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return opts.run(cmd.Context()) },
	}
	opts.addFlags(cmd, driver.Volumes)
	flags := cmd.Flags()
	flags.StringVar(&opts.driverName, "driver-name", "", "Which CSI driver to be, if the provider has several. The default is that of its disks.")
	flags.StringVar(&opts.endpoint, "endpoint", "unix:///csi/csi.sock", "Where to listen. Whoever can connect can delete volumes.")
	flags.StringVar(&opts.mode, "mode", bothModes, "The services to offer: controller, node or all.")
	flags.StringVar(&opts.nodeName, "node-name", "", "The name of this machine's Node. The default is the host name.")
	flags.IntVar(&opts.mostVolumes, "max-volumes", 0, "How many volumes this node takes. 0 leaves it to the provider.")
	flags.StringVar(&opts.kubeconfig, "kubeconfig", "", "For a provider that reads or keeps Secrets. The default is the pod's service account.")

	borrowFlags(flags, opts.settings.AddFlags, "cloud-api-qps", "cloud-api-burst", "cloud-api-timeout", "cloud-api-long-poll-timeout")
	flags.DurationVar(&opts.settings.VolumeTimeout, "volume-timeout", opts.settings.VolumeTimeout, "Deadline of one volume operation.")
	return cmd
}

func (o *csiOptions) run(ctx context.Context) error {
	socket, isUnix := strings.CutPrefix(o.endpoint, "unix://")
	switch {
	case o.provider == "":
		return errors.New("--cloud-provider must not be empty; see ccm providers")
	case !isUnix || socket == "":
		return fmt.Errorf("--endpoint must be unix://<path>, not %q", o.endpoint)
	case !slices.Contains([]string{controllerMode, nodeMode, bothModes}, o.mode):
		return fmt.Errorf("--mode must be controller, node or all, not %q", o.mode)
	case o.mostVolumes < 0:
		return errors.New("--max-volumes must be 0 or more")
	}
	plugin, err := o.open(ctx)
	if err != nil {
		return err
	}
	listener, err := unixsocket.Listen(socket)
	if err != nil {
		return fmt.Errorf("--endpoint: %w", err)
	}
	klog.InfoS("Serving CSI", "version", plugin.Version, "driver", plugin.Kind().Name, "mode", o.mode, "socket", socket)
	return plugin.Serve(ctx, listener)
}

func (o *csiOptions) open(ctx context.Context) (csi.Plugin, error) {
	hostname, _ := os.Hostname()
	plugin := csi.Plugin{Version: buildVersion(), NodeName: cmp.Or(o.nodeName, strings.ToLower(hostname)), MostVolumes: o.mostVolumes}
	file, err := config.Load(o.configPath)
	if err != nil {
		return plugin, err
	}
	client, err := o.connect()
	if err != nil {
		return plugin, err
	}
	if o.mode != nodeMode {
		cloud, err := providers.Open(ctx, o.provider, file, providers.WithSettings(o.settings))
		if err != nil {
			return plugin, err
		}
		if plugin.Volumes, err = cloud.Volumes(o.driverName); err != nil {
			return plugin, err
		}
		if client != nil {
			plugin.Volumes.Connect(ctx, client)
		}
	}
	if o.mode != controllerMode {
		host, err := providers.OpenHost(ctx, o.provider, o.driverName, file, providers.WithSettings(o.settings))
		if err != nil {
			return plugin, err
		}
		if initializer, ok := host.(driver.Initializer); ok && client != nil {
			initializer.Initialize(ctx, driver.Cluster{Client: client})
		}
		plugin.Node = mounts.Local(host)
	}
	return plugin, nil
}

// connect returns nil if there is no cluster to be had. Most drivers need none.
func (o *csiOptions) connect() (kubernetes.Interface, error) {
	if o.kubeconfig != "" {
		cfg, err := clientcmd.BuildConfigFromFlags("", o.kubeconfig)
		if err != nil {
			return nil, fmt.Errorf("--kubeconfig: %w", err)
		}
		return kubernetes.NewForConfig(cfg)
	}
	if cfg, err := rest.InClusterConfig(); err == nil {
		return kubernetes.NewForConfig(cfg)
	}
	return nil, nil
}
