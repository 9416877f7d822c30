// Package osapi holds what the providers built on gophercloud share: sessions
// that log in again, paged reads, and the meaning of errors.
package osapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"

	"github.com/gophercloud/gophercloud/v2"
)

// valuesPerURL keeps a repeated filter of UUIDs well under the 8 KiB that
// proxies allow a request line.
const valuesPerURL = 100

// mostListings is how often a listing starts again after errLostPlace.
const mostListings = 5

var errLostPlace = errors.New("the last item of a page was deleted before the next page was read")

// Collection is a kind of resource, read into T. The SDK's pagers decode each
// page several times, cannot repeat a filter, and take any reply without items
// for an empty list.
type Collection[T any] struct {
	// Path is below the service's base URL.
	Path string
	// Key holds the items in a reply. The default is the end of Path.
	Key string
}

type link struct{ Rel, Href string }

// List returns the items of all pages. A cloud may ignore a filter, so callers
// check what they get.
func (c Collection[T]) List(ctx context.Context, client *gophercloud.ServiceClient, query url.Values) (all []T, err error) {
	for range mostListings {
		if all, err = c.walk(ctx, client, query); !errors.Is(err, errLostPlace) {
			break
		}
	}
	return all, err
}

func (c Collection[T]) walk(ctx context.Context, client *gophercloud.ServiceClient, query url.Values) ([]T, error) {
	var all []T
	query, markers := maps.Clone(query), map[string]bool{}
	for {
		items, marker, err := c.page(ctx, client, query)
		if len(all) > 0 && (NotFound(err) || gophercloud.ResponseCodeIs(err, http.StatusBadRequest)) {
			err = errLostPlace
		}
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", c.key(), Classify(err))
		}
		if all = append(all, items...); marker == "" || len(items) == 0 {
			return all, nil
		}
		if markers[marker] {
			return nil, fmt.Errorf("listing %s: the pages go round in a circle", c.key())
		}
		if markers[marker] = true; query == nil {
			query = url.Values{}
		}
		query.Set("marker", marker)
	}
}

// ListAny is List for the items whose field has any of the values.
func (c Collection[T]) ListAny(ctx context.Context, client *gophercloud.ServiceClient, query url.Values, field string, values []string) ([]T, error) {
	var all []T
	for batch := range slices.Chunk(values, valuesPerURL) {
		filter := url.Values{field: batch}
		maps.Copy(filter, query)
		items, err := c.List(ctx, client, filter)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
	}
	return all, nil
}

// page takes only the marker from the link to the next page: behind a proxy,
// the link often names a host that cannot be reached.
func (c Collection[T]) page(ctx context.Context, client *gophercloud.ServiceClient, query url.Values) (items []T, marker string, err error) {
	address := client.ServiceURL(c.Path)
	if len(query) > 0 {
		address += "?" + query.Encode()
	}
	reply, err := fetch(ctx, client, address, c.key(), &items)
	if err != nil {
		return nil, "", err
	}
	var links []link
	if raw, ok := reply[c.key()+"_links"]; ok {
		if err := json.Unmarshal(raw, &links); err != nil {
			return nil, "", err
		}
	}
	for _, l := range links {
		if l.Rel != "next" {
			continue
		}
		next, err := url.Parse(l.Href)
		if err != nil || next.Query().Get("marker") == "" {
			return nil, "", fmt.Errorf("the link to the next page, %q, has no marker", l.Href)
		}
		marker = next.Query().Get("marker")
	}
	return items, marker, nil
}

func (c Collection[T]) key() string {
	if c.Key != "" {
		return c.Key
	}
	return path.Base(c.Path)
}

// Get reads the resource with the given ID below dir. key holds it in the reply.
func Get[T any](ctx context.Context, client *gophercloud.ServiceClient, dir, key, id string) (T, error) {
	var item T
	if id == "" || id == "." || id == ".." {
		return item, fmt.Errorf("%q is not the ID of a %s", id, key)
	}
	if _, err := fetch(ctx, client, client.ServiceURL(dir, url.PathEscape(id)), key, &item); err != nil {
		return item, fmt.Errorf("reading %s %s: %w", key, id, Classify(err))
	}
	return item, nil
}

func fetch[T any](ctx context.Context, client *gophercloud.ServiceClient, address, key string, into *T) (map[string]json.RawMessage, error) {
	var reply map[string]json.RawMessage
	// Rackspace answers 203 from its cache.
	_, err := client.Get(ctx, address, &reply, &gophercloud.RequestOpts{OkCodes: []int{200, 203}}) //nolint:bodyclose // the SDK closes it
	if err != nil {
		return nil, err
	}
	raw, ok := reply[key]
	if !ok {
		return nil, fmt.Errorf("the reply holds no %q", key)
	}
	return reply, json.Unmarshal(raw, into)
}

// Try reads one item, to learn whether the collection may be listed.
func (c Collection[T]) Try(ctx context.Context, client *gophercloud.ServiceClient) error {
	if _, _, err := c.page(ctx, client, url.Values{"limit": {"1"}}); err != nil {
		return fmt.Errorf("listing %s: %w", c.key(), Classify(err))
	}
	return nil
}
