package gce

import (
	"strings"
	"testing"

	"google.golang.org/api/compute/v1"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	gcesim "github.com/cloudkeel/cloudkeel/internal/sim/gce"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

func (r rig) firewall(name string) (firewall compute.Firewall) {
	r.cloud.With(func(s *gcesim.State) { firewall = *s.Firewalls.Named(name) })
	return firewall
}

func tagged(name string, tags ...string) func(*compute.Instance) {
	return func(vm *compute.Instance) { vm.Name, vm.Tags.Items = name, tags }
}

func TestTrafficFirewallOpensTheServicesPortsAtItsAddress(t *testing.T) {
	r := newRig(t)
	r.Join(r.cloud.LaunchWith(tagged("pool-big-1", "pool", "pool-big", "ssh")))
	service := r.Ensure(sim.Service("web", sim.Ports(443, 82, 80, 81), annotate(sourceRanges.Name()+"=192.0.2.9/24, 2001:db8::/32")))
	f := r.firewall("k8s-fw-" + nameOf(service))
	r.Equal("firewall", [][]string{f.Allowed[0].Ports, f.SourceRanges, f.DestinationRanges, f.TargetTags},
		[][]string{{"80-82", "443"}, {"192.0.2.0/24"}, {ipOf(service)}, {"pool-big"}})
	r.Equal("description", f.Description, `{"kubernetes.io/service-name":"default/web", "kubernetes.io/service-ip":"`+ipOf(service)+`"}`)
}

func TestOtherSpellingsOfAFirewallAreNotDriftButAnotherProtocolIs(t *testing.T) {
	r := newRig(t).withNodes(1)
	service := r.Ensure(sim.Service("web", sim.Ports(80, 81)))
	r.cloud.With(func(s *gcesim.State) {
		f := s.Firewalls.Named("k8s-fw-" + nameOf(service))
		f.Allowed[0].Ports, f.Priority, f.DestinationRanges = []string{"81", "80"}, 999, []string{ipOf(service) + "/32"}
		f.TargetTags = append(f.TargetTags, "added-by-an-admin")
		s.Firewalls.Named("k8s-" + testClusterID + "-node-http-hc").DestinationRanges = []string{"192.0.2.1"}
	})
	r.Settled(service)
	r.cloud.With(func(s *gcesim.State) { s.Firewalls.Named("k8s-fw-" + nameOf(service)).Allowed[0].IPProtocol = "udp" })
	r.Equal("writes", r.writes(func() { r.Ensure(service) }), []string{"firewalls.patch"})
	f := r.firewall("k8s-fw-" + nameOf(service))
	r.Equal("protocol, priority and tags", []any{f.Allowed[0].IPProtocol, f.Priority, len(f.TargetTags)}, []any{"tcp", int64(999), 2})
}

func TestFirewallsComeToCoverANewNodePool(t *testing.T) {
	eachKind(t, func(t *testing.T, kind edit) {
		r := newRig(t).withNodes(1)
		service := r.Ensure(sim.Service("web", kind))
		r.Join(r.cloud.LaunchWith(tagged("gpu-1", "gpu")), r.cloud.LaunchWith(tagged("odd-1", "k8s")))
		r.Update(service)
		r.Equal("backends", r.served(service), []string{"gpu-1", "worker-1"})
		r.Settled(service)
		simtest.Mentions(t, r.Cluster.AwaitEvent("LoadBalancerWarning"), "does not cover odd-1")
	})
}

func TestFirewallsAreReadForANewNodeOnlyIfItsPoolIsNew(t *testing.T) {
	eachKind(t, func(t *testing.T, kind edit) {
		r := newRig(t)
		r.Join(r.cloud.LaunchWith(tagged("small-1", "small")))
		service := r.Ensure(sim.Service("web", kind))
		r.Settled(service)
		join := func(name, tag string) sim.Calls {
			r.Join(r.cloud.LaunchWith(tagged(name, tag)))
			return r.Calls(func() { r.Update(service) })
		}
		r.Equal("reads for the same pool", len(join("small-2", "small").Of("firewalls.get")), 0)
		r.Equal("patches for a new pool", len(join("gpu-1", "gpu").Of("firewalls.patch")), 2)
		r.Settled(service)

		// The small pool goes, another takes its tag's place, and it comes back.
		r.Nodes = r.Nodes[2:]
		join("big-1", "big")
		r.Nodes = r.Nodes[:1]
		r.Equal("patches for a pool that was once covered", len(join("small-3", "small").Of("firewalls.patch")), 2)
	})
}

func TestNoFirewallIsMadeWithoutTargets(t *testing.T) {
	eachKind(t, func(t *testing.T, kind edit) {
		r := newRig(t)
		_, err := r.TryEnsure(sim.Service("early", kind))
		simtest.Fails(t, err, "no Node's VM was found")
		r.Join(r.cloud.LaunchWith(tagged("worker-1", "k8s")))
		_, err = r.TryEnsure(sim.Service("web", kind))
		simtest.Fails(t, err, "VM worker-1", "node-tags")
		r.Equal("resources", r.made(), []string(nil))

		r.Harness.Config += "node-tags = k8s"
		r.Restart()
		r.Equal("backends", r.served(r.Ensure(sim.Service("later", kind))), []string{"worker-1"})
	})
}

func TestOldAndDenyFirewallsGoWithTheService(t *testing.T) {
	r := newRig(t).withNodes(1)
	service := r.Ensure(sim.Service("web", gcesim.Internal))
	r.cloud.With(func(s *gcesim.State) {
		for _, name := range []string{nameOf(service), "k8s-fw-" + nameOf(service) + "-deny"} {
			s.Firewalls[globalLink(gcesim.Project, "firewalls", name).String()] = &compute.Firewall{Name: name}
		}
	})
	r.Delete(service)
	r.Equal("resources", r.made(), []string(nil))
}

func TestSharedVPCKeepsFirewallsInTheHostProject(t *testing.T) {
	eachKind(t, func(t *testing.T, kind edit) {
		r := newRig(t, gcesim.SharedVPC()).withNodes(1)
		r.Equal("backends", r.served(r.Ensure(sim.Service("web", kind))), []string{"worker-1"})
		for _, name := range r.made() {
			r.Equal(name+" is in the host project", strings.Contains(name, gcesim.HostProject), strings.Contains(name, "firewalls/"))
		}
	})
}

func TestSharedVPCAsksAnAdminForForbiddenFirewallChanges(t *testing.T) {
	r := newRig(t, gcesim.SharedVPC()).withNodes(1)
	expectCommand := func(command string) {
		t.Helper()
		fakecluster.Eventually(t, command, func() bool { return strings.Contains(r.Cluster.AwaitEvent("LoadBalancerManualChange"), command) })
	}
	allow := r.Kit.Inject(sim.Always(sim.Denied, "firewalls.insert"))
	service := r.Ensure(sim.Service("web", sim.Ports(80, 443)))
	name := "k8s-fw-" + nameOf(service) + " --project sim-host"
	expectCommand("`gcloud compute firewall-rules create " + name + " --network 'default' --description '" + namesOf(service, "").firewallDescription(ipOf(service)) +
		"' --allow 'tcp:80,tcp:443' --source-ranges '0.0.0.0/0' --destination-ranges '" + ipOf(service) + "' --target-tags 'worker'`")

	allow()
	r.Ensure(service)
	r.Kit.Inject(sim.Always(sim.Denied, "firewalls.patch", "firewalls.delete"))
	service = r.Ensure(service, sim.From("192.0.2.0/24"))
	expectCommand("update " + name)
	r.Delete(service)
	expectCommand("delete " + name + "`")
	r.Equal("what is left for the admin", r.made(service), []string{"projects/sim-host/firewalls/k8s-ID-node-http-hc", "projects/sim-host/firewalls/k8s-fw-web"})
	r.Equal("finalizers", r.Cluster.Service(service).Finalizers, []string(nil))
}

func TestOnlyADenialInASharedVPCIsLeftToAnAdmin(t *testing.T) {
	for setting, fault := range map[string]sim.Fault{gcesim.SharedVPC(): sim.Throttled, "": sim.Denied} {
		r := newRig(t, setting).withNodes(1)
		r.Kit.Inject(sim.Always(fault, "firewalls.insert"))
		_, err := r.TryEnsure(sim.Service("web"))
		simtest.Fails(t, err, "create firewall", "403")
	}
}
