package vsphere

import (
	"testing"

	"github.com/spf13/pflag"

	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers"
)

func TestOperatingWhatUpstreamBuilt(t *testing.T) { simtest.ReplayOperating(t, Name) }

func TestTheNodeLabelsFlagTakesThePlaceOfTheConfigKey(t *testing.T) {
	server := startVCenter(t)
	r := simtest.NewRig(t, &simtest.Harness{Provider: Name, Cloud: server, Config: server.Config() + "[Nodes]\nlabels = from=config\n"})
	node := r.Join(server.Launch())
	provider, err := providers.Lookup(Name)
	r.Must(err)
	apply := func(args ...string) error {
		r.Restart()
		flags := pflag.NewFlagSet(Name, pflag.ContinueOnError)
		apply := provider.AddFlags(flags)
		r.Must(flags.Parse(args))
		return apply(r.Provider.Driver())
	}
	labels := func(args ...string) map[string]string {
		r.Must(apply(args...))
		metadata, err := r.Instances().InstanceMetadata(t.Context(), node)
		r.Must(err)
		return metadata.AdditionalLabels
	}
	r.Equal("without the flag", labels(), map[string]string{"from": "config"})
	r.Equal("with it", labels("--node-labels=a=1,b=", "--node-labels", "c=3"), map[string]string{"a": "1", "b": "", "c": "3"})
	simtest.Fails(t, apply("--node-labels=a=not valid"), "--node-labels")
}
