package transport

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/clock"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

func TestOnlyAnEmptyReplyToAReadIsAnError(t *testing.T) {
	for _, c := range []struct {
		method, contentType, content string
		want                         error
	}{
		{"GET", "application/json", "", errEmptyReply},
		{"GET", "", "", errEmptyReply},
		{"GET", "application/json", "{}", nil},
		{"GET", "text/plain; charset=utf-8", "", nil},
		{"HEAD", "application/json", "", nil},
		{"DELETE", "application/json", "", nil},
	} {
		layer := Layer{Clock: clock.RealClock{}, Limiter: rate.NewLimiter(rate.Inf, 1), Timeout: time.Minute}
		resp, err := layer.For(driver.API{Base: sendFunc(func(*http.Request) (*http.Response, error) {
			reply := httptest.NewRecorder()
			reply.Header().Set("Content-Type", c.contentType)
			reply.Body.WriteString(c.content)
			return reply.Result(), nil
		})}).RoundTrip(httptest.NewRequest(c.method, "/", nil))
		if !errors.Is(err, c.want) {
			t.Errorf("%+v: got the error %v", c, err)
		}
		if err == nil {
			if content, _ := io.ReadAll(resp.Body); string(content) != c.content {
				t.Errorf("%+v: got %q", c, content)
			}
			resp.Body.Close()
		}
	}
}
