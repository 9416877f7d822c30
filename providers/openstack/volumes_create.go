package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudkeel/cloudkeel/internal/cinder"
	"github.com/cloudkeel/cloudkeel/internal/commas"
	"github.com/cloudkeel/cloudkeel/providers/annotation"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	volumeDescription = "Created by OpenStack Cinder CSI driver"
	volumeClusterKey  = cinderName + "/cluster"
	// These two are annotations of a claim.
	affinityKey     = cinderName + "/affinity"
	antiAffinityKey = cinderName + "/anti-affinity"
)

var (
	parameters = annotation.NewParameters()

	volumeType = parameters.String("type", "The volume type's name or ID. The default is the cloud's.")
	volumeZone = parameters.String("availability", "Cinder's availability zone. It beats the topology.")
)

func parseVolume(req driver.VolumeRequest, cfg BlockStorage) (cinder.Spec, error) {
	r := parameters.Read(req.Parameters)
	spec := cinder.Spec{
		Name: req.Name, Description: volumeDescription, Size: req.Size,
		Type: volumeType.Get(r), Zone: volumeZone.Get(r), Metadata: cinder.ClaimMetadata(req.Claim),
	}
	if spec.Zone == "" && len(req.Zones) > 0 {
		spec.Zone = req.Zones[0]
	}
	spec.Metadata[volumeClusterKey] = cmp.Or(cfg.ClusterName, "kubernetes")
	return spec, r.Err()
}

func (v *cinderVolumes) PlanVolume(ctx context.Context, req driver.VolumeRequest) (driver.VolumePlan, error) {
	spec, err := parseVolume(req, v.cfg)
	if err != nil {
		return driver.VolumePlan{}, err
	}
	plan, err := v.Plan(ctx, spec)
	if v.cfg.IgnoreVolumeAZ {
		plan.Reach = &driver.Reach{Zones: req.Zones}
	}
	if err != nil || plan.Existing != nil {
		return plan, err
	}
	spec.Hints, err = v.hintsOf(ctx, req.Claim)
	plan.Create = func(ctx context.Context) (string, error) { return v.Create(ctx, spec) }
	if req.Shareable {
		plan.Finish = v.keepIfShareable
	}
	return plan, err
}

// keepIfShareable gets a volume that was just made. Whether its type allows
// sharing cannot be asked beforehand: before Xena, only an admin could see it.
func (v *cinderVolumes) keepIfShareable(ctx context.Context, volume driver.Volume) error {
	if volume.Shareable {
		return nil
	}
	refusal := fmt.Errorf("%w: several nodes can share a volume only if its type allows multiattach", driver.ErrInvalid)
	return errors.Join(refusal, v.DeleteVolume(ctx, volume))
}

func (v *cinderVolumes) hintsOf(ctx context.Context, claim driver.Claim) (hints cinder.Hints, err error) {
	cluster := v.cluster.Load()
	if cluster == nil || claim.Name == "" || claim.Namespace == "" {
		return hints, nil
	}
	found, err := cluster.Client.CoreV1().PersistentVolumeClaims(claim.Namespace).Get(ctx, claim.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return hints, nil
	}
	if err != nil {
		return hints, fmt.Errorf("reading the claim's affinity: %w", err)
	}
	for key, ids := range map[string]*[]string{affinityKey: &hints.SameHost, antiAffinityKey: &hints.DifferentHost} {
		for _, item := range commas.Split(found.Annotations[key]) {
			id, err := v.Resolve(ctx, item)
			if err != nil {
				return hints, fmt.Errorf("annotation %s: %w", key, err)
			}
			*ids = append(*ids, id)
		}
	}
	return hints, nil
}
