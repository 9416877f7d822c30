package volumes_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cloudkeel/cloudkeel/internal/fakeclock"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/memory"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

var errLost = errors.New("the reply was lost")

type disks interface {
	driver.VolumeDriver
	driver.Attacher
}

// quirky is the memory driver with the habits of real clouds.
type quirky struct {
	disks
	serial bool
	// lag is how many reads miss a write, whose reply is then lost too.
	lag, blind int
	state      driver.VolumeState

	creates, attaches, deletes atomic.Int32
	// attaching counts the volumes between a read of the node and their attach.
	attaching  atomic.Int32
	overlapped atomic.Bool
}

func (q *quirky) Kind() driver.VolumeKind {
	kind := q.disks.Kind()
	kind.Serial = q.serial
	return kind
}

func (q *quirky) lagging() bool {
	if q.blind == 0 {
		return false
	}
	q.blind--
	return true
}

func (q *quirky) wrote(count *atomic.Int32, err error) error {
	if count.Add(1); q.lag == 0 {
		return err
	}
	q.blind = q.lag
	return errLost
}

func (q *quirky) PlanVolume(ctx context.Context, req driver.VolumeRequest) (driver.VolumePlan, error) {
	plan, err := q.disks.PlanVolume(ctx, req)
	if q.lagging() {
		plan.Existing = nil
	} else if plan.Existing != nil && q.state != "" {
		plan.Existing.State = q.state
	}
	create := plan.Create
	plan.Create = func(ctx context.Context) (string, error) {
		id, err := create(ctx)
		return id, q.wrote(&q.creates, err)
	}
	return plan, err
}

func (q *quirky) Volume(ctx context.Context, id string) (driver.Volume, error) {
	volume, err := q.disks.Volume(ctx, id)
	if q.lagging() {
		volume.Attachments = nil
	}
	if q.state != "" {
		volume.State = q.state
	}
	return volume, err
}

func (q *quirky) DeleteVolume(ctx context.Context, volume driver.Volume) error {
	q.deletes.Add(1)
	return q.disks.DeleteVolume(ctx, volume)
}

// VolumeNode never shows a slot as used.
func (q *quirky) VolumeNode(_ context.Context, id string) (driver.VolumeNode, error) {
	if q.attaching.Add(1) > 1 {
		q.overlapped.Store(true)
	}
	return driver.VolumeNode{ID: id, FreeSlots: []string{"b", "c", "d", "e", "f", "g", "h", "i"}}, nil
}

func (q *quirky) Attach(ctx context.Context, req driver.AttachRequest) error {
	defer q.attaching.Add(-1)
	return q.wrote(&q.attaches, q.disks.Attach(ctx, req))
}

func (q *quirky) manager() *volumes.Manager {
	if q.disks == nil {
		cloud := &memory.Driver{}
		cloud.SetMachine("node", memory.Machine{})
		q.disks = cloud.VolumeDrivers()[0].(disks)
	}
	return volumes.New(q, volumes.Env{
		Clock: fakeclock.New(), Timeout: 5 * time.Minute, Write: func(ctx context.Context, write func(context.Context) error) error { return write(ctx) },
	})
}

func expect(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func TestWriteThatHasNotShownIsNotSentAgain(t *testing.T) {
	q := &quirky{lag: 4}
	m := q.manager()
	for _, want := range []error{errLost, nil} {
		_, err := m.Create(t.Context(), volumes.Request{Name: "data"})
		expect(t, err, want)
	}
	for _, want := range []error{errLost, nil} {
		_, err := m.Attach(t.Context(), "disk/data", "node", volumes.Use{})
		expect(t, err, want)
	}
	if q.creates.Load() != 1 || q.attaches.Load() != 1 {
		t.Errorf("got %d creates and %d attaches, want one of each", q.creates.Load(), q.attaches.Load())
	}
}

func TestNoTwoVolumesGetOneSlot(t *testing.T) {
	for _, serial := range []bool{false, true} {
		q := &quirky{serial: serial}
		m := q.manager()
		slots := make([]string, 8)
		var all sync.WaitGroup
		for i := range slots {
			all.Go(func() {
				created, createErr := m.Create(t.Context(), volumes.Request{Name: fmt.Sprint(i)})
				attachment, err := m.Attach(t.Context(), created.ID, "node", volumes.Use{})
				if slots[i] = attachment.Device; createErr != nil || err != nil {
					t.Error(createErr, err)
				}
			})
		}
		all.Wait()
		if slices.Sort(slots); len(slices.Compact(slots)) != 8 || serial && q.overlapped.Load() {
			t.Errorf("serial %t: got the slots %q, overlapping %t", serial, slots, q.overlapped.Load())
		}
		created, _ := m.Create(t.Context(), volumes.Request{Name: "ninth"})
		_, err := m.Attach(t.Context(), created.ID, "node", volumes.Use{})
		expect(t, err, driver.ErrExhausted)
	}
}

func TestFailedVolumeIsDeletedOnlyIfNobodyCanHaveUsedIt(t *testing.T) {
	q := &quirky{}
	m := q.manager()
	_, err := m.Create(t.Context(), volumes.Request{Name: "used"})
	expect(t, err, nil)
	q.state = driver.VolumeFailed
	for i, name := range []string{"used", "new"} {
		if _, err := m.Create(t.Context(), volumes.Request{Name: name}); err == nil || int(q.deletes.Load()) != i {
			t.Errorf("volume %s: got the error %v after %d deletes", name, err, q.deletes.Load())
		}
	}
}

func TestVolumeThatNeverSettlesEndsInAnError(t *testing.T) {
	q := &quirky{state: driver.VolumeChanging}
	_, err := q.manager().Create(t.Context(), volumes.Request{Name: "data"})
	expect(t, err, driver.ErrBusy)
}

func TestSizesAndZones(t *testing.T) {
	const gib = driver.GiB
	for _, c := range []struct {
		req  volumes.Request
		want string
		err  error
	}{
		{volumes.Request{}, "1 []", nil},
		{volumes.Request{Size: volumes.Range{Least: gib + 1}}, "2 []", nil},
		{volumes.Request{Size: volumes.Range{Least: gib + 1, Most: 2*gib - 1}}, "", volumes.ErrOutOfRange},
		{volumes.Request{Size: volumes.Range{Least: 1<<63 - 1}}, "", volumes.ErrOutOfRange},
		{volumes.Request{Size: volumes.Range{Least: -1}}, "", driver.ErrInvalid},
		{volumes.Request{Zones: []string{"a", "b"}, Parameters: map[string]string{"Zones": "c, b"}}, "1 [b]", nil},
		{volumes.Request{Zones: []string{"a"}, Parameters: map[string]string{"zone": "b"}}, "", driver.ErrInvalid},
		{volumes.Request{Parameters: map[string]string{"zone": "a", "zones": "a"}}, "", driver.ErrInvalid},
		{volumes.Request{Parameters: map[string]string{"type": "fast", "TYPE": "slow"}}, "", driver.ErrInvalid},
		{volumes.Request{Shareable: true}, "", driver.ErrInvalid},
	} {
		c.req.Name = "data"
		created, err := new(quirky).manager().Create(t.Context(), c.req)
		if got := fmt.Sprint(created.Size/gib, " ", created.Zones); !errors.Is(err, c.err) || err == nil && got != c.want {
			t.Errorf("%+v: got %s and the error %v, want %s and %v", c.req, got, err, c.want, c.err)
		}
	}
}
