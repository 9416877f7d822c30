package aws

import (
	"encoding/xml"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// apiError is a refusal. Handlers raise it with panic, as encoding/json does,
// so that they read as the list of checks that AWS makes.
type apiError struct {
	status        int
	code, message string
}

// require refuses the call unless ok. No handler changes state before its
// last check.
func require(ok bool, code, format string, args ...any) {
	if !ok {
		panic(apiError{status: 400, code: code, message: fmt.Sprintf(format, args...)})
	}
}

// must returns a resource that was found, or refuses the call.
func must[T any](resource *T, code, id string) *T {
	require(resource != nil, code, "%s does not exist", id)
	return resource
}

// params reads the Query protocol's flat keys, below a prefix.
type params struct {
	values url.Values
	prefix string
}

func (p params) has(key string) bool    { return p.values.Has(p.prefix + key) }
func (p params) text(key string) string { return p.values.Get(p.prefix + key) }

func (p params) textOr(key, fallback string) string {
	if p.has(key) {
		return p.text(key)
	}
	return fallback
}

func (p params) required(key string) string {
	require(p.text(key) != "", "MissingParameter", "%s is required", p.prefix+key)
	return p.text(key)
}

func (p params) number(key string, fallback int) int {
	if !p.has(key) {
		return fallback
	}
	n, err := strconv.Atoi(p.text(key))
	require(err == nil, "InvalidParameterValue", "%s is not a number", p.prefix+key)
	return n
}

func (p params) numberIn(key string, fallback, least, most int) int {
	n := p.number(key, fallback)
	require(least <= n && n <= most, "ValidationError", "%s must be from %d to %d", p.prefix+key, least, most)
	return n
}

// texts returns key.1, key.2 and so on.
func (p params) texts(key string) []string {
	var texts []string
	for i := 1; p.has(fmt.Sprint(key, ".", i)); i++ {
		texts = append(texts, p.text(fmt.Sprint(key, ".", i)))
	}
	return texts
}

// items returns the structures key.1, key.2 and so on.
func (p params) items(key string) []params {
	prefix, count := p.prefix+key+".", 0
	for name := range p.values {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			index, _, _ := strings.Cut(rest, ".")
			n, _ := strconv.Atoi(index)
			count = max(count, n)
		}
	}
	items := make([]params, count)
	for i := range items {
		items[i] = params{p.values, fmt.Sprint(prefix, i+1, ".")}
	}
	return items
}

// column returns one field of each structure in a list.
func (p params) column(key, field string) []string {
	var texts []string
	for _, item := range p.items(key) {
		texts = append(texts, item.text(field))
	}
	return texts
}

func (p params) pairs(key string) map[string]string {
	pairs := map[string]string{}
	for _, item := range p.items(key) {
		_, repeated := pairs[item.required("Key")]
		require(!repeated, "DuplicateTagKeys", "%s is given twice", item.text("Key"))
		pairs[item.text("Key")] = item.text("Value")
	}
	return pairs
}

// page returns one page of items and the token of the next.
func page[T any](items []T, token string, size int) (_ []T, next string) {
	start := 0
	if token != "" {
		var err error
		start, err = strconv.Atoi(token)
		require(err == nil && start >= 0, "InvalidParameterValue", "bad paging token")
	}
	items = items[min(start, len(items)):]
	if size > 0 && len(items) > size {
		return items[:size], strconv.Itoa(start + size)
	}
	return items, ""
}

// element is a piece of an XML reply.
type element string

func el(name string, children ...element) element {
	var b strings.Builder
	b.WriteString("<" + name + ">")
	for _, child := range children {
		b.WriteString(string(child))
	}
	b.WriteString("</" + name + ">")
	return element(b.String())
}

func text[T string | int | bool](value T) element {
	var b strings.Builder
	_ = xml.EscapeText(&b, fmt.Append(nil, value)) // a Builder does not fail
	return element(b.String())
}

func val[T string | int | bool](name string, value T) element { return el(name, text(value)) }

// opt leaves an empty value out.
func opt(name, value string) element {
	if value == "" {
		return ""
	}
	return val(name, value)
}

func all(parts ...element) element {
	var b strings.Builder
	for _, part := range parts {
		b.WriteString(string(part))
	}
	return element(b.String())
}

func list[T any](name, itemName string, items []T, render func(T) element) element {
	children := make([]element, len(items))
	for i, item := range items {
		children[i] = el(itemName, render(item))
	}
	return el(name, children...)
}

// set is a list as EC2 writes it, and members as the load-balancing APIs do.
func set[T any](name string, items []T, render func(T) element) element {
	return list(name, "item", items, render)
}

func members[T any](name string, items []T, render func(T) element) element {
	return list(name, "member", items, render)
}

func pairMembers(name string, pairs map[string]string) element {
	return members(name, sortedKeys(pairs), func(key string) element { return all(val("Key", key), val("Value", pairs[key])) })
}
