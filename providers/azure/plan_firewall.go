package azure

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// nodeRulesPart names, for the core's locks, the rules that list the Nodes.
const nodeRulesPart = "security rules for Nodes"

// firewallPlanner compares the security group with what one Service needs.
type firewallPlanner struct {
	*planner
	// wanted are the destinations of the Service's rules.
	wanted []netip.Addr
	// held are the load-balancer addresses that it has, has had or wants.
	held sets.Set[netip.Addr]
	// nodePorts are those that its rules for Nodes have, or have had.
	nodePorts []string
	claims    func() sets.Set[claim]

	// lifting takes deny rules off addresses once their frontends are gone.
	edit, lifting firewallEdit
	closes        bool
}

// laterRules are the changes of security rules that wait for the frontends.
type laterRules struct {
	// opening waits until the new ones are there. Before that a public IP looks
	// unused, and if someone deleted it, no plan could tell whose address it was.
	opening []driver.Change
	// lifting waits until those that the Service gives up are gone.
	lifting []driver.Change
}

// planFirewall plans the rules for a Service at addresses.
func (p *planner) planFirewall(ctx context.Context, addresses []netip.Addr) (laterRules, error) {
	f := p.newFirewallPlanner(addresses)
	if f.wanted = addresses; !p.spec.floating {
		members, err := p.nodeAddresses(ctx, p.spec.families...)
		if err != nil {
			return laterRules{}, err
		}
		f.wanted = slicesx.Map(members, func(m nodeAddress) netip.Addr { return m.address })
	}
	f.wanted = slices.Concat(f.wanted, p.spec.additional)
	for _, family := range bothFamilies {
		if ofFamily := slicesx.Where(f.wanted, func(a netip.Addr) bool { return familyOf(a) == family }); len(ofFamily) > 0 {
			for _, o := range p.spec.access.openings(family) {
				f.edit.grants = append(f.edit.grants, grant{o, ofFamily})
			}
		}
	}
	return f.compare(ctx, addresses)
}

func (p *planner) planFirewallRemoval(ctx context.Context) (laterRules, error) {
	return p.newFirewallPlanner(nil).compare(ctx, nil)
}

func (p *planner) newFirewallPlanner(addresses []netip.Addr) *firewallPlanner {
	f := &firewallPlanner{planner: p, claims: sync.OnceValue(p.neighbours), held: sets.New[netip.Addr]()}
	f.edit.drops, f.lifting.drops = map[string][]string{}, map[string][]string{}
	f.held.Insert(p.spec.additional...)
	if p.req.Intent != driver.IntentBackends {
		f.held.Insert(slices.Concat(addresses, p.formerAddresses())...)
	}
	for _, version := range []struct {
		spec    spec
		service *v1.Service
	}{{p.spec, p.req.Service}, {p.previous, p.req.Previous}} {
		if !version.spec.floating {
			f.nodePorts = append(f.nodePorts, slicesx.Map(version.service.Spec.Ports, func(port v1.ServicePort) string { return fmt.Sprint(port.NodePort) })...)
		}
	}
	for _, r := range append(p.public.rulesOf(p.spec.names), p.private.rulesOf(p.spec.names)...) {
		if props := opt.Val(r.Properties); !opt.Val(props.EnableFloatingIP) {
			f.nodePorts = append(f.nodePorts, fmt.Sprint(opt.Val(props.BackendPort)))
		}
	}
	p.plan.Shared = append(p.plan.Shared, slicesx.Map(f.held.UnsortedList(), netip.Addr.String)...)
	if len(f.nodePorts) > 0 {
		p.plan.Shared = append(p.plan.Shared, nodeRulesPart)
	}
	return f
}

// formerAddresses returns every address that an earlier sync may have written
// rules for, even one that failed before it made the frontend.
func (p *planner) formerAddresses() []netip.Addr {
	addresses := slices.Concat(p.addressesOf(p.ownFrontends()), statusAddresses(p.req.Service), p.previous.additional)
	for _, ip := range p.listedIPs {
		named := func(s spec) bool {
			return slices.ContainsFunc(s.families, func(f family) bool {
				wish := s.wishes[f]
				return strings.EqualFold(idOf(ip.ID).group(), s.publicIPGroup) && (is(ip.Name, wish.publicIPName) || addressOfPublicIP(ip) == wish.address)
			})
		}
		// A Service that names another's address must not touch that one's rules.
		holder := idOf(opt.Val(opt.Val(ip.Properties).IPConfiguration).ID)
		if p.ownsIP(ip) || (named(p.spec) || named(p.previous)) && (holder == "" || holder.parent().key() == p.public.id.key()) {
			addresses = append(addresses, addressOfPublicIP(ip))
		}
	}
	for _, s := range []spec{p.spec, p.previous} {
		for _, wish := range s.wishes {
			if s.internal {
				addresses = append(addresses, wish.address)
			}
		}
	}
	return slicesx.Where(addresses, netip.Addr.IsValid)
}

