package gce

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/api/compute/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	gcesim "github.com/cloudkeel/cloudkeel/internal/sim/gce"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

func clusterTraffic(s *v1.Service) {
	s.Spec.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyCluster
}

func annotate(settings ...string) edit { return sim.Annotate("", settings...) }

func finalized(name string) edit {
	return func(s *v1.Service) { s.Finalizers = append(s.Finalizers, name) }
}

func (r rig) rule(service *v1.Service) (rule compute.ForwardingRule) {
	r.cloud.With(func(s *gcesim.State) { rule = *s.Rules.Named(nameOf(service)) })
	return rule
}

func TestUnchangedServicesWriteNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, kind edit) {
		r := newRig(t).withNodes(3)
		one, two := r.Ensure(sim.Service("one", kind)), r.Ensure(sim.Service("two", kind, sim.Ports(80, 81, 443)))
		r.Restart()
		r.Settled(one)
		calls := r.Calls(func() { r.Ensure(two) })
		t.Logf("%d calls", len(calls))
		r.Equal("writes", calls.Writes().Operations(), []string(nil))
	})
}

func TestEachPolicyGetsItsCheckAndFirewall(t *testing.T) {
	for _, c := range []struct {
		kind           edit
		common         string
		cluster, local string
	}{
		{unchanged, "forwardingRules/web targetPools/web", "httpHealthChecks/k8s-ID-node firewalls/k8s-ID-node-http-hc", "httpHealthChecks/web firewalls/k8s-web-http-hc"},
		{gcesim.Internal, "forwardingRules/web backendServices/web zones/us-central1-a/instanceGroups/k8s-ig--ID",
			"healthChecks/k8s-ID-node firewalls/k8s-ID-node-hc", "healthChecks/web firewalls/web-hc"},
	} {
		r := newRig(t).withNodes(1)
		// Only the fields count, not the annotations that came before them.
		service := sim.Service("web", c.kind, annotate("service.beta.kubernetes.io/external-traffic=OnlyLocal"))
		for i, policy := range []edit{clusterTraffic, sim.LocalTraffic, clusterTraffic} {
			writes := r.writes(func() { service = r.Ensure(service, policy) })
			parts, port := c.cluster, int32(nodeHealthPort)
			if i == 1 {
				parts, port = c.local, service.Spec.HealthCheckNodePort
			}
			r.Equal("resources", slices.Sorted(slices.Values(r.made(service))), slices.Sorted(strings.FieldsSeq("firewalls/k8s-fw-web "+c.common+" "+parts)))
			r.Equal("probed port", r.exposure(service).HealthCheckPort, port)
			r.Equal("the rule was replaced", slices.Contains(writes, "forwardingRules.delete"), false)
		}
	}
}

func TestSharedCheckGoesWithItsLastUser(t *testing.T) {
	eachKind(t, func(t *testing.T, kind edit) {
		r := newRig(t).withNodes(1)
		r.cloud.With(func(s *gcesim.State) { s.ErrorsInOperations = true })
		kept := r.Ensure(sim.Service("kept", kind))
		want := r.made()
		r.Delete(r.Ensure(sim.Service("doomed", kind)))
		r.Delete(r.Ensure(r.Ensure(sim.Service("moved", kind)), sim.LocalTraffic))
		r.Equal("resources", r.made(), want)
		r.Delete(kept)
		r.Equal("resources", r.made(), []string(nil))
	})
}

func TestPoolWithoutACheckGetsOneOnlyWithANewPolicy(t *testing.T) {
	r := newRig(t).withNodes(1)
	service := r.Ensure(sim.Service("web"))
	r.cloud.With(func(s *gcesim.State) {
		s.Pools.Named(nameOf(service)).HealthChecks, s.Pools.Named(nameOf(service)).SessionAffinity = nil, ""
		clear(s.LegacyChecks)
	})
	r.Restart()
	r.Settled(service)
	service = r.Ensure(r.Ensure(service, sim.LocalTraffic), clusterTraffic)
	r.Equal("probed port", r.exposure(service).HealthCheckPort, int32(nodeHealthPort))
}

