package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

func TestTheLibraryExampleNeedsNoKubernetes(t *testing.T) {
	cloud := get(get(sim.Lookup("aws"))(t).Start())(t)
	defer cloud.Close()
	live, gone := cloud.Launch(), cloud.Launch()
	cloud.Terminate(gone)
	path := filepath.Join(t.TempDir(), "aws.conf")
	must(t, os.WriteFile(path, []byte(cloud.Config()), 0o600))

	cmd := exec.CommandContext(t.Context(), example(t, "library"), "-config", path, live.ProviderID, gone.ProviderID)
	cmd.Env, cmd.Stderr = slices.Concat(sim.DeadEnd, cloud.Env()), t.Output()
	simtest.Mentions(t, string(get(cmd.Output())(t)), live.ProviderID+" is a ", " in us-east-1a, at [{InternalIP 10.", gone.ProviderID+" was not found")
}

func TestTheVendorExampleHasItsOwnCommandAndManagesACluster(t *testing.T) {
	t.Parallel()
	binary := example(t, "vendor-ccm")
	simtest.Mentions(t, string(get(exec.Command(binary, "support").CombinedOutput())(t)), "support@example.com")

	l := startLab(t, "aws")
	get(l.Join(t.Context(), 1))(t)
	must(t, l.CreateServices(t.Context(), sim.Service("web")))
	manager := startManager(t, l, lab.Launch{Binary: binary, Flags: patientLease})
	get(l.AwaitInitialized(t.Context()))(t)
	get(l.AwaitAddresses(t.Context()))(t)
	manager.Terminate()
	must(t, manager.Wait())
	simtest.Mentions(t, manager.Log(), "Released the lease")
}

// example builds a program in examples/, and returns its path.
func example(t *testing.T, name string) string {
	dir := t.TempDir()
	must(t, build(dir, module+"/examples/"+name))
	return filepath.Join(dir, name)
}
