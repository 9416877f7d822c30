package operator

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/cloudkeel/cloudkeel/internal/balancer"
	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// table is rows of cells.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

// under returns the rows below a header and above a blank line, or nothing if
// there are none.
func (t table) under(header ...string) string {
	if len(t) == 0 {
		return ""
	}
	var aligned, text strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range append(table{header}, t...) {
		fmt.Fprintln(w, strings.Join(slicesx.Map(row, printable), "\t"))
	}
	_ = w.Flush() // a Builder cannot fail
	for line := range strings.Lines(aligned.String()) {
		text.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return text.String() + "\n"
}

// printable keeps an annotation or a cloud's tag from steering the terminal.
func printable(cell string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, cell)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Table returns the report for people.
func (d *Diagnosis) Table() string {
	var rows table
	for _, f := range d.Findings {
		status := string(f.Status)
		if f.Status == Failed {
			status = strings.ToUpper(status)
		}
		lines := strings.Split(f.Detail, "\n")
		if f.Cure != "" {
			lines = append(lines, "Cure: "+f.Cure)
		}
		rows.add(status, f.Check, lines[0])
		for _, line := range lines[1:] {
			rows.add("", "", line)
		}
	}
	return rows.under("STATUS", "CHECK", "DETAIL") +
		fmt.Sprintf("%d ok, %s, %d failed, %d unchecked.\n", d.Count(OK), count(d.Count(Warning), "warning"), d.Count(Failed), d.Count(Unchecked))
}

// Table returns the report for people. It has a row for every Service, and for
// those routes and Nodes that there is something to say about.
func (p *Plan) Table() string {
	var rows table
	kinds := map[string]int{}
	for _, o := range p.Objects {
		kinds[o.Kind]++
		for _, problem := range o.Errors {
			rows.add(o.Kind, o.Name, "ERROR", problem)
		}
		for _, change := range o.Changes {
			rows.add(o.Kind, o.Name, change.effect(), change.within(o))
		}
		for _, warning := range o.Warnings {
			rows.add(o.Kind, o.Name, "warning", warning)
		}
		if o.Kind == serviceKind && len(o.Errors)+len(o.Changes)+len(o.Warnings) == 0 {
			rows.add(o.Kind, o.Name, "unchanged", "")
		}
	}
	text := rows.under("KIND", "NAME", "EFFECT", "DETAIL") + fmt.Sprintf("%s, %s and %s: %s, %d disruptive, %s.\n",
		count(kinds[serviceKind], "Service"), count(kinds[routeKind], "route"), count(kinds[nodeKind], "Node"),
		count(p.Summary.Changes, "change"), p.Summary.Disruptive, count(p.Summary.Errors, "error"))
	if p.Summary.Withheld > 0 {
		text += fmt.Sprintf("Withheld until the Service is annotated with %s: %s.\n", balancer.OptIn(), count(p.Summary.Withheld, "change"))
	}
	return text
}

func (c Change) effect() string {
	switch {
	case c.Withheld:
		return "withheld"
	case c.Disruptive:
		return "DISRUPTIVE"
	}
	return "change"
}

// within does not repeat the name of the object that the row is about.
func (c Change) within(o Object) string {
	if c.Kind == o.Kind && c.Name == o.Name {
		return fmt.Sprintf("%s: %s", c.Verb, c.Detail)
	}
	return planning.Describe(driver.Change{Verb: c.Verb, Kind: c.Kind, Name: c.Name, Detail: c.Detail})
}

// Table returns the report for people.
func (r *Orphans) Table() string {
	var rows table
	states := map[string]int{}
	for _, o := range r.Orphans {
		state, why := o.state()
		states[state]++
		for i, part := range o.Parts {
			if i == 0 {
				rows.add(o.Name, cmp.Or(o.Service, "unknown"), state, part.Kind+" "+part.Name)
			} else {
				rows.add("", "", "", part.Kind+" "+part.Name)
			}
		}
		if why != "" {
			rows.add("", "", "", "("+why+")")
		}
	}
	if len(rows) == 0 {
		return cmp.Or(r.Note, "No orphans.") + "\n"
	}
	text := rows.under("NAME", "SERVICE", "STATE", "PARTS")
	for _, line := range []struct{ state, format string }{
		{"deleted", "%d deleted.\n"},
		{"FAILED", "%d could not be deleted.\n"},
		{"proven", "%d proven to be this cluster's, which --delete removes.\n"},
		{"unproven", "%d unproven. Make sure that no other cluster uses one, then remove it with --delete NAME.\n"},
	} {
		if states[line.state] > 0 {
			text += fmt.Sprintf(line.format, states[line.state])
		}
	}
	return text
}

func (o Orphan) state() (state, why string) {
	switch {
	case o.Deleted:
		return "deleted", ""
	case o.Error != "":
		return "FAILED", o.Error
	case o.Proven:
		return "proven", ""
	}
	return "unproven", o.Doubt
}
