package openstack

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// Balancer is an Octavia load balancer.
type Balancer struct {
	Resource
	Status    string `json:"provisioning_status"`
	Provider  string `json:"provider"`
	Address   string `json:"vip_address"`
	PortID    string `json:"vip_port_id"`
	SubnetID  string `json:"vip_subnet_id"`
	NetworkID string `json:"vip_network_id"`
	FlavorID  string `json:"flavor_id,omitempty"`
	Zone      string `json:"availability_zone,omitempty"`
	// PendingReads is how many more reads see it pending.
	PendingReads int `json:"pending_reads,omitempty"`
}

func (s *Server) serveOctavia() {
	fault := func(_ int, message string) Object { return Object{"faultcode": "Client", "faultstring": message} }
	API{Server: s, Prefix: "/load-balancer", Open: true, Fault: fault}.Handle("GET /{$}", http.StatusOK, func(s *State, _ *Request) any {
		var versions []Object
		for minor := range s.OctaviaVersion + 1 {
			versions = append(versions, Object{"id": fmt.Sprint("v2.", minor), "status": "SUPPORTED"})
		}
		return Object{"versions": versions}
	})
	o := API{Server: s, Prefix: "/load-balancer/v2.0/lbaas", Fault: fault}
	serveBalancers(o)
	serveListeners(o)
	servePools(o)
	serveMembers(o)
	serveMonitors(o)
}

// since returns fields that only an API of version 2.minor or later knows.
func (s *State) since(minor int, fields string) string {
	if s.OctaviaVersion < minor {
		return ""
	}
	return " " + fields
}

func serveBalancers(o API) {
	o.Handle("GET /loadbalancers", http.StatusOK, func(s *State, r *Request) any {
		s.finishWork()
		return list(s, r, "loadbalancers", s.Balancers, filters[*Balancer]{
			"name": func(lb *Balancer) []string { return one(lb.Name) },
			"tags": func(lb *Balancer) []string { return lb.Tags },
		}, (*Balancer).observe)
	})
	o.Handle("GET /loadbalancers/{id}", http.StatusOK, func(s *State, r *Request) any {
		s.finishWork()
		return Object{"loadbalancer": must(s.Balancers, r.PathValue("id")).observe()}
	})
	o.Handle("POST /loadbalancers", http.StatusCreated, func(s *State, r *Request) any {
		return Object{"loadbalancer": s.createBalancer(r.Body()["loadbalancer"])}
	})
	o.Handle("PUT /loadbalancers/{id}", http.StatusOK, func(s *State, r *Request) any {
		lb := s.mutable(r.PathValue("id"))
		*lb = *over(*lb, r.Body()["loadbalancer"], "name description"+s.since(5, "tags"))
		lb.begin("PENDING_UPDATE")
		return Object{"loadbalancer": lb}
	})
	o.Handle("DELETE /loadbalancers/{id}", http.StatusNoContent, func(s *State, r *Request) any {
		lb := must(s.Balancers, r.PathValue("id"))
		valid(r.URL.Query().Get("cascade") == "true" || len(s.ListenersOf(lb))+len(s.poolsOf(lb)) == 0, "Cannot delete Load Balancer %s with children", lb.ID)
		Require(lb.Status == "ACTIVE" || lb.Status == "ERROR", http.StatusConflict, "Invalid state %s of loadbalancer resource %s", lb.Status, lb.ID)
		lb.begin("PENDING_DELETE")
		return nil
	})
}

// mutable returns a load balancer that takes changes, its children's too.
func (s *State) mutable(id string) *Balancer {
	lb := must(s.Balancers, id)
	Require(lb.Status == "ACTIVE", http.StatusConflict, "Load Balancer %s is immutable and cannot be updated.", id)
	return lb
}

func (lb *Balancer) begin(status string) { lb.Status, lb.PendingReads = status, 1 }