func TestRaisedCheckTimingsStayAndLoweredOnesDoNot(t *testing.T) {
	r := newRig(t).withNodes(1)
	outer, inner := r.Ensure(sim.Service("outer")), r.Ensure(sim.Service("inner", gcesim.Internal))
	const name = "k8s-" + testClusterID + "-node"
	r.cloud.With(func(s *gcesim.State) {
		s.LegacyChecks.Named(name).CheckIntervalSec, s.Checks.Named(name).CheckIntervalSec = 30, 30
	})
	r.Settled(outer)
	r.Settled(inner)
	r.cloud.With(func(s *gcesim.State) {
		s.LegacyChecks.Named(name).UnhealthyThreshold, s.Checks.Named(name).UnhealthyThreshold = 1, 1
	})
	r.Ensure(outer)
	r.Ensure(inner)
	r.cloud.With(func(s *gcesim.State) {
		old, current := s.LegacyChecks.Named(name), s.Checks.Named(name)
		r.Equal("timings", []int64{old.CheckIntervalSec, old.UnhealthyThreshold, current.CheckIntervalSec, current.UnhealthyThreshold}, []int64{30, 3, 30, 3})
	})
}

func TestEditsKeepTheAddress(t *testing.T) {
	eachKind(t, func(t *testing.T, kind edit) {
		r := newRig(t).withNodes(1)
		service := r.Ensure(sim.Service("web", kind))
		ip, resources := ipOf(service), r.made()
		for _, change := range []edit{sim.Ports(1, 2, 3, 4, 5, 9), sim.UDP, gcesim.Sticky, gcesim.GlobalAccess, gcesim.At(ip), sim.Ports(443)} {
			service = r.Ensure(service, change)
			r.Equal("address", []string{ipOf(service), r.rule(service).IPAddress}, []string{ip, ip})
			r.Equal("ports", len(r.exposure(service).Ports), len(service.Spec.Ports))
			r.Equal("protocol", r.rule(service).IPProtocol, string(service.Spec.Ports[0].Protocol))
			r.Equal("resources", r.made(), resources)
			r.Settled(service)
		}
		r.cloud.With(func(s *gcesim.State) {
			if pool := s.Pools.Named(nameOf(service)); pool != nil {
				r.Equal("affinity", pool.SessionAffinity, "CLIENT_IP")
			} else {
				r.Equal("affinity", s.BackendServices.Named(nameOf(service)).SessionAffinity, "CLIENT_IP")
				r.Equal("global access", s.Rules.Named(nameOf(service)).AllowGlobalAccess, true)
			}
		})
	})
}

func TestReservedAddressIsUsedAndOutlivesTheService(t *testing.T) {
	for ip, kind := range map[string]edit{gcesim.ReservedIP: unchanged, gcesim.ReservedStandardIP: gcesim.StandardTier, gcesim.ReservedInternalIP: gcesim.Internal} {
		r := newRig(t).withNodes(1)
		before, service := r.cloud.Resources(), r.Ensure(sim.Service("web", kind))
		for _, change := range []edit{gcesim.At(ip), sim.Ports(443), gcesim.At(""), sim.Ports(80)} {
			service = r.Ensure(service, change)
			r.Equal("address", ipOf(service), ip)
			r.Equal("backends", r.served(service), []string{"worker-1"})
		}
		r.Delete(service)
		r.Equal("resources", r.cloud.Resources(), before)
	}
}

func TestUnusableAddressLeavesTheLoadBalancerServing(t *testing.T) {
	r := newRig(t).withNodes(1)
	r.Ensure(sim.Service("holder", gcesim.Internal, gcesim.At(gcesim.ReservedInternalIP)))
	outer, inner := r.Ensure(sim.Service("outer")), r.Ensure(sim.Service("inner", gcesim.Internal, gcesim.At("10.128.7.7")))
	r.Equal("a free internal address", ipOf(inner), "10.128.7.7")
	for _, c := range []struct {
		service *v1.Service
		edits   []edit
		want    string
	}{
		{outer, []edit{gcesim.At("192.0.2.1")}, "192.0.2.1 is not an external address of tier PREMIUM that is reserved"},
		{outer, []edit{gcesim.At(gcesim.ReservedStandardIP)}, "of tier PREMIUM"},
		{outer, []edit{gcesim.At(ipOf(outer)), gcesim.StandardTier}, "of tier STANDARD"},
		{outer, []edit{gcesim.At(".*")}, "not an IPv4 address"},
		{inner, []edit{gcesim.At("192.0.2.1")}, "outside the subnetwork"},
		{inner, []edit{gcesim.At(gcesim.ReservedInternalIP)}, "in use by"},
		{inner, []edit{annotate(balancerType.Name())}, "10.128.7.7 is not an external address"},
	} {
		_, err := r.TryEnsure(c.service, c.edits...)
		simtest.Fails(t, err, c.want)
		r.Equal("address", r.rule(c.service).IPAddress, ipOf(c.service))
		r.Equal("backends", r.served(c.service), []string{"worker-1"})
	}
}

