package azure

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/to"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	azuresim "github.com/cloudkeel/cloudkeel/internal/sim/azure"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

func TestSecurityRulesHaveUpstreamsNamesAndPriorities(t *testing.T) {
	r := newCluster(t)
	r.Ensure(sim.Service("open"))
	r.Ensure(sim.Service("closed", sim.Ports(80, 443), sim.From("192.168.0.0/16", "10.0.0.0/9", "10.128.0.0/9", "10.1.0.0/16"), annotate(denyOthers)))
	r.Equal("rules", slicesx.Map(look(r, (*azuresim.State).Firewall).Properties.SecurityRules, func(rule *armnetwork.SecurityRule) string {
		return fmt.Sprint(*rule.Name, " ", *rule.Properties.Priority)
	}), []string{
		"ssh 500", "k8s-azure-lb_allow_IPv4_d39272f7f57ed937951650d93992ad77 501",
		"k8s-azure-lb_allow_IPv4_aa523dfbe7b74c42cda57463a11c030c 502", "k8s-azure-lb_deny-all_IPv4 4095",
	})
}

func TestMergedRangesCoverExactlyWhatWasGiven(t *testing.T) {
	// Every choice among the ranges of a /29 that hold two addresses or more.
	all := slicesx.Map(strings.Fields("0/29 0/30 4/30 0/31 2/31 4/31 6/31"), func(s string) netip.Prefix { return netip.MustParsePrefix("10.0.0." + s) })
	for choice := range 1 << len(all) {
		given := slicesx.Where(all, func(p netip.Prefix) bool { return choice>>slices.Index(all, p)&1 == 1 })
		merged := mergeRanges(given)
		for _, p := range all {
			covers := func(ranges []netip.Prefix, address netip.Addr) int {
				return len(slicesx.Where(ranges, func(r netip.Prefix) bool { return r.Contains(address) }))
			}
			if covers(merged, p.Addr()) != min(covers(given, p.Addr()), 1) {
				t.Fatalf("mergeRanges(%v) = %v", given, merged)
			}
			if halves := slicesx.Where(merged, func(r netip.Prefix) bool { return p.Overlaps(r) && r.Bits() == p.Bits()+1 }); len(halves) == 2 {
				t.Fatalf("mergeRanges(%v) = %v, with both halves of %v", given, merged, p)
			}
		}
	}
}

func TestEachWayOfNamingSourcesGivesItsRules(t *testing.T) {
	r := newCluster(t)
	service := r.Ensure(sim.Service("web", annotate(userIP)))
	for _, c := range []struct {
		edit func(*v1.Service)
		want []string
	}{
		{annotate("allowed-service-tags=Storage, AzureCloud"), []string{"allow Tcp 80 from AzureCloud", "allow Tcp 80 from Storage"}},
		{func(s *v1.Service) {
			annotate("allowed-ip-ranges=10.0.0.0/8")(s)
			s.Annotations[v1.AnnotationLoadBalancerSourceRangesKey] = "192.0.2.0/24"
		}, []string{"allow Tcp 80 from 10.0.0.0/8, 192.0.2.0/24"}},
		{sim.From(everyone, "10.0.0.0/8"), []string{"allow Tcp 80 from 0.0.0.0/0"}},
		{sim.From("2001:db8::/32"), nil},
		{annotate("allowed-ip-ranges=10.0.0.1/8,192.0.2.0/24"), []string{"allow Tcp 80 from 192.0.2.0/24", "deny all"}},
		{annotate("allowed-ip-ranges=nonsense"), []string{"deny all"}},
		{annotate("allowed-ip-ranges=,"), []string{"deny all"}},
		{annotate(denyOthers), []string{"allow Tcp 80 from Internet"}},
		{annotate("disable-load-balancer-nsg-rule=TRUE"), nil},
		{sim.UDP, []string{"allow Udp 80 from Internet"}},
	} {
		r.Settled(r.Ensure(service, c.edit))
		r.expectRules(slicesx.Map(c.want, func(rule string) string { return rule + " to " + azuresim.UserIPAddress })...)
	}
	simtest.Mentions(t, r.Cluster.AwaitEvent("LoadBalancerWarning"), `"10.0.0.1/8" is not a network`)
	_, err := r.TryEnsure(service, annotate("allowed-service-tags=,"))
	simtest.Fails(t, err, "it lists no tag")
}

func TestTwoServicesOnOnePublicIPKeepBothPortsOpen(t *testing.T) {
	r := newCluster(t)
	web := r.Ensure(sim.Service("web", sim.Ports(80, 81), annotate(userIP), azuresim.AnnotatePort("81_no_lb_rule=true")))
	tls := r.Ensure(sim.Service("tls", sim.Ports(443), annotate(userIP)))
	r.Restart()
	r.Settled(web)
	r.Settled(tls)
	r.expectRules("allow Tcp 80, 81 from Internet to "+address(web), "allow Tcp 443 from Internet to "+address(web))
	r.Delete(tls)
	r.expectRules("allow Tcp 80, 81 from Internet to " + address(web))
}

