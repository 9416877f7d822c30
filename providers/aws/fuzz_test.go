package aws

import (
	"errors"
	"testing"

	v1 "k8s.io/api/core/v1"

	awssim "github.com/cloudkeel/cloudkeel/internal/sim/aws"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

func FuzzConfig(f *testing.F) {
	simtest.FuzzConfig(f, Name, simtest.INI[Config],
		"[Global]\nZone = us-east-1a\nNodeIPFamilies = ipv6\nRoleARN = arn:aws:iam::1:role/r\n"+managedGroups+"\n"+sharedProbes+awssim.Overrides("http://127.0.0.1:1"))
}

func FuzzProviderID(f *testing.F) {
	c := &cloud{placement: placement{region: awssim.Region}}
	simtest.FuzzProviderID(f, c.ParseProviderID, "aws:///us-east-1a/i-0123456789abcdef0", "aws:////i-0abc", "i-0abc")
}

func FuzzAnnotations(f *testing.F) {
	simtest.FuzzAnnotations(f, Name, annotations, awssim.AnnotationPrefix, func(service *v1.Service) error {
		return errors.Join(parseSpec(service, classicKind, Global{}).err, parseSpec(service, networkKind, Global{}).err)
	})
}

func FuzzVolumeHandle(f *testing.F) {
	volumes := ebs{&cloud{placement: placement{region: awssim.Region}}}
	simtest.FuzzProviderID(f, volumes.ParseVolumeID, "vol-0abc", "aws://us-east-1a/vol-0abc", "aws:///vol-0abc")
}

func FuzzNodeID(f *testing.F) { simtest.FuzzProviderID(f, ebs{}.ParseNodeID, "i-0123456789abcdef0") }

func FuzzParameters(f *testing.F) {
	simtest.FuzzParameters(f, parameters, func(req driver.VolumeRequest) error { return discard(parseVolume(req, clusterID{id: "demo"})) })
}
