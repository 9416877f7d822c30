package volumes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Created is a volume that is ready for use.
type Created struct {
	driver.Volume
	// Attributes must be kept with the handle, and given to Attach and the node.
	Attributes map[string]string
}

// Create makes a volume, or returns the one that has the request's name. If
// that one does not meet the request, the error is [ErrConflict].
func (m *Manager) Create(ctx context.Context, req Request) (Created, error) {
	wanted, attributes, err := req.parse(m.kind)
	c := creation{Manager: m, wanted: wanted, size: req.Size}
	if err == nil {
		err = m.repeat(ctx, []string{c.subject()}, c.step)
	}
	if c.failed != "" {
		err = errors.Join(err, m.Delete(ctx, c.failed))
	}
	if err != nil {
		return Created{}, fmt.Errorf("creating volume %q: %w", req.Name, err)
	}
	m.unclaimed.Delete(req.Name)
	maps.Copy(attributes, c.plan.Attributes)
	if reach := c.plan.Reach; reach != nil {
		c.volume.Zones, c.volume.Region = reach.Zones, reach.Region
	}
	return Created{Volume: c.volume, Attributes: attributes}, nil
}

// creation is one call of Create.
type creation struct {
	*Manager
	wanted driver.VolumeRequest
	size   Range

	plan   driver.VolumePlan
	id     string // once the cloud has given one
	volume driver.Volume
	failed string // a volume to delete, since nobody else knows of it
}

func (c *creation) subject() string { return "name/" + c.wanted.Name }

func (c *creation) step(ctx context.Context) error {
	volume, err := c.find(ctx)
	if err != nil {
		return err
	}
	if err := c.requests.outstanding(c.subject(), volume, c.env.Clock.Now()); err != nil {
		return err
	}
	switch {
	case volume == nil && c.id != "":
		return fmt.Errorf("the cloud accepted it as %s and then dropped it; check its parameters, above all an encryption key", c.id)
	case volume == nil:
		return c.request(ctx)
	}
	return c.adopt(ctx, *volume)
}

// find returns nil if there is no volume yet.
func (c *creation) find(ctx context.Context) (_ *driver.Volume, err error) {
	if c.id == "" {
		c.plan, err = c.driver.PlanVolume(ctx, c.wanted)
		return c.plan.Existing, err
	}
	id, err := c.parseID(c.id)
	if err != nil {
		return nil, err
	}
	volume, err := c.driver.Volume(ctx, id)
	if errors.Is(err, driver.ErrVolumeNotFound) {
		return nil, nil
	}
	return &volume, err
}

func (c *creation) request(ctx context.Context) error {
	if err := c.size.admit(c.plan.Size); err != nil {
		return err
	}
	exists := request{what: "creation", shows: func(driver.Volume) bool { return true }}
	return c.send(ctx, c.subject(), exists, func(ctx context.Context) error {
		id, err := c.plan.Create(ctx)
		if err == nil {
			c.id = id
		}
		if !changedNothing(err) {
			c.unclaimed.Store(c.wanted.Name, true)
		}
		return err
	})
}

func (c *creation) adopt(ctx context.Context, volume driver.Volume) error {
	switch volume.State {
	case driver.VolumeChanging, driver.VolumeDeleting:
		return stillChanging(volume)
	case driver.VolumeFailed:
		// A failed volume that this process did not ask for may hold data.
		if _, ours := c.unclaimed.Load(c.wanted.Name); ours {
			c.failed = volume.ID
			return errors.New("the cloud failed to make it")
		}
		return fmt.Errorf("it exists as %s and has failed; repair or delete it", volume.ID)
	}
	if difference := c.difference(volume); difference != "" {
		return fmt.Errorf("%w: %s %s", ErrConflict, volume.ID, difference)
	}
	c.volume = volume
	if c.plan.Finish == nil {
		return nil
	}
	return c.env.Write(ctx, func(ctx context.Context) error { return c.plan.Finish(ctx, volume) })
}

func (c *creation) difference(volume driver.Volume) string {
	allowed := func(zone string) bool { return slices.Contains(c.plan.Zones, zone) }
	switch {
	case c.id != "":
		return ""
	case c.plan.Conflict != "":
		return c.plan.Conflict
	case volume.Size != c.plan.Size && (c.size.Most == 0 || c.size.admit(volume.Size) != nil):
		return fmt.Sprintf("has %s, not %s", formatSize(volume.Size), formatSize(c.plan.Size))
	case len(c.plan.Zones) > 0 && len(volume.Zones) > 0 && !slices.ContainsFunc(volume.Zones, allowed):
		return "is in zone " + strings.Join(volume.Zones, " and ")
	case c.wanted.Shareable && !volume.Shareable:
		return "cannot be shared"
	}
	return ""
}
