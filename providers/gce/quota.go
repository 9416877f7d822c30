package gce

import (
	"fmt"
	"sync"
	"time"
)

// quotaRest is how long a spent quota is left alone before one call tries it.
const quotaRest = time.Minute

// quotaHold keeps calls that would fail on a spent quota from using up the
// project's rate limit too.
type quotaHold struct {
	now func() time.Time

	mu    sync.Mutex
	cause error // nil while there is room
	until time.Time
}

func (h *quotaHold) spend(call func() error) error {
	trial, err := h.admit()
	if err != nil {
		return err
	}
	switch err = call(); {
	case is(err, overQuota):
		h.set(err)
	case err == nil && trial:
		h.release()
	}
	return err
}

func (h *quotaHold) admit() (trial bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.cause == nil {
		return false, nil
	}
	if h.now().Before(h.until) {
		// Flattened, since this call was not sent and so was not rejected.
		return false, fmt.Errorf("not tried, because the quota is spent: %s", h.cause.Error())
	}
	h.until = h.now().Add(quotaRest)
	return true, nil
}

// release says that there may be room again.
func (h *quotaHold) release() { h.set(nil) }

func (h *quotaHold) set(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.cause, h.until = cause, h.now().Add(quotaRest)
}
