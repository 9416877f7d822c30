package openstack

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"github.com/cloudkeel/cloudkeel/internal/locks"
	"github.com/cloudkeel/cloudkeel/internal/osapi"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// mostConflicts is how often a rewrite starts again after another writer won.
const mostConflicts = 5

type fixedIP = ports.IP

// port is the part of a Neutron port that portFields asks for.
type port struct {
	ID             string
	Status         string
	Tags           []string
	DeviceID       string              `json:"device_id"`
	NetworkID      string              `json:"network_id"`
	CreatedAt      string              `json:"created_at"`
	Revision       *int                `json:"revision_number"`
	FixedIPs       []fixedIP           `json:"fixed_ips"`
	Secured        bool                `json:"port_security_enabled"`
	SecurityGroups []string            `json:"security_groups"`
	AddressPairs   []ports.AddressPair `json:"allowed_address_pairs"`
	Trunk          struct {
		SubPorts []struct {
			PortID string `json:"port_id"`
		} `json:"sub_ports"`
	} `json:"trunk_details"`
}

type network struct {
	ID, Name string
	Subnets  []string
	External bool `json:"router:external"`
}

var (
	neutronPorts       = osapi.Collection[port]{Path: "ports"}
	neutronNetworks    = osapi.Collection[network]{Path: "networks"}
	neutronSubnets     = osapi.Collection[subnets.Subnet]{Path: "subnets"}
	neutronFloatingIPs = osapi.Collection[floatingips.FloatingIP]{Path: "floatingips"}
	neutronGroups      = osapi.Collection[groups.SecGroup]{Path: "security-groups", Key: "security_groups"}

	portFields = url.Values{"fields": {
		"id", "status", "tags", "device_id", "network_id", "created_at", "fixed_ips",
		"port_security_enabled", "security_groups", "allowed_address_pairs", "trunk_details",
	}}
)

// subnetOf returns the subnet in which the port has ip, if it has it.
func (p port) subnetOf(ip netip.Addr) (string, bool) {
	fixed, ok := slicesx.First(p.FixedIPs, func(fixed fixedIP) bool { return ipOf(fixed.IPAddress) == ip })
	return fixed.SubnetID, ok
}

// portsOf returns the ports of servers or routers.
func (c *cloud) portsOf(ctx context.Context, deviceIDs ...string) ([]port, error) {
	found, err := neutronPorts.ListAny(ctx, c.Network, portFields, "device_id", deviceIDs)
	wanted, seen := slicesx.SortedSet(deviceIDs), map[string]bool{}
	return slicesx.Where(found, func(p port) bool {
		_, match := slices.BinarySearch(wanted, p.DeviceID)
		repeated := seen[p.ID]
		seen[p.ID] = true
		return match && !repeated
	}), err
}

func (c *cloud) portsWhere(ctx context.Context, field, value string, match func(port) bool) ([]port, error) {
	query := url.Values{field: {value}}
	maps.Copy(query, portFields)
	found, err := neutronPorts.List(ctx, c.Network, query)
	return slicesx.Where(found, match), err
}

func (c *cloud) subnet(ctx context.Context, id string) (subnets.Subnet, error) {
	return osapi.Get[subnets.Subnet](ctx, c.Network, "subnets", "subnet", id)
}

// floatingIPsWhere returns the floating IPs whose field, as read by of, has the
// value.
func (c *cloud) floatingIPsWhere(ctx context.Context, field, value string, of func(floatingips.FloatingIP) string) ([]floatingips.FloatingIP, error) {
	found, err := neutronFloatingIPs.List(ctx, c.Network, url.Values{field: {value}})
	// A Neutron without routers has no floating IPs, and answers 404.
	return slicesx.Where(found, func(ip floatingips.FloatingIP) bool { return of(ip) == value }), osapi.IgnoreNotFound(err)
}

// editPort changes a port's lists without losing another writer's change. edit
// returns nil if the port needs none. A port that is gone needs none either.
func (c *cloud) editPort(ctx context.Context, id string, edit func(port) *ports.UpdateOpts) error {
	return c.rewrite(ctx, "port "+id, func() error {
		current, err := osapi.Get[port](ctx, c.Network, "ports", "port", id)
		if err != nil {
			return osapi.IgnoreNotFound(err)
		}
		opts := edit(current)
		if opts == nil {
			return nil
		}
		opts.RevisionNumber = current.Revision
		return ports.Update(ctx, c.Network, id, opts).Err
	})
}

// rewrite runs a read and a conditional write, alone in this process, and again
// if another process came between the two.
func (c *cloud) rewrite(ctx context.Context, resource string, attempt func() error) error {
	unlock, err := c.rewrites.Lock(ctx, locks.Exclusive, resource)
	if err != nil {
		return err
	}
	defer unlock()
	for range mostConflicts {
		if err = attempt(); !gophercloud.ResponseCodeIs(err, http.StatusPreconditionFailed) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("changing %s: %w", resource, osapi.Classify(err))
	}
	return nil
}
