package app

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/component-base/logs"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// socketOptions are those of every command that serves one capability of a
// provider on a socket.
type socketOptions struct{ provider, configPath string }

func (o *socketOptions) addFlags(cmd *cobra.Command, served driver.Capability) {
	flags := cmd.Flags()
	flags.StringVar(&o.provider, "cloud-provider", "", fmt.Sprintf("A provider with %q in ccm providers.", served))
	flags.StringVar(&o.configPath, "cloud-config", "", "The provider's config file.")
	borrowFlags(flags, func(all *pflag.FlagSet) { logs.AddFlags(all) }, "v")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return fmt.Errorf("%w; see ccm %s --help", err, cmd.Name()) })
}

// borrowFlags takes only the named ones of the flags that add declares.
func borrowFlags(flags *pflag.FlagSet, add func(*pflag.FlagSet), names ...string) {
	all := pflag.NewFlagSet("all", pflag.ContinueOnError)
	add(all)
	for _, name := range names {
		flags.AddFlag(all.Lookup(name))
	}
}
