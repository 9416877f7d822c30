package operator

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Plan is the report of ccm plan.
type Plan struct {
	Summary Summary `json:"summary"`
	// Objects holds every Service, route and Node that was looked at.
	Objects []Object `json:"objects"`
}

// Summary counts what a Plan holds. Changes leaves out those withheld.
type Summary struct {
	Changes    int `json:"changes"`
	Disruptive int `json:"disruptive"`
	Withheld   int `json:"withheld"`
	Errors     int `json:"errors"`
}

// The kinds of Object.
const (
	configKind  = "Config"
	serviceKind = "Service"
	routeKind   = "Route"
	nodeKind    = "Node"
)

// Object is what the manager would do about one Service, route or Node.
type Object struct {
	Kind     string   `json:"kind"`
	Name     string   `json:"name"`
	Changes  []Change `json:"changes,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Errors say why the manager would fail on it, or the plan cannot be known.
	Errors []string `json:"errors,omitempty"`
}

// Change is one write to the cloud or to Kubernetes.
type Change struct {
	Verb       driver.Verb `json:"verb"`
	Kind       string      `json:"kind"`
	Name       string      `json:"name"`
	Detail     string      `json:"detail,omitempty"`
	Disruptive bool        `json:"disruptive"`
	// Withheld is set if it waits for the Service's opt-in.
	Withheld bool `json:"withheld"`
}

func changeOf(c driver.Change) Change {
	return Change{Verb: c.Verb, Kind: c.Kind, Name: c.Name, Detail: c.Detail, Disruptive: c.Disruptive}
}

// change adds a change to the object itself.
func (o *Object) change(verb driver.Verb, detail string, disruptive bool) {
	o.Changes = append(o.Changes, Change{Verb: verb, Kind: o.Kind, Name: o.Name, Detail: detail, Disruptive: disruptive})
}

func (o *Object) warn(format string, args ...any) {
	o.Warnings = append(o.Warnings, fmt.Sprintf(format, args...))
}

// fail takes joined errors apart, so that each bad setting has its own line.
func (o *Object) fail(err error) {
	o.Errors = append(o.Errors, strings.Split(err.Error(), "\n")...)
}

// Plan says what the manager would change if it started now.
func (s *Session) Plan(ctx context.Context) (*Plan, error) {
	plan := &Plan{Objects: []Object{}}
	if len(s.Warnings) > 0 {
		plan.Objects = append(plan.Objects, Object{Kind: configKind, Name: s.Cloud.ProviderName(), Warnings: s.Warnings})
	}
	plan.Objects = append(plan.Objects, slices.Concat(s.planServices(ctx), s.planRoutes(ctx), s.planNodes(ctx))...)
	for _, object := range plan.Objects {
		plan.Summary.Errors += len(object.Errors)
		for _, change := range object.Changes {
			if change.Withheld {
				plan.Summary.Withheld++
				continue
			}
			if plan.Summary.Changes++; change.Disruptive {
				plan.Summary.Disruptive++
			}
		}
	}
	return plan, ctx.Err()
}
