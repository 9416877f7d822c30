package operator

import (
	"fmt"
	"io"
	"sync"

	"golang.org/x/sync/errgroup"
)

// workers is how many objects are looked at side by side.
const workers = 8

// Progress tells a person what a command is doing. A nil one says nothing. It
// is safe for concurrent use.
type Progress struct {
	Out io.Writer

	mu          sync.Mutex
	stage       string
	done, total int
}

// Tick prints the present stage. Call it on a timer, and quick work is silent.
func (p *Progress) Tick() {
	p.with(func() {
		if p.total > 0 {
			fmt.Fprintf(p.Out, "%s: %d of %d\n", p.stage, p.done, p.total)
		} else if p.stage != "" {
			fmt.Fprintf(p.Out, "%s...\n", p.stage)
		}
	})
}

// Begin starts a stage of total steps, or of unknown length if that is 0.
func (p *Progress) Begin(stage string, total int) {
	p.with(func() { p.stage, p.done, p.total = stage, 0, total })
}

func (p *Progress) advance() { p.with(func() { p.done++ }) }

func (p *Progress) say(line string) { p.with(func() { fmt.Fprintln(p.Out, line) }) }

func (p *Progress) with(f func()) {
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		f()
	}
}

// each works through items as one stage, and returns the results in order.
func each[Item, Result any](p *Progress, stage string, items []Item, work func(Item) Result) []Result {
	p.Begin(stage, len(items))
	results := make([]Result, len(items))
	var running errgroup.Group
	running.SetLimit(workers)
	for i, item := range items {
		running.Go(func() error {
			results[i] = work(item)
			p.advance()
			return nil
		})
	}
	_ = running.Wait() // failures are in the results
	return results
}
