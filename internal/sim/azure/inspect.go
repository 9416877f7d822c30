package azure

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// Resources implements sim.Cloud.
func (s *Server) Resources() (resources []string) {
	add := func(parts ...string) { resources = append(resources, strings.Join(parts, " ")) }
	s.Do(func(state *State) {
		for _, lb := range state.Balancers {
			add("load balancer", *lb.Name)
			for _, f := range lb.Properties.FrontendIPConfigurations {
				add("frontend", *f.Name)
			}
			for _, rule := range lb.Properties.LoadBalancingRules {
				add("rule", *rule.Name)
			}
			for _, probe := range lb.Properties.Probes {
				add("probe", *probe.Name)
			}
		}
		for _, ip := range state.PublicIPs {
			if !strings.Contains(key(opt.Val(opt.Val(ip.Properties.IPConfiguration).ID)), "/networkinterfaces/") {
				add("public IP", *ip.Name)
			}
		}
		for _, group := range state.Firewalls {
			for _, rule := range group.Properties.SecurityRules {
				for _, destination := range either(rule.Properties.DestinationAddressPrefix, rule.Properties.DestinationAddressPrefixes) {
					add("security rule", *rule.Name, "to", destination)
				}
			}
		}
		for _, table := range state.Tables {
			for _, route := range table.Properties.Routes {
				add("route", *route.Name)
			}
		}
	})
	slices.Sort(resources)
	return resources
}

// Inspect implements sim.Cloud. A dual-stack Service has each port twice.
func (s *Server) Inspect(service *v1.Service) (exposure drivertest.Exposure, err error) {
	prefix := cloudprovider.DefaultLoadBalancerName(service)
	s.Do(func(state *State) {
		for _, lb := range sorted(state.Balancers) {
			for _, rule := range lb.Properties.LoadBalancingRules {
				if !strings.HasPrefix(*rule.Name, prefix) {
					continue
				}
				exposure.Ports = append(exposure.Ports, state.follow(lb, rule.Properties))
				for _, probe := range lb.Properties.Probes {
					if same(probe.ID, opt.Val(rule.Properties.Probe).ID) && *probe.Properties.Protocol == armnetwork.ProbeProtocolHTTP {
						exposure.HealthCheckPort = *probe.Properties.Port
					}
				}
			}
		}
	})
	if len(exposure.Ports) == 0 {
		return exposure, fmt.Errorf("no load balancer has a rule for the Service %s", service.Name)
	}
	return exposure, nil
}

// follow traces a rule's traffic through the security group to the machines.
func (s *State) follow(lb *armnetwork.LoadBalancer, rule *armnetwork.LoadBalancingRulePropertiesFormat) drivertest.ExposedPort {
	f, _ := slicesx.First(lb.Properties.FrontendIPConfigurations, func(f *armnetwork.FrontendIPConfiguration) bool { return same(f.ID, rule.FrontendIPConfiguration.ID) })
	address, internal := f.Properties.PrivateIPAddress, f.Properties.PublicIPAddress == nil
	if !internal {
		address = s.PublicIPs[key(*f.Properties.PublicIPAddress.ID)].Properties.IPAddress
	}
	port := drivertest.ExposedPort{Port: *rule.FrontendPort}
	if !opt.Val(rule.EnableFloatingIP) {
		port.NodePort = *rule.BackendPort
	}
	var reached [][]string
	for _, member := range s.memberAddresses(*rule.BackendAddressPool.ID) {
		if nic := s.nicAt(member); nic != nil {
			port.Nodes = append(port.Nodes, s.nodeName(nic))
		}
		if port.NodePort != 0 {
			reached = append(reached, s.admitted(member, rule, internal))
		}
	}
	if port.NodePort == 0 {
		reached = [][]string{s.admitted(*address, rule, internal)}
	}
	// A source counts only if it reaches every machine.
	for i, sources := range reached {
		if i == 0 {
			port.SourceRanges = sources
		}
		port.SourceRanges = slicesx.Where(port.SourceRanges, func(source string) bool { return slices.Contains(sources, source) })
	}
	return port
}

func (s *State) memberAddresses(pool string) []string {
	addresses := slicesx.Map(addressEntries(s.pool(pool)), func(entry *armnetwork.LoadBalancerBackendAddress) string { return *entry.Properties.IPAddress })
	for _, id := range s.nicMembers(pool) {
		for _, c := range s.NICs[key(parent(id))].Properties.IPConfigurations {
			if *c.ID == id {
				addresses = append(addresses, *c.Properties.PrivateIPAddress)
			}
		}
	}
	return addresses
}

// admitted returns the sources that the security group lets through. Its default
// rules admit the virtual network, which is everyone to an internal address.
func (s *State) admitted(destination string, rule *armnetwork.LoadBalancingRulePropertiesFormat, internal bool) (sources []string) {
	const everyone = "0.0.0.0/0"
	rules := slices.SortedFunc(slices.Values(s.Firewall().Properties.SecurityRules), func(a, b *armnetwork.SecurityRule) int {
		return cmp.Compare(*a.Properties.Priority, *b.Properties.Priority)
	})
	matches := func(values []string, value string) bool {
		return slices.Contains(values, "*") || slices.Contains(values, value)
	}
	for _, r := range rules {
		p := r.Properties
		if !matches(either(p.DestinationAddressPrefix, p.DestinationAddressPrefixes), destination) ||
			!matches(either(p.DestinationPortRange, p.DestinationPortRanges), fmt.Sprint(*rule.BackendPort)) ||
			!matches([]string{string(*p.Protocol)}, string(*rule.Protocol)) {
			continue
		}
		if *p.Access == armnetwork.SecurityRuleAccessDeny {
			return sources
		}
		for _, source := range either(p.SourceAddressPrefix, p.SourceAddressPrefixes) {
			sources = append(sources, strings.Replace(source, "Internet", everyone, 1))
		}
	}
	if internal {
		return []string{everyone}
	}
	return sources
}
