package azure

import (
	"fmt"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// Enter implements sim.Guest.
func (s *Server) Enter(m drivertest.Machine) string {
	s.RunOn(m)
	return fmt.Sprintf(`{"instanceMetadataEndpoint": %q}`, s.URL())
}

// Devices implements sim.Guest. The machines of flexible scale sets have NVMe,
// and the others SCSI. Boot and temporary disks share their units with data disks.
func (s *Server) Devices(m drivertest.Machine) (devices []driver.BlockDevice) {
	scsi := func(controller string, lun int) {
		name := fmt.Sprintf("sd%c", 'z'-len(devices))
		devices = append(devices, driver.BlockDevice{
			Name: name, Vendor: "Msft", Model: "Virtual Disk", Unit: lun,
			Path: fmt.Sprintf("/sys/devices/LNXSYSTM:00/LNXSYBUS:00/ACPI0004:00/VMBUS:00/%s/host1/target1:0:0/1:0:0:%d/block/%s", controller, lun, name),
		})
	}
	nvme := func(controller int, model string, namespace int) {
		devices = append(devices, driver.BlockDevice{Name: fmt.Sprintf("nvme%dn%d", controller, len(devices)+1), Model: model, Unit: namespace})
	}
	s.Do(func(state *State) {
		const system, data, remote = "f8b3781a-1e82-4818-a1c3-63d806ec15bb", "f8b3781b-1e82-4818-a1c3-63d806ec15bb", "MSFT NVMe Accelerator v1.0"
		hasNVMe := opt.Val(opt.Val(state.VMs[Key(m)]).Properties).VirtualMachineScaleSet != nil
		if hasNVMe {
			nvme(0, remote, 1)
			nvme(1, "Microsoft NVMe Direct Disk v2", 2)
		} else {
			scsi(system, 0)
			scsi(system, 1)
		}
		for _, disk := range state.DataDisks(m) {
			if hasNVMe {
				nvme(0, remote, int(*disk.Lun)+2)
			} else {
				scsi(data, int(*disk.Lun))
			}
		}
	})
	return devices
}
