package aws

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	awssim "github.com/cloudkeel/cloudkeel/internal/sim/aws"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

const managedGroups = "NLBSecurityGroupMode = Managed"

func (r *rig) nlb() *awssim.Balancer { return r.state().Balancers[0] }

// nodeRules returns the rules that have been added to the Nodes' group.
func (r *rig) nodeRules() []string {
	return slicesx.SortedSet(slicesx.Map(r.state().Group(awssim.NodeGroup).Rules[2:], func(rule awssim.Rule) string {
		return fmt.Sprintf("%s %d %s %s", rule.Protocol, rule.From, rule.Source, rule.Description)
	}))
}

func TestNLBNodeRules(t *testing.T) {
	r := newRig(t, 1)
	service := r.Ensure(sim.Service("web", asNLB, annotate("subnets=public-a")))
	name := r.nlb().Name
	open := []string{"icmp 3 0.0.0.0/0 kubernetes.io/rule/nlb/mtu", "tcp 30001 0.0.0.0/0 kubernetes.io/rule/nlb/client=" + name}
	r.Equal("rules", r.nodeRules(), open)

	service = r.Ensure(service, sim.UDP, sim.From("192.0.2.0/24"))
	r.Equal("rules for UDP from one range", r.nodeRules(), []string{
		"icmp 3 192.0.2.0/24 kubernetes.io/rule/nlb/mtu",
		"tcp 30001 10.0.0.0/24 kubernetes.io/rule/nlb/health=" + name,
		"udp 30001 192.0.2.0/24 kubernetes.io/rule/nlb/client=" + name,
	})
	r.Equal("listener", r.nlb().Listeners[0].Protocol, "UDP")

	service.Spec.Ports[0].Protocol = v1.ProtocolTCP
	r.Ensure(service, sim.From())
	r.Equal("rules as at first", r.nodeRules(), open)
}

func TestAClientRangeEqualToASubnetNeedsOneRule(t *testing.T) {
	r := newRig(t, 1)
	defer r.leavesNothing()()
	service := r.Ensure(sim.Service("web", asNLB, annotate("subnets=public-a"), sim.From("10.0.0.0/24")))
	r.Settled(service)
	r.Delete(service)
}

func TestARuleThatTheUserMadeFirstIsUsedAndSpared(t *testing.T) {
	r := newRig(t, 1)
	r.aws.With(func(s *awssim.State) {
		nodes := s.Group(awssim.NodeGroup)
		nodes.Rules = append(nodes.Rules, awssim.Rule{Protocol: "tcp", From: 30001, To: 30001, Source: everyone}, awssim.Rule{Protocol: "icmp", From: 3, To: 4, Source: everyone})
	})
	defer r.leavesNothing()()
	r.Delete(r.Ensure(sim.Service("web", asNLB, sim.Ports(80, 81))))
}

func TestTheSharedProbeRuleOutlivesTheNLBThatItNames(t *testing.T) {
	r := newRig(t, 1, sharedProbes)
	defer r.leavesNothing()()
	first, second := r.Ensure(sim.Service("first", asNLB)), r.Ensure(sim.Service("second", asNLB))
	for _, leave := range []func(){func() { first = r.Ensure(first, sim.LocalTraffic) }, func() { r.Delete(first) }} {
		leave()
		r.Equal("backends", r.served(second), nodeNames(r.Nodes...))
		r.Settled(second)
	}
	r.Delete(second)
}

func TestNLBListenersGainAndLoseTLSInPlace(t *testing.T) {
	r := newRig(t, 1)
	service := r.Ensure(sim.Service("web", asNLB))
	arn := r.nlb().Listeners[0].ARN
	for _, step := range []struct{ annotation, want string }{
		{"ssl-cert=" + awssim.Certificate, "TLS ELBSecurityPolicy-2016-08 to TCP"},
		{"ssl-negotiation-policy=Strict", "TLS Strict to TCP"},
		{"backend-protocol=ssl", "TLS Strict to TLS"},
		{"ssl-ports=443", "TCP  to TCP"},
	} {
		service = r.Ensure(service, annotate(step.annotation))
		l, groups := r.nlb().Listeners[0], r.state().TargetGroups
		r.Equal("listener", []any{l.ARN, len(groups), fmt.Sprintf("%s %s to %s", l.Protocol, l.Policy, groups[0].Protocol)}, []any{arn, 1, step.want})
		r.Settled(service)
	}
}

