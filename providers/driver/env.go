package driver

import (
	"context"
	"net/http"
	"time"

	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"
)

// Env is what the core lends a driver from the start.
type Env struct {
	// Transport returns the layer to put under an SDK client. It limits the
	// rate, sets timeouts, and counts and logs calls. When the cloud throttles
	// one call, all calls through the same transport pause.
	Transport func(API) http.RoundTripper
	// Now tells the time, which tests may control.
	Now func() time.Time
	// Wait sleeps on the same clock. It fails if the context ends first.
	Wait func(context.Context, time.Duration) error
}

// API describes a cloud API to the transport. Every field is optional.
type API struct {
	// Base sends the requests. The default is http.DefaultTransport.
	Base http.RoundTripper
	// Operation names a request in metrics and logs. It must have few values
	// and hold no secret. The default is the HTTP method.
	Operation func(*http.Request) string
	// Throttled recognises throttling in an error reply from its status and
	// the start of its body. Status 429 counts unless it is Transient.
	Throttled func(status int, body []byte) bool
	// LongPoll recognises requests that the cloud holds open on purpose.
	LongPoll func(*http.Request) bool
	// Reads recognises requests other than GET and HEAD that change no resource,
	// such as searches and logins. A read-only provider sends no others.
	Reads func(*http.Request) bool
	// Retries is how often the transport repeats a throttled request, or a GET
	// that failed on the way or in the server. Leave it 0 if the SDK retries.
	Retries int
	// Transient recognises failures after which any request, even a write, may
	// be repeated, with no pause for other calls. status is 0 if no reply came.
	Transient func(status int, body []byte) bool
	// Backoff returns the wait before the nth repeat, counting from 0. A longer
	// Retry-After wins. The default doubles from 250 ms.
	Backoff func(n int) time.Duration
	// Pace returns how long a request must wait for a rate limit of the
	// driver's own. It is called once for each attempt.
	Pace func(*http.Request) time.Duration
	// Observe is told of each finished request.
	Observe func(Call)
}

// Call is a finished request.
type Call struct {
	Operation string
	// Status is 0 if no reply came.
	Status    int
	Throttled bool
	Duration  time.Duration
}

// Initializer is a driver that needs Kubernetes. A program that uses a
// provider as a plain library never calls it.
type Initializer interface {
	// Initialize is called once, on the leader, before the controllers start,
	// and must not block. ctx ends when they stop.
	Initialize(ctx context.Context, cluster Cluster)
}

// Cluster is a driver's access to Kubernetes.
type Cluster struct {
	// Client acts as the service account "<provider>-cloud-provider" under
	// --use-service-account-credentials.
	Client kubernetes.Interface
	// Recorder writes Events on Nodes and Services.
	Recorder record.EventRecorder
	// Nodes reads the shared Node cache. It fails until the cache has synced.
	Nodes corelisters.NodeLister
}
