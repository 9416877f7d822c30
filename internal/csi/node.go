package csi

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	spec "github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/cloudkeel/cloudkeel/internal/mounts"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const defaultFSType = "ext4"

type node struct {
	spec.UnimplementedNodeServer
	Plugin
}

func (n node) NodeGetCapabilities(context.Context, *spec.NodeGetCapabilitiesRequest) (*spec.NodeGetCapabilitiesResponse, error) {
	rpcs := []spec.NodeServiceCapability_RPC_Type{spec.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME, spec.NodeServiceCapability_RPC_GET_VOLUME_STATS}
	if n.Volumes == nil || n.Volumes.CanExpand() {
		rpcs = append(rpcs, spec.NodeServiceCapability_RPC_EXPAND_VOLUME)
	}
	var reply spec.NodeGetCapabilitiesResponse
	for _, rpc := range rpcs {
		reply.Capabilities = append(reply.Capabilities, &spec.NodeServiceCapability{
			Type: &spec.NodeServiceCapability_Rpc{Rpc: &spec.NodeServiceCapability_RPC{Type: rpc}},
		})
	}
	return &reply, nil
}

func (n node) NodeGetInfo(ctx context.Context, _ *spec.NodeGetInfoRequest) (*spec.NodeGetInfoResponse, error) {
	local, err := n.Node.Host.LocalNode(ctx, n.NodeName)
	if err != nil {
		return nil, fmt.Errorf("identifying this node: %w", err)
	}
	reply := spec.NodeGetInfoResponse{NodeId: local.ID, MaxVolumesPerNode: int64(cmp.Or(n.MostVolumes, local.MostVolumes))}
	if len(local.Topology) > 0 {
		reply.AccessibleTopology = &spec.Topology{Segments: local.Topology}
	}
	return &reply, nil
}

// volumeRequest is a request to stage or to publish.
type volumeRequest interface {
	GetVolumeId() string
	GetStagingTargetPath() string
	GetVolumeCapability() *spec.VolumeCapability
	GetPublishContext() map[string]string
	GetVolumeContext() map[string]string
	GetSecrets() map[string]string
}

func (n node) parseVolume(req volumeRequest) (mounts.Volume, error) {
	a, err := parseAccess(req.GetVolumeCapability())
	mount := req.GetVolumeCapability().GetMount()
	volume := mounts.Volume{ReadOnly: a.readOnly, VolumeRef: driver.VolumeRef{
		ID: req.GetVolumeId(), Device: req.GetPublishContext()[n.Kind().DeviceKey],
		Attributes: req.GetVolumeContext(), Secrets: req.GetSecrets(), MountOptions: mount.GetMountFlags(),
	}}
	if !a.raw {
		named := strings.ToLower(cmp.Or(volume.Attributes["fstype"], volume.Attributes["fsType"], mount.GetFsType()))
		volume.FSType, volume.AnyFSType = cmp.Or(named, defaultFSType), named == ""
	}
	return volume, cmp.Or(needs("volume ID", volume.ID != ""), needs("staging path", req.GetStagingTargetPath() != ""), err)
}

func (n node) NodeStageVolume(ctx context.Context, req *spec.NodeStageVolumeRequest) (*spec.NodeStageVolumeResponse, error) {
	volume, err := n.parseVolume(req)
	if err != nil {
		return nil, err
	}
	return &spec.NodeStageVolumeResponse{}, n.Node.Stage(ctx, volume, req.GetStagingTargetPath())
}

func (n node) NodeUnstageVolume(ctx context.Context, req *spec.NodeUnstageVolumeRequest) (*spec.NodeUnstageVolumeResponse, error) {
	if err := needsPath(req.GetVolumeId(), req.GetStagingTargetPath()); err != nil {
		return nil, err
	}
	return &spec.NodeUnstageVolumeResponse{}, n.Node.Unstage(ctx, req.GetVolumeId(), req.GetStagingTargetPath())
}

func (n node) NodePublishVolume(ctx context.Context, req *spec.NodePublishVolumeRequest) (*spec.NodePublishVolumeResponse, error) {
	volume, err := n.parseVolume(req)
	if err := cmp.Or(err, needsPath(req.GetVolumeId(), req.GetTargetPath())); err != nil {
		return nil, err
	}
	volume.ReadOnly = volume.ReadOnly || req.GetReadonly()
	return &spec.NodePublishVolumeResponse{}, n.Node.Publish(ctx, volume, req.GetStagingTargetPath(), req.GetTargetPath())
}

func (n node) NodeUnpublishVolume(ctx context.Context, req *spec.NodeUnpublishVolumeRequest) (*spec.NodeUnpublishVolumeResponse, error) {
	if err := needsPath(req.GetVolumeId(), req.GetTargetPath()); err != nil {
		return nil, err
	}
	return &spec.NodeUnpublishVolumeResponse{}, n.Node.Unpublish(ctx, req.GetVolumeId(), req.GetTargetPath())
}

func (n node) NodeGetVolumeStats(_ context.Context, req *spec.NodeGetVolumeStatsRequest) (*spec.NodeGetVolumeStatsResponse, error) {
	if err := needsPath(req.GetVolumeId(), req.GetVolumePath()); err != nil {
		return nil, err
	}
	usage, err := n.Node.Usage(req.GetVolumePath())
	var reply spec.NodeGetVolumeStatsResponse
	add := func(unit spec.VolumeUsage_Unit, a mounts.Amount) {
		if a.Total > 0 {
			reply.Usage = append(reply.Usage, &spec.VolumeUsage{Unit: unit, Total: a.Total, Used: a.Used, Available: a.Available})
		}
	}
	add(spec.VolumeUsage_BYTES, usage.Bytes)
	add(spec.VolumeUsage_INODES, usage.Inodes)
	return &reply, err
}

func (n node) NodeExpandVolume(ctx context.Context, req *spec.NodeExpandVolumeRequest) (*spec.NodeExpandVolumeResponse, error) {
	if err := needsPath(req.GetVolumeId(), req.GetVolumePath()); err != nil {
		return nil, err
	}
	size, err := n.Node.Grow(ctx, req.GetVolumeId(), req.GetVolumePath(), req.GetCapacityRange().GetRequiredBytes())
	return &spec.NodeExpandVolumeResponse{CapacityBytes: size}, err
}

func needsPath(id, path string) error {
	return cmp.Or(needs("volume ID", id != ""), needs("path", path != ""))
}