func TestTierIsEnforcedOnlyWhileAnnotated(t *testing.T) {
	r := newRig(t).withNodes(1)
	premium := r.Ensure(sim.Service("web"))
	standard := r.Ensure(premium, gcesim.StandardTier)
	r.Equal("tier and a new address", []any{r.rule(standard).NetworkTier, ipOf(standard) != ipOf(premium)}, []any{"STANDARD", true})
	r.Equal("backends", r.served(standard), []string{"worker-1"})
	later := r.Ensure(standard, annotate(networkTier.Name()), sim.Ports(443))
	r.Equal("tier and address", []string{r.rule(later).NetworkTier, ipOf(later)}, []string{"STANDARD", ipOf(standard)})
}

func TestChangeOfKindRemovesTheOldWholly(t *testing.T) {
	r := newRig(t).withNodes(2)
	service := r.Ensure(sim.Service("web"))
	resources := r.made()
	service = r.Ensure(service, gcesim.Internal)
	r.Equal("finalizers", service.Finalizers, []string{finalizers[internal]})
	r.Equal("scheme and address", []string{r.rule(service).LoadBalancingScheme, r.rule(service).IPAddress}, []string{"INTERNAL", ipOf(service)})
	service = r.Ensure(service, annotate(balancerType.Name()))
	r.Equal("finalizers", service.Finalizers, []string{finalizers[external]})
	r.Equal("resources", r.made(), resources)

	r.Equal("writes for a stray finalizer", r.writes(func() { service = r.Ensure(service, finalized(finalizers[internal])) }), []string(nil))
	r.Equal("finalizers", service.Finalizers, []string{finalizers[external]})
}

func TestSpellingsThatUpstreamReadsOtherwiseGetThePrivateReading(t *testing.T) {
	r := newRig(t).withNodes(1)
	doubtful := annotate(balancerType.Name()+"=INTERNAL", globalAccess.Name()+"=True")
	rule := r.rule(r.Ensure(sim.Service("new", doubtful)))
	r.Equal("scheme and global access", []any{rule.LoadBalancingScheme, rule.AllowGlobalAccess}, []any{"INTERNAL", false})
	old := r.Ensure(sim.Service("old"))
	r.Equal("writes to an existing one", r.writes(func() { r.Ensure(old, doubtful) }), []string(nil))
	simtest.Mentions(t, r.Cluster.AwaitEvent("LoadBalancerWarning"), "upstream's manager")
}

func TestBadServiceWritesNothingAndBlocksNeitherBackendsNorDeletion(t *testing.T) {
	for want, fault := range map[string]edit{
		"network-tier":         annotate(networkTier.Name() + "=standard"),
		"load-balancer-type":   annotate(balancerType.Name() + "=Internl"),
		`"10.0.0.1" is not a`:  annotate(sourceRanges.Name() + "=10.0.0.1"),
		"nobody could connect": sim.From("2001:db8::/32"),
		"not SCTP":             func(s *v1.Service) { s.Spec.Ports[0].Protocol, s.Spec.Ports[1].Protocol = "SCTP", "SCTP" },
		"one protocol":         func(s *v1.Service) { s.Spec.Ports[0].Protocol = v1.ProtocolUDP },
	} {
		r := newRig(t).withNodes(1)
		service := r.Ensure(sim.Service("web", sim.Ports(53, 80)))
		var err error
		r.Equal("writes", r.writes(func() { service, err = r.TryEnsure(service, fault) }), []string(nil))
		simtest.Fails(t, err, want)
		r.Equal("ports condition", meta.IsStatusConditionTrue(service.Status.Conditions, v1.LoadBalancerPortsError), want == "one protocol")
		r.withNodes(1).Update(service)
		r.Equal("backends", len(r.served(service)), 2)
		r.Delete(service)
		r.Equal("resources", r.made(), []string(nil))
	}
}

