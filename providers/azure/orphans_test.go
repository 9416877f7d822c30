package azure

import (
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

func TestOperatingWhatUpstreamBuilt(t *testing.T) {
	// Only the Service knew of this address, which additional-public-ips gave.
	simtest.ReplayOperating(t, Name, " to 203.0.113.99")
}

func TestTheOrphanOfARecreatedServiceGoesAlone(t *testing.T) {
	r := newCluster(t)
	r.Abandon(r.Ensure(sim.Service("web", annotate(userIP))))
	web, err := r.TryEnsure(sim.Service("web", annotate(userIP)))
	simtest.Fails(t, err, "port 80 of the shared address is in use")

	r.DeleteOrphans()
	r.Delete(r.Ensure(web))
	r.Equal("resources", r.server.Resources(), r.empty)
}

func TestAnOrphanLeavesItsAddressToAServiceThatWantsIt(t *testing.T) {
	for name, joined := range map[string]bool{"already sharing": true, "not yet ensured": false} {
		t.Run(name, func(t *testing.T) {
			r := newCluster(t)
			old := r.Ensure(sim.Service("old"))
			heir := r.Cluster.PutService(sim.Service("heir", sim.Ports(443), annotate("load-balancer-ipv4="+old.Status.LoadBalancer.Ingress[0].IP)))
			if joined {
				heir = r.Ensure(heir)
			}
			r.Abandon(old)
			r.DeleteOrphans()
			r.Equal("the address", r.Ensure(heir).Status, old.Status)
		})
	}
}

func TestALoosePublicIPIsAnOrphan(t *testing.T) {
	r := newCluster(t)
	kept := r.Ensure(sim.Service("kept"))
	before := r.server.Resources()
	web := r.Ensure(sim.Service("web"))
	allow := r.Kit.Inject(sim.Always(sim.Denied, "DELETE publicipaddresses"))
	simtest.Fails(t, r.TryDelete(web), "delete public IP")
	allow()
	r.Equal("orphans while the Service lives", r.Verdicts(), []string(nil))

	r.Abandon(web)
	r.Equal("orphans", r.Verdicts(), []string{`public IP: its mark "kubernetes" is a default name, which other clusters have too`})
	r.DeleteOrphans()
	r.Equal("resources", r.server.Resources(), before)
	r.Settled(kept)
}
