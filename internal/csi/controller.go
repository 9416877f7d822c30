package csi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

type controller struct {
	spec.UnimplementedControllerServer
	volumes *volumes.Manager
	// listing is what the later pages of ListVolumes come from.
	listing atomic.Pointer[[]driver.Volume]
}

func (c *controller) ControllerGetCapabilities(context.Context, *spec.ControllerGetCapabilitiesRequest) (*spec.ControllerGetCapabilitiesResponse, error) {
	var reply spec.ControllerGetCapabilitiesResponse
	add := func(rpc spec.ControllerServiceCapability_RPC_Type, can bool) {
		if can {
			reply.Capabilities = append(reply.Capabilities, &spec.ControllerServiceCapability{
				Type: &spec.ControllerServiceCapability_Rpc{Rpc: &spec.ControllerServiceCapability_RPC{Type: rpc}},
			})
		}
	}
	add(spec.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME, true)
	add(spec.ControllerServiceCapability_RPC_LIST_VOLUMES, true)
	add(spec.ControllerServiceCapability_RPC_EXPAND_VOLUME, c.volumes.CanExpand())
	add(spec.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME, c.volumes.CanAttach())
	add(spec.ControllerServiceCapability_RPC_LIST_VOLUMES_PUBLISHED_NODES, c.volumes.CanAttach())
	add(spec.ControllerServiceCapability_RPC_PUBLISH_READONLY, c.volumes.CanAttach() && c.volumes.Kind().SharedReads)
	return &reply, nil
}

func (c *controller) CreateVolume(ctx context.Context, req *spec.CreateVolumeRequest) (*spec.CreateVolumeResponse, error) {
	shareable, err := sharing(c.volumes, req.GetVolumeCapabilities()...)
	switch {
	case err != nil:
		return nil, err
	case req.GetVolumeContentSource() != nil:
		return nil, fmt.Errorf("%w: snapshots and clones are not supported", driver.ErrInvalid)
	case len(req.GetMutableParameters()) > 0:
		return nil, fmt.Errorf("%w: a VolumeAttributesClass is not supported", driver.ErrInvalid)
	}
	created, err := c.volumes.Create(ctx, volumes.Request{
		Name: req.GetName(), Size: sizeRange(req.GetCapacityRange()), Zones: allowedZones(c.volumes.Kind(), req),
		Shareable: shareable, Parameters: req.GetParameters(),
	})
	if err != nil {
		return nil, err
	}
	volume := describe(c.volumes.Kind(), created.Volume)
	volume.VolumeContext = created.Attributes
	return &spec.CreateVolumeResponse{Volume: volume}, nil
}

func sizeRange(r *spec.CapacityRange) volumes.Range {
	return volumes.Range{Least: r.GetRequiredBytes(), Most: r.GetLimitBytes()}
}

func (c *controller) DeleteVolume(ctx context.Context, req *spec.DeleteVolumeRequest) (*spec.DeleteVolumeResponse, error) {
	if err := needs("volume ID", req.GetVolumeId() != ""); err != nil {
		return nil, err
	}
	err := c.volumes.Delete(ctx, req.GetVolumeId())
	if errors.Is(err, volumes.ErrMalformedID) { // CSI wants success
		klog.FromContext(ctx).Error(err, "Nothing was deleted")
		err = nil
	}
	return &spec.DeleteVolumeResponse{}, err
}

func (c *controller) ControllerPublishVolume(ctx context.Context, req *spec.ControllerPublishVolumeRequest) (*spec.ControllerPublishVolumeResponse, error) {
	_, err := sharing(c.volumes, req.GetVolumeCapability())
	if err := cmp.Or(needs("volume ID", req.GetVolumeId() != ""), needs("node ID", req.GetNodeId() != ""), err); err != nil {
		return nil, err
	}
	a, _ := parseAccess(req.GetVolumeCapability())
	attachment, err := c.volumes.Attach(ctx, req.GetVolumeId(), req.GetNodeId(), volumes.Use{
		ReadOnly: req.GetReadonly() || a.readOnly, Shared: a.manyNodes, Attributes: req.GetVolumeContext(),
	})
	var reply spec.ControllerPublishVolumeResponse
	if key := c.volumes.Kind().DeviceKey; key != "" {
		reply.PublishContext = map[string]string{key: attachment.Device}
	}
	return &reply, err
}

func (c *controller) ControllerUnpublishVolume(ctx context.Context, req *spec.ControllerUnpublishVolumeRequest) (*spec.ControllerUnpublishVolumeResponse, error) {
	if err := needs("volume ID", req.GetVolumeId() != ""); err != nil {
		return nil, err
	}
	holders := []driver.Attachment{{NodeID: req.GetNodeId()}}
	if req.GetNodeId() == "" { // all nodes
		volume, err := c.volumes.Get(ctx, req.GetVolumeId())
		if err != nil && !errors.Is(err, driver.ErrVolumeNotFound) {
			return nil, err
		}
		holders = volume.Attachments
	}
	for _, holder := range holders {
		if err := c.volumes.Detach(ctx, req.GetVolumeId(), holder.NodeID); err != nil {
			return nil, err
		}
	}
	return &spec.ControllerUnpublishVolumeResponse{}, nil
}

func (c *controller) ValidateVolumeCapabilities(ctx context.Context, req *spec.ValidateVolumeCapabilitiesRequest) (*spec.ValidateVolumeCapabilitiesResponse, error) {
	capabilities := req.GetVolumeCapabilities()
	if err := cmp.Or(needs("volume ID", req.GetVolumeId() != ""), needs("volume capability", len(capabilities) > 0)); err != nil {
		return nil, err
	}
	volume, err := c.volumes.Get(ctx, req.GetVolumeId())
	if err != nil {
		return nil, err
	}
	var reply spec.ValidateVolumeCapabilitiesResponse
	switch shareable, objection := sharing(c.volumes, capabilities...); {
	case objection != nil:
		reply.Message = objection.Error()
	case shareable && !volume.Shareable:
		reply.Message = "the volume was not made to be shared"
	default:
		reply.Confirmed = &spec.ValidateVolumeCapabilitiesResponse_Confirmed{VolumeCapabilities: capabilities}
	}
	return &reply, nil
}

func (c *controller) ControllerExpandVolume(ctx context.Context, req *spec.ControllerExpandVolumeRequest) (*spec.ControllerExpandVolumeResponse, error) {
	if err := needs("volume ID", req.GetVolumeId() != ""); err != nil {
		return nil, err
	}
	size, err := c.volumes.Expand(ctx, req.GetVolumeId(), sizeRange(req.GetCapacityRange()))
	return &spec.ControllerExpandVolumeResponse{CapacityBytes: size, NodeExpansionRequired: c.volumes.CanAttach()}, err
}
