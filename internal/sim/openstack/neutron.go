package openstack

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// Network is a Neutron network.
type Network struct {
	Resource
	External bool `json:"router:external"`
}

// Subnet is a Neutron subnet.
type Subnet struct {
	Resource
	NetworkID string `json:"network_id"`
	CIDR      string `json:"cidr"`
	Version   int    `json:"ip_version"`
}

// Port is a Neutron port.
type Port struct {
	Resource
	DeviceID       string        `json:"device_id"`
	NetworkID      string        `json:"network_id"`
	Status         string        `json:"status"`
	CreatedAt      string        `json:"created_at"`
	Revision       int           `json:"revision_number"`
	FixedIPs       []FixedIP     `json:"fixed_ips"`
	Secured        bool          `json:"port_security_enabled"`
	SecurityGroups []string      `json:"security_groups"`
	AddressPairs   []AddressPair `json:"allowed_address_pairs,omitempty"`
	Trunk          *Trunk        `json:"trunk_details,omitempty"`
}

// FixedIP is a port's address.
type FixedIP struct {
	SubnetID string `json:"subnet_id"`
	Address  string `json:"ip_address"`
}

// AddressPair lets a port send from a further range.
type AddressPair struct {
	Range string `json:"ip_address"`
	MAC   string `json:"mac_address,omitempty"`
}

// Trunk is the subports of a parent port.
type Trunk struct {
	SubPorts []SubPort `json:"sub_ports"`
}

// SubPort is a port in a trunk.
type SubPort struct {
	PortID string `json:"port_id"`
}

// Router is the one Neutron router.
type Router struct {
	ID       string  `json:"id"`
	Routes   []Route `json:"routes"`
	Revision int     `json:"revision_number"`
}

// Route is an extra route of a router.
type Route struct {
	Destination string `json:"destination"`
	NextHop     string `json:"nexthop"`
}

func (p *Port) addresses() []string {
	return slicesx.Map(p.FixedIPs, func(ip FixedIP) string { return ip.Address })
}

func (s *Server) serveNeutron() {
	fault := func(_ int, message string) Object { return Object{"NeutronError": Object{"message": message}} }
	API{Server: s, Prefix: "/network", Open: true, Fault: fault}.Handle("GET /{$}", http.StatusOK, func(*State, *Request) any {
		return Object{"versions": []Object{{"id": "v2.0", "status": "CURRENT"}}}
	})
	n := API{Server: s, Prefix: "/network/v2.0", Fault: fault}
	n.Handle("GET /extensions", http.StatusOK, func(s *State, _ *Request) any {
		return Object{"extensions": append([]Object{}, slicesx.Map(s.Extensions, func(alias string) Object { return Object{"alias": alias} })...)}
	})
	serveNetworks(n)
	servePorts(n)
	serveRouter(n)
	serveFloatingIPs(n)
	serveGroups(n)
}

func serveNetworks(n API) {
	show := func(s *State, network *Network) Object {
		own := slicesx.Where(s.Subnets, func(subnet *Subnet) bool { return subnet.NetworkID == network.ID })
		return view(network, Object{"subnets": slicesx.Map(own, (*Subnet).id)})
	}
	n.Handle("GET /networks", http.StatusOK, func(s *State, r *Request) any {
		by := filters[*Network]{"router:external": func(n *Network) []string { return one(fmt.Sprint(n.External)) }}
		return list(s, r, "networks", s.Networks, by, func(n *Network) Object { return show(s, n) })
	})
	n.Handle("GET /networks/{id}", http.StatusOK, func(s *State, r *Request) any {
		return Object{"network": show(s, must(s.Networks, r.PathValue("id")))}
	})
	n.Handle("GET /subnets", http.StatusOK, func(s *State, r *Request) any {
		return list(s, r, "subnets", s.Subnets, filters[*Subnet]{"network_id": func(n *Subnet) []string { return one(n.NetworkID) }}, plain)
	})
	n.Handle("GET /subnets/{id}", http.StatusOK, func(s *State, r *Request) any { return Object{"subnet": must(s.Subnets, r.PathValue("id"))} })
}

// revise enforces If-Match, and counts the change.
func (s *State) revise(r *Request, revision int) int {
	condition := r.Header.Get("If-Match")
	Require(!s.has("revision-if-match") || condition == "" || condition == fmt.Sprint("revision_number=", revision),
		http.StatusPreconditionFailed, "Constrained to %s, but current revision is %d", condition, revision)
	return revision + 1
}

