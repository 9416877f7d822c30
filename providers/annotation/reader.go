package annotation

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/suggest"
)

// Error is a bad annotation. The core reports it as a Warning Event.
type Error struct {
	Name, Value, Problem string
}

func (e *Error) Error() string {
	return fmt.Sprintf("annotation %s=%q: %s", e.Name, e.Value, e.Problem)
}

// Reader reads one Service's annotations and gathers what is wrong with them,
// so that a user hears of every mistake at once.
type Reader struct {
	set      *Set
	values   map[string]string
	taken    map[string]bool
	problems map[string]string
	warnings []string
}

// Read returns a reader of annotations, which it does not change.
func (s *Set) Read(annotations map[string]string) *Reader {
	r := &Reader{set: s, values: annotations, taken: map[string]bool{}, problems: map[string]string{}}
	for _, d := range s.declarations {
		if d.refused && r.take(d.name) != "" {
			r.reject(d.name, "not supported: "+d.meaning)
		}
	}
	return r
}

// Err returns an [Error] for each bad or refused annotation, joined, or nil.
func (r *Reader) Err() error {
	if r.set.parameters {
		r.refuseUnread()
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(r.problems)) {
		if r.set.parameters {
			errs = append(errs, r.parameterError(name))
		} else {
			errs = append(errs, &Error{Name: name, Value: r.values[name], Problem: r.problems[name]})
		}
	}
	return errors.Join(errs...)
}

// Warnings returns the recorded concerns, and one for each annotation under
// the set's prefix that nothing has read. Call it last.
func (r *Reader) Warnings() []string {
	known := r.set.names()
	for _, name := range slices.Sorted(maps.Keys(r.values)) {
		switch {
		case r.taken[name] || !strings.HasPrefix(name, r.set.prefix):
		case slices.Contains(known, name):
			r.warn(name, "it has no effect on this kind of load balancer")
		default:
			r.warn(name, "it is unknown and has no effect; the nearest known one is "+suggest.Nearest(name, known))
		}
	}
	return slices.Clone(r.warnings)
}

func (r *Reader) take(name string) string {
	name = r.spelling(name)
	r.taken[name] = true
	return strings.TrimSpace(r.values[name])
}

func (r *Reader) reject(name, problem string) {
	name = r.spelling(name)
	if _, rejected := r.problems[name]; !rejected {
		r.problems[name] = problem
	}
}

func (r *Reader) warn(name, concern string) {
	if warning := fmt.Sprintf("Annotation %s: %s.", name, concern); !slices.Contains(r.warnings, warning) {
		r.warnings = append(r.warnings, warning)
	}
}
