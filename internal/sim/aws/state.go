package aws

import (
	"fmt"
	"maps"
	"slices"
)

// The fixed parts of the simulated account.
const (
	Region    = "us-east-1"
	Account   = "123456789012"
	ClusterID = "demo"
	// ClusterTag marks the cluster's resources.
	ClusterTag = "kubernetes.io/cluster/" + ClusterID
	VPC        = "vpc-0demo"
	// NodeGroup is on every instance, and SharedGroup and ExtraGroup are spare.
	NodeGroup   = "sg-0nodes"
	SharedGroup = "sg-0shared"
	ExtraGroup  = "sg-0extra"
	// PodRouteTable has the cluster's tag and serves the private subnets.
	PodRouteTable = "rtb-0private"
	Certificate   = "arn:aws:acm:" + Region + ":" + Account + ":certificate/demo"
)

// State is one account in one region.
type State struct {
	Zones        []Zone
	Subnets      []*Subnet
	RouteTables  []*RouteTable
	Instances    []*Instance
	Groups       []*Group
	Classics     []*Classic
	Balancers    []*Balancer
	TargetGroups []*TargetGroup
	Certificates []string
	ElasticIPs   []string
	Volumes      []*Volume        `json:",omitempty"`
	Tokens       map[string]Token `json:",omitempty"`
	Quotas       Quotas
	// GroupLag is how many calls a new security group stays unknown for.
	GroupLag int `json:",omitempty"`
	// VolumeLag is the Lag of a new volume, and StuckAttaches how many of the
	// next attachments get stuck.
	VolumeLag, StuckAttaches int `json:",omitempty"`
	Serial                   int
}

// Quotas start at AWS's defaults.
type Quotas struct {
	Classics, Balancers, RulesPerGroup, RoutesPerTable int
}

// Tags are a resource's tags.
type Tags map[string]string

// Zone is an availability, local or wavelength zone.
type Zone struct {
	Name, ID, Type string
}

// Subnet is a subnet of the VPC.
type Subnet struct {
	ID, Zone, CIDR string
	Tags           Tags
}

// RouteTable is a route table of the VPC.
type RouteTable struct {
	ID      string
	Main    bool
	Subnets []string
	Routes  []Route
	Tags    Tags
}

// Route leads to a gateway, or to an instance's interface.
type Route struct {
	Destination string
	Gateway     string `json:",omitempty"`
	Interface   string `json:",omitempty"`
}

// Instance is an EC2 instance.
type Instance struct {
	ID, Type, State, Zone, Subnet string
	PrivateDNS                    string
	PublicIP, PublicDNS           string
	Interfaces                    []*Interface
	Groups                        []string
	Tags                          Tags
	Topology                      []string `json:",omitempty"`
	// UnlistedDevices are in use, as by instance storage, and EC2 does not say so.
	UnlistedDevices []string `json:",omitempty"`
	// Hidden instances are too new for reads to show.
	Hidden bool `json:",omitempty"`
}

// Interface is a network interface of an instance.
type Interface struct {
	ID, Status      string
	Device          int
	IPv4            []string // the primary first
	IPv6            []string `json:",omitempty"`
	SourceDestCheck bool
}

// Group is a security group.
type Group struct {
	ID, Name, Description string
	Rules                 []Rule
	Tags                  Tags
	// Held counts the attempts to delete it that a deleted load balancer's
	// interfaces will still block, and Lag the calls that will not see it.
	Held int `json:",omitempty"`
	Lag  int `json:",omitempty"`
}

// Rule is an inbound rule with one source.
type Rule struct {
	Protocol    string
	From, To    int
	Source      string
	Description string `json:",omitempty"`
}

// Classic is a Classic Load Balancer.
type Classic struct {
	Name, Scheme, DNSName      string
	Subnets, Groups, Instances []string
	Listeners                  []*ClassicListener
	Health                     ClassicHealth
	Attributes                 map[string]string
	Policies                   map[string]string // type by name
	BackendPolicies            map[int][]string
	Tags                       Tags
}

// ClassicListener is a listener of a Classic Load Balancer.
type ClassicListener struct {
	Port, InstancePort         int
	Protocol, InstanceProtocol string
	Certificate                string   `json:",omitempty"`
	Policies                   []string `json:",omitempty"`
}

// ClassicHealth is a Classic Load Balancer's health check.
type ClassicHealth struct {
	Target                                string
	Interval, Timeout, Healthy, Unhealthy int
}

// Balancer is a Network Load Balancer.
type Balancer struct {
	ARN, Name, Scheme, DNSName, State string
	Mappings                          []Mapping
	Groups                            []string
	Listeners                         []*Listener
	Attributes                        map[string]string
	Tags                              Tags
}

// Mapping places a Balancer in a subnet.
type Mapping struct {
	Subnet    string
	ElasticIP string `json:",omitempty"`
	PrivateIP string `json:",omitempty"`
}

// Listener is a listener of a Balancer.
type Listener struct {
	ARN, Protocol, TargetGroup string
	Port                       int
	Certificate                string `json:",omitempty"`
	Policy                     string `json:",omitempty"`
	Tags                       Tags
}

// TargetGroup is a target group.
type TargetGroup struct {
	ARN, Name, Protocol string
	Port                int
	Health              TargetHealth
	Targets             []string
	Draining            []string `json:",omitempty"`
	Attributes          map[string]string
	Tags                Tags
}

// TargetHealth is a target group's health check.
type TargetHealth struct {
	Protocol, Port, Path                  string
	Interval, Timeout, Healthy, Unhealthy int
}

