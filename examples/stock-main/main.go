// Command stock-main is a plain k8s.io/cloud-provider binary that gains a
// provider by one blank import.
package main

import (
	"os"

	"k8s.io/apimachinery/pkg/util/wait"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	"k8s.io/component-base/cli"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/klog/v2"

	_ "github.com/cloudkeel/cloudkeel/providers/aws"
)

func main() {
	opts, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		klog.Fatal(err)
	}
	os.Exit(cli.Run(app.NewCloudControllerManagerCommand(
		opts, openCloud, app.DefaultInitFuncConstructors, names.CCMControllerAliases(), cliflag.NamedFlagSets{}, wait.NeverStop)))
}

func openCloud(c *config.CompletedConfig) cloudprovider.Interface {
	chosen := c.ComponentConfig.KubeCloudShared.CloudProvider
	cloud, err := cloudprovider.InitCloudProvider(chosen.Name, chosen.CloudConfigFile)
	if err != nil || cloud == nil {
		klog.Fatalf("Cannot start provider %q: %v", chosen.Name, err)
	}
	return cloud
}
