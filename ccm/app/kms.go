package app

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/kmsplugin"
	"github.com/cloudkeel/cloudkeel/internal/unixsocket"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// longestKeySuffix keeps a key ID under the API server's limit of 1 kB.
const longestKeySuffix = 256

// kmsOptions has the flag names of Google's plugin.
type kmsOptions struct {
	socketOptions
	key, suffix, socket string
}

func newKMSCommand() *cobra.Command {
	var opts kmsOptions
	cmd := &cobra.Command{
		Use:   "kms --cloud-provider=NAME --key-uri=KEY [flags]",
		Short: "Serve a cloud's key to kube-apiserver as a KMS v2 plugin",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return opts.run(cmd.Context()) },
	}
	opts.addFlags(cmd, driver.Keys)
	flags := cmd.Flags()
	flags.StringVar(&opts.key, "key-uri", "", "The key to encrypt with. Data under earlier keys stays readable.")
	flags.StringVar(&opts.suffix, "key-suffix", "", "Ends each key ID. Change it when you make an old version primary again.")
	flags.StringVar(&opts.socket, "path-to-unix-socket", "/var/run/kmsplugin/socket.sock", "Where to listen. Whoever can connect can decrypt.")
	return cmd
}

func (o *kmsOptions) run(ctx context.Context) error {
	keys, err := o.openKeys(ctx)
	if err != nil {
		return err
	}
	if err := keys.CheckKeyName(o.key); err != nil {
		return fmt.Errorf("--key-uri: %w", err)
	}
	listener, err := unixsocket.Listen(o.socket)
	if err != nil {
		return fmt.Errorf("--path-to-unix-socket: %w", err)
	}
	klog.InfoS("Serving KMS v2", "version", buildVersion(), "key", o.key, "socket", o.socket)
	return (&kmsplugin.Plugin{Keys: keys, Key: o.key, Suffix: o.suffix}).Serve(ctx, listener)
}

func (o *kmsOptions) openKeys(ctx context.Context) (driver.KeyService, error) {
	switch {
	case o.provider == "" || o.key == "" || o.socket == "":
		return nil, errors.New("--cloud-provider, --key-uri and --path-to-unix-socket must not be empty")
	case len(o.suffix) > longestKeySuffix:
		return nil, fmt.Errorf("--key-suffix must be at most %d bytes", longestKeySuffix)
	}
	provider, err := providers.Lookup(o.provider)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(provider.Capabilities(), driver.Keys) {
		return nil, fmt.Errorf("provider %s has no keys; see ccm providers", o.provider)
	}
	file, err := config.Load(o.configPath)
	if err != nil {
		return nil, err
	}
	cloud, err := providers.Open(ctx, o.provider, file)
	if err != nil {
		return nil, err
	}
	if !cloud.Supports(driver.Keys) {
		return nil, fmt.Errorf("the config of provider %s turns its keys off", o.provider)
	}
	return cloud.Driver().(driver.KeyService), nil
}
