package aws

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const volumePageSize = 500

var (
	ebsKind = driver.VolumeKind{
		Name: "ebs.csi.aws.com", ZoneKeys: []string{v1.LabelTopologyZone, "topology.ebs.csi.aws.com/zone"}, DeviceKey: "devicePath",
		DefaultSize: 100 * driver.GiB, SizeUnit: driver.GiB,
		Slotted: true, StuckAfter: 90 * time.Second, SharedWrites: true,
	}
	volumeHandle = regexp.MustCompile(`^(?:aws://([a-z0-9-]*)/)?(vol-[0-9a-z]+)$`)
)

// ebs is the driver of EBS volumes.
type ebs struct{ cloud *cloud }

var (
	_ driver.Attacher = ebs{}
	_ driver.Expander = ebs{}
)

// VolumeDrivers implements driver.VolumeProvider.
func (c *cloud) VolumeDrivers() []driver.VolumeDriver { return []driver.VolumeDriver{ebs{c}} }

func (ebs) Kind() driver.VolumeKind { return ebsKind }

func (e ebs) ParseVolumeID(handle string) (string, error) {
	zone, id, err := splitVolumeHandle(handle)
	// EC2 would say "not found" about a volume in another region.
	if region := zoneRegion.FindString(zone); region != "" && region != e.cloud.region {
		return "", fmt.Errorf("%w: it is in region %s, and this provider serves %s", driver.ErrUnmanaged, region, e.cloud.region)
	}
	return id, err
}

func splitVolumeHandle(handle string) (zone, id string, err error) {
	parts := volumeHandle.FindStringSubmatch(handle)
	if parts == nil {
		return "", "", errors.New("want vol-<id> or aws://<zone>/vol-<id>")
	}
	return parts[1], parts[2], nil
}

func (e ebs) Volume(ctx context.Context, id string) (driver.Volume, error) {
	reply, err := e.cloud.EC2.DescribeVolumes(ctx, &ec2.DescribeVolumesInput{VolumeIds: []string{id}})
	if err != nil {
		return driver.Volume{}, volumeError(err)
	}
	for _, volume := range reply.Volumes {
		if opt.Val(volume.VolumeId) == id && volume.State != ec2types.VolumeStateDeleted {
			return translateVolume(volume), nil
		}
	}
	return driver.Volume{}, driver.ErrVolumeNotFound
}

// ListVolumes leaves none out, since a PersistentVolume may name an untagged one.
func (e ebs) ListVolumes(ctx context.Context) ([]driver.Volume, error) {
	found, err := e.findVolumes(ctx)
	volumes := make([]driver.Volume, len(found))
	for i, volume := range found {
		volumes[i] = translateVolume(volume)
	}
	return volumes, err
}

func (e ebs) findVolumes(ctx context.Context, filters ...ec2types.Filter) ([]ec2types.Volume, error) {
	pages := ec2.NewDescribeVolumesPaginator(e.cloud.EC2, &ec2.DescribeVolumesInput{Filters: filters, MaxResults: new(int32(volumePageSize))})
	return collect(ctx, pages, func(page *ec2.DescribeVolumesOutput) (volumes []ec2types.Volume) {
		for _, volume := range page.Volumes {
			if volume.State != ec2types.VolumeStateDeleted {
				volumes = append(volumes, volume)
			}
		}
		return volumes
	})
}

func translateVolume(in ec2types.Volume) driver.Volume {
	volume := driver.Volume{
		ID: opt.Val(in.VolumeId), Size: int64(opt.Val(in.Size)) * driver.GiB, State: driver.VolumeChanging,
		Zones: []string{opt.Val(in.AvailabilityZone)}, Shareable: opt.Val(in.MultiAttachEnabled),
	}
	switch in.State {
	case ec2types.VolumeStateAvailable, ec2types.VolumeStateInUse:
		volume.State = driver.VolumeReady
	case ec2types.VolumeStateDeleting:
		volume.State = driver.VolumeDeleting
	case ec2types.VolumeStateError:
		volume.State = driver.VolumeFailed
	}
	for _, a := range in.Attachments {
		attachment := driver.Attachment{NodeID: opt.Val(a.InstanceId), Device: opt.Val(a.Device), State: driver.Detaching}
		switch a.State {
		case ec2types.VolumeAttachmentStateDetached:
			continue
		case ec2types.VolumeAttachmentStateAttaching:
			attachment.State = driver.Attaching
		case ec2types.VolumeAttachmentStateAttached:
			attachment.State = driver.Attached
		}
		volume.Attachments = append(volume.Attachments, attachment)
	}
	return volume
}

func (e ebs) DeleteVolume(ctx context.Context, volume driver.Volume) error {
	return volumeError(discard(e.cloud.EC2.DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: &volume.ID})))
}

// ExpandVolume looks before it writes, since EC2 allows few changes in a day.
func (e ebs) ExpandVolume(ctx context.Context, volume driver.Volume, size int64) error {
	reply, err := e.cloud.EC2.DescribeVolumesModifications(ctx, &ec2.DescribeVolumesModificationsInput{VolumeIds: []string{volume.ID}})
	if ignoring(err, "InvalidVolumeModification.NotFound") != nil {
		return volumeError(err)
	}
	for _, change := range opt.Val(reply).VolumesModifications {
		if state := change.ModificationState; state == ec2types.VolumeModificationStateModifying || state == ec2types.VolumeModificationStateOptimizing {
			return fmt.Errorf("%w: its change to %d GiB is still %s", driver.ErrBusy, opt.Val(change.TargetSize), state)
		}
	}
	return volumeError(discard(e.cloud.EC2.ModifyVolume(ctx, &ec2.ModifyVolumeInput{VolumeId: &volume.ID, Size: new(planning.Gibibytes(size))}, sendOnce)))
}

// volumeError says what the core should do about a refusal. A state that
// forbids the call is ErrBusy: the core's next read tells why.
func volumeError(err error) error {
	var meaning error
	switch {
	case hasCode(err, "InvalidVolume.NotFound", "InvalidVolumeID.Malformed"):
		meaning = driver.ErrVolumeNotFound
	case hasCode(err, "VolumeLimitExceeded", "MaxIOPSLimitExceeded", "InsufficientVolumeCapacity", "AttachmentLimitExceeded", "VolumeModificationRateExceeded"):
		meaning = driver.ErrExhausted
	case hasCode(err, "InvalidParameterValue", "InvalidParameterCombination", "UnknownVolumeType", "InvalidZone.NotFound", "InvalidVolume.ZoneMismatch"):
		meaning = driver.ErrInvalid
	default:
		return busyOn(err, "VolumeInUse", "IncorrectState", "IncorrectModificationState", "InvalidAttachment.NotFound")
	}
	return fmt.Errorf("%w: %w", meaning, err)
}
