package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"
)

// DecodeJSON fills the struct that target points to from a JSON object. An
// object is a section, an array a repeated key, and null the same as no key.
func (f File) DecodeJSON(target any) (warnings []string, err error) {
	p := jsonParser{report: newReport(f), text: f.Text, tokens: json.NewDecoder(strings.NewReader(f.Text)), line: 1, listed: map[*node]bool{}}
	p.tokens.UseNumber()
	nodes := p.document()
	p.refuseStrayLists(nodes, reflect.TypeOf(target).Elem(), "")
	return p.bind(nodes, target)
}

// refuseStrayLists keeps an array from passing for a key that is set twice.
func (p *jsonParser) refuseStrayLists(nodes []*node, parent reflect.Type, path string) {
	for _, n := range nodes {
		t, known := typeOfKey(parent, n.key)
		switch {
		case !known:
		case t.Kind() == reflect.Slice:
			p.refuseStrayLists(n.children, indirect(t.Elem()), join(path, n.key))
		case p.listed[n]:
			p.fail(n.line, join(path, n.key), "this key takes no list")
			return
		default:
			p.refuseStrayLists(n.children, t, join(path, n.key))
		}
	}
}

type jsonParser struct {
	*report
	text   string
	tokens *json.Decoder
	// line is that of offset, up to which the text has been counted.
	line, offset int
	// listed holds the nodes that came from arrays.
	listed map[*node]bool
}

func (p *jsonParser) document() []*node {
	if strings.TrimSpace(p.text) == "" {
		return nil
	}
	// This pass also bounds the nesting, and leaves Token nothing to fail on.
	var syntax *json.SyntaxError
	if err := json.Unmarshal([]byte(p.text), new(json.RawMessage)); errors.As(err, &syntax) {
		p.failSyntax(int(syntax.Offset))
		return nil
	}
	for number, line := range strings.Split(p.text, "\n") {
		if !utf8.ValidString(line) {
			p.fail(number+1, "", "the line is not UTF-8; save the file as UTF-8")
		}
	}
	if p.next() != json.Delim('{') {
		p.fail(p.line, "", `want an object, such as {"key": "value"}`)
		return nil
	}
	return p.members()
}

// failSyntax explains the byte before offset. The decoder's own message would
// quote it, and it could be part of a secret.
func (p *jsonParser) failSyntax(offset int) {
	before, rest := p.text[:max(offset-1, 0)], p.text[max(offset-1, 0):]
	cure := "check the quotes, commas and braces here"
	switch {
	case strings.HasSuffix(strings.TrimSpace(before), ",") && strings.ContainsAny(rest[:1], "}]"):
		cure = "remove the comma after the last item"
	case strings.HasSuffix(before, `\`):
		cure = `a backslash must be written \\`
	case strings.HasPrefix(rest, "//") || strings.HasPrefix(rest, "/*") || strings.HasPrefix(rest, "#"):
		cure = "JSON has no comments"
	case strings.HasPrefix(rest, "“") || strings.HasPrefix(rest, "‘") || strings.HasPrefix(rest, "'"):
		cure = "use straight double quotes"
	case offset >= len(p.text):
		cure = "the file ends too early, or has more after its last brace"
	}
	p.fail(1+strings.Count(before, "\n"), "", "not valid JSON; "+cure)
}

func (p *jsonParser) next() json.Token {
	token, _ := p.tokens.Token() // the text is known to be valid
	end := int(p.tokens.InputOffset())
	p.line += strings.Count(p.text[p.offset:end], "\n")
	p.offset = end
	return token
}

// members reads an object whose opening brace has been read.
func (p *jsonParser) members() []*node {
	var nodes []*node
	for p.tokens.More() {
		key := fmt.Sprint(p.next())
		nodes = append(nodes, p.value(key, p.line)...)
	}
	p.next()
	return nodes
}

func (p *jsonParser) value(key string, line int) []*node {
	switch token := p.next(); token {
	case nil:
		return nil
	case json.Delim('{'):
		return []*node{{key: key, line: line, kind: sectionNode, children: p.members()}}
	case json.Delim('['):
		var items []*node
		for p.tokens.More() {
			items = append(items, p.value(key, line)...)
		}
		p.next()
		for _, item := range items {
			p.listed[item] = true
		}
		return items
	default:
		return []*node{{key: key, line: line, value: fmt.Sprint(token)}}
	}
}
