package vsphere

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/cloudkeel/cloudkeel/internal/commas"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

func (c *cloud) Addresses(ctx context.Context, ref driver.Ref, instance driver.Instance) ([]v1.NodeAddress, error) {
	for secondLook := false; ; secondLook = true {
		m, err := c.recall(ref, instance)
		if err != nil {
			return nil, err
		}
		addresses, err := c.nodes.addressesOf(m.entity, m.vCenter.settings.IPFamilies, kubeletIPs(ref.Node))
		if err == nil || secondLook || m.vCenter.inventory.lastError() != nil {
			return addresses, err
		}
		// A guest often reports just after its Node has registered.
		if _, err := m.vCenter.inventory.recent(ctx, secondLookAge); err != nil {
			return nil, err
		}
	}
}

// kubeletIPs returns the Node's --node-ip.
func kubeletIPs(node *v1.Node) []netip.Addr {
	if node == nil {
		return nil
	}
	return parseIPs(commas.Split(node.Annotations[cloudproviderapi.AnnotationAlphaProvidedIPAddr]))
}

// parseIPs drops prefix lengths, and what is no address.
func parseIPs(texts []string) []netip.Addr {
	var ips []netip.Addr
	for _, text := range texts {
		text, _, _ = strings.Cut(text, "/")
		if ip, err := netip.ParseAddr(text); err == nil {
			ips = append(ips, ip.Unmap())
		}
	}
	return ips
}

// candidate is an address that a Node could get.
type candidate struct {
	ip      netip.Addr
	text    string // as the guest wrote it
	network string
}

// addressesOf follows upstream's rules. Only where they would miss the kubelet's
// own address, and so fail the Node, is that address put first.
func (n Nodes) addressesOf(e *entity, families []string, kubelet []netip.Addr) ([]v1.NodeAddress, error) {
	candidates, err := n.candidatesOf(e)
	if err != nil {
		return nil, err
	}
	addresses := []v1.NodeAddress{{Type: v1.NodeHostName, Address: e.hostName}}
	for _, family := range families {
		inFamily := func(ip netip.Addr) bool { return ip.Is4() == strings.EqualFold(family, ipv4) }
		eligible := slicesx.Where(candidates, func(c candidate) bool { return inFamily(c.ip) })
		internal, external := n.choose(eligible)
		if own, ok := slicesx.First(kubelet, inFamily); ok && own != internal.ip && own != external.ip {
			internal, external = n.choose(favour(eligible, []netip.Addr{own}))
		}
		if internal.text == "" && external.text == "" {
			return nil, fmt.Errorf("the guest reports no usable %s address", family)
		}
		for _, address := range []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: internal.text}, {Type: v1.NodeExternalIP, Address: external.text}} {
			if address.Address != "" && !slices.Contains(addresses, address) {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses, nil
}

func (n Nodes) candidatesOf(e *entity) ([]candidate, error) {
	onNamedNetwork := func(card nic) bool {
		return strings.EqualFold(card.network, n.InternalNetwork) || strings.EqualFold(card.network, n.ExternalNetwork)
	}
	switch {
	case e.hostName == "":
		return nil, errors.New("the guest has reported no host name; check that VMware Tools runs")
	case len(e.nics) == 0:
		return nil, errors.New("the guest reports no virtual network card; " +
			"check that VMware Tools runs, and that its exclude-nics keeps pod interfaces from filling the report")
	case n.InternalNetwork != "" && n.ExternalNetwork != "" && !slices.ContainsFunc(e.nics, onNamedNetwork):
		return nil, fmt.Errorf("the VM is on neither network %q nor %q", n.InternalNetwork, n.ExternalNetwork)
	}
	var candidates []candidate
	for _, card := range e.nics {
		for _, text := range card.ips {
			if ip, err := netip.ParseAddr(text); err == nil && reachable(ip.Unmap()) {
				candidates = append(candidates, candidate{ip.Unmap(), text, card.network})
			}
		}
	}
	if len(candidates) < 2 {
		return candidates, nil
	}
	static, err := staticAddresses(e.metadata, e.metadataEncoding)
	if err != nil {
		return nil, fmt.Errorf("guestinfo.metadata: %w", err)
	}
	return favour(candidates, static), nil
}

func reachable(ip netip.Addr) bool {
	return ip.Zone() == "" && !ip.IsUnspecified() && !ip.IsLoopback() && !ip.IsLinkLocalUnicast() && !ip.IsLinkLocalMulticast()
}

// favour moves the given addresses to the front, in their order.
func favour(candidates []candidate, first []netip.Addr) []candidate {
	rank := func(c candidate) int {
		if i := slices.Index(first, c.ip); i >= 0 {
			return i
		}
		return len(first)
	}
	return slices.SortedStableFunc(slices.Values(candidates), func(a, b candidate) int { return cmp.Compare(rank(a), rank(b)) })
}

// choose picks among one family's candidates. Either result may be zero.
func (n Nodes) choose(candidates []candidate) (internal, external candidate) {
	inside := slicesx.Where(candidates, n.ExcludedInternalSubnets.lacks)
	outside := slicesx.Where(candidates, n.ExcludedExternalSubnets.lacks)
	internal, external = match(inside, n.InternalSubnets, n.InternalNetwork), match(outside, n.ExternalSubnets, n.ExternalNetwork)
	if internal.text != "" || external.text != "" {
		return internal, external
	}
	return cmp.Or(inside...), cmp.Or(outside...)
}

func match(candidates []candidate, subnets Subnets, network string) candidate {
	for _, subnet := range subnets {
		if c, ok := slicesx.First(candidates, func(c candidate) bool { return subnet.Contains(c.ip) }); ok {
			return c
		}
	}
	c, _ := slicesx.First(candidates, func(c candidate) bool { return network != "" && strings.EqualFold(c.network, network) })
	return c
}

func (s Subnets) lacks(c candidate) bool {
	return !slices.ContainsFunc(s, func(subnet netip.Prefix) bool { return subnet.Contains(c.ip) })
}
