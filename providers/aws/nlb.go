package aws

import (
	"context"
	"slices"
	"strconv"
	"strings"

	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

const (
	crossZoneAttribute = "load_balancing.cross_zone.enabled"
	accessLogAttribute = "access_logs.s3.enabled"
	logBucketAttribute = "access_logs.s3.bucket"
	logPrefixAttribute = "access_logs.s3.prefix"

	mostTaggedResources = 20
)

// nlb is a Network Load Balancer as AWS has it.
type nlb struct {
	arn string
	// hostname is empty unless the load balancer is provisioning or active.
	hostname   string
	state      elbv2types.LoadBalancerStateEnum
	internal   bool
	subnets    []string
	groups     []string
	elasticIPs []string
	privateIPs []string

	// The rest takes further calls, which only Ensure makes.
	listeners  []nlbListener
	attributes attributes
	tags       map[string]tags // of it and its parts, by ARN
}

type nlbListener struct {
	arn                    string
	port                   int32
	protocol               string
	certificate, tlsPolicy string
	targetGroupARN         string
}

// targetGroup holds the backends of one listener.
type targetGroup struct {
	arn, name string
	port      int32
	protocol  string
	health    healthCheck
	// balancers names the load balancers that forward to it.
	balancers []string
}

// portFor returns the port that is probed for traffic to nodePort.
func (h healthCheck) portFor(nodePort int32) int32 {
	if h.port == 0 {
		return nodePort
	}
	return h.port
}

// findNLB returns nil if there is none.
func (c *cloud) findNLB(ctx context.Context, name string) (*nlb, error) {
	reply, err := c.ELBv2.DescribeLoadBalancers(ctx, &elbv2.DescribeLoadBalancersInput{Names: []string{name}})
	if err != nil || len(reply.LoadBalancers) == 0 {
		return nil, ignoring(err, "LoadBalancerNotFound")
	}
	return new(nlbOf(reply.LoadBalancers[0])), nil
}

func nlbOf(d elbv2types.LoadBalancer) nlb {
	lb := nlb{
		arn: opt.Val(d.LoadBalancerArn), state: opt.Val(d.State).Code,
		internal: d.Scheme == elbv2types.LoadBalancerSchemeEnumInternal, groups: d.SecurityGroups,
	}
	if lb.state == elbv2types.LoadBalancerStateEnumActive || lb.state == elbv2types.LoadBalancerStateEnumProvisioning {
		lb.hostname = opt.Val(d.DNSName)
	}
	for _, zone := range d.AvailabilityZones {
		lb.subnets = append(lb.subnets, opt.Val(zone.SubnetId))
		for _, address := range zone.LoadBalancerAddresses {
			if address.AllocationId != nil {
				lb.elasticIPs = append(lb.elasticIPs, *address.AllocationId)
			}
			if address.PrivateIPv4Address != nil {
				lb.privateIPs = append(lb.privateIPs, *address.PrivateIPv4Address)
			}
		}
	}
	return lb
}

func (c *cloud) readListeners(ctx context.Context, arn string) ([]nlbListener, error) {
	pages := elbv2.NewDescribeListenersPaginator(c.ELBv2, &elbv2.DescribeListenersInput{LoadBalancerArn: &arn})
	return collect(ctx, pages, func(page *elbv2.DescribeListenersOutput) []nlbListener {
		return slicesx.Map(page.Listeners, func(d elbv2types.Listener) nlbListener {
			l := nlbListener{arn: opt.Val(d.ListenerArn), port: opt.Val(d.Port), protocol: string(d.Protocol), tlsPolicy: opt.Val(d.SslPolicy)}
			if len(d.Certificates) > 0 {
				l.certificate = opt.Val(d.Certificates[0].CertificateArn)
			}
			if len(d.DefaultActions) > 0 {
				l.targetGroupARN = opt.Val(d.DefaultActions[0].TargetGroupArn)
			}
			return l
		})
	})
}

func (c *cloud) readNLBAttributes(ctx context.Context, arn string) (attributes, error) {
	reply, err := c.ELBv2.DescribeLoadBalancerAttributes(ctx, &elbv2.DescribeLoadBalancerAttributesInput{LoadBalancerArn: &arn})
	if err != nil {
		return attributes{}, err
	}
	a := pairs(reply.Attributes, func(a elbv2types.LoadBalancerAttribute) (*string, *string) { return a.Key, a.Value })
	return attributes{
		crossZone: a[crossZoneAttribute] == "true",
		accessLog: a[accessLogAttribute] == "true", logBucket: a[logBucketAttribute], logPrefix: a[logPrefixAttribute],
	}, nil
}

func (a attributes) forELBv2() []elbv2types.LoadBalancerAttribute {
	values := tags{crossZoneAttribute: strconv.FormatBool(a.crossZone), accessLogAttribute: strconv.FormatBool(a.accessLog)}
	if a.accessLog {
		values[logBucketAttribute], values[logPrefixAttribute] = a.logBucket, a.logPrefix
	}
	return slicesx.Map(values.keys(), func(key string) elbv2types.LoadBalancerAttribute {
		return elbv2types.LoadBalancerAttribute{Key: &key, Value: new(values[key])}
	})
}

func (c *cloud) readELBv2Tags(ctx context.Context, arns []string) (map[string]tags, error) {
	all := map[string]tags{}
	for batch := range slices.Chunk(arns, mostTaggedResources) {
		reply, err := c.ELBv2.DescribeTags(ctx, &elbv2.DescribeTagsInput{ResourceArns: batch})
		if err != nil {
			return nil, busyOn(err, "TargetGroupNotFound", "ListenerNotFound")
		}
		for _, d := range reply.TagDescriptions {
			all[opt.Val(d.ResourceArn)] = pairs(d.Tags, func(t elbv2types.Tag) (*string, *string) { return t.Key, t.Value })
		}
	}
	return all, nil
}

// readTargetGroups lists the whole region: only that shows the groups that no
// listener uses, and what other load balancers probe.
func (c *cloud) readTargetGroups(ctx context.Context) ([]targetGroup, error) {
	pages := elbv2.NewDescribeTargetGroupsPaginator(c.ELBv2, &elbv2.DescribeTargetGroupsInput{PageSize: new(int32(elbPageSize))})
	return collect(ctx, pages, func(page *elbv2.DescribeTargetGroupsOutput) []targetGroup {
		inVPC := slicesx.Where(page.TargetGroups, func(d elbv2types.TargetGroup) bool { return opt.Val(d.VpcId) == c.vpcID })
		return slicesx.Map(inVPC, targetGroupOf)
	})
}

func targetGroupOf(d elbv2types.TargetGroup) targetGroup {
	healthPort, _ := parseHealthPort(opt.Val(d.HealthCheckPort)) // AWS has accepted it
	g := targetGroup{
		arn: opt.Val(d.TargetGroupArn), name: opt.Val(d.TargetGroupName), port: opt.Val(d.Port), protocol: string(d.Protocol),
		balancers: slicesx.Map(d.LoadBalancerArns, nameInARN),
		health: healthCheck{
			protocol: strings.ToUpper(string(d.HealthCheckProtocol)), port: healthPort,
			interval: opt.Val(d.HealthCheckIntervalSeconds), timeout: opt.Val(d.HealthCheckTimeoutSeconds),
			healthy: opt.Val(d.HealthyThresholdCount), unhealthy: opt.Val(d.UnhealthyThresholdCount),
		},
	}
	if strings.HasPrefix(g.health.protocol, "HTTP") {
		g.health.path = opt.Val(d.HealthCheckPath)
	}
	return g
}

// nameInARN returns NAME from arn:...:loadbalancer/net/NAME/ID.
func nameInARN(arn string) string {
	segments := strings.Split(arn, "/")
	return segments[max(len(segments)-2, 0)]
}

// readTargets returns the instances that are registered and not draining.
func (c *cloud) readTargets(ctx context.Context, g targetGroup) ([]string, error) {
	reply, err := c.ELBv2.DescribeTargetHealth(ctx, &elbv2.DescribeTargetHealthInput{TargetGroupArn: &g.arn})
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, d := range reply.TargetHealthDescriptions {
		target, health := opt.Val(d.Target), opt.Val(d.TargetHealth)
		draining := health.State == elbv2types.TargetHealthStateEnumDraining || health.Reason == elbv2types.TargetHealthReasonEnumDeregistrationInProgress
		// A target on another port is somebody else's doing.
		if !draining && (target.Port == nil || *target.Port == g.port) {
			ids = append(ids, opt.Val(target.Id))
		}
	}
	return ids, nil
}

func (c *cloud) readTargetAttributes(ctx context.Context, arn string) (tags, error) {
	reply, err := c.ELBv2.DescribeTargetGroupAttributes(ctx, &elbv2.DescribeTargetGroupAttributesInput{TargetGroupArn: &arn})
	if err != nil {
		return nil, err
	}
	return pairs(reply.Attributes, func(a elbv2types.TargetGroupAttribute) (*string, *string) { return a.Key, a.Value }), nil
}