func servePorts(n API) {
	n.Handle("GET /ports", http.StatusOK, func(s *State, r *Request) any {
		return list(s, r, "ports", s.Ports, filters[*Port]{
			"id":              func(p *Port) []string { return one(p.ID) },
			"device_id":       func(p *Port) []string { return one(p.DeviceID) },
			"network_id":      func(p *Port) []string { return one(p.NetworkID) },
			"security_groups": func(p *Port) []string { return p.SecurityGroups },
			"fixed_ips": func(p *Port) []string {
				return slicesx.Map(p.addresses(), func(address string) string { return "ip_address=" + address })
			},
		}, plain)
	})
	n.Handle("GET /ports/{id}", http.StatusOK, func(s *State, r *Request) any { return Object{"port": must(s.Ports, r.PathValue("id"))} })
	n.Handle("PUT /ports/{id}", http.StatusOK, func(s *State, r *Request) any {
		p := must(s.Ports, r.PathValue("id"))
		edited := over(*p, r.Body()["port"], "security_groups allowed_address_pairs")
		edited.Revision = s.revise(r, p.Revision)
		for _, id := range edited.SecurityGroups {
			must(s.Groups, id)
		}
		valid(s.has("allowed-address-pairs") || len(edited.AddressPairs) == 0, "Unrecognized attribute allowed_address_pairs")
		valid(edited.Secured || len(edited.SecurityGroups) == 0, "Port security must be enabled in order to use security groups.")
		Require(edited.Secured || len(edited.AddressPairs) == 0, http.StatusConflict, "Port Security must be enabled in order to have allowed address pairs on a port.")
		valid(distinct(edited.AddressPairs), "Request contains duplicate address pair")
		valid(len(edited.AddressPairs) <= 10, "The number of allowed address pair exceeds the maximum 10.")
		*p = *edited
		return Object{"port": p}
	})
	n.Handle("DELETE /ports/{id}/tags/{tag}", http.StatusNoContent, func(s *State, r *Request) any {
		p := must(s.Ports, r.PathValue("id"))
		Require(slices.Contains(p.Tags, r.PathValue("tag")), http.StatusNotFound, "Tag could not be found.")
		p.Tags = slicesx.Without(p.Tags, one(r.PathValue("tag")))
		return nil
	})
}

func distinct[T comparable](items []T) bool {
	seen := map[T]bool{}
	for _, item := range items {
		seen[item] = true
	}
	return len(seen) == len(items)
}

func serveRouter(n API) {
	router := func(s *State, r *Request) *Router {
		Require(r.PathValue("id") == s.Router.ID, http.StatusNotFound, "Router %s could not be found", r.PathValue("id"))
		return &s.Router
	}
	n.Handle("GET /routers/{id}", http.StatusOK, func(s *State, r *Request) any { return Object{"router": router(s, r)} })
	put := func(path, extension string, combine func(have, given []Route) []Route) {
		n.Handle("PUT /routers/{id}"+path, http.StatusOK, func(s *State, r *Request) any {
			Require(s.has(extension), http.StatusNotFound, "The resource could not be found.")
			have := router(s, r)
			var given []Route
			valid(json.Unmarshal(field(r.Body()["router"], "routes"), &given) == nil, "Invalid input for routes")
			routes := append([]Route{}, combine(have.Routes, given)...)
			s.checkRoutes(routes)
			have.Revision, have.Routes = s.revise(r, have.Revision), routes
			return Object{"router": have}
		})
	}
	put("", "extraroute", func(_, given []Route) []Route { return given })
	put("/add_extraroutes", "extraroute-atomic", func(have, given []Route) []Route { return slices.Concat(have, slicesx.Without(given, have)) })
	put("/remove_extraroutes", "extraroute-atomic", slicesx.Without)
}

func (s *State) checkRoutes(routes []Route) {
	valid(distinct(routes), "Duplicate hostroute")
	valid(len(routes) <= s.RouteQuota, "The number of routes exceeds the maximum %d.", s.RouteQuota)
	for _, route := range routes {
		_, err := netip.ParsePrefix(route.Destination)
		valid(err == nil, "%q is not a valid IP subnet", route.Destination)
		valid(slices.ContainsFunc(s.PortsOf(s.Router.ID), func(p *Port) bool {
			return slices.ContainsFunc(p.FixedIPs, func(ip FixedIP) bool { return Find(s.Subnets, ip.SubnetID).contains(route.NextHop) })
		}), "Invalid format for routes: the nexthop is not connected with router")
	}
}
