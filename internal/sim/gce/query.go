package gce

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const largestPage = 500

// page is a reply to a list call.
type page[T any] struct {
	Items         []T    `json:"items,omitempty"`
	NextPageToken string `json:"nextPageToken,omitempty"`
}

// paged filters items, which are pointers to structs, and cuts out one page.
func paged[T any](r request, items []T) (any, *failure) {
	query := r.URL.Query()
	matches, failed := parseFilter(query.Get("filter"))
	if failed != nil {
		return nil, failed
	}
	size, _ := strconv.Atoi(query.Get("maxResults"))
	if size > largestPage {
		return nil, invalid("maxResults must be at most %d", largestPage)
	}
	if size == 0 || size > r.PageSize {
		size = r.PageSize
	}
	items = slices.DeleteFunc(items, func(item T) bool { return !matches(reflect.ValueOf(item).Elem()) })
	start, _ := strconv.Atoi(query.Get("pageToken"))
	reply := page[T]{Items: items[min(start, len(items)):min(start+size, len(items))]}
	if start+size < len(items) {
		reply.NextPageToken = strconv.Itoa(start + size)
	}
	return reply, nil
}

// parseFilter reads "field eq regexp", alone or several in brackets.
func parseFilter(filter string) (func(reflect.Value) bool, *failure) {
	terms := []string{filter}
	if inner, several := strings.CutPrefix(filter, "("); several {
		terms = strings.Split(strings.TrimSuffix(inner, ")"), ") (")
	}
	patterns := map[string]*regexp.Regexp{}
	for _, term := range slices.DeleteFunc(terms, func(term string) bool { return term == "" }) {
		field, expression, found := strings.Cut(term, " eq ")
		pattern, err := regexp.Compile("^(?:" + expression + ")$")
		if !found || err != nil {
			return nil, invalid("Invalid list filter expression: %s", filter)
		}
		patterns[field] = pattern
	}
	return func(item reflect.Value) bool {
		for name, pattern := range patterns {
			field := item.FieldByNameFunc(func(field string) bool { return strings.EqualFold(field, name) })
			if !field.IsValid() || !pattern.MatchString(fmt.Sprint(field)) {
				return false
			}
		}
		return true
	}, nil
}

// mask is a "fields" parameter. A field with no mask of its own is kept whole.
type mask map[string]mask

// parseMask reads up to a closing bracket, and returns what follows it.
func parseMask(text string) (m mask, rest string) {
	m = mask{}
	for text != "" {
		end := strings.IndexAny(text+",", ",()")
		path, inner := strings.Split(text[:end], "/"), mask(nil)
		if text = text[end:]; strings.HasPrefix(text, "(") {
			inner, text = parseMask(text[1:])
		}
		for i := len(path) - 1; i > 0; i-- {
			inner = mask{path[i]: inner}
		}
		m[path[0]] = inner
		if rest, closed := strings.CutPrefix(text, ")"); closed {
			return m, rest
		}
		text = strings.TrimPrefix(text, ",")
	}
	return m, ""
}

func (m mask) apply(value any) {
	switch typed := value.(type) {
	case []any:
		for _, item := range typed {
			m.apply(item)
		}
	case map[string]any:
		for name, field := range typed {
			if inner, kept := m[name]; !kept {
				delete(typed, name)
			} else if inner != nil {
				inner.apply(field)
			}
		}
	}
}

func encode(result any, fields string) ([]byte, *failure) {
	data, err := json.Marshal(result)
	if err == nil && fields != "" {
		var tree any
		if err = json.Unmarshal(data, &tree); err == nil {
			m, _ := parseMask(fields)
			m.apply(tree)
			data, err = json.Marshal(tree)
		}
	}
	if err != nil {
		return nil, invalid("%v", err)
	}
	return data, nil
}

// mergePatch returns target with a JSON merge patch applied.
func mergePatch(target, patch any) any {
	fields, isObject := patch.(map[string]any)
	merged, wasObject := target.(map[string]any)
	if !isObject || !wasObject {
		return patch
	}
	for name, value := range fields {
		if merged[name] = mergePatch(merged[name], value); value == nil {
			delete(merged, name)
		}
	}
	return merged
}
