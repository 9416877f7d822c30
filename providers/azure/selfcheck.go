package azure

import (
	"cmp"
	"context"
	"fmt"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

var _ driver.SelfChecker = (*cloud)(nil)

// Identity implements driver.SelfChecker.
func (c *cloud) Identity(_ context.Context, clusterName string) (driver.Identity, error) {
	return driver.Identity{
		Place: fmt.Sprintf("Subscription %s, resource group %s, region %s", c.cfg.SubscriptionID, c.cfg.ResourceGroup, c.cfg.Location),
		Mark:  clusterName, MarkSource: "--cluster-name",
	}, nil
}

// SelfChecks implements driver.SelfChecker.
func (c *cloud) SelfChecks(clusterName string) []driver.Check {
	const (
		compute, network = "Microsoft.Compute/", "Microsoft.Network/"
		cureGroup        = "Check the credentials, subscriptionId and resourceGroup in the config."
	)
	cfg := c.cfg
	checks := []driver.Check{{
		Name: network + "networkInterfaces/read", Cure: cureGroup,
		Run: func(ctx context.Context) error { return firstPage(ctx, c.nicAPI.NewListPager(cfg.ResourceGroup, nil)) },
	}, {
		Name: network + "publicIPAddresses/read", Cure: cureGroup,
		Run: func(ctx context.Context) error {
			return firstPage(ctx, c.publicIPAPI.NewListPager(cfg.ResourceGroup, nil))
		},
	}, {
		Name: network + "loadBalancers/read", Needs: driver.LoadBalancers,
		Run: func(ctx context.Context) error {
			_, err := c.balancers.read(ctx, cfg.networkID(cfg.LoadBalancerResourceGroup, "loadBalancers", cmp.Or(cfg.LoadBalancerName, clusterName)))
			return err
		},
	}, {
		Name: network + "networkSecurityGroups/read", Needs: driver.LoadBalancers, Cure: "Check securityGroupName and securityGroupResourceGroup in the config.",
		Run: ifSet("securityGroupName", cfg.SecurityGroupName, func(ctx context.Context) error {
			_, err := c.firewallAPI.Get(ctx, cfg.SecurityGroupResourceGroup, cfg.SecurityGroupName, nil)
			return explain(err)
		}),
	}, {
		Name: network + "virtualNetworks/subnets/read", Needs: driver.LoadBalancers, Without: "No internal load balancer can be made.",
		Cure: "Check vnetName, vnetResourceGroup and subnetName in the config.",
		Run: ifSet("vnetName or subnetName", min(cfg.VnetName, cfg.SubnetName), func(ctx context.Context) error {
			_, err := c.subnetAPI.Get(ctx, cfg.VnetResourceGroup, cfg.VnetName, cfg.SubnetName, nil)
			return explain(err)
		}),
	}, {
		Name: "reading the region's zones", Needs: driver.LoadBalancers,
		Run: func(ctx context.Context) error {
			_, err := c.zones(ctx)
			return err
		},
	}, {
		Name: network + "routeTables/read", Needs: driver.Routes,
		Run: func(ctx context.Context) error {
			_, err := c.Routes(ctx, clusterName)
			return err
		},
	}}
	if cfg.hasVMs() {
		checks = append(checks, driver.Check{
			Name: compute + "virtualMachines/read", Cure: cureGroup,
			Run: func(ctx context.Context) error { return firstPage(ctx, c.vmAPI.NewListPager(cfg.ResourceGroup, nil)) },
		}, driver.Check{
			Name: compute + "virtualMachines/read on the subscription", Without: "Each machine outside a uniform scale set is read by itself.",
			Run: func(ctx context.Context) error {
				return firstPage(ctx, c.vmAPI.NewListAllPager(&armcompute.VirtualMachinesClientListAllOptions{StatusOnly: new("true")}))
			},
		})
	}
	if cfg.hasScaleSets() {
		checks = append(checks, driver.Check{
			Name: compute + "virtualMachineScaleSets/read", Cure: cureGroup,
			Run: func(ctx context.Context) error {
				return firstPage(ctx, c.scaleSetAPI.NewListPager(cfg.ResourceGroup, nil))
			},
		}, driver.Check{
			Name:    compute + "virtualMachineScaleSets/{virtualMachines,networkInterfaces,publicIPAddresses}/read",
			Without: "Each machine of a scale set is read by itself, which the check of the Nodes tries.", Run: c.tryAScaleSet,
		})
	}
	return checks
}

func (c *cloud) tryAScaleSet(ctx context.Context) error {
	listed, _ := c.listScaleSets(ctx, c.cfg.ResourceGroup) // a check of its own reports a failure
	set, found := slicesx.First(listed, func(set *armcompute.VirtualMachineScaleSet) bool { return !flexible(set) })
	if !found {
		return fmt.Errorf("%w: there is no uniform scale set to try it on", driver.ErrUnchecked)
	}
	_, err := c.listSetInstances(ctx, c.cfg.ResourceGroup, opt.Val(set.Name))
	return err
}

func firstPage[Page any](ctx context.Context, pager *runtime.Pager[Page]) error {
	_, err := pager.NextPage(ctx)
	return explain(err)
}

func ifSet(key, value string, read func(context.Context) error) func(context.Context) error {
	if value != "" {
		return read
	}
	return func(context.Context) error { return fmt.Errorf("%w: the config lacks %s", driver.ErrUnchecked, key) }
}
