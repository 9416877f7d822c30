package gce

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	gcesim "github.com/cloudkeel/cloudkeel/internal/sim/gce"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

func FuzzConfig(f *testing.F) {
	simtest.FuzzConfig(f, Name, simtest.INI[Config], "[global]\napi-endpoint = http://127.0.0.1:1/compute/v1/\ntoken-url = nil\nnode-tags = a\n"+gcesim.SharedVPC())
}

func FuzzProviderID(f *testing.F) {
	c := &cloud{placement: placement{project: gcesim.Project}, cfg: Global{ProjectID: gcesim.ProjectNumber, MultiProject: true}}
	simtest.FuzzProviderID(f, c.ParseProviderID, "gce://sim-project/us-central1-a/worker-1",
		"gce://"+gcesim.ProjectNumber+"/us-central1-a/worker-1.c.sim-project.internal", "gce://example.com:other/us-central1-a/w")
}

func FuzzAnnotations(f *testing.F) {
	simtest.FuzzAnnotations(f, Name, annotations, "networking.gke.io/internal-load-balancer-", func(service *v1.Service) error {
		return parseSpec(service).err
	})
}

func FuzzNodeID(f *testing.F) {
	simtest.FuzzProviderID(f, disks{}.ParseNodeID, "projects/sim-project/zones/us-central1-a/instances/worker-1")
}

func FuzzParameters(f *testing.F) {
	simtest.FuzzParameters(f, diskParameters, func(req driver.VolumeRequest) error {
		_, err := parseDisk(req)
		return err
	})
}
