package openstack

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/netip"
	"slices"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// FloatingIP is a Neutron floating IP.
type FloatingIP struct {
	Resource
	Address   string `json:"floating_ip_address"`
	NetworkID string `json:"floating_network_id"`
	SubnetID  string `json:"subnet_id,omitempty"`
	PortID    string `json:"port_id"`
	Revision  int    `json:"revision_number"`
}

// Group is a security group.
type Group struct {
	Resource
	Rules []*Rule `json:"security_group_rules"`
}

// Rule is a security group rule.
type Rule struct {
	Resource
	Match
}

// Match is what makes a rule unique.
type Match struct {
	GroupID   string `json:"security_group_id"`
	Direction string `json:"direction"`
	EtherType string `json:"ethertype"`
	Protocol  string `json:"protocol,omitempty"`
	Source    string `json:"remote_ip_prefix,omitempty"`
	From      int    `json:"port_range_min,omitempty"`
	To        int    `json:"port_range_max,omitempty"`
}

// Allocate makes a floating IP that is bound to nothing.
func (s *State) Allocate(subnetID string) *FloatingIP {
	subnet := must(s.Subnets, subnetID)
	ip := &FloatingIP{Resource: Resource{ID: s.NewID()}, Address: s.freeAddress(subnet), NetworkID: subnet.NetworkID}
	s.FloatingIPs = append(s.FloatingIPs, ip)
	return ip
}

func serveFloatingIPs(n API) {
	n.Handle("GET /floatingips", http.StatusOK, func(s *State, r *Request) any {
		return list(s, r, "floatingips", s.FloatingIPs, filters[*FloatingIP]{
			"port_id":             func(ip *FloatingIP) []string { return one(ip.PortID) },
			"description":         func(ip *FloatingIP) []string { return one(ip.Description) },
			"floating_ip_address": func(ip *FloatingIP) []string { return one(ip.Address) },
		}, plain)
	})
	n.Handle("POST /floatingips", http.StatusCreated, func(s *State, r *Request) any {
		asked := over(FloatingIP{}, r.Body()["floatingip"], "floating_network_id subnet_id port_id floating_ip_address description")
		Require(asked.Address == "", http.StatusForbidden, "create_floatingip:floating_ip_address is disallowed by policy")
		valid(must(s.Networks, asked.NetworkID).External, "Network %s is not a valid external network", asked.NetworkID)
		first, _ := slicesx.First(s.Subnets, func(n *Subnet) bool { return n.NetworkID == asked.NetworkID })
		subnet := must(s.Subnets, cmp.Or(asked.SubnetID, first.ID))
		valid(subnet.NetworkID == asked.NetworkID, "Subnet %s is not on network %s", subnet.ID, asked.NetworkID)
		s.checkBinding(asked)
		ip := s.Allocate(subnet.ID)
		ip.PortID, ip.Description = asked.PortID, asked.Description
		return Object{"floatingip": ip}
	})
	n.Handle("PUT /floatingips/{id}", http.StatusOK, func(s *State, r *Request) any {
		ip := must(s.FloatingIPs, r.PathValue("id"))
		edited := over(*ip, r.Body()["floatingip"], "port_id description")
		edited.Revision = s.revise(r, ip.Revision)
		s.checkBinding(edited)
		*ip = *edited
		return Object{"floatingip": ip}
	})
	n.Handle("DELETE /floatingips/{id}", http.StatusNoContent, func(s *State, r *Request) any {
		s.FloatingIPs = slicesx.Without(s.FloatingIPs, []*FloatingIP{must(s.FloatingIPs, r.PathValue("id"))})
		return nil
	})
}

