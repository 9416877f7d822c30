package azure

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// kindLimit is the key that can give a kind of resource a limit of its own.
type kindLimit struct {
	kind, key string
	limit     *RateLimit
}

// ownRateLimits lists inner kinds first: a scale set's NICs count as NICs.
func (c Config) ownRateLimits() []kindLimit {
	return []kindLimit{
		{"publicipaddresses", "publicIPAddressRateLimit", c.PublicIPAddressRateLimit},
		{"networkinterfaces", "interfaceRateLimit", c.InterfaceRateLimit},
		{"virtualmachinescalesets", "virtualMachineScaleSetRateLimit", c.VirtualMachineScaleSetRateLimit},
		{"virtualmachines", "virtualMachineRateLimit", c.VirtualMachineRateLimit},
		{"loadbalancers", "loadBalancerRateLimit", c.LoadBalancerRateLimit},
		{"networksecuritygroups", "securityGroupRateLimit", c.SecurityGroupRateLimit},
		{"routetables", "routeTableRateLimit", c.RouteTableRateLimit},
		{"subnets", "subnetsRateLimit", c.SubnetsRateLimit},
		{"disks", "diskRateLimit", c.DiskRateLimit},
		{"storageaccounts", "storageAccountRateLimit", c.StorageAccountRateLimit},
	}
}

// pacer holds calls to the rates in the config.
type pacer struct {
	now     func() time.Time
	buckets []buckets
}

type buckets struct {
	kind          string
	reads, writes *rate.Limiter
}

func newPacer(ctx context.Context, cfg Config, now func() time.Time) pacer {
	p := pacer{now: now}
	for _, own := range cfg.ownRateLimits() {
		b := buckets{kind: own.kind, reads: rate.NewLimiter(rate.Inf, 0), writes: rate.NewLimiter(rate.Inf, 0)}
		if limit := cmp.Or(own.limit, &cfg.RateLimit); limit.CloudProviderRateLimit {
			qps := cmp.Or(limit.CloudProviderRateLimitQPS, cfg.CloudProviderRateLimitQPS, 1)
			burst := cmp.Or(limit.CloudProviderRateLimitBucket, cfg.CloudProviderRateLimitBucket, 5)
			writeQPS := cmp.Or(limit.CloudProviderRateLimitQPSWrite, cfg.CloudProviderRateLimitQPSWrite, qps)
			writeBurst := cmp.Or(limit.CloudProviderRateLimitBucketWrite, cfg.CloudProviderRateLimitBucketWrite, burst)
			b.reads, b.writes = rate.NewLimiter(rate.Limit(qps), int(burst)), rate.NewLimiter(rate.Limit(writeQPS), int(writeBurst))
			// Upstream has stopped applying these keys, so their values may be stale.
			klog.FromContext(ctx).Info("The cloud config limits the rate of calls", "resources", own.kind, "readsPerSecond", qps, "writesPerSecond", writeQPS)
		}
		p.buckets = append(p.buckets, b)
	}
	return p
}

func (p pacer) pace(req *http.Request) time.Duration {
	kinds, _ := resourceTypes(req)
	b, limited := slicesx.First(p.buckets, func(b buckets) bool { return slices.Contains(kinds, b.kind) })
	if !limited {
		return 0
	}
	bucket, now := b.writes, p.now()
	if req.Method == http.MethodGet {
		bucket = b.reads
	}
	return bucket.ReserveN(now, 1).DelayFrom(now)
}
