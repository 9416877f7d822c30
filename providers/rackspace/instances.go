package rackspace

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/nova"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// scheme has two slashes and no third, as the in-tree provider wrote it.
const scheme = Name + "://"

func serverID(providerID string) (string, error) {
	rest, ok := strings.CutPrefix(providerID, scheme)
	if !ok {
		return "", errors.New("want " + scheme + "<server UUID>")
	}
	return nova.ParseID(strings.TrimPrefix(rest, "/"))
}

// ParseProviderID implements driver.Driver.
func (c *cloud) ParseProviderID(providerID string) (string, error) {
	id, err := serverID(providerID)
	if err != nil {
		return "", err
	}
	return scheme + id, nil
}

// Instance implements driver.Driver.
func (c *cloud) Instance(ctx context.Context, ref driver.Ref) (driver.Instance, error) {
	server, err := c.server(ctx, ref)
	if err != nil {
		return driver.Instance{}, err
	}
	instances, err := c.describe(ctx, []nova.Server{server})
	if err != nil {
		return driver.Instance{}, err
	}
	return instances[0], nil
}

func (c *cloud) server(ctx context.Context, ref driver.Ref) (nova.Server, error) {
	if ref.ProviderID != "" {
		id, err := serverID(ref.ProviderID)
		if err != nil {
			return nova.Server{}, err
		}
		return c.nova.ByID(ctx, id)
	}
	if !isIP(ref.Name) {
		return c.nova.ByName(ctx, ref.Name)
	}
	servers, err := c.nova.List(ctx)
	if err != nil {
		return nova.Server{}, err
	}
	return nova.Only(servers, func(s nova.Server) bool { return slices.Contains(aliases(s), ref.Name) })
}

// ListInstances implements driver.Lister.
func (c *cloud) ListInstances(ctx context.Context) ([]driver.Instance, error) {
	servers, err := c.nova.List(ctx)
	if err != nil {
		return nil, err
	}
	return c.describe(ctx, servers)
}

// LocalInstance implements driver.LocalIdentifier.
func (c *cloud) LocalInstance(ctx context.Context) (driver.Instance, error) {
	identity, err := c.local.Identity(ctx)
	if err != nil {
		return driver.Instance{}, err
	}
	return driver.Instance{ProviderID: scheme + identity.UUID, NodeName: identity.Name, Region: c.region}, nil
}

func (c *cloud) describe(ctx context.Context, servers []nova.Server) ([]driver.Instance, error) {
	types, err := c.nova.InstanceTypes(ctx, servers)
	if err != nil {
		return nil, err
	}
	instances := make([]driver.Instance, len(servers))
	for i, s := range servers {
		instances[i] = driver.Instance{
			ProviderID: scheme + s.ID, NodeName: s.Name, Aliases: aliases(s),
			State: s.State(), Type: types[i], Region: c.region, Addresses: addresses(s),
		}
	}
	return instances, nil
}

// aliases are the Node names that find a server: its own, and its addresses.
func aliases(s nova.Server) []string {
	return slices.Concat([]string{s.Name}, on(s, "private"), external(s))
}

// addresses makes the ServiceNet address the InternalIP. A server without one
// uses its first public address.
func addresses(s nova.Server) []v1.NodeAddress {
	internal, public := on(s, "private"), external(s)
	if len(internal) == 0 {
		internal = public[:min(1, len(public))]
	}
	typed := func(ips []string, kind v1.NodeAddressType) []v1.NodeAddress {
		return slicesx.Map(ips, func(ip string) v1.NodeAddress { return v1.NodeAddress{Type: kind, Address: ip} })
	}
	return append(typed(internal, v1.NodeInternalIP), typed(public, v1.NodeExternalIP)...)
}

// external lists IPv4 first. Rackspace mixes the families in any order.
func external(s nova.Server) []string {
	var ipv4, ipv6 []string
	for _, ip := range append(on(s, "public"), s.AccessIPv4, s.AccessIPv6) {
		family := &ipv4
		if strings.Contains(ip, ":") {
			family = &ipv6
		}
		if isIP(ip) && !slices.Contains(*family, ip) {
			*family = append(*family, ip)
		}
	}
	return append(ipv4, ipv6...)
}

func on(s nova.Server, network string) []string {
	return slicesx.Map(s.Addresses[network], func(a nova.Address) string { return a.Addr })
}

func isIP(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}
