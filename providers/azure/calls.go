package azure

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	utilwait "k8s.io/apimachinery/pkg/util/wait"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	// defaultRetries applies while cloudProviderBackoff is off.
	defaultRetries = 3
	longestBackoff = 5 * time.Minute
)

// instrument puts the core's HTTP layer under the SDK. That layer retries, as
// the SDK knows no exponent, and gives up on a long Retry-After.
func instrument(ctx context.Context, options *arm.ClientOptions, cfg Config, env driver.Env) {
	base := azureTransport{next: options.Transport, userAgent: cfg.UserAgent}
	if base.next == nil {
		base.next = http.DefaultClient
	}
	if cfg.EnableMinimumRetryAfter {
		base.leastRetryAfter = uint64(cfg.CloudProviderBackoffDuration)
	}
	api := driver.API{Base: base, Operation: operationOf, Transient: transient, Retries: defaultRetries, Pace: newPacer(ctx, cfg, env.Now).pace}
	if cfg.CloudProviderBackoff {
		api.Retries, api.Backoff = int(cfg.CloudProviderBackoffRetries), cfg.backoff
	}
	options.Transport = &http.Client{Transport: env.Transport(api)}
	options.Retry = policy.RetryOptions{MaxRetries: -1}
	options.DisableRPRegistration = true // it would answer some conflicts with a write of its own
}

func (c Config) backoff(n int) time.Duration {
	seconds := float64(c.CloudProviderBackoffDuration) * math.Pow(c.CloudProviderBackoffExponent, float64(n))
	return utilwait.Jitter(time.Duration(min(seconds, longestBackoff.Seconds())*float64(time.Second)), c.CloudProviderBackoffJitter)
}

// azureTransport sends each attempt.
type azureTransport struct {
	next            policy.Transporter
	userAgent       string
	leastRetryAfter uint64 // seconds
}

func (t azureTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.userAgent != "" {
		req = req.Clone(req.Context())
		req.Header.Set("User-Agent", t.userAgent+" "+req.UserAgent())
	}
	resp, err := t.next.Do(req)
	if err != nil {
		return nil, err
	}
	if seconds, err := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 32); err == nil && seconds < t.leastRetryAfter {
		resp.Header.Set("Retry-After", strconv.FormatUint(t.leastRetryAfter, 10))
	}
	return resp, nil
}

// resourceTypes returns the types in a request's path, in lower case and
// outermost first, and whether the path ends in a collection.
func resourceTypes(req *http.Request) (kinds []string, collection bool) {
	parts := strings.Split(strings.ToLower(strings.Trim(req.URL.Path, "/")), "/")
	for i := 0; i < len(parts); i += 2 {
		if kind := parts[i]; kind != "subscriptions" && kind != "resourcegroups" && kind != "providers" && kind != "locations" {
			kinds = append(kinds, kind)
		}
	}
	return kinds, len(parts)%2 == 1
}

// operationOf names a call, such as "LIST virtualmachinescalesets/virtualmachines".
func operationOf(req *http.Request) string {
	kinds, collection := resourceTypes(req)
	verb := req.Method
	if collection && verb == http.MethodGet {
		verb = "LIST"
	}
	return verb + " " + cmp.Or(strings.Join(kinds, "/"), "providers")
}
