package azure

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// RunOn has the metadata service describe a machine.
func (s *Server) RunOn(m drivertest.Machine) { s.Do(func(*State) { s.local = Key(m) }) }

// serveMetadata shows a public IP only on the load-balancer page, as Azure does
// for the Standard SKU.
func (s *Server) serveMetadata(w http.ResponseWriter, r *http.Request) {
	page := r.PathValue("page")
	s.kit.Serve(w, sim.Call{Operation: "METADATA " + page, Header: r.Header}, func(w http.ResponseWriter) {
		s.mu.Lock()
		defer s.mu.Unlock()
		vm := s.state.host(s.local)
		if vm == nil || r.Header.Get("Metadata") != "true" {
			send(w, http.StatusBadRequest, map[string]string{"error": "Bad request."})
			return
		}
		own := s.state.NICs[key(*vm.nic)].Properties.IPConfigurations[0].Properties
		type object = map[string]any
		disks := []object{}
		for _, disk := range vm.dataDisks() {
			disks = append(disks, object{"lun": fmt.Sprint(*disk.Lun), "name": disk.Name, "managedDisk": object{"id": disk.ManagedDisk.ID}})
		}
		switch {
		case page == "instance":
			send(w, http.StatusOK, object{
				"compute": object{
					"name": vm.name, "resourceId": vm.id, "location": Location, "zone": opt.Val(cmp.Or(vm.zones...)), "vmSize": machineSize, "platformFaultDomain": "0",
					"platformSubFaultDomain": "4", "vmScaleSetName": vm.set, "osProfile": object{"computerName": vm.computerName},
					"azEnvironment": "AzurePublicCloud", "storageProfile": object{"dataDisks": disks},
				},
				"network": object{"interface": []object{{
					"ipv4": object{"ipAddress": []object{{"privateIpAddress": own.PrivateIPAddress, "publicIpAddress": ""}}}, "ipv6": object{"ipAddress": []object{}},
				}}},
			})
		case page == "loadbalancer" && own.PublicIPAddress != nil:
			send(w, http.StatusOK, object{"loadbalancer": object{"publicIpAddresses": []object{{
				"frontendIpAddress": s.state.PublicIPs[key(*own.PublicIPAddress.ID)].Properties.IPAddress, "privateIpAddress": own.PrivateIPAddress,
			}}}})
		default:
			send(w, http.StatusNotFound, map[string]string{"error": "Not found."})
		}
	}, sendFault)
}
