package vsphere

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// tagMaxAge is how long it can take for a moved tag to reach new Nodes.
const tagMaxAge = time.Minute

// placement is a zone and a region. Either may be empty.
type placement struct{ zone, region string }

func (p placement) complete() bool { return p.zone != "" && p.region != "" }

// tagging holds the zone and region tags of each entity that has any.
type tagging map[reference]placement

func (c *cloud) Zone(ctx context.Context, ref driver.Ref, instance driver.Instance) (zone, region string, err error) {
	if !c.labels.ClusterAsZone && !c.labels.fromTags() {
		return "", "", nil
	}
	m, err := c.recall(ref, instance)
	if err != nil {
		return "", "", err
	}
	if c.labels.ClusterAsZone {
		zone, err = clusterOf(m)
		return zone, "", err
	}
	for _, maxAge := range []time.Duration{tagMaxAge, secondLookAge} {
		var tags tagging
		tags, err = m.vCenter.tags.recent(ctx, maxAge)
		if p := tags.placementOf(m); p.complete() {
			return p.zone, p.region, nil
		}
	}
	if err != nil {
		return "", "", m.vCenter.blame(fmt.Errorf("reading tags: %w", err))
	}
	return "", "", fmt.Errorf("VM %s needs a tag in each of the categories %q and %q, both on or above its host, its resource pool or itself",
		m, c.labels.Zone, c.labels.Region)
}

// placementOf is upstream's walk: it goes upward until both tags are known, and
// until then a higher tag overwrites a lower one.
func (t tagging) placementOf(m vm) placement {
	for _, start := range []reference{m.host, m.pool, m.ref} {
		var p placement
		for _, ref := range m.snapshot.lineage(start) {
			if p = (placement{cmp.Or(t[ref].zone, p.zone), cmp.Or(t[ref].region, p.region)}); p.complete() {
				return p
			}
		}
	}
	return placement{}
}

// clusterOf returns "" for a VM on a standalone host.
func clusterOf(m vm) (string, error) {
	entities := m.snapshot.entities
	host := entities[m.host]
	if host == nil || entities[host.parent] == nil {
		return "", errors.New("the VM's host or cluster is not visible; check the account's permissions")
	}
	if host.parent.Type != kindCluster {
		return "", nil
	}
	name := entities[host.parent].name
	if !(NodeLabels{"zone": name}).valid() {
		return "", fmt.Errorf("the compute cluster's name %q cannot be a label's value; rename it, or take zones from tags", name)
	}
	return name, nil
}
