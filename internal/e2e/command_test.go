package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

// runCCM runs the binary with no environment. None of these runs gets as far
// as making a cloud client.
func runCCM(t *testing.T, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), ccm, args...)
	cmd.Env = []string{"AWS_EC2_METADATA_DISABLED=true"}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func TestInformationalCommands(t *testing.T) {
	for args, want := range map[string]string{
		"providers":  `(?ms)^aws +instances, listing, local-instance, load-balancers, orphans, routes.*^azure .*^gce .*^openstack .*^rackspace .*^vsphere `,
		"plan -h":    `(?s)2 for changes.*--output.*--cloud-provider.*--help-all`,
		"version":    `^cloudkeel \S+\n$`,
		"--version":  `^cloudkeel \S+\n$`,
		"--help":     `(?s)Commands:.*doctor.*kms.*orphans.*plan.*providers.*Common flags:\s+--cloud-provider.*--help-all`,
		"--help-all": `(?s)--kube-api-qps.*?default 500.*--concurrent-node-syncs.*?default 16.*--concurrent-service-syncs.*?default 8.*--load-balancer-drift `,
	} {
		if output := get(runCCM(t, strings.Fields(args)...))(t); !regexp.MustCompile(want).MatchString(output) {
			t.Errorf("ccm %s printed:\n%s\nwant %s", args, output, want)
		}
	}
	if lines := strings.Count(get(runCCM(t, "--help"))(t), "\n"); lines > 50 {
		t.Errorf("the help has %d lines", lines)
	}
}

func TestTakesEveryStockFlag(t *testing.T) {
	flags := regexp.MustCompile(`(?m)^\s+(?:-\w, )?(--[a-z0-9-]+)`).FindAllStringSubmatch(string(get(exec.Command(stockMain, "--help").Output())(t)), -1)
	if len(flags) < 50 {
		t.Fatalf("found only %d stock flags", len(flags))
	}
	help := get(runCCM(t, "--help-all"))(t)
	for _, flag := range flags {
		if !strings.Contains(help, flag[1]) {
			t.Errorf("ccm lacks %s", flag[1])
		}
	}
}

func TestBadInputStopsStartUpAndNamesTheCause(t *testing.T) {
	const known = "aws, azure, gce, openstack, rackspace, vsphere\n"
	path := filepath.Join(t.TempDir(), "cloud.conf")
	must(t, os.WriteFile(path, []byte("[Global]\nRegion = us-east-1\nNLBSecurityGroupMode = always\n"), 0o600))
	for args, want := range map[string]string{
		"":                                "--cloud-provider is required; the known ones are: " + known,
		"--cloud-provider=awz":            `unknown cloud provider "awz"; the known ones are: ` + known,
		"provider":                        `unknown command "provider"`,
		"--cloud-provider=aws --nonsense": "unknown flag: --nonsense",
		"--cloud-provider=aws --controllers=*,tagging":                         "--controllers=tagging: the tagging controller is not supported",
		"--cloud-provider=aws --tags=a=b":                                      "--tags (provider aws): the tagging controller is not supported",
		"--cloud-provider=aws --resources instance":                            "--resources (provider aws): the tagging controller is not supported",
		"--cloud-provider=aws --node-labels=a=b":                               "--node-labels is a flag of provider vsphere, not of aws",
		"plan --cloud-provider=aws --resources instance":                       "--resources (provider aws): the tagging controller is not supported",
		"plan --cloud-provider=aws -o yaml":                                    `--output: "yaml" is neither table nor json`,
		"orphans --cloud-provider=aws some-name":                               `the name "some-name" needs --delete`,
		"doctor":                                                               "--cloud-provider is required",
		"doctor --cloud-provider=aws --cloud-config=" + path:                   path + ":3: Global.NLBSecurityGroupMode: want Managed",
		"--cloud-provider=aws --cluster-cidr=10.0.0.0":                         `--cluster-cidr: "10.0.0.0" is not a range`,
		"--cloud-provider=aws --concurrent-service-syncs=0":                    "--concurrent-service-syncs must be at least 1",
		"--cloud-provider=aws --load-balancer-drift=fix":                       "must be repair, report or off",
		"--cloud-provider=aws --cloud-config=/nonexistent":                     "/nonexistent: no such file",
		"--cloud-provider=aws --controllers=*,-tagging --cloud-config=" + path: path + ":3: Global.NLBSecurityGroupMode: want Managed",
	} {
		output, err := runCCM(t, strings.Fields(args)...)
		simtest.Fails(t, err, "exit status 1")
		simtest.Mentions(t, output, want)
	}
}
