package gce

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/metadata"

	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// diskHost finds disks on a VM. It needs no credentials and no config.
type diskHost struct{}

func openHosts(context.Context, config.File, driver.Env) ([]driver.VolumeHost, error) {
	return []driver.VolumeHost{diskHost{}}, nil
}

func (diskHost) Kind() driver.VolumeKind { return diskKind }

func (diskHost) LocalNode(ctx context.Context, _ string) (driver.LocalNode, error) {
	var project, zone, name, machineType string
	for path, value := range map[string]*string{
		"project/project-id": &project, "instance/zone": &zone, "instance/name": &name, "instance/machine-type": &machineType,
	} {
		reply, err := metadata.GetWithContext(ctx, path)
		if err != nil {
			return driver.LocalNode{}, fmt.Errorf("asking the metadata server for %s: %w", path, err)
		}
		*value = lastPart(strings.TrimSpace(reply))
	}
	return driver.LocalNode{
		ID: zonalLink(project, zone, "instances", name).String(), Topology: map[string]string{diskKind.ZoneKeys[0]: zone}, MostVolumes: mostDisks(machineType),
	}, nil
}

// diskLimits holds, for the series whose limit grows with the machine, the most
// vCPUs that get 3, 7, 15, 31 and 63 disks.
var diskLimits = map[string][]int{
	"c4": {0, 2, 4, 24, 48}, "c4a": {0, 2, 8, 48, 72}, "c4d": {2, 4, 8, 96, 192},
	"n4": {0, 0, 8, 80}, "n4a": {0, 0, 8, 64}, "n4d": {0, 0, 8, 96},
}

// mostDisks leaves out the boot disk.
func mostDisks(machineType string) int {
	parts := strings.Split(machineType, "-")
	switch series, metal := parts[0], strings.HasSuffix(machineType, "-metal"); {
	case slices.Contains([]string{"f1-micro", "g1-small", "e2-micro", "e2-small", "e2-medium"}, machineType), series == "c3" && metal:
		return 15
	case series == "a4x" && metal:
		return 31
	case series == "x4":
		return 39
	case len(parts) > 2:
		cpus, _ := strconv.Atoi(parts[2])
		if step := slices.IndexFunc(diskLimits[series], func(most int) bool { return cpus <= most }); step >= 0 {
			return 4<<step - 1
		}
	}
	return 127
}

// Locate goes by the device name, which no two disks of a VM share. Upstream's
// attachments do not record it, and have the one that follows from the handle.
func (diskHost) Locate(_ context.Context, ref driver.VolumeRef) (driver.Source, error) {
	disk, err := parseHandle(ref.ID)
	if err != nil {
		return driver.Source{}, fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	if ref.Attributes["data-cache-size"] != "" {
		return driver.Source{}, fmt.Errorf("%w: the attribute data-cache-size is not supported, and the cache may hold writes that the disk lacks", driver.ErrInvalid)
	}
	name := cmp.Or(ref.Device, disk.deviceName())
	return driver.Source{Disk: &driver.Disk{Matches: func(device driver.BlockDevice) bool { return hasDeviceName(device, name) }}}, nil
}

func hasDeviceName(device driver.BlockDevice, name string) bool {
	switch device.Model {
	case "PersistentDisk":
		return slices.Contains(device.Serials, name)
	case "nvme_card-pd": // one serial for all disks
		var identity struct {
			DeviceName string `json:"device_name"`
		}
		return json.NewDecoder(strings.NewReader(device.VendorData)).Decode(&identity) == nil && identity.DeviceName == name
	}
	return false
}
