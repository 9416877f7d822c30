package vsphere

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// PlanVolume needs every vCenter, since any may have the disk already.
func (d disks) PlanVolume(ctx context.Context, req driver.VolumeRequest) (driver.VolumePlan, error) {
	spec, err := parseDisk(req)
	if err != nil {
		return driver.VolumePlan{}, err
	}
	s := d.survey(ctx)
	if s.err != nil {
		return driver.VolumePlan{}, s.err
	}
	existing, err := d.named(ctx, spec.name)
	if err != nil {
		return driver.VolumePlan{}, err
	}
	a, err := d.audience(ctx, s, len(req.Zones) > 0)
	if err != nil {
		return driver.VolumePlan{}, err
	}
	if existing != nil {
		return planReuse(ctx, existing.heldIn(s), spec, a, req.Zones)
	}
	chosen, err := a.choose(ctx, d, spec, req.Zones)
	if err != nil {
		return driver.VolumePlan{}, err
	}
	plan := driver.VolumePlan{Size: spec.size, Attributes: attributesOf(chosen.policy)}
	plan.Create = func(ctx context.Context) (string, error) { return chosen.create(ctx, spec) }
	zones, region := a.reach(chosen.datastore, req.Zones)
	plan.Reach = &driver.Reach{Zones: zones, Region: region}
	if len(req.Zones) > 0 && len(zones) == 0 {
		return plan, fmt.Errorf("%w: datastore %s serves no whole zone of %q", driver.ErrInvalid, chosen.Summary.Name, req.Zones)
	}
	return plan, nil
}

func planReuse(ctx context.Context, k disk, spec diskSpec, a audience, zones []string) (driver.VolumePlan, error) {
	store, err := k.datastore(ctx)
	if err != nil {
		return driver.VolumePlan{}, err
	}
	wanted, err := k.vCenter.findPolicy(ctx, spec.policy)
	if err != nil {
		return driver.VolumePlan{}, err
	}
	present, err := k.policyID(ctx)
	if err != nil {
		return driver.VolumePlan{}, err
	}
	volume := k.volume()
	volume.Zones, volume.Region = a.reach(store, zones)
	plan := driver.VolumePlan{Size: spec.size, Attributes: attributesOf(wanted), Existing: &volume}
	switch {
	case !spec.allows(store) || len(zones) > 0 && len(volume.Zones) == 0:
		plan.Conflict = "is on datastore " + store.Summary.Name
	case wanted.id != "" && present != "" && present != wanted.id:
		plan.Conflict = "has " + policy{id: present}.String()
	}
	return plan, nil
}

// named returns nil if no disk has the name. vCenter lets several have one.
func (d disks) named(ctx context.Context, name string) (*disk, error) {
	var found []disk
	for _, vc := range d.servers() {
		ids, err := vc.recentlyMade(ctx, name)
		if err != nil {
			return nil, err
		}
		entries, err := vc.queryCatalog(ctx, diskIsNamed(name))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			ids = append(ids, entry.Id.Id)
		}
		for _, id := range slicesx.SortedSet(ids) {
			switch k, err := vc.findDisk(ctx, id); {
			case err == nil && k.Name == name:
				found = append(found, k)
			case err != nil && !errors.Is(err, driver.ErrVolumeNotFound):
				return nil, err
			}
		}
	}
	switch len(found) {
	case 0:
		return nil, nil
	case 1:
		return &found[0], nil
	}
	return nil, fmt.Errorf("several disks have its name: %s", strings.Join(slicesx.Map(found, func(k disk) string { return k.Id.Id }), ", "))
}

func (s site) create(ctx context.Context, spec diskSpec) (string, error) {
	backing := &types.VslmCreateSpecDiskFileBackingSpec{ProvisioningType: string(provisioningTypes[spec.format])}
	backing.Datastore = s.Self
	started, err := s.vCenter.start(ctx, func(rt soap.RoundTripper, manager reference) (reference, error) {
		reply, err := methods.CreateDisk_Task(ctx, rt, &types.CreateDisk_Task{This: manager, Spec: types.VslmCreateSpec{
			Name: spec.name, CapacityInMB: spec.size / driver.MiB, KeepAfterDeleteVm: new(true), BackingSpec: backing, Profile: profileOf(s.policy.id),
		}})
		return opt.Val(reply).Returnval, err
	})
	if err != nil {
		if !errors.Is(err, driver.ErrRejected) {
			s.vCenter.creations.doubt()
		}
		return "", err
	}
	s.vCenter.creations.note(started, spec.name)
	result, err := s.vCenter.follow(ctx, started)
	made, ok := result.(types.VStorageObject)
	if err == nil && !ok {
		err = fmt.Errorf("%s names no disk", started.Value)
	}
	return made.Config.Id.Id, err
}
