package osapi

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strconv"

	"github.com/gophercloud/gophercloud/v2"
)

var errShifted = errors.New("items came or went between two pages")

// ListByOffset is List for an API whose pages have no links. Each page starts
// with the last item of the one before, which shows that none slipped between.
func (c Collection[T]) ListByOffset(ctx context.Context, client *gophercloud.ServiceClient, query url.Values, id func(T) string) (all []T, err error) {
	for range mostListings {
		if all, err = c.walkByOffset(ctx, client, query, id); !errors.Is(err, errShifted) {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", c.key(), Classify(err))
	}
	return all, nil
}

func (c Collection[T]) walkByOffset(ctx context.Context, client *gophercloud.ServiceClient, query url.Values, id func(T) string) ([]T, error) {
	all, _, err := c.page(ctx, client, query)
	for items := all; err == nil && len(items) > 1; {
		last := len(all) - 1
		further := url.Values{"offset": {strconv.Itoa(last)}}
		maps.Copy(further, query)
		if items, _, err = c.page(ctx, client, further); err != nil {
			return nil, err
		}
		if len(items) == 0 || id(items[0]) != id(all[last]) {
			return nil, errShifted
		}
		all = append(all, items[1:]...)
	}
	return all, err
}
