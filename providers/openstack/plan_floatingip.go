package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"github.com/cloudkeel/cloudkeel/internal/osapi"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// networksAge is how soon a new external network is noticed.
const networksAge = time.Minute

// addressSource is where a floating IP is to come from: an existing one, or a
// network. With neither, the cloud has none to give.
type addressSource struct {
	existing *floatingips.FloatingIP
	network  string
	// subnets are tried in order. The empty one lets Neutron choose.
	subnets []string
}

// disposable reports whether a manager made the floating IP, and may delete it.
func (p *planner) disposable(ip floatingips.FloatingIP) bool {
	return strings.Contains(ip.Description, madeByManager) && !p.spec.keepFloatingIP
}

// planWithdrawal takes the floating IP from a Service that has turned internal.
func (p *planner) planWithdrawal() {
	ip := p.stake.floatingIP
	if ip == nil || !p.spec.internal {
		return
	}
	withdrawal := p.addressDeletion(*ip)
	if !p.disposable(*ip) {
		withdrawal = change(driver.Update, addressKind, ip.FloatingIP, "", func(ctx context.Context) error { return p.bind(ctx, *ip, "") })
	}
	withdrawal.Detail = "the Service is internal"
	p.plan.Add(p.disruptive(replanning(withdrawal), annInternal.Name()))
}

func (p *planner) planFloatingIP(ctx context.Context) error {
	s, requested := p.stake, p.spec.requestedIP
	unmet := requested != "" && ipOf(requested) != ipOf(s.address())
	switch {
	case p.spec.internal || ipOf(s.VipAddress).Is6() || !s.owner:
		if unmet {
			p.plan.Warn("spec.loadBalancerIP is ignored: the address stays %s, because a VIP cannot change and only an owner chooses a floating IP.", s.address())
		}
		return nil
	case s.floatingIP != nil && unmet:
		return p.planReplacement(ctx)
	case s.floatingIP != nil:
		return nil
	}

	source, err := p.addressSource(ctx)
	switch {
	case err != nil:
		return err
	case source.existing != nil:
		p.plan.Add(p.addressChange(change(driver.Update, addressKind, requested, "bind it to the VIP", func(ctx context.Context) error {
			return p.bind(ctx, *source.existing, s.VipPortID)
		})))
	case source.network != "":
		p.plan.Add(p.addressChange(change(driver.Create, addressKind, "on network "+source.network, "", func(ctx context.Context) error {
			return p.allocate(ctx, source, s.VipPortID)
		})))
	default:
		p.plan.Warn("The cloud shows no external network, so the Service gets only its VIP. Set floating-network-id, or make the Service internal.")
	}
	return nil
}

// addressChange marks the binding of a floating IP as disruptive if the Service
// has been published under another address.
func (p *planner) addressChange(c driver.Change) driver.Change {
	c.Disruptive = len(p.req.Service.Status.LoadBalancer.Ingress) > 0 && !p.published(p.spec.requestedIP)
	return replanning(c)
}

// planReplacement moves the Service to the free floating IP that it now asks
// for, which upstream would not do.
func (p *planner) planReplacement(ctx context.Context) error {
	old, requested := *p.stake.floatingIP, p.spec.requestedIP
	wanted, err := p.requestedAddress(ctx)
	if err != nil {
		return err
	}
	if wanted == nil || wanted.PortID != "" {
		p.plan.Warn("spec.loadBalancerIP %s is not a free floating IP of this project, so the address stays %s.", requested, old.FloatingIP)
		return nil
	}
	replacement := change(driver.Update, addressKind, requested, "bind it in place of "+old.FloatingIP, func(ctx context.Context) error {
		return p.replace(ctx, old, *wanted)
	})
	replacement.WithoutOptIn = driver.Skip
	p.plan.Add(p.disruptive(replanning(replacement)))
	return nil
}

// replace deletes the old address only once the new one is bound. A port can
// have just one from each network, so there is a moment with neither.
func (p *planner) replace(ctx context.Context, old, wanted floatingips.FloatingIP) error {
	unbind := floatingips.UpdateOpts{PortID: new("")}
	if p.disposable(old) {
		unbind.Description = new(p.names.releasedAddress())
	}
	if err := floatingips.Update(ctx, p.Network, old.ID, unbind).Err; err != nil {
		return err
	}
	if err := p.bind(ctx, wanted, old.PortID); err != nil {
		restore := floatingips.UpdateOpts{PortID: &old.PortID, Description: &old.Description}
		return errors.Join(osapi.Classify(err), floatingips.Update(ctx, p.Network, old.ID, restore).Err)
	}
	if !p.disposable(old) {
		return nil
	}
	return p.addressDeletion(old).Apply(ctx)
}

