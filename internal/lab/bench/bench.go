// Package bench measures manager binaries against a real control plane and a
// simulated cloud, and turns the figures into tables and a chart.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"time"

	"github.com/cloudkeel/cloudkeel/internal/sim"
)

// mostOnDefaults bounds the Nodes that are initialised on default flags, with
// which an upstream manager does a few each second.
const mostOnDefaults = 1000

// growth is how many times smaller the run is that shows how costs grow.
const growth = 10

// Workload is a group of measures that share a cluster.
type Workload string

// The workloads.
const (
	NewNodes     Workload = "init"
	RunningNodes Workload = "running"
	NewServices  Workload = "services"
)

// Bench says what to run. Start from Default.
type Bench struct {
	Cloud sim.Definition
	// Binaries must have Ours. The others are run if they are there.
	Binaries  map[Manager]string
	Workloads []Workload
	Flags     []Flags

	// Nodes is the size of the cluster, and Joins how many more come one at a time.
	Nodes, Joins int
	// Services is how many load balancers are made, over as many Nodes.
	Services int
	// Latency is added to every cloud call.
	Latency time.Duration
	// Window is how long calls are counted while Nodes are not Ready.
	Window time.Duration
	// Lull is how long the cloud must go uncalled before work counts as over.
	Lull time.Duration

	// Note is kept with the figures, to say what else the machine was doing.
	Note string
	// Dir holds the managers' logs.
	Dir      string
	Progress io.Writer
}

// Default returns the benchmark that the docs describe.
func Default() Bench {
	return Bench{
		Workloads: []Workload{NewNodes, RunningNodes, NewServices}, Flags: []Flags{Defaults, Tuned},
		Nodes: 5000, Joins: 20, Services: 200,
		Latency: 100 * time.Millisecond, Window: 2 * time.Minute, Lull: 3 * time.Second,
		Progress: io.Discard,
	}
}

var workloads = map[Workload]func(*Bench, context.Context, Flags) (Report, error){
	NewNodes:     (*Bench).newNodes,
	RunningNodes: (*Bench).runningNodes,
	NewServices:  (*Bench).newServices,
}

// Run returns the comparisons that ended, even with an error.
func (b *Bench) Run(ctx context.Context) (report Report, err error) {
	if err := b.validate(); err != nil {
		return nil, err
	}
	for _, workload := range b.Workloads {
		for _, flags := range b.Flags {
			part, err := workloads[workload](b, ctx, flags)
			if report = report.Merge(part); err != nil {
				return report, fmt.Errorf("workload %s on %s flags: %w", workload, flags, err)
			}
		}
	}
	return report, nil
}

func (b *Bench) validate() error {
	var errs []error
	for _, workload := range b.Workloads {
		if workloads[workload] == nil {
			errs = append(errs, fmt.Errorf("there is no workload %q; there are: %s, %s, %s", workload, NewNodes, RunningNodes, NewServices))
		}
	}
	for _, flags := range b.Flags {
		if flags != Defaults && flags != Tuned {
			errs = append(errs, fmt.Errorf("there are no flags %q; there are: %s, %s", flags, Defaults, Tuned))
		}
	}
	if b.Nodes < 2 || b.Nodes > mostNodes || b.Services < 1 || b.Services > mostServices {
		errs = append(errs, fmt.Errorf("want 2 to %d Nodes and 1 to %d Services", mostNodes, mostServices))
	}
	for manager, binary := range b.Binaries {
		if _, err := os.Stat(binary); err != nil && (binary != "" || manager == Ours) {
			errs = append(errs, fmt.Errorf("the binary for %s: %w", manager, err))
		}
	}
	return errors.Join(errs...)
}

// canRun reports whether a manager has a binary that takes the flags. Azure's
// has no flag for Node workers, and refuses a second Service worker.
func (b *Bench) canRun(manager Manager, flags Flags) bool {
	return b.Binaries[manager] != "" && (manager != Upstream || flags != Tuned || b.Cloud.Name != "azure")
}

// outcome is what one manager's turn at a workload measured.
type outcome map[Measure]Result

// compare gives each manager its turn, and sets their results side by side.
func (b *Bench) compare(setting Setting, managers []Manager, turn func(Manager) (outcome, error)) (Report, error) {
	setting.Cloud = b.Cloud.Name
	results := map[Measure]map[Manager]Result{}
	for _, manager := range managers {
		if !b.canRun(manager, setting.Flags) {
			continue
		}
		fmt.Fprintf(b.Progress, "== %s: %s, %s, %s flags\n", setting.Cloud, manager, setting.size(), setting.Flags)
		measured, err := turn(manager)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", manager, err)
		}
		for measure, result := range measured {
			if results[measure] == nil {
				results[measure] = map[Manager]Result{}
			}
			results[measure][manager] = result
		}
	}
	var report Report
	for measure, byManager := range results {
		setting.Measure = measure
		report = append(report, Comparison{
			Setting: setting, Results: byManager,
			Date: time.Now().UTC().Format(time.DateOnly), CPUs: runtime.NumCPU(), Note: b.Note,
		})
	}
	return report, nil
}
