package mounts

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/mount-utils"

	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

// Publish shows a pod the volume at target: what is mounted at staging, or the
// device itself if the volume is raw.
func (n *Node) Publish(ctx context.Context, v Volume, staging, target string) error {
	return n.exclusively(ctx, v.ID, func() error {
		source, err := n.sourceOf(ctx, v, staging)
		if err != nil {
			return err
		}
		point, err := n.mountAt(target)
		switch {
		case err != nil:
			return err
		case point == nil:
		case v.ReadOnly && !slices.Contains(point.Opts, "ro") || !n.shows(target, source, v.raw()):
			return fmt.Errorf("%w: %s is mounted in another way", volumes.ErrConflict, target)
		default:
			return nil
		}
		if err := makeMountPoint(target, v.raw()); err != nil {
			return err
		}
		return n.Mounter.Mount(source, target, "", withReadOnly([]string{"bind"}, v.ReadOnly))
	})
}

// sourceOf refuses a bare staging directory, which would take the pod's data
// onto the node's own disk.
func (n *Node) sourceOf(ctx context.Context, v Volume, staging string) (string, error) {
	if v.raw() {
		found, err := n.find(ctx, v)
		if err == nil && found.Disk == nil {
			err = fmt.Errorf("%w: a share has no block device", driver.ErrInvalid)
		}
		return found.file, err
	}
	point, err := n.mountAt(staging)
	switch {
	case err != nil:
		return "", err
	case point == nil:
		return "", fmt.Errorf("%w: it is not staged at %s", ErrUnsafe, staging)
	case !onDisk(point):
		return staging, nil
	}
	found, err := n.find(ctx, v)
	if err == nil && found.file != point.Device {
		err = fmt.Errorf("%w: it is %s, and %s is staged at %s", ErrUnsafe, found.file, point.Device, staging)
	}
	return staging, err
}

// shows reports whether target is a bind mount of source.
func (n *Node) shows(target, source string, raw bool) bool {
	if raw {
		number := deviceNumber(target)
		return number != "" && number == deviceNumber(source)
	}
	published, _ := n.mountAt(target)
	staged, _ := n.mountAt(source)
	return published != nil && staged != nil && published.Device == staged.Device
}

func makeMountPoint(path string, asFile bool) error {
	if !asFile {
		return os.MkdirAll(path, directoryMode)
	}
	if err := os.MkdirAll(filepath.Dir(path), directoryMode); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE, 0o640)
	if err != nil {
		return err
	}
	return file.Close()
}

// Unpublish undoes Publish.
func (n *Node) Unpublish(ctx context.Context, id, target string) error {
	return n.exclusively(ctx, id, func() error { return mount.CleanupMountPoint(target, n.Mounter, true) })
}
