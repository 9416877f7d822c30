package gce

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	routeDescription = "k8s-node-route"
	routePriority    = 1000
	// longestRoutePrefix leaves room in a name for a dash and a Node's UID.
	longestRoutePrefix = 26
	// routeListAge lets creates use the listing that their pass began with.
	routeListAge = time.Minute
)

func routePrefix(clusterName string) string {
	return clusterName[:min(len(clusterName), longestRoutePrefix)] + "-"
}

// routeNames returns the names to try. Upstream's has room for one route per
// Node, so it goes to the IPv4 one.
func routeNames(req driver.RouteRequest) []string {
	prefix := routePrefix(req.ClusterName)
	sum := sha256.Sum256([]byte(req.NameHint + " " + req.Destination.String()))
	usual, unique := prefix+req.NameHint, fmt.Sprintf("%s%x", prefix, sum[:16])
	if req.Destination.Addr().Is4() && namePattern.MatchString(usual) {
		return []string{usual, unique}
	}
	return []string{unique}
}

func (c *cloud) readRoutes(ctx context.Context) (routes []*compute.Route, err error) {
	call := c.api.Routes.List(c.hostProject).Filter("description eq " + routeDescription).MaxResults(pageSize)
	err = call.Pages(ctx, func(page *compute.RouteList) error {
		routes = append(routes, page.Items...)
		return nil
	})
	return routes, classify(err)
}

// ownRoute translates a route if it is this cluster's. In a shared VPC, another
// project's cluster may have the same name.
func (c *cloud) ownRoute(clusterName string, route *compute.Route) (driver.Route, bool) {
	target := providerID(linkOf(route.NextHopInstance))
	_, foreign := c.locate(target)
	destination, err := netip.ParsePrefix(route.DestRange)
	if foreign != nil || err != nil || !strings.HasPrefix(route.Name, routePrefix(clusterName)) ||
		route.Description != routeDescription || linkOf(route.Network) != c.network {
		return driver.Route{}, false
	}
	if slices.ContainsFunc(route.Warnings, func(w *compute.RouteWarnings) bool { return w.Code == "NEXT_HOP_INSTANCE_NOT_FOUND" }) {
		return driver.Route{Name: route.Name, Destination: destination, Blackhole: true}, true
	}
	return driver.Route{Name: route.Name, Destination: destination, Target: driver.Ref{ProviderID: target}}, true
}

// Routes implements driver.Router.
func (c *cloud) Routes(ctx context.Context, clusterName string) ([]driver.Route, error) {
	all, err := c.routes.Fresh(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing routes: %w", err)
	}
	var routes []driver.Route
	for _, route := range all {
		if own, ours := c.ownRoute(clusterName, route); ours {
			routes = append(routes, own)
		}
	}
	return routes, nil
}

// CreateRoute implements driver.Router.
func (c *cloud) CreateRoute(ctx context.Context, req driver.RouteRequest) error {
	vm, err := c.locate(req.Instance.ProviderID)
	if err != nil {
		return err
	}
	names := routeNames(req)
	if !namePattern.MatchString(names[0]) {
		return fmt.Errorf("--cluster-name %q cannot start a route's name; use lower-case letters, digits and dashes", req.ClusterName)
	}
	if err := c.clearBlackholes(ctx, req); err != nil {
		return err
	}
	for _, name := range names {
		if err = c.createRouteNamed(ctx, name, vm, req); !is(err, alreadyExists) {
			break
		}
	}
	return err
}

// createRouteNamed fails with alreadyExists if another route has the name.
func (c *cloud) createRouteNamed(ctx context.Context, name string, vm link, req driver.RouteRequest) error {
	insert := func() error {
		return c.routeQuota.spend(func() error {
			return write(ctx, c, c.api.Routes.Insert(c.hostProject, &compute.Route{
				Name: name, Description: routeDescription, Network: c.network.String(), Priority: routePriority,
				DestRange: req.Destination.String(), NextHopInstance: vm.String(),
			}))
		})
	}
	taken := insert()
	if !is(taken, alreadyExists) {
		return taken
	}
	existing, err := read(ctx, c.api.Routes.Get(c.hostProject, name))
	if err != nil {
		return err
	}
	route, ours := c.ownRoute(req.ClusterName, existing)
	switch {
	case !ours || route.Destination != req.Destination:
		return taken
	case linkOf(existing.NextHopInstance) == vm:
		return nil
	}
	// The Node has moved to another VM, and a route cannot be edited.
	if err := c.DeleteRoute(ctx, req.ClusterName, route); err != nil {
		return err
	}
	return insert()
}

// clearBlackholes deletes dead routes to the destination, each on a fresh read.
func (c *cloud) clearBlackholes(ctx context.Context, req driver.RouteRequest) error {
	listed, err := c.routes.Recent(ctx, routeListAge)
	if err != nil {
		return fmt.Errorf("listing routes: %w", err)
	}
	dead := func(route *compute.Route) bool {
		if route == nil || len(route.Warnings) == 0 {
			return false
		}
		own, _ := c.ownRoute(req.ClusterName, route)
		return own.Blackhole && own.Destination == req.Destination
	}
	for _, route := range listed {
		if !dead(route) {
			continue
		}
		current, err := find(ctx, c.api.Routes.Get(c.hostProject, route.Name))
		if dead(current) {
			err = c.DeleteRoute(ctx, req.ClusterName, driver.Route{Name: route.Name})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// DeleteRoute implements driver.Router.
func (c *cloud) DeleteRoute(ctx context.Context, _ string, route driver.Route) error {
	err := remove(ctx, c, c.api.Routes.Delete(c.hostProject, route.Name))
	if err == nil {
		c.routeQuota.release()
	}
	return err
}
