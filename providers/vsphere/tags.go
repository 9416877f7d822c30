package vsphere

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vapi/tags"
)

// tagNameMaxAge is how long the names of tags and categories are reused. Each
// costs a call, and they are seldom renamed.
const tagNameMaxAge = 15 * time.Minute

// tagReader reads a vCenter's zone and region tags, at a cost that does not
// grow with the number of VMs. It is not safe for concurrent use.
type tagReader struct {
	session session
	labels  Labels
	now     func() time.Time

	// The names of tags and of categories, by ID.
	names, categories map[string]string
	namedAt           time.Time
}

func (r *tagReader) read(ctx context.Context) (tagging, error) {
	var expired *rest.Client
	for {
		client, err := r.session.rest(ctx, expired)
		if err != nil {
			return nil, err
		}
		result, err := r.readWith(ctx, tags.NewManager(client))
		if !isUnauthorized(err) || expired != nil {
			return result, err
		}
		expired = client
	}
}

func (r *tagReader) readWith(ctx context.Context, api *tags.Manager) (tagging, error) {
	if r.names == nil || r.now().Sub(r.namedAt) >= tagNameMaxAge {
		r.names, r.categories, r.namedAt = map[string]string{}, map[string]string{}, r.now()
	}
	zones, err := r.tagsIn(ctx, api, r.labels.Zone)
	if err != nil {
		return nil, err
	}
	regions, err := r.tagsIn(ctx, api, r.labels.Region)
	if err != nil {
		return nil, err
	}
	result := tagging{}
	if len(zones) == 0 || len(regions) == 0 {
		return result, nil
	}
	attachments, err := api.ListAttachedObjectsOnTags(named(ctx, "ListAttachedObjectsOnTags"), slices.Concat(zones, regions))
	if err != nil {
		return nil, err
	}
	for _, attached := range attachments {
		name, isZone := r.names[attached.TagID], slices.Contains(zones, attached.TagID)
		for _, object := range attached.ObjectIDs {
			p := result[object.Reference()]
			if isZone { // max gives one answer for an object with several
				p.zone = max(p.zone, name)
			} else {
				p.region = max(p.region, name)
			}
			result[object.Reference()] = p
		}
	}
	return result, nil
}

// tagsIn returns the IDs of the named category's tags, and learns their names.
func (r *tagReader) tagsIn(ctx context.Context, api *tags.Manager, category string) ([]string, error) {
	categoryID, err := r.findCategory(ctx, api, category)
	if err != nil {
		return nil, err
	}
	ids, err := api.ListTagsForCategory(named(ctx, "ListTagsForCategory"), categoryID)
	if err != nil {
		delete(r.categories, categoryID) // it may have been made anew
		return nil, err
	}
	for _, id := range ids {
		if _, known := r.names[id]; !known {
			tag, err := api.GetTag(named(ctx, "GetTag"), id)
			if err != nil {
				return nil, err
			}
			r.names[id] = tag.Name
		}
	}
	return ids, nil
}

func (r *tagReader) findCategory(ctx context.Context, api *tags.Manager, name string) (string, error) {
	for id, known := range r.categories {
		if known == name {
			return id, nil
		}
	}
	ids, err := api.ListCategories(named(ctx, "ListCategories"))
	if err != nil {
		return "", err
	}
	for _, id := range ids {
		if _, known := r.categories[id]; known {
			continue
		}
		category, err := api.GetCategory(named(ctx, "GetCategory"), id)
		if rest.IsStatusError(err, http.StatusNotFound) {
			continue // deleted since the listing
		}
		if err != nil {
			return "", err
		}
		if r.categories[id] = category.Name; category.Name == name {
			return id, nil
		}
	}
	return "", fmt.Errorf("there is no tag category %q", name)
}
