package discovery

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

type schema struct {
	Ref                                      string `json:"$ref"`
	Type, Format, Pattern, Default, Location string
	Enum                                     []string
	Required                                 bool
	Properties                               map[string]*schema
	Items, AdditionalProperties              *schema
	Annotations                              struct{ Required []string }
}

var patterns sync.Map // compiled, by their text

type checker struct {
	api *API
	// method is the ID whose required fields count. It is empty for a reply.
	method   string
	problems []error
}

func (c *checker) fail(path, problem string) {
	c.problems = append(c.problems, fmt.Errorf("%s: %s", path, problem))
}

func (c *checker) body(path string, s *schema, data []byte) {
	var value any
	switch {
	case s == nil && len(data) > 0:
		c.fail(path, "the method has none")
	case s == nil:
	case json.Unmarshal(data, &value) != nil:
		c.fail(path, "not JSON")
	default:
		c.value(path, s, value)
	}
}

func (c *checker) value(path string, s *schema, value any) {
	if s.Ref != "" {
		s = c.api.Schemas[s.Ref]
	}
	fits := s.Type == "any"
	switch typed := value.(type) {
	case nil:
		fits = true
	case bool:
		fits = fits || s.Type == "boolean"
	case float64:
		fits = fits || s.Type == "number" || s.Type == "integer" && typed == float64(int64(typed))
	case string:
		if s.Type == "string" {
			fits = true
			c.text(path, s, typed)
		}
	case []any:
		if s.Type == "array" {
			fits = true
			for _, item := range typed {
				c.value(path+"[]", s.Items, item)
			}
		}
	case map[string]any:
		if s.Type == "object" {
			fits = true
			c.object(path, s, typed)
		}
	}
	if !fits {
		c.fail(path, "want type "+s.Type)
	}
}

func (c *checker) object(path string, s *schema, fields map[string]any) {
	for name, value := range fields {
		switch property := s.Properties[name]; {
		case property != nil && name == "kind" && property.Default != "" && value != property.Default:
			c.fail(path+".kind", "want "+property.Default)
		case property != nil:
			c.value(path+"."+name, property, value)
		case s.AdditionalProperties != nil:
			c.value(path+"."+name, s.AdditionalProperties, value)
		default:
			c.fail(path+"."+name, "no such field")
		}
	}
	if c.method == "" {
		return
	}
	for name, property := range s.Properties {
		if fields[name] == nil && slices.Contains(property.Annotations.Required, c.method) {
			c.fail(path+"."+name, "required")
		}
	}
}

func (c *checker) text(path string, s *schema, text string) {
	if len(s.Enum) > 0 && !slices.Contains(s.Enum, text) {
		c.fail(path, fmt.Sprintf("%q is not one of %q", text, s.Enum))
	}
	if s.Pattern != "" && !compiled(s.Pattern).MatchString(text) {
		c.fail(path, fmt.Sprintf("%q does not match %s", text, s.Pattern))
	}
	var err error
	switch s.Format {
	case "int64", "int32":
		_, err = strconv.ParseInt(text, 10, 64)
	case "uint64", "uint32":
		_, err = strconv.ParseUint(text, 10, 64)
	case "byte":
		_, err = base64.StdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/").Replace(text))
	}
	if err != nil {
		c.fail(path, "want format "+s.Format)
	}
}

func compiled(pattern string) *regexp.Regexp {
	known, ok := patterns.Load(pattern)
	if !ok {
		known, _ = patterns.LoadOrStore(pattern, regexp.MustCompile("^(?:"+pattern+")$"))
	}
	return known.(*regexp.Regexp)
}
