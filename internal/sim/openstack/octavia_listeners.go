package openstack

import (
	"encoding/json"
	"net/http"
	"net/netip"
	"slices"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// Listener is an Octavia listener.
type Listener struct {
	Resource
	BalancerID    string            `json:"loadbalancer_id"`
	Protocol      string            `json:"protocol"`
	Port          int               `json:"protocol_port"`
	PoolID        string            `json:"default_pool_id"`
	Connections   int               `json:"connection_limit"`
	Certificate   string            `json:"default_tls_container_ref,omitempty"`
	Headers       map[string]string `json:"insert_headers,omitempty"`
	AllowedCIDRs  []string          `json:"allowed_cidrs"`
	ClientData    int               `json:"timeout_client_data"`
	MemberConnect int               `json:"timeout_member_connect"`
	MemberData    int               `json:"timeout_member_data"`
	TCPInspect    int               `json:"timeout_tcp_inspect"`
}

// ListenersOf returns a load balancer's listeners.
func (s *State) ListenersOf(lb *Balancer) []*Listener {
	return slicesx.Where(s.Listeners, func(l *Listener) bool { return l.BalancerID == lb.ID })
}

func (l *Listener) show() Object { return view(l, Object{"loadbalancers": refs(l.BalancerID)}) }

func (l *Listener) transport() string {
	if l.Protocol == "UDP" || l.Protocol == "SCTP" {
		return l.Protocol
	}
	return "TCP"
}

func (s *State) listenerFields() string {
	return "name connection_limit default_tls_container_ref insert_headers" + s.since(5, "tags") + s.since(12, "allowed_cidrs") +
		s.since(1, "timeout_client_data timeout_member_connect timeout_member_data timeout_tcp_inspect")
}

func serveListeners(o API) {
	o.Handle("GET /listeners", http.StatusOK, func(s *State, r *Request) any {
		by := filters[*Listener]{"loadbalancer_id": func(l *Listener) []string { return one(l.BalancerID) }}
		return list(s, r, "listeners", s.Listeners, by, (*Listener).show)
	})
	o.Handle("POST /listeners", http.StatusCreated, func(s *State, r *Request) any {
		raw := r.Body()["listener"]
		lb := s.mutable(text(field(raw, "loadbalancer_id")))
		l := s.addListener(lb, raw, "loadbalancer_id")
		lb.begin("PENDING_UPDATE")
		return Object{"listener": l.show()}
	})
	o.Handle("PUT /listeners/{id}", http.StatusOK, func(s *State, r *Request) any {
		l := must(s.Listeners, r.PathValue("id"))
		lb := s.mutable(l.BalancerID)
		edited := over(*l, r.Body()["listener"], s.listenerFields())
		edited.check(lb)
		*l = *edited
		lb.begin("PENDING_UPDATE")
		return Object{"listener": l.show()}
	})
	// The listener's pool stays.
	o.Handle("DELETE /listeners/{id}", http.StatusNoContent, func(s *State, r *Request) any {
		l := must(s.Listeners, r.PathValue("id"))
		s.mutable(l.BalancerID).begin("PENDING_UPDATE")
		s.Listeners = slicesx.Without(s.Listeners, []*Listener{l})
		return nil
	})
}

func text(raw json.RawMessage) (value string) {
	valid(json.Unmarshal(raw, &value) == nil, "A mandatory field is missing")
	return value
}

func (s *State) addListener(lb *Balancer, raw json.RawMessage, moreFields string) *Listener {
	defaults := Listener{Resource: Resource{ID: s.NewID()}, BalancerID: lb.ID, Connections: -1, ClientData: 50000, MemberConnect: 5000, MemberData: 50000}
	l := over(defaults, raw, s.listenerFields()+" protocol protocol_port "+moreFields)
	l.check(lb)
	Require(!slices.ContainsFunc(s.ListenersOf(lb), func(other *Listener) bool { return other.Port == l.Port && other.transport() == l.transport() }),
		http.StatusConflict, "Another Listener on this Load Balancer is already using protocol %s and protocol_port %d.", l.Protocol, l.Port)
	s.Listeners = append(s.Listeners, l)
	return l
}

func (l *Listener) check(lb *Balancer) {
	terminated := l.Protocol == "TERMINATED_HTTPS"
	valid(slices.Contains([]string{"TCP", "UDP", "SCTP", "HTTP"}, l.Protocol) || terminated, "Invalid protocol %q", l.Protocol)
	valid(terminated == (l.Certificate != ""), "A default TLS container is for TERMINATED_HTTPS listeners, and they need one.")
	valid(len(l.Headers) == 0 || terminated || l.Protocol == "HTTP", "insert_headers is not valid for %s listeners", l.Protocol)
	lb.supported(l.Protocol == l.transport(), "protocol "+l.Protocol)
	lb.supported(len(l.AllowedCIDRs) == 0, "allowed_cidrs")
	for _, cidr := range l.AllowedCIDRs {
		prefix, err := netip.ParsePrefix(cidr)
		valid(err == nil && prefix.Addr().Is6() == netip.MustParseAddr(lb.Address).Is6(), "CIDR %s IP version incompatible with VIP %s IP version.", cidr, lb.Address)
	}
}
