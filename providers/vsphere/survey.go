package vsphere

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// vm is a VM with the place where it was found.
type vm struct {
	*entity
	vCenter  *vCenter
	snapshot *snapshot
}

func (m vm) String() string { return fmt.Sprintf("%q in vCenter %s", m.name, m.vCenter.id) }

func listVMs(vms []vm) string { return strings.Join(slicesx.Map(vms, vm.String), " and ") }

// survey is what the vCenters that answered hold.
type survey struct {
	snapshots map[*vCenter]*snapshot
	err       error // why the others did not
}

// survey reads every vCenter afresh, without letting a dead one tie up the
// workers that serve the rest. One that failed last time is waited for only
// until the answers are enough, and one that timed out not at all.
func (c *cloud) survey(ctx context.Context, enough func(survey) bool) survey {
	type answer struct {
		from     *vCenter
		snapshot *snapshot
		err      error
	}
	answers := make(chan answer, len(c.vCenters))
	awaited := map[*vCenter]bool{}
	for _, vc := range c.vCenters {
		switch err := vc.inventory.lastError(); {
		case err == nil:
			awaited[vc] = true
		case isTimeout(err) && len(c.vCenters) > 1:
			vc.inventory.probe(ctx)
			answers <- answer{from: vc, err: err}
			continue
		}
		go func() {
			snapshot, err := vc.inventory.recent(ctx, 0)
			answers <- answer{vc, snapshot, err}
		}()
	}
	s := survey{snapshots: map[*vCenter]*snapshot{}}
	for range c.vCenters {
		a := <-answers
		if s.err = errors.Join(s.err, a.err); a.err == nil {
			s.snapshots[a.from] = a.snapshot
		}
		if delete(awaited, a.from); len(awaited) == 0 && enough(s) {
			break
		}
	}
	return s
}

// remembered is the survey of what each vCenter last said.
func (c *cloud) remembered() survey {
	s := survey{snapshots: map[*vCenter]*snapshot{}}
	for _, vc := range c.vCenters {
		s.snapshots[vc] = vc.lastSnapshot()
	}
	return s
}

// withUUID takes the canonical form.
func (s survey) withUUID(uuid biosUUID) []vm {
	return s.collect(func(in *snapshot) []*entity { return in.byUUID[uuid] })
}

// named prefers a guest's host name to its addresses.
func (s survey) named(name string) []vm {
	name = normalName(name)
	vms := s.collect(func(in *snapshot) []*entity { return in.byName[name] })
	return prefer(vms, func(m vm) bool { return normalName(m.hostName) == name })
}

// collect counts a VM once, though two entries for one server may both show it.
func (s survey) collect(pick func(*snapshot) []*entity) []vm {
	var found []vm
	for vc, snapshot := range s.snapshots {
		for _, e := range pick(snapshot) {
			found = append(found, vm{e, vc, snapshot})
		}
	}
	slices.SortFunc(found, func(a, b vm) int {
		return cmp.Or(cmp.Compare(a.vCenter.id, b.vCenter.id), cmp.Compare(a.ref.Value, b.ref.Value))
	})
	var vms []vm
	for _, m := range found {
		if !slices.ContainsFunc(vms, m.is) {
			vms = append(vms, m)
		}
	}
	return vms
}

func (m vm) is(other vm) bool {
	return m.ref == other.ref && m.vCenter.settings.address() == other.vCenter.settings.address()
}

// prefer narrows vms to those that match, if any does.
func prefer(vms []vm, match func(vm) bool) []vm {
	if matches := slicesx.Where(vms, match); len(matches) > 0 {
		return matches
	}
	return vms
}
