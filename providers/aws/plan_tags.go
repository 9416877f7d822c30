package aws

import (
	"context"
	"errors"
	"slices"

	"github.com/cloudkeel/cloudkeel/internal/commas"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// tagged is a resource whose tags are kept up to date.
type tagged struct {
	kind, name string
	// have is nil if the credentials may not read the tags.
	have   tags
	add    func(context.Context, tags) error
	remove func(ctx context.Context, keys []string) error
}

func (p *planner) groupTags(s spec) tags {
	return s.tags.with(p.cluster.ownership())
}

func (p *planner) balancerTags(s spec) tags {
	return p.groupTags(s).with(tags{serviceNameTag: p.names.qualified()})
}

// planTags adds what is missing. It removes only tags that were seen to leave
// the annotation: any other may be somebody else's.
func (p *planner) planTags(resource tagged, wanted func(spec) tags) {
	want, before, have := wanted(p.spec), wanted(p.previous), resource.have
	if have == nil {
		have = before
	}
	change := driver.Change{Verb: driver.Update, Kind: resource.kind, Name: resource.name, Optional: true}
	if missing := differing(want, have); len(missing) > 0 {
		change.Detail = "set tags " + commas.Few(missing.keys())
		change.Apply = func(ctx context.Context) error { return resource.add(ctx, missing) }
		p.plan.Add(change)
	}
	dropped := slicesx.Where(before.keys(), func(key string) bool { return !want.has(key) && have.has(key) && have[key] == before[key] })
	if len(dropped) > 0 {
		change.Detail = "remove tags " + commas.Few(dropped)
		change.Apply = func(ctx context.Context) error { return resource.remove(ctx, dropped) }
		p.plan.Add(change)
	}
}

// differing returns the pairs of want that have lacks.
func differing(want, have tags) tags {
	missing := tags{}
	for key, value := range want {
		if !have.has(key) || have[key] != value {
			missing[key] = value
		}
	}
	return missing
}

// unlessForbidden notes a field that the credentials may not read, and returns
// any other error.
func (p *planner) unlessForbidden(field string, err error) error {
	if !errors.Is(err, driver.ErrForbidden) {
		return err
	}
	if !slices.Contains(p.plan.Unchecked, field) {
		p.plan.Unchecked = append(p.plan.Unchecked, field)
	}
	return nil
}
