package vsphere

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	pbmtypes "github.com/vmware/govmomi/pbm/types"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	// watchLifetime bounds how long an update that vCenter failed to send, as
	// on a change of permissions, can go unnoticed.
	watchLifetime = time.Hour
	// departureMemory is how long a vCenter is known as a vanished VM's home.
	departureMemory = 24 * time.Hour
)

// vCenter keeps one configured vCenter's inventory.
type vCenter struct {
	id       string
	settings VCenter
	session  session
	now      func() time.Time
	wait     func(context.Context, time.Duration) error

	inventory *shared[*snapshot]
	tags      *shared[tagging]
	watch     *watch // only readInventory uses it

	// For volumes.
	wantsHardware atomic.Bool
	catalog       atomic.Pointer[reference]
	policyService atomic.Pointer[pbmtypes.PbmServiceInstanceContent]
	creations     creations

	mu       sync.Mutex
	latest   *snapshot // from the last read that worked
	departed map[biosUUID]time.Time
	nodeVM   biosUUID // the last VM found here for a Node
}

func newVCenter(id string, settings VCenter, labels Labels, s session, env driver.Env) *vCenter {
	vc := &vCenter{id: id, settings: settings, session: s, now: env.Now, wait: env.Wait, latest: newSnapshot(nil), departed: map[biosUUID]time.Time{}}
	vc.inventory = newShared(env.Now, vc.readInventory)
	vc.tags = newShared(env.Now, (&tagReader{session: s, labels: labels, now: env.Now}).read)
	return vc
}

// readInventory gets over an expired login, a lost collector or a dropped
// connection by itself.
func (vc *vCenter) readInventory(ctx context.Context) (*snapshot, error) {
	const mostAttempts = 3 // the old watch, a new one, and one after a new login
	var expired *vim25.Client
	for attempt := 1; ; attempt++ {
		client, err := vc.session.soap(ctx, expired)
		if err != nil {
			return nil, vc.blame(err)
		}
		resuming := vc.watch != nil && vc.watch.client == client && !vc.watch.broken && vc.now().Sub(vc.watch.began) < watchLifetime &&
			vc.watch.withHardware == vc.wantsHardware.Load()
		s, err := vc.poll(ctx, client, resuming)
		if err == nil {
			vc.publish(s)
			return s, nil
		}
		vc.watch.broken = true
		switch {
		case attempt < mostAttempts && isExpired(err) && expired == nil:
			expired = client
		case attempt < mostAttempts && resuming && !isTimeout(err):
		default:
			return nil, vc.blame(err)
		}
	}
}

func (vc *vCenter) poll(ctx context.Context, client *vim25.Client, resuming bool) (*snapshot, error) {
	if !resuming {
		if vc.watch != nil && vc.watch.client == client { // otherwise it ended with its login
			if err := vc.watch.stop(ctx); err != nil {
				return nil, err
			}
		}
		vc.watch = &watch{client: client, began: vc.now(), earlier: vc.lastSnapshot(), withHardware: vc.wantsHardware.Load()}
		if err := vc.watch.start(ctx, vc.settings.Datacenters); err != nil {
			return nil, err
		}
	}
	return vc.watch.catchUp(ctx)
}

func (vc *vCenter) publish(s *snapshot) {
	vc.mu.Lock()
	defer vc.mu.Unlock()
	if s == vc.latest {
		return
	}
	now := vc.now()
	maps.DeleteFunc(vc.departed, func(uuid biosUUID, at time.Time) bool {
		// An empty inventory is distrusted for as long as it lasts.
		return s.byUUID[uuid] != nil || now.Sub(at) >= departureMemory && len(s.byUUID) > 0
	})
	for uuid := range vc.latest.byUUID {
		if s.byUUID[uuid] == nil {
			vc.departed[uuid] = now
		}
	}
	vc.latest = s
}

func (vc *vCenter) lastSnapshot() *snapshot {
	vc.mu.Lock()
	defer vc.mu.Unlock()
	return vc.latest
}

// lost reports whether the VM was seen here and has since vanished.
func (vc *vCenter) lost(uuid biosUUID) bool {
	vc.mu.Lock()
	defer vc.mu.Unlock()
	_, departed := vc.departed[uuid]
	return departed
}

func (m vm) noteUseBy(ref driver.Ref) {
	if ref.Node == nil {
		return
	}
	m.vCenter.mu.Lock()
	defer m.vCenter.mu.Unlock()
	m.vCenter.nodeVM = m.uuid.canonical()
}

// showsANodeVM reports whether this vCenter is known to show part of the cluster.
func (vc *vCenter) showsANodeVM() bool {
	vc.mu.Lock()
	defer vc.mu.Unlock()
	return vc.latest.byUUID[vc.nodeVM] != nil
}

// confirmAbsence returns nil if a VM that the inventory lacks is truly not here.
func (vc *vCenter) confirmAbsence(ctx context.Context, uuid biosUUID, nodeName string) error {
	s := vc.lastSnapshot()
	if len(s.byUUID) == 0 && vc.lost(uuid) {
		return vc.blame(fmt.Errorf("VM %s vanished along with every other; check the account's permissions", uuid))
	}
	if e := s.unidentifiedLike(nodeName); e != nil {
		return vc.blame(fmt.Errorf("VM %q is inaccessible and may be this Node's", e.name))
	}
	client, err := vc.session.soap(ctx, nil)
	if err != nil {
		return vc.blame(err)
	}
	for _, form := range []biosUUID{uuid, uuid.swapped()} {
		found, err := methods.FindAllByUuid(ctx, client, &types.FindAllByUuid{This: *client.ServiceContent.SearchIndex, Uuid: string(form), VmSearch: true})
		if err != nil {
			return vc.blame(err)
		}
		if len(found.Returnval) > 0 {
			return vc.blame(fmt.Errorf("VM %s exists, but is outside the configured datacenters or has only just appeared", form))
		}
	}
	return nil
}

func (vc *vCenter) blame(err error) error {
	return fmt.Errorf("vCenter %s: %w", vc.id, err)
}
