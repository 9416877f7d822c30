package annotation_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cloudkeel/cloudkeel/providers/annotation"
)

var (
	set     = annotation.NewSet("example.com/lb-")
	private = set.Bool("private", "Hides it.")
	timeout = set.Int("timeout", "Seconds.", 1, 60).Default(30)
	mode    = set.Enum("mode", "How.", "Fast", "Safe")
	zones   = set.List("zones", "Where.")
	tags    = set.Pairs("tags", "Labels.")
	_       = set.String("unread", "For another kind.")
)

func init() { set.Refuse("other.example/magic", "use mode instead") }

func readAll(values map[string]string) (string, *annotation.Reader) {
	r := set.Read(values)
	return fmt.Sprintf("%t %d %s %q %q", private.Get(r), timeout.Get(r), mode.Get(r), zones.Get(r), tags.Get(r)), r
}

func TestValuesIgnoreCaseAndSpaces(t *testing.T) {
	got, r := readAll(map[string]string{
		private.Name(): " tRuE ", timeout.Name(): "", mode.Name(): "safe", zones.Name(): " a , b,, ", tags.Name(): "k = v=w, empty=,bare",
		"unrelated.example/x": "y",
	})
	if want := `true 30 Safe ["a" "b"] map["bare":"" "empty":"" "k":"v=w"]`; got != want || r.Err() != nil || len(r.Warnings()) > 0 {
		t.Errorf("got %s, %v, %q; want %s", got, r.Err(), r.Warnings(), want)
	}
}

func TestEveryBadValueIsNamedAndFallsBack(t *testing.T) {
	got, r := readAll(map[string]string{private.Name(): "yes", timeout.Name(): "61", mode.Name(): "slow", tags.Name(): "=v", "other.example/magic": "on"})
	want := `annotation example.com/lb-mode="slow": want one of: Fast, Safe
annotation example.com/lb-private="yes": want true or false
annotation example.com/lb-tags="=v": the item "=v" has no key
annotation example.com/lb-timeout="61": want a whole number from 1 to 60
annotation other.example/magic="on": not supported: use mode instead`
	var typed *annotation.Error
	if !errors.As(r.Err(), &typed) || r.Err().Error() != want || got != "false 30  [] map[]" {
		t.Errorf("got %s and:\n%v", got, r.Err())
	}
}

func TestAnnotationsThatDoNothingAreWarnedAbout(t *testing.T) {
	_, r := readAll(map[string]string{"example.com/lb-privte": "true", "example.com/lb-unread": "x"})
	want := "Annotation example.com/lb-privte: it is unknown and has no effect; the nearest known one is example.com/lb-private.\n" +
		"Annotation example.com/lb-unread: it has no effect on this kind of load balancer."
	if got := strings.Join(r.Warnings(), "\n"); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func ExampleSet_Markdown() {
	annotations := annotation.NewSet("example.com/")
	annotations.Int("idle-timeout", "Seconds that a connection may be idle.", 1, 3600).Default(60)
	fmt.Print(annotations.Markdown())
	// Output:
	// | Annotation | Type | Default | Meaning |
	// |---|---|---|---|
	// | `idle-timeout` | 1 to 3600 | `60` | Seconds that a connection may be idle. |
}
