package e2e

import (
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/lab/demo"
	"github.com/cloudkeel/cloudkeel/internal/sim"
)

func TestDemo(t *testing.T) {
	for _, name := range sim.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := demo.Demo{
				Lab: startLab(t, name), Features: get(sim.Lookup(name))(t).Features, Out: t.Output(),
				Launch: lab.Launch{Binary: ccm, Flags: []string{"--node-deletion-grace=0s", "--instance-cache-age=1s", "--node-monitor-period=1s"}},
			}
			must(t, d.Run(t.Context()))
			must(t, d.CleanUp(t.Context()))
		})
	}
}
