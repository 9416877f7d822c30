package gce

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	gcesim "github.com/cloudkeel/cloudkeel/internal/sim/gce"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

func TestConformance(t *testing.T) {
	// Everything here must work under a role that is cut to upstream's needs.
	under := func(awkward bool, settings ...string) func(*testing.T) drivertest.Harness {
		return func(t *testing.T) drivertest.Harness {
			server, harness := startSimulator(t, settings...)
			if !strings.Contains(t.Name(), "Orphan") { // upstream lists no load balancers, so its role may not
				server.Kit().Inject(gcesim.UpstreamRole)
			}
			if awkward {
				server.With(func(s *gcesim.State) { s.ErrorsInOperations, s.PageSize = true, 1 })
			}
			return harness
		}
	}
	drivertest.Run(t, drivertest.Suite{
		NewHarness: under(true), Volumes: diskVariants,
		MalformedIDs: []string{
			"gce://sim-project/us-central1-a", "gce://sim-project/us-central1-a/", "gce:///us-central1-a/worker-1", "gce://sim-project//worker-1",
			"gce://sim-project/us-central1-a/worker-1/x", "gce://sim-project/us-central1-a/..", "gce://another-project/us-central1-a/worker-1",
		},
		Variants: []drivertest.Variant{
			{Name: "External", Edits: []drivertest.Edit{simtest.ToggleKind(gcesim.Internal), simtest.ToggleAffinity}},
			{Name: "ExternalInSharedVPC", NewHarness: under(false, gcesim.SharedVPC())},
			{Name: "Internal", Prepare: gcesim.Internal, NewHarness: under(false), Edits: []drivertest.Edit{
				simtest.ToggleUDP, simtest.Toggle("sharing", gcesim.SharedBackend),
			}},
			{Name: "InternalWithSharedBackend", Prepare: func(s *v1.Service) { gcesim.Internal(s); gcesim.SharedBackend(s) }},
		},
	})
}
