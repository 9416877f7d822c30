package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
)

// Manager is a contender.
type Manager string

// The contenders.
const (
	Ours     Manager = "ccm"
	Upstream Manager = "upstream"
	// Floor is ccm with a provider that answers at once.
	Floor Manager = "floor"
)

// Flags names a set of command-line flags.
type Flags string

// Defaults are each manager's own. Tuned are the same for all.
const (
	Defaults Flags = "defaults"
	Tuned    Flags = "tuned"
)

// Measure is a piece of work that is measured.
type Measure string

// The measures.
const (
	Initialise     Measure = "initialise Nodes"
	StatusPass     Measure = "status pass"
	JoinByID       Measure = "single joins, with provider ID"
	JoinByName     Measure = "single joins, by name"
	NotReady       Measure = "NotReady Nodes, per minute"
	CreateServices Measure = "create Services"
	Restart        Measure = "restart with Services"
	JoinServices   Measure = "one Node joins Services"
)

var measures = []Measure{Initialise, StatusPass, JoinByID, JoinByName, NotReady, CreateServices, Restart, JoinServices}

// Setting identifies a comparison.
type Setting struct {
	Cloud    string  `json:"cloud"`
	Measure  Measure `json:"measure"`
	Flags    Flags   `json:"flags"`
	Nodes    int     `json:"nodes"`
	Services int     `json:"services,omitempty"`
}

func (s Setting) size() string {
	nodes := count(float64(s.Nodes)) + " Nodes"
	if s.Services > 0 {
		return count(float64(s.Services)) + " Services, " + nodes
	}
	return nodes
}

func (s Setting) compare(other Setting) int {
	return cmp.Or(
		cmp.Compare(slices.Index(measures, s.Measure), slices.Index(measures, other.Measure)), cmp.Compare(s.Cloud, other.Cloud),
		cmp.Compare(s.Flags, other.Flags), cmp.Compare(s.Nodes, other.Nodes), cmp.Compare(s.Services, other.Services))
}

// Result is what a piece of work cost one manager.
type Result struct {
	Seconds float64 `json:"seconds"`
	// Reads and Writes count cloud calls, and Operations says which they were.
	Reads      float64        `json:"reads"`
	Writes     float64        `json:"writes"`
	Operations map[string]int `json:"operations,omitempty"`
	// PeakMiB is the most resident memory since the process began.
	PeakMiB float64 `json:"peakMiB"`
}

func (r Result) seconds() float64 { return r.Seconds }
func (r Result) reads() float64   { return r.Reads }
func (r Result) writes() float64  { return r.Writes }
func (r Result) calls() float64   { return r.Reads + r.Writes }
func (r Result) memory() float64  { return r.PeakMiB }

// Comparison holds results that were taken one after the other, in one run.
type Comparison struct {
	Setting
	Date    string             `json:"date"`
	CPUs    int                `json:"cpus"`
	Note    string             `json:"note,omitempty"`
	Results map[Manager]Result `json:"results"`
}

// Report is a set of comparisons, each with a setting of its own.
type Report []Comparison

// Merge returns both reports in order. Where they share a setting, newer's
// comparison stands whole, so that no ratio mixes two runs.
func (r Report) Merge(newer Report) Report {
	merged := slices.Concat(newer, r)
	slices.SortStableFunc(merged, func(a, b Comparison) int { return a.compare(b.Setting) })
	return slices.CompactFunc(merged, func(a, b Comparison) bool { return a.Setting == b.Setting })
}

// Load reads a report.
func Load(path string) (report Report, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &report); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return report, nil
}

// Save writes the report as JSON, with a line for each comparison.
func (r Report) Save(path string) error {
	data := []byte("[")
	for i, comparison := range r {
		line, err := json.Marshal(comparison)
		if err != nil {
			return err
		}
		if i > 0 {
			data = append(data, ',')
		}
		data = append(append(data, '\n'), line...)
	}
	return os.WriteFile(path, append(data, "\n]\n"...), 0o644)
}
