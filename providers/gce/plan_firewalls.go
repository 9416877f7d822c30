package gce

import (
	"context"
	"errors"
	"slices"
	"strings"

	"google.golang.org/api/compute/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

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
	if d.Note("targets", targets != nil); err != nil || len(d) == 0 {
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
