package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// mostSlotsTried bounds one Attach, in case the slot is not what is wrong.
const mostSlotsTried = 4

// Use says how a node will use a volume.
type Use struct {
	// ReadOnly has an effect if the kind has SharedReads.
	ReadOnly bool
	// Shared allows other nodes to hold the volume too, where that is possible.
	Shared bool
	// Attributes are those that Create returned.
	Attributes map[string]string
}

// Attach attaches a volume to the node with the given CSI node ID. If another
// node holds it, the error is [ErrInUse] and nothing is written.
func (m *Manager) Attach(ctx context.Context, id, nodeID string, use Use) (driver.Attachment, error) {
	attacher, nodeID, err := m.attacherFor(nodeID)
	if err != nil {
		return driver.Attachment{}, err
	}
	use.ReadOnly = use.ReadOnly && m.kind.SharedReads
	a := attaching{Manager: m, attacher: attacher, nodeID: nodeID, use: use}
	err = m.converge(ctx, "attaching", id, nodeID, a.step)
	return a.result, err
}

// attaching is one call of Attach.
type attaching struct {
	*Manager
	attacher driver.Attacher
	nodeID   string
	use      Use

	slotsTried int
	result     driver.Attachment
}

func (a *attaching) step(ctx context.Context, volume driver.Volume) error {
	own, found := attachmentTo(volume, a.nodeID)
	switch {
	case a.stuck(volume, a.nodeID):
		return a.sendDetach(ctx, a.attacher, volume, own)
	case found && own.State == driver.Attached && own.ReadOnly != a.use.ReadOnly:
		return fmt.Errorf("%w: its attachment to node %s has read-only set to %t", ErrConflict, a.nodeID, own.ReadOnly)
	case found && own.State == driver.Attached:
		a.result = own
		return nil
	}
	others := slicesx.Where(volume.Attachments, func(other driver.Attachment) bool {
		return other.NodeID != a.nodeID && other.State != driver.Detaching
	})
	if len(others) > 0 && !a.mayJoin(volume, others) {
		return heldBy(others)
	}
	if slices.ContainsFunc(volume.Attachments, func(other driver.Attachment) bool { return other.State != driver.Attached }) {
		return stillChanging(volume)
	}
	if err := usable(volume); err != nil {
		return err
	}
	return a.request(ctx, volume)
}

func (a *attaching) mayJoin(volume driver.Volume, others []driver.Attachment) bool {
	onlyReaders := a.use.ReadOnly && !slices.ContainsFunc(others, func(other driver.Attachment) bool { return !other.ReadOnly })
	return a.use.Shared && (volume.Shareable || onlyReaders)
}

func (a *attaching) request(ctx context.Context, volume driver.Volume) error {
	node, err := a.attacher.VolumeNode(ctx, a.nodeID)
	if err != nil {
		return fmt.Errorf("reading node %s: %w", a.nodeID, err)
	}
	if node.Zone != "" && len(volume.Zones) > 0 && !slices.Contains(volume.Zones, node.Zone) {
		return fmt.Errorf("%w: it is in zone %s, and node %s is in %s", driver.ErrInvalid, cmp.Or(strings.Join(volume.Zones, " and "), "none"), a.nodeID, node.Zone)
	}
	req := driver.AttachRequest{Volume: volume, Node: node, ReadOnly: a.use.ReadOnly, Attributes: a.use.Attributes}
	if a.kind.Slotted {
		now := a.env.Clock.Now()
		if req.Slot, err = a.slots.reserve(node, volume.ID, now.Add(a.env.Timeout), now); err != nil {
			return err
		}
	}
	err = a.send(ctx, volume.ID, request{what: "attachment to node " + a.nodeID, shows: func(v driver.Volume) bool {
		_, found := attachmentTo(v, a.nodeID)
		return found
	}}, func(ctx context.Context) error { return a.attacher.Attach(ctx, req) })

	switch {
	case errors.Is(err, errSent):
	case errors.Is(err, driver.ErrSlotTaken):
		a.slots.shun(node.ID, req.Slot, a.env.Clock.Now())
		if a.slotsTried++; a.slotsTried < mostSlotsTried {
			return fmt.Errorf("%w: %w", driver.ErrBusy, err)
		}
	case changedNothing(err):
		a.slots.release(node.ID, volume.ID)
	}
	return err
}

// Detach detaches a volume from a node, running or not. It succeeds if either
// is gone, and leaves other nodes' attachments alone.
func (m *Manager) Detach(ctx context.Context, id, nodeID string) error {
	attacher, nodeID, err := m.attacherFor(nodeID)
	if err != nil {
		return err
	}
	err = m.converge(ctx, "detaching", id, nodeID, func(ctx context.Context, volume driver.Volume) error {
		own, found := attachmentTo(volume, nodeID)
		stuck := m.stuck(volume, nodeID)
		switch {
		case !found && volume.State == driver.VolumeChanging && len(volume.Attachments) == 0:
			return stillChanging(volume) // it may be on its way to this node
		case !found:
			m.slots.release(nodeID, volume.ID)
			return nil
		}
		if _, err := attacher.VolumeNode(ctx, nodeID); err != nil {
			return fmt.Errorf("reading node %s: %w", nodeID, err)
		}
		if !stuck && (own.State != driver.Attached || volume.State == driver.VolumeChanging) {
			return stillChanging(volume)
		}
		return m.sendDetach(ctx, attacher, volume, own)
	})
	if errors.Is(err, driver.ErrVolumeNotFound) || errors.Is(err, driver.ErrNotFound) {
		return nil
	}
	return err
}

func (m *Manager) sendDetach(ctx context.Context, attacher driver.Attacher, volume driver.Volume, attachment driver.Attachment) error {
	return m.send(ctx, volume.ID, request{what: "detachment from node " + attachment.NodeID, shows: func(v driver.Volume) bool {
		now, found := attachmentTo(v, attachment.NodeID)
		return !found || now.State == driver.Detaching
	}}, func(ctx context.Context) error { return attacher.Detach(ctx, volume, attachment) })
}

func (m *Manager) attacherFor(nodeID string) (_ driver.Attacher, canonicalID string, _ error) {
	attacher, ok := m.driver.(driver.Attacher)
	if !ok {
		return nil, "", fmt.Errorf("%w: volumes of %s are not attached", errors.ErrUnsupported, m.kind.Name)
	}
	canonicalID, err := attacher.ParseNodeID(nodeID)
	if err != nil {
		return nil, "", fmt.Errorf("%w: node %q: %w", ErrMalformedID, nodeID, err)
	}
	return attacher, canonicalID, nil
}

func attachmentTo(volume driver.Volume, nodeID string) (driver.Attachment, bool) {
	return slicesx.First(volume.Attachments, func(a driver.Attachment) bool { return a.NodeID == nodeID })
}

// stuck reports whether the attachment has been seen attaching for longer than
// the kind allows. The time counts across calls, which may each be short.
func (m *Manager) stuck(volume driver.Volume, nodeID string) bool {
	key := [2]string{volume.ID, nodeID}
	if own, _ := attachmentTo(volume, nodeID); own.State != driver.Attaching || m.kind.StuckAfter == 0 {
		m.attachingSince.Delete(key)
		return false
	}
	since, _ := m.attachingSince.LoadOrStore(key, m.env.Clock.Now())
	return m.env.Clock.Since(since.(time.Time)) > m.kind.StuckAfter
}
