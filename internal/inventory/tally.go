package inventory

import (
	"context"
	"net/http/httptrace"
	"sync/atomic"
)

// tally returns a context whose HTTP requests are counted, and the count so far.
func tally(ctx context.Context) (_ context.Context, calls func() int) {
	var sent atomic.Int64
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { sent.Add(1) }}), func() int { return int(sent.Load()) }
}
