// Package rackspace is the provider for Nodes and volumes on Rackspace's classic
// public cloud. Importing it registers "rackspace". It has no load balancers and
// no routes. Rackspace OpenStack Flex is served by package openstack.
package rackspace

import (
	"context"
	"errors"
	"net/http"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/cloudkeel/cloudkeel/internal/nova"
	"github.com/cloudkeel/cloudkeel/internal/osapi"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Name is the provider's name in the registry and in provider IDs.
const Name = "rackspace"

func init() {
	providers.Register(providers.Provider{Name: Name, Prototype: (*cloud)(nil), Open: open, OpenHosts: openHosts})
}

// Clients are ready SDK clients for one region. The provider works on copies,
// with the core's HTTP layer on top of their own HTTP clients.
type Clients struct {
	Compute *gophercloud.ServiceClient
	// BlockStorage is for API v1. Without it, volumes are off.
	BlockStorage *gophercloud.ServiceClient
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
func NewFromClients(_ context.Context, cfg Config, clients Clients, opts ...providers.Option) (*providers.Cloud, error) {
	if clients.Compute == nil {
		return nil, errors.New("the Compute client is required")
	}
	return providers.New(Name, func(env driver.Env) (driver.Driver, error) {
		wrap := func(base http.RoundTripper) http.RoundTripper { return env.Transport(api(base)) }
		return newCloud(cfg, Clients{osapi.Borrow(clients.Compute, wrap), osapi.Borrow(clients.BlockStorage, wrap)}), nil
	}, opts...)
}

func open(ctx context.Context, file config.File, env driver.Env) (driver.Driver, error) {
	cfg, warnings, err := decode(file)
	providers.LogWarnings(ctx, warnings)
	if err != nil {
		return nil, err
	}
	return connect(ctx, cfg, osapi.Reloader(file, cfg, decode), env)
}

func connect(ctx context.Context, cfg Config, current func(context.Context) Config, env driver.Env) (driver.Driver, error) {
	client := http.Client{Transport: env.Transport(api(nil))}
	session, err := osapi.Connect(ctx, func(ctx context.Context) (*gophercloud.ProviderClient, string, error) {
		return login(ctx, current(ctx).Global, client)
	})
	if err != nil {
		return nil, err
	}
	compute, err := computeClient(session, cfg.Global.Region)
	if err != nil {
		return nil, err
	}
	return newCloud(cfg, Clients{compute, storageClient(session, cfg.Global.Region)}), nil
}

// api adds that Rackspace throttles with status 413.
func api(base http.RoundTripper) driver.API {
	described := osapi.API(base)
	described.Throttled = func(status int, _ []byte) bool { return status == http.StatusRequestEntityTooLarge }
	return described
}

// cloud is the driver.
type cloud struct {
	Clients
	region string
	nova   *nova.Compute
	local  *nova.Local
}

var (
	_ driver.Lister          = (*cloud)(nil)
	_ driver.LocalIdentifier = (*cloud)(nil)
	_ driver.VolumeProvider  = (*cloud)(nil)
)

func newCloud(cfg Config, clients Clients) *cloud {
	return &cloud{Clients: clients, region: cfg.Global.Region, nova: nova.New(clients.Compute), local: localServer(cfg.Metadata)}
}
