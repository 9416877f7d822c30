package azure

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// refOf adds what Kubernetes knows, if it is there, about where a node is.
func (d disks) refOf(ctx context.Context, nodeName string) (driver.Ref, error) {
	ref, cluster := driver.Ref{Name: nodeName}, d.cloud.cluster.Load()
	if cluster == nil {
		return ref, nil
	}
	switch node, err := cluster.Client.CoreV1().Nodes().Get(ctx, nodeName, metav1.GetOptions{}); {
	case err == nil:
		ref.Node, ref.ProviderID = node, node.Spec.ProviderID
	case !apierrors.IsNotFound(err):
		return ref, fmt.Errorf("reading the Node %s: %w", nodeName, err)
	}
	return ref, nil
}

// readAttachment names the holder by its resource ID unless it is the machine
// that its name means in this cluster. A namesake's LUN would be another disk.
func (d disks) readAttachment(ctx context.Context, holder, disk resourceID) (driver.Attachment, error) {
	foreign := driver.Attachment{NodeID: string(holder), State: driver.Attached}
	m, err := d.cloud.findMachine(ctx, driver.Ref{ProviderID: holder.providerID()})
	switch {
	case errors.Is(err, driver.ErrUnmanaged) || errors.Is(err, driver.ErrForbidden) && holder.group() != d.cloud.cfg.ResourceGroup:
		return foreign, nil
	case errors.Is(err, driver.ErrNotFound):
		return driver.Attachment{NodeID: string(holder), State: driver.Detaching}, nil
	case err != nil:
		return driver.Attachment{}, err
	case m.bootsFrom(disk):
		return driver.Attachment{}, fmt.Errorf("%w: it is that machine's boot disk", driver.ErrUnmanaged)
	}
	ref, err := d.refOf(ctx, m.nodeName)
	if err != nil {
		return driver.Attachment{}, err
	}
	attachment := m.attachment(disk)
	if own, _ := parseProviderID(ref.ProviderID); d.cloud.groupOf(ref) != holder.group() || ref.ProviderID != "" && own.key() != holder {
		attachment.NodeID = foreign.NodeID
	} else {
		d.cloud.haunts.note(holder)
	}
	return attachment, nil
}

func (m machine) bootsFrom(disk resourceID) bool {
	return disk.is(opt.Val(opt.Val(m.storage.OSDisk).ManagedDisk).ID)
}

// dataDisk returns nil if the machine does not list the disk.
func (m machine) dataDisk(disk resourceID) *armcompute.DataDisk {
	entry, _ := slicesx.First(m.storage.DataDisks, func(entry *armcompute.DataDisk) bool { return disk.is(opt.Val(entry.ManagedDisk).ID) })
	return entry
}

// diskReports reports whether the instance view gives a disk a provisioning
// state, such as "failed".
func (m machine) diskReports(disk resourceID, state string) bool {
	view, _ := slicesx.First(m.diskViews, func(view *armcompute.DiskInstanceView) bool { return is(view.Name, disk.name()) })
	return slices.ContainsFunc(opt.Val(view).Statuses, func(status *armcompute.InstanceViewStatus) bool {
		return strings.HasPrefix(strings.ToLower(opt.Val(status.Code)), "provisioningstate/"+state)
	})
}

func (m machine) updating() bool { return strings.EqualFold(m.provisioning, "Updating") }

// attachment describes a disk that names m as its holder. Only while Azure is
// at work is one on its way, so that a failed change can be made again.
func (m machine) attachment(disk resourceID) driver.Attachment {
	entry := m.dataDisk(disk)
	if entry == nil || m.deleting() || m.updating() && opt.Val(entry.ToBeDetached) {
		return driver.Attachment{NodeID: m.nodeName, State: driver.Detaching}
	}
	attachment := driver.Attachment{NodeID: m.nodeName, State: driver.Attached, Device: fmt.Sprint(opt.Val(entry.Lun))}
	if m.updating() && len(m.diskViews) > 0 && !m.diskReports(disk, "succeeded") {
		attachment.State = driver.Attaching
	}
	return attachment
}

// ListVolumes lists the disks, and then each scale set or group in which Nodes
// hold some.
func (d disks) ListVolumes(ctx context.Context) ([]driver.Volume, error) {
	all, err := d.listDisks(ctx)
	if err != nil {
		return nil, err
	}
	machines, err := d.listHolders(ctx, all)
	if err != nil {
		return nil, err
	}
	var volumes []driver.Volume
	for _, disk := range all {
		volume, boots := d.translate(disk), false
		for _, holder := range holdersOf(disk) {
			attachment := driver.Attachment{NodeID: string(holder), State: driver.Attached}
			if m, listed := machines[holder]; listed {
				attachment, boots = m.attachment(idOf(disk.ID)), m.bootsFrom(idOf(disk.ID))
			}
			volume.Attachments = append(volume.Attachments, attachment)
		}
		if !boots {
			volumes = append(volumes, volume)
		}
	}
	return volumes, nil
}

func (d disks) listDisks(ctx context.Context) ([]*armcompute.Disk, error) {
	all, err := allPages(ctx, d.cloud.diskAPI.NewListPager(nil), func(page armcompute.DisksClientListResponse) []*armcompute.Disk { return page.Value })
	if !errors.Is(err, driver.ErrForbidden) {
		return all, err
	}
	return allPages(ctx, d.cloud.diskAPI.NewListByResourceGroupPager(d.cloud.cfg.ResourceGroup, nil),
		func(page armcompute.DisksClientListByResourceGroupResponse) []*armcompute.Disk { return page.Value })
}

func (d disks) listHolders(ctx context.Context, all []*armcompute.Disk) (map[resourceID]machine, error) {
	groups, listed, machines := d.cloud.haunts.groups(d.cloud.cfg.ResourceGroup), map[string]bool{}, map[resourceID]machine{}
	for _, holder := range slices.Concat(slicesx.Map(all, holdersOf)...) {
		collection := path.Dir(string(holder))
		if _, ours := groups[holder.group()]; !ours || listed[collection] {
			continue
		}
		listed[collection] = true
		found, err := d.listNeighbours(ctx, holder)
		if err != nil && !absent(err) {
			return nil, err
		}
		for _, m := range found {
			machines[m.id.key()] = m
		}
	}
	return machines, nil
}

// listNeighbours lists a machine's scale set, or else its group.
func (d disks) listNeighbours(ctx context.Context, id resourceID) ([]machine, error) {
	if !id.inScaleSet() {
		vms, err := d.cloud.listVMs(ctx, id.group())
		return slicesx.Map(vms, machineOfVM), err
	}
	return allPages(ctx, d.cloud.setVMAPI.NewListPager(id.group(), id.part(namePart), nil),
		func(page armcompute.VirtualMachineScaleSetVMsClientListResponse) []machine {
			return slicesx.Map(page.Value, machineOfSetVM)
		})
}