// bind puts a floating IP on a port, or on none. It fails if the floating IP
// has changed since it was read: Neutron would take it from another port.
func (p *planner) bind(ctx context.Context, ip floatingips.FloatingIP, portID string) error {
	return floatingips.Update(ctx, p.Network, ip.ID, floatingips.UpdateOpts{PortID: &portID, RevisionNumber: &ip.RevisionNumber}).Err
}

func (p *planner) allocate(ctx context.Context, source addressSource, portID string) (err error) {
	for _, subnet := range source.subnets {
		err = osapi.Classify(floatingips.Create(ctx, p.Network, floatingips.CreateOpts{
			FloatingNetworkID: source.network, SubnetID: subnet, PortID: portID, FloatingIP: p.spec.requestedIP, Description: p.names.addressDescription(),
		}).Err)
		if !errors.Is(err, driver.ErrRejected) {
			break
		}
	}
	return err
}

func (p *planner) addressDeletion(ip floatingips.FloatingIP) driver.Change {
	return change(driver.Delete, addressKind, ip.FloatingIP, "", func(ctx context.Context) error {
		return floatingips.Delete(ctx, p.Network, ip.ID).Err
	})
}

// requestedAddress returns the floating IP that spec.loadBalancerIP names, or nil.
func (p *planner) requestedAddress(ctx context.Context) (*floatingips.FloatingIP, error) {
	if p.spec.requestedIP == "" {
		return nil, nil
	}
	found, err := p.floatingIPsWhere(ctx, "floating_ip_address", p.spec.requestedIP, func(ip floatingips.FloatingIP) string { return ip.FloatingIP })
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], err
}

func (p *planner) addressSource(ctx context.Context) (source addressSource, err error) {
	if source.existing, err = p.requestedAddress(ctx); err != nil {
		return source, err
	}
	if source.existing != nil {
		if port := source.existing.PortID; port != "" && port != p.spec.placement.port {
			err = fmt.Errorf("spec.loadBalancerIP %s is in use on port %s", p.spec.requestedIP, port)
		}
		return source, err
	}
	if source.network = p.spec.placement.floatingNetwork; source.network == "" {
		if source.network, err = p.externalNetwork.Recent(ctx, networksAge); err != nil || source.network == "" {
			return source, err
		}
	}
	source.subnets, err = p.floatingSubnets(ctx, source.network)
	return source, err
}

// readExternalNetwork returns the first with an IPv4 subnet, or with one that
// the project may not read, as is usual.
func (c *cloud) readExternalNetwork(ctx context.Context) (string, error) {
	networks, err := neutronNetworks.List(ctx, c.Network, url.Values{"router:external": {"true"}})
	if err != nil {
		return "", err
	}
	for _, n := range slicesx.Where(networks, func(n network) bool { return n.External }) {
		readable, err := c.subnetsOf(ctx, n.ID)
		if err != nil {
			return "", err
		}
		if len(readable) < len(n.Subnets) || slices.ContainsFunc(readable, func(s subnets.Subnet) bool { return s.IPVersion == 4 }) {
			return n.ID, nil
		}
	}
	return "", nil
}

func (c *cloud) subnetsOf(ctx context.Context, networkID string) ([]subnets.Subnet, error) {
	found, err := neutronSubnets.List(ctx, c.Network, url.Values{"network_id": {networkID}})
	return slicesx.Where(found, func(s subnets.Subnet) bool { return s.NetworkID == networkID }), err
}

func (p *planner) floatingSubnets(ctx context.Context, networkID string) ([]string, error) {
	choice := p.spec.placement.floatingSubnet
	if choice.id != "" {
		subnet, err := p.subnet(ctx, choice.id)
		if err == nil && subnet.NetworkID != networkID {
			err = fmt.Errorf("the floating subnet %s is not on the floating network %s", choice.id, networkID)
		}
		// The subnets of an external network are often hidden. Neutron checks again.
		return []string{choice.id}, osapi.IgnoreNotFound(err)
	}
	if choice == (subnetChoice{}) || p.spec.requestedIP != "" {
		return []string{""}, nil
	}
	nameMatches, err := namePattern(choice.name)
	if err != nil {
		return nil, err
	}
	all, err := p.subnetsOf(ctx, networkID)
	matching := slicesx.Where(all, func(s subnets.Subnet) bool {
		return s.IPVersion == 4 && nameMatches(s.Name) && tagsMatch(choice.tags, s.Tags)
	})
	if len(matching) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("no IPv4 subnet of network %s matches the name %q and the tags %q", networkID, choice.name, choice.tags))
	}
	return slicesx.Map(matching, func(s subnets.Subnet) string { return s.ID }), nil
}
