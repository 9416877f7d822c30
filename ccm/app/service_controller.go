package app

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	stockapp "k8s.io/cloud-provider/app"
	servicecontroller "k8s.io/cloud-provider/controllers/service"
	"k8s.io/cloud-provider/names"
	controllermanager "k8s.io/controller-manager/app"
	"k8s.io/controller-manager/controller"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/syncednodes"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// startServices starts the stock Service controller. The stock initializer
// would keep the controller to itself, and so leave no way to prune it.
func (c *controllers) startServices(ctx context.Context, shared controllermanager.ControllerContext) (_ controller.Interface, started bool, _ error) {
	if !c.cloud.Supports(driver.LoadBalancers) {
		klog.InfoS("Load balancers are off", "reason", "the provider or its config has none")
		return nil, false, nil
	}
	client, err := c.config.ClientBuilder.Client(stockapp.DefaultInitFuncConstructors[names.ServiceLBController].InitContext.ClientName)
	if err != nil {
		return nil, false, err
	}
	core, settings := c.config.SharedInformers.Core().V1(), c.config.ComponentConfig
	stock, err := servicecontroller.New(c.cloud, client, core.Services(), core.Nodes(), settings.KubeCloudShared.ClusterName, utilfeature.DefaultFeatureGate)
	if err != nil {
		return nil, false, err
	}
	go stock.Run(ctx, int(settings.ServiceController.ConcurrentServiceSyncs), shared.ControllerManagerMetrics)

	if record, found := syncednodes.Of(stock); found {
		services := core.Services().Lister()
		go wait.Until(func() { record.Prune(services) }, time.Minute, ctx.Done())
	}
	return nil, true, nil
}
