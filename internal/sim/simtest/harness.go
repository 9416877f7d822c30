// Package simtest runs a registered provider against a simulator, in the
// test's own process.
package simtest

import (
	"context"
	"os"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// Harness makes a simulator a drivertest.Harness.
type Harness struct {
	Provider string
	Cloud    sim.Cloud
	// Config is the cloud config's text.
	Config string
	// MissingID is a well-formed provider ID that the simulator never gives out.
	MissingID string

	endOutage func()
}

// Open implements drivertest.Harness.
func (h *Harness) Open(ctx context.Context, opts ...providers.Option) (*providers.Cloud, error) {
	file, err := config.Read("cloud.conf", strings.NewReader(h.Config))
	if err != nil {
		return nil, err
	}
	return providers.Open(ctx, h.Provider, file, opts...)
}

// Launch implements drivertest.Harness.
func (h *Harness) Launch(context.Context) (drivertest.Machine, error) { return h.Cloud.Launch(), nil }

// Stop implements drivertest.Harness.
func (h *Harness) Stop(_ context.Context, m drivertest.Machine) error {
	h.Cloud.Stop(m)
	return nil
}

// Terminate implements drivertest.Harness.
func (h *Harness) Terminate(_ context.Context, m drivertest.Machine) error {
	h.Cloud.Terminate(m)
	return nil
}

// MissingProviderID implements drivertest.Harness.
func (h *Harness) MissingProviderID() string { return h.MissingID }

// SetOutage implements drivertest.Harness.
func (h *Harness) SetOutage(down bool) {
	if h.endOutage != nil {
		h.endOutage()
	}
	if down {
		h.endOutage = h.Cloud.Kit().Inject(sim.Always(sim.Failed))
	}
}

// Writes implements drivertest.Harness.
func (h *Harness) Writes() int { return len(h.Cloud.Kit().Calls().Writes()) }

// Resources implements drivertest.Harness.
func (h *Harness) Resources(context.Context) ([]string, error) { return h.Cloud.Resources(), nil }

// Inspect implements drivertest.Inspector.
func (h *Harness) Inspect(_ context.Context, service *v1.Service) (drivertest.Exposure, error) {
	return h.Cloud.Inspect(service)
}

// Isolate replaces every environment variable that starts with prefix by env,
// so that a developer's own credentials and endpoints cannot reach a test, and
// sets sim.DeadEnd. Call it from TestMain.
func Isolate(prefix string, env ...string) error {
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, prefix) {
			if err := os.Unsetenv(name); err != nil {
				return err
			}
		}
	}
	for _, setting := range slices.Concat(sim.DeadEnd, env) {
		name, value, _ := strings.Cut(setting, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}
