// Package discovery checks HTTP traffic against the discovery documents that
// Google ships with its Go client, so that the simulator and the provider
// cannot agree on something that the API does not have.
package discovery

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// API is one document.
type API struct {
	ServicePath string
	Parameters  map[string]*schema
	Schemas     map[string]*schema
	resource

	methods map[string][]*method // by verb
}

type resource struct {
	Methods   map[string]*method
	Resources map[string]*resource
}

type method struct {
	ID, HTTPMethod, Path, FlatPath string
	Parameters                     map[string]*schema
	Request, Response              *schema

	segments []string
}

// APIs are several documents.
type APIs []*API

// Load reads documents, such as "compute/v1/compute-api.json", from the version
// of google.golang.org/api that the working directory's module uses.
func Load(names ...string) (APIs, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "google.golang.org/api").Output()
	if err != nil {
		return nil, fmt.Errorf("finding google.golang.org/api: %w", err)
	}
	var apis APIs
	for _, name := range names {
		data, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), name))
		if err != nil {
			return nil, err
		}
		api := &API{methods: map[string][]*method{}}
		if err := json.Unmarshal(data, api); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		api.index(&api.resource)
		apis = append(apis, api)
	}
	return apis, nil
}

func (api *API) index(r *resource) {
	for _, m := range r.Methods {
		m.segments = strings.Split("/"+api.ServicePath+m.FlatPath, "/")
		api.methods[m.HTTPMethod] = append(api.methods[m.HTTPMethod], m)
	}
	for _, child := range r.Resources {
		api.index(child)
	}
}

var placeholder = regexp.MustCompile(`^\{(\w+)\}(:\w+)?$`)

// match returns the path's parameters if it is the method's.
func (m *method) match(segments []string) (map[string]string, bool) {
	if len(segments) != len(m.segments) {
		return nil, false
	}
	for i, want := range m.segments {
		if !strings.HasPrefix(want, "{") && want != segments[i] {
			return nil, false
		}
	}
	values := map[string]string{}
	for i, want := range m.segments {
		if parts := placeholder.FindStringSubmatch(want); parts != nil {
			value, fits := strings.CutSuffix(segments[i], parts[2])
			if values[parts[1]] = value; !fits {
				return nil, false
			}
		}
	}
	return values, true
}

// Check returns all that is wrong with a request, and with its reply if that is
// not nil.
func (apis APIs) Check(req *http.Request, sent, reply []byte) error {
	segments := strings.Split(req.URL.Path, "/")
	for _, api := range apis {
		for _, m := range api.methods[req.Method] {
			if inPath, matches := m.match(segments); matches {
				c := checker{api: api, method: m.ID}
				c.parameters(m, inPath, req)
				c.body("request", m.Request, sent)
				if c.method = ""; reply != nil {
					c.body("reply", m.Response, reply)
				}
				if len(c.problems) > 0 {
					return fmt.Errorf("%s: %w", m.ID, errors.Join(c.problems...))
				}
				return nil
			}
		}
	}
	return fmt.Errorf("no API has the method %s %s", req.Method, req.URL.Path)
}

func (c *checker) parameters(m *method, inPath map[string]string, req *http.Request) {
	query := req.URL.Query()
	for name, declared := range m.Parameters {
		if value, given := inPath[name]; given {
			c.text(name, declared, value)
		} else if declared.Required && declared.Location == "query" && !query.Has(name) {
			c.fail(name, "required")
		}
	}
	for name, values := range query {
		declared := slices.DeleteFunc([]*schema{m.Parameters[name], c.api.Parameters[name]}, func(s *schema) bool { return s == nil })
		if len(declared) == 0 {
			c.fail(name, "no such parameter")
			continue
		}
		c.text(name, declared[0], values[0])
	}
}
