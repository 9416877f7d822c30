package azure

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// routeSeparator ends the Node's part of a route's name.
const routeSeparator = "____"

func routeName(node string, destination netip.Prefix) string {
	return node + routeSeparator + strings.NewReplacer(".", "", ":", "", "/", "").Replace(destination.String())
}

func (c *cloud) routeTableID() resourceID {
	return c.cfg.networkID(c.cfg.RouteTableResourceGroup, "routeTables", c.cfg.RouteTableName)
}

// podRoute reads a route that could be a Node's. Others are the user's.
func podRoute(route *armnetwork.Route) (driver.Route, bool) {
	p := opt.Val(route.Properties)
	destination, err := netip.ParsePrefix(opt.Val(p.AddressPrefix))
	node, _, _ := strings.Cut(opt.Val(route.Name), routeSeparator)
	// A default route overlaps every cluster's range, and leads to a firewall.
	ok := err == nil && destination.Bits() > 0 && node != "" && is(p.NextHopType, armnetwork.RouteNextHopTypeVirtualAppliance)
	return driver.Route{Name: opt.Val(route.Name), Destination: destination.Masked(), Target: driver.Ref{Name: strings.ToLower(node)}}, ok
}

// Routes implements driver.Router.
func (c *cloud) Routes(ctx context.Context, _ string) ([]driver.Route, error) {
	table, err := c.routeTables.current(ctx, c.routeTableID())
	if err != nil {
		return nil, err
	}
	var routes []driver.Route
	for _, have := range opt.Val(opt.Val(table).Properties).Routes {
		if route, ok := podRoute(have); ok {
			routes = append(routes, route)
		}
	}
	return routes, nil
}

// CreateRoute implements driver.Router.
func (c *cloud) CreateRoute(ctx context.Context, req driver.RouteRequest) error {
	if unmanaged(req.Target.Node) {
		return nil
	}
	f := familyOf(req.Destination.Addr())
	hop := internalIP(req.Instance.Addresses, f)
	if !hop.IsValid() {
		return fmt.Errorf("%w: Node %s has no private %s address to route to", driver.ErrRejected, req.Target.Name, f)
	}
	wanted := &armnetwork.Route{Name: new(routeName(req.Target.Name, req.Destination)), Properties: &armnetwork.RoutePropertiesFormat{
		AddressPrefix: new(req.Destination.String()), NextHopType: new(armnetwork.RouteNextHopTypeVirtualAppliance), NextHopIPAddress: new(hop.String()),
	}}
	return c.editRoutes(ctx, func(routes []*armnetwork.Route) ([]*armnetwork.Route, error) {
		var kept []*armnetwork.Route
		for _, have := range routes {
			route, ours := podRoute(have)
			switch {
			case route.Destination != req.Destination:
				kept = append(kept, have)
			case !ours:
				return nil, fmt.Errorf("the route %s already covers %s, and leads to no Node", route.Name, req.Destination)
			case route.Target.Name == req.Target.Name && addressOf(opt.Val(have.Properties.NextHopIPAddress)) == hop:
				return routes, nil
			}
		}
		return append(kept, wanted), nil
	})
}

// DeleteRoute implements driver.Router.
func (c *cloud) DeleteRoute(ctx context.Context, _ string, stale driver.Route) error {
	return c.editRoutes(ctx, func(routes []*armnetwork.Route) ([]*armnetwork.Route, error) {
		return slicesx.Where(routes, func(have *armnetwork.Route) bool {
			route, _ := podRoute(have)
			return route.Destination != stale.Destination || !strings.EqualFold(route.Name, stale.Name)
		}), nil
	})
}

// editRoutes creates the table if it is missing and a route is wanted.
func (c *cloud) editRoutes(ctx context.Context, change func([]*armnetwork.Route) ([]*armnetwork.Route, error)) error {
	return c.routeTables.apply(ctx, c.routeTableID(), func(table *armnetwork.RouteTable) (bool, error) {
		before := opt.Val(table.Properties).Routes
		after, err := change(before)
		if err != nil || slices.Equal(before, after) {
			return false, err
		}
		filled(&table.Properties).Routes = explicit(after)
		table.Location = cmp.Or(table.Location, &c.cfg.Location)
		if strings.EqualFold(c.cfg.RouteTableResourceGroup, c.cfg.ResourceGroup) {
			c.cfg.applyTags(&table.Tags)
		}
		return true, nil
	})
}
