package vsphere

import (
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// Enter implements sim.Guest. The config names no vCenter. A failure here shows
// when the node reads the file.
func (s *Server) Enter(m drivertest.Machine) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.guestDir == "" {
		dir, err := os.MkdirTemp("", "guest")
		if err != nil {
			return "[Nodes]\nserial-file = /nonexistent/cloudkeel\n"
		}
		s.guestDir = dir
	}
	uuid, _ := hex.DecodeString(strings.ReplaceAll(m.VolumeNodeID, "-", ""))
	file := filepath.Join(s.guestDir, m.VolumeNodeID)
	_ = os.WriteFile(file, fmt.Appendf(nil, "VMware-% x-% x\n", uuid[:8], uuid[8:]), 0o600)
	return fmt.Sprintf("[Nodes]\nserial-file = %q\n", file)
}

// Devices implements sim.Guest.
func (s *Server) Devices(m drivertest.Machine) (devices []driver.BlockDevice) {
	s.inventoryMu.Lock()
	defer s.inventoryMu.Unlock()
	for key, disk := range s.machine(m).slots {
		place := int(key - firstDiskKey)
		devices = append(devices, driver.BlockDevice{
			Name: fmt.Sprintf("sd%c%c", 'a'+place/busUnits, 'a'+place%busUnits), Vendor: "VMware", Model: "Virtual disk",
			Serials: []string{strings.ToLower(strings.ReplaceAll(disk.uuid(), "-", ""))},
		})
	}
	return devices
}
