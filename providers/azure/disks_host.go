package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	// dataController is the SCSI controller of data disks on every machine. The
	// boot and temporary disks have the same low LUNs on others.
	dataController = "f8b3781b-1e82-4818-a1c3-63d806ec15bb"
	// remoteNVMe is the model of the controller of managed disks. Its first
	// namespace is the boot disk, and LUN 0 its second.
	remoteNVMe         = "MSFT NVMe Accelerator v1.0"
	firstDataNamespace = 2

	usualMostDisks = 16
)

// sizePattern takes a size such as Standard_E8-4ads_v5 apart: its family, cores,
// features and version.
var sizePattern = regexp.MustCompile(`^standard_([a-z]+)([1-9]\d{0,3})(?:-\d+)?([a-z]*).*?(?:_v(\d+))?(?:_promo)?$`)

// openHosts reads one key of the config, so a node needs none.
func openHosts(_ context.Context, file config.File, env driver.Env) ([]driver.VolumeHost, error) {
	var cfg struct{ InstanceMetadataEndpoint string }
	if _, err := decoderOf(file)(&cfg); err != nil {
		return nil, err
	}
	metadata := newMetadataService(cmp.Or(cfg.InstanceMetadataEndpoint, defaultMetadataEndpoint), env)
	return []driver.VolumeHost{diskHost{metadata}, &shareHost{metadata: metadata}}, nil
}

// diskHost finds disks on a machine. It needs no credentials.
type diskHost struct{ metadata metadataService }

func (diskHost) Kind() driver.VolumeKind { return diskKind }

// LocalNode takes the machine's word for its name. With another's, this node
// would be told that machine's LUNs.
func (h diskHost) LocalNode(ctx context.Context, _ string) (driver.LocalNode, error) {
	vm, err := h.metadata.compute(ctx)
	if err != nil {
		return driver.LocalNode{}, err
	}
	if vm.Name == "" {
		return driver.LocalNode{}, errors.New("the instance metadata service gave no name")
	}
	zone := zoneOf(vm.Location, vm.Zone, noZone)
	local := driver.LocalNode{ID: vm.nodeName(), Topology: map[string]string{diskZoneKey: zone}, MostVolumes: mostDisks(vm.VMSize)}
	if zone != noZone {
		local.Topology[v1.LabelTopologyZone] = zone
	}
	return local, nil
}

// mostDisks follows the rules of the common families, as the metadata service
// does not tell.
func mostDisks(size string) int {
	parts := sizePattern.FindStringSubmatch(strings.ToLower(size))
	if parts == nil {
		return usualMostDisks
	}
	family, features := parts[1], parts[3]
	cores, _ := strconv.Atoi(parts[2])
	version, _ := strconv.Atoi(parts[4])
	switch {
	case (family == "d" || family == "ds") && version <= 2 && cores <= 15: // numbered, and not by cores
		return min(4<<(cores-cmp.Or(cores/10*10, 1)), lunCount)
	case !slices.Contains([]string{"b", "d", "e", "f", "l"}, family) || family == "b" && version == 0:
		return min(2*cores, usualMostDisks)
	case version >= 6 && cores > 1 && !strings.Contains(features, "a"):
		return min(max(3<<(bits.Len(uint(cores))-1), 8), lunCount)
	}
	return min(2*cores, 32)
}

// Locate goes by LUN, since a disk shows the guest nothing of its ID. It waits
// while the metadata service says that the LUN is not this disk's.
func (h diskHost) Locate(ctx context.Context, ref driver.VolumeRef) (driver.Source, error) {
	lun, err := strconv.Atoi(ref.Device)
	if err != nil || lun < 0 || lun >= lunCount {
		return driver.Source{}, fmt.Errorf("%w: the publish context has the LUN %q", driver.ErrInvalid, ref.Device)
	}
	vm, err := h.metadata.compute(ctx)
	if err != nil {
		return driver.Source{}, err
	}
	for _, disk := range vm.StorageProfile.DataDisks {
		if id := disk.ManagedDisk.ID; id != "" && strings.EqualFold(id, ref.ID) != (disk.LUN == strconv.Itoa(lun)) {
			return driver.Source{}, fmt.Errorf("%w: it should be at LUN %d, and the metadata service shows %s at LUN %s", driver.ErrBusy, lun, id, disk.LUN)
		}
	}
	matches := func(device driver.BlockDevice) bool {
		if device.Model == remoteNVMe {
			return device.Unit == lun+firstDataNamespace
		}
		return device.Vendor == "Msft" && device.Model == "Virtual Disk" && strings.Contains(device.Path, "/"+dataController+"/") && device.Unit == lun
	}
	return driver.Source{Disk: &driver.Disk{Matches: matches}}, nil
}
