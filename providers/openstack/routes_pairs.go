package openstack

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// planPair returns the write that lets the next hop's port send from the
// route's destination.
func (c *cloud) planPair(ctx context.Context, route routers.Route) (allow func() error, err error) {
	if !c.routing.addressPairs {
		return func() error { return nil }, nil
	}
	hop, found, err := c.nextHopPort(ctx, route)
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, fmt.Errorf("no port on the networks of router %s has the address %s", c.cfg.Route.RouterID, route.NextHop)
	}
	return func() error {
		return c.editPort(ctx, hop.ID, func(p port) *ports.UpdateOpts {
			if !p.Secured || slices.ContainsFunc(p.AddressPairs, pairOf(route)) {
				return nil
			}
			return &ports.UpdateOpts{AllowedAddressPairs: new(append(p.AddressPairs, ports.AddressPair{IPAddress: route.DestinationCIDR}))}
		})
	}, nil
}

func (c *cloud) revokePair(ctx context.Context, route routers.Route) error {
	if !c.routing.addressPairs {
		return nil
	}
	hop, found, err := c.nextHopPort(ctx, route)
	if err != nil || !found {
		return err
	}
	return c.editPort(ctx, hop.ID, func(p port) *ports.UpdateOpts {
		if !slices.ContainsFunc(p.AddressPairs, pairOf(route)) {
			return nil
		}
		return &ports.UpdateOpts{AllowedAddressPairs: new(slices.DeleteFunc(p.AddressPairs, pairOf(route)))}
	})
}

func pairOf(route routers.Route) func(ports.AddressPair) bool {
	return func(pair ports.AddressPair) bool { return pair.IPAddress == route.DestinationCIDR }
}

// nextHopPort looks only on the router's networks: another network of the
// project may use the same addresses.
func (c *cloud) nextHopPort(ctx context.Context, route routers.Route) (hop port, found bool, err error) {
	interfaces, err := c.portsOf(ctx, c.cfg.Route.RouterID)
	if err != nil {
		return port{}, false, err
	}
	candidates, err := c.portsWhere(ctx, "fixed_ips", "ip_address="+route.NextHop, func(p port) bool {
		_, holds := p.subnetOf(ipOf(route.NextHop))
		return holds && slices.ContainsFunc(interfaces, func(i port) bool { return i.NetworkID == p.NetworkID })
	})
	if len(candidates) == 0 {
		return port{}, false, err
	}
	return candidates[0], true, err
}

// routedPorts returns every port on the router's networks.
func (c *cloud) routedPorts(ctx context.Context) (all []port, err error) {
	interfaces, err := c.portsOf(ctx, c.cfg.Route.RouterID)
	if err != nil {
		return nil, err
	}
	for _, network := range slicesx.SortedSet(slicesx.Map(interfaces, func(i port) string { return i.NetworkID })) {
		found, err := c.portsWhere(ctx, "network_id", network, func(p port) bool { return p.NetworkID == network })
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// blocks reports whether the port is the hop, and may not send from the range.
func (p port) blocks(hop netip.Addr, pods netip.Prefix) bool {
	_, isHop := p.subnetOf(hop)
	return isHop && p.Secured && !slices.ContainsFunc(p.AddressPairs, func(pair ports.AddressPair) bool {
		allowed, err := netip.ParsePrefix(pair.IPAddress)
		return err == nil && allowed.Bits() <= pods.Bits() && allowed.Contains(pods.Addr())
	})
}
