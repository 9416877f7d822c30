package bench

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cloudkeel/cloudkeel/ccm/app"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	_ "github.com/cloudkeel/cloudkeel/internal/sim/aws"
	_ "github.com/cloudkeel/cloudkeel/providers/aws"
)

// TestMain lets the test binary stand in for ccm and the floor, which saves linking them.
func TestMain(m *testing.M) {
	if slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasPrefix(arg, "--cloud-provider=") }) {
		os.Exit(app.Main())
	}
	m.Run()
}

func tiny(t *testing.T) Bench {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	b := Default()
	if b.Cloud, err = sim.Lookup("aws"); err != nil {
		t.Fatal(err)
	}
	b.Binaries, b.Flags, b.Dir = map[Manager]string{Ours: self, Floor: self}, []Flags{Tuned}, t.TempDir()
	b.Nodes, b.Joins, b.Services = 12, 2, 2
	b.Latency, b.Window, b.Lull = time.Millisecond, 100*time.Millisecond, 100*time.Millisecond
	return b
}

func TestEachWorkloadCountsItsOwnCalls(t *testing.T) {
	const instances = "ec2:DescribeInstances"
	type count struct {
		measure   Measure
		manager   Manager
		operation string
		calls     int
	}
	for workload, counts := range map[Workload][]count{
		NewNodes:     {{Initialise, Ours, instances, 1}, {Initialise, Floor, instances, 0}},
		RunningNodes: {{StatusPass, Ours, instances, 1}, {JoinByID, Ours, instances, 2}, {JoinByName, Ours, instances, 2}, {NotReady, Ours, "ec2:CreateTags", 0}},
		NewServices: {
			{CreateServices, Ours, "elb:CreateLoadBalancer", 2}, {Restart, Ours, "elb:CreateLoadBalancer", 0},
			{JoinServices, Ours, "elb:RegisterInstancesWithLoadBalancer", 2},
		},
	} {
		t.Run(string(workload), func(t *testing.T) {
			t.Parallel()
			b := tiny(t)
			b.Workloads = []Workload{workload}
			report, err := b.Run(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			for _, want := range counts {
				i := slices.IndexFunc(report, func(c Comparison) bool { return c.Measure == want.measure })
				if i < 0 {
					t.Fatalf("no figures for %q in\n%s", want.measure, report)
				}
				if got := report[i].Results[want.manager]; got.Operations[want.operation] != want.calls || got.PeakMiB == 0 {
					t.Errorf("want %+v and some memory, got %+v", want, got)
				}
			}
		})
	}
}

func TestBadSettingsAreNamedBeforeAnythingStarts(t *testing.T) {
	b := tiny(t)
	b.Workloads, b.Flags, b.Nodes, b.Binaries[Upstream] = []Workload{"sprint"}, []Flags{"fast"}, 0, "no-such-peer"
	_, err := b.Run(t.Context())
	for _, cause := range []string{`"sprint"`, `"fast"`, "Nodes", "no-such-peer"} {
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("the error does not name %s: %v", cause, err)
		}
	}
}
