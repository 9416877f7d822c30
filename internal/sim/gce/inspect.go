package gce

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/api/compute/v1"
	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// probeSource is one of the ranges that health checks come from.
const probeSource = "35.191.0.0/16"

func paths[T any](t Table[T]) []string { return slices.Collect(maps.Keys(t)) }

// Resources implements sim.Cloud.
func (s *Server) Resources() (names []string) {
	s.With(func(s *State) {
		names = slices.Concat(paths(s.Addresses), paths(s.Rules), paths(s.Pools), paths(s.LegacyChecks), paths(s.Checks),
			paths(s.BackendServices), paths(s.Groups), paths(s.Firewalls), paths(s.Routes), paths(s.Disks))
	})
	return slicesx.SortedSet(slicesx.Map(names, func(path string) string { return strings.TrimPrefix(path, "projects/"+Project+"/") }))
}

// Inspect follows traffic through the rule and the firewalls. A VM counts only
// if both its traffic and its health checks get through.
func (s *Server) Inspect(service *v1.Service) (e drivertest.Exposure, err error) {
	name := cloudprovider.DefaultLoadBalancerName(service)
	s.With(func(state *State) {
		if rule := state.Rules.Named(name); rule != nil {
			e = state.inspect(rule)
		} else {
			err = fmt.Errorf("there is no forwarding rule named %s", name)
		}
	})
	return e, err
}

func (s *State) inspect(rule *compute.ForwardingRule) (e drivertest.Exposure) {
	vms, probePort := s.backendsOf(rule)
	e.HealthCheckPort = int32(probePort)
	// Every firewall of ours names the IP, but for that of a shared health check.
	probed := func(vm *compute.Instance) bool {
		return probePort == 0 || s.Firewalls.find(func(f *compute.Firewall) bool {
			return targets(f, vm) && slices.Contains(f.SourceRanges, probeSource) && slices.Contains(openPorts(f, "tcp"), probePort)
		}) != ""
	}
	byPort := map[int64]*drivertest.ExposedPort{}
	for _, firewall := range s.Firewalls {
		if !slices.Contains(firewall.DestinationRanges, rule.IPAddress) {
			continue
		}
		for _, port := range openPorts(firewall, rule.IPProtocol) {
			if port == probePort || !forwards(rule, port) {
				continue
			}
			if byPort[port] == nil {
				byPort[port] = &drivertest.ExposedPort{Port: int32(port)}
			}
			reached := slicesx.Where(vms, func(vm *compute.Instance) bool { return targets(firewall, vm) && probed(vm) })
			byPort[port].Nodes = slicesx.SortedSet(append(byPort[port].Nodes, slicesx.Map(reached, func(vm *compute.Instance) string { return vm.Name })...))
			byPort[port].SourceRanges = slicesx.SortedSet(append(byPort[port].SourceRanges, firewall.SourceRanges...))
		}
	}
	for _, port := range slices.Sorted(maps.Keys(byPort)) {
		e.Ports = append(e.Ports, *byPort[port])
	}
	return e
}

func (s *State) backendsOf(rule *compute.ForwardingRule) (vms []*compute.Instance, probePort int64) {
	var members []string
	if pool := s.Pools[pathOf(rule.Target)]; pool != nil {
		members = pool.Instances
		for _, check := range pool.HealthChecks {
			probePort = s.LegacyChecks[pathOf(check)].Port
		}
	}
	if service := s.BackendServices[pathOf(rule.BackendService)]; service != nil {
		probePort = s.Checks[pathOf(service.HealthChecks[0])].HttpHealthCheck.Port
		for _, backend := range service.Backends {
			members = append(members, s.Members[pathOf(backend.Group)]...)
		}
	}
	for _, member := range members {
		if vm := s.Instances[pathOf(member)]; vm != nil {
			vms = append(vms, vm)
		}
	}
	return vms, probePort
}

func targets(firewall *compute.Firewall, vm *compute.Instance) bool {
	return len(firewall.TargetTags) == 0 || slices.ContainsFunc(firewall.TargetTags, func(tag string) bool { return slices.Contains(vm.Tags.Items, tag) })
}

func forwards(rule *compute.ForwardingRule, port int64) bool {
	return rule.AllPorts || slices.Contains(expand(append(slices.Clone(rule.Ports), rule.PortRange)), port)
}

func openPorts(firewall *compute.Firewall, protocol string) (ports []int64) {
	for _, allowed := range firewall.Allowed {
		if strings.EqualFold(allowed.IPProtocol, protocol) {
			ports = append(ports, expand(allowed.Ports)...)
		}
	}
	return ports
}

func expand(ranges []string) (ports []int64) {
	for _, text := range ranges {
		bounds := strings.Split(text, "-")
		first, _ := strconv.ParseInt(bounds[0], 10, 64)
		last, _ := strconv.ParseInt(bounds[len(bounds)-1], 10, 64)
		for port := max(first, 1); port <= last; port++ {
			ports = append(ports, port)
		}
	}
	return ports
}
