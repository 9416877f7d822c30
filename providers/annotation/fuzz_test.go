package annotation_test

import (
	"strings"
	"testing"

	"github.com/cloudkeel/cloudkeel/providers/annotation"
)

func FuzzValues(f *testing.F) {
	kinds := annotation.NewSet("example.com/")
	number, choice := kinds.Int("number", "", 1, 60), kinds.Enum("choice", "", "Fast", "Slow")
	flag, list, pairs := kinds.Bool("flag", ""), kinds.List("list", ""), kinds.Pairs("pairs", "")
	for _, seed := range []string{" 30 ", "fast", "TRUE", "a, ,b", "a=b=c, d", "=x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r := kinds.Read(map[string]string{
			number.Name(): text, choice.Name(): text, flag.Name(): text, list.Name(): text, pairs.Name(): text, "example.com/x" + text: "",
		})
		if n, set := number.Lookup(r); set && (n < 1 || n > 60) {
			t.Errorf("the number is %d", n)
		}
		if c, set := choice.Lookup(r); set && c != "Fast" && c != "Slow" {
			t.Errorf("the choice is %q", c)
		}
		items := list.Get(r)
		for key := range pairs.Get(r) {
			items = append(items, key)
		}
		for _, item := range items {
			if item == "" || item != strings.TrimSpace(item) || strings.Contains(item, ",") {
				t.Errorf("an item is %q", item)
			}
		}
		// No text is a boolean and a choice at once.
		if flag.Get(r); (r.Err() == nil) != (strings.TrimSpace(text) == "") {
			t.Errorf("the error is %v", r.Err())
		}
		if warnings := r.Warnings(); len(warnings) != 1 {
			t.Errorf("want a warning of the unknown name, got %q", warnings)
		}
	})
}
