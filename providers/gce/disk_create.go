package gce

import (
	"context"
	"fmt"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

// PlanVolume looks for the name in every zone, since a repeat of a request may
// prefer another.
func (d disks) PlanVolume(ctx context.Context, req driver.VolumeRequest) (driver.VolumePlan, error) {
	spec, err := parseDisk(req)
	if err != nil {
		return driver.VolumePlan{}, err
	}
	places, _, err := d.homes(ctx, req.Zones...)
	if err != nil {
		return driver.VolumePlan{}, err
	}
	existing, err := d.named(ctx, spec.Name, places)
	if err != nil {
		return driver.VolumePlan{}, err
	}
	plan := driver.VolumePlan{Size: req.Size, Zones: req.Zones}
	if existing != nil {
		volume, err := d.describe(ctx, existing)
		plan.Existing, plan.Conflict = &volume, spec.conflictWith(existing)
		return plan, err
	}
	zones, err := d.chooseZones(ctx, req, spec.regional)
	plan.Create = func(ctx context.Context) (string, error) { return d.create(ctx, spec, zones) }
	return plan, err
}

// chooseZones returns one zone, or two of one region. Left to itself it starts
// with the local one, as upstream does.
func (d disks) chooseZones(ctx context.Context, req driver.VolumeRequest, regional bool) ([]string, error) {
	zones := req.Zones
	if len(zones) == 0 {
		all, _, err := d.cloud.regionZones(ctx)
		if err != nil {
			return nil, fmt.Errorf("listing zones: %w", err)
		}
		zones = append([]string{d.cloud.localZone}, volumes.Spread(req.Name, all)...)
	}
	if !regional {
		return zones[:1], nil
	}
	second, found := slicesx.First(zones, func(zone string) bool { return zone != zones[0] && regionOf(zone) == regionOf(zones[0]) })
	if !found {
		return nil, fmt.Errorf("%w: a regional disk needs two zones of one region, and only %q are allowed", driver.ErrInvalid, slicesx.SortedSet(zones))
	}
	return []string{zones[0], second}, nil
}

func (d disks) create(ctx context.Context, spec diskSpec, zones []string) (id string, err error) {
	disk, project := spec.Disk, d.cloud.project
	at := place{project: project, location: zones[0], regional: spec.regional}
	if at.regional {
		at.location = regionOf(zones[0])
		disk.Type = regionalLink(project, at.location, "diskTypes", spec.Type).String()
		disk.ReplicaZones = slicesx.Map(zones, func(zone string) string { return "projects/" + project + "/zones/" + zone })
		err = write(ctx, d.cloud, d.cloud.api.RegionDisks.Insert(project, at.location, &disk))
	} else {
		disk.Type = zonalLink(project, at.location, "diskTypes", spec.Type).String()
		err = write(ctx, d.cloud, d.cloud.api.Disks.Insert(project, at.location, &disk))
	}
	return diskRef{at, disk.Name}.link().String(), diskError(err, driver.ErrInvalid)
}
