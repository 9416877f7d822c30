package aws

import (
	"context"
	"slices"

	"github.com/cloudkeel/cloudkeel/internal/commas"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// mostTargets is how many targets one call registers or deregisters.
const mostTargets = 100

// pool is a set of registered instances: a Classic Load Balancer's, or a target
// group's.
type pool struct {
	kind, name string
	have       []string
	register   func(ctx context.Context, ids []string) error
	deregister func(ctx context.Context, ids []string) error
}

// planPool keeps a stopped instance that is registered, but adds only running
// ones: AWS refuses the others.
func (p *planner) planPool(pool pool) {
	if gone := slicesx.Without(pool.have, slicesx.Map(p.backends, idOf)); len(gone) > 0 {
		p.plan.Add(driver.Change{
			Verb: driver.Update, Kind: pool.kind, Name: pool.name, Detail: "deregister " + commas.Few(gone),
			Apply: func(ctx context.Context) error { return inBatches(ctx, gone, pool.deregister) },
		})
	}
	if added := slicesx.Without(runningIDs(p.backends), pool.have); len(added) > 0 {
		p.plan.Add(driver.Change{
			Verb: driver.Update, Kind: pool.kind, Name: pool.name, Detail: "register " + commas.Few(added),
			Apply: func(ctx context.Context) error {
				return inBatches(ctx, added, func(ctx context.Context, ids []string) error { return p.registerRunning(ctx, pool, ids) })
			},
		})
	}
}

// registerRunning looks at the instances again if AWS refuses the batch: one
// that has stopped since it was cached fails them all.
func (p *planner) registerRunning(ctx context.Context, pool pool, ids []string) error {
	refusal := pool.register(ctx, ids)
	if !hasCode(refusal, "InvalidTarget", "InvalidInstance") {
		return refusal
	}
	instances, err := p.instancesByID(ctx, ids)
	switch running := runningIDs(instances); {
	case err != nil || len(running) == 0:
		return err
	case len(running) == len(ids):
		return refusal
	default:
		return pool.register(ctx, running)
	}
}

func runningIDs(instances []driver.Instance) []string {
	return slicesx.SortedSet(slicesx.Map(slicesx.Where(instances, func(i driver.Instance) bool { return i.State == driver.Running }), idOf))
}

func inBatches(ctx context.Context, ids []string, call func(context.Context, []string) error) error {
	for batch := range slices.Chunk(ids, mostTargets) {
		if err := call(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}
