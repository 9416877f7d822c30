package gce

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// coverageMemory is how long firewalls are trusted to cover the same node pools.
const coverageMemory = time.Hour

var errNoNodes = errors.New("no Node's VM was found to take target tags from; wait for a Node, or set node-tags in the config")

// planCoverage spares the firewalls a read when Nodes come and go within the
// node pools that they were last seen to cover.
func (p *planner) planCoverage(ctx context.Context, firewalls []string) error {
	if pools, known := p.covered.Get(p.names.balancer); known && pools == p.nodePools() {
		return nil
	}
	p.covered.Delete(p.names.balancer)
	before := len(p.plan.Changes)
	for _, name := range firewalls {
		if err := p.planTargets(ctx, name); err != nil {
			return err
		}
	}
	if len(p.plan.Changes) == before {
		p.noteCovered()
	}
	return nil
}

func (p *planner) noteCovered() {
	if len(p.plan.Warnings) == 0 {
		p.covered.Set(p.names.balancer, p.nodePools(), coverageMemory)
	}
}

// nodePools spells out the different sets of network tags among the members.
func (p *planner) nodePools() string {
	return strings.Join(slicesx.SortedSet(slicesx.Map(p.members.found, func(m member) string {
		return strings.Join(m.Instance.FirewallGroups, ",")
	})), " ")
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
		p.plan.Warn("Firewall %s does not cover %s. Give each VM one of its target tags, or set node-tags in the config.", have.Name, few(uncovered))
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
