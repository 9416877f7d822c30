package csi

import (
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

func zonesIn(kind driver.VolumeKind, topologies []*spec.Topology) (zones []string) {
	for _, topology := range topologies {
		key, found := slicesx.First(kind.ZoneKeys, func(key string) bool { return topology.GetSegments()[key] != "" })
		if zone := topology.GetSegments()[key]; found && !slices.Contains(zones, zone) {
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
