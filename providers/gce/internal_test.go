package gce

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/api/compute/v1"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	gcesim "github.com/cloudkeel/cloudkeel/internal/sim/gce"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

const groupName = "k8s-ig--" + testClusterID

// addGroup puts an instance group of someone else's in the first zone.
func (r rig) addGroup(name string, balanced bool, vms ...string) {
	at := zonalLink(gcesim.Project, gcesim.Zones[0], "instanceGroups", name).String()
	url := "https://www.googleapis.com/compute/v1/" + at
	r.cloud.With(func(s *gcesim.State) {
		s.Groups[at] = &compute.InstanceGroup{Name: name, SelfLink: url, NamedPorts: []*compute.NamedPort{{Name: "http", Port: 30080}}}
		s.Members[at] = slicesx.Map(vms, func(vm string) string { return zonalLink(gcesim.Project, gcesim.Zones[0], "instances", vm).String() })
		if balanced {
			s.BackendServices[globalLink(gcesim.Project, "backendServices", "ingress").String()] = &compute.BackendService{Backends: []*compute.Backend{{Group: url}}}
		}
	})
}

func TestSubnetComesFromAnnotationConfigOrNetwork(t *testing.T) {
	custom := "network-project-id = sim-host\nnetwork-name = default\n"
	for setting, want := range map[string]string{
		"":                                    gcesim.SubnetURL(gcesim.Project, gcesim.Network),
		"subnetwork-name = services":          gcesim.SubnetURL(gcesim.Project, gcesim.OtherSubnet),
		custom + "subnetwork-name = services": gcesim.SubnetURL(gcesim.HostProject, gcesim.OtherSubnet),
		gcesim.SharedVPC():                    gcesim.SubnetURL(gcesim.HostProject, gcesim.Network),
	} {
		r := newRig(t, setting).withNodes(1)
		r.Kit.Inject(sim.Always(sim.Denied, "subnetworks.list"))
		r.Equal("subnet under "+setting, r.rule(r.Ensure(sim.Service("web", gcesim.Internal))).Subnetwork, want)
	}

	r := newRig(t, custom).withNodes(1)
	service, err := r.TryEnsure(sim.Service("web", gcesim.Internal))
	simtest.Fails(t, err, "subnetwork-name", subnetName.Name())
	r.Equal("subnet", lastPart(r.rule(r.Ensure(service, gcesim.InOtherSubnet)).Subnetwork), gcesim.OtherSubnet)
}

func TestChangeOfSubnetMovesTheAddressAndItsFirewall(t *testing.T) {
	r := newRig(t).withNodes(1)
	service := r.Ensure(r.Ensure(sim.Service("web", gcesim.Internal)), gcesim.InOtherSubnet)
	r.Equal("range", ipOf(service)[:6], "10.10.")
	r.Equal("backends", r.served(service), []string{"worker-1"})
	r.Equal("range without the annotation", ipOf(r.Ensure(service, annotate(subnetName.Name())))[:7], "10.128.")
}

func TestLegacyNetworkIgnoresSubnetAndGlobalAccess(t *testing.T) {
	r := newRig(t, "network-name = "+gcesim.LegacyNetwork).withNodes(1)
	service := r.Ensure(sim.Service("web", gcesim.Internal, gcesim.InOtherSubnet, gcesim.GlobalAccess))
	simtest.Mentions(t, r.Cluster.AwaitEvent("LoadBalancerWarning"), "ILBOptionsIgnored")
	r.Equal("backends", r.served(service), []string{"worker-1"})
	r.Settled(service)
	r.Equal("address after new ports", ipOf(r.Ensure(service, sim.Ports(443))), ipOf(service))
}

func TestBackendServiceIsSharedOnlyOnOptInAndWhenAlike(t *testing.T) {
	r := newRig(t).withNodes(1)
	const shared = "k8s-" + testClusterID + "-internal-"
	for name, c := range map[string]struct {
		edits []edit
		want  string
	}{
		"one":    {[]edit{gcesim.SharedBackend}, shared + "tcp-nmv1-6eef6648406c333a"},
		"alpha":  {[]edit{annotate(oldShareBackend.Name() + "=true")}, shared + "tcp-nmv1-6eef6648406c333a"},
		"udp":    {[]edit{gcesim.SharedBackend, sim.UDP}, shared + "udp-nmv1-6eef6648406c333a"},
		"sticky": {[]edit{gcesim.SharedBackend, gcesim.Sticky}, shared + "tcp-nmv1-1668fd70f588116e"},
		"local":  {[]edit{gcesim.SharedBackend, sim.LocalTraffic}, "own"},
		"plain":  {nil, "own"},
	} {
		service := r.Ensure(sim.Service(name, append(c.edits, gcesim.Internal)...))
		r.Equal("backend service of "+name, strings.Replace(lastPart(r.rule(service).BackendService), nameOf(service), "own", 1), c.want)
	}
}

func TestOldBackendServiceGoesAfterTheNewAndStaysIfUsed(t *testing.T) {
	r := newRig(t).withNodes(1)
	count := func() int {
		return len(slicesx.Where(r.made(), func(name string) bool { return strings.HasPrefix(name, "backendServices/") }))
	}
	one, two := r.Ensure(sim.Service("one", gcesim.Internal)), r.Ensure(sim.Service("two", gcesim.Internal, gcesim.SharedBackend))
	writes := r.writes(func() { one = r.Ensure(one, gcesim.SharedBackend) })
	r.Equal("last write and backend services", []any{writes[len(writes)-1], count()}, []any{"backendServices.delete", 1})
	r.Ensure(one, sim.LocalTraffic)
	r.Equal("backend services while one is shared", count(), 2)
	r.Equal("backends of the other Service", r.served(two), []string{"worker-1"})
	r.Ensure(two, gcesim.Sticky)
	r.Equal("backend services after its last user left", count(), 2)
}

