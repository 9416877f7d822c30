package memorytest

import (
	"context"

	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
	"github.com/cloudkeel/cloudkeel/providers/memory"
)

// OpenHost implements [drivertest.Guest].
func (h *Harness) OpenHost(_ context.Context, m drivertest.Machine, _ string) (driver.VolumeHost, error) {
	return memory.Host{Machines: map[string]memory.Machine{m.NodeName: {Zone: "zone-a"}}}, nil
}

// Devices implements [drivertest.Guest].
func (h *Harness) Devices(_ context.Context, m drivertest.Machine) ([]driver.BlockDevice, error) {
	return h.Driver.Devices(m.NodeName), nil
}
