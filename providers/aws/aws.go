// Package aws is the provider for Amazon Web Services: Nodes on EC2, Classic
// and Network Load Balancers, VPC routes and EBS volumes. Importing it
// registers "aws".
package aws

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/cloudkeel/cloudkeel/internal/sharedread"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Name is the provider's name in the registry and in provider IDs.
const Name = "aws"

func init() {
	const noTagging = "the tagging controller is not supported; tag instances in their launch template"
	var flags []providers.Refusal
	for _, name := range []string{
		"tags", "resources", "tagging-controller-rate-limit", "tagging-controller-burst-limit",
		"tagging-controller-concurrent-node-syncs", "tagging-controller-enable-batching",
	} {
		flags = append(flags, providers.Refusal{Name: name, Reason: noTagging})
	}
	providers.Register(providers.Provider{
		Name:               Name,
		Prototype:          (*cloud)(nil),
		Open:               open,
		OpenHosts:          openHosts,
		RefusedFlags:       flags,
		RefusedControllers: []providers.Refusal{{Name: "tagging", Reason: noTagging}},
	})
}

// Clients are ready SDK clients, all for one region. The provider works on
// copies, with the core's HTTP layer on top of their own HTTP clients.
type Clients struct {
	EC2   *ec2.Client
	ELB   *elb.Client
	ELBv2 *elbv2.Client
	// IMDS may be nil if the config is complete for running off-instance.
	IMDS *imds.Client
}

// New returns the provider, with credentials from the SDK's default chain.
// ctx covers start-up only.
func New(ctx context.Context, cfg Config, opts ...providers.Option) (*providers.Cloud, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	return providers.New(Name, func(env driver.Env) (driver.Driver, error) { return connect(ctx, cfg, env) }, opts...)
}

// NewFromClients returns the provider on the given clients. Their region,
// credentials and endpoints stand in place of those in cfg.
func NewFromClients(ctx context.Context, cfg Config, clients Clients, opts ...providers.Option) (*providers.Cloud, error) {
	if clients.EC2 == nil || clients.ELB == nil || clients.ELBv2 == nil {
		return nil, errors.New("the EC2, ELB and ELBv2 clients are all required")
	}
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	return providers.New(Name, func(env driver.Env) (driver.Driver, error) { return newCloud(ctx, cfg.Global, clients, env) }, opts...)
}

func open(ctx context.Context, file config.File, env driver.Env) (driver.Driver, error) {
	cfg, err := decodeConfig(ctx, file)
	if err != nil {
		return nil, err
	}
	return connect(ctx, cfg, env)
}

func decodeConfig(ctx context.Context, file config.File) (cfg Config, err error) {
	warnings, err := file.DecodeINI(&cfg)
	providers.LogWarnings(ctx, warnings)
	return cfg, err
}

func connect(ctx context.Context, cfg Config, env driver.Env) (driver.Driver, error) {
	clients, err := newClients(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return newCloud(ctx, cfg.Global, clients, env)
}

// cloud is the driver.
type cloud struct {
	Clients
	placement
	cfg Global

	labels       *labeler
	network      *sharedread.Value[network]
	groups       *sharedread.Value[securityGroups]
	targetGroups *sharedread.Value[[]targetGroup]
	routeTableID atomic.Pointer[string] // as last found
}

var (
	_ driver.Lister              = (*cloud)(nil)
	_ driver.Aliaser             = (*cloud)(nil)
	_ driver.Labeler             = (*cloud)(nil)
	_ driver.LocalIdentifier     = (*cloud)(nil)
	_ driver.LoadBalancerPlanner = (*cloud)(nil)
	_ driver.VolumeProvider      = (*cloud)(nil)
	_ driver.Router              = (*cloud)(nil)
)

func newCloud(ctx context.Context, cfg Global, clients Clients, env driver.Env) (driver.Driver, error) {
	c := &cloud{Clients: instrument(clients, env), cfg: cfg}
	var err error
	if c.placement, err = c.findPlacement(ctx); err != nil {
		return nil, err
	}
	c.labels = newLabeler(c.EC2, cfg, env.Now)
	c.network = sharedread.New(env.Now, c.readNetwork)
	c.groups = sharedread.New(env.Now, c.readSecurityGroups)
	c.targetGroups = sharedread.New(env.Now, c.readTargetGroups)
	return c, nil
}
