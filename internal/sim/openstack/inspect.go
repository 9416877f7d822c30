package openstack

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// Resources implements sim.Cloud. It leaves out members, which follow the Nodes.
func (s *Server) Resources() (names []string) {
	s.With(func(state *State) { names = state.Resources() })
	return names
}

// Resources names all that a manager could leak, sorted.
func (s *State) Resources() (names []string) {
	add := func(format string, args ...any) { names = append(names, fmt.Sprintf(format, args...)) }
	for _, lb := range s.Balancers {
		add("load balancer %s", lb.Name)
		for _, l := range s.ListenersOf(lb) {
			add("listener %s %d of %s", l.Protocol, l.Port, lb.Name)
		}
		for _, p := range s.poolsOf(lb) {
			if add("pool %s", p.Name); p.Monitor != nil {
				add("monitor of %s", p.Name)
			}
		}
	}
	for _, ip := range s.FloatingIPs {
		add("floating IP %s", ip.Address)
	}
	for _, g := range s.Groups {
		add("security group %s", g.Name)
		for _, r := range g.Rules {
			add("rule in %s: %s %s %s %d from %s", g.Name, r.Direction, r.EtherType, r.Protocol, r.From, r.Source)
		}
	}
	for _, r := range s.Router.Routes {
		add("route to %s via %s", r.Destination, r.NextHop)
	}
	for _, p := range s.Ports {
		for _, pair := range p.AddressPairs {
			add("address pair %s on %s", pair.Range, p.FixedIPs[0].Address)
		}
	}
	slices.Sort(names)
	return names
}

// Inspect implements sim.Cloud.
func (s *Server) Inspect(service *v1.Service) (e drivertest.Exposure, err error) {
	s.With(func(state *State) { e, err = state.Inspect(service) })
	return e, err
}

// Inspect follows traffic through a Service's listeners. If the Service has a
// security group, a Node counts only if that lets its traffic and probes in.
func (s *State) Inspect(service *v1.Service) (e drivertest.Exposure, err error) {
	suffix := "_" + service.Namespace + "_" + service.Name
	own := slicesx.Where(s.Listeners, func(l *Listener) bool { return strings.HasSuffix(l.Name, suffix) })
	if len(own) == 0 {
		return e, fmt.Errorf("no listener is named after %s/%s", service.Namespace, service.Name)
	}
	group, _ := slicesx.First(s.Groups, func(g *Group) bool { return strings.HasPrefix(g.Name, "lb-sg-"+string(service.UID)) })
	for _, l := range own {
		port := drivertest.ExposedPort{Port: int32(l.Port), SourceRanges: l.AllowedCIDRs}
		if len(l.AllowedCIDRs) == 0 {
			port.SourceRanges = one("0.0.0.0/0")
		}
		pool := Find(s.Pools, l.PoolID)
		if pool == nil {
			return e, fmt.Errorf("the listener on port %d has no pool", l.Port)
		}
		for _, m := range pool.Members {
			if port.NodePort = int32(m.Port); pool.Monitor != nil && pool.Monitor.Type == "HTTP" || m.MonitorPort != 0 {
				e.HealthCheckPort = int32(m.MonitorPort)
			}
			if node := s.reach(m, strings.ToLower(l.transport()), group); node != "" {
				port.Nodes = append(port.Nodes, node)
			}
			if group != nil && Find(s.Balancers, l.BalancerID).Provider == "ovn" {
				port.SourceRanges = group.sources(strings.ToLower(l.transport()), m.Port)
			}
		}
		e.Ports = append(e.Ports, port)
	}
	return e, nil
}

// reach returns the name of the server that a member's traffic gets to.
func (s *State) reach(m *Member, protocol string, group *Group) string {
	port, found := slicesx.First(s.Ports, func(p *Port) bool { return slices.Contains(p.addresses(), m.Address) })
	if !found || Find(s.Instances, port.DeviceID) == nil {
		return "no server at " + m.Address
	}
	if group != nil && port.Secured {
		open := len(group.sources(protocol, m.Port)) > 0 && (m.MonitorPort == 0 || len(group.sources("tcp", m.MonitorPort)) > 0)
		if !open || !slices.Contains(port.SecurityGroups, group.ID) {
			return ""
		}
	}
	return Find(s.Instances, port.DeviceID).Name
}

func (g *Group) sources(protocol string, port int) (sources []string) {
	for _, r := range g.Rules {
		if r.Direction == "ingress" && r.Protocol == protocol && r.From <= port && port <= r.To {
			sources = append(sources, r.Source)
		}
	}
	return sources
}
