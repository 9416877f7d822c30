package csi

import (
	"context"
	"fmt"
	"sort"
	"strings"

	spec "github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// tokenPrefix comes before the last handle of a page, so that a token stays good
// in a later listing or another process.
const tokenPrefix = "after:"

// ListVolumes reads the cloud for the first page only.
func (c *controller) ListVolumes(ctx context.Context, req *spec.ListVolumesRequest) (*spec.ListVolumesResponse, error) {
	after, continues := strings.CutPrefix(req.GetStartingToken(), tokenPrefix)
	switch {
	case !continues && after != "":
		return nil, errBadToken
	case req.GetMaxEntries() < 0:
		return nil, fmt.Errorf("%w: max_entries is negative", driver.ErrInvalid)
	}
	listing := c.listing.Swap(nil)
	if listing == nil || !continues {
		fresh, err := c.volumes.List(ctx)
		if err != nil {
			return nil, err
		}
		listing = &fresh
	}
	all := *listing
	page := all[sort.Search(len(all), func(i int) bool { return all[i].ID > after }):]

	var reply spec.ListVolumesResponse
	if most := int(req.GetMaxEntries()); most > 0 && len(page) > most {
		page = page[:most]
		reply.NextToken = tokenPrefix + page[most-1].ID
		c.listing.Store(listing)
	}
	for _, volume := range page {
		var status spec.ListVolumesResponse_VolumeStatus
		for _, attachment := range volume.Attachments {
			if attachment.State == driver.Attached {
				status.PublishedNodeIds = append(status.PublishedNodeIds, attachment.NodeID)
			}
		}
		reply.Entries = append(reply.Entries, &spec.ListVolumesResponse_Entry{Volume: describe(c.volumes.Kind(), volume), Status: &status})
	}
	return &reply, nil
}
