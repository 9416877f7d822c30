package azure

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// planRelease lets go of the public IPs that name the Service and that it no
// longer wants. revisions are the load balancers as the plan leaves them.
func (p *planner) planRelease(wishes []frontendWish, revisions ...revision) {
	for _, ip := range p.listedIPs {
		id := idOf(ip.ID)
		if !p.ownsIP(ip) || slices.ContainsFunc(wishes, func(w frontendWish) bool { return w.publicIP.is(ip.ID) }) {
			continue
		}
		change := driver.Change{Kind: publicIPKind, Name: id.name()}
		switch {
		case len(p.otherUsers(ip)) > 0:
			change.Verb, change.Detail, change.Apply = driver.Update, "leave it to its other Services", p.leaveIP(id)
		case p.stillAttached(ip, revisions):
			p.plan.Warn("The public IP %s is no longer needed, but stays because something else uses it.", id.name())
			continue
		default:
			change.Verb, change.Disruptive, change.Apply = driver.Delete, true, p.deleteIP(id)
		}
		p.plan.Shared, p.plan.AddsOnly = append(p.plan.Shared, addressOfPublicIP(ip).String()), false
		p.plan.Add(change)
	}
}

// stillAttached takes the load balancer's word for its own frontends, since the
// public IP's record of them may lag.
func (p *planner) stillAttached(ip *publicIP, revisions []revision) bool {
	props := opt.Val(ip.Properties)
	holder := idOf(opt.Val(props.IPConfiguration).ID)
	return props.NatGateway != nil || holder != "" && holder.parent().key() != p.public.id.key() ||
		slices.ContainsFunc(revisions, func(r revision) bool {
			return slices.ContainsFunc(r.next.Properties.FrontendIPConfigurations, func(f *frontend) bool { return publicIPOf(f).is(ip.ID) })
		})
}

func (p *planner) leaveIP(id resourceID) func(context.Context) error {
	return func(ctx context.Context) error {
		return p.addresses.apply(ctx, id, func(have *publicIP) (bool, error) {
			others := p.otherUsers(have)
			switch {
			case !p.ownsIP(have):
				return false, nil
			case len(others) == 0: // with an empty tag it would pass for the user's
				return false, fmt.Errorf("%w: the other Services have left, so the public IP must go", driver.ErrBusy)
			}
			servicesTag.put(have.Tags, strings.Join(others, ","))
			if strings.EqualFold(dnsTag.in(have.Tags), p.serviceName()) {
				dnsTag.put(have.Tags, "")
			}
			return true, nil
		})
	}
}

func (p *planner) deleteIP(id resourceID) func(context.Context) error {
	return func(ctx context.Context) error {
		have, err := p.addresses.read(ctx, id)
		if have == nil {
			return err
		}
		if !p.ownsIP(have) || len(p.otherUsers(have)) > 0 {
			return fmt.Errorf("%w: the public IP has changed hands", driver.ErrBusy)
		}
		return write(ctx, ifUnchanged(have.Etag), func(ctx context.Context) (*runtime.Poller[armnetwork.PublicIPAddressesClientDeleteResponse], error) {
			return p.publicIPAPI.BeginDelete(ctx, id.group(), id.name(), nil)
		})
	}
}
