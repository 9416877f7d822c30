package aws

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"k8s.io/klog/v2"

	awssim "github.com/cloudkeel/cloudkeel/internal/sim/aws"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

const sharedProbes = "ClusterServiceLoadBalancerHealthProbeMode = Shared"

func TestMain(m *testing.M) {
	// Whatever a config does not send to its simulator goes to a closed loopback
	// port. The SDK's retries would sleep, so only the test of them has them on.
	if err := simtest.Isolate("AWS_", append(awssim.Env("http://127.0.0.1:1"), "AWS_MAX_ATTEMPTS=1")...); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	klog.LogToStderr(false)
	klog.SetOutput(io.Discard)
	m.Run()
}

// startSimulator returns a simulator, and a harness whose config has the given
// lines in its [Global] section.
func startSimulator(t *testing.T, settings ...string) (*awssim.Server, *simtest.Harness) {
	server := awssim.Start()
	t.Cleanup(server.Close)
	return server, &simtest.Harness{
		Provider: Name, Cloud: server, MissingID: "aws:///us-east-1a/i-0fffffffffffffff0",
		Config: server.Config() + "\n[Global]\n" + strings.Join(settings, "\n"),
	}
}
