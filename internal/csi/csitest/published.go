package csitest

import (
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
)

// CountPublished counts attachments as the attacher does, in pages of 100.
func (c Client) CountPublished(t *testing.T) (published int) {
	t.Helper()
	for req := (&spec.ListVolumesRequest{MaxEntries: 100}); ; {
		page, err := c.ListVolumes(t.Context(), req)
		must(t, err)
		for _, entry := range page.Entries {
			published += len(entry.Status.PublishedNodeIds)
		}
		if req.StartingToken = page.NextToken; req.StartingToken == "" {
			return published
		}
	}
}