func TestBackendServiceKeepsAnAdminsSettingsAndIsRereadWhenOutdated(t *testing.T) {
	r := newRig(t).withNodes(1)
	service := r.Ensure(sim.Service("web", gcesim.Internal))
	meddle := sync.OnceFunc(func() {
		r.cloud.With(func(s *gcesim.State) {
			backend := s.BackendServices.Named(nameOf(service))
			backend.Fingerprint, backend.TimeoutSec, backend.Backends[0].Description = "AAAA", 99, "kept"
		})
	})
	r.Kit.Inject(func(call sim.Call) sim.Fault {
		if call.Operation == "backendServices.patch" {
			meddle()
		}
		return sim.None
	})
	r.Equal("patches", len(r.Calls(func() { r.withNodes(1).Update(service) }).Of("backendServices.patch")), 2)
	r.cloud.With(func(s *gcesim.State) {
		backend := s.BackendServices.Named(nameOf(service))
		r.Equal("settings", []any{backend.TimeoutSec, backend.Backends[0].Description, len(backend.Backends)}, []any{int64(99), "kept", 2})
	})
}

func TestGroupMembersAreComparedByVMNotNodeName(t *testing.T) {
	r := newRig(t)
	m := r.cloud.Launch()
	m.NodeName += ".c.sim-project.internal"
	r.Join(m)
	r.Settled(r.Ensure(sim.Service("web", gcesim.Internal)))
}

func TestRecreatedVMIsAddedBack(t *testing.T) {
	r := newRig(t)
	m := r.cloud.Launch()
	r.Join(m)
	service := r.Ensure(sim.Service("web", gcesim.Internal))
	r.cloud.Terminate(m)
	r.cloud.LaunchWith(named(m.NodeName, gcesim.Zones[0]))
	// Drift repair makes this same plan on its timer.
	r.Equal("writes", r.writes(func() { r.Ensure(service) }), []string{"instanceGroups.addInstances"})
	r.Equal("backends", r.served(service), []string{m.NodeName})
}

func TestVMDeletedBeforeItsNodeDoesNotKeepOthersOut(t *testing.T) {
	r := newRig(t)
	doomed := r.cloud.Launch()
	r.Join(doomed)
	service := r.Ensure(sim.Service("web", gcesim.Internal))
	r.cloud.Terminate(doomed)
	r.Join(r.cloud.LaunchWith(named("worker-2", gcesim.Zones[0])))
	r.Update(service)
	r.Equal("backends", r.served(service), []string{"worker-2"})
}

func TestVMsThatAGroupCannotHoldAreLeftOutByName(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"worker-a", "worker-b", "worker-c", "worker-d", "worker-e"} {
		r.Join(r.cloud.LaunchWith(func(vm *compute.Instance) {
			if named(name, gcesim.Zones[0])(vm); name == "worker-a" {
				vm.NetworkInterfaces[0].Subnetwork = gcesim.SubnetURL(gcesim.Project, gcesim.OtherSubnet)
			}
		}))
	}
	r.addGroup("theirs", true, "worker-c")
	r.Nodes[4] = r.Nodes[4].DeepCopy()
	r.Nodes[4].Labels = map[string]string{subnetLabel: "elsewhere"}

	r.Equal("backends", r.served(r.Ensure(sim.Service("web", gcesim.Internal))), []string{"worker-b", "worker-d"})
	simtest.Mentions(t, r.Cluster.AwaitEvent("LoadBalancerWarning"), "worker-a")
	simtest.Mentions(t, r.Cluster.AwaitEvent("LoadBalancerBackendLeftOut"), "worker-c")
}

func TestGroupThatTheIngressControllerUsesIsKept(t *testing.T) {
	r := newRig(t).withNodes(1)
	r.addGroup(groupName, true, "worker-1")
	before := r.made()
	r.Delete(r.Ensure(sim.Service("web", gcesim.Internal)))
	r.Equal("resources", r.made(), before)
	r.cloud.With(func(s *gcesim.State) { r.Equal("named ports", len(s.Groups.Named(groupName).NamedPorts), 1) })
}

func TestSkipIGsManagementNeverWritesGroups(t *testing.T) {
	for fault, want := range map[sim.Fault][]string{sim.None: {"worker-1", "worker-2"}, sim.Denied: {"worker-1"}} {
		r := newRig(t, "alpha-features = SkipIGsManagement")
		r.Join(r.cloud.Launch(), r.cloud.LaunchWith(named("worker-2", gcesim.Zones[0])), r.cloud.Launch())
		r.addGroup(groupName, false, "worker-1")
		r.addGroup(groupName+"-2", false, "worker-2")
		r.Kit.Inject(sim.Always(fault, "instanceGroups.list"))
		writes := r.writes(func() {
			service := r.Ensure(sim.Service("web", gcesim.Internal))
			r.Equal("backends", r.served(service), want)
			r.Delete(service)
		})
		r.Equal("a group was written", slices.ContainsFunc(writes, func(w string) bool { return strings.HasPrefix(w, "instanceGroups.") }), false)
	}
}
