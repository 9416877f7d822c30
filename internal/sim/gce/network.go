package gce

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"google.golang.org/api/compute/v1"
)

// inOwnNetwork checks that a firewall or route is in its network's project.
func inOwnNetwork(r request, network *string) *failure {
	if _, failed := refer(r, r.Networks, network); failed != nil {
		return failed
	}
	if scopeOf(pathOf(*network)) != scopeOf(r.path) {
		return invalid("Cross-project references for this resource are not allowed")
	}
	return nil
}

func (s *Server) serveFirewalls() {
	collection[compute.Firewall]{
		name: "firewalls", scope: global, editable: true, table: func(s *State) Table[compute.Firewall] { return s.Firewalls },
		accept: func(r request, firewall, _ *compute.Firewall) *failure {
			firewall.Priority, firewall.Direction = cmp.Or(firewall.Priority, 1000), "INGRESS"
			if len(firewall.SourceRanges) == 0 {
				firewall.SourceRanges = []string{"0.0.0.0/0"}
			}
			for _, text := range slices.Concat(firewall.SourceRanges, firewall.DestinationRanges) {
				if address, err := netip.ParseAddr(strings.Split(text, "/")[0]); err != nil || !address.Is4() {
					return invalid("%q is not an IPv4 address or range", text)
				}
			}
			if len(firewall.Allowed)+len(firewall.Denied) == 0 {
				return invalid("A firewall must allow or deny something")
			}
			return inOwnNetwork(r, &firewall.Network)
		},
	}.serve(s)
}

func (s *Server) serveRoutes() {
	collection[compute.Route]{
		name: "routes", scope: global, table: func(s *State) Table[compute.Route] { return s.Routes },
		show: func(s *State, route *compute.Route) {
			if route.Warnings = nil; s.Instances[pathOf(route.NextHopInstance)] == nil {
				route.Warnings = []*compute.RouteWarnings{{Code: "NEXT_HOP_INSTANCE_NOT_FOUND", Message: "Next hop instance does not exist."}}
			}
		},
		accept: func(r request, route, _ *compute.Route) *failure {
			if _, err := netip.ParsePrefix(route.DestRange); err != nil {
				return invalid("%q is not a range", route.DestRange)
			}
			if len(r.Routes) >= r.RouteQuota {
				return &failure{http.StatusForbidden, "quotaExceeded", "QUOTA_EXCEEDED", fmt.Sprintf("Quota 'ROUTES' exceeded. Limit: %d.0 globally.", r.RouteQuota)}
			}
			_, failed := refer(r, r.Instances, &route.NextHopInstance)
			return cmp.Or(failed, inOwnNetwork(r, &route.Network))
		},
	}.serve(s)
}
