package config

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	gcfgtypes "gopkg.in/gcfg.v1/types"

	"github.com/cloudkeel/cloudkeel/internal/suggest"
)

// node is a key in a file of any format. A list is a key that repeats.
type node struct {
	key      string
	line     int
	kind     nodeKind
	value    string
	children []*node
}

type nodeKind int

const (
	scalarNode  nodeKind = iota
	sectionNode          // has children
	bareNode             // a key with no value at all
)

// bind fills the struct that target points to, and validates it.
func (r *report) bind(nodes []*node, target any) (warnings []string, err error) {
	if len(r.errs) == 0 {
		r.bindStruct(nodes, reflect.ValueOf(target).Elem(), "")
	}
	if validator, ok := target.(Validator); ok && len(r.errs) == 0 {
		r.locate(validator.Validate())
	}
	return r.warnings, errors.Join(r.errs...)
}

func (r *report) bindStruct(nodes []*node, target reflect.Value, path string) {
	keys, fields := keysOf(target.Type())
	for _, n := range nodes {
		field, known := fields[strings.ToLower(n.key)]
		nearest := func() string { return suggest.Nearest(n.key, keys) }
		switch {
		case known:
			r.bindValue(n, target.FieldByIndex(field.Index), join(path, keyOf(field)))
		case respelled(n.key, nearest()):
			// Ignoring what is plainly a known key would run with the wrong settings.
			r.fail(n.line, join(path, n.key), "write it as "+nearest())
		default:
			r.warn(n.line, join(path, n.key), "unknown, so ignored; the nearest known name is "+nearest())
		}
	}
}

func (r *report) bindValue(n *node, target reflect.Value, path string) {
	_, isText := target.Addr().Interface().(encoding.TextUnmarshaler)
	kind := target.Kind()
	switch {
	case kind == reflect.Pointer:
		if target.IsNil() {
			target.Set(reflect.New(target.Type().Elem()))
		}
		r.bindValue(n, target.Elem(), path)
	case kind == reflect.Slice && !isText:
		r.bindItem(n, target, path)
	case (kind == reflect.Struct || kind == reflect.Map) && !isText:
		r.bindSection(n, target, path)
	case n.kind == sectionNode:
		r.fail(n.line, path, "want a value, not a section")
	default:
		if earlier, repeated := r.lines[strings.ToLower(path)]; repeated {
			r.warn(n.line, path, fmt.Sprintf("also set on line %d; the last value counts", earlier))
		}
		if err := setScalar(n, target); err != nil {
			r.fail(n.line, path, err.Error())
		}
	}
	r.lines[strings.ToLower(path)] = n.line
}

func (r *report) bindItem(n *node, list reflect.Value, path string) {
	if n.kind == bareNode {
		list.SetZero()
		return
	}
	item := reflect.New(list.Type().Elem()).Elem()
	r.bindValue(n, item, fmt.Sprintf("%s.%d", path, list.Len()))
	list.Set(reflect.Append(list, item))
}

func (r *report) bindSection(n *node, target reflect.Value, path string) {
	if n.kind == scalarNode {
		r.fail(n.line, path, "want a section, not a value")
		return
	}
	if target.Kind() == reflect.Struct {
		r.bindStruct(n.children, target, path)
		return
	}
	if target.IsNil() {
		target.Set(reflect.MakeMap(target.Type()))
	}
	for _, child := range n.children {
		key, entry := reflect.ValueOf(child.key), reflect.New(target.Type().Elem()).Elem()
		if existing := target.MapIndex(key); existing.IsValid() {
			entry.Set(existing)
		}
		r.bindValue(child, entry, join(path, child.key))
		target.SetMapIndex(key, entry)
	}
}

func setScalar(n *node, target reflect.Value) error {
	if n.kind == bareNode {
		if target.Kind() != reflect.Bool {
			return errors.New("no value; write key = value")
		}
		target.SetBool(true)
		return nil
	}
	switch typed := target.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return typed.UnmarshalText([]byte(n.value))
	case *time.Duration:
		duration, err := time.ParseDuration(n.value)
		*typed = duration
		return want(err, "a duration with a unit, such as 30s")
	}
	switch {
	case target.Kind() == reflect.String:
		target.SetString(n.value)
		return nil
	case target.Kind() == reflect.Bool:
		value, err := gcfgtypes.ParseBool(n.value)
		target.SetBool(value)
		return want(err, "true or false")
	case target.CanInt():
		value, err := strconv.ParseInt(n.value, 10, target.Type().Bits())
		target.SetInt(value)
		return want(err, "a whole number")
	case target.CanUint():
		value, err := strconv.ParseUint(n.value, 10, target.Type().Bits())
		target.SetUint(value)
		return want(err, "a whole number, 0 or more")
	case target.CanFloat():
		value, err := strconv.ParseFloat(n.value, target.Type().Bits())
		target.SetFloat(value)
		return want(err, "a number")
	}
	return fmt.Errorf("a field of type %s cannot be read from a file", target.Type())
}

// want replaces a parser's error, which would repeat the value.
func want(err error, wanted string) error {
	if err != nil {
		return errors.New("want " + wanted)
	}
	return nil
}

// keysOf returns a struct's keys in order, and its fields by lower-case key.
func keysOf(t reflect.Type) ([]string, map[string]reflect.StructField) {
	var keys []string
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(t) {
		if key := keyOf(field); field.IsExported() && !field.Anonymous && key != "-" {
			keys = append(keys, key)
			fields[strings.ToLower(key)] = field
		}
	}
	return keys, fields
}

func keyOf(field reflect.StructField) string {
	return cmp.Or(field.Tag.Get("config"), field.Name)
}

// respelled reports whether typed is key with underscores between its words.
func respelled(typed, key string) bool {
	squeeze := strings.NewReplacer("_", "", "-", "").Replace
	return strings.Contains(typed, "_") && strings.EqualFold(squeeze(typed), squeeze(key))
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
