package aws

import (
	"testing"

	awssim "github.com/cloudkeel/cloudkeel/internal/sim/aws"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

func TestConformance(t *testing.T) {
	// Everything here must work under upstream's published IAM policy.
	under := func(settings ...string) func(*testing.T) drivertest.Harness {
		return func(t *testing.T) drivertest.Harness {
			server, harness := startSimulator(t, settings...)
			server.Kit().Inject(awssim.UpstreamPolicy)
			return retrying{harness}
		}
	}
	drivertest.Run(t, drivertest.Suite{
		NewHarness:   under(),
		MalformedIDs: []string{"aws:///us-east-1a/", "aws:///us-east-1a/vol-0123", "aws:///us-east-1a/i-", "aws:///us-east-1a/i-*", "aws:///eu-west-1a/i-0123456789abcdef0"},
		Variants: []drivertest.Variant{
			{Name: "Classic"},
			{Name: "ClassicWithSharedGroup", NewHarness: under("ElbSecurityGroup = " + awssim.SharedGroup), IgnoresSourceRanges: true},
			{Name: "NLB", Prepare: asNLB, Edits: []drivertest.Edit{simtest.ToggleUDP}},
			{Name: "NLBWithGroupAndSharedProbe", Prepare: asNLB, NewHarness: under("NLBSecurityGroupMode = Managed", sharedProbes)},
		},
		Volumes: []drivertest.VolumeVariant{{Name: "EBS"}},
	})
}

func TestTakeoverOfWhatUpstreamBuilt(t *testing.T) {
	simtest.ReplayTakeover(t, Name)
}

func TestAnnotationReference(t *testing.T) {
	simtest.AnnotationReference(t, "../../docs/providers/aws.md", annotations)
}
