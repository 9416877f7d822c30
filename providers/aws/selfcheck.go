package aws

import (
	"context"
	"fmt"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/internal/standin"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

var _ driver.SelfChecker = (*cloud)(nil)

// Identity implements driver.SelfChecker.
func (c *cloud) Identity(context.Context, string) (driver.Identity, error) {
	id := driver.Identity{Place: fmt.Sprintf("Region %s, %s", c.region, c.vpcID), Mark: c.cluster.id, MarkSource: "the config"}
	if c.cfg.clusterID() == "" {
		id.MarkSource = "the tags of this machine's instance"
	}
	return id, nil
}

// SelfChecks implements driver.SelfChecker.
func (c *cloud) SelfChecks(string) []driver.Check {
	return append(c.ec2Checks(), c.elbChecks()...)
}

func (c *cloud) ec2Checks() []driver.Check {
	const smallestPage = 5
	inVPC := filter("vpc-id", c.vpcID)
	return []driver.Check{{
		Name: "ec2:DescribeInstances",
		Run: func(ctx context.Context) error {
			return discard(c.EC2.DescribeInstances(ctx, &ec2.DescribeInstancesInput{MaxResults: new(int32(smallestPage))}))
		},
	}, {
		Name: "ec2:DescribeAvailabilityZones",
		Run:  func(ctx context.Context) error { return discard(c.labels.zones.Fresh(ctx)) },
	}, {
		Name: "ec2:DescribeInstanceTopology", Without: "Nodes get no network topology labels.",
		Run: func(ctx context.Context) error {
			_, err := c.EC2.DescribeInstanceTopology(ctx, &ec2.DescribeInstanceTopologyInput{MaxResults: new(int32(smallestPage))})
			if hasCode(err, "UnsupportedOperation") {
				return fmt.Errorf("%w: the region has no instance topology", driver.ErrUnchecked)
			}
			return err
		},
	}, {
		Name: "ec2:DescribeRouteTables, for routes", Needs: driver.Routes,
		Cure: "Set RouteTableID in the config, or give exactly one route table the cluster's tag.",
		Run:  func(ctx context.Context) error { return discard(c.podRouteTable(ctx)) },
	}, {
		Name: "ec2:DescribeRouteTables", Needs: driver.LoadBalancers,
		Run: func(ctx context.Context) error { return discard(c.describeRouteTables(ctx, inVPC)) },
	}, {
		Name: "ec2:DescribeSubnets", Needs: driver.LoadBalancers,
		Run: func(ctx context.Context) error {
			return discard(c.EC2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{Filters: []ec2types.Filter{inVPC}}))
		},
	}, {
		Name: "ec2:DescribeSecurityGroups", Needs: driver.LoadBalancers, Cure: "Check that the credentials, the region and the VPC are this cluster's.",
		Run: func(ctx context.Context) error { return discard(c.groups.Fresh(ctx)) },
	}}
}

// samples are resources of Services, for the reads that must name one.
type samples struct {
	classic, nlb string
	group        targetGroup
}

func (c *cloud) findSamples(ctx context.Context) (s samples) {
	classics, _ := c.listClassics(ctx) // a check of its own reports each failure
	groups, _ := c.targetGroups.Fresh(ctx)
	nlbs, _ := c.listNLBs(ctx)
	lb, _ := slicesx.First(classics, func(lb classic) bool { return lb.vpcID == c.vpcID && standin.IsBalancerName(lb.name) })
	network, _ := slicesx.First(nlbs, nlb.madeForAService)
	s.classic, s.nlb = lb.name, network.arn
	s.group, _ = slicesx.First(groups, targetGroup.madeForAService)
	return s
}

func (c *cloud) elbChecks() []driver.Check {
	const unread = "Changes to them from outside go unnoticed"
	var found samples
	var once sync.Once
	check := func(action, without string, read func(context.Context, samples) error) driver.Check {
		return driver.Check{Name: "elasticloadbalancing:" + action, Needs: driver.LoadBalancers, Without: without, Run: func(ctx context.Context) error {
			once.Do(func() { found = c.findSamples(ctx) })
			return read(ctx, found)
		}}
	}
	return []driver.Check{
		check("DescribeLoadBalancers", "", func(ctx context.Context, _ samples) error {
			if _, err := c.ELB.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{PageSize: new(int32(1))}); err != nil {
				return err
			}
			return discard(c.ELBv2.DescribeLoadBalancers(ctx, &elbv2.DescribeLoadBalancersInput{PageSize: new(int32(1))}))
		}),
		check("DescribeLoadBalancerAttributes", "", func(ctx context.Context, s samples) error {
			if s.classic != "" {
				return discard(c.readClassicAttributes(ctx, s.classic))
			}
			return tryOn(s.nlb, func() error { return discard(c.readNLBAttributes(ctx, s.nlb)) })
		}),
		check("DescribeTags", "Tags are not read. "+unread+", and ccm orphans can prove less.", func(ctx context.Context, s samples) error {
			if s.classic != "" {
				return discard(c.readClassicTags(ctx, s.classic))
			}
			return tryOn(s.nlb, func() error { return discard(c.readELBv2Tags(ctx, []string{s.nlb})) })
		}),
		check("DescribeTargetGroups", "Only Classic Load Balancers work.", func(ctx context.Context, _ samples) error {
			return discard(c.targetGroups.Fresh(ctx))
		}),
		check("DescribeListeners", "", func(ctx context.Context, s samples) error {
			return tryOn(s.nlb, func() error { return discard(c.readListeners(ctx, s.nlb)) })
		}),
		check("DescribeTargetHealth", "", func(ctx context.Context, s samples) error {
			return tryOn(s.group.arn, func() error { return discard(c.readTargets(ctx, s.group)) })
		}),
		check("DescribeTargetGroupAttributes", "A target group's attributes are not read. "+unread+".", func(ctx context.Context, s samples) error {
			return tryOn(s.group.arn, func() error { return discard(c.readTargetAttributes(ctx, s.group.arn)) })
		}),
	}
}

func tryOn(sample string, read func() error) error {
	if sample == "" {
		return fmt.Errorf("%w: there is no load balancer to try it on", driver.ErrUnchecked)
	}
	return read()
}
