package openstack

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"time"
)

// What every simulated cloud starts with.
const (
	Region  = "RegionOne"
	Zone    = "nova"
	Project = "5a1b0c0ffee04d1c9e2f000000000001"
	// OtherProject is empty.
	OtherProject = "5a1b0c0ffee04d1c9e2f000000000002"

	User             = "kubernetes"
	UserID           = "user-1"
	Password         = "simulated-password"
	CredentialID     = "credential-1"
	CredentialName   = "manager"
	CredentialSecret = "simulated-secret"
	TrustID          = "trust-1"

	SmallFlavor = "flavor-1"
	RouterID    = "router-1"

	NodeNetwork = "network-private"
	NodeSubnet  = "subnet-nodes"
	IPv6Subnet  = "subnet-nodes-v6"
	// SideNetwork is a second private one, not on the router.
	SideNetwork = "network-side"
	SideSubnet  = "subnet-side"

	PublicNetwork = "network-public"
	PublicSubnet  = "subnet-public-a"
	PublicSubnetB = "subnet-public-b"

	DefaultGroup = "group-default"
	// Certificate is a container that Barbican has.
	Certificate = "https://barbican.example.com/v1/containers/certificate-1"
)

// State is the cloud. Resources have their API's field names.
type State struct {
	Quirks `json:"-"`
	Serial int

	Instances   []*Instance
	Flavors     []*Flavor
	Networks    []*Network
	Subnets     []*Subnet
	Ports       []*Port
	FloatingIPs []*FloatingIP
	Groups      []*Group
	Router      Router

	Balancers []*Balancer
	Listeners []*Listener
	Pools     []*Pool

	Volumes []*Volume `json:",omitempty"`

	tokens    map[string]string // to the project
	addresses map[string]netip.Addr
}

// Quirks are the ways in which clouds differ.
type Quirks struct {
	Storage
	Password, CredentialSecret string
	// MissingServices are types that the catalog lacks.
	MissingServices []string
	Extensions      []string
	PageSize        int
	IgnoreFilters   bool
	// OctaviaVersion is the N of the newest API version, 2.N.
	OctaviaVersion int
	// FailBuilds sends new load balancers into ERROR.
	FailBuilds bool
	// RouteQuota is how many routes a router may have.
	RouteQuota int
	// Local is the ID of the server that the metadata service describes.
	Local string
}

// Resource is what all resources have.
type Resource struct {
	ID          string   `json:"id"`
	Name        string   `json:"name,omitempty"`
	Description string   `json:"description,omitempty"`
	Tags        []string `json:"tags,omitempty"`
}

func (r *Resource) id() string { return r.ID }

func newState() *State {
	named := func(id, name string, tags ...string) Resource { return Resource{ID: id, Name: name, Tags: tags} }
	s := &State{
		Quirks: Quirks{
			Password: Password, CredentialSecret: CredentialSecret, PageSize: 1000, OctaviaVersion: 26, RouteQuota: 30, Storage: defaultStorage(),
			Extensions: []string{"extraroute", "extraroute-atomic", "allowed-address-pairs", "revision-if-match"},
		},
		Flavors: []*Flavor{{Resource: named(SmallFlavor, "m1.small")}},
		Networks: []*Network{
			{Resource: named(NodeNetwork, "private")}, {Resource: named(SideNetwork, "side")}, {Resource: named(PublicNetwork, "public"), External: true},
		},
		Subnets: []*Subnet{
			{named(NodeSubnet, "nodes"), NodeNetwork, "10.0.0.0/16", 4},
			{named(IPv6Subnet, "nodes-v6"), NodeNetwork, "2001:db8::/64", 6},
			{named(SideSubnet, "side"), SideNetwork, "10.1.0.0/24", 4},
			{named(PublicSubnet, "public-a", "blue"), PublicNetwork, "203.0.113.0/25", 4},
			{named(PublicSubnetB, "public-b", "blue", "green"), PublicNetwork, "203.0.113.128/25", 4},
		},
		Groups: []*Group{{Resource: named(DefaultGroup, "default")}},
		Router: Router{ID: RouterID, Routes: []Route{}},
		tokens: map[string]string{},
	}
	s.Plug(RouterID, NodeSubnet, IPv6Subnet).SecurityGroups = nil
	return s
}

// NewID returns a UUID that no resource has had.
func (s *State) NewID() string {
	s.Serial++
	return fmt.Sprintf("%08x-5eed-4000-8000-00000000cafe", s.Serial)
}

// IssueToken returns a token for a project.
func (s *State) IssueToken(project string) string {
	token := "token-" + s.NewID()
	s.tokens[token] = project
	return token
}

// ExpireTokens makes every client log in again.
func (s *State) ExpireTokens() { clear(s.tokens) }

// Plug gives a device a port with an address in each subnet.
func (s *State) Plug(deviceID string, subnetIDs ...string) *Port {
	p := &Port{
		Resource: Resource{ID: s.NewID()}, DeviceID: deviceID, NetworkID: must(s.Subnets, subnetIDs[0]).NetworkID,
		Status: "ACTIVE", Secured: true, SecurityGroups: []string{DefaultGroup}, Revision: 1,
		CreatedAt: time.Unix(1_700_000_000+int64(s.Serial), 0).UTC().Format(time.RFC3339),
	}
	for _, id := range subnetIDs {
		p.FixedIPs = append(p.FixedIPs, FixedIP{SubnetID: id, Address: s.freeAddress(must(s.Subnets, id))})
	}
	s.Ports = append(s.Ports, p)
	return p
}

func (s *State) unplug(deviceID string) {
	remove(&s.Ports, func(p *Port) bool { return p.DeviceID == deviceID })
	for _, ip := range s.FloatingIPs {
		if Find(s.Ports, ip.PortID) == nil {
			ip.PortID = ""
		}
	}
}

// PortsOf returns a device's ports.
func (s *State) PortsOf(deviceID string) (ports []*Port) {
	for _, p := range s.Ports {
		if p.DeviceID == deviceID {
			ports = append(ports, p)
		}
	}
	return ports
}

// freeAddress gives out a released address only when no new one is left. Until
// then only the first in a subnet needs a search, for what a loaded state holds.
func (s *State) freeAddress(subnet *Subnet) string {
	prefix := netip.MustParsePrefix(subnet.CIDR)
	last, counted := s.addresses[subnet.ID]
	if !counted {
		last = prefix.Addr()
		for _, used := range s.usedAddresses() {
			if ip := netip.MustParseAddr(used); prefix.Contains(ip) && last.Less(ip) {
				last = ip
			}
		}
	}
	next := last.Next()
	if !prefix.Contains(next) {
		used := s.usedAddresses()
		for next = prefix.Addr().Next(); slices.Contains(used, next.String()); {
			next = next.Next()
		}
		Require(prefix.Contains(next), http.StatusConflict, "No more IP addresses available on subnet %s.", subnet.ID)
		return next.String()
	}
	if s.addresses == nil {
		s.addresses = map[string]netip.Addr{}
	}
	s.addresses[subnet.ID] = next
	return next.String()
}

func (s *State) usedAddresses() (used []string) {
	for _, p := range s.Ports {
		used = append(used, p.addresses()...)
	}
	for _, ip := range s.FloatingIPs {
		used = append(used, ip.Address)
	}
	return used
}

func (s *State) has(extension string) bool { return slices.Contains(s.Extensions, extension) }

func (n *Subnet) contains(address string) bool {
	ip, err := netip.ParseAddr(address)
	return err == nil && netip.MustParsePrefix(n.CIDR).Contains(ip)
}
