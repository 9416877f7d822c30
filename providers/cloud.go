// Package providers turns a driver into a complete Kubernetes cloud provider,
// and keeps the registry of providers by name.
//
// A [Cloud] that has been given a cluster, by Initialize and SetInformers,
// calls an instance gone only with proof. One that has not is unguarded: it
// reports the cloud's own fresh answer, so credentials for the wrong account
// make every instance look gone.
package providers

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"
	utilwait "k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/balancer"
	"github.com/cloudkeel/cloudkeel/internal/cluster"
	"github.com/cloudkeel/cloudkeel/internal/guard"
	"github.com/cloudkeel/cloudkeel/internal/inventory"
	"github.com/cloudkeel/cloudkeel/internal/routes"
	"github.com/cloudkeel/cloudkeel/internal/transport"
	"github.com/cloudkeel/cloudkeel/internal/wait"
	"github.com/cloudkeel/cloudkeel/internal/writegate"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

// Cloud is a driver with the core's inventory, deletion guard and
// load-balancer logic around it. It is safe for concurrent use.
type Cloud struct {
	name     string
	driver   driver.Driver
	settings Settings

	inventory *inventory.Inventory
	view      *cluster.View
	events    *cluster.Events
	guard     *guard.Guard
	gate      writegate.Gate
	balancer  *balancer.Balancer // nil if unsupported
	routes    *routes.Table      // nil if unsupported
	volumes   []*volumes.Manager
}

var (
	_ cloudprovider.Interface    = (*Cloud)(nil)
	_ cloudprovider.InformerUser = (*Cloud)(nil)
)

// New makes a Cloud around the driver that build returns. Provider packages
// call it from their typed constructors.
func New(name string, build func(driver.Env) (driver.Driver, error), opts ...Option) (*Cloud, error) {
	settings, env, err := newEnv(name, opts)
	if err != nil {
		return nil, err
	}
	d, err := build(env)
	if err != nil {
		return nil, fmt.Errorf("starting provider %s: %w", name, err)
	}
	c := &Cloud{name: name, driver: d, settings: settings}
	c.assemble()
	c.assembleVolumes()
	return c, nil
}

func newEnv(name string, opts []Option) (Settings, driver.Env, error) {
	settings := DefaultSettings()
	for _, opt := range opts {
		opt(&settings)
	}
	if err := settings.validate(); err != nil {
		return settings, driver.Env{}, err
	}
	limit := rate.Limit(settings.CloudQPS)
	if limit == 0 {
		limit = rate.Inf
	}
	layer := transport.Layer{
		Provider: name, Clock: settings.Clock, Limiter: rate.NewLimiter(limit, settings.CloudBurst),
		Timeout: settings.CloudTimeout, LongPollTimeout: settings.LongPollTimeout, ReadOnly: settings.ReadOnly,
	}
	sleep := func(ctx context.Context, d time.Duration) error { return wait.For(ctx, settings.Clock, d) }
	return settings, driver.Env{Transport: layer.For, Now: settings.Clock.Now, Wait: sleep}, nil
}

func (c *Cloud) assemble() {
	s := c.settings
	c.gate.ReadOnly = s.ReadOnly
	var lister driver.Lister
	if c.Supports(driver.Listing) {
		lister = c.driver.(driver.Lister)
	}
	c.inventory = inventory.New(c.name, c.driver, lister, s.Clock, s.InstanceCacheAge)
	c.view = cluster.NewView(c.name, c.inventory)
	c.events = cluster.NewEvents(s.Clock)
	c.guard = &guard.Guard{
		Provider: c.name, Driver: c.driver, Inventory: c.inventory, View: c.view, Events: c.events,
		Clock: s.Clock, Grace: s.NodeDeletionGrace, SkipProof: !s.NodeDeletionProof,
	}
	if c.Supports(driver.LoadBalancers) {
		c.balancer = &balancer.Balancer{
			Provider: c.name, Planner: c.driver.(driver.LoadBalancerPlanner), Inventory: c.inventory, View: c.view,
			Events: c.events, Guard: c.guard, Gate: &c.gate, Clock: s.Clock, Timeout: s.LoadBalancerTimeout,
		}
	}
	if c.Supports(driver.Routes) {
		c.routes = &routes.Table{
			Router: c.driver.(driver.Router), Inventory: c.inventory, View: c.view, Gate: &c.gate, ClusterCIDRs: s.ClusterCIDRs,
		}
	}
}

