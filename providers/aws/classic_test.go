package aws

import (
	"fmt"
	"slices"
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	awssim "github.com/cloudkeel/cloudkeel/internal/sim/aws"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

func (r *rig) classic() *awssim.Classic { return r.state().Classics[0] }

func TestClassicListenerProtocols(t *testing.T) {
	r := newRig(t, 1)
	service := sim.Service("web", sim.Ports(80, 443), annotate("ssl-cert="+awssim.Certificate, "ssl-ports=port-443"))
	for backend, want := range map[string][]string{
		"": {"443 SSL/TCP", "80 TCP/TCP"}, "tcp": {"443 SSL/TCP", "80 TCP/TCP"}, "ssl": {"443 SSL/SSL", "80 TCP/TCP"},
		"http": {"443 HTTPS/HTTP", "80 HTTP/HTTP"}, "https": {"443 HTTPS/HTTPS", "80 TCP/TCP"},
	} {
		service = r.Ensure(service, annotate("backend-protocol="+backend))
		r.Equal("listeners for "+backend, slicesx.SortedSet(slicesx.Map(r.classic().Listeners, func(l *awssim.ClassicListener) string {
			return fmt.Sprintf("%d %s/%s", l.Port, l.Protocol, l.InstanceProtocol)
		})), want)
		r.Settled(service)
	}
}

func TestClassicPoliciesFollowTheirAnnotationsAndPorts(t *testing.T) {
	r := newRig(t, 1)
	service := r.Ensure(sim.Service("web", annotate("ssl-cert="+awssim.Certificate, "ssl-negotiation-policy=Strict", "proxy-protocol=*")))
	service = r.Ensure(service, sim.Ports(443), annotate("ssl-cert="+awssim.Certificate+"-renewed"))
	lb := r.classic()
	r.Equal("TLS policy", lb.Listeners[0].Policies, []string{"k8s-SSLNegotiationPolicy-Strict"})
	r.Equal("backend policies", lb.BackendPolicies, map[int][]string{int(service.Spec.Ports[0].NodePort): {"k8s-proxyprotocol-enabled"}})
	r.Settled(service)

	r.Ensure(service, annotate("proxy-protocol"))
	r.Equal("backend policies", len(r.classic().BackendPolicies), 0)
}

func TestAMistypedCertificateLeavesTheListenerServing(t *testing.T) {
	r := newRig(t, 1)
	service := r.Ensure(sim.Service("web", annotate("ssl-cert="+awssim.Certificate)))
	_, err := r.TryEnsure(service, annotate("ssl-cert=arn:typo"))
	simtest.Fails(t, err, "CertificateNotFound")
	r.Equal("certificate", r.classic().Listeners[0].Certificate, awssim.Certificate)
}

func TestClassicAttributesFollowTheirAnnotations(t *testing.T) {
	r := newRig(t, 1)
	service := r.Ensure(sim.Service("web", annotate(
		"access-log-enabled=True", "access-log-s3-bucket-name=logs", "access-log-s3-bucket-prefix=web", "access-log-emit-interval=5",
		"connection-draining-enabled=true", "connection-draining-timeout=45", "connection-idle-timeout=90", "cross-zone-load-balancing-enabled=1")))
	want := map[string]string{
		"AccessLog.Enabled": "true", "AccessLog.S3BucketName": "logs", "AccessLog.S3BucketPrefix": "web", "AccessLog.EmitInterval": "5",
		"ConnectionDraining.Enabled": "true", "ConnectionDraining.Timeout": "45", "ConnectionSettings.IdleTimeout": "90", "CrossZoneLoadBalancing.Enabled": "true",
	}
	r.Equal("attributes", r.classic().Attributes, want)
	r.Settled(service)

	service.Annotations = nil
	r.Settled(r.Ensure(service))
	want["AccessLog.Enabled"], want["ConnectionDraining.Enabled"], want["CrossZoneLoadBalancing.Enabled"] = "false", "false", "false"
	want["ConnectionSettings.IdleTimeout"] = "60"
	r.Equal("attributes without annotations", r.classic().Attributes, want)
}

func TestPolicyLocalProbesTheHealthCheckNodePortAndClusterRestoresTCP(t *testing.T) {
	r := newRig(t, 1)
	service := r.Ensure(sim.Service("web", sim.LocalTraffic))
	r.Equal("target", r.classic().Health.Target, fmt.Sprintf("HTTP:%d/healthz", service.Spec.HealthCheckNodePort))
	service.Spec.ExternalTrafficPolicy = "Cluster"
	r.Ensure(service)
	r.Equal("target", r.classic().Health.Target, fmt.Sprint("TCP:", service.Spec.Ports[0].NodePort))
}

func TestAClassicLoadBalancerFollowsItsSubnets(t *testing.T) {
	r := newRig(t, 1)
	service := sim.Service("web", annotate("internal=true"))
	for _, step := range []struct {
		annotation string
		want       []string
	}{
		{"subnets=private-a", []string{"subnet-0privatea"}},
		{"subnets=private-b", []string{"subnet-0privateb"}},
		{"subnets=public-b, subnet-0publicc", []string{"subnet-0publicb", "subnet-0publicc"}},
		{"subnets", []string{"subnet-0privatea", "subnet-0privateb", "subnet-0privatec"}},
	} {
		service = r.Ensure(service, annotate(step.annotation))
		r.Equal("subnets", slicesx.SortedSet(r.classic().Subnets), step.want)
	}
}

func TestExtraGroupsAreAttachedAndSurviveDeletion(t *testing.T) {
	r := newRig(t, 1)
	r.aws.With(func(s *awssim.State) {
		s.Group(awssim.ExtraGroup).Tags = awssim.Tags{awssim.ClusterTag: "owned"}
		nodes := s.Group(awssim.NodeGroup)
		nodes.Rules = append(nodes.Rules, awssim.Rule{Protocol: "-1", Source: awssim.ExtraGroup})
	})
	defer r.leavesNothing()()
	service := r.Ensure(sim.Service("web", annotate("extra-security-groups="+awssim.ExtraGroup)))
	if groups := r.classic().Groups; len(groups) != 2 || !slices.Contains(groups, awssim.ExtraGroup) {
		t.Errorf("groups: %q", groups)
	}
	r.Delete(service)
}

func TestWithElbSecurityGroupNoGroupIsMadeAndItsRuleGoesWithTheLastUser(t *testing.T) {
	r := newRig(t, 1, "ElbSecurityGroup = "+awssim.SharedGroup)
	defer r.leavesNothing()()
	before := r.state().Group(awssim.SharedGroup)
	first, second := r.Ensure(sim.Service("first", sim.From("192.0.2.0/24"))), r.Ensure(sim.Service("second"))
	r.Equal("groups made", len(r.Kit.Calls().Of("ec2:CreateSecurityGroup")), 0)
	r.Equal("the shared group's rules", r.state().Group(awssim.SharedGroup).Rules, before.Rules)
	r.Delete(first)
	r.Equal("backends", r.served(second), nodeNames(r.Nodes...))
	r.Delete(second)
}

func TestARuleWithSeveralSourcesCountsOnlyForThoseItHas(t *testing.T) {
	r := newRig(t, 1)
	r.aws.With(func(s *awssim.State) {
		nodes := s.Group(awssim.NodeGroup)
		nodes.Rules = append([]awssim.Rule{{Protocol: "-1", Source: awssim.SharedGroup}}, nodes.Rules...)
	})
	for group, want := range map[string]int{awssim.SharedGroup: 0, awssim.ExtraGroup: 1} {
		calls := r.Calls(func() { r.Ensure(sim.Service(group, annotate("security-groups="+group))) })
		r.Equal("rules added for "+group, len(calls.Of("ec2:AuthorizeSecurityGroupIngress")), want)
	}
}

func TestSwitchingSecurityGroupsLeavesNothingOfTheOld(t *testing.T) {
	r := newRig(t, 1)
	defer r.leavesNothing()()
	service := r.Ensure(sim.Service("web"))
	own := r.aws.Resources()
	for _, group := range []string{awssim.SharedGroup, awssim.ExtraGroup} {
		service = r.Ensure(service, annotate("security-groups="+group))
		r.Equal("groups", r.classic().Groups, []string{group})
		r.Equal("groups in the VPC", len(r.state().Groups), 3)
		r.Equal("the node rule", r.state().Group(awssim.NodeGroup).Rules[2:], []awssim.Rule{{Protocol: "-1", Source: group}})
	}
	service = r.Ensure(service, annotate("security-groups"))
	r.Equal("resources with its own group again", r.aws.Resources(), own)
	r.Delete(service)
}

func TestTheOwnGroupAdmitsExactlyTheClients(t *testing.T) {
	r := newRig(t, 1)
	service := r.Ensure(sim.Service("web", sim.Annotate("", "service.beta.kubernetes.io/load-balancer-source-ranges=192.0.2.9/24, 192.0.2.0/24")))
	r.aws.With(func(s *awssim.State) {
		for _, source := range []string{"0.0.0.0/0", "::/0", "pl-1", awssim.ExtraGroup} {
			s.Groups[3].Rules = append(s.Groups[3].Rules, awssim.Rule{Protocol: "tcp", From: 80, To: 80, Source: source, Description: "stray"})
		}
	})
	r.Ensure(service)
	r.Equal("rules", r.state().Groups[3].Rules,
		[]awssim.Rule{{Protocol: "tcp", From: 80, To: 80, Source: "192.0.2.0/24"}, {Protocol: "icmp", From: 3, To: 4, Source: "192.0.2.0/24"}})
}

func TestRangesCanBeSwappedInAGroupThatIsNearlyFull(t *testing.T) {
	r := newRig(t, 1)
	ranges := func(second int) (all []string) {
		for i := range 25 {
			all = append(all, fmt.Sprintf("10.%d.%d.0/24", second, i))
		}
		return all
	}
	r.Settled(r.Ensure(r.Ensure(sim.Service("web", sim.From(ranges(1)...))), sim.From(ranges(2)...)))
}

func TestAGroupMadeForALoadBalancerThatHitsTheQuotaIsDeleted(t *testing.T) {
	r := newRig(t, 1)
	defer r.leavesNothing()()
	r.aws.With(func(s *awssim.State) { s.Quotas.Classics = 0 })
	service, err := r.TryEnsure(sim.Service("web"))
	simtest.Fails(t, err, "TooManyLoadBalancers")
	r.Equal("groups", len(r.state().Groups), 4)
	r.Restart()
	r.Delete(service)
}

func TestAGroupWhoseDeletionTimesOutIsStillReportedAndDeletedLater(t *testing.T) {
	r := newRig(t, 1)
	defer r.leavesNothing()()
	service := r.Ensure(sim.Service("web"))
	r.aws.With(func(s *awssim.State) { s.Instances[0].Groups = append(s.Instances[0].Groups, s.Groups[3].ID) })
	simtest.Fails(t, r.TryDelete(service), "DependencyViolation")
	r.Equal("load balancers", len(r.state().Classics), 0)

	r.aws.With(func(s *awssim.State) { s.Instances[0].Groups = s.Instances[0].Groups[:1] })
	r.Restart()
	r.Delete(service)
}
