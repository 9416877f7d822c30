// Package annotation declares a provider's Service annotations once, for
// parsing, for warnings and for the reference page. It does the same for
// StorageClass parameters.
//
//	var (
//		annotations = annotation.NewSet("example.com/load-balancer-")
//		internal    = annotations.Bool("internal", "Gives the load balancer a private address.")
//	)
//
//	r := annotations.Read(service.Annotations)
//	private := internal.Get(r)
//	if err := r.Err(); err != nil { ... }
package annotation

import (
	"fmt"
	"strings"
)

// Set is a provider's annotations. Declare them all before the first Read.
type Set struct {
	prefix       string
	parameters   bool
	declarations []*declaration
}

type declaration struct {
	name, kind, fallback, meaning string
	refused                       bool
}

// NewSet returns an empty set. Names declared in it get the prefix, unless
// they contain a slash.
func NewSet(prefix string) *Set {
	return &Set{prefix: prefix}
}

func (s *Set) declare(name, kind, meaning string) *declaration {
	if !strings.Contains(name, "/") {
		name = s.prefix + name
	}
	d := &declaration{name: name, kind: kind, meaning: meaning}
	s.declarations = append(s.declarations, d)
	return d
}

func (s *Set) names() []string {
	var names []string
	for _, d := range s.declarations {
		names = append(names, d.name)
	}
	return names
}

// Refuse declares an annotation that the cloud's upstream manager honours and
// this provider does not. A Service that sets it gets an error with the reason.
func (s *Set) Refuse(name, reason string) {
	s.declare(name, "refused", reason).refused = true
}

// Markdown returns the reference table. Names stand without the set's prefix.
func (s *Set) Markdown() string {
	var table strings.Builder
	heading := "Annotation"
	if s.parameters {
		heading = "Parameter"
	}
	fmt.Fprintf(&table, "| %s | Type | Default | Meaning |\n|---|---|---|---|\n", heading)
	for _, d := range s.declarations {
		fmt.Fprintf(&table, "| `%s` | %s | %s | %s |\n", strings.TrimPrefix(d.name, s.prefix), d.kind, d.fallback, d.meaning)
	}
	return table.String()
}

// Key is one annotation, with values of type T.
type Key[T any] struct {
	declared *declaration
	parse    func(string) (T, error)
	fallback T
}

// Declare adds an annotation with its own parser, which gets the value without
// surrounding spaces. kind names the type on the reference page.
func Declare[T any](s *Set, name, kind, meaning string, parse func(string) (T, error)) Key[T] {
	return Key[T]{declared: s.declare(name, kind, meaning), parse: parse}
}

// Default returns the key with a value for Services that do not set it.
func (k Key[T]) Default(value T) Key[T] {
	k.fallback = value
	k.declared.fallback = fmt.Sprintf("`%v`", value)
	return k
}

// Name returns the annotation's full name.
func (k Key[T]) Name() string { return k.declared.name }

// Lookup returns the value, and whether the Service sets a good one. An empty
// value counts as not set. A bad one is recorded in r.
func (k Key[T]) Lookup(r *Reader) (value T, set bool) {
	text := r.take(k.Name())
	if text == "" {
		return k.fallback, false
	}
	value, err := k.parse(text)
	if err != nil {
		k.Reject(r, err.Error())
		return k.fallback, false
	}
	return value, true
}

// Get returns the value, or the default.
func (k Key[T]) Get(r *Reader) T {
	return k.Or(r, k.fallback)
}

// Or returns the value, or a default that depends on the caller's case.
func (k Key[T]) Or(r *Reader, fallback T) T {
	if value, set := k.Lookup(r); set {
		return value
	}
	return fallback
}

// Reject records that the value cannot be used, for a reason that its parser
// cannot see.
func (k Key[T]) Reject(r *Reader, problem string) {
	r.reject(k.Name(), problem)
}

// Warn records that the value may not mean what its author thinks.
func (k Key[T]) Warn(r *Reader, concern string) {
	r.warn(k.Name(), concern)
}
