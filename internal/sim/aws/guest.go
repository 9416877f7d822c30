package aws

import (
	"fmt"
	"strings"

	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// XenType is an instance type whose disks have no serial.
const XenType = "m4.large"

// Enter implements sim.Guest.
func (s *Server) Enter(m drivertest.Machine) string {
	s.With(func(*State) { s.entered = ID(m) })
	return Overrides(s.URL)
}

// Devices implements sim.Guest. NVMe numbers have nothing to do with the names
// that were asked for.
func (s *Server) Devices(m drivertest.Machine) (devices []driver.BlockDevice) {
	s.With(func(state *State) {
		add := func(volumeID, name string, order int) {
			device := driver.BlockDevice{Name: strings.TrimPrefix(name, "/dev/")}
			if state.Instance(ID(m)).Type != XenType {
				device = driver.BlockDevice{
					Name: fmt.Sprintf("nvme%dn1", order), Unit: 1, Model: "Amazon Elastic Block Store", Serials: []string{strings.Replace(volumeID, "-", "", 1)},
				}
			}
			devices = append(devices, device)
		}
		add("vol-0b007b007b007b007", "/dev/xvda", 0)
		for _, v := range state.Volumes {
			if a := v.attachmentTo(ID(m)); a != nil && a.State == "attached" {
				add(v.ID, a.Device, a.Order)
			}
		}
	})
	return devices
}