func TestNLBAttributesAndHealthFollowTheirAnnotations(t *testing.T) {
	r := newRig(t, 1)
	service := r.Ensure(r.Ensure(sim.Service("web", asNLB)), annotate(
		"cross-zone-load-balancing-enabled=true", "access-log-enabled=true", "access-log-s3-bucket-name=logs", "access-log-s3-bucket-prefix=web",
		"healthcheck-timeout=4", "healthcheck-unhealthy-threshold=9", "target-group-attributes=preserve_client_ip.enabled=false,proxy_protocol_v2.enabled=true"))
	r.Equal("attributes", r.nlb().Attributes, map[string]string{
		crossZoneAttribute: "true", accessLogAttribute: "true", logBucketAttribute: "logs", logPrefixAttribute: "web", "deletion_protection.enabled": "false",
	})
	r.Equal("health", r.state().TargetGroups[0].Health, awssim.TargetHealth{Protocol: "TCP", Port: trafficPort, Interval: 30, Timeout: 4, Healthy: 3, Unhealthy: 9})
	r.Settled(service)

	r.Settled(r.Ensure(service, annotate("access-log-enabled", "access-log-s3-bucket-name", "target-group-attributes")))
	r.Equal("access log", r.nlb().Attributes[accessLogAttribute], "false")
	r.Equal("dropped keys keep their values", r.state().TargetGroups[0].Attributes,
		map[string]string{"preserve_client_ip.enabled": "false", "proxy_protocol_v2.enabled": "true"})
}

func TestUnreadableTargetAttributesAreWrittenOnlyWhenSeenToChange(t *testing.T) {
	r := newRig(t, 1)
	r.Kit.Inject(sim.Always(sim.Denied, "elbv2:DescribeTargetGroupAttributes"))
	service := sim.Service("web", asNLB)
	for _, value := range []string{"true", "false"} {
		service = r.Ensure(service, annotate("target-group-attributes=proxy_protocol_v2.enabled="+value))
		r.Equal("attribute", r.state().TargetGroups[0].Attributes["proxy_protocol_v2.enabled"], value)
		r.Restart()
		r.Settled(service)
	}
	simtest.Mentions(t, r.Cluster.AwaitEvent("LoadBalancerUnchecked"), "target group attributes")
}

func TestATargetGroupWithAnOlderNameIsAdoptedAndDeleted(t *testing.T) {
	r := newRig(t, 1)
	defer r.leavesNothing()()
	service := r.Ensure(sim.Service("web", asNLB))
	r.aws.With(func(s *awssim.State) { s.TargetGroups[0].Name = "k8s-tg-a1234-80" })
	r.Settled(service)

	// Once the load balancer is gone, only the group's tags say whose it is.
	remove := r.Kit.Inject(sim.Always(sim.Failed, "elbv2:DeleteTargetGroup"))
	simtest.Fails(t, r.TryDelete(service), "DeleteTargetGroup")
	remove()
	r.Delete(service)
}

func TestAnUnusedTargetGroupIsFoundWithoutTagsAndALookAlikeIsSpared(t *testing.T) {
	r := newRig(t, 1)
	r.Kit.Inject(awssim.UpstreamPolicy)
	failToListen := func(name string) *v1.Service {
		service, err := r.TryEnsure(sim.Service(name, asNLB, annotate("ssl-cert=arn:typo")))
		simtest.Fails(t, err, "CertificateNotFound")
		return service
	}
	failToListen("long-name-theirs")
	defer r.leavesNothing()()
	service := failToListen("long-name-ours")
	sim.Ports(8443)(service)
	r.Restart()
	r.Delete(service)
}

