package gce

import (
	"cmp"
	"context"

	"google.golang.org/api/compute/v1"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	readOnlyMode  = "READ_ONLY"
	readWriteMode = "READ_WRITE"
)

// attachedTo returns all of a VM's disks from one read.
func (d disks) attachedTo(ctx context.Context, nodeID string) ([]*compute.AttachedDisk, error) {
	at, name, _ := splitPath(nodeID, "instances")
	vm, err := find(ctx, d.cloud.api.Instances.Get(at.project, at.location, name).Fields("disks(source,deviceName,mode,boot)"))
	if err != nil || vm == nil {
		return nil, cmp.Or(err, driver.ErrNotFound)
	}
	return vm.Disks, nil
}

func (d disks) VolumeNode(ctx context.Context, id string) (driver.VolumeNode, error) {
	at, _, _ := splitPath(id, "instances")
	_, err := d.attachedTo(ctx, id)
	return driver.VolumeNode{ID: id, Zone: at.location}, err
}

// Attach never forces: the VM that loses a regional disk may still be writing.
func (d disks) Attach(ctx context.Context, req driver.AttachRequest) error {
	ref, err := parseHandle(req.Volume.ID)
	if err != nil {
		return err
	}
	attached := &compute.AttachedDisk{Source: req.Volume.ID, DeviceName: ref.deviceName(), Type: "PERSISTENT", Mode: readWriteMode}
	if req.ReadOnly {
		attached.Mode = readOnlyMode
	}
	at, name, _ := splitPath(req.Node.ID, "instances")
	return diskError(write(ctx, d.cloud, d.cloud.api.Instances.AttachDisk(at.project, at.location, name, attached)), driver.ErrBusy)
}

func (d disks) Detach(ctx context.Context, _ driver.Volume, attachment driver.Attachment) error {
	at, name, _ := splitPath(attachment.NodeID, "instances")
	return diskError(write(ctx, d.cloud, d.cloud.api.Instances.DetachDisk(at.project, at.location, name, attachment.Device)), driver.ErrBusy)
}
