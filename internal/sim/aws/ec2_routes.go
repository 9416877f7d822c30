package aws

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
)

func describeRouteTables(s *State, p params) element {
	tables := filtered(p, s.RouteTables, func(t *RouteTable) (fields, Tags) { return fields{"vpc-id": {VPC}, "route-table-id": {t.ID}}, t.Tags })
	return set("routeTableSet", tables, func(t *RouteTable) element {
		associations := t.Subnets
		if t.Main {
			associations = append([]string{""}, associations...)
		}
		return all(val("routeTableId", t.ID), val("vpcId", VPC), tagSet(t.Tags), set("routeSet", t.Routes, s.renderRoute),
			set("associationSet", associations, func(subnet string) element { return all(opt("subnetId", subnet), val("main", subnet == "")) }))
	})
}

func (s *State) renderRoute(r Route) element {
	destination := val("destinationCidrBlock", r.Destination)
	if strings.Contains(r.Destination, ":") {
		destination = val("destinationIpv6CidrBlock", r.Destination)
	}
	if r.Gateway != "" {
		return all(destination, val("gatewayId", r.Gateway), val("state", "active"))
	}
	target, state := val("networkInterfaceId", r.Interface), "blackhole"
	if instance, _ := s.attachment(r.Interface); instance != nil {
		target += val("instanceId", instance.ID)
		if instance.State != "stopped" {
			state = "active"
		}
	}
	return all(destination, target, val("state", state))
}

// routeAt returns the table and destination of a call, and the route's index.
func (s *State) routeAt(p params) (*RouteTable, string, int) {
	id := p.required("RouteTableId")
	table := must(s.RouteTable(id), "InvalidRouteTableID.NotFound", id)
	destination := cmp.Or(p.text("DestinationCidrBlock"), p.text("DestinationIpv6CidrBlock"))
	prefix, err := netip.ParsePrefix(destination)
	require(err == nil && prefix.Addr().Is4() == p.has("DestinationCidrBlock"), "InvalidParameterValue", "bad destination %q", destination)
	return table, destination, slices.IndexFunc(table.Routes, func(r Route) bool { return r.Destination == destination })
}

func createRoute(s *State, p params) element {
	table, destination, index := s.routeAt(p)
	require(p.has("InstanceId") != p.has("NetworkInterfaceId"), "InvalidParameterCombination", "exactly one target is required")
	var eni *Interface
	if p.has("InstanceId") {
		eni = s.onlyInterface(p.text("InstanceId"))
	} else {
		eni = s.attachedInterface(p.text("NetworkInterfaceId"))
	}
	require(index < 0, "RouteAlreadyExists", "The route identified by %s already exists.", destination)
	require(len(table.Routes) < s.Quotas.RoutesPerTable, "RouteLimitExceeded", "The maximum number of routes has been reached.")
	table.Routes = append(table.Routes, Route{Destination: destination, Interface: eni.ID})
	return val("return", true)
}

func deleteRoute(s *State, p params) element {
	table, destination, index := s.routeAt(p)
	require(index >= 0, "InvalidRoute.NotFound", "no route with destination %s", destination)
	require(table.Routes[index].Gateway != "local", "InvalidParameterValue", "cannot remove the local route")
	table.Routes = slices.Delete(table.Routes, index, index+1)
	return val("return", true)
}
