package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// deviceNames starts with those that images are least likely to use.
var deviceNames = slices.Concat(
	nameRange("/dev/xvda", 'a', 'z'), nameRange("/dev/xvdb", 'a', 'z'), nameRange("/dev/xvdd", 'a', 'x'), nameRange("/dev/xvd", 'b', 'z'))

func nameRange(prefix string, first, last rune) (names []string) {
	for letter := first; letter <= last; letter++ {
		names = append(names, prefix+string(letter))
	}
	return names
}

// xenName returns the kernel's name on Xen, where /dev/sdb and /dev/xvdb are one
// disk and /dev/sda1 is a part of xvda.
func xenName(device string) string {
	name := strings.TrimRight(strings.TrimPrefix(device, "/dev/"), "0123456789")
	if letters, ok := strings.CutPrefix(name, "sd"); ok {
		return "xvd" + letters
	}
	return name
}

func (ebs) ParseNodeID(id string) (string, error) {
	if !instanceIDPattern.MatchString(id) {
		return "", errors.New("want an instance ID")
	}
	return id, nil
}

func (e ebs) VolumeNode(ctx context.Context, id string) (driver.VolumeNode, error) {
	instance, err := e.cloud.describeInstance(ctx, id)
	if hasCode(err, "InvalidInstanceID.Malformed") || opt.Val(instance.State).Name == ec2types.InstanceStateNameTerminated {
		return driver.VolumeNode{}, driver.ErrNotFound
	}
	if err != nil {
		return driver.VolumeNode{}, err
	}
	used := slicesx.Map(instance.BlockDeviceMappings, func(m ec2types.InstanceBlockDeviceMapping) string { return xenName(opt.Val(m.DeviceName)) })
	return driver.VolumeNode{
		ID: id, Zone: opt.Val(opt.Val(instance.Placement).AvailabilityZone),
		FreeSlots: slicesx.Where(deviceNames, func(name string) bool { return !slices.Contains(used, xenName(name)) }),
	}, nil
}

func (e ebs) Attach(ctx context.Context, req driver.AttachRequest) error {
	_, err := e.cloud.EC2.AttachVolume(ctx, &ec2.AttachVolumeInput{VolumeId: &req.Volume.ID, InstanceId: &req.Node.ID, Device: &req.Slot}, sendOnce)
	// Both IDs were just read, which leaves the device name.
	if hasCode(err, "InvalidParameterValue") {
		return fmt.Errorf("%w: %w", driver.ErrSlotTaken, err)
	}
	return volumeError(err)
}

// Detach names the instance, so that a late request spares the next holder. It
// never forces: that can lose what the instance has not yet written.
func (e ebs) Detach(ctx context.Context, volume driver.Volume, attachment driver.Attachment) error {
	return volumeError(discard(e.cloud.EC2.DetachVolume(ctx, &ec2.DetachVolumeInput{VolumeId: &volume.ID, InstanceId: &attachment.NodeID})))
}
