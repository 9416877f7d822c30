package openstack

import (
	"context"
	"fmt"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/cloudkeel/cloudkeel/internal/osapi"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

var _ driver.SelfChecker = (*cloud)(nil)

// Identity implements driver.SelfChecker.
func (c *cloud) Identity(ctx context.Context, clusterName string) (driver.Identity, error) {
	mark, err := c.kubernetes.Load().clusterMark(ctx)
	return driver.Identity{
		Place: fmt.Sprintf("Region %q, cluster name %q", c.cfg.Global.Region, clusterName),
		Mark:  mark, MarkSource: "the UID of the namespace kube-system",
	}, err
}

// SelfChecks implements driver.SelfChecker.
func (c *cloud) SelfChecks(string) []driver.Check {
	listing := func(needs driver.Capability, what string, try func(context.Context, *gophercloud.ServiceClient) error, client *gophercloud.ServiceClient) driver.Check {
		return driver.Check{Name: "listing " + what, Needs: needs, Run: func(ctx context.Context) error { return try(ctx, client) }}
	}
	const balancers = driver.LoadBalancers
	checks := append(c.nova.SelfChecks(),
		listing("", "ports", neutronPorts.Try, c.Network),
		listing("", "networks", neutronNetworks.Try, c.Network),
		listing(balancers, "subnets", neutronSubnets.Try, c.Network),
		listing(balancers, "floating IPs", tryFloatingIPs, c.Network),
		listing(balancers, "load balancers", octaviaBalancers.Try, c.LoadBalancer),
		listing(balancers, "listeners", osapi.Collection[struct{}]{Path: "lbaas/listeners"}.Try, c.LoadBalancer),
		listing(balancers, "pools", osapi.Collection[struct{}]{Path: "lbaas/pools"}.Try, c.LoadBalancer),
		driver.Check{Name: "reading Octavia's versions", Needs: balancers, Run: func(ctx context.Context) error {
			_, err := c.readFeatures(ctx)
			return err
		}},
		driver.Check{Name: "reading the router", Needs: driver.Routes, Cure: "Check router-id in the config.", Run: func(ctx context.Context) error {
			_, err := c.router(ctx)
			return err
		}},
	)
	if c.cfg.LoadBalancer.ManageSecurityGroups {
		checks = append(checks, listing(balancers, "security groups", neutronGroups.Try, c.Network))
	}
	return checks
}

func tryFloatingIPs(ctx context.Context, client *gophercloud.ServiceClient) error {
	err := neutronFloatingIPs.Try(ctx, client)
	if osapi.NotFound(err) {
		return fmt.Errorf("%w: this Neutron has no floating IPs", driver.ErrUnchecked)
	}
	return err
}
