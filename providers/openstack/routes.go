package openstack

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/extraroutes"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/osapi"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// routing is what Neutron's extensions allow.
type routing struct {
	supported, atomic, addressPairs bool
}

type router struct {
	Routes   []routers.Route
	Revision *int `json:"revision_number"`
}

func (c *cloud) readRouting(ctx context.Context) (routing, error) {
	type extension struct{ Alias string }
	extensions, err := osapi.Collection[extension]{Path: "extensions"}.List(ctx, c.Network, nil)
	has := func(alias string) bool { return slices.Contains(extensions, extension{alias}) }
	return routing{
		supported: has("extraroute") || has("extraroute-atomic"), atomic: has("extraroute-atomic"), addressPairs: has("allowed-address-pairs"),
	}, err
}

func (c *cloud) router(ctx context.Context) (router, error) {
	return osapi.Get[router](ctx, c.Network, "routers", "router", c.cfg.Route.RouterID)
}

// routeName tells apart two routes to one destination.
func routeName(r routers.Route) string { return r.DestinationCIDR + " via " + r.NextHop }

// Routes returns all of the router's routes, since none bears an owner's mark.
// One whose next hop is no Node's address is a blackhole. A Node's own route is
// left out while it lacks its address pair, so that CreateRoute finishes it.
func (c *cloud) Routes(ctx context.Context, _ string) ([]driver.Route, error) {
	current, err := c.router(ctx)
	if err != nil {
		return nil, err
	}
	holders, err := c.nodesByAddress()
	if err != nil {
		return nil, err
	}
	var routes []driver.Route
	hops := sync.OnceValues(func() ([]port, error) { return c.routedPorts(ctx) })
	for _, r := range current.Routes {
		destination, err := netip.ParsePrefix(r.DestinationCIDR)
		if err != nil {
			return nil, fmt.Errorf("the router has a route to %q: %w", r.DestinationCIDR, err)
		}
		nodes := holders[ipOf(r.NextHop)]
		route := driver.Route{Name: routeName(r), Destination: destination, Blackhole: len(nodes) == 0}
		// A Node whose server is gone may still show an address that another has now.
		owns := func(node *v1.Node) bool {
			return node.Spec.PodCIDR == r.DestinationCIDR || slices.Contains(node.Spec.PodCIDRs, r.DestinationCIDR)
		}
		owner := slices.IndexFunc(nodes, owns)
		if len(nodes) > 0 {
			route.Target.Name = nodes[max(owner, 0)].Name
		}
		if _, paired := c.paired.Load(r); owner >= 0 && c.routing.addressPairs && !paired {
			candidates, err := hops()
			if err != nil {
				return nil, err
			}
			if slices.ContainsFunc(candidates, func(p port) bool { return p.blocks(ipOf(r.NextHop), destination) }) {
				continue
			}
			c.paired.Store(r, true)
		}
		routes = append(routes, route)
	}
	return routes, nil
}

func (c *cloud) nodesByAddress() (map[netip.Addr][]*v1.Node, error) {
	nodes, err := c.nodes()
	if err != nil {
		return nil, fmt.Errorf("routes are matched to Nodes by address: %w", err)
	}
	holders := map[netip.Addr][]*v1.Node{}
	for _, node := range nodes {
		for _, address := range node.Status.Addresses {
			if ip := ipOf(address.Address); ip.IsValid() {
				holders[ip] = append(holders[ip], node)
			}
		}
	}
	return holders, nil
}

// CreateRoute adds the route first: without one, nothing would show that the
// address pair is ours to remove.
func (c *cloud) CreateRoute(ctx context.Context, req driver.RouteRequest) error {
	addresses := req.Instance.Addresses
	if req.Target.Node != nil {
		addresses = req.Target.Node.Status.Addresses
	}
	hop, ok := firstAddress(addresses, req.Destination.Addr().Is6(), v1.NodeInternalIP)
	if !ok {
		return fmt.Errorf("the Node %s has no InternalIP of the same family as %s", req.Target.Name, req.Destination)
	}
	route := routers.Route{DestinationCIDR: req.Destination.String(), NextHop: hop.String()}
	holders, err := c.nodesByAddress()
	if err != nil {
		return err
	}
	err = c.deleteRoutes(ctx, func(r routers.Route) bool {
		return r != route && r.DestinationCIDR == route.DestinationCIDR && len(holders[ipOf(r.NextHop)]) == 0
	})
	if err != nil {
		return err
	}

	allowPair, err := c.planPair(ctx, route)
	if err != nil {
		return err
	}
	c.paired.Delete(route)
	if err := c.setRoute(ctx, route, true); err != nil {
		return err
	}
	if err := allowPair(); err != nil {
		return err
	}
	c.paired.Store(route, true)
	return nil
}

// DeleteRoute implements driver.Router.
func (c *cloud) DeleteRoute(ctx context.Context, _ string, route driver.Route) error {
	return c.deleteRoutes(ctx, func(r routers.Route) bool { return routeName(r) == route.Name })
}

// deleteRoutes removes each address pair first, while its route still leads to it.
func (c *cloud) deleteRoutes(ctx context.Context, match func(routers.Route) bool) error {
	current, err := c.router(ctx)
	if err != nil {
		return err
	}
	for _, route := range slicesx.Where(current.Routes, match) {
		c.paired.Delete(route)
		if err := c.revokePair(ctx, route); err != nil {
			return err
		}
		if err := c.setRoute(ctx, route, false); err != nil {
			return err
		}
	}
	return nil
}

func (c *cloud) setRoute(ctx context.Context, route routers.Route, present bool) error {
	id := c.cfg.Route.RouterID
	return c.rewrite(ctx, "router "+id, func() error {
		one := extraroutes.Opts{Routes: &[]routers.Route{route}}
		switch {
		case c.routing.atomic && present:
			return extraroutes.Add(ctx, c.Network, id, one).Err
		case c.routing.atomic:
			return extraroutes.Remove(ctx, c.Network, id, one).Err
		}
		current, err := c.router(ctx)
		if err != nil || slices.Contains(current.Routes, route) == present {
			return err
		}
		routes := append([]routers.Route{}, slicesx.Without(current.Routes, *one.Routes)...)
		if present {
			routes = append(routes, route)
		}
		return routers.Update(ctx, c.Network, id, routers.UpdateOpts{Routes: &routes, RevisionNumber: current.Revision}).Err
	})
}
