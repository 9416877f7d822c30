package openstack

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// Pool is an Octavia pool, with its members and monitor.
type Pool struct {
	Resource
	BalancerID string `json:"loadbalancer_id"`
	// Status may be set to leave the pool stuck, as a create with children can.
	Status      string       `json:"provisioning_status,omitempty"`
	Protocol    string       `json:"protocol"`
	Algorithm   string       `json:"lb_algorithm"`
	Persistence *Persistence `json:"session_persistence"`
	Members     []*Member    `json:"members"`
	Monitor     *Monitor     `json:"healthmonitor,omitempty"`
}

// Persistence is a pool's session persistence.
type Persistence struct {
	Type string `json:"type"`
}

// Member is a member of a pool.
type Member struct {
	Resource
	Address     string `json:"address"`
	Port        int    `json:"protocol_port"`
	SubnetID    string `json:"subnet_id,omitempty"`
	MonitorPort int    `json:"monitor_port,omitempty"`
}

// Monitor is a pool's health monitor.
type Monitor struct {
	Resource
	Type    string `json:"type"`
	Delay   int    `json:"delay"`
	Timeout int    `json:"timeout"`
	Up      int    `json:"max_retries"`
	Down    int    `json:"max_retries_down"`
	Method  string `json:"http_method,omitempty"`
	Path    string `json:"url_path,omitempty"`
	Codes   string `json:"expected_codes,omitempty"`
}

const (
	memberFields  = "name address protocol_port subnet_id monitor_port"
	monitorFields = "name delay timeout max_retries max_retries_down http_method url_path expected_codes"
)

// poolProtocols are those that each kind of listener takes.
var poolProtocols = map[string][]string{
	"TCP": {"TCP", "HTTP", "PROXY", "PROXYV2"}, "HTTP": {"HTTP", "PROXY", "PROXYV2"}, "TERMINATED_HTTPS": {"HTTP", "PROXY", "PROXYV2"},
	"UDP": {"UDP"}, "SCTP": {"SCTP"},
}

func (s *State) poolsOf(lb *Balancer) []*Pool {
	return slicesx.Where(s.Pools, func(p *Pool) bool { return p.BalancerID == lb.ID })
}

func (s *State) showPool(p *Pool) Object {
	users := slicesx.Where(s.Listeners, func(l *Listener) bool { return l.PoolID == p.ID })
	fields := view(p, Object{
		"loadbalancers": refs(p.BalancerID), "listeners": refs(slicesx.Map(users, (*Listener).id)...), "members": refs(slicesx.Map(p.Members, (*Member).id)...),
	})
	fields["provisioning_status"] = cmp.Or(p.Status, "ACTIVE")
	if delete(fields, "healthmonitor"); p.Monitor != nil {
		fields["healthmonitor_id"] = p.Monitor.ID
	}
	return fields
}

// changePool handles a call that changes a pool or its children, and then locks
// the load balancer.
func changePool(o API, pattern string, status int, find func(*State, *Request) *Pool, change func(*State, *Request, *Pool) any) {
	o.Handle(pattern, status, func(s *State, r *Request) any {
		pool := find(s, r)
		lb := s.mutable(pool.BalancerID)
		if !strings.HasSuffix(pattern, " /pools/{id}") {
			pool.requireActive()
		}
		reply := change(s, r, pool)
		lb.begin("PENDING_UPDATE")
		return reply
	})
}

func (p *Pool) requireActive() {
	Require(cmp.Or(p.Status, "ACTIVE") == "ACTIVE", http.StatusConflict, "Pool %s is immutable and cannot be updated.", p.ID)
}

func poolInPath(s *State, r *Request) *Pool { return must(s.Pools, r.PathValue("id")) }

