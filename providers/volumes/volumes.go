// Package volumes creates, attaches, grows and deletes a cloud's volumes. Get a
// [Manager] from providers.Cloud.Volumes.
//
// Every operation is idempotent, and returns when its result shows in the
// cloud. After an error, call it again with the same arguments.
package volumes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/cloudkeel/cloudkeel/internal/locks"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Errors that the core adds to those of package driver.
var (
	// ErrMalformedID says that no volume or node can have the ID.
	ErrMalformedID = errors.New("malformed ID")
	// ErrConflict says that the volume or attachment exists and is not as requested.
	ErrConflict = errors.New("exists with other settings")
	// ErrInUse says that a node holds the volume. The error's text names it.
	ErrInUse = errors.New("the volume is in use")
	// ErrOutOfRange says that no size within the request's range can be had.
	ErrOutOfRange = errors.New("size out of range")
)

// Manager runs one kind of volume. It is safe for concurrent use. Only one
// Manager at a time may work on the same volumes or nodes.
type Manager struct {
	driver driver.VolumeDriver
	kind   driver.VolumeKind
	env    Env

	locks    locks.Set
	requests requests
	slots    slots
	// attachingSince holds a time for each volume and node. unclaimed holds the
	// names of volumes that Create has asked for and not yet returned.
	attachingSince, unclaimed sync.Map
}

// Env is what a Manager needs from its Cloud.
type Env struct {
	Clock clock.Clock
	// Timeout is the deadline of one operation.
	Timeout time.Duration
	// Write runs a call that changes the cloud, or refuses to.
	Write func(context.Context, func(context.Context) error) error
}

// New returns a Manager for d. Package providers calls it.
func New(d driver.VolumeDriver, env Env) *Manager {
	return &Manager{driver: d, kind: d.Kind(), env: env}
}

// Kind describes the volumes.
func (m *Manager) Kind() driver.VolumeKind { return m.kind }

// Driver returns the driver. Calls made on it bypass the core.
func (m *Manager) Driver() driver.VolumeDriver { return m.driver }

// CanAttach is false for network shares.
func (m *Manager) CanAttach() bool {
	_, ok := m.driver.(driver.Attacher)
	return ok
}

// CanExpand reports whether volumes can grow.
func (m *Manager) CanExpand() bool {
	_, ok := m.driver.(driver.Expander)
	return ok
}

// Connect gives Kubernetes to a driver that keeps or reads Secrets. Call it
// once, first. What it starts ends with ctx.
func (m *Manager) Connect(ctx context.Context, client kubernetes.Interface) {
	if initializer, ok := m.driver.(driver.Initializer); ok {
		initializer.Initialize(ctx, driver.Cluster{Client: client})
	}
}

// Get reads one volume. If there is none the error is driver.ErrVolumeNotFound.
func (m *Manager) Get(ctx context.Context, id string) (driver.Volume, error) {
	id, err := m.parseID(id)
	if err != nil {
		return driver.Volume{}, err
	}
	volume, err := m.driver.Volume(ctx, id)
	if err != nil {
		return driver.Volume{}, fmt.Errorf("reading volume %s: %w", id, err)
	}
	return volume, nil
}

// List returns the volumes by ID, with their attachments, from bulk reads.
func (m *Manager) List(ctx context.Context) ([]driver.Volume, error) {
	volumes, err := m.driver.ListVolumes(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing volumes: %w", err)
	}
	slices.SortFunc(volumes, func(a, b driver.Volume) int { return strings.Compare(a.ID, b.ID) })
	return volumes, nil
}

// Delete deletes a volume that no node holds. It succeeds if the volume is gone.
func (m *Manager) Delete(ctx context.Context, id string) error {
	err := m.converge(ctx, "deleting", id, "", func(ctx context.Context, volume driver.Volume) error {
		switch {
		case slices.ContainsFunc(volume.Attachments, func(a driver.Attachment) bool { return a.State != driver.Detaching }):
			return heldBy(volume.Attachments)
		case len(volume.Attachments) > 0 || volume.State == driver.VolumeChanging || volume.State == driver.VolumeDeleting:
			return stillChanging(volume)
		}
		return m.send(ctx, volume.ID, request{
			what: "deletion", shows: func(v driver.Volume) bool { return v.State == driver.VolumeDeleting },
		}, func(ctx context.Context) error { return m.driver.DeleteVolume(ctx, volume) })
	})
	if errors.Is(err, driver.ErrVolumeNotFound) {
		return nil
	}
	return err
}

// Expand grows a volume to a size in the range, and returns the size. It never
// shrinks one. The file system on it is the node's to grow.
func (m *Manager) Expand(ctx context.Context, id string, want Range) (size int64, err error) {
	expander, ok := m.driver.(driver.Expander)
	if !ok {
		return 0, fmt.Errorf("%w: volumes of %s cannot grow", errors.ErrUnsupported, m.kind.Name)
	}
	if want.Least <= 0 {
		return 0, fmt.Errorf("%w: a volume needs a size to grow to", driver.ErrInvalid)
	}
	if size, err = want.choose(m.kind); err != nil {
		return 0, err
	}
	err = m.converge(ctx, "growing", id, "", func(ctx context.Context, volume driver.Volume) error {
		if err := usable(volume); err != nil {
			return err
		}
		if volume.Size >= size {
			size = volume.Size
			return want.admit(size)
		}
		return m.send(ctx, volume.ID, request{
			what: "expansion", shows: func(v driver.Volume) bool { return v.Size >= size || v.State == driver.VolumeFailed },
		}, func(ctx context.Context) error { return expander.ExpandVolume(ctx, volume, size) })
	})
	if err != nil {
		return 0, err
	}
	return size, nil
}

func (m *Manager) parseID(id string) (string, error) {
	canonical, err := m.driver.ParseVolumeID(id)
	switch {
	case errors.Is(err, driver.ErrUnmanaged):
		return "", fmt.Errorf("volume %q: %w", id, err)
	case err != nil:
		return "", fmt.Errorf("%w: volume %q: %w", ErrMalformedID, id, err)
	}
	return canonical, nil
}

// usable returns nil if the volume can take a request now.
func usable(volume driver.Volume) error {
	switch volume.State {
	case driver.VolumeReady:
		return nil
	case driver.VolumeChanging:
		return stillChanging(volume)
	}
	return fmt.Errorf("its state in the cloud is %q", volume.State)
}

func stillChanging(volume driver.Volume) error {
	for _, a := range volume.Attachments {
		if a.State != driver.Attached {
			return fmt.Errorf("%w: it is still %s on node %s", driver.ErrBusy, a.State, a.NodeID)
		}
	}
	return fmt.Errorf("%w: it is still %s", driver.ErrBusy, volume.State)
}

func heldBy(attachments []driver.Attachment) error {
	var holders []string
	for _, a := range attachments {
		holders = append(holders, a.NodeID)
	}
	return fmt.Errorf("%w: it is attached to node %s", ErrInUse, strings.Join(holders, " and "))
}