func (s *State) checkBinding(ip *FloatingIP) {
	if ip.PortID == "" {
		return
	}
	port := must(s.Ports, ip.PortID)
	valid(netip.MustParseAddr(port.FixedIPs[0].Address).Is4(), "Cannot add floating IP to port %s that has no fixed IPv4 addresses", port.ID)
	Require(slices.ContainsFunc(s.PortsOf(s.Router.ID), func(p *Port) bool { return p.NetworkID == port.NetworkID }),
		http.StatusNotFound, "External network %s is not reachable from the subnet of port %s.", ip.NetworkID, port.ID)
	Require(!slices.ContainsFunc(s.FloatingIPs, func(other *FloatingIP) bool {
		return other.ID != ip.ID && other.PortID == ip.PortID && other.NetworkID == ip.NetworkID
	}), http.StatusConflict, "Port %s already has a floating IP on external network %s.", port.ID, ip.NetworkID)
}

func serveGroups(n API) {
	n.Handle("GET /security-groups", http.StatusOK, func(s *State, r *Request) any {
		return list(s, r, "security_groups", s.Groups, filters[*Group]{"name": func(g *Group) []string { return one(g.Name) }}, plain)
	})
	n.Handle("POST /security-groups", http.StatusCreated, func(s *State, r *Request) any {
		g := over(Group{Resource: Resource{ID: s.NewID()}}, r.Body()["security_group"], "name description")
		for _, family := range []string{"IPv4", "IPv6"} {
			g.Rules = append(g.Rules, &Rule{Resource{ID: s.NewID()}, Match{GroupID: g.ID, Direction: "egress", EtherType: family}})
		}
		s.Groups = append(s.Groups, g)
		return Object{"security_group": g}
	})
	n.Handle("DELETE /security-groups/{id}", http.StatusNoContent, func(s *State, r *Request) any {
		g := must(s.Groups, r.PathValue("id"))
		Require(!slices.ContainsFunc(s.Ports, func(p *Port) bool { return slices.Contains(p.SecurityGroups, g.ID) }),
			http.StatusConflict, "Security Group %s in use.", g.ID)
		s.Groups = slicesx.Without(s.Groups, []*Group{g})
		return nil
	})

	n.Handle("GET /security-group-rules", http.StatusOK, func(s *State, r *Request) any {
		return list(s, r, "security_group_rules", s.rules(), filters[*Rule]{"security_group_id": func(r *Rule) []string { return one(r.GroupID) }}, plain)
	})
	n.Handle("POST /security-group-rules", http.StatusCreated, func(s *State, r *Request) any {
		body := r.Body()
		if single := body["security_group_rule"]; single != nil {
			return Object{"security_group_rule": s.addRules(single)[0]}
		}
		return Object{"security_group_rules": s.addRules(array(body["security_group_rules"])...)}
	})
	n.Handle("DELETE /security-group-rules/{id}", http.StatusNoContent, func(s *State, r *Request) any {
		rule := must(s.rules(), r.PathValue("id"))
		g := Find(s.Groups, rule.GroupID)
		g.Rules = slicesx.Without(g.Rules, []*Rule{rule})
		return nil
	})
}

func (s *State) rules() (rules []*Rule) {
	for _, g := range s.Groups {
		rules = append(rules, g.Rules...)
	}
	return rules
}

// addRules adds all of them or none.
func (s *State) addRules(requests ...json.RawMessage) (added []*Rule) {
	for _, raw := range requests {
		rule := over(Rule{Resource: Resource{ID: s.NewID()}}, raw, "security_group_id direction ethertype protocol remote_ip_prefix port_range_min port_range_max")
		source, err := netip.ParsePrefix(rule.Source)
		valid(err == nil && source.Addr().Is6() == (rule.EtherType == "IPv6"), "Conflicting value ethertype %s for CIDR %s", rule.EtherType, rule.Source)
		Require(!slices.ContainsFunc(slices.Concat(must(s.Groups, rule.GroupID).Rules, added), func(other *Rule) bool { return other.Match == rule.Match }),
			http.StatusConflict, "Security group rule already exists.")
		added = append(added, rule)
	}
	for _, rule := range added {
		g := Find(s.Groups, rule.GroupID)
		g.Rules = append(g.Rules, rule)
	}
	return added
}
