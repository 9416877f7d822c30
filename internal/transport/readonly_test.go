package transport

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/clock"

	"github.com/cloudkeel/cloudkeel/internal/writegate"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

type sendFunc func(*http.Request) (*http.Response, error)

func (f sendFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func TestAReadOnlyLayerSendsOnlyReads(t *testing.T) {
	var sent []string
	layer := Layer{Clock: clock.RealClock{}, Limiter: rate.NewLimiter(rate.Inf, 1), Timeout: time.Minute, ReadOnly: true}
	transport := layer.For(driver.API{
		Reads: func(req *http.Request) bool { return req.URL.Path == "/search" },
		Base: sendFunc(func(req *http.Request) (*http.Response, error) {
			sent = append(sent, req.Method+" "+req.URL.Path)
			return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}, nil
		}),
	})
	for _, c := range [][2]string{{"GET", "/a"}, {"POST", "/a"}, {"PUT", "/a"}, {"PATCH", "/a"}, {"DELETE", "/a"}, {"POST", "/search"}} {
		resp, err := transport.RoundTrip(httptest.NewRequest(c[0], c[1], nil))
		if err == nil {
			resp.Body.Close()
		} else if !errors.Is(err, writegate.ErrReadOnly) {
			t.Errorf("%s: %v", c, err)
		}
	}
	if want := []string{"GET /a", "POST /search"}; !slices.Equal(sent, want) {
		t.Errorf("sent %q, want %q", sent, want)
	}
}
