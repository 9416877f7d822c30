package simtest

import (
	"context"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

var _ drivertest.Saboteur = (*Harness)(nil)

// Inject implements drivertest.Saboteur.
func (h *Harness) Inject(rule func(drivertest.Call) drivertest.Fault) (remove func()) {
	return h.Cloud.Kit().Inject(func(call sim.Call) sim.Fault {
		return rule(drivertest.Call{Operation: call.Operation, Write: call.Write})
	})
}

// OpenElsewhere uses a second, empty simulator. That is the worst case: all its
// names are the same, so no provider ID shows that it is the wrong place.
func (h *Harness) OpenElsewhere(ctx context.Context, opts ...providers.Option) (*providers.Cloud, error) {
	definition, err := sim.Lookup(h.Provider)
	if err != nil {
		return nil, err
	}
	other, err := definition.Start()
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, other.Close)
	return (&Harness{Provider: h.Provider, Config: other.Config()}).Open(ctx, opts...)
}
