package azure

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// machine is what virtual machines and scale set instances have in common.
type machine struct {
	id           resourceID
	nodeName     string
	size         string
	location     string
	zones        []*string
	provisioning string
	nic          resourceID // the primary one
	etag         *string
	storage      armcompute.StorageProfile

	// These come from the instance view.
	diskViews   []*armcompute.DiskInstanceView
	faultDomain *int32
	statuses    []*armcompute.InstanceViewStatus
}

func machineOfVM(vm *armcompute.VirtualMachine) machine {
	p := opt.Val(vm.Properties)
	m := machine{
		id: idOf(vm.ID), nodeName: opt.Val(vm.Name), size: string(opt.Val(opt.Val(p.HardwareProfile).VMSize)),
		location: opt.Val(vm.Location), zones: vm.Zones, provisioning: opt.Val(p.ProvisioningState), nic: primaryNIC(p.NetworkProfile),
		faultDomain: opt.Val(p.InstanceView).PlatformFaultDomain, statuses: opt.Val(p.InstanceView).Statuses,
		etag: vm.Etag, storage: opt.Val(p.StorageProfile), diskViews: opt.Val(p.InstanceView).Disks,
	}
	if p.VirtualMachineScaleSet != nil {
		m.nodeName = cmp.Or(opt.Val(opt.Val(p.OSProfile).ComputerName), m.nodeName)
	}
	m.nodeName = strings.ToLower(m.nodeName)
	return m
}

func machineOfSetVM(vm *armcompute.VirtualMachineScaleSetVM) machine {
	p := opt.Val(vm.Properties)
	return machine{
		id: idOf(vm.ID), nodeName: strings.ToLower(opt.Val(opt.Val(p.OSProfile).ComputerName)), size: opt.Val(opt.Val(vm.SKU).Name),
		location: opt.Val(vm.Location), zones: vm.Zones, provisioning: opt.Val(p.ProvisioningState), nic: primaryNIC(p.NetworkProfile),
		faultDomain: opt.Val(p.InstanceView).PlatformFaultDomain, statuses: opt.Val(p.InstanceView).Statuses,
		etag: vm.Etag, storage: opt.Val(p.StorageProfile), diskViews: opt.Val(p.InstanceView).Disks,
	}
}

func primaryNIC(profile *armcompute.NetworkProfile) resourceID {
	return idOf(opt.Val(primaryOf(opt.Val(profile).NetworkInterfaces, func(nic *armcompute.NetworkInterfaceReference) *bool {
		return opt.Val(nic.Properties).Primary
	})).ID)
}

// primaryOf returns the item that is marked as primary, or else the first.
func primaryOf[T any](items []*T, marked func(*T) *bool) *T {
	if item, found := slicesx.First(items, func(item *T) bool { return opt.Val(marked(item)) }); found {
		return item
	}
	return cmp.Or(items...)
}

// ipConfiguration returns the node's own address of a family, or nil. A NIC's
// further addresses are its pods'.
func ipConfiguration(nic *armnetwork.Interface, f family) *armnetwork.InterfaceIPConfigurationPropertiesFormat {
	ofFamily := slicesx.Where(opt.Val(nic.Properties).IPConfigurations, func(c *armnetwork.InterfaceIPConfiguration) bool {
		return c.Properties != nil && familyOfVersion(c.Properties.PrivateIPAddressVersion) == f
	})
	return opt.Val(primaryOf(ofFamily, func(c *armnetwork.InterfaceIPConfiguration) *bool { return c.Properties.Primary })).Properties
}

// publicIPsOf returns the public addresses that the node's own ones refer to.
func publicIPsOf(nic *armnetwork.Interface) []resourceID {
	var ids []resourceID
	for _, f := range bothFamilies {
		if public := opt.Val(ipConfiguration(nic, f)).PublicIPAddress; public != nil {
			ids = append(ids, idOf(public.ID).key())
		}
	}
	return ids
}

func (m machine) deleting() bool { return strings.EqualFold(m.provisioning, "Deleting") }

func (m machine) state() driver.State {
	for _, status := range m.statuses {
		power, isPower := strings.CutPrefix(strings.ToLower(opt.Val(status.Code)), "powerstate/")
		switch {
		case !isPower:
		case power == "running":
			return driver.Running
		// A new machine reads as stopped until it is provisioned.
		case slices.Contains([]string{"stopped", "deallocating", "deallocated"}, power) && strings.EqualFold(m.provisioning, "Succeeded"):
			return driver.Stopped
		}
	}
	return driver.Changing
}

// instance joins a machine with its NIC, which may be nil, and with public
// addresses by the key of their ID.
func (m machine) instance(nic *armnetwork.Interface, publicIPs map[resourceID]string) driver.Instance {
	instance := driver.Instance{
		ProviderID: m.id.providerID(), NodeName: m.nodeName, Aliases: []string{alias(m.id.group(), m.nodeName)},
		State: m.state(), Type: m.size, Region: regionOf(m.location),
		Zone: zoneOf(m.location, opt.Val(cmp.Or(m.zones...)), fmt.Sprint(opt.Val(m.faultDomain))),
	}
	if nic == nil {
		return instance
	}
	instance.Interfaces = []driver.Interface{{ID: string(m.nic.key()), Forwards: opt.Val(opt.Val(nic.Properties).EnableIPForwarding)}}
	add := func(kind v1.NodeAddressType, address string) {
		if address != "" {
			instance.Addresses = append(instance.Addresses, v1.NodeAddress{Type: kind, Address: address})
		}
	}
	for _, f := range bothFamilies {
		own := opt.Val(ipConfiguration(nic, f))
		add(v1.NodeInternalIP, opt.Val(own.PrivateIPAddress))
		if f == ipv4 {
			add(v1.NodeHostName, m.nodeName)
		}
		add(v1.NodeExternalIP, publicIPs[idOf(opt.Val(own.PublicIPAddress).ID).key()])
	}
	return instance
}

func alias(group, nodeName string) string { return strings.ToLower(group + "/" + nodeName) }

func regionOf(location string) string { return strings.ToLower(strings.ReplaceAll(location, " ", "")) }

func zoneOf(location, zone, faultDomain string) string {
	if zone == "" {
		return faultDomain
	}
	return regionOf(location) + "-" + zone
}

// family is an IP version, spelled as Azure and Kubernetes both do.
type family string

const (
	ipv4 family = "IPv4"
	ipv6 family = "IPv6"
)

var bothFamilies = []family{ipv4, ipv6}

func familyOf(address netip.Addr) family {
	if address.Is6() {
		return ipv6
	}
	return ipv4
}

func familyOfVersion[T ~string](version *T) family {
	if is(version, T(ipv6)) {
		return ipv6
	}
	return ipv4
}

// addressOf returns the zero Addr for anything but one address.
func addressOf(text string) netip.Addr {
	address, _ := netip.ParseAddr(text)
	return address
}

// internalIP returns the first private address of a family, or the zero Addr.
func internalIP(addresses []v1.NodeAddress, f family) netip.Addr {
	for _, candidate := range addresses {
		if address := addressOf(candidate.Address); candidate.Type == v1.NodeInternalIP && address.IsValid() && familyOf(address) == f {
			return address
		}
	}
	return netip.Addr{}
}
