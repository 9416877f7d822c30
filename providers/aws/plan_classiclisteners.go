package aws

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"

	"github.com/cloudkeel/cloudkeel/internal/commas"
	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

func (p *planner) wantedClassicListeners() []classicListener {
	return slicesx.Map(p.spec.ports, func(port servicePort) classicListener {
		l := classicListener{port: port.number, nodePort: port.nodePort, protocol: "TCP", backendProtocol: "TCP"}
		switch {
		case port.tls:
			l.certificate, l.backendProtocol = p.spec.certificate, strings.ToUpper(cmp.Or(p.spec.backendProtocol, "tcp"))
			if l.protocol = "SSL"; strings.HasPrefix(l.backendProtocol, "HTTP") {
				l.protocol = "HTTPS"
			}
		case p.spec.backendProtocol == "http":
			l.protocol, l.backendProtocol = "HTTP", "HTTP"
		}
		return l
	})
}

func (p *planner) planClassicListeners(lb *classic) {
	want := p.wantedClassicListeners()
	notIn := func(others []classicListener) func(classicListener) bool {
		return func(l classicListener) bool { return !slices.ContainsFunc(others, l.equal) }
	}
	removed, added := slicesx.Where(lb.listeners, notIn(want)), slicesx.Where(want, notIn(lb.listeners))
	create := func(ctx context.Context, listeners []classicListener) error {
		return discard(p.ELB.CreateLoadBalancerListeners(ctx,
			&elb.CreateLoadBalancerListenersInput{LoadBalancerName: &lb.name, Listeners: slicesx.Map(listeners, classicListener.forELB)}))
	}
	switch {
	case len(removed) > 0:
		p.plan.Add(planning.Disruptive(p.updating("listen on "+commas.Few(slicesx.Map(want, classicListener.String)), func(ctx context.Context) error {
			ports := slicesx.Map(removed, func(l classicListener) int32 { return l.port })
			_, err := p.ELB.DeleteLoadBalancerListeners(ctx, &elb.DeleteLoadBalancerListenersInput{LoadBalancerName: &lb.name, LoadBalancerPorts: ports})
			if err != nil || len(added) == 0 {
				return err
			}
			// A mistyped certificate must not leave the port closed.
			if err = create(ctx, added); hasCode(err, "CertificateNotFound") {
				return cmp.Or(create(ctx, removed), err)
			}
			return err
		})))
	case len(added) > 0:
		p.update("listen on "+commas.Few(slicesx.Map(added, classicListener.String)), func(ctx context.Context) error { return create(ctx, added) })
	}
	p.planProxyProtocol(lb, want)
	p.planTLSPolicy(lb, want, added)
}

func (p *planner) planProxyProtocol(lb *classic, listeners []classicListener) {
	var proxied []int32
	if p.spec.proxyProtocol {
		proxied = slicesx.Map(listeners, func(l classicListener) int32 { return l.nodePort })
	}
	for _, port := range slicesx.SortedSet(slices.AppendSeq(slices.Clone(proxied), maps.Keys(lb.backendPolicies))) {
		have, on := lb.backendPolicies[port], slices.Contains(proxied, port)
		if slices.Contains(have, proxyPolicy) == on {
			continue
		}
		policies := append([]string{}, slicesx.Without(have, []string{proxyPolicy})...) // the SDK takes nil for "not given"
		if on {
			policies = append(policies, proxyPolicy)
			p.definePolicy(lb, proxyPolicy, "ProxyProtocolPolicyType", "ProxyProtocol", "true")
		}
		p.update(fmt.Sprintf("PROXY protocol to port %d: %t", port, on), func(ctx context.Context) error {
			return discard(p.ELB.SetLoadBalancerPoliciesForBackendServer(ctx,
				&elb.SetLoadBalancerPoliciesForBackendServerInput{LoadBalancerName: &lb.name, InstancePort: &port, PolicyNames: policies}))
		})
	}
}

// planTLSPolicy leaves the listeners' policy to AWS if the Service names none.
func (p *planner) planTLSPolicy(lb *classic, listeners, added []classicListener) {
	policy := tlsPolicyPrefix + p.spec.tlsPolicy
	for _, l := range listeners {
		current := slices.Contains(lb.listenerPolicies[l.port], policy) && !slices.Contains(added, l)
		if p.spec.tlsPolicy == "" || l.certificate == "" || current {
			continue
		}
		p.definePolicy(lb, policy, "SSLNegotiationPolicyType", "Reference-Security-Policy", p.spec.tlsPolicy)
		p.update(fmt.Sprintf("TLS policy %s on port %d", p.spec.tlsPolicy, l.port), func(ctx context.Context) error {
			return discard(p.ELB.SetLoadBalancerPoliciesOfListener(ctx,
				&elb.SetLoadBalancerPoliciesOfListenerInput{LoadBalancerName: &lb.name, LoadBalancerPort: l.port, PolicyNames: []string{policy}}))
		})
	}
}

func (p *planner) definePolicy(lb *classic, name, policyType, attribute, value string) {
	if slices.Contains(lb.policies, name) {
		return
	}
	lb.policies = append(lb.policies, name)
	p.update("define policy "+name, func(ctx context.Context) error {
		_, err := p.ELB.CreateLoadBalancerPolicy(ctx, &elb.CreateLoadBalancerPolicyInput{
			LoadBalancerName: &lb.name, PolicyName: &name, PolicyTypeName: &policyType,
			PolicyAttributes: []elbtypes.PolicyAttribute{{AttributeName: &attribute, AttributeValue: &value}},
		})
		return ignoring(err, "DuplicatePolicyName")
	})
}
