package driver

import (
	"context"
	"errors"
	"time"
)

// Sentinels of volume operations.
var (
	// ErrVolumeNotFound says that the cloud answered and the volume is not
	// there. Deletions and detaches then succeed.
	ErrVolumeNotFound = errors.New("volume not found")

	// ErrInvalid says that the request cannot succeed as it stands. Nothing was
	// changed.
	ErrInvalid = errors.New("invalid request")

	// ErrExhausted says that a quota, a zone or a node has no room. Nothing was
	// changed.
	ErrExhausted = errors.New("no room")

	// ErrSlotTaken says that the cloud refused AttachRequest.Slot. The core
	// tries another.
	ErrSlotTaken = errors.New("the slot is taken")
)

// Sizes are in bytes.
const (
	MiB int64 = 1 << 20
	GiB int64 = 1 << 30
)

// VolumeProvider is a driver with volumes.
type VolumeProvider interface {
	// VolumeDrivers returns, without I/O, one for each kind, the default first.
	VolumeDrivers() []VolumeDriver
}

// VolumeKind is the fixed description of one CSI driver.
type VolumeKind struct {
	// Name is the CSI driver's, which PersistentVolumes store.
	Name string
	// ZoneKeys are the topology keys that hold a zone. A new volume gets the
	// first, and RegionKey if it has a region.
	ZoneKeys  []string
	RegionKey string
	// DeviceKey names Attachment.Device in the publish context.
	DeviceKey string

	// DefaultSize is for requests with no size. Sizes are multiples of SizeUnit.
	DefaultSize, SizeUnit int64

	// Slotted is set if the caller chooses where on a node a volume goes.
	Slotted bool
	// Serial is set if a node takes one attach or detach at a time.
	Serial bool
	// StuckAfter, if set, is how long an attach may take before the core
	// detaches the volume and starts again.
	StuckAfter time.Duration
	// SharedReads is set if volumes can be attached read-only, and then to many
	// nodes. SharedWrites is set if a volume can be made Shareable.
	SharedReads, SharedWrites bool

	// RefusedSecrets are keys of CSI secrets by which upstream's driver would
	// turn to another account, each with the reason. A request that sets one
	// fails, since its volume would look deleted here.
	RefusedSecrets map[string]string
}

// VolumeDriver makes and deletes one kind of volume. It is an [Attacher] unless
// the volumes are network shares, and may be an [Expander] and an [Initializer].
//
// A write may return as soon as the cloud has accepted it: the core reads the
// volume until the result shows. After an error other than ErrRejected, ErrBusy
// and those above, the core assumes that the write may yet take effect.
type VolumeDriver interface {
	Kind() VolumeKind
	// ParseVolumeID returns the canonical form of a volume handle, without I/O.
	// A well-formed handle that these credentials cannot reach, as in another
	// region, is ErrUnmanaged. Other methods get canonical handles.
	ParseVolumeID(id string) (string, error)
	// Volume reads one volume, never from a cache. It returns ErrVolumeNotFound
	// only if the cloud answered that there is none.
	Volume(ctx context.Context, id string) (Volume, error)
	// ListVolumes returns every volume that a PersistentVolume may name, with
	// its attachments to instances in any state, for the price of pages. If any
	// page fails it returns an error.
	ListVolumes(ctx context.Context) ([]Volume, error)
	// PlanVolume only reads. A parameter that it does not implement is ErrInvalid.
	PlanVolume(ctx context.Context, req VolumeRequest) (VolumePlan, error)
	// DeleteVolume deletes a volume that was just read and has no attachments.
	DeleteVolume(ctx context.Context, volume Volume) error
}

// VolumeState is a volume's place in its life.
type VolumeState string

// The states.
const (
	// VolumeReady volumes take requests, attached or not.
	VolumeReady VolumeState = "ready"
	// VolumeChanging volumes are waited for.
	VolumeChanging VolumeState = "changing"
	VolumeDeleting VolumeState = "deleting"
	// VolumeFailed volumes can only be detached and deleted.
	VolumeFailed VolumeState = "failed"
)

// Volume is a disk or a network share.
type Volume struct {
	// ID is the handle that a new PersistentVolume gets.
	ID    string
	Size  int64
	State VolumeState
	// Zones are where it can be attached. None means anywhere.
	Zones  []string
	Region string
	// Shareable volumes can be written by several nodes at once.
	Shareable   bool
	Attachments []Attachment
}

// VolumeRequest describes a volume to create.
type VolumeRequest struct {
	// Name identifies the request. It can have 128 characters of any kind.
	Name string
	// Size is the least that will do, in whole SizeUnits.
	Size int64
	// Zones are those allowed, best first. None leaves the choice to the driver.
	Zones []string
	// Shareable is set if several nodes will write to the volume.
	Shareable bool
	// Parameters are the StorageClass's, less those that the core reads: zone,
	// zones, fsType and csi.storage.k8s.io/*.
	Parameters map[string]string
	Claim      Claim
}

// Claim says what a volume is for. Any field may be empty.
type Claim struct {
	Namespace, Name, PersistentVolume string
}

// VolumePlan says how a request can be met.
type VolumePlan struct {
	// Size is what Create would make: the request's, or the cloud's minimum.
	Size int64
	// Attributes are stored with the PersistentVolume, and come back in
	// AttachRequest and VolumeRef.
	Attributes map[string]string

	// Existing is the volume that has the request's name, or nil. The core
	// checks its size, and that it is in one of Zones if there are any.
	// Conflict says how else it differs from the request.
	Existing *Volume
	Zones    []string
	Conflict string
	// Reach, if set, stands in place of the result's zones and region, for a
	// cloud whose volumes do not tell which nodes can use them.
	Reach *Reach

	// Create makes the volume and returns its handle. No layer may repeat the
	// call to the cloud unless the cloud can tell that it is a repeat.
	Create func(context.Context) (id string, err error)
	// Finish, if set, runs when the volume is ready, whether new or existing.
	Finish func(context.Context, Volume) error
}

// Reach says where a volume can be attached. No zones means anywhere.
type Reach struct {
	Zones  []string
	Region string
}

// Expander is a VolumeDriver whose volumes can grow.
type Expander interface {
	// ExpandVolume gets a volume that was just read and is smaller than size.
	ExpandVolume(ctx context.Context, volume Volume, size int64) error
}
