package aws

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Routes returns the table's routes to instances, and its blackholes.
func (c *cloud) Routes(ctx context.Context, clusterName string) ([]driver.Route, error) {
	table, err := c.podRouteTable(ctx)
	if err != nil {
		return nil, err
	}
	var routes []driver.Route
	for _, r := range table.Routes {
		destination, ok := destinationOf(r)
		route := driver.Route{Name: clusterName + "-" + destination.String(), Destination: destination}
		switch {
		case !ok:
			continue
		case r.State == ec2types.RouteStateBlackhole:
			route.Blackhole = true
		case opt.Val(r.InstanceId) != "":
			route.Target.ProviderID = providerID("", *r.InstanceId)
		default:
			continue
		}
		routes = append(routes, route)
	}
	return routes, nil
}

// CreateRoute implements driver.Router.
func (c *cloud) CreateRoute(ctx context.Context, req driver.RouteRequest) error {
	if req.Instance.State == driver.Stopped {
		return fmt.Errorf("instance %s is stopped, so a route to it would be a blackhole", idOf(req.Instance))
	}
	tableID, err := c.podRouteTableID(ctx)
	if err != nil {
		return err
	}
	input := &ec2.CreateRouteInput{RouteTableId: &tableID}
	input.DestinationCidrBlock, input.DestinationIpv6CidrBlock = byFamily(req.Destination)
	if input.InstanceId, input.NetworkInterfaceId, err = c.allowForwarding(ctx, req.Instance); err != nil {
		return err
	}
	if _, err = c.EC2.CreateRoute(ctx, input); !hasCode(err, "RouteAlreadyExists") {
		return err
	}

	table, err := c.podRouteTable(ctx)
	if err != nil {
		return err
	}
	for _, r := range table.Routes {
		if destination, _ := destinationOf(r); destination != req.Destination {
			continue
		}
		if r.State != ec2types.RouteStateBlackhole {
			if opt.Val(r.InstanceId) == idOf(req.Instance) || input.NetworkInterfaceId != nil && opt.Val(r.NetworkInterfaceId) == *input.NetworkInterfaceId {
				return nil
			}
			return fmt.Errorf("route table %s already sends %s elsewhere", tableID, req.Destination)
		}
		// ReplaceRoute would do this in one call, but upstream's IAM policy lacks it.
		if err := c.DeleteRoute(ctx, req.ClusterName, driver.Route{Destination: req.Destination}); err != nil {
			return err
		}
	}
	return discard(c.EC2.CreateRoute(ctx, input))
}

// allowForwarding turns the source/destination check off, and returns the
// route's target. EC2 will not take an instance that has several interfaces.
func (c *cloud) allowForwarding(ctx context.Context, instance driver.Instance) (instanceID, interfaceID *string, err error) {
	off := &ec2types.AttributeBooleanValue{Value: new(false)}
	if len(instance.Interfaces) <= 1 {
		instanceID = new(idOf(instance))
		_, err = c.EC2.ModifyInstanceAttribute(ctx, &ec2.ModifyInstanceAttributeInput{InstanceId: instanceID, SourceDestCheck: off})
		return instanceID, nil, err
	}
	primary := instance.Interfaces[0]
	if !primary.Forwards { // so that no further permission is needed where it is off already
		_, err = c.EC2.ModifyNetworkInterfaceAttribute(ctx,
			&ec2.ModifyNetworkInterfaceAttributeInput{NetworkInterfaceId: &primary.ID, SourceDestCheck: off})
	}
	return nil, &primary.ID, err
}

// DeleteRoute implements driver.Router.
func (c *cloud) DeleteRoute(ctx context.Context, _ string, route driver.Route) error {
	tableID, err := c.podRouteTableID(ctx)
	if err != nil {
		return err
	}
	input := &ec2.DeleteRouteInput{RouteTableId: &tableID}
	input.DestinationCidrBlock, input.DestinationIpv6CidrBlock = byFamily(route.Destination)
	return ignoring(discard(c.EC2.DeleteRoute(ctx, input)), "InvalidRoute.NotFound")
}

func (c *cloud) podRouteTableID(ctx context.Context) (string, error) {
	if id := c.routeTableID.Load(); id != nil {
		return *id, nil
	}
	table, err := c.podRouteTable(ctx)
	return opt.Val(table.RouteTableId), err
}

func (c *cloud) podRouteTable(ctx context.Context) (ec2types.RouteTable, error) {
	search, wanted := c.cluster.filter(), "the tag "+c.cluster.tagKey()
	if c.cfg.RouteTableID != "" {
		search, wanted = filter("route-table-id", c.cfg.RouteTableID), "the ID "+c.cfg.RouteTableID
	}
	tables, err := c.describeRouteTables(ctx, search)
	if err != nil {
		return ec2types.RouteTable{}, err
	}
	tables = slices.DeleteFunc(tables, func(t ec2types.RouteTable) bool {
		return c.cfg.RouteTableID == "" && !c.cluster.includes(fromEC2Tags(t.Tags))
	})
	if len(tables) != 1 {
		c.routeTableID.Store(nil)
		return ec2types.RouteTable{}, fmt.Errorf("%d route tables have %s, and pod routes need exactly one; tag one or set RouteTableID", len(tables), wanted)
	}
	c.routeTableID.Store(tables[0].RouteTableId)
	return tables[0], nil
}

func (c *cloud) describeRouteTables(ctx context.Context, f ec2types.Filter) ([]ec2types.RouteTable, error) {
	pages := ec2.NewDescribeRouteTablesPaginator(c.EC2, &ec2.DescribeRouteTablesInput{Filters: []ec2types.Filter{f}})
	return collect(ctx, pages, func(page *ec2.DescribeRouteTablesOutput) []ec2types.RouteTable { return page.RouteTables })
}

// destinationOf fails for a route to a prefix list.
func destinationOf(r ec2types.Route) (netip.Prefix, bool) {
	destination, err := netip.ParsePrefix(cmp.Or(opt.Val(r.DestinationCidrBlock), opt.Val(r.DestinationIpv6CidrBlock)))
	return destination, err == nil
}

func byFamily(prefix netip.Prefix) (ipv4, ipv6 *string) {
	if prefix.Addr().Is4() {
		return new(prefix.String()), nil
	}
	return nil, new(prefix.String())
}
