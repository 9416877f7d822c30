package openstack

import (
	"context"
	"maps"
	"net/url"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/nova"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Instance implements driver.Driver.
func (c *cloud) Instance(ctx context.Context, ref driver.Ref) (driver.Instance, error) {
	server, err := c.server(ctx, ref)
	if err != nil {
		return driver.Instance{}, err
	}
	ports, err := c.portsOf(ctx, server.ID)
	if err != nil {
		return driver.Instance{}, err
	}
	instances, err := c.describe(ctx, []nova.Server{server}, ports, func(nova.Server) *v1.Node { return ref.Node })
	if err != nil {
		return driver.Instance{}, err
	}
	return instances[0], nil
}

func (c *cloud) server(ctx context.Context, ref driver.Ref) (nova.Server, error) {
	if ref.ProviderID == "" {
		return c.nova.ByName(ctx, ref.Name)
	}
	id, err := c.serverID(ref.ProviderID)
	if err != nil {
		return nova.Server{}, err
	}
	return c.nova.ByID(ctx, id)
}

// ListInstances implements driver.Lister.
func (c *cloud) ListInstances(ctx context.Context) ([]driver.Instance, error) {
	servers, err := c.nova.List(ctx)
	if err != nil {
		return nil, err
	}
	ports, err := neutronPorts.List(ctx, c.Network, portFields)
	if err != nil {
		return nil, err
	}
	nodes, _ := c.nodes() // without them, addresses are in their default order
	byServer := map[string]*v1.Node{}
	for _, node := range nodes {
		if id, err := c.serverID(node.Spec.ProviderID); err == nil {
			byServer[id] = node
		}
	}
	return c.describe(ctx, servers, ports, func(s nova.Server) *v1.Node { return byServer[s.ID] })
}

func (c *cloud) describe(ctx context.Context, servers []nova.Server, ports []port, nodeOf func(nova.Server) *v1.Node) ([]driver.Instance, error) {
	types, err := c.nova.InstanceTypes(ctx, servers)
	if err != nil {
		return nil, err
	}
	trunked, err := c.trunkAddresses(ctx, ports)
	if err != nil {
		return nil, err
	}
	attached := map[string][]port{}
	for _, p := range ports {
		attached[p.DeviceID] = append(attached[p.DeviceID], p)
	}
	instances := make([]driver.Instance, len(servers))
	for i, s := range servers {
		instances[i] = driver.Instance{
			ProviderID: c.providerID(s.ID), NodeName: s.Name, Aliases: []string{s.Name},
			State: s.State(), Type: types[i], Zone: nova.Label(s.Zone), Region: c.cfg.Global.Region,
			Addresses: c.addressing.of(s, attached[s.ID], trunked[s.ID], nodeOf(s)),
		}
	}
	return instances, nil
}

// byNetwork holds addresses by the name of their network.
type byNetwork = map[string][]nova.Address

// trunkAddresses returns the addresses of each server's subports, which Nova
// does not know of.
func (c *cloud) trunkAddresses(ctx context.Context, ports []port) (map[string]byNetwork, error) {
	serverOf, known := map[string]string{}, map[string]port{}
	for _, p := range ports {
		known[p.ID] = p
		for _, sub := range p.Trunk.SubPorts {
			serverOf[sub.PortID] = p.DeviceID
		}
	}
	if len(serverOf) == 0 {
		return nil, nil
	}
	subports := slices.Sorted(maps.Keys(serverOf))
	unread := slices.DeleteFunc(slices.Clone(subports), func(id string) bool { return known[id].ID != "" })
	read, err := neutronPorts.ListAny(ctx, c.Network, portFields, "id", unread)
	if err != nil {
		return nil, err
	}
	for _, p := range read {
		known[p.ID] = p
	}
	networks, err := neutronNetworks.List(ctx, c.Network, url.Values{"fields": {"id", "name"}})
	if err != nil {
		return nil, err
	}
	names := map[string]string{}
	for _, n := range networks {
		names[n.ID] = n.Name
	}

	addresses := map[string]byNetwork{}
	for _, id := range subports {
		server, network := serverOf[id], names[known[id].NetworkID]
		if addresses[server] == nil {
			addresses[server] = byNetwork{}
		}
		for _, ip := range known[id].FixedIPs {
			addresses[server][network] = append(addresses[server][network], nova.Address{Addr: ip.IPAddress})
		}
	}
	return addresses, nil
}
