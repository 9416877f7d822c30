package gce

import (
	"context"

	"google.golang.org/api/compute/v1"
)

const healthPath = "/healthz"

// probe is what both kinds of health check have. External load balancers take
// only the legacy kind, which is a collection of its own.
type probe struct {
	port                                  int64
	path                                  string
	interval, timeout, healthy, unhealthy int64
}

// checkName names the health check that the Service should use.
func (p *planner) checkName() string {
	if p.spec.local {
		return p.names.balancer
	}
	return p.names.sharedCheck()
}

func (p *planner) checkLink(k kind, name string) link {
	if k == external {
		return globalLink(p.project, "httpHealthChecks", name)
	}
	return globalLink(p.project, "healthChecks", name)
}

// wantedProbe keeps timings that an admin has raised.
func (p *planner) wantedProbe(have probe) probe {
	return probe{
		port: int64(p.spec.healthPort), path: healthPath,
		interval: max(have.interval, 8), timeout: max(have.timeout, 1), healthy: max(have.healthy, 1), unhealthy: max(have.unhealthy, 3),
	}
}

func (p *planner) findCheck(ctx context.Context, k kind, name string) (*probe, error) {
	if k == external {
		c, err := find(ctx, p.api.HttpHealthChecks.Get(p.project, name))
		if c == nil {
			return nil, err
		}
		return &probe{c.Port, c.RequestPath, c.CheckIntervalSec, c.TimeoutSec, c.HealthyThreshold, c.UnhealthyThreshold}, nil
	}
	c, err := find(ctx, p.api.HealthChecks.Get(p.project, name))
	if c == nil {
		return nil, err
	}
	found := &probe{interval: c.CheckIntervalSec, timeout: c.TimeoutSec, healthy: c.HealthyThreshold, unhealthy: c.UnhealthyThreshold}
	if c.HttpHealthCheck != nil {
		found.port, found.path = c.HttpHealthCheck.Port, c.HttpHealthCheck.RequestPath
	}
	return found, nil
}

// planCheck makes the Service's health check as it should be.
func (p *planner) planCheck(ctx context.Context) error {
	name := p.checkName()
	have, err := p.findCheck(ctx, p.spec.kind, name)
	switch {
	case err != nil:
		return err
	case have == nil:
		insert, _ := p.checkWrites(name, p.wantedProbe(probe{}))
		p.addLocked(create(checkResource, name, insert))
	case *have != p.wantedProbe(*have):
		_, replace := p.checkWrites(name, p.wantedProbe(*have))
		p.addLocked(update(checkResource, name, "port, path or timing", replace))
	}
	return nil
}

func (p *planner) checkWrites(name string, want probe) (insert, replace action) {
	if p.spec.kind == external {
		check := &compute.HttpHealthCheck{
			Name: name, Description: describeService(name), Port: want.port, RequestPath: want.path,
			CheckIntervalSec: want.interval, TimeoutSec: want.timeout, HealthyThreshold: want.healthy, UnhealthyThreshold: want.unhealthy,
		}
		return writing(p.cloud, p.api.HttpHealthChecks.Insert(p.project, check)), writing(p.cloud, p.api.HttpHealthChecks.Patch(p.project, name, check))
	}
	check := &compute.HealthCheck{
		Name: name, Type: "HTTP", HttpHealthCheck: &compute.HTTPHealthCheck{Port: want.port, RequestPath: want.path},
		CheckIntervalSec: want.interval, TimeoutSec: want.timeout, HealthyThreshold: want.healthy, UnhealthyThreshold: want.unhealthy,
	}
	if p.spec.local {
		check.Description = p.names.description()
	}
	// Not a patch, which would leave the settings of another protocol beside ours.
	return writing(p.cloud, p.api.HealthChecks.Insert(p.project, check)), writing(p.cloud, p.api.HealthChecks.Update(p.project, name, check))
}

func (p *planner) removeCheck(ctx context.Context, k kind, name string) error {
	if k == external {
		return remove(ctx, p.cloud, p.api.HttpHealthChecks.Delete(p.project, name))
	}
	return remove(ctx, p.cloud, p.api.HealthChecks.Delete(p.project, name))
}

// planOwnCheckDeletion deletes the check last: it is how the next plan learns
// that a change of traffic policy is unfinished.
func (p *planner) planOwnCheckDeletion(ctx context.Context, k kind, exists bool) error {
	name := p.names.balancer
	if err := p.planFirewallDeletion(ctx, p.names.probeFirewall(k, name)); err != nil || !exists {
		return err
	}
	p.plan.Add(deletion(checkResource, name, "", func(ctx context.Context) error { return p.removeCheck(ctx, k, name) }))
	return nil
}

// planSharedCheckDeletion deletes the Nodes' check and then its firewall, unless
// the cloud answers that another load balancer uses the check.
func (p *planner) planSharedCheckDeletion(ctx context.Context, k kind) error {
	name := p.names.sharedCheck()
	check, err := p.findCheck(ctx, k, name)
	if err != nil {
		return err
	}
	firewall, err := p.findFirewall(ctx, p.names.probeFirewall(k, name))
	if err != nil {
		return err
	}
	p.uses(k)
	used := false
	if check != nil {
		p.addLocked(deletion(checkResource, name, unlessInUse, func(ctx context.Context) error {
			err := p.removeCheck(ctx, k, name)
			used = is(err, inUse)
			return ignore(err, inUse)
		}))
	}
	if firewall != nil {
		change := p.deletingFirewall(firewall.Name)
		apply := change.Apply
		change.Detail, change.Apply = unlessInUse, func(ctx context.Context) error {
			if used {
				return nil
			}
			return apply(ctx)
		}
		p.addLocked(change)
	}
	return nil
}

// planUnusedChecks removes the check of the other traffic policy.
func (p *planner) planUnusedChecks(ctx context.Context, ownExists, usedShared bool) error {
	switch {
	case p.spec.local && usedShared || p.sharedCheckIsIdle():
		return p.planSharedCheckDeletion(ctx, p.spec.kind)
	case !p.spec.local && ownExists:
		return p.planOwnCheckDeletion(ctx, p.spec.kind, true)
	}
	return nil
}
