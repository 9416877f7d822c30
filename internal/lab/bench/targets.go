package bench

import (
	"fmt"
	"slices"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// target bounds one of ccm's figures by a share of a rival's.
type target struct {
	name    string
	cloud   string // empty for all
	measure Measure
	flags   Flags
	figure  func(Result) float64
	unit    string
	rival   Manager
	most    float64
}

// tenth stands for ccm's own result on a tenth of the work.
const tenth Manager = "a tenth of the size"

var targets = []target{
	{"Time to initialise, defaults", "aws", Initialise, Defaults, Result.seconds, "s", Upstream, 1.0 / 20},
	{"Time to initialise, tuned", "aws", Initialise, Tuned, Result.seconds, "s", Upstream, 1 / 1.7},
	{"Time to initialise, tuned", "", Initialise, Tuned, Result.seconds, "s", Floor, 1.2},
	{"Peak memory, tuned", "aws", Initialise, Tuned, Result.memory, "MiB", Upstream, 0.6},
	{"Calls for a status pass", "", StatusPass, Defaults, Result.calls, "", Upstream, 1.0 / 100},
	{"Calls a minute with NotReady Nodes", "", NotReady, Defaults, Result.calls, "", Upstream, 1.0 / 20},
	{"Calls for single joins, with provider ID", "", JoinByID, Defaults, Result.calls, "", Upstream, 1},
	{"Calls for single joins, by name", "", JoinByName, Defaults, Result.calls, "", Upstream, 1},
	{"Time to create Services", "aws", CreateServices, Defaults, Result.seconds, "s", Upstream, 1.0 / 5},
	{"Calls to create Services", "aws", CreateServices, Defaults, Result.calls, "", Upstream, 1},
	{"Writes on restart", "", Restart, Defaults, Result.writes, "", Upstream, 0},
	{"Reads on restart", "", Restart, Defaults, Result.reads, "", Upstream, 0.5},
	{"Reads when a Node joins Services", "", JoinServices, Defaults, Result.reads, "", Upstream, 0.5},
	{"Growth of time with Nodes", "", Initialise, Tuned, Result.seconds, "s", tenth, growth},
	{"Growth of memory with Nodes", "", Initialise, Tuned, Result.memory, "MiB", tenth, growth},
	{"Growth of time with Services", "", CreateServices, Defaults, Result.seconds, "s", tenth, growth},
	{"Growth of memory with Services", "", CreateServices, Defaults, Result.memory, "MiB", tenth, growth},
}

// verdict is a target held against one comparison.
type verdict struct {
	target
	Setting
	ours, theirs float64
}

func (v verdict) met() bool { return v.ours <= v.most*v.theirs }

// verdicts judges each target, for each cloud, at the largest size that has the figures.
func (r Report) verdicts() (verdicts []verdict) {
	for _, t := range targets {
		largest := map[string]int{} // position by cloud
		for _, c := range r {       // in order of size
			rival, found := r.rival(c, t.rival)
			if !found || c.Measure != t.measure || c.Flags != t.flags || t.cloud != "" && c.Cloud != t.cloud {
				continue
			}
			v := verdict{target: t, Setting: c.Setting, ours: t.figure(c.Results[Ours]), theirs: t.figure(rival)}
			if i, seen := largest[c.Cloud]; seen {
				verdicts[i] = v
			} else {
				largest[c.Cloud], verdicts = len(verdicts), append(verdicts, v)
			}
		}
	}
	return verdicts
}

func (r Report) rival(c Comparison, who Manager) (Result, bool) {
	if who != tenth {
		result, found := c.Results[who]
		return result, found
	}
	small := c.Setting
	if small.Services > 0 {
		small.Services /= growth
	} else {
		small.Nodes /= growth
	}
	other, found := slicesx.First(r, func(other Comparison) bool { return other.Setting == small })
	return other.Results[Ours], found
}

// ratio writes a small share as a fraction.
func ratio(ours, theirs float64) string {
	switch {
	case ours == 0:
		return "0"
	case theirs == 0:
		return "more"
	case theirs >= 3*ours:
		return "1/" + count(theirs/ours)
	}
	return fmt.Sprintf("%.2fx", ours/theirs)
}

// count writes a figure with thousands set off, and a decimal if it is small.
func count(value float64) string {
	if value < 100 && fmt.Sprintf("%.1f", value) != fmt.Sprintf("%.0f.0", value) {
		return fmt.Sprintf("%.1f", value)
	}
	digits := fmt.Appendf(nil, "%.0f", value)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = slices.Insert(digits, i, ',')
	}
	return string(digits)
}
