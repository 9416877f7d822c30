// Command lab runs the demo, a simulator alone, the takeover check or the
// benchmark. The Makefile is its user interface.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/lab/demo"
	"github.com/cloudkeel/cloudkeel/internal/lab/takeover"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	_ "github.com/cloudkeel/cloudkeel/internal/sim/all"
)

var (
	cloudName = flag.String("cloud", "aws", "the provider")
	ccm       = flag.String("ccm", "bin/ccm", "our binary")
	peer      = flag.String("peer", "", "takeover, bench: upstream's binary")
	record    = flag.Bool("record", false, "takeover: keep what upstream built as the provider's test data")
	keep      = flag.Bool("keep", false, "demo: stay up until interrupted")
	instances = flag.Int("instances", 3, "sim: how many instances to launch")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run() error {
	command := map[string]func(context.Context, string, sim.Definition) error{
		"demo": runDemo, "sim": runSim, "takeover": runTakeover, "bench": runBench, "publish": runPublish,
	}[flag.Arg(0)]
	if command == nil {
		return errors.New("usage: lab [flags] demo|sim|takeover|bench|publish")
	}
	definition, err := sim.Lookup(*cloudName)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "cloudkeel-")
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := command(ctx, dir, definition); err != nil {
		return fmt.Errorf("%w\nThe logs are in %s", err, dir)
	}
	return os.RemoveAll(dir)
}

func runDemo(ctx context.Context, dir string, definition sim.Definition) (err error) {
	fmt.Printf("== Starting etcd, kube-apiserver and a simulated %s on loopback\n", definition.Name)
	l, err := lab.Start(dir, definition, sim.Scenario{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()

	fmt.Println("   ccm runs on its defaults, except that routes are checked every 2 s and new Nodes get no deletion grace.")
	d := demo.Demo{Lab: l, Launch: lab.Launch{Binary: *ccm, Flags: []string{"--node-deletion-grace=0s"}}, Out: os.Stdout, Features: definition.Features}
	if err := d.Run(ctx); err != nil {
		return err
	}
	if !*keep {
		if err := d.CleanUp(ctx); err != nil {
			return err
		}
		return d.ShowCalls()
	}
	if err := d.ShowCalls(); err != nil {
		return err
	}
	fmt.Printf("\n== Still running. In another terminal:\n   export KUBECONFIG=%s\n   kubectl get nodes,services -o wide\n"+
		"   ccm's log is in %s. Ctrl-C stops everything.\n", l.Kubeconfig, dir)
	<-ctx.Done()
	return nil
}

func runSim(ctx context.Context, dir string, definition sim.Definition) error {
	cloud, err := definition.Start()
	if err != nil {
		return err
	}
	defer cloud.Close()
	path := filepath.Join(dir, "cloud.conf")
	if err := os.WriteFile(path, []byte(cloud.Config()), 0o600); err != nil {
		return err
	}
	fmt.Printf("== Cloud config, saved as %s\n%s\n== Environment\n", path, cloud.Config())
	for _, setting := range cloud.Env() {
		name, value, _ := strings.Cut(setting, "=")
		fmt.Printf("export %s='%s'\n", name, strings.ReplaceAll(value, "'", `'\''`))
	}
	fmt.Println("\n== Instances")
	for range *instances {
		m := cloud.Launch()
		fmt.Println(m.NodeName, m.ProviderID)
	}
	fmt.Println("\n== Calls (Ctrl-C stops the simulator)")
	cloud.Kit().Inject(func(call sim.Call) sim.Fault {
		fmt.Println(call.Operation)
		cloud.Kit().Reset() // nothing reads the log here
		return sim.None
	})
	<-ctx.Done()
	return nil
}

func runTakeover(ctx context.Context, dir string, definition sim.Definition) error {
	if len(definition.Scenarios) == 0 {
		return fmt.Errorf("%s has no upstream manager to take over from", definition.Name)
	}
	if *peer == "" {
		return errors.New("give upstream's binary: make takeover CLOUD=<name> PEER=<binary>")
	}
	for _, scenario := range definition.Scenarios {
		fmt.Printf("== %s, scenario %q\n", definition.Name, scenario.Name)
		scenarioDir := filepath.Join(dir, scenario.Name)
		if err := os.Mkdir(scenarioDir, 0o700); err != nil {
			return err
		}
		l, err := lab.Start(scenarioDir, definition, scenario)
		if err != nil {
			return err
		}
		check := takeover.Check{Lab: l, Definition: definition, Scenario: scenario, Ours: *ccm, Peer: *peer, Out: os.Stdout}
		recording, err := check.Run(ctx)
		if err = errors.Join(err, l.Close()); err == nil && *record {
			err = recording.Save(filepath.Join("providers", definition.Name, sim.RecordingPath(scenario.Name)))
		}
		if err != nil {
			return err
		}
	}
	fmt.Println("The takeover holds in both directions.")
	return nil
}
