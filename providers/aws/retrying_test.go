package aws

import (
	"context"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
)

// retrying turns the SDK's retries back on, without their sleeps, so that a write
// whose reply is lost is sent again as it is in production.
type retrying struct{ *simtest.Harness }

func (h retrying) Open(ctx context.Context, opts ...providers.Option) (*providers.Cloud, error) {
	file, err := config.Read("cloud.conf", strings.NewReader(h.Config))
	if err != nil {
		return nil, err
	}
	cfg, err := decodeConfig(ctx, file)
	if err != nil {
		return nil, err
	}
	c, err := newClients(ctx, cfg)
	if err != nil {
		return nil, err
	}
	atOnce := retry.NewStandard(func(o *retry.StandardOptions) {
		o.Backoff = retry.BackoffDelayerFunc(func(int, error) (time.Duration, error) { return 0, nil })
	})
	c.EC2 = ec2.New(c.EC2.Options(), func(o *ec2.Options) { o.Retryer, o.RetryMaxAttempts = atOnce, 0 })
	c.ELB = elb.New(c.ELB.Options(), func(o *elb.Options) { o.Retryer, o.RetryMaxAttempts = atOnce, 0 })
	c.ELBv2 = elbv2.New(c.ELBv2.Options(), func(o *elbv2.Options) { o.Retryer, o.RetryMaxAttempts = atOnce, 0 })
	return NewFromClients(ctx, cfg, c, opts...)
}
