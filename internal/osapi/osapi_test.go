package osapi

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

type reply struct {
	status int
	body   string
}

// scripted gives the replies in turn, and then repeats the last.
func scripted(t *testing.T, replies ...reply) *gophercloud.ServiceClient {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(replies[0].status)
		fmt.Fprint(w, replies[0].body)
		replies = replies[min(1, len(replies)-1):]
	}))
	t.Cleanup(server.Close)
	return &gophercloud.ServiceClient{ProviderClient: &gophercloud.ProviderClient{}, Endpoint: server.URL + "/"}
}

func TestAListingIsWholeOrAnError(t *testing.T) {
	first := reply{200, `{"items": [1], "items_links": [{"rel": "next", "href": "http://127.0.0.1:1/items?marker=1"}]}`}
	last, lost := reply{203, `{"items": [2]}`}, reply{404, `{}`}
	for name, c := range map[string]struct {
		replies []reply
		want    []int
	}{
		"a link to another host":  {[]reply{first, last}, []int{1, 2}},
		"a deleted marker":        {[]reply{first, lost, first, last}, []int{1, 2}},
		"a marker lost each time": {replies: slices.Repeat([]reply{first, lost}, mostListings)},
		"a failed page":           {replies: []reply{first, {500, ""}}},
		"a circle":                {replies: []reply{first}},
		"another document":        {replies: []reply{{200, `{"versions": []}`}}},
		"a proxy's 404":           {replies: []reply{{404, "404 page not found"}}},
	} {
		got, err := Collection[int]{Path: "items"}.List(t.Context(), scripted(t, c.replies...), nil)
		if !slices.Equal(got, c.want) || (err == nil) != (c.want != nil) || NotFound(err) {
			t.Errorf("%s: got %v, error %v; want %v", name, got, err, c.want)
		}
	}
}

func TestOnlyADefiniteRefusalIsRejected(t *testing.T) {
	for status, want := range map[int][2]bool{400: {true}, 403: {true, true}, 408: {}, 409: {true}, 500: {}, 501: {true}, 504: {}} {
		_, err := Get[int](t.Context(), scripted(t, reply{status, "{}"}), "items", "item", "1")
		if got := [2]bool{errors.Is(err, driver.ErrRejected), errors.Is(err, driver.ErrForbidden)}; got != want {
			t.Errorf("status %d: rejected and forbidden are %v, want %v", status, got, want)
		}
	}
}

func TestOperationsHoldNoIDs(t *testing.T) {
	for path, want := range map[string]string{
		"/v2.1/tenant/servers/detail":     "GET /servers/detail",
		"/v2.1/flavors/small":             "GET /flavors/{id}",
		"/v2.0/lbaas/pools/12/members/34": "GET /pools/{id}/members/{id}",
	} {
		if got := operation(httptest.NewRequest(http.MethodGet, path, nil)); got != want {
			t.Errorf("%s is named %q, want %q", path, got, want)
		}
	}
}
