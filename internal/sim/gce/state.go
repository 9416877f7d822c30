package gce

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/api/compute/v1"

	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// What every simulator starts with.
const (
	Project       = "sim-project"
	ProjectNumber = "123456789012"
	// HostProject shares a custom-mode network, also named Network.
	HostProject       = "sim-host"
	HostProjectNumber = "210987654321"
	Region            = "us-central1"
	// Network is in auto mode in Project, with a subnet of the same name and
	// one more, OtherSubnet.
	Network       = "default"
	OtherSubnet   = "services"
	LegacyNetwork = "legacy"
	// NodeTag is on every instance, and starts its name.
	NodeTag = "worker"

	// The addresses that a user has reserved.
	ReservedIP         = "203.0.113.10"
	ReservedStandardIP = "203.0.113.11"
	ReservedInternalIP = "10.128.200.10"
)

// Zones are the region's. The metadata server is in the first.
var Zones = []string{Region + "-a", Region + "-b", Region + "-c"}

const distantZone = "europe-west1-b"

func knownZone(zone string) bool { return zone == distantZone || slices.Contains(Zones, zone) }

func projectNamed(idOrNumber string) string {
	return map[string]string{Project: Project, ProjectNumber: Project, HostProject: HostProject, HostProjectNumber: HostProject}[idOrNumber]
}

// State is all that the simulator holds.
type State struct {
	Instances       Table[compute.Instance]
	Networks        Table[compute.Network]
	Subnets         Table[compute.Subnetwork]
	Addresses       Table[compute.Address]
	Rules           Table[compute.ForwardingRule]
	Pools           Table[compute.TargetPool]
	LegacyChecks    Table[compute.HttpHealthCheck]
	Checks          Table[compute.HealthCheck]
	BackendServices Table[compute.BackendService]
	Groups          Table[compute.InstanceGroup]
	Firewalls       Table[compute.Firewall]
	Routes          Table[compute.Route]
	Disks           Table[compute.Disk]
	// Members holds the paths of each instance group's VMs.
	Members map[string][]string
	// KeyVersions holds the primary version of each key.
	KeyVersions map[string]int

	Launched, Serial int

	// ErrorsInOperations has a write succeed and its operation fail.
	ErrorsInOperations bool
	// EarlyWaits is how many polls of an operation return before it is done.
	EarlyWaits           int
	PageSize, RouteQuota int
}

func networkPath(project, name string) string {
	return "projects/" + project + "/global/networks/" + name
}

func regionPath(project, collection, name string) string {
	return "projects/" + project + "/regions/" + Region + "/" + collection + "/" + name
}

// SubnetURL returns the link to a subnet of the region.
func SubnetURL(project, name string) string { return urlOf(regionPath(project, "subnetworks", name)) }

func newState() *State {
	s := &State{
		Instances: Table[compute.Instance]{}, Networks: Table[compute.Network]{}, Subnets: Table[compute.Subnetwork]{},
		Addresses: Table[compute.Address]{}, Rules: Table[compute.ForwardingRule]{}, Pools: Table[compute.TargetPool]{},
		LegacyChecks: Table[compute.HttpHealthCheck]{}, Checks: Table[compute.HealthCheck]{}, BackendServices: Table[compute.BackendService]{},
		Groups: Table[compute.InstanceGroup]{}, Firewalls: Table[compute.Firewall]{}, Routes: Table[compute.Route]{}, Disks: Table[compute.Disk]{},
		Members: map[string][]string{}, KeyVersions: map[string]int{Key: 1, OtherKey: 1}, PageSize: largestPage, RouteQuota: 250,
	}
	for _, project := range []string{Project, HostProject} {
		network := &compute.Network{Name: Network, SelfLink: urlOf(networkPath(project, Network)), AutoCreateSubnetworks: project == Project}
		s.Networks[pathOf(network.SelfLink)] = network
		for _, subnet := range []*compute.Subnetwork{{Name: OtherSubnet, IpCidrRange: "10.10.0.0/16"}, {Name: Network, IpCidrRange: "10.128.0.0/16"}} {
			subnet.SelfLink, subnet.Network = SubnetURL(project, subnet.Name), network.SelfLink
			s.Subnets[pathOf(subnet.SelfLink)], network.Subnetworks = subnet, append(network.Subnetworks, subnet.SelfLink)
		}
	}
	legacy := networkPath(Project, LegacyNetwork)
	s.Networks[legacy] = &compute.Network{Name: LegacyNetwork, SelfLink: urlOf(legacy), IPv4Range: "10.240.0.0/16"}
	for _, address := range []*compute.Address{
		{Name: "reserved", Address: ReservedIP, AddressType: "EXTERNAL", NetworkTier: "PREMIUM"},
		{Name: "reserved-standard", Address: ReservedStandardIP, AddressType: "EXTERNAL", NetworkTier: "STANDARD"},
		{Name: "reserved-internal", Address: ReservedInternalIP, AddressType: "INTERNAL", NetworkTier: "PREMIUM", Subnetwork: SubnetURL(Project, Network)},
	} {
		address.SelfLink = urlOf(regionPath(Project, "addresses", address.Name))
		s.Addresses[pathOf(address.SelfLink)] = address
	}
	return s
}

