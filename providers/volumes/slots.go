package volumes

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// shunTime is how long a slot that the cloud refused stays the last choice.
const shunTime = time.Hour

type slot struct{ node, name string }

// slots keeps a slot for its volume until a read of the node is sure to show it.
type slots struct {
	mu    sync.Mutex
	holds map[slot]hold
}

type hold struct {
	volume string // empty if the slot is only shunned
	until  time.Time
}

func (s *slots) reserve(node driver.VolumeNode, volume string, until, now time.Time) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holds == nil {
		s.holds = map[slot]hold{}
	}
	maps.DeleteFunc(s.holds, func(at slot, h hold) bool { return !now.Before(h.until) || at.node == node.ID && h.volume == volume })

	i := slices.IndexFunc(node.FreeSlots, func(name string) bool { return s.holds[slot{node.ID, name}] == hold{} })
	if i < 0 {
		i = slices.IndexFunc(node.FreeSlots, func(name string) bool { return s.holds[slot{node.ID, name}].volume == "" })
	}
	if i < 0 {
		return "", fmt.Errorf("%w: node %s has no free slot", driver.ErrExhausted, node.ID)
	}
	s.holds[slot{node.ID, node.FreeSlots[i]}] = hold{volume, until}
	return node.FreeSlots[i], nil
}

func (s *slots) shun(node, name string, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, held := s.holds[slot{node, name}]; held {
		s.holds[slot{node, name}] = hold{until: now.Add(shunTime)}
	}
}

func (s *slots) release(node, volume string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.holds, func(at slot, h hold) bool { return at.node == node && h.volume == volume })
}
