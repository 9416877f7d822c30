package rackspace

import (
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

func FuzzConfig(f *testing.F) {
	simtest.FuzzConfig(f, Name, decode, "[Global]\nauth-url = http://127.0.0.1:1/v2.0\nusername = u\npassword = p\nregion = DFW\n[LoadBalancer]\nsubnet-id = s\n")
}

func FuzzProviderID(f *testing.F) {
	simtest.FuzzProviderID(f, new(cloud).ParseProviderID, scheme+missingUUID, scheme+"/"+missingUUID)
}

func FuzzParameters(f *testing.F) {
	simtest.FuzzParameters(f, parameters, func(req driver.VolumeRequest) error {
		_, err := parseVolume(req)
		return err
	})
}
