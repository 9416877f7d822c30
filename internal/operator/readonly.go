package operator

import (
	"net/http"

	"k8s.io/client-go/rest"

	"github.com/cloudkeel/cloudkeel/internal/writegate"
)

// ReadOnly returns a copy of config whose clients send nothing but GETs. So no
// Event, finalizer, annotation or ConfigMap is written, whoever asks.
func ReadOnly(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return getsOnly{next} })
	return config
}

type getsOnly struct{ next http.RoundTripper }

func (g getsOnly) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet {
		return g.next.RoundTrip(req)
	}
	if req.Body != nil {
		_ = req.Body.Close() // a RoundTripper owns the body
	}
	return nil, writegate.ErrReadOnly
}