func (s *Server) serveLayout() {
	s.handle("projects.get", false, "GET ", func(r request) (any, *failure) {
		return &compute.Project{Name: projectNamed(r.PathValue("project"))}, nil
	})
	s.handle("zones.list", false, "GET /zones", func(r request) (any, *failure) {
		var zones []*compute.Zone
		for _, name := range append(slices.Clone(Zones), distantZone) {
			zones = append(zones, &compute.Zone{Name: name, Status: "UP", Region: urlOf(r.parent() + "/regions/" + name[:len(name)-2])})
		}
		return paged(r, zones)
	})
	collection[compute.Instance]{name: "instances", scope: zonal, table: func(s *State) Table[compute.Instance] { return s.Instances }}.serve(s)
	collection[compute.Network]{name: "networks", scope: global, table: func(s *State) Table[compute.Network] { return s.Networks }}.serve(s)
	collection[compute.Subnetwork]{name: "subnetworks", scope: regional, table: func(s *State) Table[compute.Subnetwork] { return s.Subnets }}.serve(s)
}

// Launch implements sim.Cloud. It takes the zones in turn.
func (s *Server) Launch() drivertest.Machine { return s.LaunchWith(func(*compute.Instance) {}) }

// LaunchWith starts an instance after an edit. The edit may set Zone to a zone's name.
func (s *Server) LaunchWith(edit func(*compute.Instance)) (m drivertest.Machine) {
	s.With(func(state *State) {
		n := state.Launched
		state.Launched++
		vm := &compute.Instance{
			Name: fmt.Sprint(NodeTag, "-", n+1), Id: uint64(1000 + n), Zone: Zones[n%len(Zones)], Status: "RUNNING", CanIpForward: true,
			Tags: &compute.Tags{Items: []string{"ssh", NodeTag}},
			NetworkInterfaces: []*compute.NetworkInterface{{
				Name: "nic0", Network: urlOf(networkPath(Project, Network)), Subnetwork: SubnetURL(Project, Network),
				NetworkIP:     fmt.Sprintf("10.128.%d.%d", n/250, 2+n%250),
				AccessConfigs: []*compute.AccessConfig{{NatIP: fmt.Sprintf("198.18.%d.%d", n/250, 2+n%250)}},
				AliasIpRanges: []*compute.AliasIpRange{{IpCidrRange: fmt.Sprintf("10.%d.%d.0/24", 32+n/256, n%256)}},
			}},
		}
		edit(vm)
		zone := "projects/" + Project + "/zones/" + vm.Zone
		m = drivertest.Machine{NodeName: vm.Name, ProviderID: "gce://" + Project + "/" + vm.Zone + "/" + vm.Name, VolumeNodeID: zone + "/instances/" + vm.Name}
		vm.Disks = slices.Insert(vm.Disks, 0, &compute.AttachedDisk{Boot: true, DeviceName: "persistent-disk-0", Mode: "READ_WRITE", Source: urlOf(zone + "/disks/" + vm.Name)})
		vm.Zone, vm.MachineType, vm.SelfLink = urlOf(zone), urlOf(zone+"/machineTypes/e2-standard-4"), urlOf(pathOfMachine(m))
		state.Instances[pathOfMachine(m)] = vm
	})
	return m
}

func pathOfMachine(m drivertest.Machine) string {
	parts := strings.Split(strings.TrimPrefix(m.ProviderID, "gce://"), "/")
	return "projects/" + parts[0] + "/zones/" + parts[1] + "/instances/" + parts[2]
}

// Stop implements sim.Cloud.
func (s *Server) Stop(m drivertest.Machine) {
	s.With(func(state *State) {
		vm := state.Instances[pathOfMachine(m)]
		vm.Status = "TERMINATED"
		for _, access := range vm.NetworkInterfaces[0].AccessConfigs {
			access.NatIP = ""
		}
	})
}

// Terminate implements sim.Cloud. The VM leaves its groups, but pools and
// routes go on naming it.
func (s *Server) Terminate(m drivertest.Machine) {
	s.With(func(state *State) {
		if vm := state.Instances[pathOfMachine(m)]; vm != nil {
			state.release(vm, vm.Disks...)
		}
		delete(state.Instances, pathOfMachine(m))
		for group, members := range state.Members {
			state.Members[group] = slices.DeleteFunc(members, func(path string) bool { return path == pathOfMachine(m) })
		}
	})
}
