package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"

	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// planCreation checks first what later steps will need, so that a mistake in
// the Service does not leave half a load balancer.
//
// The load balancer starts empty, and later plans fill it. Octavia can take the
// children in the same call, but may then leave them in PENDING_CREATE for
// good, where it refuses every change of members.
func (p *planner) planCreation(ctx context.Context) error {
	if err := p.checkCertificate(ctx, p.spec.certificate); err != nil {
		return err
	}
	if !p.spec.internal && !p.spec.ipv6 {
		if _, err := p.addressSource(ctx); err != nil {
			return err
		}
	}
	opts, err := p.balancerOptions(ctx)
	if err != nil {
		return err
	}
	if p.mark == "" && p.features.tags && p.kubernetes.Load() != nil {
		p.plan.Warn("The load balancer gets no mark of this cluster, so another cluster of the same name could adopt it. Allow the manager to get the namespace kube-system.")
	}
	creation := replanning(change(driver.Create, balancerKind, opts.Name, "", func(ctx context.Context) error {
		return loadbalancers.Create(ctx, p.LoadBalancer, opts).Err
	}))
	if p.spec.id != "" {
		creation.Detail = fmt.Sprintf("in place of %s, which the annotation %s names and which does not exist", p.spec.id, annID.Name())
		creation.Disruptive, creation.WithoutOptIn = true, driver.Refuse
	}
	p.plan.Add(creation)
	return nil
}

func (p *planner) balancerOptions(ctx context.Context) (opts loadbalancers.CreateOpts, err error) {
	opts = loadbalancers.CreateOpts{Name: p.names.balancer, Description: p.names.description(), Provider: p.cfg.LoadBalancer.Provider}
	if p.features.tags {
		opts.Tags = slicesx.Without(append([]string{p.names.balancer, p.mark}, p.spec.balancerTags...), []string{""})
	}
	if p.features.flavors {
		opts.FlavorID = p.spec.flavor
	}
	if p.features.zones {
		opts.AvailabilityZone = p.spec.zone
	}
	if p.spec.internal || p.spec.ipv6 {
		opts.VipAddress = p.spec.requestedIP
	}

	where := p.spec.placement
	switch {
	case where.port != "":
		opts.VipPortID = where.port
	case where.subnet != "" || where.network != "":
		opts.VipSubnetID, opts.VipNetworkID = where.subnet, where.network
	default:
		if err := p.readTargets(ctx); err != nil {
			return opts, err
		}
		if opts.VipSubnetID, err = p.nodeSubnet(ctx); err != nil || opts.VipSubnetID == "" {
			return opts, cmp.Or(err, errors.New("no Node shows which subnet to use; set subnet-id in [LoadBalancer], or the annotation "+annSubnet.Name()))
		}
	}
	return opts, nil
}

func (p *planner) brokenError() error {
	return fmt.Errorf("load balancer %s is in ERROR, and cannot be changed; have it failed over, or delete the Service", p.stake.ID)
}

// planRecovery deletes a load balancer in ERROR only if it never served anyone.
// The change then fails on purpose, so that the framework backs off before the
// next attempt boots more amphorae.
func (p *planner) planRecovery() error {
	s := p.stake
	served := len(p.req.Service.Status.LoadBalancer.Ingress) > 0 || p.spec.address != "" || s.floatingIP != nil
	if served || !s.owner || len(s.others()) > 0 {
		return p.brokenError()
	}
	deletion := p.balancerDeletion(true)
	deletion.Detail = "it went into ERROR before it served traffic"
	remove := deletion.Apply
	deletion.Apply = func(ctx context.Context) error {
		return cmp.Or(remove(ctx), errors.New("done, and it will be created again; Octavia's logs say why it failed"))
	}
	if p.spec.id != "" {
		p.annotate(map[string]*string{annID.Name(): nil})
	}
	p.plan.Add(deletion)
	return nil
}

// planTags comes before a guest's listeners, so that an owner who leaves
// meanwhile counts the guest.
func (p *planner) planTags() {
	if !p.features.tags || p.stake.former != "" {
		return
	}
	wanted, unwanted := []string{p.stake.name}, []string(nil)
	if p.stake.owner {
		wanted, unwanted = append(wanted, p.spec.balancerTags...), p.previous.balancerTags
	}
	if tags, changed := retagged(p.stake.Tags, wanted, unwanted); changed {
		p.updateBalancer("tags", loadbalancers.UpdateOpts{Tags: &tags})
	}
}

// planRename comes after the children's new names, because the load balancer's
// old one is how they are recognised.
func (p *planner) planRename() {
	if p.stake.former == "" {
		return
	}
	p.plan.Warn("The cluster's name has changed, so %s becomes %s on load balancer %s.", p.stake.former, p.stake.name, p.stake.ID)
	var opts loadbalancers.UpdateOpts
	if p.stake.Name == p.stake.former {
		opts.Name, opts.Description = &p.stake.name, new(p.names.description())
	}
	if p.features.tags {
		tags, _ := retagged(p.stake.Tags, []string{p.stake.name}, p.formerTags())
		opts.Tags = &tags
	}
	p.updateBalancer("cluster name", opts)
}

func (p *planner) updateBalancer(detail string, opts loadbalancers.UpdateOpts) {
	id := p.stake.ID
	p.plan.Add(p.octaviaChange(driver.Update, balancerKind, id, detail, func(ctx context.Context) error {
		return loadbalancers.Update(ctx, p.LoadBalancer, id, opts).Err
	}))
}

// planAnnotations comes last, when the address is final.
func (p *planner) planAnnotations() {
	if id, address := p.stake.ID, p.stake.address(); p.spec.id != id || p.spec.address != address {
		p.annotate(map[string]*string{annID.Name(): &id, annAddress.Name(): &address})
	}
}

func (p *planner) annotate(values map[string]*string) {
	k := p.kubernetes.Load()
	if k == nil || len(values) == 0 {
		return
	}
	p.plan.Add(driver.Change{
		Verb: driver.Update, Kind: "Service", Name: p.req.Service.Name, Optional: true,
		Detail: "annotations " + planning.Differences(slices.Sorted(maps.Keys(values))).String(),
		Apply:  func(ctx context.Context) error { return k.annotate(ctx, p.req.Service, values) },
	})
}
