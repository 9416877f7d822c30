package cinder

import (
	"context"
	"net/http"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/volumeattach"

	"github.com/cloudkeel/cloudkeel/internal/nova"
	"github.com/cloudkeel/cloudkeel/internal/osapi"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// multiattachMicroversion is the first in which Nova attaches such a volume.
const multiattachMicroversion = "2.60"

// ParseNodeID implements driver.Attacher.
func (Service) ParseNodeID(id string) (string, error) { return nova.ParseID(id) }

// VolumeNode gives no zone: only Nova knows whether it attaches across zones.
func (s Service) VolumeNode(ctx context.Context, id string) (driver.VolumeNode, error) {
	_, err := nova.New(s.Compute).ByID(ctx, id)
	return driver.VolumeNode{ID: id}, err
}

// Attach leaves the device name to Nova, which picks one under a lock.
func (s Service) Attach(ctx context.Context, req driver.AttachRequest) error {
	client := s.Compute
	if req.Volume.Shareable {
		client = atMicroversion(client, multiattachMicroversion)
	}
	body, err := volumeattach.CreateOpts{VolumeID: req.Volume.ID}.ToVolumeAttachmentCreateMap()
	if err != nil {
		return err
	}
	opts := gophercloud.RequestOpts{OkCodes: []int{http.StatusOK, http.StatusAccepted}}
	_, err = client.Post(ctx, client.ServiceURL("servers", req.Node.ID, "os-volume_attachments"), body, nil, &opts) //nolint:bodyclose // the SDK closes it
	return osapi.Classify(err)
}

// Detach does not take 404 for success. If Nova has forgotten an attachment
// that Cinder still shows, the volume is not free.
func (s Service) Detach(ctx context.Context, volume driver.Volume, attachment driver.Attachment) error {
	return osapi.Classify(volumeattach.Delete(ctx, s.Compute, attachment.NodeID, volume.ID).Err)
}
