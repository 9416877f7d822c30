package vsphere

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// anyName is that of a disk whose task may be from a lost reply or an earlier process.
const anyName = ""

// creations keeps one name from getting two disks. A disk has no name until its
// task ends, which for a zeroed one can take longer than any caller waits.
type creations struct {
	// mu is held while tasks are read, so that none is forgotten for being too new.
	mu sync.Mutex
	// names holds the running tasks that may be ours. It is nil when in doubt.
	names map[reference]string
}

func (c *creations) note(task reference, name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.names != nil {
		c.names[task] = name
	}
}

// doubt has the next read suspect every creation that is under way.
func (c *creations) doubt() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.names = nil
}

// recentlyMade returns the disks of a name that the catalog may not have yet. It
// is driver.ErrBusy while one may be in the making.
func (vc *vCenter) recentlyMade(ctx context.Context, name string) (ids []string, err error) {
	var manager reference
	if err := vc.call(ctx, func(client *vim25.Client) error {
		manager = opt.Val(client.ServiceContent.TaskManager)
		return nil
	}); err != nil {
		return nil, err
	}
	c := &vc.creations
	c.mu.Lock()
	defer c.mu.Unlock()
	tasks, err := retrieve[mo.Task](ctx, vc, []reference{manager}, "recentTask", types.PropertySpec{Type: "Task", PathSet: []string{"info"}})
	if err != nil {
		return nil, err
	}
	running := map[reference]string{}
	for _, t := range tasks {
		if !strings.HasSuffix(t.Info.DescriptionId, "VStorageObjectManager.createDisk") || t.Info.State == types.TaskInfoStateError {
			continue
		}
		if made, ok := t.Info.Result.(types.VStorageObject); ok && made.Config.Name == name {
			ids = append(ids, made.Config.Id.Id)
		}
		if making, known := c.names[t.Self]; t.Info.State != types.TaskInfoStateSuccess && (known || c.names == nil) {
			if running[t.Self] = making; making == name || making == anyName {
				err = fmt.Errorf("%w: %s may be making it", driver.ErrBusy, t.Self.Value)
			}
		}
	}
	c.names = running
	return ids, err
}
