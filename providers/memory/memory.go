// Package memory is the smallest complete driver: a cloud that lives in the
// process. Read it to learn how to write a provider, or use it as a test
// double. Importing it registers "memory", whose config lists instances:
//
//	[Instance "node-1"]
//	Address = 10.0.0.1
//	Zone = zone-a
package memory

import (
	"context"
	"fmt"
	"net/netip"
	"sync"

	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Name is the provider's name in the registry and in provider IDs.
const Name = "memory"

func init() {
	providers.Register(providers.Provider{Name: Name, Prototype: (*Driver)(nil), Open: open, OpenHosts: openHosts})
}

// Driver is both the driver and the cloud behind it. It is safe for concurrent
// use, and the zero value is an empty cloud.
type Driver struct {
	mu        sync.Mutex
	machines  map[string]Machine      // by name
	balancers map[string]LoadBalancer // by Service UID
	routes    map[netip.Prefix]string // to a machine's name
	disks     map[string]disk         // by handle
	addresses int                     // how many load balancers have had one
	writes    int
	outage    error
	intercept func(write bool, serve func()) error
}

// New returns a provider for d.
func New(d *Driver, opts ...providers.Option) (*providers.Cloud, error) {
	return providers.New(Name, func(driver.Env) (driver.Driver, error) { return d, nil }, opts...)
}

func open(ctx context.Context, file config.File, _ driver.Env) (driver.Driver, error) {
	var cfg struct{ Instance map[string]Machine }
	warnings, err := file.DecodeINI(&cfg)
	providers.LogWarnings(ctx, warnings)
	if err != nil {
		return nil, err
	}
	d := &Driver{}
	for name, machine := range cfg.Instance {
		d.SetMachine(name, machine)
	}
	return d, nil
}

// SetOutage makes every call fail with err, or work again if it is nil.
func (d *Driver) SetOutage(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.outage = err
}

// Writes counts the changes that the provider has made.
func (d *Driver) Writes() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.writes
}

// Intercept has each call go through f, which may serve it or not and gives its
// error. f must not call d. Nil ends the interception.
func (d *Driver) Intercept(f func(write bool, serve func()) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.intercept = f
}

// call stands for a call to a cloud's API.
func (d *Driver) call(ctx context.Context, write bool, serve func()) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	if d.outage != nil {
		return fmt.Errorf("the cloud is down: %w", d.outage)
	}
	if d.intercept != nil {
		return d.intercept(write, serve)
	}
	serve()
	return nil
}

func (d *Driver) read(ctx context.Context, f func()) error { return d.call(ctx, false, f) }

func (d *Driver) write(ctx context.Context, f func()) error {
	return d.call(ctx, true, func() {
		d.writes++
		f()
	})
}

// put stores a value in a map that may not exist yet.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
