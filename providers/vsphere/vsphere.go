// Package vsphere is the provider for Nodes that are VMs in one or more
// vCenters, and for their first-class disks. It has no load balancers or routes.
// Importing it registers "vsphere".
package vsphere

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vim25"

	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Name is the provider's name in the registry and in provider IDs.
const Name = "vsphere"

const logoutTimeout = 5 * time.Second

func init() {
	providers.Register(providers.Provider{
		Name:      Name,
		Prototype: (*cloud)(nil),
		Open:      open,
		OpenHosts: openHosts,
		AddFlags:  addFlags,
		RefusedProviders: []providers.Refusal{
			{Name: "vsphere-paravirtual", Reason: "a Supervisor's guest cluster must keep the manager that the Supervisor installs"},
		},
	})
}

// Clients are ready SDK clients for one vCenter. The caller keeps them logged
// in. The provider shares their sessions, with the core's HTTP layer on top of
// their own transports.
type Clients struct {
	SOAP *vim25.Client
	// REST may be nil unless zones come from tags.
	REST *rest.Client
}

// New returns the provider. It ignores the environment, and logs in on first
// use, so a vCenter that is down does not stop start-up.
func New(_ context.Context, cfg Config, opts ...providers.Option) (*providers.Cloud, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	return providers.New(Name, func(env driver.Env) (driver.Driver, error) { return connect(cfg, env) }, opts...)
}

// NewFromClients returns the provider on the given vCenters, by ID. They stand
// in place of the servers, credentials and TLS settings in cfg.
func NewFromClients(_ context.Context, cfg Config, clients map[string]Clients, opts ...providers.Option) (*providers.Cloud, error) {
	if len(clients) == 0 {
		return nil, errors.New("the clients of at least one vCenter are required")
	}
	for id := range cfg.VCenters {
		if _, ok := clients[id]; !ok {
			return nil, fmt.Errorf("vCenter %q is in the config but has no clients", id)
		}
	}
	for id, ready := range clients {
		if ready.SOAP == nil || ready.SOAP.Client == nil || ready.REST == nil && cfg.Labels.fromTags() {
			return nil, fmt.Errorf("vCenter %q needs a SOAP client, and a REST client for zones from tags", id)
		}
	}
	if err := cfg.checkValues(iniSpelling); err != nil {
		return nil, err
	}
	return providers.New(Name, func(env driver.Env) (driver.Driver, error) {
		c := &cloud{nodes: cfg.Nodes, labels: cfg.Labels, secrets: &secrets{}}
		for _, id := range slices.Sorted(maps.Keys(clients)) {
			settings := cfg.VCenters[id].inheriting(cfg.Global)
			settings.Server = clients[id].SOAP.URL().Host // tells two servers apart
			c.vCenters = append(c.vCenters, newVCenter(id, settings, cfg.Labels, borrow(clients[id], settings, env), env))
		}
		return c, nil
	}, opts...)
}

func open(ctx context.Context, file config.File, env driver.Env) (driver.Driver, error) {
	cfg, warnings, err := decode(file, os.Environ())
	providers.LogWarnings(ctx, warnings)
	if err != nil {
		return nil, err
	}
	return connect(cfg, env)
}

func connect(cfg Config, env driver.Env) (driver.Driver, error) {
	c := &cloud{nodes: cfg.Nodes, labels: cfg.Labels, secrets: &secrets{}}
	lockouts := map[string]*lockout{} // entries on one server share its accounts
	all := cfg.resolved()
	for _, id := range slices.Sorted(maps.Keys(all)) {
		settings := all[id]
		if _, err := loadRoots(settings.CAFile); err != nil {
			return nil, fmt.Errorf("vCenter %s: %w", id, err)
		}
		if lockouts[settings.address()] == nil {
			lockouts[settings.address()] = newLockout(env.Now)
		}
		s := &login{settings: settings, env: env, keyring: newKeyring(cfg, settings, c.secrets), lockout: lockouts[settings.address()]}
		c.vCenters = append(c.vCenters, newVCenter(id, settings, cfg.Labels, s, env))
	}
	return c, nil
}

// cloud is the driver.
type cloud struct {
	vCenters []*vCenter
	nodes    Nodes
	labels   Labels
	secrets  *secrets
}

var (
	_ driver.Lister         = (*cloud)(nil)
	_ driver.Aliaser        = (*cloud)(nil)
	_ driver.Scoper         = (*cloud)(nil)
	_ driver.AddressFinder  = (*cloud)(nil)
	_ driver.ZoneFinder     = (*cloud)(nil)
	_ driver.VolumeProvider = (*cloud)(nil)
	_ driver.Initializer    = (*cloud)(nil)
	_ driver.AccountNamer   = (*cloud)(nil)
)

// ServiceAccount returns the account that upstream's roles are bound to.
func (*cloud) ServiceAccount() string { return "vsphere-cloud-controller-manager" }

// Initialize makes Secrets readable. When ctx ends it logs out, because vCenter
// caps the number of sessions.
func (c *cloud) Initialize(ctx context.Context, cluster driver.Cluster) {
	c.secrets.client.Store(&cluster.Client)
	for _, vc := range c.vCenters {
		context.AfterFunc(ctx, func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), logoutTimeout)
			defer cancel()
			vc.session.logOut(ctx)
		})
	}
}
