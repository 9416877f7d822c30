package config

import (
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// mostYAMLMappings stops aliases that refer to themselves or multiply.
const mostYAMLMappings = 10_000

var (
	yamlErrorLine = regexp.MustCompile(`^yaml: line (\d+): `)
	tabIndent     = regexp.MustCompile(`(?m)^ *\t+`)
	spaceIndent   = regexp.MustCompile(`(?m)^ +[^\s#]`)
)

// DecodeYAML fills the struct that target points to from YAML. A slice takes a
// list or one value. A key with no value counts as absent.
func (f File) DecodeYAML(target any) (warnings []string, err error) {
	p := yamlParser{report: newReport(f)}
	var nodes []*node
	switch root := p.parse(f.Text); {
	case root == nil || isNull(root):
	case root.Kind != yaml.MappingNode:
		p.fail(root.Line, "", "not a setting; write key: value")
	default:
		nodes = p.mapping(root, reflect.TypeOf(target).Elem(), "")
	}
	if p.mappings > mostYAMLMappings {
		p.fail(0, "", "too many sections; check for an alias that refers to itself")
	}
	return p.bind(nodes, target)
}

type yamlParser struct {
	*report
	mappings int
}

// parse returns nil for an empty or broken file.
func (p *yamlParser) parse(text string) *yaml.Node {
	var document yaml.Node
	err := yaml.Unmarshal([]byte(text), &document)
	// YAML forbids tabs, but their meaning is plain if no line uses spaces.
	if err != nil && !spaceIndent.MatchString(text) {
		spaced := tabIndent.ReplaceAllStringFunc(text, strings.NewReplacer("\t", "        ").Replace)
		if yaml.Unmarshal([]byte(spaced), &document) == nil {
			err = nil
		}
	}
	if err != nil {
		line, cure := diagnoseYAML(text, err)
		p.fail(line, "", "not valid YAML; "+cure)
		return nil
	}
	if len(document.Content) == 0 {
		return nil
	}
	return document.Content[0]
}

// diagnoseYAML stands in for the parser's message, which can quote a value.
func diagnoseYAML(text string, err error) (line int, cure string) {
	lineAt := func(offset int) int { return 1 + strings.Count(text[:offset], "\n") }
	if at := tabIndent.FindStringIndex(text); at != nil {
		return lineAt(at[0]), "indent with spaces, not tabs"
	}
	if at := strings.IndexRune(text, '\u00a0'); at >= 0 {
		return lineAt(at), "replace the no-break space with a plain one"
	}
	if match := yamlErrorLine.FindStringSubmatch(err.Error()); match != nil {
		line, _ = strconv.Atoi(match[1]) // the pattern admits only digits
	}
	return line, "check the indentation, and put a value that holds any of :#*&!%@{[` in single quotes"
}

// mapping converts the keys of m, which will fill a value of type t.
func (p *yamlParser) mapping(m *yaml.Node, t reflect.Type, path string) []*node {
	if p.mappings++; p.mappings > mostYAMLMappings {
		return nil
	}
	var own, merged []*node
	for pair := range slices.Chunk(m.Content, 2) {
		key, value := pair[0], dealias(pair[1])
		if key.ShortTag() != "!!merge" {
			own = append(own, p.setting(key, value, t, join(path, key.Value))...)
			continue
		}
		for _, source := range itemsOf(value) {
			if source = dealias(source); source.Kind != yaml.MappingNode {
				p.fail(key.Line, join(path, key.Value), "want a section to merge")
				continue
			}
			merged = overlay(merged, p.mapping(source, t, path))
		}
	}
	return overlay(own, merged)
}

// setting converts one key of a value of type parent. A list repeats the key.
func (p *yamlParser) setting(key, value *yaml.Node, parent reflect.Type, path string) []*node {
	t, known := typeOfKey(parent, key.Value)
	switch {
	case !known:
		return []*node{{key: key.Value, line: key.Line}} // for the binder to report
	case isNull(value) && value.Anchor != "":
		p.warn(key.Line, path, "no value, because & starts an anchor; put the value in single quotes")
		return nil
	case isNull(value) && parent.Kind() == reflect.Map && t.Kind() == reflect.Struct:
		return []*node{{key: key.Value, line: key.Line, kind: sectionNode}}
	case t.Kind() == reflect.Slice && !reflect.PointerTo(t).Implements(textUnmarshaler):
		var nodes []*node
		for _, item := range itemsOf(value) {
			nodes = append(nodes, p.value(key.Value, item.Line, dealias(item), indirect(t.Elem()), path)...)
		}
		return nodes
	}
	return p.value(key.Value, key.Line, value, t, path)
}

func (p *yamlParser) value(key string, line int, value *yaml.Node, t reflect.Type, path string) []*node {
	switch {
	case isNull(value):
	case value.Kind == yaml.SequenceNode:
		p.fail(line, path, "this key takes no list")
	case value.Kind == yaml.MappingNode:
		return []*node{{key: key, line: line, kind: sectionNode, children: p.mapping(value, t, path)}}
	case value.Style&yaml.TaggedStyle != 0 && value.ShortTag() != "!!str":
		p.fail(line, path, "! starts a YAML tag; put the value in single quotes")
	default:
		return []*node{{key: key, line: line, value: value.Value}}
	}
	return nil
}

var textUnmarshaler = reflect.TypeFor[interface{ UnmarshalText([]byte) error }]()

func typeOfKey(parent reflect.Type, key string) (reflect.Type, bool) {
	if parent.Kind() == reflect.Map {
		return indirect(parent.Elem()), true
	}
	if parent.Kind() == reflect.Struct {
		_, fields := keysOf(parent)
		if field, ok := fields[strings.ToLower(key)]; ok {
			return indirect(field.Type), true
		}
	}
	return nil, false
}

func indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// overlay returns top, and the keys of below that top lacks.
func overlay(top, below []*node) []*node {
	return append(top, slices.DeleteFunc(below, func(b *node) bool {
		return slices.ContainsFunc(top, func(t *node) bool { return strings.EqualFold(t.key, b.key) })
	})...)
}

func itemsOf(value *yaml.Node) []*yaml.Node {
	if value.Kind == yaml.SequenceNode {
		return value.Content
	}
	return []*yaml.Node{value}
}

func dealias(value *yaml.Node) *yaml.Node {
	if value.Kind == yaml.AliasNode {
		return value.Alias
	}
	return value
}

func isNull(value *yaml.Node) bool { return value.ShortTag() == "!!null" }
