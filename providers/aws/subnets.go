package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

const (
	publicRoleTag   = "kubernetes.io/role/elb"
	internalRoleTag = "kubernetes.io/role/internal-elb"
	// networkMaxAge is how long Services share a read of the subnets. One that
	// would fail or move a load balancer is always checked by a fresh read.
	networkMaxAge = time.Minute
)

type subnet struct {
	id, zone, cidr string
	tags           tags
	public         bool
	// edge is set in local and wavelength zones.
	edge bool
}

// network is the VPC's subnets.
type network []subnet

func (c *cloud) readNetwork(ctx context.Context) (network, error) {
	inVPC := filter("vpc-id", c.vpcID)
	subnets, err := collect(ctx, ec2.NewDescribeSubnetsPaginator(c.EC2, &ec2.DescribeSubnetsInput{Filters: []ec2types.Filter{inVPC}}),
		func(page *ec2.DescribeSubnetsOutput) []ec2types.Subnet { return page.Subnets })
	if err != nil {
		return nil, err
	}
	tables, err := c.describeRouteTables(ctx, inVPC)
	if err != nil {
		return nil, err
	}
	var n network
	for _, s := range subnets {
		zone, err := c.labels.zone(ctx, opt.Val(s.AvailabilityZone))
		if err != nil {
			return nil, err
		}
		n = append(n, subnet{
			id: opt.Val(s.SubnetId), zone: opt.Val(s.AvailabilityZone), cidr: opt.Val(s.CidrBlock), tags: fromEC2Tags(s.Tags),
			public: reachesInternet(tables, opt.Val(s.SubnetId)),
			edge:   zone.ZoneType != nil && *zone.ZoneType != "availability-zone",
		})
	}
	return n, nil
}

func reachesInternet(tables []ec2types.RouteTable, subnetID string) bool {
	associated := func(match func(ec2types.RouteTableAssociation) bool) func(ec2types.RouteTable) bool {
		return func(t ec2types.RouteTable) bool { return slices.ContainsFunc(t.Associations, match) }
	}
	table, explicit := slicesx.First(tables, associated(func(a ec2types.RouteTableAssociation) bool { return opt.Val(a.SubnetId) == subnetID }))
	if !explicit {
		table, _ = slicesx.First(tables, associated(func(a ec2types.RouteTableAssociation) bool { return opt.Val(a.Main) }))
	}
	return slices.ContainsFunc(table.Routes, func(r ec2types.Route) bool { return strings.HasPrefix(opt.Val(r.GatewayId), "igw") })
}

// chooseSubnets returns the subnets that s asks for. current holds the IDs of
// those that the load balancer has, if it exists.
func (c *cloud) chooseSubnets(ctx context.Context, s *spec, current []string) (network, error) {
	choose := func(maxAge time.Duration) (network, error) {
		n, err := c.network.Recent(ctx, maxAge)
		switch {
		case err != nil:
			return nil, err
		case len(s.subnets) > 0:
			return n.resolve(s.subnets)
		}
		return n.discover(c.placement, s.internal)
	}
	if chosen, err := choose(networkMaxAge); err == nil && (current == nil || slicesx.SameSet(chosen.ids(), current)) {
		return chosen, nil
	}
	return choose(0)
}

// subnetsByID returns the subnets that a load balancer is in.
func (c *cloud) subnetsByID(ctx context.Context, ids []string) (network, error) {
	return c.chooseSubnets(ctx, &spec{subnets: ids}, nil)
}

// resolve finds subnets by ID or Name tag, in the order given.
func (n network) resolve(refs []string) (network, error) {
	var resolved network
	for _, ref := range refs {
		matches := slicesx.Where(n, func(s subnet) bool { return s.id == ref || s.tags["Name"] == ref })
		if len(matches) != 1 {
			return nil, fmt.Errorf("%s: %d subnets of the VPC have the ID or name %q", annSubnets.Name(), len(matches), ref)
		}
		if taken := resolved.inZone(matches[0].zone); len(taken) > 0 {
			return nil, fmt.Errorf("%s: %s and %s are both in zone %s", annSubnets.Name(), taken[0].id, matches[0].id, matches[0].zone)
		}
		resolved = append(resolved, matches[0])
	}
	return resolved, nil
}

// discover picks the best subnet in each zone.
func (n network) discover(p placement, internal bool) (network, error) {
	candidates := slicesx.Where(n, func(s subnet) bool { return !p.cluster.excludes(s.tags) })
	if len(candidates) == 0 {
		candidates = slicesx.Where(n, func(s subnet) bool { return s.id == p.subnetID })
	}
	candidates = slicesx.Where(candidates, func(s subnet) bool { return !s.edge && (internal || s.public) })

	role := publicRoleTag
	if internal {
		role = internalRoleTag
	}
	rank := func(s subnet) (rank int) {
		if s.tags.has(role) {
			rank += 2
		}
		if p.cluster.includes(s.tags) {
			rank++
		}
		return rank
	}
	slices.SortFunc(candidates, func(a, b subnet) int {
		return cmp.Or(cmp.Compare(a.zone, b.zone), cmp.Compare(rank(b), rank(a)), cmp.Compare(a.id, b.id))
	})
	chosen := slices.CompactFunc(candidates, func(a, b subnet) bool { return a.zone == b.zone })
	if len(chosen) == 0 {
		return nil, errors.New("no subnet suits the load balancer: it must not be tagged for another cluster, and an internet-facing one " +
			"needs a route to an internet gateway; or name subnets in " + annSubnets.Name())
	}
	return chosen, nil
}

func (n network) inZone(zone string) network {
	return slicesx.Where(n, func(s subnet) bool { return s.zone == zone })
}

func (n network) ids() []string   { return slicesx.Map(n, func(s subnet) string { return s.id }) }
func (n network) cidrs() []string { return slicesx.Map(n, func(s subnet) string { return s.cidr }) }
