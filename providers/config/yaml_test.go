package config_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cloudkeel/cloudkeel/providers/config"
)

func fromYAML(t *testing.T, text string) (s settings, warnings []string, err error) {
	t.Helper()
	file, err := config.Read("cloud.yaml", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	warnings, err = file.DecodeYAML(&s)
	return s, warnings, err
}

func TestYAMLReadsAlikeHoweverItIsSaved(t *testing.T) {
	const text = "global:\n  password: 0123\n  insecure: yes\n  port:\n  families:\n    - a\n    - b\nclass:\n  One:\n    subnet: x\n"
	want := settings{Global: global{Password: "0123", Insecure: true, Families: []string{"a", "b"}}, Class: map[string]struct{ Subnet string }{"One": {"x"}}}
	for name, variant := range map[string]string{
		"plain":        text,
		"Windows":      "\ufeff" + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\r\n"),
		"tabs":         strings.ReplaceAll(text, "  ", "\t"),
		"key case":     strings.Replace(text, "global:\n  password", "---\nGlobal:\n  PASSWORD", 1),
		"flow, merges": "global: {<<: [{password: '0123', families: [c]}, {password: other, insecure: true}], families: [a, b]}\nclass: {One: {subnet: x}}",
	} {
		got, warnings, err := fromYAML(t, variant)
		if diff := cmp.Diff(want, got); err != nil || len(warnings) > 0 || diff != "" {
			t.Errorf("%s: error %v, warnings %q, (-want +got):\n%s", name, err, warnings, diff)
		}
	}
}

func TestYAMLProblemsHaveALineAndNoValue(t *testing.T) {
	for text, want := range map[string]string{
		"hunter2":                                "cloud.yaml:1: not a setting",
		"global:\n  port: hunter2":               "cloud.yaml:2: Global.Port: want a whole number",
		"global:\n\n  port: -1":                  "cloud.yaml:3: Global.Port: want 0 or more",
		"global:\n  password: [hunter2]":         "cloud.yaml:2: global.password: this key takes no list",
		"global:\n  password: {hunter2}":         "cloud.yaml:2: Global.Password: want a value",
		"global:\n  password: !hunter2":          "cloud.yaml:2: global.password: ! starts a YAML tag",
		"global:\n  password: *hunter2":          "not valid YAML",
		"global:\n  password: &hunter2":          "cloud.yaml:2: global.password: no value",
		"global:\n  password: hunter2: x":        "cloud.yaml:2: not valid YAML",
		"global:\n  port: 1\n\tpassword: x":      "cloud.yaml:3: not valid YAML; indent with spaces",
		"global:\n  port:\u00a01\n  password: x": "cloud.yaml:2: not valid YAML; replace the no-break space",
		"global: hunter2":                        "cloud.yaml:1: Global: want a section",
		"global:\n  pasword: hunter2":            "cloud.yaml:2: Global.pasword: unknown",
		"global:\n  port: 1\n  port: 2":          "cloud.yaml:3: Global.Port: also set on line 2",
		"class:\n  a:\n":                         "cloud.yaml:2: Class.a.Subnet: required",
		"global: &self\n  <<: [*self, *self]":    "refers to itself",
	} {
		_, said, err := fromYAML(t, text)
		if err != nil {
			said = append(said, err.Error())
		}
		if all := strings.Join(said, "\n"); !strings.Contains(all, want) || strings.Contains(all, "hunter2") {
			t.Errorf("for %q: got %q, want %q and no value", text, all, want)
		}
	}
}
