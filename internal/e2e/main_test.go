// Package e2e tests the real binary against a real control plane.
package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	_ "github.com/cloudkeel/cloudkeel/internal/sim/all"
)

const module = "github.com/cloudkeel/cloudkeel"

// The binaries under test.
var ccm, stockMain string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "cloudkeel-e2e-")
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir)

	ccm, stockMain = filepath.Join(dir, "ccm"), filepath.Join(dir, "stock-main")
	if err := build(dir, module+"/ccm", module+"/examples/stock-main"); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	m.Run()
}

// build links programs into dir, with the race detector if the tests have it.
func build(dir string, packages ...string) error {
	args := []string{"build", "-ldflags=-s -w", "-o", dir}
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if output, err := exec.Command("go", append(args, packages...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", packages, err, output)
	}
	return nil
}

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

// startLab starts a control plane and the named cloud's simulator.
func startLab(t *testing.T, cloud string) *lab.Lab {
	t.Helper()
	l := get(lab.Start(t.TempDir(), get(sim.Lookup(cloud))(t), sim.Scenario{}))(t)
	t.Cleanup(func() {
		must(t, l.Close())
		for _, path := range get(filepath.Glob(filepath.Join(l.Dir, "*.log")))(t) {
			expectNoRace(t, string(get(os.ReadFile(path))(t)))
		}
	})
	return l
}

// expectNoRace reports the races in a manager's log, except for one within the
// stock Service controller, which stores a cached Service without its lock.
func expectNoRace(t *testing.T, log string) {
	const controller = `\n\s+k8s.io/cloud-provider/controllers/service\.`
	stock := regexp.MustCompile(`by goroutine \d+:` + controller + `\(\*(serviceCache\)\.allServices|Controller\)\.processServiceCreateOrUpdate)\(`)
	for _, report := range strings.Split(log, "WARNING: DATA RACE")[1:] {
		if report, _, _ = strings.Cut(report, "=================="); len(stock.FindAllString(report, -1)) != 2 {
			t.Errorf("data race:%s", report)
		}
	}
}

// startManager starts a binary, and shows its log if the test fails.
func startManager(t *testing.T, l *lab.Lab, launch lab.Launch) *lab.Manager {
	t.Helper()
	m := get(l.StartManager(launch))(t)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s ends with:\n%s", filepath.Base(m.LogPath), m.LogTail())
		}
	})
	return m
}

func startCCM(t *testing.T, l *lab.Lab, flags ...string) *lab.Manager {
	t.Helper()
	return startManager(t, l, lab.Launch{Binary: ccm, Flags: flags})
}

func awaitLog(t *testing.T, l *lab.Lab, m *lab.Manager, text string) {
	t.Helper()
	await(t, l, "the log line "+text, func() bool { return strings.Contains(m.Log(), text) })
}

func await(t *testing.T, l *lab.Lab, what string, done func() bool) {
	t.Helper()
	must(t, l.Await(t.Context(), func() error {
		if !done() {
			return fmt.Errorf("no sign of %s", what)
		}
		return nil
	}))
}
