package gce

import (
	"context"
	"errors"
	"fmt"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

var _ driver.SelfChecker = (*cloud)(nil)

// absentName is read to try a permission, which the API checks before existence.
const absentName = "cloudkeel-doctor"

// Identity implements driver.SelfChecker.
func (c *cloud) Identity(ctx context.Context, _ string) (driver.Identity, error) {
	id, err := c.currentClusterID(ctx)
	return driver.Identity{
		Place: fmt.Sprintf("Project %s, region %s, network %s", c.project, c.region, c.network.name()),
		Mark:  id, MarkSource: "the ConfigMap kube-system/" + clusterIDMap,
	}, err
}

func (c *cloud) currentClusterID(ctx context.Context) (string, error) {
	cluster := c.cluster.Load()
	if cluster == nil {
		return "", errors.New("the cluster ID is in Kubernetes; call Initialize first")
	}
	id, _, err := c.readClusterID(ctx, cluster.Client.CoreV1())
	return id, err
}

// SelfChecks implements driver.SelfChecker.
func (c *cloud) SelfChecks(string) []driver.Check {
	const (
		balancers  = driver.LoadBalancers
		noExternal = "External load balancers do not work."
		noInternal = "Internal load balancers do not work."
	)
	check := func(permission string, needs driver.Capability, without string, run action) driver.Check {
		return driver.Check{Name: "compute." + permission, Needs: needs, Without: without, Run: run}
	}
	api := c.api
	return []driver.Check{
		check("instances.get", "", "", getting(api.Instances.Get(c.project, c.localZone, absentName))),
		check("instances.list", "", "Each VM is read by itself.", listing(api.Instances.List(c.project, c.localZone).MaxResults(1).Fields("items/name"))),
		check("zones.list", "", "Only the local zone and those with Nodes are searched.", listing(api.Zones.List(c.project).MaxResults(1))),
		check("routes.list", driver.Routes, "", listing(api.Routes.List(c.hostProject).MaxResults(1))),
		check("routes.get", driver.Routes, "", getting(api.Routes.Get(c.hostProject, absentName))),
		check("forwardingRules.get", balancers, "", getting(api.ForwardingRules.Get(c.project, c.region, absentName))),
		check("addresses.get", balancers, "", getting(api.Addresses.Get(c.project, c.region, absentName))),
		check("addresses.list", balancers, "", listing(api.Addresses.List(c.project, c.region).MaxResults(1))),
		check("firewalls.get", balancers, "", getting(api.Firewalls.Get(c.hostProject, absentName))),
		check("targetPools.get", balancers, noExternal, getting(api.TargetPools.Get(c.project, c.region, absentName))),
		check("httpHealthChecks.get", balancers, noExternal, getting(api.HttpHealthChecks.Get(c.project, absentName))),
		check("regionBackendServices.get", balancers, noInternal, getting(api.RegionBackendServices.Get(c.project, c.region, absentName))),
		check("healthChecks.get", balancers, noInternal, getting(api.HealthChecks.Get(c.project, absentName))),
		check("instanceGroups.get", balancers, noInternal, getting(api.InstanceGroups.Get(c.project, c.localZone, absentName))),
		{
			Name: "compute.networks.get", Needs: balancers, Without: noInternal + " Setting subnetwork-name does without it.",
			Cure: "Check network-name and network-project-id in the config.",
			Run:  listing(api.Networks.Get(c.network.project(), c.network.name())),
		},
		{
			Name: "listing the parts of load balancers", Needs: driver.Orphans, Without: "ccm orphans does not work. The manager does.",
			Run: func(ctx context.Context) error {
				_, err := c.readSurvey(ctx)
				return err
			},
		},
	}
}

// getting takes absence for success.
func getting[C call[C, Reply], Reply any](c C) action {
	return func(ctx context.Context) error { return ignore(listing(c)(ctx), notFound) }
}

func listing[C call[C, Reply], Reply any](c C) action {
	return func(ctx context.Context) error {
		_, err := read(ctx, c)
		return err
	}
}