func TestASharedAddressStaysDeniedJustWhileAServiceAsksForThat(t *testing.T) {
	r := newCluster(t)
	shared := annotate(internal, "load-balancer-ipv4=10.0.9.9")
	strict := r.Ensure(sim.Service("strict", shared, sim.From("10.0.0.0/24"), annotate(denyOthers)))
	lax := r.Ensure(sim.Service("lax", shared, sim.Ports(443)))
	r.Delete(lax)
	r.expectRules("allow Tcp 80 from 10.0.0.0/24 to 10.0.9.9", "deny all to 10.0.9.9")
	r.Ensure(lax)
	r.Delete(strict)
	r.expectRules()
}

func TestTheDenyRuleOutlastsTheFrontend(t *testing.T) {
	r := newCluster(t)
	r.Ensure(sim.Service("other", annotate(internal)))
	service := r.Ensure(sim.Service("web", annotate(internal, denyOthers), sim.From("10.0.0.0/24")))
	remove := r.Kit.Inject(sim.Always(sim.Denied, "PUT loadbalancers"))
	simtest.Fails(t, r.TryDelete(service), "AuthorizationFailed")
	r.expectRules("deny all to " + address(service))
	remove()
	r.Delete(service)
	r.expectRules()
}

func TestANewAddressIsDeniedBeforeItsFrontendAndAdmittedAfter(t *testing.T) {
	r := newCluster(t)
	r.Ensure(sim.Service("other", annotate(internal)))
	r.Kit.Inject(sim.Always(sim.Denied, "PUT loadbalancers"))
	_, err := r.TryEnsure(sim.Service("open"))
	simtest.Fails(t, err, "AuthorizationFailed")
	r.expectRules()

	_, err = r.TryEnsure(sim.Service("closed", annotate(denyOthers), sim.From("192.0.2.0/24")))
	simtest.Fails(t, err, "AuthorizationFailed")
	simtest.Mentions(t, fmt.Sprint(r.securityRules()), "deny all to ")
}

func TestAdditionalAddressesAreReportedAdmittedAndSharedSafely(t *testing.T) {
	r := newCluster(t)
	const extra = "203.0.113.99"
	a := r.Ensure(sim.Service("a", annotate("additional-public-ips="+extra)))
	b := r.Ensure(sim.Service("b", sim.Ports(443), annotate("additional-public-ips="+extra)))
	r.Equal("second address", a.Status.LoadBalancer.Ingress[1].IP, extra)
	r.Settled(a)
	r.Restart()
	r.Ensure(a, annotate("additional-public-ips"))
	r.expectRules("allow Tcp 80 from Internet to "+address(a), "allow Tcp 443 from Internet to "+address(b)+" "+extra)
}

func TestWithoutFloatingIPTheRulesFollowTheNodesOfTheServicesFamily(t *testing.T) {
	r := newRig(t).dualStack().withNodes()
	r.Ensure(sim.Service("both", families("IPv4", "IPv6"), annotate("disable-load-balancer-nsg-rule=true")))
	a, b := r.Ensure(sim.Service("a", annotate(noFloatingIP))), r.Ensure(sim.Service("b", annotate(noFloatingIP)))
	rule := func(service *v1.Service, machines []drivertest.Machine) string {
		addresses := slicesx.SortedSet(slicesx.Map(machines, func(m drivertest.Machine) string { return r.nodeIP(m, ipv4) }))
		return fmt.Sprintf("allow Tcp %d from Internet to %s", service.Spec.Ports[0].NodePort, strings.Join(addresses, " "))
	}
	r.expectRules(rule(a, r.machines), rule(b, r.machines))
	r.Nodes = r.Nodes[:2]
	r.Update(a)
	r.expectRules(rule(a, r.machines[:2]), rule(b, r.machines))
	r.Restart()
	r.Ensure(a, annotate("disable-load-balancer-floating-ip"))
	r.Delete(b)
	r.expectRules("allow Tcp 80 from Internet to " + address(a))
}

func TestRulesThatAreNotOursSurviveAndOursAreMended(t *testing.T) {
	r := newCluster(t)
	service := r.Ensure(sim.Service("web", sim.From("192.0.2.0/24")))
	r.server.Do(func(s *azuresim.State) {
		group := s.Firewall()
		ours := group.Properties.SecurityRules[1].Properties
		ours.SourceAddressPrefix, ours.DestinationAddressPrefix, ours.DestinationAddressPrefixes = new("*"), nil, to.SliceOfPtrs(address(service), "198.51.100.7")
		old := azuresim.UserRule(cloudprovider.DefaultLoadBalancerName(service)+"-TCP-80-Internet", 600)
		old.Properties.DestinationAddressPrefix = new(address(service))
		group.Properties.SecurityRules = append(group.Properties.SecurityRules, old)
		s.Put(group)
	})
	r.Ensure(service)
	r.Equal("sources", r.port(service).SourceRanges, []string{"192.0.2.0/24"})
	r.Delete(service)
	r.expectRules("allow Tcp 80 from 192.0.2.0/24 to 198.51.100.7")
	r.Equal("rules", len(look(r, (*azuresim.State).Firewall).Properties.SecurityRules), 3)
}

func TestAMissingSecurityGroupFailsEnsureButNotDeletion(t *testing.T) {
	r := newCluster(t, `"securityGroupName": "nope"`)
	service, err := r.TryEnsure(sim.Service("web"))
	simtest.Fails(t, err, `the security group "nope" does not exist`)
	r.Delete(service)
	r.expectNothingLeft()
}
