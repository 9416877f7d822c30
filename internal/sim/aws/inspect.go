package aws

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// Resources implements sim.Cloud.
func (s *Server) Resources() (names []string) {
	add := func(format string, args ...any) { names = append(names, fmt.Sprintf(format, args...)) }
	s.With(func(state *State) {
		for _, g := range state.Groups {
			add("security group %s", g.Name)
			for _, r := range g.Rules {
				if source := state.Group(r.Source); source != nil {
					r.Source = source.Name
				}
				add("rule in %s: %s %d-%d from %s", g.Name, r.Protocol, r.From, r.To, r.Source)
			}
		}
		for _, lb := range state.Classics {
			add("classic load balancer %s", lb.Name)
		}
		for _, lb := range state.Balancers {
			add("network load balancer %s", lb.Name)
		}
		for _, g := range state.TargetGroups {
			add("target group %s", g.Name)
		}
		for _, table := range state.RouteTables {
			for _, r := range table.Routes {
				add("route in %s to %s", table.ID, r.Destination)
			}
		}
	})
	slices.Sort(names)
	return names
}

// Inspect follows traffic through listeners and security groups. A backend
// counts only if both its traffic and its health checks get through.
func (s *Server) Inspect(service *v1.Service) (e drivertest.Exposure, err error) {
	name := cloudprovider.DefaultLoadBalancerName(service)
	s.With(func(state *State) {
		switch classic, network := state.Classic(name), state.Balancer(name); {
		case (classic == nil) == (network == nil):
			err = fmt.Errorf("want one load balancer named %s; classic: %t, network: %t", name, classic != nil, network != nil)
		case classic != nil:
			e = state.inspectClassic(classic)
		default:
			e = state.inspectBalancer(network)
		}
	})
	return e, err
}

func (s *State) inspectClassic(lb *Classic) drivertest.Exposure {
	var e drivertest.Exposure
	if target, isHTTP := strings.CutPrefix(lb.Health.Target, "HTTP:"); isHTTP {
		port, _, _ := strings.Cut(target, "/")
		e.HealthCheckPort = port32(port)
	}
	var reachable []string
	for _, id := range lb.Instances {
		if slices.ContainsFunc(s.sources(s.Instance(id).Groups, "-1", 0), func(source string) bool { return slices.Contains(lb.Groups, source) }) {
			reachable = append(reachable, s.Instance(id).PrivateDNS)
		}
	}
	for _, l := range lb.Listeners {
		e.Ports = append(e.Ports, drivertest.ExposedPort{
			Port: int32(l.Port), NodePort: int32(l.InstancePort), Nodes: reachable, SourceRanges: s.sources(lb.Groups, "tcp", l.Port),
		})
	}
	return e
}

func (s *State) inspectBalancer(lb *Balancer) drivertest.Exposure {
	var e drivertest.Exposure
	for _, l := range lb.Listeners {
		g := s.TargetGroup(l.TargetGroup)
		probePort := g.Port
		if g.Health.Port != "traffic-port" {
			probePort = int(port32(g.Health.Port))
		}
		if g.Health.Protocol == "HTTP" {
			e.HealthCheckPort = int32(probePort)
		}
		protocol := map[bool]string{true: "udp", false: "tcp"}[g.Protocol == "UDP"]
		port := drivertest.ExposedPort{Port: int32(l.Port), NodePort: int32(g.Port)}
		for _, id := range g.Targets {
			instance := s.Instance(id)
			clients := s.clients(instance.Groups, protocol, g.Port)
			if len(clients) > 0 && s.probesReach(lb, instance, probePort) {
				port.Nodes, port.SourceRanges = append(port.Nodes, instance.PrivateDNS), include(port.SourceRanges, clients...)
			}
		}
		if len(lb.Groups) > 0 {
			port.SourceRanges = s.sources(lb.Groups, protocol, l.Port)
		}
		e.Ports = append(e.Ports, port)
	}
	return e
}

func (s *State) probesReach(lb *Balancer, instance *Instance, port int) bool {
	return !slices.ContainsFunc(lb.Mappings, func(m Mapping) bool {
		from := netip.MustParsePrefix(s.Subnet(m.Subnet).CIDR).Addr()
		return !slices.ContainsFunc(s.sources(instance.Groups, "tcp", port), func(source string) bool {
			prefix, err := netip.ParsePrefix(source)
			return err == nil && prefix.Contains(from)
		})
	})
}

// sources returns who the groups admit to a port.
func (s *State) sources(groupIDs []string, protocol string, port int) []string {
	var sources []string
	for _, id := range groupIDs {
		for _, r := range s.Group(id).Rules {
			if r.Protocol == protocol && r.From <= port && port <= r.To {
				sources = include(sources, r.Source)
			}
		}
	}
	return sources
}

// clients leaves out the VPC's own subnets, which health checks come from.
func (s *State) clients(groupIDs []string, protocol string, port int) []string {
	return slices.DeleteFunc(s.sources(groupIDs, protocol, port), func(source string) bool {
		return slices.ContainsFunc(s.Subnets, func(n *Subnet) bool { return n.CIDR == source })
	})
}

func port32(text string) int32 {
	port, _ := strconv.ParseInt(text, 10, 32) // checked when it was set
	return int32(port)
}
