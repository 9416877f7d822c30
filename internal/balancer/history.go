package balancer

import (
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// settleTime is how long a create that got no answer may take to show.
const settleTime = 30 * time.Second

// history is what this process remembers about Services.
type history struct {
	mu      sync.Mutex
	entries map[types.UID]entry
}

type entry struct {
	service     *v1.Service // as last ensured, or else first seen
	clusterName string
	repairable  bool // it was ensured, and deletion has not begun
	doubtUntil  time.Time
}

func (h *history) update(service *v1.Service, change func(*entry)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.entries == nil {
		h.entries = map[types.UID]entry{}
	}
	e, known := h.entries[service.UID]
	if !known {
		e.service = service.DeepCopy()
	}
	change(&e)
	h.entries[service.UID] = e
}

func (h *history) get(service *v1.Service) entry {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.entries[service.UID]
}

func (h *history) saw(service *v1.Service) {
	h.update(service, func(*entry) {})
}

func (h *history) ensured(clusterName string, service *v1.Service) {
	h.update(service, func(e *entry) {
		e.service, e.clusterName, e.repairable = service.DeepCopy(), clusterName, true
	})
}

func (h *history) stopRepairs(service *v1.Service) {
	h.update(service, func(e *entry) { e.repairable = false })
}

func (h *history) createUnanswered(service *v1.Service, now time.Time) {
	h.update(service, func(e *entry) { e.doubtUntil = now.Add(settleTime) })
}

// doubt returns how much longer an unanswered create may still take effect.
func (h *history) doubt(service *v1.Service, now time.Time) time.Duration {
	return h.get(service).doubtUntil.Sub(now)
}

func (h *history) previous(service *v1.Service) *v1.Service {
	if previous := h.get(service).service; previous != nil {
		return previous
	}
	return service
}

func (h *history) repairable() []entry {
	h.mu.Lock()
	defer h.mu.Unlock()
	var entries []entry
	for _, e := range h.entries {
		if e.repairable {
			entries = append(entries, e)
		}
	}
	return entries
}

func (h *history) forget(service *v1.Service) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.entries, service.UID)
}
