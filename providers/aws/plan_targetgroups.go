package aws

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/cloudkeel/cloudkeel/internal/commas"
	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// servesUs reports whether g is a Kubernetes-made group behind this Service's
// NLB. One that somebody attached by hand is never changed or deleted.
func (p *planner) servesUs(g targetGroup) bool {
	return slices.Contains(g.balancers, p.names.balancer) && strings.HasPrefix(g.name, "k8s-")
}

// suits reports whether g can stand for want. These are the fields in its name.
func (g targetGroup) suits(want targetGroup) bool {
	return g.port == want.port && g.protocol == want.protocol &&
		g.health.protocol == want.health.protocol && g.health.interval == want.health.interval
}

// ownTargetGroups returns this Service's groups, including those that an
// interrupted change left with no listener.
func (p *planner) ownTargetGroups(ctx context.Context, all []targetGroup) ([]targetGroup, error) {
	own := slicesx.Where(all, p.servesUs)
	var unproven []targetGroup
	for _, g := range all {
		switch {
		case len(g.balancers) > 0 || !strings.HasPrefix(g.name, p.names.prefix) && !strings.HasPrefix(g.name, "k8s-tg-"):
		case p.names.made(g):
			own = append(own, g)
		default:
			unproven = append(unproven, g)
		}
	}
	tagsByARN, err := p.readELBv2Tags(ctx, slicesx.Map(unproven, func(g targetGroup) string { return g.arn }))
	return append(own, slicesx.Where(unproven, func(g targetGroup) bool {
		return p.cluster.owns(tagsByARN[g.arn]) && tagsByARN[g.arn][serviceNameTag] == p.names.qualified()
	})...), p.unlessForbidden("tags", err)
}

func (p *planner) planTargetGroup(lb *nlb, f *forward) {
	attributes := f.attributes
	if f.group.arn == "" {
		f.group.name, f.group.port = f.wantGroup.name, f.wantGroup.port
		p.plan.Add(p.createTargetGroup(f))
	} else {
		p.planELBv2Tags(lb, targetGroupResource, f.group.name, f.group.arn)
		p.planTargetHealth(f)
		// A group with no listener yet may have missed them at its creation.
		if attributes == nil && p.servesUs(f.group) {
			attributes = p.previous.targetAttributes
		}
	}
	if changed := differing(p.spec.targetAttributes, attributes); len(changed) > 0 {
		p.plan.Add(driver.Change{
			Verb: driver.Update, Kind: targetGroupResource, Name: f.group.name, Detail: "set " + commas.Few(changed.keys()), Optional: true,
			Apply: func(ctx context.Context) error {
				return discard(p.ELBv2.ModifyTargetGroupAttributes(ctx, &elbv2.ModifyTargetGroupAttributesInput{
					TargetGroupArn: &f.group.arn,
					Attributes: slicesx.Map(changed.keys(), func(key string) elbv2types.TargetGroupAttribute {
						return elbv2types.TargetGroupAttribute{Key: &key, Value: new(changed[key])}
					}),
				}))
			},
		})
	}
	p.planPool(p.targetPool(&f.group, f.targets))
}

func (h healthCheck) portForELBv2() *string {
	if h.port == 0 {
		return new(trafficPort)
	}
	return new(strconv.Itoa(int(h.port)))
}

func (p *planner) createTargetGroup(f *forward) driver.Change {
	g, h := f.wantGroup, f.wantGroup.health
	return driver.Change{Verb: driver.Create, Kind: targetGroupResource, Name: g.name, Apply: func(ctx context.Context) error {
		reply, err := p.ELBv2.CreateTargetGroup(ctx, &elbv2.CreateTargetGroupInput{
			Name: &g.name, VpcId: &p.vpcID, Port: &g.port, Protocol: elbv2types.ProtocolEnum(g.protocol),
			TargetType: elbv2types.TargetTypeEnumInstance, Tags: p.balancerTags(p.spec).forELBv2(),
			HealthCheckProtocol: elbv2types.ProtocolEnum(h.protocol), HealthCheckPort: h.portForELBv2(), HealthCheckPath: opt.NonZero(h.path),
			HealthCheckIntervalSeconds: &h.interval, HealthCheckTimeoutSeconds: opt.NonZero(h.timeout),
			HealthyThresholdCount: &h.healthy, UnhealthyThresholdCount: &h.unhealthy,
		})
		if err != nil {
			return busyOn(err, "DuplicateTargetGroupName")
		}
		if len(reply.TargetGroups) != 1 {
			return fmt.Errorf("AWS answered with %d target groups", len(reply.TargetGroups))
		}
		f.group.arn = opt.Val(reply.TargetGroups[0].TargetGroupArn)
		return nil
	}}
}

func (p *planner) planTargetHealth(f *forward) {
	have, h := f.group.health, f.wantGroup.health
	if h.timeout == 0 {
		have.timeout = 0
	}
	if have == h {
		return
	}
	p.plan.Add(driver.Change{Verb: driver.Update, Kind: targetGroupResource, Name: f.group.name, Detail: "set the health check", Apply: func(ctx context.Context) error {
		return discard(p.ELBv2.ModifyTargetGroup(ctx, &elbv2.ModifyTargetGroupInput{
			TargetGroupArn:      &f.group.arn,
			HealthCheckProtocol: elbv2types.ProtocolEnum(h.protocol), HealthCheckPort: h.portForELBv2(), HealthCheckPath: opt.NonZero(h.path),
			HealthCheckIntervalSeconds: &h.interval, HealthCheckTimeoutSeconds: opt.NonZero(h.timeout),
			HealthyThresholdCount: &h.healthy, UnhealthyThresholdCount: &h.unhealthy,
		}))
	}})
}

// targetPool reads g's ARN only when a change is applied, after its creation.
func (p *planner) targetPool(g *targetGroup, have []string) pool {
	targets := func(ids []string) []elbv2types.TargetDescription {
		return slicesx.Map(ids, func(id string) elbv2types.TargetDescription {
			return elbv2types.TargetDescription{Id: &id, Port: &g.port}
		})
	}
	return pool{
		kind: targetGroupResource, name: g.name, have: have,
		register: func(ctx context.Context, ids []string) error {
			return discard(p.ELBv2.RegisterTargets(ctx, &elbv2.RegisterTargetsInput{TargetGroupArn: &g.arn, Targets: targets(ids)}))
		},
		deregister: func(ctx context.Context, ids []string) error {
			return discard(p.ELBv2.DeregisterTargets(ctx, &elbv2.DeregisterTargetsInput{TargetGroupArn: &g.arn, Targets: targets(ids)}))
		},
	}
}

func (p *planner) deleteTargetGroup(g targetGroup) driver.Change {
	return driver.Change{Verb: driver.Delete, Kind: targetGroupResource, Name: g.name, Apply: func(ctx context.Context) error {
		_, err := p.ELBv2.DeleteTargetGroup(ctx, &elbv2.DeleteTargetGroupInput{TargetGroupArn: &g.arn})
		return busyOn(ignoring(err, "TargetGroupNotFound"), "ResourceInUse")
	}}
}
