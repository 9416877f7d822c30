package csi

import (
	"cmp"
	"slices"

	spec "github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

// allowedZones puts the preferred zones first.
func allowedZones(kind driver.VolumeKind, req *spec.CreateVolumeRequest) []string {
	preferred := zonesIn(kind, req.GetAccessibilityRequirements().GetPreferred())
	requisite := zonesIn(kind, req.GetAccessibilityRequirements().GetRequisite())
	return append(preferred, slicesx.Without(volumes.Spread(req.GetName(), requisite), preferred)...)
}

// zonesIn keeps an empty zone, which is that of an Azure machine in none.
func zonesIn(kind driver.VolumeKind, topologies []*spec.Topology) (zones []string) {
	for _, topology := range topologies {
		var named []string
		for _, key := range kind.ZoneKeys {
			if zone, found := topology.GetSegments()[key]; found {
				named = append(named, zone)
			}
		}
		if zone := cmp.Or(named...); len(named) > 0 && !slices.Contains(zones, zone) {
			zones = append(zones, zone)
		}
	}
	return zones
}

func describe(kind driver.VolumeKind, volume driver.Volume) *spec.Volume {
	described := &spec.Volume{VolumeId: volume.ID, CapacityBytes: volume.Size}
	if len(kind.ZoneKeys) == 0 {
		return described
	}
	for _, zone := range volume.Zones {
		segments := map[string]string{kind.ZoneKeys[0]: zone}
		if kind.RegionKey != "" && volume.Region != "" {
			segments[kind.RegionKey] = volume.Region
		}
		described.AccessibleTopology = append(described.AccessibleTopology, &spec.Topology{Segments: segments})
	}
	return described
}
