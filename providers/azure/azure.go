// Package azure is the provider for Microsoft Azure: Nodes on virtual machines
// and scale sets, Standard load balancers, route tables, Managed Disks and
// Azure File shares. Importing it registers "azure".
package azure

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	utilwait "k8s.io/apimachinery/pkg/util/wait"

	"github.com/cloudkeel/cloudkeel/internal/sharedread"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Name is the provider's name in the registry and in provider IDs.
const Name = "azure"

func init() {
	const (
		noSecret = "the config is read from --cloud-config alone; mount the Secret as a file, and restart after a change"
		noIPAM   = "pod ranges are not allocated here; let kube-controller-manager allocate them"
	)
	providers.Register(providers.Provider{
		Name:      Name,
		Prototype: (*cloud)(nil),
		Open:      open,
		OpenHosts: openHosts,
		RefusedFlags: []providers.Refusal{
			{Name: "enable-dynamic-reloading", Reason: noSecret},
			{Name: "cloud-config-secret-name", Reason: noSecret},
			{Name: "cloud-config-secret-namespace", Reason: noSecret},
			{Name: "cloud-config-key", Reason: noSecret},
			{Name: "service-cluster-ip-range", Reason: noIPAM},
			{Name: "node-cidr-mask-size", Reason: noIPAM},
			{Name: "node-cidr-mask-size-ipv4", Reason: noIPAM},
			{Name: "node-cidr-mask-size-ipv6", Reason: noIPAM},
		},
		RefusedControllers: []providers.Refusal{{Name: "node-ipam", Reason: noIPAM}},
	})
}

// New returns the provider, with the credentials and endpoints that cfg and the
// environment name. ctx covers start-up only.
func New(ctx context.Context, cfg Config, opts ...providers.Option) (*providers.Cloud, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	return providers.New(Name, func(env driver.Env) (driver.Driver, error) { return connect(ctx, cfg, env) }, opts...)
}

// NewFromCredential returns the provider on what an SDK client is made from.
// These stand in place of the credentials and endpoints in cfg. The core's
// HTTP layer goes on top of options.Transport, and does the retrying.
func NewFromCredential(ctx context.Context, cfg Config, credential azcore.TokenCredential, options arm.ClientOptions, opts ...providers.Option) (*providers.Cloud, error) {
	if credential == nil {
		return nil, errors.New("a credential is required")
	}
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	return providers.New(Name, func(env driver.Env) (driver.Driver, error) { return newCloud(ctx, cfg, credential, options, env) }, opts...)
}

func open(ctx context.Context, file config.File, env driver.Env) (driver.Driver, error) {
	cfg, warnings, err := decodeConfig(file)
	providers.LogWarnings(ctx, warnings)
	if err != nil {
		return nil, err
	}
	return connect(ctx, cfg, env)
}

func connect(ctx context.Context, cfg Config, env driver.Env) (driver.Driver, error) {
	where, err := findEndpoints(ctx, cfg, env)
	if err != nil {
		return nil, err
	}
	credential, err := newCredential(cfg, where)
	if err != nil {
		return nil, err
	}
	options := azcore.ClientOptions{Cloud: where.Configuration, InsecureAllowCredentialWithHTTP: where.plainHTTP}
	return newCloud(ctx, cfg, credential, arm.ClientOptions{ClientOptions: options}, env)
}

// cloud is the driver.
type cloud struct {
	clients
	documents
	cfg Config
	now func() time.Time

	local       *sharedread.Value[driver.Instance] // nil without useInstanceMetadata
	regionZones *sharedread.Value[[]string]
	scaleSets   groupReads[[]*armcompute.VirtualMachineScaleSet]
	publicIPs   groupReads[[]*armnetwork.PublicIPAddress]
	haunts      haunts
	members     memberMemory
	cluster     atomic.Pointer[driver.Cluster]

	metadataRestsUntil atomic.Int64 // Unix nanoseconds; set when the service fails
}

var (
	_ driver.Lister              = (*cloud)(nil)
	_ driver.Aliaser             = (*cloud)(nil)
	_ driver.Scoper              = (*cloud)(nil)
	_ driver.LocalIdentifier     = (*cloud)(nil)
	_ driver.LoadBalancerPlanner = (*cloud)(nil)
	_ driver.Router              = (*cloud)(nil)
	_ driver.VolumeProvider      = (*cloud)(nil)
	_ driver.Initializer         = (*cloud)(nil)
	_ driver.Switchable          = (*cloud)(nil)
)

func newCloud(ctx context.Context, cfg Config, credential azcore.TokenCredential, options arm.ClientOptions, env driver.Env) (driver.Driver, error) {
	c := &cloud{cfg: cfg.withDefaults(), now: env.Now}
	instrument(ctx, &options, c.cfg, env)
	var err error
	if c.clients, err = newClients(cfg.SubscriptionID, credential, &options); err != nil {
		return nil, err
	}
	c.documents = newDocuments(c.clients)
	c.regionZones = sharedread.New(env.Now, c.readRegionZones)
	c.scaleSets.read, c.publicIPs.read = c.listScaleSets, c.listPublicIPs
	if cfg.UseInstanceMetadata {
		c.local = sharedread.New(env.Now, newMetadataService(c.cfg.InstanceMetadataEndpoint, env).instance)
	}
	return c, nil
}

// Disabled implements driver.Switchable.
func (c *cloud) Disabled(capability driver.Capability) bool {
	return capability == driver.Routes && c.cfg.RouteTableName == ""
}

// Initialize implements driver.Initializer.
func (c *cloud) Initialize(ctx context.Context, cluster driver.Cluster) {
	c.cluster.Store(&cluster)
	go utilwait.UntilWithContext(ctx, func(ctx context.Context) { clearOutOfService(ctx, cluster) }, taintPeriod)
}
