package gce

import (
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// The scopes of a collection, as parts of a URL pattern.
const (
	global   = "/global"
	regional = "/regions/{region}"
	zonal    = "/zones/{zone}"
)

var namePattern = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)

// urlOf gives a link as real replies do, whatever host was asked.
func urlOf(path string) string { return "https://www.googleapis.com/compute/v1/" + path }

func pathOf(url string) string { return url[max(strings.Index(url, "projects/"), 0):] }

func lastPart(url string) string { return url[strings.LastIndexByte(url, '/')+1:] }

// scopeOf returns the start of a path: a project's global scope, region or zone.
func scopeOf(path string) string {
	parts := strings.Split(path, "/")
	if len(parts) > 3 && parts[2] != "global" {
		return strings.Join(parts[:4], "/")
	}
	return strings.Join(parts[:min(len(parts), 3)], "/")
}

// resolve turns any of the forms in which a request may name a resource into a path.
func (r request) resolve(reference string) string {
	if strings.Contains(reference, "projects/") {
		return pathOf(reference)
	}
	return "projects/" + r.PathValue("project") + "/" + strings.TrimPrefix(reference, "/")
}

// refer checks that a reference is to something in a table, and writes it in full.
func refer[T any](r request, table Table[T], reference *string) (*T, *failure) {
	path := r.resolve(*reference)
	if table[path] == nil {
		return nil, missing(path)
	}
	*reference = urlOf(path)
	return table[path], nil
}

// Table holds resources by their path.
type Table[T any] map[string]*T

// Named returns the first resource with a name, or nil.
func (t Table[T]) Named(name string) *T {
	for _, path := range slices.Sorted(maps.Keys(t)) {
		if lastPart(path) == name {
			return t[path]
		}
	}
	return nil
}

// under returns the resources of one collection, by name.
func (t Table[T]) under(collection string) (items []*T) {
	for _, path := range slices.Sorted(maps.Keys(t)) {
		if strings.HasPrefix(path, collection+"/") {
			items = append(items, t[path])
		}
	}
	return items
}

// find returns the path of a resource that matches, or "".
func (t Table[T]) find(match func(*T) bool) string {
	for path, item := range t {
		if match(item) {
			return path
		}
	}
	return ""
}

// collection serves the methods that most resources have.
type collection[T any] struct {
	name, scope string
	table       func(*State) Table[T]
	// show, if set, fills in the fields that follow from other resources.
	show func(*State, *T)
	// accept checks a resource and fills in its defaults. old is nil for a new
	// one. Without accept, the collection is read-only.
	accept func(r request, item, old *T) *failure
	// user, if set, names something that keeps the resource from being deleted.
	user     func(s *State, url string) string
	editable bool
}

func field[T any](item *T, name string) reflect.Value {
	return reflect.ValueOf(item).Elem().FieldByName(name)
}

func (c collection[T]) serve(s *Server) {
	all, one := c.scope+"/"+c.name, c.scope+"/"+c.name+"/{name}"
	s.handle(c.name+".get", false, "GET "+one, func(r request) (any, *failure) { return c.get(r.State, r.path) })
	s.handle(c.name+".list", false, "GET "+all, func(r request) (any, *failure) {
		items := c.table(r.State).under(r.path)
		for _, item := range items {
			c.refresh(r.State, item)
		}
		return paged(r, items)
	})
	if c.accept == nil {
		return
	}
	s.change(c.name+".insert", "POST "+all, c.insert)
	s.change(c.name+".delete", "DELETE "+one, c.delete)
	if c.editable {
		s.change(c.name+".update", "PUT "+one, c.replace)
		s.change(c.name+".patch", "PATCH "+one, c.patch)
	}
}

// edit serves a method that changes one resource as a request of type Body says.
func edit[T, Body any](s *Server, c collection[T], method string, apply func(request, *T, Body) *failure) {
	s.change(c.name+"."+method, "POST "+c.scope+"/"+c.name+"/{name}/"+method, func(r request) *failure {
		item, failed := c.get(r.State, r.parent())
		if failed != nil {
			return failed
		}
		var body Body
		if failed := r.decode(&body); failed != nil {
			return failed
		}
		return apply(r, item, body)
	})
}

func (c collection[T]) refresh(s *State, item *T) {
	if c.show != nil {
		c.show(s, item)
	}
}

func (c collection[T]) get(s *State, path string) (*T, *failure) {
	item := c.table(s)[path]
	if item == nil {
		return nil, notFound(path)
	}
	c.refresh(s, item)
	return item, nil
}

func (c collection[T]) insert(r request) *failure {
	item := new(T)
	if failed := r.decode(item); failed != nil {
		return failed
	}
	name := field(item, "Name").String()
	path := r.path + "/" + name
	switch {
	case !namePattern.MatchString(name):
		return invalid("Invalid value for field 'resource.name': '%s'", name)
	case c.table(r.State)[path] != nil:
		return alreadyExists(path)
	}
	return c.store(r, path, item, nil)
}

func (c collection[T]) replace(r request) *failure {
	old, failed := c.get(r.State, r.path)
	if failed != nil {
		return failed
	}
	item := new(T)
	if failed := r.decode(item); failed != nil {
		return failed
	}
	return c.store(r, r.path, item, old)
}

func (c collection[T]) patch(r request) *failure {
	old, failed := c.get(r.State, r.path)
	if failed != nil {
		return failed
	}
	var target, patch map[string]any
	before, failed := encode(old, "")
	if failed != nil || json.Unmarshal(before, &target) != nil || json.Unmarshal(r.body, &patch) != nil {
		return invalid("the patch is not a JSON object")
	}
	delete(target, "fingerprint") // the patch must bring its own
	if r.body, failed = encode(mergePatch(target, patch), ""); failed != nil {
		return failed
	}
	return c.replace(r)
}

func (c collection[T]) store(r request, path string, item, old *T) *failure {
	field(item, "Name").SetString(lastPart(path))
	field(item, "SelfLink").SetString(urlOf(path))
	if failed := c.accept(r, item, old); failed != nil {
		return failed
	}
	c.table(r.State)[path] = item
	return nil
}

func (c collection[T]) delete(r request) *failure {
	if _, failed := c.get(r.State, r.path); failed != nil {
		return failed
	}
	if c.user != nil {
		if user := c.user(r.State, urlOf(r.path)); user != "" {
			return inUse(r.path, user)
		}
	}
	delete(c.table(r.State), r.path)
	delete(r.Members, r.path)
	return nil
}
