// Package planning holds what the drivers' plans have in common.
package planning

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Draft is a plan in the making.
type Draft struct{ driver.Plan }

// Add appends changes.
func (d *Draft) Add(changes ...driver.Change) { d.Changes = append(d.Changes, changes...) }

// Warn adds a warning, unless the plan has it already.
func (d *Draft) Warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(d.Warnings, warning) {
		d.Warnings = append(d.Warnings, warning)
	}
}

// Disruptive marks a change that drops traffic or changes the address.
func Disruptive(change driver.Change) driver.Change {
	change.Disruptive = true
	return change
}

// Describe puts a change into words.
func Describe(change driver.Change) string {
	text := fmt.Sprintf("%s %s %s", change.Verb, change.Kind, change.Name)
	if change.Detail != "" {
		text += " (" + change.Detail + ")"
	}
	return text
}

// Differences names the fields in which a resource is not as wanted.
type Differences []string

// Note adds the field if it differs, and returns whether it does.
func (d *Differences) Note(field string, differs bool) bool {
	if differs {
		*d = append(*d, field)
	}
	return differs
}

func (d Differences) String() string { return strings.Join(d, ", ") }

// Gibibytes leaves it to the cloud to refuse a size that does not fit.
func Gibibytes(size int64) int32 { return int32(min(size/driver.GiB, math.MaxInt32)) }