func (f *firewallPlanner) compare(ctx context.Context, staying []netip.Addr) (later laterRules, err error) {
	id := f.cfg.networkID(f.cfg.SecurityGroupResourceGroup, "networkSecurityGroups", f.cfg.SecurityGroupName)
	var group *armnetwork.SecurityGroup
	if f.cfg.SecurityGroupName != "" {
		if group, err = f.firewalls.current(ctx, id); err != nil {
			return later, err
		}
	}
	if group == nil {
		if len(f.edit.grants) > 0 {
			return later, fmt.Errorf("the security group %q does not exist in %s; check securityGroupName", id.name(), id.group())
		}
		return later, nil
	}
	rules := slicesx.Where(slicesx.Map(opt.Val(group.Properties).SecurityRules, readSecurityRule), securityRule.managed)
	f.dropStale(rules, slicesx.Without(f.addressesOf(f.ownFrontends()), staying))
	if len(f.edit.drops)+len(f.lifting.drops) > 0 {
		f.plan.AddsOnly = false
	}
	changes, err := f.change(group, f.edit, f.req.Intent == driver.IntentEnsure, f.closes)
	if err != nil {
		return later, err
	}
	if f.edit.onlyOpens() {
		later.opening = changes
	} else {
		f.plan.Add(changes...)
	}
	later.lifting, err = f.change(group, f.lifting, false, true)
	return later, err
}

// dropStale takes the Service's addresses from the rules that neither it nor a
// neighbour needs them in. leaving are the addresses of frontends still to go.
func (f *firewallPlanner) dropStale(rules []securityRule, leaving []netip.Addr) {
	granted := map[string]sets.Set[netip.Addr]{}
	for _, g := range f.edit.grants {
		granted[strings.ToLower(g.name())] = sets.New(g.addresses...)
	}
	forNodes := func(r securityRule) bool { return !r.deny && len(slicesx.Without(r.ports, f.nodePorts)) < len(r.ports) }
	nodes := f.nodesInRules(slicesx.Where(rules, forNodes))
	for _, r := range rules {
		for _, destination := range r.destinations {
			address := addressOf(destination)
			ofNode := !f.held.Has(address) && nodes.Has(address) && (r.deny || forNodes(r))
			if granted[strings.ToLower(r.name)].Has(address) || !f.held.Has(address) && !ofNode || f.leaveToNeighbours(r, address, ofNode) {
				continue
			}
			edit := f.edit
			if r.deny && slices.Contains(leaving, address) {
				edit = f.lifting
			}
			edit.drops[r.name] = append(edit.drops[r.name], destination)
			f.closes = f.closes || !r.deny && (!ofNode || slices.Contains(f.wanted, address) || len(f.wanted) == 0)
		}
	}
}

// nodesInRules returns the addresses of Nodes, present and past, if the Service
// has had rules for Nodes.
func (f *firewallPlanner) nodesInRules(rules []securityRule) sets.Set[netip.Addr] {
	nodes := sets.New[netip.Addr]()
	for _, r := range rules {
		nodes.Insert(slicesx.Map(r.destinations, addressOf)...)
	}
	if len(f.nodePorts) > 0 {
		for _, node := range f.clusterNodes() {
			nodes.Insert(internalIP(node.Status.Addresses, ipv4), internalIP(node.Status.Addresses, ipv6))
		}
	}
	return nodes.Delete(netip.Addr{})
}

// leaveToNeighbours reports whether they need address in r. If they need only
// some of r's ports, it gives them a rule with those.
func (f *firewallPlanner) leaveToNeighbours(r securityRule, address netip.Addr, ofNode bool) bool {
	claims := f.claims()
	if r.deny {
		departed := !f.spec.floating && len(f.wanted) > 0 && !slices.Contains(f.wanted, address)
		return claims.Has(denyClaim(address)) || ofNode && !departed && claims.Has(denyClaim(anyNode))
	}
	theirs := r.opening
	theirs.family, theirs.ports = familyOf(address), slicesx.Where(r.ports, func(port string) bool {
		return claims.Has(portClaim(address, r.protocol, port)) || claims.Has(portClaim(anyNode, r.protocol, port))
	})
	if len(theirs.ports) > 0 && len(theirs.ports) < len(r.ports) {
		f.edit.grants = append(f.edit.grants, grant{theirs, []netip.Addr{address}})
	}
	return len(theirs.ports) == len(r.ports)
}

// change returns the change that makes an edit, unless it would do nothing.
func (f *firewallPlanner) change(found *armnetwork.SecurityGroup, e firewallEdit, tagged, disruptive bool) ([]driver.Change, error) {
	revise := func(group *armnetwork.SecurityGroup) ([]string, error) {
		if group.ID == nil {
			return nil, fmt.Errorf("%w: the security group has just been deleted", driver.ErrBusy)
		}
		rules, details, err := e.revise(opt.Val(group.Properties).SecurityRules)
		if err != nil {
			return nil, err
		}
		group.Properties = new(opt.Val(group.Properties))
		group.Properties.SecurityRules = rules
		if tagged && f.cfg.applyTags(&group.Tags) {
			details = append(details, "set tags")
		}
		return details, nil
	}
	details, err := revise(new(*found))
	if len(details) == 0 {
		return nil, err
	}
	return []driver.Change{{
		Verb: driver.Update, Kind: "security group", Name: opt.Val(found.Name), Detail: strings.Join(details, ", "), Disruptive: disruptive,
		Apply: func(ctx context.Context) error {
			return f.firewalls.apply(ctx, idOf(found.ID), func(group *armnetwork.SecurityGroup) (bool, error) {
				details, err := revise(group)
				return len(details) > 0, err
			})
		},
	}}, nil
}
