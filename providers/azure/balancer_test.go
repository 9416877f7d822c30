package azure

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	azuresim "github.com/cloudkeel/cloudkeel/internal/sim/azure"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// forwarding describes the rules of a load balancer, each with its probe.
func (r *rig) forwarding(name string) (rules []string) {
	parts := r.balancer(name).Properties
	for _, rule := range parts.LoadBalancingRules {
		p := rule.Properties
		text := fmt.Sprint((*rule.Name)[33:], " ", *p.Protocol, " ", *p.FrontendPort, ">", *p.BackendPort)
		for _, probe := range parts.Probes {
			if q := probe.Properties; refersTo(p.Probe, probe.Name) {
				text += fmt.Sprintf(" probe %s:%d%s %dx%ds", *q.Protocol, *q.Port, opt.Val(q.RequestPath), *q.ProbeThreshold, *q.IntervalInSeconds)
			}
		}
		rules = append(rules, text)
	}
	return rules
}

func TestPortsAndAnnotationsShapeRulesAndProbes(t *testing.T) {
	port := azuresim.AnnotatePort
	sctp := func(s *v1.Service) { s.Spec.Ports[0].Protocol = v1.ProtocolSCTP }
	type edits = []func(*v1.Service)
	for _, c := range []struct {
		edits edits
		want  string
	}{
		{nil, "TCP-80 Tcp 80>80 probe Tcp:30001 2x5s"},
		{edits{sim.UDP}, "UDP-80 Udp 80>80"},
		{edits{sctp}, "SCTP-80 All 80>80"},
		{edits{annotate(noFloatingIP)}, "TCP-80 Tcp 80>30001 probe Tcp:30001 2x5s"},
		{edits{sim.LocalTraffic, sim.UDP}, "UDP-80 Udp 80>80 probe Http:30002/healthz 2x5s"},
		{edits{sim.LocalTraffic, port("80_health-probe_port=8080")}, "TCP-80 Tcp 80>80 probe Tcp:8080 2x5s"},
		{edits{func(s *v1.Service) { s.Spec.Ports[0].AppProtocol = new("http") }, annotate("load-balancer-health-probe-protocol=https")}, "TCP-80 Tcp 80>80 probe Http:30001/ 2x5s"},
		{edits{annotate("load-balancer-health-probe-protocol=grpc", "load-balancer-health-probe-num-of-probe=4")}, "TCP-80 Tcp 80>80 probe Tcp:30001 4x5s"},
		{edits{sim.Ports(80, 81), port("81_no_lb_rule=true", "80_health-probe_port=port-81", "80_health-probe_protocol=HTTPS", "80_health-probe_request-path=/up",
			"80_health-probe_interval=9", "80_health-probe_num-of-probe=3")}, "TCP-80 Tcp 80>80 probe Https:30002/up 3x9s"},
		{edits{port("80_no_probe_rule=true")}, "TCP-80 Tcp 80>80"},
		{edits{sim.Ports(80, 443), annotate("load-balancer-enable-high-availability-ports=true")}, "TCP-80 All 0>0 probe Tcp:30001 2x5s"},
		{edits{annotate("load-balancer-internal-subnet=frontends")}, "frontends-TCP-80 Tcp 80>80 probe Tcp:30001 2x5s"},
	} {
		r := newRig(t)
		r.Settled(r.Ensure(sim.Service("web", annotate(internal)), c.edits...))
		r.Equal("rules", r.forwarding("kubernetes-internal"), []string{c.want})
	}
}

func TestAffinityTimeoutResetAndOutboundSNATReachTheRule(t *testing.T) {
	r := newRig(t, `"loadBalancerName": "edge"`)
	service := r.Ensure(sim.Service("web"))
	describe := func() string {
		p := r.balancer("edge").Properties.LoadBalancingRules[0].Properties
		return fmt.Sprint(*p.LoadDistribution, " ", *p.IdleTimeoutInMinutes, *p.EnableTCPReset, *p.DisableOutboundSnat)
	}
	r.Equal("defaults", describe(), "Default 4 true false")
	r.reconfigure(`"disableOutboundSNAT": true`)
	service.Spec.SessionAffinity = v1.ServiceAffinityClientIP
	r.Ensure(service, annotate("load-balancer-tcp-idle-timeout=30", "load-balancer-disable-tcp-reset=true"))
	r.Equal("tuned", describe(), "SourceIP 30 false true")
}

func TestTheSharedProbeLivesWhileAnyRuleUsesIt(t *testing.T) {
	r := newRig(t, azuresim.SharedProbes, `"clusterServiceSharedLoadBalancerHealthProbePort": 9000`, `"clusterServiceSharedLoadBalancerHealthProbePath": "/up"`)
	a, b := r.Ensure(sim.Service("a")), r.Ensure(sim.Service("b"))
	r.Delete(a)
	r.Equal("rules", r.forwarding("kubernetes"), []string{"TCP-80 Tcp 80>80 probe Http:9000/up 2x5s"})
	r.Ensure(b, sim.LocalTraffic)
	r.Equal("the shared probe is left", slices.Contains(r.server.Resources(), "probe "+sharedProbeName), false)
}

