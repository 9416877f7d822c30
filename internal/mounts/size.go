package mounts

import (
	"context"
	"fmt"

	"golang.org/x/sys/unix"
	"k8s.io/mount-utils"

	"github.com/cloudkeel/cloudkeel/internal/blockdev"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Usage is how full a volume is. A raw one has only Bytes.Total.
type Usage struct{ Bytes, Inodes Amount }

// Amount counts bytes or inodes. What is reserved is neither used nor available.
type Amount struct{ Total, Used, Available int64 }

// Usage measures the volume that is staged or published at path.
func (n *Node) Usage(path string) (Usage, error) {
	point, err := n.volumeAt(path)
	if err != nil {
		return Usage{}, err
	}
	if deviceNumber(path) != "" {
		device, err := n.diskBehind(point)
		return Usage{Bytes: Amount{Total: device.Size}}, err
	}
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return Usage{}, fmt.Errorf("measuring %s: %w", path, err)
	}
	bytes := func(blocks uint64) int64 { return int64(blocks * uint64(stat.Bsize)) }
	return Usage{
		Bytes:  Amount{Total: bytes(stat.Blocks), Used: bytes(stat.Blocks - stat.Bfree), Available: bytes(stat.Bavail)},
		Inodes: Amount{Total: int64(stat.Files), Used: int64(stat.Files - stat.Ffree), Available: int64(stat.Ffree)},
	}, nil
}

// Grow waits for the disk at path to have the size, and has its file system
// fill it. It returns the disk's size.
func (n *Node) Grow(ctx context.Context, id, path string, size int64) (int64, error) {
	device := blockdev.Device{Size: size}
	err := n.exclusively(ctx, id, func() error {
		point, err := n.volumeAt(path)
		raw := deviceNumber(path) != ""
		if err != nil || !raw && !onDisk(point) {
			return err
		}
		err = n.await(ctx, func() error {
			if device, err = n.diskBehind(point); err != nil || device.Size >= size {
				return err
			}
			n.Kernel.Remeasure(device)
			return fmt.Errorf("%w: %s has %d bytes of %d so far", driver.ErrBusy, device.File, device.Size, size)
		})
		if err == nil && !raw {
			_, err = mount.NewResizeFs(n.Exec).Resize(device.File, path)
		}
		return err
	})
	return device.Size, err
}

func (n *Node) volumeAt(path string) (*mount.MountPoint, error) {
	point, err := n.mountAt(path)
	if err == nil && point == nil {
		err = fmt.Errorf("%w: nothing is mounted at %s", driver.ErrVolumeNotFound, path)
	}
	return point, err
}

func (n *Node) diskBehind(point *mount.MountPoint) (blockdev.Device, error) {
	devices, err := n.Kernel.Devices()
	number := deviceNumber(point.Path)
	device, found := slicesx.First(devices, func(d blockdev.Device) bool { return d.File == point.Device || number != "" && d.Number == number })
	if err == nil && !found {
		err = fmt.Errorf("%w: %s is not on a whole disk of this node", ErrUnsafe, point.Path)
	}
	return device, err
}

// deviceNumber is empty unless path is a block device.
func deviceNumber(path string) string {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFBLK {
		return ""
	}
	number := uint64(stat.Rdev) //nolint:unconvert // narrower on some systems
	return fmt.Sprint(unix.Major(number), ":", unix.Minor(number))
}
