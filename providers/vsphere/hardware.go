package vsphere

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

const (
	scsiBuses = 4
	busUnits  = 16
	// controllerUnit is the controller's own place on its bus.
	controllerUnit = 7
	// mostDisks leaves out the boot disk.
	mostDisks = scsiBuses*(busUnits-1) - 1
)

// hardware is what is kept of a VM's devices.
type hardware struct {
	// version changes with every reconfiguration.
	version string
	buses   [scsiBuses]bus
	disks   []*types.VirtualDisk
}

// bus is the place for a SCSI controller.
type bus struct {
	present, shared bool
	key             int32
	used            []int32
}

// hardwareSetters holds the properties that are watched for volumes only.
var hardwareSetters = map[string]func(*entity, types.AnyType){
	"config.changeVersion":   func(e *entity, v types.AnyType) { e.hardware.version, _ = v.(string) },
	"config.hardware.device": func(e *entity, v types.AnyType) { e.hardware.setDevices(v) },
}

// setDevices keeps the last ones when a VM becomes inaccessible: it still holds
// its disks.
func (h *hardware) setDevices(value types.AnyType) {
	list, _ := value.(types.ArrayOfVirtualDevice)
	if len(list.VirtualDevice) == 0 {
		return
	}
	*h = hardware{version: h.version}
	used := map[int32][]int32{}
	for _, device := range list.VirtualDevice {
		if common := device.GetVirtualDevice(); common.UnitNumber != nil {
			used[common.ControllerKey] = append(used[common.ControllerKey], *common.UnitNumber)
		}
	}
	for _, device := range list.VirtualDevice {
		switch typed := device.(type) {
		case *types.VirtualDisk:
			h.disks = append(h.disks, typed)
		case types.BaseVirtualSCSIController:
			if c := typed.GetVirtualSCSIController(); c.BusNumber >= 0 && c.BusNumber < scsiBuses {
				h.buses[c.BusNumber] = bus{present: true, shared: c.SharedBus != types.VirtualSCSISharingNoSharing, key: c.Key, used: used[c.Key]}
			}
		}
	}
}

// slotForm spells a bus and a unit.
const slotForm = "scsi%d:%d"

// freeSlots ends with those that need a new controller.
func (h *hardware) freeSlots() (slots []string) {
	for _, present := range []bool{true, false} {
		for number, b := range h.buses {
			for unit := range int32(busUnits) {
				if b.present == present && !b.shared && unit != controllerUnit && !slices.Contains(b.used, unit) {
					slots = append(slots, fmt.Sprintf(slotForm, number, unit))
				}
			}
		}
	}
	return slots
}

// holder is a VM with one of its disks.
type holder struct {
	vm
	device *types.VirtualDisk
}

// wwn is how the guest knows the disk.
func (h holder) wwn() string {
	var uuid string
	switch backing := h.device.Backing.(type) {
	case *types.VirtualDiskFlatVer2BackingInfo:
		uuid = backing.Uuid
	case *types.VirtualDiskSeSparseBackingInfo:
		uuid = backing.Uuid
	}
	return plainHex(uuid)
}

func plainHex(text string) string {
	return strings.ToLower(strings.NewReplacer("-", "", " ", "").Replace(text))
}

// holders is by a disk's ID or, where a device has none, by its file.
type holders map[string][]holder

func (h holders) of(id, file string) []holder { return slices.Concat(h[id], h[file]) }

// holders covers one server, since another can have a datastore of the same name.
func (s survey) holders(server *vCenter) holders {
	all := holders{}
	for vc, snapshot := range s.snapshots {
		if !vc.sharesServerWith(server) {
			continue
		}
		for _, e := range snapshot.entities {
			for _, device := range e.hardware.disks {
				h, key := holder{vm{e, vc, snapshot}, device}, diskKey(device)
				if _, seen := slicesx.First(all[key], func(other holder) bool { return other.ref == h.ref }); key != "" && !seen {
					all[key] = append(all[key], h)
				}
			}
		}
	}
	return all
}

func diskKey(device *types.VirtualDisk) string {
	if id := opt.Val(device.VDiskId).Id; id != "" {
		return id
	}
	if backing, ok := device.Backing.(types.BaseVirtualDeviceFileBackingInfo); ok {
		return backing.GetVirtualDeviceFileBackingInfo().FileName
	}
	return ""
}
