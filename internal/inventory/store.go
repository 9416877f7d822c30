package inventory

import (
	"maps"
	"slices"
	"time"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// store remembers what the cloud said. It is not safe for concurrent use.
type store struct {
	records  map[Key]record
	prunedAt time.Time
}

// record is an answer under one key. An alias points at an ID, so that news of
// an instance reaches all its names.
type record struct {
	at       time.Time
	instance *driver.Instance // under an ID key
	id       Key              // under an alias key
}

func (r record) absent() bool { return r.instance == nil && r.id == "" }

// find returns the first record among keys that is younger than maxAge.
func (s *store) find(keys []Key, now time.Time, maxAge time.Duration) (record, bool) {
	for _, key := range keys {
		r, ok := s.records[key]
		if !ok || now.Sub(r.at) >= maxAge {
			continue
		}
		if r.id == "" {
			return r, true
		}
		// Names are reused, so a dead instance does not answer for its old one.
		if r = s.records[r.id]; r.instance != nil && r.instance.State != driver.Terminated {
			return r, true
		}
	}
	return record{}, false
}

// put stores r unless something was learned about key after the read began.
func (s *store) put(key Key, r record, began time.Time) {
	if !s.records[key].at.After(began) {
		s.records[key] = r
	}
}

func (s *store) prune(now time.Time, maxAge time.Duration) {
	if now.Sub(s.prunedAt) < maxAge {
		return
	}
	s.prunedAt = now
	maps.DeleteFunc(s.records, func(_ Key, r record) bool { return now.Sub(r.at) >= maxAge })
}

func clone(instance driver.Instance) driver.Instance {
	instance.Aliases = slices.Clone(instance.Aliases)
	instance.Addresses = slices.Clone(instance.Addresses)
	instance.Labels = maps.Clone(instance.Labels)
	instance.Interfaces = slices.Clone(instance.Interfaces)
	instance.PodCIDRs = slices.Clone(instance.PodCIDRs)
	instance.FirewallGroups = slices.Clone(instance.FirewallGroups)
	return instance
}
