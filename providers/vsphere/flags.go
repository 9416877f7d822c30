package vsphere

import (
	"errors"

	"github.com/spf13/pflag"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// addFlags adds upstream's flag, which stands in place of a config key.
func addFlags(flags *pflag.FlagSet) func(driver.Driver) error {
	const name = "node-labels"
	labels := flags.StringToString(name, nil, "Labels for every new Node, as key=value pairs.")
	return func(d driver.Driver) error {
		if !NodeLabels(*labels).valid() {
			return errors.New("--" + name + ": want keys and values that are valid in Kubernetes labels")
		}
		if flags.Changed(name) {
			d.(*cloud).nodes.Labels = *labels
		}
		return nil
	}
}
