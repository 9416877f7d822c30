package mounts

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"k8s.io/mount-utils"

	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

const directoryMode = 0o750

// fileSystems is a closed list, since the name becomes part of a command.
var fileSystems = []string{"ext4", "ext3", "ext2", "xfs", "btrfs"}

// Stage mounts a volume at path, formatting it first if it is blank. A raw
// volume needs no staging.
func (n *Node) Stage(ctx context.Context, v Volume, path string) error {
	if v.raw() {
		return nil
	}
	return n.exclusively(ctx, v.ID, func() error {
		found, err := n.find(ctx, v)
		if err != nil {
			return err
		}
		if staged, err := n.staged(found, path); err != nil || staged {
			return err
		}
		if err := os.MkdirAll(path, directoryMode); err != nil {
			return err
		}
		if share := found.Share; share != nil {
			return n.Mounter.MountSensitive(share.Source, path, share.FSType, withReadOnly(share.Options, v.ReadOnly), share.SecretOptions)
		}
		return n.formatAndMount(v, found, path)
	})
}

// staged clears away the mount of a device or a share that has gone.
func (n *Node) staged(found place, path string) (bool, error) {
	point, err := n.mountAt(path)
	if err != nil || point == nil {
		return false, err
	}
	_, pathErr := os.Stat(path)
	_, deviceErr := os.Stat(point.Device)
	switch {
	case mount.IsCorruptedMnt(pathErr) || onDisk(point) && errors.Is(deviceErr, fs.ErrNotExist):
		return false, n.Mounter.Unmount(path)
	case found.Disk != nil && point.Device != found.file || found.Share != nil && onDisk(point):
		return false, fmt.Errorf("%w: %s is mounted at %s", volumes.ErrConflict, point.Device, path)
	}
	return true, nil
}

func (n *Node) formatAndMount(v Volume, found place, path string) error {
	if !slices.Contains(fileSystems, v.FSType) {
		return fmt.Errorf("%w: the file system %q is not one of %s", driver.ErrInvalid, v.FSType, strings.Join(fileSystems, ", "))
	}
	formatter := mount.NewSafeFormatAndMount(n.Mounter, n.Exec)
	existing, err := formatter.GetDiskFormat(found.file)
	if err != nil {
		return fmt.Errorf("finding what %s holds: %w", found.file, err)
	}
	fsType := v.FSType
	switch {
	case existing == "" || existing == fsType:
	case v.AnyFSType && slices.Contains(fileSystems, existing), fsType == "ext4" && strings.HasPrefix(existing, "ext"):
		fsType = existing
	default:
		return fmt.Errorf("%w: %s holds %s, not %s", ErrUnsafe, found.file, existing, fsType)
	}
	options := withReadOnly(v.MountOptions, v.ReadOnly || found.readOnly)
	if fsType == "xfs" {
		options = append(options, "nouuid") // a copy of a volume has the same one
	}
	return formatter.FormatAndMountSensitiveWithFormatOptions(found.file, path, fsType, options, nil, found.Disk.FormatOptions)
}

func withReadOnly(options []string, readOnly bool) []string {
	if options = slices.Clone(options); readOnly {
		return append(options, "ro")
	}
	return options
}

// Unstage succeeds only once nothing holds the device, as a detach comes next.
func (n *Node) Unstage(ctx context.Context, id, path string) error {
	return n.exclusively(ctx, id, func() error {
		point, err := n.mountAt(path)
		if err != nil {
			return err
		}
		if point != nil {
			if onDisk(point) {
				n.unmounted.Store(path, point.Device)
			}
			if err := n.Mounter.Unmount(path); err != nil {
				return err
			}
		}
		return n.await(ctx, func() error {
			if file, found := n.unmounted.Load(path); found && n.Kernel.Held(file.(string)) {
				return fmt.Errorf("%w: %s is still mounted or open elsewhere", driver.ErrBusy, file)
			}
			n.unmounted.Delete(path)
			return nil
		})
	})
}
