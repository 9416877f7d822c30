package aws

import (
	"maps"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	awssim "github.com/cloudkeel/cloudkeel/internal/sim/aws"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// allTags returns the tags of everything that has been made.
func (r *rig) allTags() (all []awssim.Tags) {
	r.eachTags(func(t awssim.Tags) { all = append(all, maps.Clone(t)) })
	return all
}

func (r *rig) eachTags(visit func(awssim.Tags)) {
	r.aws.With(func(s *awssim.State) {
		for _, lb := range s.Classics {
			visit(lb.Tags)
		}
		for _, lb := range s.Balancers {
			visit(lb.Tags)
			visit(lb.Listeners[0].Tags)
		}
		for _, g := range s.TargetGroups {
			visit(g.Tags)
		}
		for _, g := range s.Groups[3:] {
			visit(g.Tags)
		}
	})
}

func TestAnnotatedTagsReachEveryPartAndOtherPartiesTagsStay(t *testing.T) {
	eachKind(t, func(t *testing.T, service *v1.Service) {
		r := newRig(t, 1, managedGroups)
		service = r.Ensure(service, annotate("additional-resource-tags=old=1,"+awssim.ClusterTag+"=stolen"))
		r.eachTags(func(tags awssim.Tags) { tags["billing"] = "theirs" })
		service = r.Ensure(service, annotate("additional-resource-tags=query=a=b, empty=,bare"))
		for _, tags := range r.allTags() {
			delete(tags, serviceNameTag)
			r.Equal("tags", tags, awssim.Tags{awssim.ClusterTag: "owned", "billing": "theirs", "query": "a=b", "empty": "", "bare": ""})
		}
		r.Settled(service)
	})
}

func TestTagRepairSendsOnlyWhatIsMissing(t *testing.T) {
	eachKind(t, func(t *testing.T, service *v1.Service) {
		r := newRig(t, 1)
		service = r.Ensure(service, annotate("additional-resource-tags=a=1,b=2"))
		want := r.allTags()
		r.eachTags(func(tags awssim.Tags) { delete(tags, "b") })
		writes := r.Calls(func() { r.Ensure(service) }).Writes()
		r.Equal("writes", len(writes), len(want))
		for _, write := range writes {
			r.Equal("a second tag is sent", write.Params.Has("Tag.2.Key") || write.Params.Has("Tags.member.2.Key"), false)
		}
		r.Equal("tags", r.allTags(), want)
		r.Settled(service)
	})
}

func TestUnderUpstreamsPolicyTagsAreWrittenOnlyWhenSeenToChange(t *testing.T) {
	eachKind(t, func(t *testing.T, service *v1.Service) {
		r := newRig(t, 1)
		r.Kit.Inject(awssim.UpstreamPolicy)
		service = r.Ensure(service, annotate("additional-resource-tags=old=1"))
		r.Restart()
		r.Settled(service)
		simtest.Mentions(t, r.Cluster.AwaitEvent("LoadBalancerUnchecked"), "tags")

		service = r.Ensure(service, annotate("additional-resource-tags=new=2"))
		for _, tags := range r.allTags() {
			r.Equal("tags", []string{tags["old"], tags["new"]}, []string{"1", "2"})
		}
		simtest.Mentions(t, r.Cluster.AwaitEvent("LoadBalancerChangeForbidden"), "remove tags old")
		r.Settled(service)
	})
}

func TestSyncsReuseCachedInstancesAndReadAnUnknownOne(t *testing.T) {
	eachKind(t, func(t *testing.T, service *v1.Service) {
		r := newRig(t, 3)
		service = r.Ensure(service)
		r.Clock.Step(5 * time.Minute)
		r.Join(r.aws.Launch())
		calls := r.Calls(func() {
			r.Update(service)
			r.Ensure(sim.Service("another"))
		})
		r.Equal("instance reads", len(calls.Of("ec2:DescribeInstances")), 1)
		r.Equal("backends", r.served(service), nodeNames(r.Nodes...))
	})
}

func TestAnInstanceThatIsShuttingDownDoesNotKeepOthersOut(t *testing.T) {
	eachKind(t, func(t *testing.T, service *v1.Service) {
		r := newRig(t, 3)
		r.Metadata(r.Nodes[1]) // cached as running
		r.aws.With(func(s *awssim.State) { s.Instances[1].State = "shutting-down" })
		r.Equal("backends", r.served(r.Ensure(service)), nodeNames(r.Nodes[0], r.Nodes[2]))
	})
}

func TestOnlySelectedNodesWithClusterInstancesAreBackends(t *testing.T) {
	eachKind(t, func(t *testing.T, service *v1.Service) {
		r := newRig(t, 4)
		r.Join(r.aws.LaunchWith(func(i *awssim.Instance) { i.Tags = nil }))
		for _, node := range r.Nodes {
			node.Labels = map[string]string{"pool": "edge", "ingress": "anything"}
		}
		r.Nodes[1].Labels["pool"] = "batch"
		delete(r.Nodes[2].Labels, "ingress")
		r.Nodes[3].Spec.ProviderID = ""
		service = r.Ensure(service, annotate("target-node-labels=pool=edge,ingress"))
		r.Equal("backends", r.served(service), nodeNames(r.Nodes[0]))

		r.aws.With(func(s *awssim.State) { s.Instances[0].State = "stopped" })
		r.Restart()
		r.Settled(service) // a stopped backend stays registered
	})
}

func TestManyBackendsAreRegisteredInBatches(t *testing.T) {
	r := newRig(t, 0)
	for range 250 {
		m := r.aws.Launch()
		r.Nodes = append(r.Nodes, fakecluster.Node(m.NodeName, m.ProviderID))
	}
	calls := r.Calls(func() { r.Equal("backends", len(r.served(r.Ensure(sim.Service("web", asNLB)))), 250) })
	r.Equal("registrations and instance reads", []int{len(calls.Of("elbv2:RegisterTargets")), len(calls.Of("ec2:DescribeInstances"))}, []int{3, 1})
}

func (r *rig) groupsWithRules() []string {
	var ids []string
	for _, g := range r.state().Groups {
		if strings.HasPrefix(g.Name, "pool") && len(g.Rules) > 0 {
			ids = append(ids, g.ID)
		}
	}
	return ids
}

func (r *rig) joinWithGroups(tagged bool, ids ...string) {
	r.aws.With(func(s *awssim.State) {
		for _, id := range ids {
			g := &awssim.Group{ID: id, Name: "pool-" + id, Tags: awssim.Tags{}}
			if s.Groups = append(s.Groups, g); tagged {
				g.Tags[awssim.ClusterTag] = "owned"
			}
		}
	})
	r.Join(r.aws.LaunchWith(func(i *awssim.Instance) { i.Groups = ids }))
}

func TestOfTwoTaggedGroupsTheOneWithTheRuleIsKeptElseTheFirst(t *testing.T) {
	eachKind(t, func(t *testing.T, service *v1.Service) {
		r := newRig(t, 0)
		r.joinWithGroups(true, "sg-b", "sg-a")
		service = r.Ensure(service)
		r.Equal("groups", r.groupsWithRules(), []string{"sg-a"})
		r.aws.With(func(s *awssim.State) { s.Group("sg-b").Rules, s.Group("sg-a").Rules = s.Group("sg-a").Rules, nil })
		r.Settled(service)
	})
}

func TestNodeRulesFollowTheBackendsGroups(t *testing.T) {
	eachKind(t, func(t *testing.T, service *v1.Service) {
		r := newRig(t, 0)
		r.joinWithGroups(true, "sg-old")
		service = r.Ensure(service)
		r.Nodes = nil
		r.joinWithGroups(false, "sg-only")
		r.joinWithGroups(false, "sg-x", "sg-y")
		r.Update(service)
		r.Equal("groups", r.groupsWithRules(), []string{"sg-only"})
		r.Settled(service)
		simtest.Mentions(t, r.Cluster.AwaitEvent("LoadBalancerWarning"), "[sg-x,sg-y]", awssim.ClusterTag)
		r.Delete(service)
		r.Equal("groups after deletion", r.groupsWithRules(), []string{})
	})
}

func TestDisableSecurityGroupIngressLeavesNodeGroupsAlone(t *testing.T) {
	eachKind(t, func(t *testing.T, service *v1.Service) {
		r := newRig(t, 1, "DisableSecurityGroupIngress = true")
		defer r.leavesNothing()()
		service = r.Ensure(service)
		r.Equal("rules", r.nodeRules(), []string{})
		r.Delete(service)
	})
}

func (r *rig) schemes() []string {
	s := r.state()
	return append(slicesx.Map(s.Classics, func(lb *awssim.Classic) string { return lb.Scheme }),
		slicesx.Map(s.Balancers, func(lb *awssim.Balancer) string { return lb.Scheme })...)
}

func TestANewSchemeIsOnlyAWarningUntilTheOptIn(t *testing.T) {
	eachKind(t, func(t *testing.T, service *v1.Service) {
		r := newRig(t, 1)
		defer r.leavesNothing()()
		service = r.Ensure(r.Ensure(service), annotate("internal=true"), sim.Ports(81))
		exposure, err := r.aws.Inspect(service)
		r.Must(err)
		r.Equal("scheme and port", []any{r.schemes(), exposure.Ports[0].Port}, []any{[]string{"internet-facing"}, int32(81)})
		simtest.Mentions(t, r.Cluster.AwaitEvent("LoadBalancerChangeWithheld"), "make it internal", "new address")

		replaced := r.Ensure(service, optIn)
		r.Equal("scheme", r.schemes(), []string{"internal"})
		r.Equal("same address", replaced.Status.LoadBalancer.Ingress[0].Hostname == service.Status.LoadBalancer.Ingress[0].Hostname, false)
		r.Equal("backends", r.served(replaced), nodeNames(r.Nodes...))
		r.Delete(replaced)
	})
}

func TestInternalFalseInAnotherSpellingIsPrivateWhenNewAndChangesNothingLater(t *testing.T) {
	eachKind(t, func(t *testing.T, service *v1.Service) {
		r := newRig(t, 1)
		r.Delete(r.Ensure(service, annotate("internal=false")))
		public := r.Ensure(service, annotate("internal=false"))
		annotate("internal=False")(public)
		optIn(public)
		r.Settled(public)
		r.Equal("scheme", r.schemes(), []string{"internet-facing"})
		r.Delete(public)

		r.Ensure(service, annotate("internal=False"))
		r.Equal("scheme of a new one", r.schemes(), []string{"internal"})
		simtest.Mentions(t, r.Cluster.AwaitEvent("LoadBalancerWarning"), `"False" makes a new load balancer internal`)
	})
}

func TestASpaceInSSLPortsDoesNotCutOffALivePlaintextPort(t *testing.T) {
	eachKind(t, func(t *testing.T, service *v1.Service) {
		r := newRig(t, 1)
		// What upstream makes of "443, 8443".
		service = r.Ensure(service, sim.Ports(443, 8443), annotate("ssl-cert="+awssim.Certificate, "ssl-ports=443"))
		annotate("ssl-ports=443, 8443")(service)
		r.Settled(service)
		simtest.Mentions(t, r.Cluster.AwaitEvent("LoadBalancerWarning"), "port 8443 stays without TLS")
		if len(r.Calls(func() { r.Ensure(service, annotate("ssl-ports=443,8443")) }).Writes()) == 0 {
			t.Error("the port did not get TLS")
		}
	})
}

func TestAChangeOfTypeIsRefusedUntilTheOptIn(t *testing.T) {
	for name, c := range map[string]struct {
		optIn    bool
		from, to string
	}{"to NLB": {false, "", "nlb"}, "to Classic": {false, "nlb", ""}, "to NLB, allowed": {true, "", "nlb"}, "to Classic, allowed": {true, "nlb", ""}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, managedGroups)
			defer r.leavesNothing()()
			service := r.Ensure(sim.Service("web", annotate("type="+c.from)))
			unchanged := r.leavesNothing()
			service, err := r.TryEnsure(service, annotate("type="+c.to))
			simtest.Fails(t, err, "replace it with a")
			simtest.Mentions(t, r.Cluster.AwaitEvent("LoadBalancerChangeWithheld"), "allow-disruptive-changes")
			unchanged()

			if c.optIn {
				service = r.Ensure(service, optIn)
				r.Equal("NLBs and groups", []int{len(r.state().TargetGroups), len(r.state().Groups)}, []int{len(c.to) / len("nlb"), 4})
			}
			r.Join(r.aws.Launch())
			r.Update(service)
			r.Equal("backends", r.served(service), nodeNames(r.Nodes...))
			r.Delete(service)
		})
	}
}

func TestANewGroupThatEC2DoesNotShowYetIsMadeOnce(t *testing.T) {
	eachKind(t, func(t *testing.T, service *v1.Service) {
		r := newRig(t, 1, managedGroups)
		r.aws.With(func(s *awssim.State) { s.GroupLag = 12 })
		r.Equal("backends", r.served(r.Ensure(service)), nodeNames(r.Nodes...))
		r.Equal("groups", len(r.state().Groups), 4)
	})
}
