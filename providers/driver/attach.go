package driver

import "context"

// Attacher is a VolumeDriver whose volumes are attached to instances. The core
// runs one operation at a time for each volume.
type Attacher interface {
	// ParseNodeID returns, without I/O, the spelling of a CSI node ID that
	// VolumeHost.LocalNode reports.
	ParseNodeID(id string) (string, error)
	// VolumeNode reads an instance in any state, never from a cache. It returns
	// ErrNotFound only if the cloud answered that it is gone or terminated.
	VolumeNode(ctx context.Context, id string) (VolumeNode, error)
	// Attach gets a ready volume that is not attached to the node.
	Attach(ctx context.Context, req AttachRequest) error
	// Detach ends one of the attachments of a volume that was just read.
	Detach(ctx context.Context, volume Volume, attachment Attachment) error
}

// VolumeNode is an instance as a place for volumes.
type VolumeNode struct {
	ID string
	// Zone, if set, must be among the zones of a volume that has any.
	Zone string
	// FreeSlots are the device names or units not in use, best first, if the
	// kind is Slotted.
	FreeSlots []string
}

// AttachRequest describes an attachment to make.
type AttachRequest struct {
	Volume Volume
	Node   VolumeNode
	// Slot is one of Node.FreeSlots that no other request has been given.
	Slot string
	// ReadOnly is set only if the kind has SharedReads.
	ReadOnly   bool
	Attributes map[string]string
}

// AttachmentState says how far an attachment has come.
type AttachmentState string

// The states.
const (
	Attaching AttachmentState = "attaching"
	Attached  AttachmentState = "attached"
	Detaching AttachmentState = "detaching"
)

// Attachment joins a volume to a node.
type Attachment struct {
	// NodeID is as ParseNodeID spells it.
	NodeID string
	State  AttachmentState
	// Device is what the node needs to find the disk, besides its handle. A
	// listing may leave it out.
	Device   string
	ReadOnly bool
}
