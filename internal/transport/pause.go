package transport

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"

	utilwait "k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	"github.com/cloudkeel/cloudkeel/internal/wait"
)

const (
	shortestBackoff = 250 * time.Millisecond
	longestBackoff  = 8 * time.Second
	// longestRetryAfter keeps one wild header from stopping the manager.
	longestRetryAfter = 5 * time.Minute
)

// pause holds every caller back after the cloud has throttled one.
type pause struct {
	clock clock.Clock

	mu      sync.Mutex
	until   time.Time
	strikes int
}

func (p *pause) wait(ctx context.Context) error {
	for {
		p.mu.Lock()
		left := p.until.Sub(p.clock.Now())
		p.mu.Unlock()
		if left <= 0 {
			return nil
		}
		// The jitter keeps the waiters from all returning at once.
		if err := wait.For(ctx, p.clock, utilwait.Jitter(left, 0.25)); err != nil {
			return err
		}
	}
}

// observe learns from the reply to a request that was sent at the given time.
func (p *pause) observe(sent time.Time, throttled bool, header http.Header) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// Requests that were in flight together count as one piece of news.
	news := !sent.Before(p.until)
	if !throttled {
		if news {
			p.strikes = 0
		}
		return
	}
	now := p.clock.Now()
	length := retryAfter(header, now)
	if news {
		length = max(length, backoff(p.strikes))
		p.strikes++
	}
	if end := now.Add(length); end.After(p.until) {
		p.until = end
	}
}

func backoff(failures int) time.Duration {
	return min(shortestBackoff<<min(failures, 10), longestBackoff)
}

func retryAfter(header http.Header, now time.Time) time.Duration {
	for _, name := range []string{"Retry-After-Ms", "X-Ms-Retry-After-Ms"} {
		if milliseconds, err := strconv.ParseUint(header.Get(name), 10, 32); err == nil {
			return min(time.Duration(milliseconds)*time.Millisecond, longestRetryAfter)
		}
	}
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, longestRetryAfter)
	}
	if date, err := http.ParseTime(value); err == nil {
		return min(date.Sub(now), longestRetryAfter)
	}
	return 0
}
