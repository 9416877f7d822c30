package azure

import (
	"testing"

	azuresim "github.com/cloudkeel/cloudkeel/internal/sim/azure"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

func TestConformance(t *testing.T) {
	under := func(settings ...string) func(*testing.T) drivertest.Harness {
		return func(t *testing.T) drivertest.Harness {
			_, harness := startSimulator(t, settings...)
			return harness
		}
	}
	drivertest.Run(t, drivertest.Suite{
		NewHarness: under(),
		Volumes:    volumeVariants,
		MalformedIDs: []string{
			computePath + "virtualMachines/", computePath + "virtualMachines/..", computePath + "disks/vm-1",
			computePath + "virtualMachineScaleSets/pool", computePath + "virtualMachineScaleSets/pool/virtualMachines/one",
		},
		Variants: []drivertest.Variant{
			{Name: "Public", Edits: []drivertest.Edit{simtest.ToggleKind(azuresim.Annotate(azuresim.Internal, azuresim.DenyOthers)), simtest.ToggleUDP}},
			{Name: "Internal", Prepare: azuresim.Annotate(azuresim.Internal, azuresim.DenyOthers)},
			{Name: "IPPoolsWithoutFloatingIP", Prepare: azuresim.Annotate(azuresim.NoFloatingIP), NewHarness: under(azuresim.IPPools, azuresim.SharedProbes)},
		},
	})
}

func TestTakeoverOfWhatUpstreamBuilt(t *testing.T) {
	simtest.ReplayTakeover(t, Name)
}

func TestAnnotationReference(t *testing.T) {
	simtest.AnnotationReference(t, "../../docs/providers/azure.md", annotations)
}
