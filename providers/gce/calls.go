package gce

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	// retries is how often a call is repeated: by the core's HTTP layer if it is
	// a read or was throttled, and here if it is a write or a poll with no answer.
	retries = 4

	shortestPause = 250 * time.Millisecond
	longestPause  = 8 * time.Second
)

func describeAPI(base http.RoundTripper) driver.API {
	return driver.API{
		Base: base, Operation: operationOf, Throttled: throttled, Retries: retries,
		LongPoll: func(req *http.Request) bool { return operationOf(req) == "operations.wait" },
		Reads:    func(req *http.Request) bool { return operationOf(req) == "instanceGroups.listInstances" },
	}
}

// operationOf names a request by its collection and method, as "firewalls.get".
func operationOf(req *http.Request) string {
	parts := strings.Split(linkOf(req.URL.Path).String(), "/")
	if len(parts) > 2 && parts[2] == "locations" {
		return "cryptoKeys." + req.URL.Path[strings.LastIndexByte(req.URL.Path, ':')+1:]
	}
	switch {
	case len(parts) > 4 && parts[2] != "global": // a region or zone
		parts = parts[4:]
	case len(parts) > 3:
		parts = parts[3:]
	case len(parts) > 2:
		parts = parts[2:]
	}
	method := strings.ToLower(req.Method)
	switch {
	case len(parts) > 2:
		method = parts[2]
	case req.Method == http.MethodPost:
		method = "insert"
	case len(parts) == 1:
		method = "list"
	}
	return parts[0] + "." + method
}

// call is any of the SDK's calls.
type call[Self, Reply any] interface {
	Context(context.Context) Self
	Do(...googleapi.CallOption) (*Reply, error)
}

func read[C call[C, Reply], Reply any](ctx context.Context, c C) (*Reply, error) {
	reply, err := c.Context(ctx).Do()
	return reply, classify(err)
}

// find returns nil for a resource that the cloud says is not there.
func find[C call[C, Reply], Reply any](ctx context.Context, c C) (*Reply, error) {
	reply, err := read(ctx, c)
	return reply, ignore(err, notFound)
}

type writeCall[Self any] interface {
	call[Self, compute.Operation]
	RequestId(string) Self
}

// write makes a change and waits for its operation. The request ID lets it
// send the change again when no answer comes: the cloud ignores a repeat.
func write[C writeCall[C]](ctx context.Context, c *cloud, change C) error {
	change = change.RequestId(string(uuid.NewUUID()))
	op, err := read(ctx, change)
	for attempt := 0; err != nil && !errors.Is(err, driver.ErrRejected) && attempt < retries; attempt++ {
		if err := c.pause(ctx, attempt); err != nil {
			return err
		}
		if op, err = read(ctx, change); errors.Is(err, driver.ErrRejected) {
			return fmt.Errorf("the change got no answer, and its repeat was refused: %s", err.Error())
		}
	}
	if err != nil {
		return err
	}
	return c.await(ctx, op)
}

// remove is write for a deletion, where absence is success.
func remove[C writeCall[C]](ctx context.Context, c *cloud, deletion C) error {
	return ignore(write(ctx, c, deletion), notFound)
}

func (c *cloud) await(ctx context.Context, op *compute.Operation) error {
	for polls, failures := 0, 0; op.Status != "DONE"; polls++ {
		if polls > 0 {
			if err := c.pause(ctx, polls-1); err != nil {
				return fmt.Errorf("waiting for operation %s: %w", op.Name, err)
			}
		}
		latest, err := c.poll(ctx, op)
		if err == nil {
			op, failures = latest, 0
		} else if failures++; failures > retries || errors.Is(err, driver.ErrRejected) {
			// Flattened: a failed poll says nothing about the write.
			return fmt.Errorf("the outcome of operation %s is unknown: %s", op.Name, err.Error())
		}
	}
	return outcome(op)
}

// poll blocks for up to two minutes, but may return at once.
func (c *cloud) poll(ctx context.Context, op *compute.Operation) (*compute.Operation, error) {
	project := linkOf(op.SelfLink).project()
	switch {
	case op.Zone != "":
		return read(ctx, c.api.ZoneOperations.Wait(project, lastPart(op.Zone), op.Name))
	case op.Region != "":
		return read(ctx, c.api.RegionOperations.Wait(project, lastPart(op.Region), op.Name))
	}
	return read(ctx, c.api.GlobalOperations.Wait(project, op.Name))
}

func (c *cloud) pause(ctx context.Context, attempt int) error {
	return c.wait(ctx, min(shortestPause<<min(attempt, 10), longestPause))
}

// writing returns a write to be made later.
func writing[C writeCall[C]](c *cloud, change C) action {
	return func(ctx context.Context) error { return write(ctx, c, change) }
}
