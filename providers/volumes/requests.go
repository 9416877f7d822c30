package volumes

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// settleTime is how long a request may take to show in the cloud's answers.
// Until then it is not made again.
const settleTime = 30 * time.Second

// request is a write that the cloud may have accepted.
type request struct {
	what  string
	shows func(driver.Volume) bool
	sent  time.Time
}

// requests holds the last request about each subject: a volume's ID, or the
// name of one that has none yet.
type requests struct {
	mu   sync.Mutex
	last map[string]request
}

func (r *requests) note(subject string, req request, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.last == nil {
		r.last = map[string]request{}
	}
	maps.DeleteFunc(r.last, func(_ string, old request) bool { return now.Sub(old.sent) >= settleTime })
	req.sent = now
	r.last[subject] = req
}

// outstanding returns driver.ErrBusy while the subject's last request may yet
// show. volume is nil if there is none.
func (r *requests) outstanding(subject string, volume *driver.Volume, now time.Time) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	req, found := r.last[subject]
	if found && now.Sub(req.sent) < settleTime && (volume == nil || !req.shows(*volume)) {
		return fmt.Errorf("%w: its %s has not shown yet", driver.ErrBusy, req.what)
	}
	delete(r.last, subject)
	return nil
}
