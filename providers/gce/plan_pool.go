package gce

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/api/compute/v1"

	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// vmsInNewPool is how many VMs a target pool is made with.
const vmsInNewPool = 200

// probing is how a pool's health check stands.
type probing struct {
	// attached is set if the pool has the Service's check, and attach if it is to get it.
	attached, attach                bool
	ownCheckExists, usedSharedCheck bool
}

// readProbing leaves a pool from before there were checks, or with one of an
// admin's, as it is until the traffic policy changes.
func (p *planner) readProbing(ctx context.Context, pool *compute.TargetPool) (state probing, err error) {
	if !p.spec.local {
		own, err := p.findCheck(ctx, external, p.names.balancer)
		if err != nil {
			return state, err
		}
		state.ownCheckExists = own != nil
	}
	has := func(check string) bool {
		return pool != nil && slices.Contains(linksOf(pool.HealthChecks), p.checkLink(external, check))
	}
	newPolicy := p.req.Previous.Spec.ExternalTrafficPolicy != p.req.Service.Spec.ExternalTrafficPolicy
	state.attached, state.usedSharedCheck = has(p.checkName()), has(p.names.sharedCheck())
	state.attach = !state.attached && (pool == nil || p.spec.local || state.ownCheckExists || newPolicy)
	return state, nil
}

func (p *planner) planProbing(ctx context.Context) error {
	if !p.spec.local {
		p.uses(external)
	}
	if err := p.planFirewall(ctx, p.probeOpening()); err != nil {
		return err
	}
	return p.planCheck(ctx)
}

// planPoolCheck swaps the check in place. A pool holds one, and while it has
// none it sends to every VM.
func (p *planner) planPoolCheck(pool *compute.TargetPool, state probing) {
	if !state.attach {
		return
	}
	pools, name := p.api.TargetPools, pool.Name
	refer := func(check link) []*compute.HealthCheckReference {
		return []*compute.HealthCheckReference{{HealthCheck: check.String()}}
	}
	for _, old := range linksOf(pool.HealthChecks) {
		p.planSwap("remove health check "+old.name(), writing(p.cloud,
			pools.RemoveHealthCheck(p.project, p.region, name, &compute.TargetPoolsRemoveHealthCheckRequest{HealthChecks: refer(old)})))
	}
	check := p.checkLink(external, p.checkName())
	p.planSwap("add health check "+check.name(), writing(p.cloud,
		pools.AddHealthCheck(p.project, p.region, name, &compute.TargetPoolsAddHealthCheckRequest{HealthChecks: refer(check)})))
}

// planSwap has the next plan replace the pool, as upstream does, if the
// credentials have only the permissions that upstream needs.
func (p *planner) planSwap(detail string, apply action) {
	p.plan.Add(update(poolResource, p.names.balancer, detail, func(ctx context.Context) error {
		err := apply(ctx)
		if errors.Is(err, driver.ErrForbidden) {
			p.swapForbidden.Store(true)
			return fmt.Errorf("%w: %w", driver.ErrBusy, err)
		}
		return err
	}))
}

// planNewPool makes the pool, in place of old if that is not nil.
func (p *planner) planNewPool(old *compute.TargetPool) {
	vms := vmsOf(p.members.found)
	if old != nil && len(vms) == 0 {
		vms = slicesx.Where(linksOf(old.Instances), func(vm link) bool { return p.members.unresolved.Has(vm.name()) })
	}
	first := vms[:min(len(vms), vmsInNewPool)]
	p.plan.Add(create(poolResource, p.names.balancer, writing(p.cloud, p.api.TargetPools.Insert(p.project, p.region, &compute.TargetPool{
		Name: p.names.balancer, Description: p.names.description(), SessionAffinity: p.spec.sessionAffinity(),
		HealthChecks: []string{p.checkLink(external, p.checkName()).String()}, Instances: slicesx.Map(first, link.String),
	}))))
	p.planPoolMembers(first)
}

func (p *planner) planPoolMembers(have []link) {
	pools, name := p.api.TargetPools, p.names.balancer
	add, drop := p.members.compare(have, vmsOf(p.members.found))
	p.planBatches(poolResource, name, "add", add, func(ctx context.Context, vms []link) error {
		return write(ctx, p.cloud, pools.AddInstance(p.project, p.region, name, &compute.TargetPoolsAddInstanceRequest{Instances: references(vms)}))
	})
	p.planBatches(poolResource, name, "remove", drop, func(ctx context.Context, vms []link) error {
		return write(ctx, p.cloud, pools.RemoveInstance(p.project, p.region, name, &compute.TargetPoolsRemoveInstanceRequest{Instances: references(vms)}))
	})
}

func references(vms []link) []*compute.InstanceReference {
	return slicesx.Map(vms, func(vm link) *compute.InstanceReference { return &compute.InstanceReference{Instance: vm.String()} })
}

// planPoolBackends returns the name of the pool's check, if it is one of ours.
func (p *planner) planPoolBackends(ctx context.Context) (check string, err error) {
	pool, err := read(ctx, p.api.TargetPools.Get(p.project, p.region, p.names.balancer))
	if err != nil {
		return "", err
	}
	p.planPoolMembers(linksOf(pool.Instances))
	return p.ourCheckAmong(pool.HealthChecks), nil
}

func (p *planner) ourCheckAmong(urls []string) string {
	name, _ := slicesx.First(slicesx.Map(urls, lastPart), func(name string) bool { return name == p.names.balancer || name == p.names.sharedCheck() })
	return name
}

func (p *planner) planPoolDeletion() {
	p.plan.Add(planning.Disruptive(deletion(poolResource, p.names.balancer, "", func(ctx context.Context) error {
		return remove(ctx, p.cloud, p.api.TargetPools.Delete(p.project, p.region, p.names.balancer))
	})))
}
