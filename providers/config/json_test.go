package config

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type jsonSettings struct {
	Name  string
	Count int64
	On    *bool
	Tags  map[string]string
	Items []struct{ Size float64 }
}

func decodeJSONText(t *testing.T, text string) (settings jsonSettings, warnings []string, err error) {
	file, err := Read("a.json", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	warnings, err = file.DecodeJSON(&settings)
	return settings, warnings, err
}

func TestJSONFillsEveryKindOfFieldAndWarnsWithLines(t *testing.T) {
	got, warnings, err := decodeJSONText(t, "\ufeff{\r\n\t\"NAME\": \"a\\\\b\\u00e9\", \"count\": 9007199254740993, \"on\": null,\r\n"+
		`"tags": {"k": "v"}, "items": [{"size": 1.5}, {}],`+"\n"+`"nmae": 1}`)
	want := jsonSettings{Name: `a\bé`, Count: 9007199254740993, Tags: map[string]string{"k": "v"}, Items: []struct{ Size float64 }{{1.5}, {}}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, difference:\n%s", err, diff)
	}
	if diff := cmp.Diff([]string{"a.json:4: nmae: unknown, so ignored; the nearest known name is Name"}, warnings); diff != "" {
		t.Error(diff)
	}
}

func TestWrongJSONGetsItsLineAndCureAndNeverItsValue(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"name\": \"hunter2\",\n}":      "a.json:3: not valid JSON; remove the comma",
		"{\n\"name\": \"hunter2\\q\"}":      "a.json:2: not valid JSON; a backslash",
		"{\n// hunter2\n}":                  "a.json:2: not valid JSON; JSON has no comments",
		"{\n\"name\": “hunter2”}":           "a.json:2: not valid JSON; use straight double quotes",
		"{\n\"name\": \"hunter2\"":          "a.json:2: not valid JSON; the file ends too early",
		"{\n\"name\": hunter2}":             "a.json:2: not valid JSON; check the quotes",
		"{\n\"name\": \"hunter2\xe9\"}":     "a.json:2: the line is not UTF-8",
		"{\n\n\"count\": \"hunter2\"}":      "a.json:3: Count: want a whole number",
		"{\n\"name\": {\"x\":\"hunter2\"}}": "a.json:2: Name: want a value",
		"{\n\"name\": [\"hunter2\"]}":       "a.json:2: name: this key takes no list",
		`["hunter2"]`:                       "a.json:1: want an object",
		strings.Repeat("[", 100_000):        "a.json:1: not valid JSON",
	} {
		if _, _, err := decodeJSONText(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: error %v; want %q", text, err, want)
		}
	}
}
