package bench

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// table is a heading row and the rows below it.
type table [][]string

// String aligns the columns for a terminal.
func (t table) String() string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range t {
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush() // a Builder does not fail
	return text.String()
}

func (t table) markdown() string {
	var text strings.Builder
	for i, row := range t {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(row, " | "))
		if i == 0 {
			fmt.Fprintf(&text, "%s|\n", strings.Repeat("|---", len(row)))
		}
	}
	return text.String()
}

// String returns the figures, and the targets that they bear on.
func (r Report) String() string {
	return "Each cell is ccm / upstream / floor, as far as they ran.\n" + r.figures().String() + "\n" + r.targets().String()
}

func (r Report) targets() table {
	t := table{{"Target", "Cloud", "Size", "ccm", "Against", "Ratio", "At most", "Met"}}
	for _, v := range r.verdicts() {
		met := "yes"
		if !v.met() {
			met = "NO"
		}
		with := func(value float64) string { return strings.TrimSpace(count(value) + " " + v.unit) }
		t = append(t, []string{
			v.name, v.Cloud, v.size(), with(v.ours), fmt.Sprintf("%s (%s)", with(v.theirs), v.rival), ratio(v.ours, v.theirs), ratio(v.most, 1), met,
		})
	}
	return t
}

func (r Report) figures() table {
	t := table{{"Measure", "Cloud", "Size", "Flags", "Seconds", "Reads", "Writes", "Peak MiB", "Note"}}
	for _, c := range r {
		ran := slicesx.Where([]Manager{Ours, Upstream, Floor}, func(m Manager) bool {
			_, found := c.Results[m]
			_, hasFloor := c.Results[Floor]
			return found || hasFloor
		})
		cell := func(figure func(Result) float64) string {
			return strings.Join(slicesx.Map(ran, func(m Manager) string {
				if result, found := c.Results[m]; found {
					return count(figure(result))
				}
				return "-"
			}), " / ")
		}
		t = append(t, []string{
			string(c.Measure), c.Cloud, c.size(), string(c.Flags),
			cell(Result.seconds), cell(Result.reads), cell(Result.writes), cell(Result.memory), c.Note,
		})
	}
	return t
}
