package aws

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/internal/standin"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// survey is what the VPC holds of load balancers.
type survey struct {
	*cloud
	classics     []classic
	nlbs         []nlb
	allTargets   []targetGroup
	vpcGroups    securityGroups
	tagsByHandle map[string]tags // by a Classic's name or an ARN; none if they may not be read
}

func (c *cloud) readSurvey(ctx context.Context) (_ *survey, err error) {
	s := &survey{cloud: c, tagsByHandle: map[string]tags{}}
	// Security groups are read before load balancers, so that none in use can look loose.
	if s.vpcGroups, err = c.groups.Fresh(ctx); err != nil {
		return nil, err
	}
	if s.classics, err = c.listClassics(ctx); err != nil {
		return nil, err
	}
	s.classics = slicesx.Where(s.classics, func(lb classic) bool { return lb.vpcID == c.vpcID })
	if s.nlbs, err = c.listNLBs(ctx); err != nil {
		return nil, err
	}
	// A policy for Classic Load Balancers only may not list target groups.
	if s.allTargets, err = c.targetGroups.Fresh(ctx); optionally(err) != nil || err != nil && slices.ContainsFunc(s.nlbs, nlb.madeForAService) {
		return nil, err
	}
	return s, optionally(s.readTags(ctx))
}

// listNLBs returns the VPC's load balancers of every type but Classic.
func (c *cloud) listNLBs(ctx context.Context) ([]nlb, error) {
	pages := elbv2.NewDescribeLoadBalancersPaginator(c.ELBv2, &elbv2.DescribeLoadBalancersInput{PageSize: new(int32(elbPageSize))})
	return collect(ctx, pages, func(page *elbv2.DescribeLoadBalancersOutput) []nlb {
		return slicesx.Map(slicesx.Where(page.LoadBalancers, func(d elbv2types.LoadBalancer) bool { return opt.Val(d.VpcId) == c.vpcID }), nlbOf)
	})
}

func (lb nlb) name() string          { return nameInARN(lb.arn) }
func (lb nlb) madeForAService() bool { return standin.IsBalancerName(lb.name()) }

func (g targetGroup) madeForAService() bool {
	return strings.HasPrefix(g.name, "k8s-") && (len(g.balancers) == 0 || slices.ContainsFunc(g.balancers, standin.IsBalancerName))
}

func (s *survey) readTags(ctx context.Context) error {
	names := slicesx.Where(slicesx.Map(s.classics, func(lb classic) string { return lb.name }), standin.IsBalancerName)
	for batch := range slices.Chunk(names, mostTaggedResources) {
		reply, err := s.ELB.DescribeTags(ctx, &elb.DescribeTagsInput{LoadBalancerNames: batch})
		if err != nil {
			return err
		}
		for _, d := range reply.TagDescriptions {
			s.tagsByHandle[opt.Val(d.LoadBalancerName)] = pairs(d.Tags, func(t elbtypes.Tag) (*string, *string) { return t.Key, t.Value })
		}
	}
	arns := slicesx.Map(slicesx.Where(s.nlbs, nlb.madeForAService), func(lb nlb) string { return lb.arn })
	byARN, err := s.readELBv2Tags(ctx, append(arns, slicesx.Map(s.looseTargetGroups(), func(g targetGroup) string { return g.arn })...))
	maps.Copy(s.tagsByHandle, byARN)
	return err
}

func (s *survey) looseTargetGroups() []targetGroup {
	return slicesx.Where(s.allTargets, func(g targetGroup) bool { return len(g.balancers) == 0 && g.madeForAService() })
}

// users returns the names of the load balancers that have a security group.
func (s *survey) users(groupID string) (names []string) {
	for _, lb := range s.classics {
		if slices.Contains(lb.groups, groupID) {
			names = append(names, lb.name)
		}
	}
	for _, lb := range s.nlbs {
		if slices.Contains(lb.groups, groupID) {
			names = append(names, lb.name())
		}
	}
	return names
}

// balancerNames returns each name that a load balancer, a group or a rule bears.
func (s *survey) balancerNames() []string {
	names := append(slicesx.Map(s.classics, func(lb classic) string { return lb.name }), slicesx.Map(s.nlbs, nlb.name)...)
	for _, group := range s.vpcGroups {
		if name, ok := strings.CutPrefix(group.name, classicGroupPrefix); ok {
			names = append(names, name)
		}
		names = append(names, slicesx.Map(group.rules, rule.madeFor)...)
	}
	return slicesx.Where(slicesx.SortedSet(names), standin.IsBalancerName)
}

// madeForAnNLB recognises a group whose name leads to no load balancer.
func (s *survey) madeForAnNLB(g securityGroup) bool {
	return g.description == networkGroupDescription && strings.HasPrefix(g.name, "k8s-") && s.cluster.owns(g.tags)
}

// optionally turns a denial into success.
func optionally(err error) error {
	if errors.Is(err, driver.ErrForbidden) {
		return nil
	}
	return err
}