func TestLongNamesAreCutAsUpstreamCutsThem(t *testing.T) {
	r := newRig(t)
	n := names{prefix: "a" + strings.Repeat("0", 31), subnet: strings.Repeat("s", 41) + "-tail", dualStack: true}
	r.Equal("frontend", n.frontend(ipv6), n.prefix+"-"+strings.Repeat("s", 41)+"_-IPv6")
	r.Equal("rule", n.rule(ipv6, servicePort{v1.ProtocolTCP, 80}), n.prefix+"-"+strings.Repeat("s", 35)+"-TCP-80-IPv6")
	r.Equal("public IP", n.publicIP(ipv4, strings.Repeat("c", 50), "/x/block"), strings.Repeat("c", 50)+"-"+n.prefix[:24])
}

func TestABadServiceWritesNothingAndStillFollowsNodesAndIsDeleted(t *testing.T) {
	for want, spoil := range map[string]func(*v1.Service){
		"azure-load-balancer-tcp-idle-timeout":      annotate("load-balancer-tcp-idle-timeout=3"),
		"azure-load-balancer-internal":              annotate("load-balancer-internal=1"),
		"azure-load-balancer-ipv4":                  annotate("load-balancer-ipv4=fd00::1"),
		"azure-additional-public-ips":               annotate("additional-public-ips=x"),
		"must be below 120":                         annotate("load-balancer-health-probe-interval=40", "load-balancer-health-probe-num-of-probe=3"),
		"port_80_health-probe_port":                 azuresim.AnnotatePort("80_health-probe_port=nope"),
		`azure-pls-create="true": not supported`:    annotate("pls-create=true"),
		`azure-pls-name="x": not supported`:         annotate("pls-name=x"),
		`azure-load-balancer-mode="__auto__": not `: annotate("load-balancer-mode=__auto__", "load-balancer-resource-group=no-such-group"),
		"azure-load-balancer-configurations":        annotate("load-balancer-configurations=a"),
		"SCTP needs an internal":                    func(s *v1.Service) { s.Spec.Ports[0].Protocol = v1.ProtocolSCTP },
		"together with spec.loadBalancerSourceRanges": func(s *v1.Service) {
			sim.From("10.0.0.0/8")(s)
			annotate("allowed-ip-ranges=10.0.0.0/8")(s)
		},
	} {
		r := newCluster(t)
		service := r.Ensure(sim.Service("web"))
		r.Equal("writes", r.Calls(func() {
			var err error
			service, err = r.TryEnsure(service, spoil)
			simtest.Fails(t, err, want)
		}).Writes().Operations(), []string(nil))
		r.Nodes = r.Nodes[:2]
		r.Update(service)
		r.expectMembers(service, r.machines[:2]...)
		r.Delete(service)
		r.expectNothingLeft()
	}
}

func TestABasicLoadBalancerIsRefusedAndKept(t *testing.T) {
	r := newCluster(t)
	r.Ensure(sim.Service("old"))
	r.server.Do(func(s *azuresim.State) { s.Balancer("kubernetes").SKU.Name = new(armnetwork.LoadBalancerSKUNameBasic) })
	r.Equal("writes", len(r.Calls(func() {
		_, err := r.TryEnsure(sim.Service("web"))
		simtest.Fails(t, err, "not of the Standard SKU")
	}).Writes()), 0)
}

func TestChildrenThatAreNotOursSurvive(t *testing.T) {
	r := newCluster(t)
	service := r.Ensure(sim.Service("web"))
	r.editBalancer(func(lb *armnetwork.LoadBalancer) {
		p := lb.Properties
		p.FrontendIPConfigurations = append(p.FrontendIPConfigurations,
			frontendWish{publicIP: resourceID(azuresim.NetworkID(azuresim.Group, "publicIPAddresses/"+azuresim.UserIP))}.build("egress"))
		p.OutboundRules = []*armnetwork.OutboundRule{{Name: new("out"), Properties: &armnetwork.OutboundRulePropertiesFormat{
			BackendAddressPool:       &armnetwork.SubResource{ID: p.BackendAddressPools[0].ID},
			FrontendIPConfigurations: []*armnetwork.SubResource{{ID: new(*lb.ID + "/frontendIPConfigurations/egress")}},
		}}}
	})
	r.Delete(r.Ensure(sim.Service("on-egress", annotate(userIP))))
	r.Delete(service)
	r.Equal("left", slicesx.Without(r.server.Resources(), r.empty), []string{"frontend egress", "load balancer kubernetes"})
	parts := r.balancer("kubernetes").Properties
	r.Equal("outbound rules and members", []int{len(parts.OutboundRules), len(nicsIn(parts.BackendAddressPools[0]))}, []int{1, 3})
}

