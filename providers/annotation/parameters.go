package annotation

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/suggest"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// NewParameters returns an empty set of StorageClass parameters. Their names
// ignore case. [Reader.Err] refuses any that nothing has read, so call it last.
// Its errors are driver.ErrInvalid.
func NewParameters() *Set {
	return &Set{parameters: true}
}

// Each returns the values of a parameter whose name ends in a placeholder, as in
// "tag_<n>", in the order of their names.
func (k Key[T]) Each(r *Reader, placeholder string) []T {
	prefix := strings.ToLower(strings.TrimSuffix(k.Name(), placeholder))
	var values []T
	for _, name := range slices.Sorted(maps.Keys(r.values)) {
		if ending, ok := strings.CutPrefix(strings.ToLower(name), prefix); ok {
			if value, set := k.With(placeholder, ending).Lookup(r); set {
				values = append(values, value)
			}
		}
	}
	return values
}

// spelling returns the name as the user wrote it.
func (r *Reader) spelling(name string) string {
	if r.set.parameters {
		for _, written := range slices.Sorted(maps.Keys(r.values)) {
			if strings.EqualFold(written, name) {
				return written
			}
		}
	}
	return name
}

func (r *Reader) refuseUnread() {
	known := r.set.names()
	for name := range r.values {
		switch {
		case r.taken[name]:
		case r.spelling(name) != name:
			r.problems[name] = "it is also set as " + r.spelling(name)
		case slices.ContainsFunc(known, func(k string) bool { return strings.EqualFold(k, name) }):
			r.problems[name] = "it has no effect on this kind of volume"
		default:
			r.problems[name] = "not supported; the nearest known one is " + suggest.Nearest(name, known)
		}
	}
}

func (r *Reader) parameterError(name string) error {
	return fmt.Errorf("%w: parameter %s=%q: %s", driver.ErrInvalid, name, r.values[name], r.problems[name])
}
