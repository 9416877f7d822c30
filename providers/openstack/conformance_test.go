package openstack

import (
	"testing"

	ossim "github.com/cloudkeel/cloudkeel/internal/sim/openstack"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

var malformedIDs = []string{
	"ffffffff-ffff-4fff-8fff-ffffffffffff", "openstack://ffffffff-ffff-4fff-8fff-ffffffffffff", "openstack:///detail", "openstack:///../flavors",
	"openstack://Elsewhere/ffffffff-ffff-4fff-8fff-ffffffffffff", "rackspace:///ffffffff-ffff-4fff-8fff-ffffffffffff",
}

func TestConformance(t *testing.T) {
	under := func(quirks func(*ossim.State), settings ...string) func(*testing.T) drivertest.Harness {
		return func(t *testing.T) drivertest.Harness {
			server, harness := startSimulator(t, append(settings, withMonitors)...)
			server.With(quirks)
			return harness
		}
	}
	usual := func(*ossim.State) {}
	awkward := func(s *ossim.State) { s.IgnoreFilters, s.PageSize = true, 3 }
	drivertest.Run(t, drivertest.Suite{
		NewHarness:   under(func(s *ossim.State) { s.PageSize = 2 }),
		MalformedIDs: malformedIDs,
		Variants: []drivertest.Variant{
			{Name: "Amphora", NewHarness: under(usual), Edits: []drivertest.Edit{
				simtest.ToggleKind(ossim.Internal("true")), simtest.ToggleUDP, simtest.ToggleAffinity,
			}},
			{Name: "InternalAndSerial", Prepare: ossim.Internal("true"), NewHarness: under(usual, serialCalls)},
			{Name: "GroupsWithoutCascadeOrFilters", NewHarness: under(awkward, managedGroups, noCascade)},
		},
		Volumes: []drivertest.VolumeVariant{{Name: "Cinder"}},
	})
}

func TestTakeover(t *testing.T) { simtest.ReplayTakeover(t, Name) }

func TestAnnotationReference(t *testing.T) {
	simtest.AnnotationReference(t, "../../docs/providers/openstack.md", annotations)
}
