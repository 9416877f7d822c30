package app

import (
	"context"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	stockapp "k8s.io/cloud-provider/app"
	stockconfig "k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	controllermanager "k8s.io/controller-manager/app"
	"k8s.io/controller-manager/controller"
	"k8s.io/controller-manager/pkg/clientbuilder"
	controllerhealthz "k8s.io/controller-manager/pkg/healthz"
	"k8s.io/klog/v2"
)

// controllers starts the controllers, in one group or, under leader
// migration, in two.
type controllers struct {
	*manager
	mu      sync.Mutex
	context *controllermanager.ControllerContext
}

func (c *controllers) run(ctx context.Context, selected func(name string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.start(ctx, selected); err != nil {
		c.fail(err)
	}
}

func (c *controllers) start(ctx context.Context, selected func(name string) bool) error {
	generic := c.config.ComponentConfig.Generic
	if c.context == nil {
		if !awaitHealthy(ctx, c.config.VersionedClient) {
			return nil
		}
		controllerContext, err := stockapp.CreateControllerContext(c.config, clientbuilder.SimpleControllerClientBuilder{ClientConfig: c.config.Kubeconfig}, ctx.Done())
		if err != nil {
			return err
		}
		c.context = &controllerContext
		c.cloud.Initialize(c.config.ClientBuilder, ctx.Done())
		c.cloud.SetInformers(c.config.SharedInformers)
	}

	initializers := stockapp.ConstructControllerInitializers(stockapp.DefaultInitFuncConstructors, c.config, c.cloud)
	initializers[names.ServiceLBController] = c.startServices
	initializers[podCIDRController] = func(ctx context.Context, _ controllermanager.ControllerContext) (controller.Interface, bool, error) {
		started, err := startPodCIDRs(ctx, c.config, c.cloud, c.podCIDRFamilies)
		return nil, started, err
	}
	for _, name := range controllerNames() {
		if !selected(name) || !controllermanager.IsControllerEnabled(name, nil, generic.Controllers) {
			continue
		}
		_, started, err := initializers[name](ctx, *c.context)
		if err != nil {
			return fmt.Errorf("starting %s: %w", name, err)
		}
		if started {
			klog.InfoS("Started controller", "controller", name)
			c.health.AddHealthChecker(controllerhealthz.NamedPingChecker(name))
			time.Sleep(wait.Jitter(generic.ControllerStartInterval.Duration, stockapp.ControllerStartJitter))
		}
	}
	c.config.SharedInformers.Start(ctx.Done())
	return nil
}

func newInformers(config *stockconfig.CompletedConfig) informers.SharedInformerFactory {
	return informers.NewSharedInformerFactoryWithOptions(config.VersionedClient, stockapp.ResyncPeriod(config)(), informers.WithTransform(trim))
}

// trim drops what no controller reads and most of a cached Node consists of.
// Writing a trimmed Node back loses nothing: an update ignores its status and
// keeps managed fields that are left out, and status is changed by patch.
func trim(obj any) (any, error) {
	switch typed := obj.(type) {
	case *v1.Node:
		typed.Status.Images, typed.Status.Capacity, typed.Status.Allocatable, typed.ManagedFields = nil, nil, nil, nil
	case *v1.Service:
		typed.ManagedFields = nil
	}
	return obj, nil
}
