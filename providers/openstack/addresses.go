package openstack

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/nova"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// addressing turns what the cloud says into a Node's addresses.
type addressing struct {
	Networking
	sortOrder []netip.Prefix
}

func newAddressing(n Networking) addressing {
	a := addressing{Networking: n}
	for _, item := range words(n.AddressSortOrder) {
		if prefix, err := netip.ParsePrefix(item); err == nil {
			a.sortOrder = append(a.sortOrder, prefix)
		}
	}
	return a
}

// of returns a server's addresses in upstream's order. node may be nil.
func (a addressing) of(s nova.Server, ports []port, trunked byNetwork, node *v1.Node) []v1.NodeAddress {
	var list []v1.NodeAddress
	add := func(kind v1.NodeAddressType, text string) {
		address := v1.NodeAddress{Type: kind, Address: text}
		if text != "" && !slices.Contains(list, address) && (!a.IPv6SupportDisabled || !ipOf(text).Is6()) {
			list = append(list, address)
		}
	}
	drop := func(text string) {
		list = slices.DeleteFunc(list, func(address v1.NodeAddress) bool { return address.Address == text })
	}

	for _, ip := range fixedIPs(ports, node) {
		add(v1.NodeInternalIP, ip)
	}
	add(v1.NodeExternalIP, s.AccessIPv4)
	add(v1.NodeExternalIP, s.AccessIPv6)
	add(v1.NodeHostName, s.Metadata["hostname"])
	for _, network := range slicesx.SortedSet(slices.AppendSeq(slices.Collect(maps.Keys(s.Addresses)), maps.Keys(trunked))) {
		for _, address := range slices.Concat(s.Addresses[network], trunked[network]) {
			switch {
			case address.Type == "floating":
				add(v1.NodeExternalIP, address.Addr)
			case slices.Contains(a.PublicNetworkNames, network):
				drop(address.Addr)
				add(v1.NodeExternalIP, address.Addr)
			case len(a.InternalNetworkNames) == 0 || slices.Contains(a.InternalNetworkNames, network):
				add(v1.NodeInternalIP, address.Addr)
			default:
				drop(address.Addr)
			}
		}
	}
	slices.SortStableFunc(list, a.compare)
	return list
}

// fixedIPs returns the active ports' addresses. Neutron's order varies, so they
// keep the order that the Node has, and new ones go by the age of their port.
func fixedIPs(ports []port, node *v1.Node) []string {
	active := slicesx.Where(ports, func(p port) bool { return p.Status == "ACTIVE" })
	slices.SortFunc(active, func(a, b port) int { return cmp.Or(cmp.Compare(a.CreatedAt, b.CreatedAt), cmp.Compare(a.ID, b.ID)) })
	var ips []string
	for _, p := range active {
		own := slicesx.Map(p.FixedIPs, func(ip fixedIP) string { return ip.IPAddress })
		slices.SortFunc(own, func(a, b string) int { return ipOf(a).Compare(ipOf(b)) })
		ips = append(ips, own...)
	}
	if node != nil {
		place := func(ip string) int {
			return rank(node.Status.Addresses, func(a v1.NodeAddress) bool { return a.Address == ip })
		}
		slices.SortStableFunc(ips, func(a, b string) int { return cmp.Compare(place(a), place(b)) })
	}
	return ips
}

// compare applies address-sort-order.
func (a addressing) compare(x, y v1.NodeAddress) int {
	group := func(ip netip.Addr) int { return rank(a.sortOrder, func(p netip.Prefix) bool { return p.Contains(ip) }) }
	left, right := ipOf(x.Address), ipOf(y.Address)
	if order := cmp.Compare(group(left), group(right)); order != 0 || group(left) == len(a.sortOrder) {
		return order
	}
	return left.Compare(right)
}

// rank is the index of the first match, or one past the end.
func rank[T any](items []T, match func(T) bool) int {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return i
	}
	return len(items)
}

// ipOf gives the zero address, which has no family, for anything but an IP.
func ipOf(text string) netip.Addr {
	ip, _ := netip.ParseAddr(text)
	return ip
}

// firstAddress returns the first address of a family, trying the kinds in order.
func firstAddress(addresses []v1.NodeAddress, ipv6 bool, kinds ...v1.NodeAddressType) (netip.Addr, bool) {
	for _, kind := range kinds {
		for _, address := range addresses {
			if ip := ipOf(address.Address); address.Type == kind && ip.IsValid() && ip.Is6() == ipv6 {
				return ip, true
			}
		}
	}
	return netip.Addr{}, false
}
