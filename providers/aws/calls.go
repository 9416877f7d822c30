package aws

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// instrument returns copies of clients that go through the core's HTTP layer
// and return callErrors. Retries stay with the SDK.
func instrument(clients Clients, env driver.Env) Clients {
	layer := func(service string, base smithyhttp.ClientDo) smithyhttp.ClientDoFunc {
		return env.Transport(driver.API{
			Base: sender{base},
			Operation: func(req *http.Request) string {
				return service + "/" + middleware.GetOperationName(req.Context())
			},
			Reads: func(req *http.Request) bool {
				return strings.HasPrefix(middleware.GetOperationName(req.Context()), "Describe")
			},
			Throttled: throttled,
			Observe:   observe,
		}).RoundTrip
	}
	clients.EC2 = ec2.New(clients.EC2.Options(), ec2.WithAPIOptions(wrapErrors),
		func(o *ec2.Options) { o.HTTPClient = layer(ec2.ServiceID, o.HTTPClient) })
	clients.ELB = elb.New(clients.ELB.Options(), elb.WithAPIOptions(wrapErrors),
		func(o *elb.Options) { o.HTTPClient = layer(elb.ServiceID, o.HTTPClient) })
	clients.ELBv2 = elbv2.New(clients.ELBv2.Options(), elbv2.WithAPIOptions(wrapErrors),
		func(o *elbv2.Options) { o.HTTPClient = layer(elbv2.ServiceID, o.HTTPClient) })
	return clients
}

// sender sends requests with an SDK client's own HTTP client.
type sender struct{ smithyhttp.ClientDo }

// RoundTrip hides the body's WriteTo. The SDK closes the body as soon as a reply
// starts, and WriteTo then fails. If net/http is still checking the body for
// excess bytes, it drops the connection in the middle of the reply.
func (s sender) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil && req.Body != http.NoBody {
		req = req.WithContext(req.Context())
		req.Body = struct{ io.ReadCloser }{req.Body}
	}
	return s.Do(req)
}

// throttled finds a throttling code in an XML error reply.
func throttled(_ int, body []byte) bool {
	_, rest, _ := bytes.Cut(body, []byte("<Code>"))
	code, _, _ := bytes.Cut(rest, []byte("</Code>"))
	_, known := retry.DefaultThrottleErrorCodes[string(code)]
	return known
}

func wrapErrors(stack *middleware.Stack) error {
	wrap := func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
		out, metadata, err := next.HandleInitialize(ctx, in)
		if err != nil {
			attempts, _ := retry.GetAttemptResults(metadata)
			err = newCallError(err, attempts.Results)
		}
		return out, metadata, err
	}
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("cloudkeel/errors", wrap), middleware.Before)
}

// pager is any of the SDK's paginators.
type pager[Page, Options any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Options)) (Page, error)
}

// collect returns the items of every page, or none if a page fails.
func collect[Page, Options, Item any](ctx context.Context, pages pager[Page, Options], items func(Page) []Item) ([]Item, error) {
	var all []Item
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, items(page)...)
	}
	return all, nil
}

// discard keeps only the error of a call whose reply says nothing.
func discard[T any](_ T, err error) error { return err }

// sendOnce is for calls that have no token by which EC2 could tell a repeat.
// Only an attempt that was throttled is made again.
func sendOnce(o *ec2.Options) { o.Retryer = throttlingRetryer{o.Retryer} }

type throttlingRetryer struct{ awssdk.Retryer }

func (throttlingRetryer) IsErrorRetryable(err error) bool {
	return retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err).Bool()
}
