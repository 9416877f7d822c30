package driver

import "context"

// VolumeHost is the part of a VolumeDriver that runs on every node. It uses no
// cloud credentials where the instance's metadata suffices. It may be an
// [Initializer].
type VolumeHost interface {
	Kind() VolumeKind
	// LocalNode describes this instance, whose Node has the given name.
	LocalNode(ctx context.Context, nodeName string) (LocalNode, error)
	// Locate says how to reach a volume from here. The core asks afresh for
	// each attempt.
	Locate(ctx context.Context, ref VolumeRef) (Source, error)
}

// LocalNode is what the kubelet is told about its instance.
type LocalNode struct {
	ID string
	// Topology becomes labels of the Node.
	Topology map[string]string
	// MostVolumes is 0 if there is no limit.
	MostVolumes int
}

// VolumeRef is what a node is told about a volume.
type VolumeRef struct {
	// ID is as the PersistentVolume spells it.
	ID string
	// Device is Attachment.Device.
	Device     string
	Attributes map[string]string
	// Secrets are the PersistentVolume's node-stage secrets.
	Secrets map[string]string
	// FSType is empty for raw block access.
	FSType       string
	MountOptions []string
}

// Source is either a Disk or a Share.
type Source struct {
	Disk  *Disk
	Share *Share
}

// Disk tells a volume's device from all others.
type Disk struct {
	// Matches reports whether the device is this volume. The core formats and
	// mounts a device only if it is the one that matches.
	Matches func(BlockDevice) bool
	// FormatOptions are added to the arguments of mkfs.
	FormatOptions []string
}

// Share is a network file system to mount.
type Share struct {
	FSType, Source string
	// Options stand in place of VolumeRef.MountOptions. SecretOptions are added
	// to them, and never logged.
	Options, SecretOptions []string
}

// BlockDevice is a whole disk as the kernel sees it. It holds nothing from
// udev, whose links can be absent or stale.
type BlockDevice struct {
	// Name is the kernel's, such as "nvme1n1".
	Name string
	// Serials are the identifiers that the device reports, trimmed: the virtio
	// or NVMe serial, and SCSI's unit serial and designators. Binary ones, such
	// as a WWN, are in lower-case hex.
	Serials       []string
	Vendor, Model string
	// Path is its place under /sys/devices, which names its buses and controller.
	Path string
	// Unit is the SCSI LUN or the NVMe namespace ID.
	Unit int
	// VendorData is the vendor-specific part of an NVMe namespace's
	// identification, without padding.
	VendorData string
}
