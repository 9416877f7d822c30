package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/cloudkeel/cloudkeel/providers/drivertest"
	"github.com/cloudkeel/cloudkeel/providers/memory"
)

// newNodes starts each manager on a cluster of tainted Nodes.
func (b *Bench) newNodes(ctx context.Context, flags Flags) (Report, error) {
	initialise := func(nodes int, managers ...Manager) (Report, error) {
		return b.compare(Setting{Flags: flags, Nodes: nodes}, managers, func(manager Manager) (outcome, error) {
			return onStage(ctx, b, func(ctx context.Context, s *stage) (outcome, error) { return s.initialise(ctx, manager, flags, nodes) })
		})
	}
	if flags == Defaults {
		return initialise(min(b.Nodes, mostOnDefaults), Ours, Upstream)
	}
	full, err := initialise(b.Nodes, Ours, Floor, Upstream)
	if err != nil || b.Nodes <= mostOnDefaults {
		return full, err
	}
	small, err := initialise(b.Nodes/growth, Ours)
	return full.Merge(small), err
}

func (s *stage) initialise(ctx context.Context, who Manager, flags Flags, count int) (_ outcome, err error) {
	machines := s.launch(count)
	var more []string
	if who == Floor {
		if more, err = s.moveToMemory(machines); err != nil {
			return nil, err
		}
	}
	if err := s.populate(ctx, machines); err != nil {
		return nil, err
	}
	manager, err := s.start(who, flags, more...)
	if err != nil {
		return nil, err
	}
	if err := s.awaitInitialised(ctx, count); err != nil {
		return nil, err
	}
	measured := outcome{}
	return measured, s.finish(ctx, manager, Initialise, measured)
}

// moveToMemory makes machines the memory provider's, and returns the flags that select it.
func (s *stage) moveToMemory(machines []drivertest.Machine) ([]string, error) {
	var config strings.Builder
	for i, m := range machines {
		machines[i].ProviderID = memory.ProviderID(m.NodeName)
		fmt.Fprintf(&config, "[Instance %q]\nAddress=10.0.%d.%d\nType=m\nZone=a\n", m.NodeName, i/256, i%256)
	}
	path := filepath.Join(s.Dir, "memory.conf")
	return []string{"--cloud-provider=" + memory.Name, "--cloud-config=" + path}, os.WriteFile(path, []byte(config.String()), 0o600)
}
