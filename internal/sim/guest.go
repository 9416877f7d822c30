package sim

import (
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// Guest is a Cloud with volumes, which can be seen from inside a machine.
type Guest interface {
	// Enter has the metadata service answer as m, and returns the cloud config
	// of a node: one with no credentials, if metadata suffices.
	Enter(m drivertest.Machine) (config string)
	// Devices returns the disks that m's kernel sees, the boot disk included.
	Devices(m drivertest.Machine) []driver.BlockDevice
}
