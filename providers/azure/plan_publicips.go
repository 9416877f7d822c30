package azure

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const publicIPKind = "public IP"

type publicIP = armnetwork.PublicIPAddress

func addressOfPublicIP(ip *publicIP) netip.Addr {
	return addressOf(opt.Val(opt.Val(opt.Val(ip).Properties).IPAddress))
}

// readPublicIPs lists each resource group where the Service has, had or wants a
// public IP.
func (p *planner) readPublicIPs(ctx context.Context) error {
	needed := []string{p.cfg.ResourceGroup}
	for _, f := range p.public.frontendsOf(p.spec.names) {
		if id := publicIPOf(f); id != "" {
			needed = append(needed, id.key().group())
		}
	}
	if p.req.Intent == driver.IntentEnsure && !p.spec.internal {
		needed = append(needed, strings.ToLower(p.spec.publicIPGroup))
	}
	for _, group := range slicesx.SortedSet(slicesx.Map(append([]string{p.spec.publicIPGroup, p.previous.publicIPGroup}, needed...), strings.ToLower)) {
		listed, err := p.publicIPs.in(group, p.now).Fresh(ctx)
		// A mistyped group must not keep a Service from being deleted or mended.
		unusable := errors.Is(err, driver.ErrForbidden) || hasCode(err, "InvalidResourceGroup")
		if err != nil && !absent(err) && (!unusable || slices.Contains(needed, group)) {
			return fmt.Errorf("listing the public IPs in %s: %w", group, err)
		}
		p.listedIPs = append(p.listedIPs, listed...)
	}
	return nil
}

func (p *planner) listedIP(id resourceID) *publicIP {
	found, _ := slicesx.First(p.listedIPs, func(ip *publicIP) bool { return id.is(ip.ID) })
	return found
}

func (p *planner) serviceName() string { return p.req.Service.Namespace + "/" + p.req.Service.Name }

