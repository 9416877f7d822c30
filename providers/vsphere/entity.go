package vsphere

import (
	"net/netip"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

type reference = types.ManagedObjectReference

// The kinds of entity that are told apart.
const (
	kindVM      = "VirtualMachine"
	kindCluster = "ClusterComputeResource"
)

// containerKinds are all that can stand above a VM, with their subtypes.
var containerKinds = []string{"Folder", "Datacenter", "ComputeResource", "HostSystem", "ResourcePool"}

// entity is what is kept of a VM or, in its first fields, of a container.
type entity struct {
	ref    reference
	name   string
	parent reference

	uuid             biosUUID
	template         bool
	power            types.VirtualMachinePowerState
	host, pool, vApp reference
	cpus, memoryMB   int32
	guestID          string

	// What the guest reports.
	hostName, primaryIP string
	nics                []nic
	// What cloud-init was given.
	metadata, metadataEncoding string

	hardware hardware
}

// nic is a virtual network card as the guest sees it.
type nic struct {
	network string
	ips     []string
}

// setters holds every watched property. A value is nil when it is unset.
var setters = map[string]func(*entity, types.AnyType){
	"name":                        func(e *entity, v types.AnyType) { e.name, _ = v.(string) },
	"parent":                      func(e *entity, v types.AnyType) { e.parent, _ = v.(reference) },
	"parentVApp":                  func(e *entity, v types.AnyType) { e.vApp, _ = v.(reference) },
	"resourcePool":                func(e *entity, v types.AnyType) { e.pool, _ = v.(reference) },
	"runtime.host":                func(e *entity, v types.AnyType) { e.host, _ = v.(reference) },
	"runtime.powerState":          func(e *entity, v types.AnyType) { e.power, _ = v.(types.VirtualMachinePowerState) },
	"config.uuid":                 (*entity).setUUID,
	"summary.config.uuid":         (*entity).setUUID,
	"summary.config.template":     func(e *entity, v types.AnyType) { e.template, _ = v.(bool) },
	"summary.config.numCpu":       func(e *entity, v types.AnyType) { e.cpus, _ = v.(int32) },
	"summary.config.memorySizeMB": func(e *entity, v types.AnyType) { e.memoryMB, _ = v.(int32) },
	"summary.config.guestId":      func(e *entity, v types.AnyType) { e.guestID, _ = v.(string) },
	"guest.hostName":              func(e *entity, v types.AnyType) { e.hostName, _ = v.(string) },
	"guest.ipAddress":             func(e *entity, v types.AnyType) { e.primaryIP, _ = v.(string) },
	"guest.net":                   (*entity).setNICs,
	// By key, because the other keys hold bootstrap secrets.
	`config.extraConfig["guestinfo.metadata"]`:          func(e *entity, v types.AnyType) { e.metadata = optionText(v) },
	`config.extraConfig["guestinfo.metadata.encoding"]`: func(e *entity, v types.AnyType) { e.metadataEncoding = optionText(v) },
}

// setUUID keeps the last one when a VM becomes inaccessible and loses its config.
func (e *entity) setUUID(value types.AnyType) {
	text, _ := value.(string)
	if uuid, ok := parseUUID(text); ok {
		e.uuid = uuid
	}
}

func (e *entity) setNICs(value types.AnyType) {
	const notVirtual = -1 // a bridge, a tunnel or a pod's interface
	reported, _ := value.(types.ArrayOfGuestNicInfo)
	e.nics = nil
	for _, info := range reported.GuestNicInfo {
		if info.DeviceConfigId != notVirtual {
			e.nics = append(e.nics, nic{network: info.Network, ips: info.IpAddress})
		}
	}
}

func optionText(value types.AnyType) string {
	option, _ := value.(types.OptionValue)
	text, _ := option.Value.(string)
	return text
}

// names returns the Node names that find this VM: its guest's host name and IPs.
func (e *entity) names() []string {
	if e.template {
		return nil
	}
	names := []string{e.hostName, e.primaryIP}
	for _, n := range e.nics {
		names = append(names, n.ips...)
	}
	return slicesx.Without(slicesx.SortedSet(slicesx.Map(names, normalName)), []string{""})
}

func normalName(name string) string {
	if ip, err := netip.ParseAddr(name); err == nil {
		return ip.String()
	}
	return strings.ToLower(name)
}

func (e *entity) running() bool { return e.power == types.VirtualMachinePowerStatePoweredOn }
