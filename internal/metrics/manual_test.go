package metrics_test

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

// The ways in which the code names a metric or an Event's reason.
var namings = map[string]*regexp.Regexp{
	"cloudkeel_": regexp.MustCompile(`= (?:counter|histogram)\("(\w+)"`),
	"":           regexp.MustCompile(`Name: "(cloudprovider_\w+)"|(?:Events\.(?:Warn|Inform)\(ctx, [\w.]+|v1\.EventType\w+), "(\w+)"`),
}

func TestTheManualHasEveryMetricAndEvent(t *testing.T) {
	root := os.DirFS("../..")
	page, err := fs.ReadFile(root, "docs/metrics.md")
	if err != nil {
		t.Fatal(err)
	}
	inCode := map[string]bool{}
	err = fs.WalkDir(root, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(root, path)
		for prefix, naming := range namings {
			for _, match := range naming.FindAllStringSubmatch(string(source), -1) {
				inCode[prefix+strings.Join(match[1:], "")] = true
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}

	ours, _, _ := strings.Cut(string(page), "\n## From the framework")
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` \\|").FindAllStringSubmatch(ours, -1) {
		if !inCode[row[1]] {
			t.Errorf("docs/metrics.md has %s, and the code does not", row[1])
		}
		delete(inCode, row[1])
	}
	for name := range inCode {
		t.Errorf("docs/metrics.md lacks %s", name)
	}
}
