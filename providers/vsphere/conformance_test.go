package vsphere

import (
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

func TestConformance(t *testing.T) {
	drivertest.Run(t, drivertest.Suite{
		NewHarness: func(t *testing.T) drivertest.Harness {
			server := startVCenter(t)
			return &simtest.Harness{Provider: Name, Cloud: server, Config: server.Config(), MissingID: missingID}
		},
		Volumes:      []drivertest.VolumeVariant{{Name: "Gold", Parameters: gold}},
		MalformedIDs: []string{"vsphere://worker-1", "vsphere://42100001", missingID + "0", "vsphere:///42ffffff-ffff-ffff-ffff-ffffffffffff"},
	})
}