func TestOtherControllersServicesAreLeftAlone(t *testing.T) {
	r := newRig(t, "alpha-features = ILBSubsets").withNodes(1)
	ours := r.Ensure(sim.Service("ours", gcesim.Internal, finalized(finalizers[internal]), finalized("gke.networking.io/l4-ilb-v2")))
	r.Equal("backends", r.served(ours), []string{"worker-1"})
	migrated := r.Ensure(sim.Service("migrated"))
	migrated.Finalizers = nil
	r.cloud.With(func(s *gcesim.State) { s.Rules.Named(nameOf(migrated)).BackendService = "theirs" })

	for _, service := range []*v1.Service{
		migrated,
		sim.Service("rbs", annotate("cloud.google.com/l4-rbs=enabled")),
		sim.Service("v2", finalized("gke.networking.io/l4-netlb-v2")),
		sim.Service("v3", finalized("gke.networking.io/l4-netlb-v3")),
		sim.Service("ilb-v2", gcesim.Internal, finalized("gke.networking.io/l4-ilb-v2")),
		sim.Service("subsets", gcesim.Internal),
		sim.Service("class", func(s *v1.Service) { s.Spec.LoadBalancerClass = new("networking.gke.io/l4-regional-external") }),
	} {
		r.Equal("writes for "+service.Name, r.writes(func() {
			after, err := r.TryEnsure(service)
			r.Equal("elsewhere", errors.Is(err, cloudprovider.ImplementedElsewhere), true)
			r.Equal("finalizers", after.Finalizers, service.Finalizers)
			r.Delete(after)
		}), []string(nil))
	}
}

func TestLegacyClassIsRefusedButItsLoadBalancerIsDeleted(t *testing.T) {
	r := newRig(t).withNodes(1)
	service, err := r.TryEnsure(r.Ensure(sim.Service("web")), func(s *v1.Service) { s.Spec.LoadBalancerClass = new(legacyExternalClass) })
	simtest.Fails(t, err, legacyExternalClass, "not supported")
	r.Equal("writes while the Service lives", r.writes(func() { r.Delete(service) }), []string(nil))
	service.DeletionTimestamp = new(metav1.Now())
	r.Delete(service)
	r.Equal("resources", r.made(), []string(nil))
}

func TestFinalizerComesFirstAndKeepsTheLoadBalancerExisting(t *testing.T) {
	r := newRig(t).withNodes(1)
	r.Kit.Inject(failWritesAfter(0))
	service, err := r.TryEnsure(sim.Service("web", finalized("example.com/other")))
	simtest.Fails(t, err, "permission")
	r.Equal("finalizers", slices.Sorted(slices.Values(service.Finalizers)), []string{"example.com/other", finalizers[external]})
	r.Delete(service)
	r.Equal("finalizers", r.Cluster.Service(service).Finalizers, []string{"example.com/other"})
}

func TestDeletionFinishesWhenTheServiceIsGone(t *testing.T) {
	r := newRig(t).withNodes(1)
	service := r.Ensure(sim.Service("web"))
	r.Must(r.Cluster.Client.CoreV1().Services(service.Namespace).Delete(t.Context(), service.Name, metav1.DeleteOptions{}))
	r.Delete(service)
	r.Equal("resources", r.made(), []string(nil))
}

func TestRoleForOneKindCanDeleteIt(t *testing.T) {
	r := newRig(t).withNodes(1)
	r.Kit.Inject(sim.Always(sim.Denied, "backendServices.get", "healthChecks.get", "instanceGroups.get"))
	r.Delete(r.Ensure(sim.Service("web")))
	r.Equal("resources", r.made(), []string(nil))
}