func TestADrainingTargetIsRegisteredAgain(t *testing.T) {
	r := newRig(t, 1)
	service := r.Ensure(sim.Service("web", asNLB))
	r.Must(r.Balancer().UpdateLoadBalancer(t.Context(), "kubernetes", service, nil))
	r.Update(service)
	r.Equal("backends", r.served(service), nodeNames(r.Nodes...))
}

func TestNLBAddressesAndSubnetsChangeOnlyWithTheOptIn(t *testing.T) {
	for name, c := range map[string]struct {
		before, after []string
		want          []awssim.Mapping
	}{
		"Elastic IPs": {[]string{"subnets=public-b,public-a"}, []string{"eip-allocations=eipalloc-0b, eipalloc-0a"},
			[]awssim.Mapping{{Subnet: "subnet-0publicb", ElasticIP: "eipalloc-0b"}, {Subnet: "subnet-0publica", ElasticIP: "eipalloc-0a"}}},
		"private addresses": {[]string{"internal=true", "subnets=private-a"}, []string{"private-ipv4-addresses=10.0.127.1"},
			[]awssim.Mapping{{Subnet: "subnet-0privatea", PrivateIP: "10.0.127.1"}}},
		"move to subnets": {[]string{"subnets=public-a"}, []string{"subnets=public-c"}, []awssim.Mapping{{Subnet: "subnet-0publicc"}}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			service := r.Ensure(sim.Service("web", asNLB, sim.From("192.0.2.0/24"), annotate(c.before...)))
			annotate(c.after...)(service)
			r.Settled(service)
			simtest.Mentions(t, r.Cluster.AwaitEvent("LoadBalancerChangeWithheld"), name)

			service = r.Ensure(service, optIn)
			r.Equal("mappings", r.nlb().Mappings, c.want)
			r.Equal("backends", r.served(service), nodeNames(r.Nodes...))
			r.Settled(service)
		})
	}
}

func TestAnNLBIsNotDeletedForOneThatCannotBeMade(t *testing.T) {
	r := newRig(t, 1)
	_, err := r.TryEnsure(r.Ensure(sim.Service("web", asNLB)), optIn, annotate("eip-allocations=eipalloc-0a"))
	simtest.Fails(t, err, "want one for each")
	r.Equal("load balancers", len(r.state().Balancers), 1)
}

func TestManagedModeGivesGroupsOnlyToNewNLBs(t *testing.T) {
	r := newRig(t, 1)
	defer r.leavesNothing()()
	old := r.Ensure(sim.Service("old", asNLB))
	plain := r.Harness.Config
	r.Harness.Config += managedGroups
	r.Restart()
	r.Settled(old)
	r.Delete(old)

	service := r.Ensure(r.Ensure(sim.Service("new", asNLB)), annotate("security-groups="+awssim.SharedGroup))
	r.Equal("groups", []any{r.nlb().Groups, len(r.state().Groups)}, []any{[]string{awssim.SharedGroup}, 3})
	service = r.Ensure(service, annotate("security-groups"))
	own := r.state().Groups[3]
	r.Equal("groups", r.nlb().Groups, []string{own.ID})

	// With the mode off the group stays as it is, and still goes with the Service.
	r.Harness.Config = plain
	r.Restart()
	service = r.Ensure(service, sim.Ports(81))
	r.Equal("rules", r.state().Groups[3].Rules, own.Rules)
	simtest.Mentions(t, r.Cluster.AwaitEvent("LoadBalancerChangeWithheld"), "tcp 81 from 0.0.0.0/0")
	r.Delete(service)
}

func TestAFailedNLBHasNoAddress(t *testing.T) {
	r := newRig(t, 1)
	service := r.Ensure(sim.Service("web", asNLB))
	r.aws.With(func(s *awssim.State) { s.Balancers[0].State = "failed" })
	r.Equal("status", r.Ensure(service).Status.LoadBalancer, v1.LoadBalancerStatus{})
	simtest.Mentions(t, r.Cluster.AwaitEvent("LoadBalancerWarning"), "failed")
}
