//go:build chart

// Package deploy tests the Helm chart. Run it with `make test-chart`.
package deploy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/cloudkeel/cloudkeel/internal/metrics"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

const image = "image=registry.example.com/cloudkeel:v1"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// get stops the test on an error, and otherwise returns the value.
func get[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		must(t, err)
		return value
	}
}

// run runs a program with no environment, so that it finds no real cluster.
func run(t *testing.T, program string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env, cmd.Stderr = []string{"HOME=" + t.TempDir()}, &stderr
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, output, &stderr)
	}
	return output, err
}

func writeFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestTheChartPassesLint(t *testing.T) {
	get(run(t, "helm", "lint", "--strict", "chart", "--set", image+",provider=aws"))(t)
}

func TestWrongValuesAreRefusedByName(t *testing.T) {
	for values, want := range map[string]string{
		"provider=":                           "'/provider': value must be one of",
		"image=":                              "'/image'",
		"replica=3":                           "'replica' not allowed",
		"csi.node.imag=x":                     "'imag' not allowed",
		"clusterCIDR=10.244.0.0":              "'/clusterCIDR'",
		"credentialSecrets[0].name=x":         "missing property 'namespace'",
		"provider=azure":                      "provider azure needs a cloud config",
		"config.text=a,config.secretName=b":   "not both",
		"csi.enabled=true":                    "needs csi.node.image",
		"csi.secretNamespaces={default}":      "only for provider azure",
		"metrics.alerts=true":                 "need metrics.enabled=true",
		"extraArgs={--secure-port=1}":         "remove --secure-port from extraArgs: set port",
		"extraArgs={load-balancer-drift=off}": "'/extraArgs/0'",
	} {
		_, err := run(t, "helm", "template", "chart", "--set", image+",provider=aws", "--set", values)
		simtest.Fails(t, err, want)
	}
}

func TestAlertsFireOnHeldDeletionsAndThrottling(t *testing.T) {
	var rule struct{ Spec json.RawMessage }
	rendered := get(run(t, "helm", "template", "chart", "--show-only=templates/alerts.yaml", "--set", image+",provider=aws,metrics.enabled=true,metrics.alerts=true"))(t)
	must(t, yaml.Unmarshal(rendered, &rule))
	cases := strings.NewReplacer(
		"$RULES", writeFile(t, "rules.json", string(rule.Spec)),
		"$HELD", metrics.HeldDeletions.FQName(), "$REQUESTS", metrics.CloudRequests.FQName(),
	).Replace(string(get(os.ReadFile("testdata/alerts.yaml"))(t)))
	get(run(t, "promtool", "test", "rules", writeFile(t, "cases.yaml", cases)))(t)
}