func servePools(o API) {
	o.Handle("GET /pools", http.StatusOK, func(s *State, r *Request) any {
		return list(s, r, "pools", s.Pools, filters[*Pool]{"loadbalancer_id": func(p *Pool) []string { return one(p.BalancerID) }}, s.showPool)
	})
	o.Handle("POST /pools", http.StatusCreated, func(s *State, r *Request) any {
		raw := r.Body()["pool"]
		l := must(s.Listeners, text(field(raw, "listener_id")))
		lb := s.mutable(l.BalancerID)
		pool := s.addPool(l, raw, "listener_id")
		lb.begin("PENDING_UPDATE")
		return Object{"pool": s.showPool(pool)}
	})
	changePool(o, "PUT /pools/{id}", http.StatusOK, poolInPath, func(s *State, r *Request, pool *Pool) any {
		edited := over(*pool, r.Body()["pool"], "name lb_algorithm session_persistence"+s.since(5, "tags"))
		s.checkPool(edited)
		*pool = *edited
		return Object{"pool": s.showPool(pool)}
	})
	changePool(o, "DELETE /pools/{id}", http.StatusNoContent, poolInPath, func(s *State, _ *Request, pool *Pool) any {
		s.RemovePool(pool)
		return nil
	})
}

// RemovePool removes a pool with its members and monitor.
func (s *State) RemovePool(pool *Pool) {
	s.Pools = slicesx.Without(s.Pools, []*Pool{pool})
	for _, l := range s.Listeners {
		if l.PoolID == pool.ID {
			l.PoolID = ""
		}
	}
}

func (s *State) addPool(l *Listener, raw json.RawMessage, moreFields string) *Pool {
	Require(l.PoolID == "", http.StatusConflict, "Listener %s already has a default pool.", l.ID)
	pool := over(Pool{Resource: Resource{ID: s.NewID()}, BalancerID: l.BalancerID}, raw,
		"name protocol lb_algorithm session_persistence "+moreFields+s.since(5, "tags"))
	pool.Members, pool.Monitor = nil, nil
	valid(slices.Contains(poolProtocols[l.Protocol], pool.Protocol), "The pool protocol '%s' is invalid while the listener protocol is '%s'.", pool.Protocol, l.Protocol)
	s.checkPool(pool)
	for _, member := range array(field(raw, "members")) {
		s.addMember(pool, member)
	}
	if monitor := field(raw, "healthmonitor"); monitor != nil {
		s.addMonitor(pool, monitor)
	}
	l.PoolID, s.Pools = pool.ID, append(s.Pools, pool)
	return pool
}

func (s *State) checkPool(pool *Pool) {
	lb, bySource := Find(s.Balancers, pool.BalancerID), pool.Algorithm == "SOURCE_IP_PORT"
	valid(slices.Contains([]string{"ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP"}, pool.Algorithm) || bySource, "Invalid lb_algorithm %q", pool.Algorithm)
	valid(pool.Persistence == nil || pool.Persistence.Type != "", "Invalid session_persistence")
	Require(lb.Provider == "ovn" || !bySource, http.StatusNotImplemented, "Amphora provider does not support SOURCE_IP_PORT algorithm.")
	lb.supported(bySource || pool.Algorithm == "SOURCE_IP", "algorithm "+pool.Algorithm)
}

func (m *Member) endpoint() string { return fmt.Sprint(m.Address, " ", m.Port) }

func serveMembers(o API) {
	o.Handle("GET /pools/{id}/members", http.StatusOK, func(s *State, r *Request) any {
		return list(s, r, "members", poolInPath(s, r).Members, nil, plain)
	})
	changePool(o, "POST /pools/{id}/members", http.StatusCreated, poolInPath, func(s *State, r *Request, pool *Pool) any {
		return Object{"member": s.addMember(pool, r.Body()["member"])}
	})
	// A member that stays keeps its ID and subnet.
	changePool(o, "PUT /pools/{id}/members", http.StatusAccepted, poolInPath, func(s *State, r *Request, pool *Pool) any {
		batch, old := &Pool{BalancerID: pool.BalancerID}, map[string]*Member{}
		for _, m := range pool.Members {
			old[m.endpoint()] = m
		}
		given := r.Body()["members"]
		valid(given != nil && string(given) != "null", "The members are missing")
		for _, raw := range array(given) {
			m := s.addMember(batch, raw)
			if kept := old[m.endpoint()]; kept != nil {
				m.ID, m.SubnetID = kept.ID, kept.SubnetID
			}
		}
		pool.Members = batch.Members
		return nil
	})
	changePool(o, "PUT /pools/{id}/members/{member}", http.StatusOK, poolInPath, func(_ *State, r *Request, pool *Pool) any {
		m := must(pool.Members, r.PathValue("member"))
		*m = *over(*m, r.Body()["member"], "name monitor_port")
		return Object{"member": m}
	})
	changePool(o, "DELETE /pools/{id}/members/{member}", http.StatusNoContent, poolInPath, func(_ *State, r *Request, pool *Pool) any {
		pool.Members = slicesx.Without(pool.Members, []*Member{must(pool.Members, r.PathValue("member"))})
		return nil
	})
}

