// Package mounts makes a cloud's volumes usable on a node. It formats and mounts
// a device only if it is the one that the volume's driver recognises.
package mounts

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"k8s.io/mount-utils"
	"k8s.io/utils/clock"
	"k8s.io/utils/exec"

	"github.com/cloudkeel/cloudkeel/internal/blockdev"
	"github.com/cloudkeel/cloudkeel/internal/locks"
	"github.com/cloudkeel/cloudkeel/internal/wait"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// deviceTimeout is how long the kernel may take to catch up with the cloud.
const (
	deviceTimeout = 30 * time.Second
	devicePoll    = 500 * time.Millisecond
)

// ErrUnsafe says that the node is not in a state in which the request can be
// met without risk to data.
var ErrUnsafe = errors.New("refused")

// Kernel is what [blockdev.Sysfs] does.
type Kernel interface {
	Devices() ([]blockdev.Device, error)
	Rescan()
	Remeasure(blockdev.Device)
	Held(file string) bool
}

// Node is one machine. It is safe for concurrent use.
type Node struct {
	Host    driver.VolumeHost
	Kernel  Kernel
	Mounter mount.Interface
	Exec    exec.Interface
	Clock   clock.Clock

	locks locks.Set
	// unmounted holds, by staging path, the devices not yet seen to be free.
	unmounted sync.Map
}

// Local returns the machine that this process runs on.
func Local(host driver.VolumeHost) *Node {
	return &Node{Host: host, Kernel: blockdev.Local, Mounter: mount.NewWithoutSystemd(""), Exec: exec.New(), Clock: clock.RealClock{}}
}

// Volume is a volume and how it is to be used.
type Volume struct {
	driver.VolumeRef
	// AnyFSType lets a device keep a file system other than FSType.
	AnyFSType bool
	ReadOnly  bool
}

func (v Volume) raw() bool { return v.FSType == "" }

// exclusively runs one operation at a time for each volume.
func (n *Node) exclusively(ctx context.Context, id string, operation func() error) error {
	unlock, err := n.locks.Lock(ctx, locks.Exclusive, id)
	if err != nil {
		return fmt.Errorf("waiting for an earlier operation on volume %s: %w", id, err)
	}
	defer unlock()
	if err := operation(); err != nil {
		return fmt.Errorf("volume %s: %w", id, err)
	}
	return nil
}

// await calls try until it stops saying driver.ErrBusy or time is up.
func (n *Node) await(ctx context.Context, try func() error) error {
	deadline := n.Clock.Now().Add(deviceTimeout)
	for {
		err := try()
		if !errors.Is(err, driver.ErrBusy) || !n.Clock.Now().Before(deadline) {
			return err
		}
		if ended := wait.For(ctx, n.Clock, devicePoll); ended != nil {
			return fmt.Errorf("%w: %w", ended, err)
		}
	}
}

// mountAt returns the topmost mount at path, or nil.
func (n *Node) mountAt(path string) (*mount.MountPoint, error) {
	// Only the parent is resolved, since a dead share hangs whoever touches it.
	if parent, err := filepath.EvalSymlinks(filepath.Dir(filepath.Clean(path))); err == nil {
		path = filepath.Join(parent, filepath.Base(path))
	}
	all, err := n.Mounter.List()
	if err != nil {
		return nil, fmt.Errorf("listing mounts: %w", err)
	}
	for _, point := range slices.Backward(all) {
		if point.Path == path {
			return &point, nil
		}
	}
	return nil, nil
}

// onDisk tells a device's mount from a share's: "//host/name", "host:/name".
func onDisk(point *mount.MountPoint) bool {
	return filepath.IsAbs(point.Device) && filepath.Clean(point.Device) == point.Device
}
