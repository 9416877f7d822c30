package memorytest

import (
	"context"
	"errors"

	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

var _ drivertest.Saboteur = (*Harness)(nil)

// Inject implements [drivertest.Saboteur].
func (h *Harness) Inject(rule func(drivertest.Call) drivertest.Fault) (remove func()) {
	h.Intercept(func(write bool, serve func()) error {
		call := drivertest.Call{Operation: "read"}
		if write {
			call = drivertest.Call{Operation: "write", Write: true}
		}
		switch fault := rule(call); fault {
		case drivertest.NoFault:
			serve()
			return nil
		case drivertest.LostReply, drivertest.CutOff, drivertest.EmptyReply:
			serve()
			return errors.New(fault.String())
		default:
			return errors.New(fault.String())
		}
	})
	return func() { h.Intercept(nil) }
}

// OpenElsewhere implements [drivertest.Saboteur].
func (*Harness) OpenElsewhere(ctx context.Context, opts ...providers.Option) (*providers.Cloud, error) {
	return new(Harness).Open(ctx, opts...)
}