func (s *State) addMember(pool *Pool, raw json.RawMessage) *Member {
	m := over(Member{Resource: Resource{ID: s.NewID()}}, raw, memberFields)
	_, err := netip.ParseAddr(m.Address)
	valid(err == nil && m.Port > 0, "Invalid member %s", m.endpoint())
	valid(m.SubnetID == "" || Find(s.Subnets, m.SubnetID) != nil, "Subnet %s not found.", m.SubnetID)
	Find(s.Balancers, pool.BalancerID).supported(m.MonitorPort == 0, "monitor_port")
	Require(!slices.ContainsFunc(pool.Members, func(other *Member) bool { return other.Address == m.Address && other.Port == m.Port }),
		http.StatusConflict, "Another member on this pool is already using ip %s on protocol_port %d", m.Address, m.Port)
	pool.Members = append(pool.Members, m)
	return m
}

func serveMonitors(o API) {
	monitored := func(s *State, r *Request) *Pool {
		pool, found := slicesx.First(s.Pools, func(p *Pool) bool { return p.Monitor != nil && p.Monitor.ID == r.PathValue("id") })
		Require(found, http.StatusNotFound, "Health Monitor %s not found.", r.PathValue("id"))
		return pool
	}
	o.Handle("GET /healthmonitors/{id}", http.StatusOK, func(s *State, r *Request) any { return Object{"healthmonitor": monitored(s, r).Monitor} })
	o.Handle("POST /healthmonitors", http.StatusCreated, func(s *State, r *Request) any {
		raw := r.Body()["healthmonitor"]
		pool := must(s.Pools, text(field(raw, "pool_id")))
		lb := s.mutable(pool.BalancerID)
		pool.requireActive()
		s.addMonitor(pool, raw)
		lb.begin("PENDING_UPDATE")
		return Object{"healthmonitor": pool.Monitor}
	})
	changePool(o, "PUT /healthmonitors/{id}", http.StatusOK, monitored, func(_ *State, r *Request, pool *Pool) any {
		pool.Monitor = over(*pool.Monitor, r.Body()["healthmonitor"], monitorFields)
		return Object{"healthmonitor": pool.Monitor}
	})
	changePool(o, "DELETE /healthmonitors/{id}", http.StatusNoContent, monitored, func(_ *State, _ *Request, pool *Pool) any {
		pool.Monitor = nil
		return nil
	})
}

func (s *State) addMonitor(pool *Pool, raw json.RawMessage) {
	Require(pool.Monitor == nil, http.StatusConflict, "This pool already has a health monitor")
	m := over(Monitor{Resource: Resource{ID: s.NewID()}, Down: 3}, raw, monitorFields+" type pool_id")
	datagrams := pool.Protocol == "UDP" || pool.Protocol == "SCTP"
	valid(m.Type == "TCP" || m.Type == "HTTP" && (!datagrams || s.OctaviaVersion >= 16) || datagrams && (m.Type == "UDP-CONNECT" || m.Type == "SCTP"),
		"The monitor type %s does not suit a %s pool.", m.Type, pool.Protocol)
	valid(m.Type == "HTTP" || m.Method+m.Path+m.Codes == "", "HTTP options are not valid for a %s monitor", m.Type)
	valid(m.Up >= 1 && m.Up <= 10 && m.Down >= 1 && m.Down <= 10, "max_retries must be from 1 to 10")
	Find(s.Balancers, pool.BalancerID).supported(m.Type != "HTTP", "monitor type HTTP")
	pool.Monitor = m
}
