package aws

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

// mostTokens bounds the search for a token that no earlier create has spoiled.
const mostTokens = 20

func (e ebs) PlanVolume(ctx context.Context, req driver.VolumeRequest) (driver.VolumePlan, error) {
	spec, err := parseVolume(req, e.cloud.cluster)
	if err != nil {
		return driver.VolumePlan{}, err
	}
	plan := driver.VolumePlan{Size: spec.size, Attributes: spec.attributes, Zones: req.Zones}
	existing, err := e.named(ctx, req.Name)
	if err != nil {
		return driver.VolumePlan{}, err
	}
	if existing != nil {
		plan.Existing, plan.Conflict = new(translateVolume(*existing)), spec.conflictWith(*existing)
		return plan, nil
	}
	zone, err := e.chooseZone(ctx, req)
	plan.Create = func(ctx context.Context) (string, error) { return e.create(ctx, req.Name, spec.input(zone)) }
	return plan, err
}

// named returns nil if no volume has the name.
func (e ebs) named(ctx context.Context, name string) (*ec2types.Volume, error) {
	found, err := e.findVolumes(ctx, filter("tag:"+volumeNameTag, name))
	switch len(found) {
	case 0:
		return nil, err
	case 1:
		return &found[0], nil
	}
	ids := slicesx.Map(found, func(v ec2types.Volume) string { return opt.Val(v.VolumeId) })
	return nil, fmt.Errorf("several volumes have it as their tag %s: %s", volumeNameTag, strings.Join(ids, ", "))
}

// chooseZone falls back on the zones where the cluster has running instances.
func (e ebs) chooseZone(ctx context.Context, req driver.VolumeRequest) (string, error) {
	if len(req.Zones) > 0 {
		return req.Zones[0], nil
	}
	instances, err := e.cloud.ListInstances(ctx)
	if err != nil {
		return "", fmt.Errorf("finding the cluster's zones: %w", err)
	}
	instances = slicesx.Where(instances, func(i driver.Instance) bool { return i.State == driver.Running && !i.Unclaimed })
	if len(instances) == 0 {
		return "", fmt.Errorf("%w: it names no zone, and the cluster has no running instance", driver.ErrInvalid)
	}
	return volumes.Spread(req.Name, slicesx.Map(instances, func(i driver.Instance) string { return i.Zone }))[0], nil
}

// create tries upstream's tokens in upstream's order. A token stays tied for
// hours to a volume that failed or was deleted.
func (e ebs) create(ctx context.Context, name string, in ec2.CreateVolumeInput) (string, error) {
	for attempt := 1; attempt <= mostTokens; attempt++ {
		in.ClientToken = new(clientToken(name, attempt))
		reply, err := e.cloud.EC2.CreateVolume(ctx, &in)
		if ignoring(err, "IdempotentParameterMismatch") != nil {
			return "", volumeError(err)
		}
		if err == nil && reply.State != ec2types.VolumeStateDeleted {
			return opt.Val(reply.VolumeId), nil
		}
		// The token's volume may instead be alive, and too new for the plan.
		if existing, err := e.named(ctx, name); err != nil {
			return "", err
		} else if existing != nil {
			return "", fmt.Errorf("%w: %s has just appeared", driver.ErrBusy, opt.Val(existing.VolumeId))
		}
	}
	return "", fmt.Errorf("EC2 has dropped %d volumes of this name; check the parameters, above all kmsKeyId", mostTokens)
}

func clientToken(name string, attempt int) string {
	if attempt > 1 {
		name = fmt.Sprint(name, "-", attempt)
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
}

func (s volumeSpec) input(zone string) ec2.CreateVolumeInput {
	return ec2.CreateVolumeInput{
		AvailabilityZone: &zone, VolumeType: s.kind, Size: new(planning.Gibibytes(s.size)),
		Iops: opt.NonZero(s.iops), Throughput: opt.NonZero(s.throughput),
		Encrypted: opt.NonZero(s.encrypted), KmsKeyId: opt.NonZero(s.key), MultiAttachEnabled: opt.NonZero(s.shareable),
		TagSpecifications: []ec2types.TagSpecification{{ResourceType: ec2types.ResourceTypeVolume, Tags: s.tags.forEC2()}},
	}
}

// conflictWith leaves the key out, since EC2 reports an ARN for any spelling.
func (s volumeSpec) conflictWith(volume ec2types.Volume) string {
	switch {
	case volume.VolumeType != s.kind:
		return "is of type " + string(volume.VolumeType)
	case s.encrypted && !opt.Val(volume.Encrypted):
		return "is not encrypted"
	case s.iops != 0 && s.iops != opt.Val(volume.Iops):
		return fmt.Sprintf("has %d IOPS", opt.Val(volume.Iops))
	case s.throughput != 0 && s.throughput != opt.Val(volume.Throughput):
		return fmt.Sprintf("has a throughput of %d", opt.Val(volume.Throughput))
	}
	return ""
}
