// Package openstack is the provider for OpenStack: Nodes on Nova, Octavia load
// balancers, routes on a Neutron router, and Cinder volumes. Importing it
// registers "openstack".
package openstack

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/locks"
	"github.com/cloudkeel/cloudkeel/internal/nova"
	"github.com/cloudkeel/cloudkeel/internal/osapi"
	"github.com/cloudkeel/cloudkeel/internal/sharedread"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Name is the provider's name in the registry and in provider IDs.
const Name = "openstack"

func init() {
	providers.Register(providers.Provider{
		Name:         Name,
		Prototype:    (*cloud)(nil),
		Open:         open,
		OpenHosts:    openHosts,
		RefusedFlags: []providers.Refusal{{Name: "user-agent", Reason: "calls always identify themselves as cloudkeel; remove the flag"}},
	})
}

// New logs in and returns the provider. ctx covers start-up only.
func New(ctx context.Context, cfg Config, opts ...providers.Option) (*providers.Cloud, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	return providers.New(Name, func(env driver.Env) (driver.Driver, error) {
		return connect(ctx, cfg, func(context.Context) Config { return cfg }, env)
	}, opts...)
}

// NewFromClients returns the provider on the given clients. Of cfg's [Global]
// section it uses only the region.
func NewFromClients(ctx context.Context, cfg Config, clients Clients, opts ...providers.Option) (*providers.Cloud, error) {
	if clients.Compute == nil || clients.Network == nil {
		return nil, errors.New("the Compute and Network clients are required")
	}
	if err := cfg.validateOptions(); err != nil {
		return nil, err
	}
	return providers.New(Name, func(env driver.Env) (driver.Driver, error) { return newCloud(ctx, cfg, clients.borrow(env), env) }, opts...)
}

// ClientsOf returns the authenticated clients of an OpenStack provider. They
// log in again when they must, and share the provider's rate limit. ok is false
// for any other provider.
func ClientsOf(provider *providers.Cloud) (clients Clients, ok bool) {
	c, ok := provider.Driver().(*cloud)
	if !ok {
		return Clients{}, false
	}
	return c.copy(), true
}

func open(ctx context.Context, file config.File, env driver.Env) (driver.Driver, error) {
	cfg, warnings, err := decode(file)
	providers.LogWarnings(ctx, warnings)
	if err != nil {
		return nil, err
	}
	return connect(ctx, cfg, osapi.Reloader(file, cfg, decode), env)
}

func connect(ctx context.Context, cfg Config, current func(context.Context) Config, env driver.Env) (_ driver.Driver, err error) {
	if cfg.Global, err = cfg.Global.complete(); err != nil {
		return nil, err
	}
	session, err := newSession(ctx, cfg, current, env)
	if err != nil {
		return nil, err
	}
	clients, err := newClients(session, cfg.Global)
	if err != nil {
		return nil, err
	}
	return newCloud(ctx, cfg, clients, env)
}

// cloud is the driver.
type cloud struct {
	Clients
	cfg Config
	// regionalIDs puts the region into the provider IDs of new Nodes.
	regionalIDs bool

	nova       *nova.Compute
	local      *nova.Local
	addressing addressing
	routing    routing
	kubernetes atomic.Pointer[kubernetes] // nil until Initialize

	octavia         *sharedread.Value[features]
	externalNetwork *sharedread.Value[string]
	groupNames      *sharedread.Value[sets.Set[string]]

	// rewrites guards the lists that Neutron can only replace whole.
	rewrites locks.Set
	// paired holds the routes that are known to have their address pair.
	paired sync.Map
}

var (
	_ driver.Lister              = (*cloud)(nil)
	_ driver.LocalIdentifier     = (*cloud)(nil)
	_ driver.LoadBalancerPlanner = (*cloud)(nil)
	_ driver.LoadBalancerNamer   = (*cloud)(nil)
	_ driver.Router              = (*cloud)(nil)
	_ driver.VolumeProvider      = (*cloud)(nil)
	_ driver.Switchable          = (*cloud)(nil)
	_ driver.Initializer         = (*cloud)(nil)
)

func newCloud(ctx context.Context, cfg Config, clients Clients, env driver.Env) (driver.Driver, error) {
	providers.LogWarnings(ctx, cfg.concerns())
	cfg.LoadBalancer = cfg.LoadBalancer.withDefaults()
	c := &cloud{
		Clients: clients, cfg: cfg, regionalIDs: os.Getenv("OS_CCM_REGIONAL") == "true",
		nova: nova.New(clients.Compute), local: localServer(cfg.Metadata, env), addressing: newAddressing(cfg.Networking),
	}
	c.octavia = sharedread.New(env.Now, c.readFeatures)
	c.externalNetwork = sharedread.New(env.Now, c.readExternalNetwork)
	c.groupNames = sharedread.New(env.Now, c.readGroupNames)
	if *cfg.LoadBalancer.Enabled && clients.LoadBalancer == nil {
		klog.FromContext(ctx).Info("Warning: load balancers are off, because the cloud has no Octavia endpoint in this region")
	}
	if cfg.Route.RouterID == "" {
		return c, nil
	}
	var err error
	if c.routing, err = c.readRouting(ctx); err != nil {
		return nil, err
	}
	if !c.routing.supported {
		klog.FromContext(ctx).Info("Warning: routes are off, because Neutron lacks the extraroute extension")
	}
	return c, nil
}

// Disabled implements driver.Switchable.
func (c *cloud) Disabled(capability driver.Capability) bool {
	switch capability {
	case driver.LoadBalancers:
		return !*c.cfg.LoadBalancer.Enabled || c.LoadBalancer == nil
	case driver.Routes:
		return !c.routing.supported
	case driver.Volumes:
		return c.BlockStorage == nil
	}
	return false
}