func TestClusterID(t *testing.T) {
	r := newRig(t).withNodes(1)
	stored := func() map[string]string {
		configMap, err := r.Cluster.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(t.Context(), clusterIDMap, metav1.GetOptions{})
		r.Must(err)
		return configMap.Data
	}
	expectUsed := func(id string) {
		t.Helper()
		r.Ensure(sim.Service("outer-" + id))
		r.Ensure(sim.Service("inner-"+id, gcesim.Internal))
		simtest.Mentions(t, strings.Join(r.cloud.Resources(), " "), "/httpHealthChecks/k8s-"+id+"-node", "/healthChecks/k8s-"+id+"-node")
	}
	r.setClusterID(nil)
	r.Ensure(sim.Service("first"))
	made := stored()[uidKey]
	r.Equal("a new ID's length and copy", []any{len(made), stored()[providerKey]}, []any{16, made})
	expectUsed(made)

	r.setClusterID(nil)
	r.Ensure(sim.Service("second"))
	r.Equal("the ID after the ConfigMap was lost", stored()[uidKey], made)

	theirs := map[string]string{uidKey: "ingress", providerKey: "provider"}
	r.setClusterID(theirs)
	expectUsed("provider")
	r.Must(storeClusterID(t.Context(), r.Cluster.Client.CoreV1(), "late"))
	r.Equal("the ConfigMap", stored(), theirs)

	r.setClusterID(map[string]string{"other": "x"})
	_, err := r.TryEnsure(sim.Service("third"))
	simtest.Fails(t, err, "ingress-uid has no key uid")
}

func TestBackendsAreNotEmptiedBecauseNoVMWasFound(t *testing.T) {
	eachKind(t, func(t *testing.T, kind edit) {
		r := newRig(t).withNodes(2)
		service := r.Ensure(sim.Service("web", kind))
		r.Nodes = []*v1.Node{fakecluster.Node("worker-1", ""), fakecluster.Node("worker-2", "")}
		r.Equal("writes", r.writes(func() { r.Update(service) }), []string(nil))
		r.Settled(service)
	})
}

func TestLargeClusterIsAddedInBatches(t *testing.T) {
	r := newRig(t)
	for range 1250 {
		m := r.cloud.LaunchWith(func(vm *compute.Instance) { vm.Zone = gcesim.Zones[0] })
		r.Nodes = append(r.Nodes, fakecluster.Node(m.NodeName, m.ProviderID))
	}
	r.Equal("VMs in a pool", len(r.served(r.Ensure(sim.Service("outer")))), 1250)
	inner := r.Ensure(sim.Service("inner", gcesim.Internal))
	r.Equal("VMs in a group", len(r.served(inner)), vmsInGroup)
	r.Settled(inner)
}

func TestDriftRepairReachesHarmlessChangesFirst(t *testing.T) {
	eachKind(t, func(t *testing.T, kind edit) {
		r := newRig(t).withNodes(1)
		service := r.Ensure(sim.Service("web", kind))
		r.cloud.With(func(s *gcesim.State) {
			s.Rules.Named(nameOf(service)).IPProtocol = "UDP"
			clear(s.Firewalls)
		})
		plan, err := r.driver().PlanLoadBalancer(t.Context(), driver.LoadBalancerRequest{
			Service: service, Previous: service, Nodes: r.Nodes, Backends: r.backends,
		})
		r.Must(err)
		var harmless []string
		for _, change := range plan.Changes[:slices.IndexFunc(plan.Changes, func(c driver.Change) bool { return c.Disruptive })] {
			harmless = append(harmless, fmt.Sprint(change.Verb, " ", change.Kind))
		}
		r.Equal("the plan's harmless start", harmless, []string{"create firewall", "create firewall"})
	})
}

func TestInterruptedReplacementFindsItsAddressAgain(t *testing.T) {
	for name, origin := range map[string]edit{"a tier no longer asked for": gcesim.StandardTier, "an IP no longer asked for": gcesim.At(gcesim.ReservedIP)} {
		r := newRig(t).withNodes(1)
		service := r.Ensure(sim.Service("web", origin))
		heal := r.Kit.Inject(sim.Always(sim.Denied, "forwardingRules.insert"))
		edited, err := r.TryEnsure(service, sim.Ports(443), annotate(networkTier.Name()), gcesim.At(""))
		simtest.Fails(t, err, "create forwarding rule")
		heal()
		r.Restart()
		r.Equal("address with "+name, ipOf(r.Ensure(edited)), ipOf(service))
	}
}

func TestSharedPartsAreNotGuessedWithoutAClusterID(t *testing.T) {
	r := newRig(t).withNodes(1)
	r.addGroup("k8s-ig", false) // the group of a cluster whose ID is empty
	service := r.Ensure(sim.Service("web", gcesim.Internal, sim.LocalTraffic))
	r.setClusterID(nil)
	r.Restart()
	r.Delete(service)
	r.Equal("resources", r.made(), []string{"zones/us-central1-a/instanceGroups/k8s-ig", "zones/us-central1-a/instanceGroups/k8s-ig--ID"})
}
