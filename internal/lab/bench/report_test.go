package bench

import (
	"encoding/xml"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func initialising(flags Flags, nodes int, seconds map[Manager]float64) Comparison {
	c := Comparison{Setting: Setting{Cloud: "aws", Measure: Initialise, Flags: flags, Nodes: nodes}, Results: map[Manager]Result{}}
	for manager, s := range seconds {
		c.Results[manager] = Result{Seconds: s, PeakMiB: 100}
	}
	return c
}

func TestANewRunReplacesAComparisonWhole(t *testing.T) {
	kept := initialising(Tuned, 500, map[Manager]float64{Ours: 1})
	older := initialising(Tuned, 5000, map[Manager]float64{Ours: 2, Upstream: 3})
	newer := initialising(Tuned, 5000, map[Manager]float64{Ours: 4})
	if diff := cmp.Diff(Report{kept, newer}, Report{older, kept}.Merge(Report{newer})); diff != "" {
		t.Error(diff)
	}
}

func TestTargetsAreJudgedAtTheLargestSizeAndLossesKept(t *testing.T) {
	report := Report{}.Merge(Report{
		initialising(Tuned, 5000, map[Manager]float64{Ours: 30, Upstream: 60, Floor: 20}),
		initialising(Tuned, 500, map[Manager]float64{Ours: 2.5, Upstream: 1}),
		initialising(Defaults, 1000, map[Manager]float64{Ours: 8, Upstream: 200}),
	})
	want := table{
		{"Time to initialise, defaults", "aws", "1,000 Nodes", "8 s", "200 s (upstream)", "1/25", "1/20", "yes"},
		{"Time to initialise, tuned", "aws", "5,000 Nodes", "30 s", "60 s (upstream)", "0.50x", "0.59x", "yes"},
		{"Time to initialise, tuned", "aws", "5,000 Nodes", "30 s", "20 s (floor)", "1.50x", "1.20x", "NO"},
		{"Peak memory, tuned", "aws", "5,000 Nodes", "100 MiB", "100 MiB (upstream)", "1.00x", "0.60x", "NO"},
		{"Growth of time with Nodes", "aws", "5,000 Nodes", "30 s", "2.5 s (a tenth of the size)", "12.00x", "10.00x", "NO"},
		{"Growth of memory with Nodes", "aws", "5,000 Nodes", "100 MiB", "100 MiB (a tenth of the size)", "1.00x", "10.00x", "yes"},
	}
	if diff := cmp.Diff(want, report.targets()[1:]); diff != "" {
		t.Error(diff)
	}
	chart := report.chart()
	if err := xml.Unmarshal([]byte(chart), new(struct{})); err != nil {
		t.Error(err)
	}
	if wins, losses := strings.Count(chart, winColour), strings.Count(chart, lossColour); wins != 2 || losses != 1 {
		t.Errorf("the chart has %d wins and %d losses, want 2 and 1", wins, losses)
	}
}
