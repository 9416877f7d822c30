package config

import (
	"reflect"
	"regexp"
	"strings"
	"unicode/utf8"

	"gopkg.in/gcfg.v1"
)

var (
	iniHeader = regexp.MustCompile(`^\[\s*([\pL][\pL\d_-]*)\s*(?:("(?:[^"\\]|\\.)+")\s*)?\]\s*(?:[;#].*)?$`)
	iniKey    = regexp.MustCompile(`(?s)^([\pL][\pL\d_.-]*)[\s\pZ]*(.*)$`)
	// iniValue matches up to a comment: quoted text, escapes and plain characters.
	iniValue = regexp.MustCompile(`(?s)^(?:"(?:[^"\\]|\\.)*"|\\.|[^";#\\])*`)
)

// DecodeINI fills the struct that target points to from the dialect that
// upstream managers read (gcfg's). A struct field of target is a [Section],
// and a map field holds each [Section "name"], or under "" one with no name.
func (f File) DecodeINI(target any) (warnings []string, err error) {
	_, sections := keysOf(reflect.TypeOf(target).Elem())
	p := iniParser{report: newReport(f), sections: sections}
	lines := strings.Split(f.Text, "\n")
	for i := 0; i < len(lines); i++ {
		number, line := i+1, strings.TrimLeft(lines[i], " \t\u00a0")
		switch {
		case strings.TrimSpace(line) == "" || line[0] == ';' || line[0] == '#':
		case line[0] == '[':
			p.header(number, strings.TrimSpace(line))
		default:
			for i+1 < len(lines) && continues(line) {
				i++
				line += "\n" + lines[i]
			}
			p.assignment(number, line)
		}
	}
	return p.bind(p.nodes, target)
}

type iniParser struct {
	*report
	sections map[string]reflect.StructField
	nodes    []*node
	current  *node
}

func (p *iniParser) header(number int, line string) {
	p.current = &node{line: number, kind: sectionNode}
	match := iniHeader.FindStringSubmatch(line)
	if match == nil {
		p.fail(number, "", `not a section header; write [Section] or [Section "name"], with straight quotes, on a line of its own`)
		return
	}
	name, quoted := match[1], match[2]
	field, known := p.sections[strings.ToLower(name)]
	if known && field.Type.Kind() == reflect.Map {
		subsection, ok := unquote(quoted)
		if !ok {
			p.fail(number, name, `a backslash in a section's name must be written \\`)
		}
		p.current.key = subsection
		p.nodes = append(p.nodes, &node{key: name, line: number, kind: sectionNode, children: []*node{p.current}})
		return
	}
	if known && quoted != "" {
		p.fail(number, name, "this section takes no name; write ["+keyOf(field)+"]")
	}
	p.current.key = name
	p.nodes = append(p.nodes, p.current)
}

func (p *iniParser) assignment(number int, line string) {
	match := iniKey.FindStringSubmatch(line)
	if match == nil {
		p.fail(number, "", "not a setting; write key = value, or start a comment with ; or #")
		return
	}
	n := &node{key: match[1], line: number}
	switch rest := match[2]; {
	case rest == "" || rest[0] == ';' || rest[0] == '#':
		n.kind = bareNode
	case rest[0] == '=':
		n.value = p.value(n, rest[1:])
	default:
		p.fail(number, n.key, "want = after the key")
		return
	}
	if p.current == nil {
		p.fail(number, n.key, "outside any section; put a header such as [Global] above it")
		return
	}
	p.current.children = append(p.current.children, n)
}

func (p *iniParser) value(n *node, text string) string {
	path := n.key
	if p.current != nil {
		path = join(p.current.key, n.key)
	}
	raw := iniValue.FindString(text)
	rest := text[len(raw):]
	cutShort := rest != "" && raw == strings.TrimRight(raw, " \t\"")
	raw = strings.TrimLeft(raw, " \t\u00a0")
	value, ok := unquote(raw)
	switch {
	case !utf8.ValidString(raw):
		p.fail(n.line, path, "the value is not UTF-8; save the file as UTF-8")
	case strings.HasPrefix(rest, `"`):
		p.fail(n.line, path, `a quote is never closed; write a quote inside a value as \"`)
	case !ok || strings.HasPrefix(rest, `\`):
		p.fail(n.line, path, `a backslash must be written \\, and the value put in double quotes`)
	case strings.HasPrefix(raw, "“") || strings.HasPrefix(raw, "‘"):
		p.fail(n.line, path, "the value starts with a curly quote; use straight double quotes")
	case len(value) > 1 && raw[0] == '\'' && strings.HasSuffix(value, "'"):
		p.warn(n.line, path, "single quotes are part of the value; use double quotes if they are not meant to be")
	case cutShort:
		p.warn(n.line, path, "the value ends at "+rest[:1]+", which starts a comment; put it in double quotes to keep the rest")
	}
	return value
}

// continues reports whether a setting ends in a backslash outside a comment.
func continues(line string) bool {
	return line[len(iniValue.FindString(line)):] == `\`
}

// unquote leaves a value's meaning to gcfg, so that it is exactly upstream's.
func unquote(raw string) (value string, ok bool) {
	var parsed struct{ S struct{ V string } }
	err := gcfg.ReadStringInto(&parsed, "[s]\nv="+raw+"\n")
	return parsed.S.V, err == nil
}
