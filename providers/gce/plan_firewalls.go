package gce

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/api/compute/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

var errNoNodes = errors.New("no Node's VM was found to take target tags from; wait for a Node, or set node-tags in the config")

func (p *planner) trafficOpening() opening {
	return opening{
		name: p.names.trafficFirewall(), protocol: strings.ToLower(string(p.spec.protocol)), ports: p.spec.ports, sources: p.spec.sources, pinned: true,
	}
}

func (p *planner) probeOpening() opening {
	o := opening{
		name: p.names.probeFirewall(p.spec.kind, p.checkName()), protocol: "tcp", ports: []int32{p.spec.healthPort}, sources: googleProbeRanges,
	}
	if len(p.cfg.ProbeRanges) > 0 {
		o.sources = p.cfg.ProbeRanges
	}
	if p.spec.kind == external {
		o.pinned, o.description = p.spec.local, p.names.clusterDescription()
	}
	return o
}

func (p *planner) findFirewall(ctx context.Context, name string) (*compute.Firewall, error) {
	return find(ctx, p.api.Firewalls.Get(p.hostProject, name))
}

func (p *planner) planFirewall(ctx context.Context, o opening) error {
	have, err := p.findFirewall(ctx, o.name)
	if err != nil {
		return err
	}
	if have == nil {
		return p.planNewFirewall(o)
	}
	d := o.compare(have, p.ip)
	moves := slices.Contains(d, "destination") && p.rule != nil && p.ip != p.rule.IPAddress
	targets, err := p.wantedTargets(have)
	if d.note("targets", targets != nil); err != nil || len(d) == 0 {
		return err
	}
	change := p.patchingFirewall(o.name, d.String(), func() *compute.Firewall { return p.firewallFor(o, targets) })
	change.Disruptive = moves
	p.addLocked(change)
	return nil
}

func (p *planner) planNewFirewall(o opening) error {
	targets, err := p.newTargets()
	if errors.Is(err, errNoNodes) {
		// The Service is sound, so there is a plan, but it stops before it makes anything.
		p.plan.Changes = slices.Insert(p.plan.Changes, 0, update(firewallResource, o.name, "choose targets", func(context.Context) error { return err }))
		return nil
	}
	if err != nil {
		return err
	}
	p.addLocked(p.orByHand(create(firewallResource, o.name, func(ctx context.Context) error {
		firewall := p.firewallFor(o, targets)
		firewall.Network = p.network.String()
		return p.askAdmin(write(ctx, p.cloud, p.api.Firewalls.Insert(p.hostProject, firewall)), "create", firewall)
	})))
	return nil
}

// planTargets makes a firewall cover new Nodes, and changes nothing else.
func (p *planner) planTargets(ctx context.Context, name string) error {
	have, err := p.findFirewall(ctx, name)
	if err != nil || have == nil {
		return err
	}
	targets, err := p.wantedTargets(have)
	if targets != nil {
		p.addLocked(p.patchingFirewall(name, "targets", func() *compute.Firewall { return &compute.Firewall{Name: name, TargetTags: targets} }))
	}
	return err
}

// firewallFor is called when a change runs, since the IP may be new.
func (p *planner) firewallFor(o opening, targets []string) *compute.Firewall {
	firewall := &compute.Firewall{
		Name: o.name, Description: o.description, SourceRanges: o.sources, TargetTags: targets,
		Allowed: []*compute.FirewallAllowed{{IPProtocol: o.protocol, Ports: mergePorts(o.ports)}},
	}
	if o.pinned {
		firewall.Description, firewall.DestinationRanges = p.names.firewallDescription(p.ip), []string{p.ip}
	}
	return firewall
}

func (p *planner) patchingFirewall(name, detail string, fields func() *compute.Firewall) driver.Change {
	return p.orByHand(update(firewallResource, name, detail, func(ctx context.Context) error {
		patch := fields()
		return p.askAdmin(write(ctx, p.cloud, p.api.Firewalls.Patch(p.hostProject, name, patch)), "update", patch)
	}))
}

func (p *planner) deletingFirewall(name string) driver.Change {
	return p.orByHand(deletion(firewallResource, name, "", func(ctx context.Context) error {
		return p.askAdmin(remove(ctx, p.cloud, p.api.Firewalls.Delete(p.hostProject, name)), "delete", &compute.Firewall{Name: name})
	}))
}

// orByHand lets the plan go on without a change that a shared VPC's host
// project keeps for its admins.
func (p *planner) orByHand(change driver.Change) driver.Change {
	change.Optional = p.sharedVPC()
	return change
}

func (p *planner) askAdmin(err error, verb string, firewall *compute.Firewall) error {
	if p.sharedVPC() && errors.Is(err, driver.ErrForbidden) {
		p.kube.Recorder.Event(p.req.Service, v1.EventTypeNormal, "LoadBalancerManualChange",
			"An admin of the host project must run: `"+gcloudCommand(verb, p.hostProject, firewall)+"`")
	}
	return err
}

func (p *planner) configuredTags() []string {
	return slicesx.Where(p.cfg.NodeTags, func(tag string) bool { return tag != "" })
}

// newTargets never returns none: a firewall without targets opens every VM of
// the network.
func (p *planner) newTargets() ([]string, error) {
	if tags := p.configuredTags(); len(tags) > 0 {
		return tags, nil
	}
	if len(p.members.found) == 0 {
		return nil, errNoNodes
	}
	if untagged, found := slicesx.First(p.members.found, func(m member) bool { return ownTag(m) == "" }); found {
		return nil, fmt.Errorf("VM %s has no network tag that starts its name, so a firewall cannot target it; set node-tags in the config", untagged.vm.name())
	}
	return slicesx.SortedSet(slicesx.Map(p.members.found, ownTag)), nil
}

// wantedTargets returns nil if a firewall's targets may stay as they are.
func (p *planner) wantedTargets(have *compute.Firewall) ([]string, error) {
	if len(have.TargetServiceAccounts) > 0 {
		return nil, nil // an admin's choice, which cannot be combined with tags
	}
	if len(have.TargetTags) == 0 {
		return p.newTargets()
	}
	configured := p.configuredTags()
	var missing []string
	var uncovered []link
	for _, m := range p.members.found {
		carries := func(tag string) bool { return slices.Contains(m.Instance.FirewallGroups, tag) }
		switch {
		case slices.ContainsFunc(have.TargetTags, carries):
		case slices.ContainsFunc(configured, carries):
			missing = configured
		case len(configured) == 0 && ownTag(m) != "":
			missing = append(missing, ownTag(m))
		default:
			uncovered = append(uncovered, m.vm)
		}
	}
	if len(uncovered) > 0 {
		p.warn("Firewall %s does not cover %s. Give each VM one of its target tags, or set node-tags in the config.", have.Name, few(uncovered))
	}
	if len(missing) == 0 {
		return nil, nil
	}
	return slicesx.SortedSet(slices.Concat(missing, p.carried(have.TargetTags))), nil
}

// carried drops the tags of node pools that are gone, since a firewall holds
// only so many. It drops none while a Node's VM is unknown.
func (p *planner) carried(tags []string) []string {
	return slicesx.Where(tags, func(tag string) bool {
		return len(p.members.unresolved) > 0 ||
			slices.ContainsFunc(p.members.found, func(m member) bool { return slices.Contains(m.Instance.FirewallGroups, tag) })
	})
}
