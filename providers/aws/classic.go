package aws

import (
	"context"
	"fmt"
	"strings"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

const elbPageSize = 400

// classic is a Classic Load Balancer as AWS has it.
type classic struct {
	name, hostname string
	vpcID          string
	internal       bool
	subnets        []string
	groups         []string
	instances      []string
	listeners      []classicListener
	health         classicHealth
	// policies are defined on the load balancer. listenerPolicies and
	// backendPolicies say where they apply, by port.
	policies         []string
	listenerPolicies map[int32][]string
	backendPolicies  map[int32][]string

	// The rest takes further calls, which only Ensure makes.
	attributes attributes
	tags       tags
}

type classicListener struct {
	port, nodePort            int32
	protocol, backendProtocol string // upper case
	certificate               string
}

func (l classicListener) String() string {
	return fmt.Sprintf("%s %d to %s %d", l.protocol, l.port, l.backendProtocol, l.nodePort)
}

func (l classicListener) equal(other classicListener) bool {
	sameCertificate := strings.EqualFold(l.certificate, other.certificate)
	l.certificate = other.certificate
	return sameCertificate && l == other
}

func (l classicListener) forELB() elbtypes.Listener {
	return elbtypes.Listener{
		LoadBalancerPort: l.port, Protocol: &l.protocol,
		InstancePort: &l.nodePort, InstanceProtocol: &l.backendProtocol, SSLCertificateId: opt.NonZero(l.certificate),
	}
}

type classicHealth struct {
	target                                string
	interval, timeout, healthy, unhealthy int32
}

// findClassic returns nil if there is none.
func (c *cloud) findClassic(ctx context.Context, name string) (*classic, error) {
	reply, err := c.ELB.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{LoadBalancerNames: []string{name}})
	if err != nil || len(reply.LoadBalancerDescriptions) == 0 {
		return nil, ignoring(err, "LoadBalancerNotFound")
	}
	return new(classicOf(reply.LoadBalancerDescriptions[0])), nil
}

func (c *cloud) listClassics(ctx context.Context) ([]classic, error) {
	pages := elb.NewDescribeLoadBalancersPaginator(c.ELB, &elb.DescribeLoadBalancersInput{PageSize: new(int32(elbPageSize))})
	return collect(ctx, pages, func(page *elb.DescribeLoadBalancersOutput) []classic {
		return slicesx.Map(page.LoadBalancerDescriptions, classicOf)
	})
}

func classicOf(d elbtypes.LoadBalancerDescription) classic {
	h := opt.Val(d.HealthCheck)
	protocol, rest, _ := strings.Cut(opt.Val(h.Target), ":")
	lb := classic{
		name: opt.Val(d.LoadBalancerName), hostname: opt.Val(d.DNSName), internal: opt.Val(d.Scheme) == scheme(true),
		vpcID: opt.Val(d.VPCId), subnets: d.Subnets, groups: d.SecurityGroups,
		instances: slicesx.Map(d.Instances, func(i elbtypes.Instance) string { return opt.Val(i.InstanceId) }),
		health: classicHealth{
			target:   strings.ToUpper(protocol) + ":" + rest,
			interval: opt.Val(h.Interval), timeout: opt.Val(h.Timeout), healthy: opt.Val(h.HealthyThreshold), unhealthy: opt.Val(h.UnhealthyThreshold),
		},
		policies:         opt.Val(d.Policies).OtherPolicies,
		listenerPolicies: map[int32][]string{},
		backendPolicies:  map[int32][]string{},
	}
	for _, described := range d.ListenerDescriptions {
		l := opt.Val(described.Listener)
		lb.listeners = append(lb.listeners, classicListener{
			port: l.LoadBalancerPort, protocol: strings.ToUpper(opt.Val(l.Protocol)),
			nodePort: opt.Val(l.InstancePort), backendProtocol: strings.ToUpper(opt.Val(l.InstanceProtocol)), certificate: opt.Val(l.SSLCertificateId),
		})
		lb.listenerPolicies[l.LoadBalancerPort] = described.PolicyNames
	}
	for _, backend := range d.BackendServerDescriptions {
		lb.backendPolicies[opt.Val(backend.InstancePort)] = backend.PolicyNames
	}
	return lb
}

func (c *cloud) readClassicAttributes(ctx context.Context, name string) (attributes, error) {
	reply, err := c.ELB.DescribeLoadBalancerAttributes(ctx, &elb.DescribeLoadBalancerAttributesInput{LoadBalancerName: &name})
	if err != nil {
		return attributes{}, err
	}
	a := opt.Val(reply.LoadBalancerAttributes)
	log, draining := opt.Val(a.AccessLog), opt.Val(a.ConnectionDraining)
	return attributes{
		crossZone: opt.Val(a.CrossZoneLoadBalancing).Enabled,
		accessLog: log.Enabled, logBucket: opt.Val(log.S3BucketName), logPrefix: opt.Val(log.S3BucketPrefix), logPeriod: opt.Val(log.EmitInterval),
		draining: draining.Enabled, drainingTimeout: opt.Val(draining.Timeout),
		idleTimeout: opt.Val(opt.Val(a.ConnectionSettings).IdleTimeout),
	}, nil
}

func (c *cloud) readClassicTags(ctx context.Context, name string) (tags, error) {
	reply, err := c.ELB.DescribeTags(ctx, &elb.DescribeTagsInput{LoadBalancerNames: []string{name}})
	if err != nil {
		return nil, err
	}
	described, _ := slicesx.First(reply.TagDescriptions, func(d elbtypes.TagDescription) bool { return opt.Val(d.LoadBalancerName) == name })
	return pairs(described.Tags, func(t elbtypes.Tag) (*string, *string) { return t.Key, t.Value }), nil
}

// satisfies compares only the fields that want sets, since AWS fills in others.
func (a attributes) satisfies(want attributes) bool {
	if !want.accessLog {
		a.logBucket, a.logPrefix = "", ""
	}
	if want.logPeriod == 0 {
		a.logPeriod = 0
	}
	if want.drainingTimeout == 0 {
		a.drainingTimeout = 0
	}
	return a == want
}

func (a attributes) forELB() *elbtypes.LoadBalancerAttributes {
	log := &elbtypes.AccessLog{Enabled: a.accessLog}
	if a.accessLog {
		log.S3BucketName, log.S3BucketPrefix, log.EmitInterval = &a.logBucket, &a.logPrefix, opt.NonZero(a.logPeriod)
	}
	return &elbtypes.LoadBalancerAttributes{
		AccessLog:              log,
		ConnectionDraining:     &elbtypes.ConnectionDraining{Enabled: a.draining, Timeout: opt.NonZero(a.drainingTimeout)},
		ConnectionSettings:     &elbtypes.ConnectionSettings{IdleTimeout: &a.idleTimeout},
		CrossZoneLoadBalancing: &elbtypes.CrossZoneLoadBalancing{Enabled: a.crossZone},
	}
}