func (lb *Balancer) observe() Object {
	lb.PendingReads = max(lb.PendingReads-1, 0)
	return plain(lb)
}

// finishWork completes the changes that have been seen pending.
func (s *State) finishWork() {
	for _, lb := range slices.Clone(s.Balancers) {
		switch {
		case lb.PendingReads > 0 || lb.Status == "ERROR":
		case lb.Status == "PENDING_DELETE":
			s.RemoveBalancer(lb)
		case lb.Status == "PENDING_CREATE" && s.FailBuilds:
			lb.Status = "ERROR"
		default:
			lb.Status = "ACTIVE"
		}
	}
}

// RemoveBalancer removes a load balancer and its children at once. A VIP port
// that the user brought stays.
func (s *State) RemoveBalancer(lb *Balancer) {
	s.Listeners = slicesx.Without(s.Listeners, s.ListenersOf(lb))
	s.Pools = slicesx.Without(s.Pools, s.poolsOf(lb))
	s.Balancers = slicesx.Without(s.Balancers, []*Balancer{lb})
	s.unplug("lb-" + lb.ID)
}

func (s *State) createBalancer(raw json.RawMessage) *Balancer {
	lb := over(Balancer{Resource: Resource{ID: s.NewID()}, Provider: "amphora"}, raw,
		"name description provider vip_address vip_port_id vip_subnet_id vip_network_id listeners"+
			s.since(5, "tags")+s.since(6, "flavor_id")+s.since(14, "availability_zone"))
	valid(slices.Contains([]string{"amphora", "octavia", "ovn"}, lb.Provider), "Provider '%s' is not enabled.", lb.Provider)
	s.Balancers = append(s.Balancers, lb)
	defer func() {
		if lb.Status == "" { // a part was refused
			s.RemoveBalancer(lb)
		}
	}()
	s.placeVIP(lb)
	var poolNames []string
	for _, nested := range array(field(raw, "listeners")) {
		l := s.addListener(lb, nested, "default_pool")
		if nestedPool := field(nested, "default_pool"); nestedPool != nil {
			pool := s.addPool(l, nestedPool, "members healthmonitor")
			poolNames = append(poolNames, pool.Name)
			valid(pool.Name != "" && distinct(poolNames), "Pool names must be unique when creating a fully populated loadbalancer.")
		}
	}
	lb.begin("PENDING_CREATE")
	return lb
}

func (s *State) placeVIP(lb *Balancer) {
	port := Find(s.Ports, lb.PortID)
	if lb.PortID != "" {
		valid(port != nil, "Port %s not found.", lb.PortID)
	} else {
		subnet, found := slicesx.First(s.Subnets, func(n *Subnet) bool {
			return n.ID == cmp.Or(lb.SubnetID, n.ID) && n.NetworkID == cmp.Or(lb.NetworkID, n.NetworkID)
		})
		valid(found && lb.SubnetID+lb.NetworkID != "", "VIP must contain one of: vip_port_id, vip_network_id, vip_subnet_id, and it must exist.")
		valid(lb.Address == "" || subnet.contains(lb.Address), "Supplied VIP address is not in subnet %s", subnet.ID)
		Require(!slices.Contains(s.usedAddresses(), lb.Address), http.StatusConflict, "IP address %s already allocated", lb.Address)
		port = s.Plug("lb-"+lb.ID, subnet.ID)
		port.Status, port.FixedIPs[0].Address = "DOWN", cmp.Or(lb.Address, port.FixedIPs[0].Address)
	}
	lb.PortID, lb.NetworkID, lb.SubnetID, lb.Address = port.ID, port.NetworkID, port.FixedIPs[0].SubnetID, port.FixedIPs[0].Address
}

// supported refuses what the OVN provider lacks.
func (lb *Balancer) supported(byOVN bool, option string) {
	Require(lb.Provider != "ovn" || byOVN, http.StatusNotImplemented, "Provider 'ovn' does not support a requested option: %s", option)
}