func TestAnInterruptionAtAnyWriteLeaksNothing(t *testing.T) {
	failFrom := func(n int) sim.Rule {
		var writes atomic.Int64
		return func(call sim.Call) sim.Fault {
			if call.Write && writes.Add(1) > int64(n) {
				return sim.Denied
			}
			return sim.None
		}
	}
	for _, settings := range [][]string{nil, {userIP}, {internal}, {noFloatingIP}} {
		for n, done := 0, false; !done; n++ {
			r := newCluster(t)
			remove := r.Kit.Inject(failFrom(n))
			service, ensureErr := r.TryEnsure(sim.Service("web", sim.From("192.0.2.0/24"), annotate(append(settings, denyOthers)...)))
			remove()
			r.Restart()
			remove = r.Kit.Inject(failFrom(n))
			done = r.TryDelete(service) == nil && ensureErr == nil
			remove()
			r.Restart()
			r.Delete(service)
			r.expectNothingLeft()
		}
	}
}

func TestAWriteThatFailsAfterItWasAcceptedIsAnError(t *testing.T) {
	r := newCluster(t)
	r.server.FailLater("PUT loadbalancers", "InternalOperationError")
	_, err := r.TryEnsure(sim.Service("web"))
	simtest.Fails(t, err, "InternalOperationError")
}

func TestFiftyServicesAndAnotherWriterLoseNoChange(t *testing.T) {
	r := newCluster(t)
	services := make([]*v1.Service, 50)
	for i := range services {
		services[i] = r.Cluster.PutService(sim.Service(fmt.Sprint("web-", i), sim.Ports(int32(1000+i))))
	}
	// The other writer gets in just ahead of every second write of each object.
	var writes, theirs [2]atomic.Int32
	r.Kit.Inject(func(call sim.Call) sim.Fault {
		switch {
		case call.Operation == "PUT loadbalancers" && writes[0].Add(1)%2 == 0:
			r.editBalancer(func(lb *armnetwork.LoadBalancer) {
				lb.Properties.Probes = append(lb.Properties.Probes, &armnetwork.Probe{
					Name:       new(fmt.Sprint("theirs-", theirs[0].Add(1))),
					Properties: &armnetwork.ProbePropertiesFormat{Protocol: new(armnetwork.ProbeProtocolTCP), Port: new(int32(22))},
				})
			})
		case call.Operation == "PUT networksecuritygroups" && writes[1].Add(1)%2 == 1:
			r.server.Do(func(s *azuresim.State) {
				group, n := s.Firewall(), theirs[1].Add(1)
				group.Properties.SecurityRules = append(group.Properties.SecurityRules, azuresim.UserRule(fmt.Sprint("theirs-", n), 100+n))
				s.Put(group)
			})
		}
		return sim.None
	})
	r.once("PUT loadbalancers", func() { r.server.FailLater("PUT loadbalancers", "CanceledAndSupersededDueToAnotherOperation") })
	var ensuring errgroup.Group
	for _, service := range services {
		ensuring.Go(func() error {
			_, err := r.TryEnsure(service)
			return err
		})
	}
	r.Must(ensuring.Wait())
	r.Ensure(services[0], sim.Ports(999)) // so that the other writer has met an existing load balancer
	r.Ensure(services[0])

	for _, service := range services {
		r.expectMembers(service, r.machines...)
		r.Equal("sources", r.port(service).SourceRanges, []string{everyone})
	}
	survivors := slicesx.Where(r.server.Resources(), func(resource string) bool { return strings.Contains(resource, " theirs-") })
	r.Equal("their changes", len(survivors), int(theirs[0].Load()+theirs[1].Load()))
	t.Logf("%d load-balancer and %d security-group writes, refused ones included; the other writer made %d and %d",
		writes[0].Load(), writes[1].Load(), theirs[0].Load(), theirs[1].Load())
	if writes[0].Load() >= 50 || theirs[0].Load() == 0 {
		t.Errorf("want fewer than 50 load-balancer writes, and some of theirs")
	}

	var deleting errgroup.Group
	for _, service := range services {
		deleting.Go(func() error { return r.TryDelete(service) })
	}
	r.Must(deleting.Wait())
	left := slicesx.Where(slicesx.Without(r.server.Resources(), r.empty), func(resource string) bool { return !strings.Contains(resource, " theirs-") })
	r.Equal("left, besides their own", left, []string{"load balancer kubernetes"})
}

func TestOneBadChangeInAMergedWriteFailsAlone(t *testing.T) {
	r := newCluster(t)
	c := r.Provider.Driver().(*cloud)
	r.once("GET networksecuritygroups", func() {
		fakecluster.Eventually(t, "all edits to wait", func() bool { return waiting(c.firewalls) == 3 })
	})
	var editing sync.WaitGroup
	errs := make([]error, 3)
	for i, name := range []string{"good", "bad name", "fine"} {
		editing.Go(func() {
			errs[i] = c.firewalls.apply(t.Context(), c.cfg.networkID(azuresim.Group, "networkSecurityGroups", "nsg"), func(group *armnetwork.SecurityGroup) (bool, error) {
				group.Properties.SecurityRules = append(group.Properties.SecurityRules, azuresim.UserRule(name, int32(100+i)))
				return true, nil
			})
		})
	}
	editing.Wait()
	r.Must(errors.Join(errs[0], errs[2]))
	simtest.Fails(t, errs[1], "InvalidResourceName")
	r.Equal("rules", len(look(r, (*azuresim.State).Firewall).Properties.SecurityRules), 3)
}
