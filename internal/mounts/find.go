package mounts

import (
	"context"
	"fmt"
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/blockdev"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// place is where a volume is now.
type place struct {
	driver.Source
	// file is a Disk's device file.
	file     string
	readOnly bool
}

// find waits for the one device that is the volume. It remembers nothing, since
// device names are reused.
func (n *Node) find(ctx context.Context, v Volume) (found place, err error) {
	err = n.await(ctx, func() error {
		if found.Source, err = n.Host.Locate(ctx, v.VolumeRef); err != nil || found.Disk == nil {
			return err
		}
		device, err := n.onlyMatch(found.Disk)
		if err != nil {
			n.Kernel.Rescan()
			return err
		}
		found.file, found.readOnly = device.File, device.ReadOnly
		if number := v.Attributes["partition"]; number != "" && number != "0" {
			if found.file = device.Partitions[number]; found.file == "" {
				return fmt.Errorf("%w: %s has no partition %q", driver.ErrBusy, device.File, number)
			}
		}
		if err := blockdev.Readable(found.file); err != nil {
			return fmt.Errorf("%w: %w", driver.ErrBusy, err)
		}
		return nil
	})
	return found, err
}

func (n *Node) onlyMatch(disk *driver.Disk) (blockdev.Device, error) {
	devices, err := n.Kernel.Devices()
	if err != nil {
		return blockdev.Device{}, err
	}
	matches := slicesx.Where(devices, func(d blockdev.Device) bool { return disk.Matches(d.BlockDevice) })
	switch len(matches) {
	case 0:
		return blockdev.Device{}, fmt.Errorf("%w: it is none of this node's disks: %s", driver.ErrBusy, describe(devices))
	case 1:
		return matches[0], nil
	}
	return blockdev.Device{}, fmt.Errorf("%w: several disks claim to be it: %s", driver.ErrBusy, describe(matches))
}

func describe(devices []blockdev.Device) string {
	return strings.Join(slicesx.Map(devices, func(d blockdev.Device) string { return fmt.Sprintf("%s %q", d.Name, d.Serials) }), ", ")
}
