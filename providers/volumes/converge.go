package volumes

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cloudkeel/cloudkeel/internal/locks"
	"github.com/cloudkeel/cloudkeel/internal/wait"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	firstPoll   = 250 * time.Millisecond
	longestPoll = 3 * time.Second
)

// errSent ends a step that has made a request. The next read follows at once,
// since some clouds answer only when the work is done.
var errSent = fmt.Errorf("%w: the request has just been made", driver.ErrBusy)

// converge reads a volume and gives it to step, until step stops saying
// driver.ErrBusy. step does not run while an earlier request has yet to show.
// nodeID names a node whose attachments step may change.
func (m *Manager) converge(ctx context.Context, doing, id, nodeID string, step func(context.Context, driver.Volume) error) error {
	id, err := m.parseID(id)
	if err != nil {
		return err
	}
	held := []string{"volume/" + id}
	if nodeID != "" && m.kind.Serial {
		held = append(held, "node/"+nodeID)
	}
	err = m.repeat(ctx, held, func(ctx context.Context) error {
		volume, err := m.driver.Volume(ctx, id)
		if err != nil {
			return err
		}
		if err := m.requests.outstanding(volume.ID, &volume, m.env.Clock.Now()); err != nil {
			return err
		}
		return step(ctx, volume)
	})
	if err != nil {
		return fmt.Errorf("%s volume %s: %w", doing, id, err)
	}
	return nil
}

// repeat runs step under the named locks until it stops saying driver.ErrBusy
// or time is up.
func (m *Manager) repeat(ctx context.Context, held []string, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, m.env.Timeout)
	defer cancel()
	unlock, err := m.locks.Lock(ctx, locks.Exclusive, held...)
	if err != nil {
		return fmt.Errorf("waiting for an earlier operation: %w", err)
	}
	defer unlock()

	deadline := m.env.Clock.Now().Add(m.env.Timeout)
	for pause := firstPoll; ; {
		err := step(ctx)
		if !errors.Is(err, driver.ErrBusy) || !m.env.Clock.Now().Before(deadline) {
			return err
		}
		if errors.Is(err, errSent) {
			continue
		}
		if ended := wait.For(ctx, m.env.Clock, pause); ended != nil {
			return fmt.Errorf("%w: %w", ended, err)
		}
		pause = min(2*pause, longestPoll)
	}
}

// send makes a request about a volume, and remembers it until it shows.
func (m *Manager) send(ctx context.Context, subject string, r request, write func(context.Context) error) error {
	err := m.env.Write(ctx, func(ctx context.Context) error {
		err := write(ctx)
		if !changedNothing(err) {
			m.requests.note(subject, r, m.env.Clock.Now())
		}
		return err
	})
	if err == nil {
		return errSent
	}
	return err
}

func changedNothing(err error) bool {
	for _, refusal := range []error{
		driver.ErrRejected, driver.ErrBusy, driver.ErrInvalid, driver.ErrExhausted, driver.ErrSlotTaken, driver.ErrVolumeNotFound,
	} {
		if errors.Is(err, refusal) {
			return true
		}
	}
	return false
}