// Initialize connects to Kubernetes, and starts the drift check if it is on.
// What it starts ends when stop is closed.
func (c *Cloud) Initialize(builder cloudprovider.ControllerClientBuilder, stop <-chan struct{}) {
	c.view.Attach()
	ctx := utilwait.ContextForChannel(stop)
	if err := c.connect(ctx, builder); err != nil {
		klog.FromContext(ctx).Error(err, "Connecting the provider to Kubernetes failed", "provider", c.name)
	}
	if c.balancer != nil && c.settings.Drift != DriftOff {
		go c.balancer.WatchDrift(ctx, c.settings.DriftPeriod, c.settings.Drift == DriftRepair)
	}
}

func (c *Cloud) connect(ctx context.Context, builder cloudprovider.ControllerClientBuilder) error {
	identity := c.name + "-cloud-provider"
	recorder, err := c.events.Connect(ctx, builder, identity)
	if err != nil {
		return err
	}
	if initializer, ok := c.driver.(driver.Initializer); ok {
		if namer, ok := c.driver.(driver.AccountNamer); ok {
			identity = namer.ServiceAccount()
		}
		client, err := builder.Client(identity)
		if err != nil {
			return err
		}
		initializer.Initialize(ctx, driver.Cluster{Client: client, Recorder: recorder, Nodes: c.view})
	}
	return nil
}

// SetInformers gives the core its Nodes and Services. The caller starts the
// factory afterwards. A wrapper around Cloud must pass this call on, or no
// missing instance can be proved gone.
func (c *Cloud) SetInformers(factory informers.SharedInformerFactory) {
	c.view.Attach()
	err := c.view.WatchNodes(factory, func(node *v1.Node) {
		c.inventory.Forget(inventory.RefOf(node))
		c.guard.Forget(node)
	})
	if err == nil && c.balancer != nil {
		err = c.view.WatchServices(factory, c.balancer.Forget)
	}
	if err != nil {
		klog.Background().Error(err, "The provider cannot use these informers", "provider", c.name)
	}
}

// Drain refuses all further cloud writes and waits for those under way. When it
// returns nil, another process may take over.
func (c *Cloud) Drain(ctx context.Context) error {
	return c.gate.Close(ctx)
}

// Driver returns the driver. Calls made on it bypass the core.
func (c *Cloud) Driver() driver.Driver { return c.driver }

// ProviderName returns the name that the provider was made with.
func (c *Cloud) ProviderName() string { return c.name }

// HasClusterID is always true: a driver that needs a cluster ID does not start
// without one.
func (c *Cloud) HasClusterID() bool { return true }

// Instances is always supported.
func (c *Cloud) Instances() (cloudprovider.Instances, bool) { return instances{c}, true }

// InstancesV2 is always supported.
func (c *Cloud) InstancesV2() (cloudprovider.InstancesV2, bool) { return instancesV2{c}, true }

// Zones is always supported.
func (c *Cloud) Zones() (cloudprovider.Zones, bool) { return zones{c}, true }

// Clusters is never supported. No controller uses it.
func (c *Cloud) Clusters() (cloudprovider.Clusters, bool) { return nil, false }

// LoadBalancer is supported if the driver plans load balancers.
func (c *Cloud) LoadBalancer() (cloudprovider.LoadBalancer, bool) {
	if c.balancer == nil {
		return nil, false
	}
	return c.balancer, true
}

// Routes is supported if the driver has routes.
func (c *Cloud) Routes() (cloudprovider.Routes, bool) {
	if c.routes == nil {
		return nil, false
	}
	return c.routes, true
}