// newState returns a VPC with a public and a private subnet in each of three
// zones.
func newState() *State {
	public := &RouteTable{ID: "rtb-0public", Main: true, Routes: []Route{
		{Destination: vpcRange, Gateway: "local"}, {Destination: "0.0.0.0/0", Gateway: "igw-0demo"},
	}}
	private := &RouteTable{ID: PodRouteTable, Tags: Tags{ClusterTag: "owned"}, Routes: []Route{{Destination: vpcRange, Gateway: "local"}}}
	s := &State{
		RouteTables: []*RouteTable{public, private},
		Groups: []*Group{
			{ID: NodeGroup, Name: "nodes", Tags: Tags{ClusterTag: "owned"}, Rules: []Rule{
				{Protocol: "-1", Source: NodeGroup}, {Protocol: "tcp", From: 22, To: 22, Source: vpcRange, Description: "ssh"},
			}},
			{ID: SharedGroup, Name: "shared", Rules: []Rule{{Protocol: "tcp", From: 1, To: 65535, Source: "0.0.0.0/0"}}},
			{ID: ExtraGroup, Name: "extra"},
		},
		Certificates: []string{Certificate, Certificate + "-renewed"},
		ElasticIPs:   []string{"eipalloc-0a", "eipalloc-0b", "eipalloc-0c"},
		Quotas:       Quotas{Classics: 20, Balancers: 50, RulesPerGroup: 60, RoutesPerTable: 500},
	}
	for i, letter := range []string{"a", "b", "c"} {
		zone := Region + letter
		s.Zones = append(s.Zones, Zone{Name: zone, ID: fmt.Sprint("use1-az", i+1), Type: "availability-zone"})
		s.Subnets = append(s.Subnets,
			&Subnet{ID: "subnet-0public" + letter, Zone: zone, CIDR: fmt.Sprintf("10.0.%d.0/24", i),
				Tags: Tags{"Name": "public-" + letter, ClusterTag: "shared", "kubernetes.io/role/elb": "1"}},
			&Subnet{ID: "subnet-0private" + letter, Zone: zone, CIDR: fmt.Sprintf("10.0.%d.0/18", 64*(i+1)),
				Tags: Tags{"Name": "private-" + letter, ClusterTag: "shared", "kubernetes.io/role/internal-elb": "1"}},
		)
		private.Subnets = append(private.Subnets, "subnet-0private"+letter)
	}
	return s
}

const vpcRange = "10.0.0.0/16"

func (s *State) newID(prefix string) string {
	s.Serial++
	return fmt.Sprintf("%s%017x", prefix, s.Serial)
}

func (s *State) launch() *Instance {
	n := len(s.Instances)
	zone, host := n%3, 10+n/3
	third, fourth := 64*(zone+1)+host/256, host%256
	instance := &Instance{
		ID: s.newID("i-"), Type: "m5.large", State: "running",
		Zone: s.Zones[zone].Name, Subnet: "subnet-0private" + string(rune('a'+zone)),
		PrivateDNS: fmt.Sprintf("ip-10-0-%d-%d.ec2.internal", third, fourth),
		PublicIP:   fmt.Sprintf("198.18.%d.%d", third, fourth),
		PublicDNS:  fmt.Sprintf("ec2-198-18-%d-%d.compute-1.amazonaws.com", third, fourth),
		Interfaces: []*Interface{{ID: s.newID("eni-"), Status: "in-use", IPv4: []string{fmt.Sprintf("10.0.%d.%d", third, fourth)}, SourceDestCheck: true}},
		Groups:     []string{NodeGroup},
		Tags:       Tags{ClusterTag: "owned"},
	}
	s.Instances = append(s.Instances, instance)
	return instance
}

// Instance returns the instance with the given ID, or nil.
func (s *State) Instance(id string) *Instance {
	return find(s.Instances, func(i *Instance) bool { return i.ID == id })
}

// Group returns the security group with the given ID or name, or nil.
func (s *State) Group(idOrName string) *Group {
	return find(s.Groups, func(g *Group) bool { return g.ID == idOrName || g.Name == idOrName })
}

// Subnet returns the subnet with the given ID, or nil.
func (s *State) Subnet(id string) *Subnet {
	return find(s.Subnets, func(n *Subnet) bool { return n.ID == id })
}

// RouteTable returns the route table with the given ID, or nil.
func (s *State) RouteTable(id string) *RouteTable {
	return find(s.RouteTables, func(t *RouteTable) bool { return t.ID == id })
}

// Classic returns the named Classic Load Balancer, or nil.
func (s *State) Classic(name string) *Classic {
	return find(s.Classics, func(lb *Classic) bool { return lb.Name == name })
}

// Balancer returns the Network Load Balancer with the given name or ARN, or nil.
func (s *State) Balancer(nameOrARN string) *Balancer {
	return find(s.Balancers, func(lb *Balancer) bool { return lb.Name == nameOrARN || lb.ARN == nameOrARN })
}

// TargetGroup returns the target group with the given name or ARN, or nil.
func (s *State) TargetGroup(nameOrARN string) *TargetGroup {
	return find(s.TargetGroups, func(g *TargetGroup) bool { return g.Name == nameOrARN || g.ARN == nameOrARN })
}

// attachment returns the instance that has the interface, and the interface.
func (s *State) attachment(interfaceID string) (*Instance, *Interface) {
	for _, instance := range s.Instances {
		if eni := find(instance.Interfaces, func(eni *Interface) bool { return eni.ID == interfaceID }); eni != nil {
			return instance, eni
		}
	}
	return nil, nil
}

func find[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}

func remove[T comparable](items []T, gone ...T) []T {
	return slices.DeleteFunc(items, func(item T) bool { return slices.Contains(gone, item) })
}

func include[T comparable](items []T, added ...T) []T {
	for _, item := range added {
		if !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}

func sortedKeys(m map[string]string) []string { return slices.Sorted(maps.Keys(m)) }
