package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/lab/bench"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

var (
	benchmark = bench.Default()
	floor     = flag.String("floor", "", "bench: the binary with the memory provider")
	out       = flag.String("out", "bin/bench.json", "bench: where the figures go")
)

func init() {
	flag.IntVar(&benchmark.Nodes, "nodes", benchmark.Nodes, "bench: how many Nodes")
	flag.IntVar(&benchmark.Services, "services", benchmark.Services, "bench: how many Services, over as many Nodes")
	flag.StringVar(&benchmark.Note, "note", "", "bench: a remark to keep with the figures")
	flag.Func("workloads", "bench: some of init,running,services", setList(&benchmark.Workloads))
	flag.Func("flags", "bench: some of defaults,tuned", setList(&benchmark.Flags))
}

func setList[T ~string](list *[]T) func(string) error {
	return func(text string) error {
		*list = slicesx.Map(strings.Split(text, ","), func(item string) T { return T(strings.TrimSpace(item)) })
		return nil
	}
}

func runBench(ctx context.Context, dir string, definition sim.Definition) error {
	benchmark.Cloud, benchmark.Dir, benchmark.Progress = definition, dir, os.Stdout
	benchmark.Binaries = map[bench.Manager]string{bench.Ours: *ccm, bench.Upstream: *peer, bench.Floor: *floor}
	report, err := benchmark.Run(ctx)
	if len(report) == 0 {
		return err
	}
	fmt.Printf("\n%s\n", report)
	if saveErr := report.Save(*out); saveErr != nil {
		return errors.Join(err, saveErr)
	}
	fmt.Println("The figures are in", *out)
	return err
}

// runPublish puts the figures of the files that it is given into the docs.
func runPublish(context.Context, string, sim.Definition) error {
	var report bench.Report
	for _, path := range flag.Args()[1:] {
		part, err := bench.Load(path)
		if err != nil {
			return err
		}
		report = report.Merge(part)
	}
	return report.Publish("docs")
}