// users returns the Services of this cluster that a public IP's tags name. One
// with none is the user's, and is never tagged or deleted.
func (p *planner) users(ip *publicIP) []string {
	if cluster := clusterTag.in(ip.Tags); cluster != "" && !strings.EqualFold(cluster, p.req.ClusterName) {
		return nil
	}
	return strings.FieldsFunc(servicesTag.in(ip.Tags), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func (p *planner) otherUsers(ip *publicIP) []string {
	return slicesx.Where(p.users(ip), func(user string) bool { return !strings.EqualFold(user, p.serviceName()) })
}

func (p *planner) ownsIP(ip *publicIP) bool { return containsFold(p.users(ip), p.serviceName()) }

// wantedIP returns the ID of the Service's public IP of a family, and whether
// the Service picks an existing one.
func (p *planner) wantedIP(f family) (id resourceID, picked bool, err error) {
	wish, group := p.spec.wishes[f], p.spec.publicIPGroup
	named := func(name string) resourceID { return p.cfg.networkID(group, "publicIPAddresses", name) }
	switch {
	case wish.publicIPName != "":
		if id = named(wish.publicIPName); p.listedIP(id) == nil {
			return "", true, fmt.Errorf("the resource group %s has no public IP named %q", group, wish.publicIPName)
		}
		return id, true, nil
	case wish.prefix != "" || !wish.address.IsValid():
		return named(p.spec.publicIP(f, p.req.ClusterName, wish.prefix)), false, nil
	}
	for _, ip := range p.listedIPs {
		if addressOfPublicIP(ip) == wish.address && strings.EqualFold(idOf(ip.ID).group(), group) {
			return idOf(ip.ID), true, nil
		}
	}
	return "", true, fmt.Errorf("the resource group %s has no public IP with the address %s", group, wish.address)
}

// planAddresses returns the Service's frontend wishes, or nil if a public IP
// must be made first.
func (p *planner) planAddresses(ctx context.Context) ([]frontendWish, error) {
	if p.spec.internal {
		return p.internalWishes(ctx)
	}
	var wishes []frontendWish
	var creations []driver.Change
	for _, f := range p.spec.families {
		id, _, err := p.wantedIP(f)
		if err != nil {
			return nil, err
		}
		if ip := p.listedIP(id); ip == nil {
			creations = append(creations, p.ipCreation(id, f))
		} else if err := p.planIPUpdate(ip, f); err != nil {
			return nil, fmt.Errorf("the public IP %s %w", id.name(), err)
		}
		wishes = append(wishes, frontendWish{family: f, publicIP: id})
	}
	if len(creations) == 0 {
		return wishes, nil
	}
	creations[len(creations)-1].Replan = true
	p.plan.Add(creations...)
	return nil, nil
}

func (p *planner) ipCreation(id resourceID, f family) driver.Change {
	return driver.Change{Verb: driver.Create, Kind: publicIPKind, Name: id.name(), Disruptive: p.plan.Exists, Apply: func(ctx context.Context) error {
		zones, err := p.zones(ctx)
		if err != nil {
			return err
		}
		fresh := &publicIP{
			Location: new(p.cfg.Location), Zones: zones, SKU: &armnetwork.PublicIPAddressSKU{Name: new(armnetwork.PublicIPAddressSKUNameStandard)},
			Tags: tags{servicesTag.key: new(p.serviceName()), clusterTag.key: new(p.req.ClusterName)},
			Properties: &armnetwork.PublicIPAddressPropertiesFormat{
				PublicIPAllocationMethod: new(armnetwork.IPAllocationMethodStatic), PublicIPAddressVersion: new(armnetwork.IPVersion(f)),
			},
		}
		if prefix := p.spec.wishes[f].prefix; prefix != "" {
			fresh.Properties.PublicIPPrefix = &armnetwork.SubResource{ID: prefix.ptr()}
		}
		for _, kind := range slices.Sorted(maps.Keys(p.spec.ipTags)) {
			fresh.Properties.IPTags = append(fresh.Properties.IPTags, &armnetwork.IPTag{IPTagType: &kind, Tag: new(p.spec.ipTags[kind])})
		}
		if fresh, _, err = p.reviseIP(fresh); err != nil {
			return err
		}
		return p.addresses.apply(ctx, id, func(have *publicIP) (bool, error) {
			if have.ID != nil {
				return false, nil
			}
			*have = *fresh
			return true, nil
		})
	}}
}

// planIPUpdate returns errors that continue the public IP's name.
func (p *planner) planIPUpdate(ip *publicIP, f family) error {
	id, props := idOf(ip.ID), opt.Val(ip.Properties)
	holder := idOf(opt.Val(props.IPConfiguration).ID)
	switch {
	case familyOfVersion(props.PublicIPAddressVersion) != f:
		return fmt.Errorf("is not an %s address", f)
	case !is(opt.Val(ip.SKU).Name, armnetwork.PublicIPAddressSKUNameStandard) && !is(opt.Val(ip.SKU).Name, "StandardV2"):
		return errors.New("is not of the Standard SKU; upgrade it first")
	case holder != "" && holder.parent().key() != p.public.id.key():
		return fmt.Errorf("is in use by %s", holder)
	case !addressOfPublicIP(ip).IsValid() && !failed(props.ProvisioningState):
		return fmt.Errorf("has no address yet: %w", driver.ErrBusy)
	}
	if p.ipTagsDiffer(ip) {
		p.plan.Warn("The IP tags of the public IP %s stay as they are: it is shared, or chosen by name or address, so it cannot be replaced.", id.name())
	}
	_, details, err := p.reviseIP(ip)
	if err != nil || len(details) == 0 {
		return err
	}
	p.plan.Add(driver.Change{
		Verb: driver.Update, Kind: publicIPKind, Name: id.name(), Detail: strings.Join(details, ", "), Replan: failed(props.ProvisioningState),
		Apply: func(ctx context.Context) error {
			return p.addresses.apply(ctx, id, func(have *publicIP) (bool, error) {
				if have.ID == nil {
					return false, fmt.Errorf("%w: the public IP has just been deleted", driver.ErrBusy)
				}
				next, details, err := p.reviseIP(have)
				if err != nil {
					return false, fmt.Errorf("it %w", err)
				}
				*have = *next
				return len(details) > 0, nil
			})
		},
	})
	return nil
}

func failed(state *armnetwork.ProvisioningState) bool {
	return is(state, armnetwork.ProvisioningStateFailed)
}

// reviseIP returns a copy of have as the Service wants it.
func (p *planner) reviseIP(have *publicIP) (next *publicIP, details []string, err error) {
	next = new(*have)
	next.Properties = new(opt.Val(have.Properties))
	managed := len(p.users(have)) > 0
	if managed {
		next.Tags = p.cfg.retag(have.Tags, p.spec.publicIPTags)
		if !p.ownsIP(have) {
			servicesTag.put(next.Tags, strings.Join(append(p.users(have), p.serviceName()), ","))
		}
	}
	if label := p.spec.dnsLabel; label != nil {
		if owner := dnsTag.in(have.Tags); owner != "" && !strings.EqualFold(owner, p.serviceName()) {
			return nil, nil, fmt.Errorf("has its DNS label from the Service %s, so %s cannot be set", owner, dnsLabelKey.Name())
		}
		if managed && *label != "" {
			dnsTag.put(next.Tags, p.serviceName())
		}
		if settings := opt.Val(next.Properties.DNSSettings); !is(settings.DomainNameLabel, *label) {
			settings.DomainNameLabel, settings.Fqdn = label, nil
			if next.Properties.DNSSettings = &settings; *label == "" {
				next.Properties.DNSSettings = nil
			}
			details = append(details, "set DNS label")
		}
	}
	if !tags(next.Tags).equal(have.Tags) {
		details = append(details, "set tags")
	}
	if failed(next.Properties.ProvisioningState) {
		details = append(details, "write again after a failure")
	}
	return next, details, nil
}

func (p *planner) ipTagsDiffer(ip *publicIP) bool {
	have := map[string]string{}
	for _, tag := range opt.Val(ip.Properties).IPTags {
		have[opt.Val(tag.IPTagType)] = opt.Val(tag.Tag)
	}
	return p.spec.ipTags != nil && !maps.Equal(have, p.spec.ipTags)
}

// needsNewIPTags reports whether a public IP must be replaced, and can be.
func (p *planner) needsNewIPTags() bool {
	return !p.spec.internal && slices.ContainsFunc(p.spec.families, func(f family) bool {
		id, picked, _ := p.wantedIP(f) // an error means picked
		ip := p.listedIP(id)
		shared := slices.ContainsFunc(p.public.parts().FrontendIPConfigurations, func(f *frontend) bool {
			return publicIPOf(f).key() == id.key() && p.public.servesOthers(f, p.spec.names)
		})
		return !picked && ip != nil && p.ownsIP(ip) && len(p.otherUsers(ip)) == 0 && !shared && p.ipTagsDiffer(ip)
	})
}
