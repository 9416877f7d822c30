// Package suggest finds the name that a user probably meant.
package suggest

import (
	"math"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name most like typed, ignoring case, or "" if
// there are none.
func Nearest(typed string, known []string) string {
	nearest, least := "", math.MaxInt
	for _, name := range known {
		if distance := levenshtein.ComputeDistance(strings.ToLower(typed), strings.ToLower(name)); distance < least {
			nearest, least = name, distance
		}
	}
	return nearest
}
