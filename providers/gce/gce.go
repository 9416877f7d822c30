// Package gce is the provider for Google Compute Engine: Nodes, external and
// internal passthrough load balancers, routes, pod CIDRs from alias IP ranges,
// persistent disks, and keys in Cloud KMS. Importing it registers "gce".
package gce

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/api/cloudkms/v1"
	"google.golang.org/api/compute/v1"
	"google.golang.org/api/option"
	utilcache "k8s.io/apimachinery/pkg/util/cache"

	"github.com/cloudkeel/cloudkeel/internal/sharedread"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Name is the provider's name in the registry and in provider IDs.
const Name = "gce"

func init() {
	providers.Register(providers.Provider{
		Name: Name, Prototype: (*cloud)(nil), Open: open, OpenHosts: openHosts, AddFlags: addFlags,
		RefusedFlags: refusedFlags(), RefusedControllers: refusedControllers(),
	})
}

// New returns the provider, with the credentials that cfg names. ctx covers
// start-up only.
func New(ctx context.Context, cfg Config, opts ...providers.Option) (*providers.Cloud, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	return providers.New(Name, func(env driver.Env) (driver.Driver, error) { return connect(ctx, cfg.Global, env) }, opts...)
}

// NewFromClient returns the provider on an HTTP client that adds credentials,
// in place of those in cfg. It is the client that option.WithHTTPClient takes:
// a ready compute.Service has no room for the core's HTTP layer.
func NewFromClient(ctx context.Context, cfg Config, client *http.Client, opts ...providers.Option) (*providers.Cloud, error) {
	if client == nil {
		return nil, errors.New("an HTTP client is required")
	}
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	return providers.New(Name, func(env driver.Env) (driver.Driver, error) {
		return newCloud(ctx, cfg.Global, credentials{transport: client.Transport, universe: defaultUniverse}, env)
	}, opts...)
}

func open(ctx context.Context, file config.File, env driver.Env) (driver.Driver, error) {
	var cfg Config
	warnings, err := file.DecodeINI(&cfg)
	providers.LogWarnings(ctx, warnings)
	if err != nil {
		return nil, err
	}
	return connect(ctx, cfg.Global, env)
}

func connect(ctx context.Context, cfg Global, env driver.Env) (driver.Driver, error) {
	creds, err := findCredentials(ctx, cfg, env.Now)
	if err != nil {
		return nil, err
	}
	return newCloud(ctx, cfg, creds, env)
}

// cloud is the driver.
type cloud struct {
	placement
	cfg  Global
	api  *compute.Service
	kms  *cloudkms.Service
	wait func(context.Context, time.Duration) error // for pauses between polls

	zones      *sharedread.Value[[]string]
	subnet     *sharedread.Value[homeSubnet]
	routes     *sharedread.Value[[]*compute.Route]
	routeQuota quotaHold
	// swapForbidden is set once a pool's health check could not be changed in place.
	swapForbidden atomic.Bool

	cluster       atomic.Pointer[driver.Cluster]
	lastClusterID atomic.Pointer[string]
	patched       sync.Map            // weak.Pointer[v1.Service] to *v1.Service; see planner.service
	covered       *utilcache.Expiring // see planner.planCoverage
}

var (
	_ driver.Lister              = (*cloud)(nil)
	_ driver.Aliaser             = (*cloud)(nil)
	_ driver.Scoper              = (*cloud)(nil)
	_ driver.LocalIdentifier     = (*cloud)(nil)
	_ driver.PodCIDRReporter     = (*cloud)(nil)
	_ driver.Initializer         = (*cloud)(nil)
	_ driver.AccountNamer        = (*cloud)(nil)
	_ driver.LoadBalancerPlanner = (*cloud)(nil)
	_ driver.Router              = (*cloud)(nil)
	_ driver.VolumeProvider      = (*cloud)(nil)
	_ driver.KeyService          = (*cloud)(nil)
)

func newCloud(ctx context.Context, cfg Global, creds credentials, env driver.Env) (driver.Driver, error) {
	reach := func(endpoint, fallback string) []option.ClientOption {
		return []option.ClientOption{
			option.WithHTTPClient(&http.Client{Transport: env.Transport(describeAPI(creds.transport)), CheckRedirect: refuseRedirects}),
			option.WithEndpoint(strings.TrimSuffix(cmp.Or(endpoint, fallback), "/") + "/"),
		}
	}
	c := &cloud{cfg: cfg, wait: env.Wait, routeQuota: quotaHold{now: env.Now}, covered: utilcache.NewExpiring()}
	var err error
	if c.api, err = compute.NewService(ctx, reach(cfg.APIEndpoint, "https://compute."+creds.universe+"/compute/v1")...); err != nil {
		return nil, err
	}
	if c.kms, err = cloudkms.NewService(ctx, reach(cfg.KMSEndpoint, "https://cloudkms."+creds.universe)...); err != nil {
		return nil, err
	}
	c.api.UserAgent, c.kms.UserAgent = "cloudkeel", "cloudkeel"
	if c.placement, err = c.findPlacement(ctx); err != nil {
		return nil, err
	}
	c.zones = sharedread.New(env.Now, c.readZones)
	c.subnet = sharedread.New(env.Now, c.readHomeSubnet)
	c.routes = sharedread.New(env.Now, c.readRoutes)
	return c, nil
}

// Initialize implements driver.Initializer.
func (c *cloud) Initialize(_ context.Context, cluster driver.Cluster) { c.cluster.Store(&cluster) }

// ServiceAccount returns the account that upstream's roles are bound to.
func (c *cloud) ServiceAccount() string { return "cloud-provider" }
