package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const lunCount = 64

var nodeNamePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9_.-]*$`)

func (disks) ParseNodeID(id string) (string, error) {
	if id = strings.ToLower(id); !nodeNamePattern.MatchString(id) {
		return "", errors.New("want a Node's name")
	}
	return id, nil
}

func (d disks) findNode(ctx context.Context, name string) (machine, error) {
	ref, err := d.refOf(ctx, name)
	if err != nil {
		return machine{}, err
	}
	m, err := d.cloud.findMachine(ctx, ref)
	switch {
	case err != nil:
		return machine{}, err
	case m.deleting():
		return machine{}, fmt.Errorf("%w: it is being deleted", driver.ErrNotFound)
	case m.nodeName != name:
		return machine{}, fmt.Errorf("%w: the Node of that name is on the machine %s", driver.ErrInvalid, m.nodeName)
	}
	return m, nil
}

func (d disks) VolumeNode(ctx context.Context, name string) (driver.VolumeNode, error) {
	m, err := d.findNode(ctx, name)
	if err != nil {
		return driver.VolumeNode{}, err
	}
	d.found.Store(name, m.id)
	node := driver.VolumeNode{ID: name, Zone: zoneOf(m.location, opt.Val(cmp.Or(m.zones...)), noZone)}
	for lun := range int32(lunCount) {
		if !m.usesLUN(lun) {
			node.FreeSlots = append(node.FreeSlots, fmt.Sprint(lun))
		}
	}
	return node, nil
}

// machineID spares a read, of which Azure allows 12 a minute for one machine:
// the core calls VolumeNode just before each write.
func (d disks) machineID(ctx context.Context, name string) (resourceID, error) {
	if id, known := d.found.Load(name); known {
		return id.(resourceID), nil
	}
	m, err := d.findNode(ctx, name)
	return m.id, err
}

func (m machine) usesLUN(lun int32) bool {
	return slices.ContainsFunc(m.storage.DataDisks, func(entry *armcompute.DataDisk) bool { return opt.Val(entry.Lun) == lun })
}

func (d disks) Attach(ctx context.Context, req driver.AttachRequest) error {
	disk := resourceID(req.Volume.ID)
	entry, err := d.entryFor(ctx, req)
	if err != nil {
		return fmt.Errorf("%w: %w", driver.ErrRejected, err)
	}
	id, err := d.machineID(ctx, req.Node.ID)
	if err != nil {
		return err
	}
	tries := 0
	err = d.machines.apply(ctx, id, func(m *machine) (bool, error) {
		switch tries++; {
		case m.id == "":
			return false, driver.ErrNotFound
		case m.dataDisk(disk) != nil:
			return false, nil
		case m.usesLUN(*entry.Lun):
			return false, fmt.Errorf("%w: LUN %d", driver.ErrSlotTaken, *entry.Lun)
		}
		m.storage.DataDisks = append(m.storage.DataDisks, entry)
		return true, nil
	})
	if ctx.Err() == nil && !errors.Is(err, driver.ErrRejected) && (err != nil || tries > 1) {
		if failure := d.undoIfFailed(ctx, id, disk); failure != nil {
			return errors.Join(failure, err)
		}
	}
	return refusal(err)
}

// undoIfFailed takes out a disk that Azure could not attach. It would stay in
// the machine's list, pass for attached, and fail each later change.
func (d disks) undoIfFailed(ctx context.Context, id, disk resourceID) error {
	m, err := d.machines.read(ctx, id)
	if m == nil || m.dataDisk(disk) == nil || !m.diskReports(disk, "failed") {
		return err
	}
	return errors.Join(errors.New("the machine could not take the disk"), d.machines.apply(ctx, id, without(disk)))
}

func (d disks) entryFor(ctx context.Context, req driver.AttachRequest) (*armcompute.DataDisk, error) {
	lun, err := strconv.ParseInt(req.Slot, 10, 32)
	if err != nil {
		return nil, err
	}
	disk, err := d.read(ctx, resourceID(req.Volume.ID))
	if err != nil {
		return nil, err
	}
	caching, err := cachingOf(disk, req.Attributes)
	entry := &armcompute.DataDisk{
		Name: disk.Name, Lun: new(int32(lun)), Caching: &caching, ManagedDisk: &armcompute.ManagedDiskParameters{ID: disk.ID},
		CreateOption: new(armcompute.DiskCreateOptionTypesAttach), WriteAcceleratorEnabled: opt.NonZero(strings.EqualFold(tags(disk.Tags).get(acceleratorTag), "true")),
	}
	if keySet := opt.Val(opt.Val(disk.Properties).Encryption).DiskEncryptionSetID; keySet != nil {
		entry.ManagedDisk.DiskEncryptionSet = &armcompute.DiskEncryptionSetParameters{ID: keySet}
	}
	return entry, err
}

func (d disks) Detach(ctx context.Context, volume driver.Volume, attachment driver.Attachment) error {
	id, err := d.machineID(ctx, attachment.NodeID)
	if err != nil {
		return err
	}
	return refusal(d.machines.apply(ctx, id, without(resourceID(volume.ID))))
}

// without marks a disk, which then keeps its LUN until it is really gone. The
// detach is never forced.
func without(disk resourceID) edit[machine] {
	return func(m *machine) (bool, error) {
		entry := m.dataDisk(disk)
		if entry == nil || opt.Val(entry.ToBeDetached) && m.updating() {
			return false, nil
		}
		entry.ToBeDetached = new(true)
		return true, nil
	}
}

// newDiskEditor writes a machine's data disks, and nothing else of it.
func (c *cloud) newDiskEditor() *editor[machine] {
	return &editor[machine]{
		etag: func(m *machine) *string { return m.etag },
		get: func(ctx context.Context, id resourceID) (*machine, error) {
			m, err := c.findMachine(ctx, driver.Ref{ProviderID: id.providerID()})
			return &m, err
		},
		put: func(ctx context.Context, id resourceID, m *machine, condition http.Header) error {
			profile := &armcompute.StorageProfile{DataDisks: m.storage.DataDisks}
			if id.inScaleSet() {
				update := armcompute.VirtualMachineScaleSetVM{Properties: &armcompute.VirtualMachineScaleSetVMProperties{StorageProfile: profile}}
				return write(ctx, condition, func(ctx context.Context) (*runtime.Poller[armcompute.VirtualMachineScaleSetVMsClientUpdateResponse], error) {
					return c.setVMAPI.BeginUpdate(ctx, id.group(), id.part(namePart), id.name(), update, nil)
				})
			}
			update := armcompute.VirtualMachineUpdate{Properties: &armcompute.VirtualMachineProperties{StorageProfile: profile}}
			return write(ctx, condition, func(ctx context.Context) (*runtime.Poller[armcompute.VirtualMachinesClientUpdateResponse], error) {
				return c.vmAPI.BeginUpdate(ctx, id.group(), id.name(), update, nil)
			})
		},
	}
}
