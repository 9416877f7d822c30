package gce

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// Enter implements sim.Guest. It changes only this simulator's own metadata
// server, which Env names.
func (s *Server) Enter(m drivertest.Machine) string {
	s.With(func(*State) { s.entered = pathOfMachine(m) })
	return ""
}

// serveMetadata answers as the entered VM, or else as the control plane's.
func (s *Server) serveMetadata(w http.ResponseWriter, r *http.Request) {
	values := controlPlaneMetadata()
	s.With(func(state *State) {
		if vm := state.Instances[s.entered]; vm != nil {
			values["instance/name"] = vm.Name
			values["instance/zone"] = "projects/" + ProjectNumber + "/zones/" + lastPart(vm.Zone)
			values["instance/machine-type"] = "projects/" + ProjectNumber + "/machineTypes/" + lastPart(vm.MachineType)
		}
	})
	values.ServeHTTP(w, r)
}

// Devices implements sim.Guest. VMs in the second zone have NVMe, and the
// others SCSI.
func (s *Server) Devices(m drivertest.Machine) (devices []driver.BlockDevice) {
	s.With(func(state *State) {
		vm := state.Instances[pathOfMachine(m)]
		for i, attached := range vm.Disks {
			device := driver.BlockDevice{Name: fmt.Sprintf("sd%c", 'a'+i), Vendor: "Google", Model: "PersistentDisk", Serials: []string{attached.DeviceName}}
			if strings.HasSuffix(vm.Zone, Zones[1]) {
				device = driver.BlockDevice{
					Name: fmt.Sprint("nvme0n", i+1), Unit: i + 1, Model: "nvme_card-pd", Serials: []string{"nvme_card-pd"},
					VendorData: fmt.Sprintf(`{"device_name":%q,"disk_type":"PERSISTENT"}`, attached.DeviceName),
				}
			}
			devices = append(devices, device)
		}
	})
	return devices
}
