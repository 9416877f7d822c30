package aws

import (
	"context"
	"fmt"
	"slices"

	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// forward is one Service port's way through an NLB.
type forward struct {
	want      nlbListener
	wantGroup targetGroup

	// listener is the one on that port, and group the one to use. Either has no
	// ARN if it is yet to be created.
	listener nlbListener
	group    targetGroup
	targets  []string
	// attributes is nil if they were not read.
	attributes tags
}

// readForwards matches each Service port with the parts that exist for it.
func (p *planner) readForwards(ctx context.Context, lb *nlb, all []targetGroup) ([]*forward, error) {
	forwards := slicesx.Map(p.spec.ports, p.wantedForward)
	for _, f := range forwards {
		f.listener, _ = slicesx.First(lb.listeners, func(l nlbListener) bool { return l.port == f.want.port })
		// Older names occur, so the listener's group is kept whatever it is called.
		var found bool
		f.group, found = slicesx.First(all, func(g targetGroup) bool {
			return g.arn == f.listener.targetGroupARN && p.servesUs(g) && g.suits(f.wantGroup)
		})
		if !found {
			f.group, found = slicesx.First(all, func(g targetGroup) bool { return g.name == f.wantGroup.name })
		}
		if !found {
			continue
		}
		var err error
		if f.targets, err = p.readTargets(ctx, f.group); err != nil {
			return nil, err
		}
		if len(p.spec.targetAttributes) > 0 {
			f.attributes, err = p.readTargetAttributes(ctx, f.group.arn)
			if err = p.unlessForbidden("target group attributes", err); err != nil {
				return nil, err
			}
		}
	}
	return forwards, nil
}

func (p *planner) wantedForward(port servicePort) *forward {
	f := &forward{
		want:      nlbListener{port: port.number, protocol: string(port.protocol)},
		wantGroup: targetGroup{port: port.nodePort, protocol: string(port.protocol), health: p.spec.health},
	}
	if port.tls {
		f.want.protocol, f.want.certificate, f.want.tlsPolicy = "TLS", p.spec.certificate, p.spec.tlsPolicy
		if p.spec.backendProtocol == "ssl" {
			f.wantGroup.protocol = "TLS"
		}
	}
	f.wantGroup.name = p.names.targetGroup(port.number, f.wantGroup)
	return f
}

func (p *planner) planListeners(lb *nlb, forwards []*forward) {
	var interruptions []driver.Change
	for _, f := range forwards {
		have, want := f.listener, f.want
		sameTLS := want.protocol != "TLS" ||
			have.certificate == want.certificate && (want.tlsPolicy == "" || have.tlsPolicy == want.tlsPolicy)
		sameWay := have.protocol == want.protocol && have.targetGroupARN == f.group.arn
		switch {
		case have.arn == "":
			p.plan.Add(p.createListener(lb, f))
		case (have.protocol == "UDP") != (want.protocol == "UDP"):
			interruptions = append(interruptions, p.deleteListener(have), p.createListener(lb, f))
		default:
			p.planELBv2Tags(lb, listenerResource, p.listenerName(have), have.arn)
			if !sameWay {
				interruptions = append(interruptions, planning.Disruptive(p.modifyListener(f)))
			} else if !sameTLS {
				p.plan.Add(p.modifyListener(f))
			}
		}
	}
	p.plan.Add(interruptions...)
	for _, l := range lb.listeners {
		if !slices.ContainsFunc(forwards, func(f *forward) bool { return f.listener.arn == l.arn }) {
			p.plan.Add(p.deleteListener(l))
		}
	}
}

func (p *planner) listenerName(l nlbListener) string {
	return fmt.Sprintf("%s:%d", p.names.balancer, l.port)
}

func (f *forward) String() string {
	return fmt.Sprintf("%s to %s %d", f.want.protocol, f.wantGroup.protocol, f.wantGroup.port)
}

func (f *forward) actions() []elbv2types.Action {
	return []elbv2types.Action{{Type: elbv2types.ActionTypeEnumForward, TargetGroupArn: &f.group.arn}}
}

func (f *forward) certificates() []elbv2types.Certificate {
	if f.want.certificate == "" {
		return nil
	}
	return []elbv2types.Certificate{{CertificateArn: &f.want.certificate}}
}

func (p *planner) createListener(lb *nlb, f *forward) driver.Change {
	return driver.Change{Verb: driver.Create, Kind: listenerResource, Name: p.listenerName(f.want), Detail: f.String(), Apply: func(ctx context.Context) error {
		_, err := p.ELBv2.CreateListener(ctx, &elbv2.CreateListenerInput{
			LoadBalancerArn: &lb.arn, Port: &f.want.port, Protocol: elbv2types.ProtocolEnum(f.want.protocol), DefaultActions: f.actions(),
			Certificates: f.certificates(), SslPolicy: opt.NonZero(f.want.tlsPolicy), Tags: p.balancerTags(p.spec).forELBv2(),
		})
		// A load balancer that is being replaced holds its groups for a while.
		return busyOn(err, "DuplicateListener", "TargetGroupAssociationLimit")
	}}
}

func (p *planner) modifyListener(f *forward) driver.Change {
	return driver.Change{Verb: driver.Update, Kind: listenerResource, Name: p.listenerName(f.want), Detail: f.String(), Apply: func(ctx context.Context) error {
		return discard(p.ELBv2.ModifyListener(ctx, &elbv2.ModifyListenerInput{
			ListenerArn: &f.listener.arn, Port: &f.want.port, Protocol: elbv2types.ProtocolEnum(f.want.protocol), DefaultActions: f.actions(),
			Certificates: f.certificates(), SslPolicy: opt.NonZero(f.want.tlsPolicy),
		}))
	}}
}

func (p *planner) deleteListener(l nlbListener) driver.Change {
	return driver.Change{Verb: driver.Delete, Kind: listenerResource, Name: p.listenerName(l), Disruptive: true, Apply: func(ctx context.Context) error {
		return ignoring(discard(p.ELBv2.DeleteListener(ctx, &elbv2.DeleteListenerInput{ListenerArn: &l.arn})), "ListenerNotFound")
	}}
}
