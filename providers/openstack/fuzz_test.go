package openstack

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

func FuzzConfig(f *testing.F) {
	simtest.FuzzConfig(f, Name, decode, "[Global]\nauth-url = http://127.0.0.1:1/v3\nuser-id = u\npassword = p\n"+
		"[Networking]\naddress-sort-order = 10.0.0.0/8, ::/0\n[Metadata]\nsearch-order = configDrive,metadataService\n"+
		"[LoadBalancer]\nnode-selector = a=b, c\nmonitor-delay = 5s\nfloating-subnet = ~^a.*\nfloating-subnet-tags = &a,b\n"+
		"[LoadBalancerClass \"blue\"]\nfloating-subnet = !blue-*\n")
}

func FuzzCloudsFile(f *testing.F) {
	simtest.FuzzConfig(f, Name, func(file config.File) (cloudsFile, []string, error) {
		parsed, err := parseClouds(file)
		return parsed, nil, err
	}, "clouds:\n  a: &a\n    profile: p\n    auth: {auth_url: 'http://127.0.0.1:1', password: \"p#1\"}\n  b:\n    <<: *a\npublic-clouds:\n  p: {region_name: R}\n")
}

func FuzzProviderID(f *testing.F) {
	c := &cloud{cfg: Config{Global: Global{Region: "RegionOne"}}}
	simtest.FuzzProviderID(f, c.ParseProviderID, missingID, "openstack://RegionOne/FFFFFFFF-ffff-4fff-8fff-ffffffffffff")
}

func FuzzAnnotations(f *testing.F) {
	simtest.FuzzAnnotations(f, Name, annotations, "loadbalancer.openstack.org/", func(service *v1.Service) error {
		return parseSpec(service, Config{}).err
	})
}

func FuzzParameters(f *testing.F) {
	simtest.FuzzParameters(f, parameters, func(req driver.VolumeRequest) error {
		_, err := parseVolume(req, BlockStorage{})
		return err
	})
}
