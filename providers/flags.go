package providers

import (
	"sync"

	"github.com/spf13/pflag"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// FlagAdder adds a provider's own flags to a set. If the provider is chosen,
// apply gives their values to its driver, before the driver is used.
type FlagAdder func(*pflag.FlagSet) (apply func(driver.Driver) error)

var flagAdders sync.Map // by provider name

// RegisterFlags gives a provider the command-line flags that its upstream
// manager has. Call it from an init function. Each flag should also be a config
// key, since only ccm reads them.
func RegisterFlags(provider string, add FlagAdder) {
	flagAdders.Store(provider, add)
}

// AddFlags is the provider's FlagAdder. It adds nothing if there is none.
func (p Provider) AddFlags(flags *pflag.FlagSet) (apply func(driver.Driver) error) {
	if add, ok := flagAdders.Load(p.Name); ok {
		return add.(FlagAdder)(flags)
	}
	return func(driver.Driver) error { return nil }
}
