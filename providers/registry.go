package providers

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// stockOpenTimeout bounds start-up in a stock main, which passes no context.
const stockOpenTimeout = 2 * time.Minute

// Provider is a driver that can be chosen by name.
type Provider struct {
	Name string
	// Prototype is a nil pointer of the driver's type. It shows the driver's
	// capabilities without a config, and none of its methods is called.
	Prototype driver.Driver
	// Open makes the driver from a config file, which is zero if none was given.
	Open func(ctx context.Context, file config.File, env driver.Env) (driver.Driver, error)
	// OpenHosts makes the node's side of each kind of volume, if there are any.
	// The file is zero if none was given, as is usual on a node.
	OpenHosts func(ctx context.Context, file config.File, env driver.Env) ([]driver.VolumeHost, error)
	// AddFlags, if set, adds the flags that the cloud's upstream manager has. If
	// the provider is chosen, apply gives their values to its unused driver. Only
	// ccm reads them, so each should be a config key too.
	AddFlags func(*pflag.FlagSet) (apply func(driver.Driver) error)

	// RefusedFlags and RefusedControllers name what the cloud's upstream manager
	// has and this provider lacks, each with the reason and the way out. ccm
	// will not start when asked for one.
	RefusedFlags       []Refusal
	RefusedControllers []Refusal
	// RefusedProviders names the other providers in upstream's manager. Asking
	// for one gives its reason.
	RefusedProviders []Refusal
}

// Refusal names something that is not supported.
type Refusal struct {
	Name, Reason string
}

// Capabilities returns what the provider can do. A config may turn some off.
func (p Provider) Capabilities() []driver.Capability {
	return implemented(p.Prototype)
}

var registry = struct {
	sync.Mutex
	byName map[string]Provider
}{byName: map[string]Provider{}}

// Register makes p available to [Open], to ccm and to a stock
// k8s.io/cloud-provider main. Call it from an init function. It panics if p is
// incomplete or its name is taken.
func Register(p Provider) {
	registry.Lock()
	defer registry.Unlock()
	if p.Name == "" || p.Prototype == nil || p.Open == nil {
		panic(fmt.Sprintf("providers: %q needs a Name, a Prototype and Open", p.Name))
	}
	if cloudprovider.IsCloudProvider(p.Name) {
		panic(fmt.Sprintf("providers: %q is already registered", p.Name))
	}
	registry.byName[p.Name] = p
	cloudprovider.RegisterCloudProvider(p.Name, p.openForStockMain)
}

// Registered returns the providers, sorted by name.
func Registered() []Provider {
	registry.Lock()
	defer registry.Unlock()
	return slices.SortedFunc(maps.Values(registry.byName), func(a, b Provider) int { return strings.Compare(a.Name, b.Name) })
}

// Lookup returns the named provider, or an error that lists the known ones.
func Lookup(name string) (Provider, error) {
	var names []string
	var refusals []Refusal
	for _, p := range Registered() {
		if p.Name == name {
			return p, nil
		}
		names, refusals = append(names, p.Name), append(refusals, p.RefusedProviders...)
	}
	for _, refused := range refusals {
		if refused.Name == name {
			return Provider{}, fmt.Errorf("cloud provider %q is not supported: %s", name, refused.Reason)
		}
	}
	if len(names) == 0 {
		return Provider{}, fmt.Errorf("unknown cloud provider %q: none is registered; import a provider's package", name)
	}
	return Provider{}, fmt.Errorf("unknown cloud provider %q; the known ones are: %s", name, strings.Join(names, ", "))
}

// Open makes the named provider from a config file. ctx covers start-up only.
func Open(ctx context.Context, name string, file config.File, opts ...Option) (*Cloud, error) {
	p, err := Lookup(name)
	if err != nil {
		return nil, err
	}
	return p.open(ctx, file, opts...)
}

// LogWarnings logs the warnings of a config decoder.
func LogWarnings(ctx context.Context, warnings []string) {
	for _, warning := range warnings {
		klog.FromContext(ctx).Info("Warning: " + warning)
	}
}

func (p Provider) open(ctx context.Context, file config.File, opts ...Option) (*Cloud, error) {
	return New(p.Name, func(env driver.Env) (driver.Driver, error) { return p.Open(ctx, file, env) }, opts...)
}

func (p Provider) openForStockMain(r io.Reader) (cloudprovider.Interface, error) {
	var file config.File
	if r != nil {
		name := "cloud config"
		if named, ok := r.(interface{ Name() string }); ok {
			name = named.Name()
		}
		var err error
		if file, err = config.Read(name, r); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), stockOpenTimeout)
	defer cancel()
	cloud, err := p.open(ctx, file)
	if err != nil {
		return nil, err
	}
	return cloud, nil
}
