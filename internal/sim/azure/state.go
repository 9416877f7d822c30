package azure

import (
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/to"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/storage/armstorage"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// State is the subscription. Each map's keys are IDs in lower case.
type State struct {
	VMs       map[string]*armcompute.VirtualMachine
	Sets      map[string]*armcompute.VirtualMachineScaleSet
	SetVMs    map[string]*armcompute.VirtualMachineScaleSetVM
	NICs      map[string]*armnetwork.Interface
	PublicIPs map[string]*armnetwork.PublicIPAddress
	Balancers map[string]*armnetwork.LoadBalancer
	Firewalls map[string]*armnetwork.SecurityGroup
	Tables    map[string]*armnetwork.RouteTable
	Subnets   map[string]*armnetwork.Subnet

	Disks    map[string]*armcompute.Disk      `json:",omitempty"`
	Accounts map[string]*armstorage.Account   `json:",omitempty"`
	Shares   map[string]*armstorage.FileShare `json:",omitempty"`

	// DualStack gives the machines launched from now on an IPv6 address too.
	DualStack bool
	// These count what has been given out.
	Launched, Addresses, Revisions int
}

// The user's own public IPs.
const (
	UserIP        = "user-ip"
	UserIPAddress = "203.0.113.10"
	// RemoteIP is in OtherGroup.
	RemoteIP        = "remote-ip"
	RemoteIPAddress = "203.0.113.20"
)

// Prefix is the ID of a public IP prefix.
var Prefix = NetworkID(Group, "publicIPPrefixes/block")

// NetworkID returns the ID of a network resource, given as "type/name".
func NetworkID(group, resource string) string {
	return resourceID(group, "Microsoft.Network/"+resource)
}

func resourceID(group, resource string) string {
	return "/subscriptions/" + Subscription + "/resourceGroups/" + group + "/providers/" + resource
}

func subnetID(name string) string { return NetworkID(Group, "virtualNetworks/vnet/subnets/"+name) }

func key(id string) string    { return strings.ToLower(id) }
func parent(id string) string { return path.Dir(path.Dir(id)) }

func same(a, b *string) bool { return strings.EqualFold(opt.Val(a), opt.Val(b)) }

// sorted returns a map's values in the order of their keys.
func sorted[T any](byID map[string]T) []T {
	return slicesx.Map(slices.Sorted(maps.Keys(byID)), func(id string) T { return byID[id] })
}

func succeeded() *armnetwork.ProvisioningState { return new(armnetwork.ProvisioningStateSucceeded) }

func newState() *State {
	s := &State{
		VMs: map[string]*armcompute.VirtualMachine{}, Sets: map[string]*armcompute.VirtualMachineScaleSet{},
		SetVMs: map[string]*armcompute.VirtualMachineScaleSetVM{}, NICs: map[string]*armnetwork.Interface{},
		PublicIPs: map[string]*armnetwork.PublicIPAddress{}, Balancers: map[string]*armnetwork.LoadBalancer{},
		Firewalls: map[string]*armnetwork.SecurityGroup{}, Tables: map[string]*armnetwork.RouteTable{}, Subnets: map[string]*armnetwork.Subnet{},
	}
	for name, prefixes := range map[string][]string{"nodes": {"10.0.0.0/16", "fd00::/64"}, "frontends": {"10.1.0.0/16", "fd00:1::/64"}} {
		s.Subnets[key(subnetID(name))] = &armnetwork.Subnet{ID: new(subnetID(name)), Name: &name, Properties: &armnetwork.SubnetPropertiesFormat{
			AddressPrefixes: to.SliceOfPtrs(prefixes...),
		}}
	}
	s.addPublicIP(NetworkID(Group, "publicIPAddresses/"+UserIP), UserIPAddress)
	s.addPublicIP(NetworkID(OtherGroup, "publicIPAddresses/"+RemoteIP), RemoteIPAddress).Tags = map[string]*string{"owner": new("user")}
	must(s.putFirewall(NetworkID(Group, "networkSecurityGroups/nsg"), &armnetwork.SecurityGroup{
		Location: new(Location), Properties: &armnetwork.SecurityGroupPropertiesFormat{SecurityRules: []*armnetwork.SecurityRule{UserRule("ssh", 500)}},
	}))
	must(s.putTable(NetworkID(Group, "routeTables/routes"), &armnetwork.RouteTable{Location: new(Location)}))
	return s
}

// UserRule returns a security rule such as a user would add.
func UserRule(name string, priority int32) *armnetwork.SecurityRule {
	return &armnetwork.SecurityRule{Name: &name, Properties: &armnetwork.SecurityRulePropertiesFormat{
		Priority: &priority, Access: new(armnetwork.SecurityRuleAccessAllow), Direction: new(armnetwork.SecurityRuleDirectionInbound),
		Protocol: new(armnetwork.SecurityRuleProtocolTCP), SourceAddressPrefix: new("192.0.2.1"), SourcePortRange: new("*"),
		DestinationAddressPrefix: new("*"), DestinationPortRange: new("22"),
	}}
}

func must(err *apiError) {
	if err != nil {
		panic(err)
	}
}

func (s *State) etag() *string {
	s.Revisions++
	return new(fmt.Sprintf(`W/"%d"`, s.Revisions))
}

// allocate returns an address in a range that has never been given out.
func (s *State) allocate(within string) string {
	s.Addresses++
	raw, n := netip.MustParsePrefix(within).Addr().AsSlice(), s.Addresses+3 // Azure keeps the first four
	raw[len(raw)-2], raw[len(raw)-1] = byte(n>>8), byte(n)
	address, _ := netip.AddrFromSlice(raw)
	return address.String()
}

func (s *State) addPublicIP(id, address string) *armnetwork.PublicIPAddress {
	ip := &armnetwork.PublicIPAddress{
		ID: &id, Name: new(path.Base(id)), Etag: s.etag(), Location: new(Location),
		SKU: &armnetwork.PublicIPAddressSKU{Name: new(armnetwork.PublicIPAddressSKUNameStandard)},
		Properties: &armnetwork.PublicIPAddressPropertiesFormat{
			IPAddress: &address, PublicIPAddressVersion: new(armnetwork.IPVersionIPv4),
			PublicIPAllocationMethod: new(armnetwork.IPAllocationMethodStatic), ProvisioningState: succeeded(),
		},
	}
	s.PublicIPs[key(id)] = ip
	return ip
}

// Balancer returns a load balancer of the cluster's group, or nil.
func (s *State) Balancer(name string) *armnetwork.LoadBalancer {
	return s.withMembers(s.Balancers[key(NetworkID(Group, "loadBalancers/"+name))])
}

// Firewall returns the cluster's security group.
func (s *State) Firewall() *armnetwork.SecurityGroup {
	return s.Firewalls[key(NetworkID(Group, "networkSecurityGroups/nsg"))]
}

// Table returns the cluster's route table, or nil.
func (s *State) Table() *armnetwork.RouteTable {
	return s.Tables[key(NetworkID(Group, "routeTables/routes"))]
}

// Put stores a network resource that has an ID, as another writer would. It
// panics if Azure would refuse it.
func (s *State) Put(resource any) {
	switch r := resource.(type) {
	case *armnetwork.LoadBalancer:
		must(s.putBalancer(*r.ID, r))
	case *armnetwork.SecurityGroup:
		must(s.putFirewall(*r.ID, r))
	case *armnetwork.RouteTable:
		must(s.putTable(*r.ID, r))
	case *armnetwork.Interface:
		must(s.putNIC(*r.ID, r))
	default:
		panic(fmt.Sprintf("a %T cannot be put", resource))
	}
}
