package openstack

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// Object is a JSON object in a reply.
type Object = map[string]any

// Request is a call, with the header of its reply.
type Request struct {
	*http.Request
	ReplyHeader http.Header
}

type refusal struct {
	status  int
	message string
}

// Require ends the call with an error reply unless ok.
func Require(ok bool, status int, format string, args ...any) {
	if !ok {
		panic(refusal{status, fmt.Sprintf(format, args...)})
	}
}

func valid(ok bool, format string, args ...any) { Require(ok, http.StatusBadRequest, format, args...) }

func encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// Body returns the keys of the request's body.
func (r *Request) Body() (body map[string]json.RawMessage) {
	valid(json.NewDecoder(r.Request.Body).Decode(&body) == nil, "Malformed request body")
	return body
}

// over returns a copy of base with the request's fields set. Only the allowed
// ones may be given.
func over[T any](base T, raw json.RawMessage, allowed string) *T {
	var given, merged map[string]json.RawMessage
	valid(json.Unmarshal(raw, &given) == nil && given != nil, "The resource is missing from the body")
	for field := range given {
		valid(slices.Contains(strings.Fields(allowed), field), "Unrecognized or read-only attribute %q", field)
	}
	valid(json.Unmarshal(encode(base), &merged) == nil, "Unreadable resource")
	maps.Copy(merged, given)
	var result T
	err := json.Unmarshal(encode(merged), &result)
	valid(err == nil, "Invalid input: %v", err)
	return &result
}

func array(raw json.RawMessage) (items []json.RawMessage) {
	valid(raw == nil || json.Unmarshal(raw, &items) == nil, "Want a list")
	return items
}

func field(raw json.RawMessage, name string) json.RawMessage {
	var fields map[string]json.RawMessage
	valid(json.Unmarshal(raw, &fields) == nil, "Want an object")
	return fields[name]
}

// view returns a resource's fields, with further ones.
func view(resource any, more Object) (fields Object) {
	decoder := json.NewDecoder(bytes.NewReader(encode(resource)))
	decoder.UseNumber()
	if err := decoder.Decode(&fields); err != nil {
		panic(err)
	}
	maps.Copy(fields, more)
	return fields
}

type identified interface{ id() string }

// Find returns the resource with an ID, or nil.
func Find[T identified](items []T, id string) (found T) {
	if i := slices.IndexFunc(items, func(item T) bool { return item.id() == id }); i >= 0 {
		return items[i]
	}
	return found
}

// must is Find for a call, which then fails with 404.
func must[T identified](items []T, id string) T {
	i := slices.IndexFunc(items, func(item T) bool { return item.id() == id })
	Require(i >= 0, http.StatusNotFound, "Resource %s could not be found.", id)
	return items[i]
}

func remove[T any](items *[]T, match func(T) bool) { *items = slices.DeleteFunc(*items, match) }

// filters gives, for each query parameter, the values by which an item matches.
type filters[T any] map[string]func(T) []string

func one(value string) []string { return []string{value} }

// list answers a listing: filtered, paged, and cut to the fields asked for.
func list[T identified](s *State, r *Request, key string, items []T, by filters[T], show func(T) Object) Object {
	query := r.URL.Query()
	for name, wanted := range query {
		if name == "limit" || name == "marker" || name == "fields" {
			continue
		}
		valid(by[name] != nil, "%s is not a simulated filter of %s", name, key)
		if !s.IgnoreFilters {
			items = slices.DeleteFunc(slices.Clone(items), func(item T) bool {
				return !slices.ContainsFunc(by[name](item), func(value string) bool { return slices.Contains(wanted, value) })
			})
		}
	}
	if marker := query.Get("marker"); marker != "" {
		at := slices.IndexFunc(items, func(item T) bool { return item.id() == marker })
		Require(at >= 0 || !strings.HasPrefix(r.URL.Path, "/network/"), http.StatusNotFound, "Resource %s could not be found.", marker)
		valid(at >= 0, "marker %s not found", marker)
		items = items[at+1:]
	}
	limit := s.PageSize
	if asked, err := strconv.Atoi(query.Get("limit")); err == nil && asked > 0 {
		limit = min(limit, asked)
	}
	reply, shown := Object{}, []Object{}
	// A full page links to another, even if that is empty.
	if len(items) >= limit {
		items = items[:limit]
		query.Set("marker", items[limit-1].id())
		reply[key+"_links"] = []Object{{"rel": "next", "href": "http://" + r.Host + r.URL.Path + "?" + query.Encode()}}
	}
	for _, item := range items {
		fields := show(item)
		maps.DeleteFunc(fields, func(name string, _ any) bool { return query.Has("fields") && !slices.Contains(query["fields"], name) })
		shown = append(shown, fields)
	}
	reply[key] = shown
	return reply
}

func plain[T any](resource T) Object { return view(resource, nil) }

func refs(ids ...string) []Object {
	objects := []Object{}
	for _, id := range ids {
		objects = append(objects, Object{"id": id})
	}
	return objects
}
