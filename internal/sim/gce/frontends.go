package gce

import (
	"cmp"
	"net/netip"
	"regexp"

	"google.golang.org/api/compute/v1"
)

const (
	internal, external = "INTERNAL", "EXTERNAL"
	portsInRule        = 5
	// firstFreeHost keeps load balancers' addresses clear of instances'.
	firstFreeHost = 100 << 8
)

var (
	externalRange    = netip.MustParsePrefix("198.19.0.0/16")
	portRangePattern = regexp.MustCompile(`^\d+-\d+$`)
)

// allocate never gives an address twice, so one that is let go is lost.
func (s *State) allocate(from netip.Prefix) string {
	s.Serial++
	bytes, host := from.Addr().As4(), firstFreeHost+s.Serial
	bytes[2], bytes[3] = byte(host>>8), byte(host)
	return netip.AddrFrom4(bytes).String()
}

func (s *State) ruleAt(ip string) *compute.ForwardingRule {
	return s.Rules[s.Rules.find(func(rule *compute.ForwardingRule) bool { return rule.IPAddress == ip })]
}

func (s *State) reservation(ip string) *compute.Address {
	return s.Addresses[s.Addresses.find(func(address *compute.Address) bool { return address.Address == ip })]
}

// takeFrom checks an internal IP against its range, or picks one.
func (s *State) takeFrom(cidr string, ip *string) *failure {
	prefix := netip.MustParsePrefix(cidr)
	if *ip == "" {
		*ip = s.allocate(prefix)
	}
	if parsed, err := netip.ParseAddr(*ip); err != nil || !prefix.Contains(parsed) {
		return invalid("Requested internal IP address %s is outside the subnetwork range", *ip)
	}
	return nil
}

// An address may be deleted under its rule, which then holds the IP alone.
func (s *Server) serveAddresses() {
	collection[compute.Address]{
		name: "addresses", scope: regional, table: func(s *State) Table[compute.Address] { return s.Addresses }, accept: acceptAddress,
		show: func(s *State, address *compute.Address) {
			address.Status, address.Users = "RESERVED", nil
			if rule := s.ruleAt(address.Address); rule != nil {
				address.Status, address.Users = "IN_USE", []string{rule.SelfLink}
			}
		},
	}.serve(s)
}

func acceptAddress(r request, address, _ *compute.Address) *failure {
	address.AddressType, address.NetworkTier = cmp.Or(address.AddressType, external), cmp.Or(address.NetworkTier, "PREMIUM")
	if r.reservation(address.Address) != nil {
		return invalid("Specified IP address %s is already reserved", address.Address)
	}
	if address.AddressType == internal {
		subnet, failed := refer(r, r.Subnets, &address.Subnetwork)
		if failed != nil {
			return failed
		}
		return r.takeFrom(subnet.IpCidrRange, &address.Address)
	}
	switch rule := r.ruleAt(address.Address); {
	case address.Address == "":
		address.Address = r.allocate(externalRange)
	case rule == nil:
		return invalid("Specified IP address %s is not allocated to the project", address.Address)
	case rule.NetworkTier != address.NetworkTier:
		return invalid("The network tier of %s is %s", address.Address, rule.NetworkTier)
	}
	return nil
}

func (s *Server) serveRules() {
	collection[compute.ForwardingRule]{
		name: "forwardingRules", scope: regional, table: func(s *State) Table[compute.ForwardingRule] { return s.Rules },
		accept: func(r request, rule, _ *compute.ForwardingRule) *failure {
			rule.LoadBalancingScheme, rule.NetworkTier = cmp.Or(rule.LoadBalancingScheme, external), cmp.Or(rule.NetworkTier, "PREMIUM")
			if rule.LoadBalancingScheme == internal {
				return acceptInternalRule(r, rule)
			}
			return acceptExternalRule(r, rule)
		},
	}.serve(s)
}

func acceptExternalRule(r request, rule *compute.ForwardingRule) *failure {
	if _, failed := refer(r, r.Pools, &rule.Target); failed != nil {
		return failed
	}
	switch reserved := r.reservation(rule.IPAddress); {
	case !portRangePattern.MatchString(rule.PortRange) || len(rule.Ports) > 0:
		return invalid("A rule to a target pool takes a portRange")
	case rule.IPAddress == "":
		rule.IPAddress = r.allocate(externalRange)
	case reserved == nil || reserved.AddressType != external:
		return invalid("The specified external IP address '%s' was not found in the region", rule.IPAddress)
	case reserved.NetworkTier != rule.NetworkTier:
		return invalid("The network tier of %s is %s", rule.IPAddress, reserved.NetworkTier)
	}
	return nil
}

func acceptInternalRule(r request, rule *compute.ForwardingRule) *failure {
	service, failed := refer(r, r.BackendServices, &rule.BackendService)
	if failed != nil {
		return failed
	}
	network, failed := refer(r, r.Networks, &rule.Network)
	switch {
	case failed != nil:
		return failed
	case service.Protocol != rule.IPProtocol:
		return invalid("The rule's protocol must match the backend service's")
	case len(rule.Ports) > portsInRule || rule.AllPorts == (len(rule.Ports) > 0):
		return invalid("An internal rule takes allPorts, or 1 to %d ports", portsInRule)
	case r.ruleAt(rule.IPAddress) != nil:
		return invalid("IP %s is already being used by another resource", rule.IPAddress)
	case network.IPv4Range != "" && (rule.Subnetwork != "" || rule.AllowGlobalAccess):
		return invalid("A legacy network has no subnets and no global access")
	case network.IPv4Range != "":
		return r.takeFrom(network.IPv4Range, &rule.IPAddress)
	}
	subnet, failed := refer(r, r.Subnets, &rule.Subnetwork)
	if failed != nil {
		return failed
	}
	if subnet.Network != rule.Network {
		return invalid("The subnet is in another network")
	}
	return r.takeFrom(subnet.IpCidrRange, &rule.IPAddress)
}
