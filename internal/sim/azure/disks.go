package azure

import (
	"cmp"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

const (
	// MostDataDisks is what each machine takes.
	MostDataDisks = 8
	// BrokenTag marks a disk that is accepted by a machine, and then fails to attach.
	BrokenTag = "broken"

	mostDiskSize = 65536
)

// KeySet is the ID of a disk encryption set.
var KeySet = resourceID(Group, "Microsoft.Compute/diskEncryptionSets/keys")

// filled allocates a map that an older dump lacks.
func filled[T any](byID *map[string]T) map[string]T {
	if *byID == nil {
		*byID = map[string]T{}
	}
	return *byID
}

func skuOf(disk *armcompute.Disk) armcompute.DiskStorageAccountTypes {
	return opt.Val(opt.Val(disk.SKU).Name)
}

func tunable(disk *armcompute.Disk) bool {
	return skuOf(disk) == armcompute.DiskStorageAccountTypesUltraSSDLRS || skuOf(disk) == armcompute.DiskStorageAccountTypesPremiumV2LRS
}

func zoneRedundant(disk *armcompute.Disk) bool { return strings.HasSuffix(string(skuOf(disk)), "_ZRS") }

// Disk returns the disk with an ID, or nil.
func (s *State) Disk(id string) *armcompute.Disk { return s.Disks[key(id)] }

// AddDisk makes a disk of the cluster's group at the machine's next LUN, and
// returns its ID.
func (s *State) AddDisk(name string, m drivertest.Machine) string {
	id, h := resourceID(Group, "Microsoft.Compute/disks/"+name), s.host(Key(m))
	must(s.putDisk(id, &armcompute.Disk{
		Location: new(Location), Zones: h.zones, SKU: &armcompute.DiskSKU{Name: new(armcompute.DiskStorageAccountTypesStandardLRS)},
		Properties: &armcompute.DiskProperties{DiskSizeGB: new(int32(1)), CreationData: &armcompute.CreationData{CreateOption: new(armcompute.DiskCreateOptionEmpty)}},
	}))
	must(s.setDataDisks(h, append(slices.Clone(h.dataDisks()), &armcompute.DataDisk{
		Lun: new(int32(len(h.dataDisks()))), CreateOption: new(armcompute.DiskCreateOptionTypesAttach), ManagedDisk: &armcompute.ManagedDiskParameters{ID: &id},
	})))
	return id
}

func checkDisk(disk *armcompute.Disk) *apiError {
	p := opt.Val(disk.Properties)
	switch size, keySet := opt.Val(p.DiskSizeGB), opt.Val(p.Encryption).DiskEncryptionSetID; {
	case !slices.Contains(armcompute.PossibleDiskStorageAccountTypesValues(), skuOf(disk)):
		return invalid("InvalidParameter", "The value of sku.name is invalid.")
	case opt.Val(opt.Val(p.CreationData).CreateOption) != armcompute.DiskCreateOptionEmpty || size < 1 || size > mostDiskSize:
		return invalid("InvalidParameter", "An empty disk needs a diskSizeGB from 1 to %d.", mostDiskSize)
	case len(disk.Zones) > 1 || len(disk.Zones) == 1 && (zoneRedundant(disk) || !slices.Contains([]string{"1", "2", "3"}, *disk.Zones[0])):
		return invalid("InvalidAvailabilityZone", "The zones are not valid for this disk.")
	case !tunable(disk) && (p.DiskIOPSReadWrite != nil || p.DiskMBpsReadWrite != nil):
		return invalid("InvalidParameter", "Performance can be set only for UltraSSD_LRS and PremiumV2_LRS.")
	case opt.Val(p.CreationData.PerformancePlus) && size < 513:
		return invalid("InvalidParameter", "Performance plus needs 513 GiB or more.")
	case keySet != nil && !same(keySet, &KeySet):
		return refuse(http.StatusNotFound, "NotFound", "The disk encryption set %s is not found.", *keySet)
	}
	return checkLocation(disk.Location)
}

func (s *State) putDisk(id string, disk *armcompute.Disk) *apiError {
	if err := checkDisk(disk); err != nil {
		return err
	}
	if old := s.Disk(id); old != nil {
		if skuOf(old) != skuOf(disk) || !slices.EqualFunc(old.Zones, disk.Zones, same) {
			return refuse(http.StatusConflict, "PropertyChangeNotAllowed", "The zone and type cannot be changed.")
		}
		return s.patchDisk(id, &armcompute.DiskUpdate{Properties: &armcompute.DiskUpdateProperties{DiskSizeGB: disk.Properties.DiskSizeGB}})
	}
	// Azure gives a disk's resource group back in capitals.
	disk.ID, disk.Name = new(resourceID(strings.ToUpper(strings.Split(id, "/")[4]), "Microsoft.Compute/disks/"+path.Base(id))), new(path.Base(id))
	disk.Properties.ProvisioningState = new("Succeeded")
	setHolders(disk, nil)
	filled(&s.Disks)[key(id)] = disk
	return nil
}

func (s *State) patchDisk(id string, update *armcompute.DiskUpdate) *apiError {
	disk, size := s.Disk(id), opt.Val(opt.Val(update.Properties).DiskSizeGB)
	switch {
	case disk == nil:
		return notFound(id)
	case size < *disk.Properties.DiskSizeGB || size > mostDiskSize:
		return invalid("BadRequest", "A disk can only grow, up to %d GiB.", mostDiskSize)
	}
	disk.Properties.DiskSizeGB = &size
	return nil
}

func (s *State) deleteDisk(id string) *apiError {
	if holder := s.Disk(id).ManagedBy; holder != nil {
		return refuse(http.StatusConflict, "OperationNotAllowed", "The disk is attached to VM %s.", *holder)
	}
	delete(s.Disks, key(id))
	return nil
}

func holders(disk *armcompute.Disk) []*string {
	if disk.ManagedBy != nil && len(disk.ManagedByExtended) == 0 {
		return []*string{disk.ManagedBy}
	}
	return disk.ManagedByExtended
}

func setHolders(disk *armcompute.Disk, ids []*string) {
	disk.ManagedBy, disk.Properties.DiskState = cmp.Or(ids...), new(armcompute.DiskStateUnattached)
	if len(ids) > 0 {
		disk.Properties.DiskState = new(armcompute.DiskStateAttached)
	}
	if opt.Val(disk.Properties.MaxShares) > 1 {
		disk.ManagedByExtended = ids
	}
}

// host is either kind of machine.
type host struct {
	id, name, computerName, set string
	// holderID is how a disk names it.
	holderID string
	zones    []*string
	nic      *string

	etag    **string
	storage **armcompute.StorageProfile
	views   *[]*armcompute.DiskInstanceView
}

// host returns nil if there is no such machine.
func (s *State) host(id string) *host {
	if vm := s.VMs[key(id)]; vm != nil {
		p, set := vm.Properties, ""
		if p.VirtualMachineScaleSet != nil {
			set = path.Base(*p.VirtualMachineScaleSet.ID)
		}
		return &host{*vm.ID, *vm.Name, *p.OSProfile.ComputerName, set, *vm.ID, vm.Zones, p.NetworkProfile.NetworkInterfaces[0].ID, &vm.Etag, &p.StorageProfile, &p.InstanceView.Disks}
	}
	if vm := s.SetVMs[key(id)]; vm != nil {
		p := vm.Properties
		return &host{*vm.ID, *vm.Name, *p.OSProfile.ComputerName, path.Base(parent(*vm.ID)), path.Dir(*vm.ID) + "/" + *vm.Name, vm.Zones,
			p.NetworkProfile.NetworkInterfaces[0].ID, &vm.Etag, &p.StorageProfile, &p.InstanceView.Disks}
	}
	return nil
}

func (h *host) dataDisks() []*armcompute.DataDisk { return opt.Val(*h.storage).DataDisks }

// DataDisks returns those of a machine.
func (s *State) DataDisks(m drivertest.Machine) []*armcompute.DataDisk {
	return s.host(Key(m)).dataDisks()
}

// DetachAll takes a machine's data disks away, as someone else could.
func (s *State) DetachAll(m drivertest.Machine) { must(s.setDataDisks(s.host(Key(m)), nil)) }

func (s *State) patchVM(id string, update *armcompute.VirtualMachineUpdate) *apiError {
	return s.putStorage(id, opt.Val(update.Properties).StorageProfile)
}

func (s *State) putStorage(id string, profile *armcompute.StorageProfile) *apiError {
	h := s.host(id)
	switch {
	case h == nil:
		return notFound(id)
	case profile == nil || profile.DataDisks == nil || profile.OSDisk != nil:
		return invalid("NotSimulated", "Only the data disks of a machine can be written.")
	}
	return s.setDataDisks(h, profile.DataDisks)
}

// setDataDisks replaces a machine's list, whole or not at all.
func (s *State) setDataDisks(h *host, entries []*armcompute.DataDisk) *apiError {
	entries = slicesx.Where(entries, func(entry *armcompute.DataDisk) bool { return !opt.Val(entry.ToBeDetached) })
	if len(entries) > MostDataDisks {
		err := refuse(http.StatusConflict, "OperationNotAllowed", "The maximum number of data disks for a VM of this size is %d.", MostDataDisks)
		err.Target = "dataDisks"
		return err
	}
	for i, entry := range entries {
		if err := s.checkDataDisk(h, entry, entries[:i]); err != nil {
			return err
		}
	}
	for _, old := range h.dataDisks() {
		disk := s.Disk(*old.ManagedDisk.ID)
		setHolders(disk, slicesx.Where(holders(disk), func(id *string) bool { return *id != h.holderID }))
	}
	var failure *apiError
	*h.views = nil
	for _, entry := range entries {
		disk, status := s.Disk(*entry.ManagedDisk.ID), "ProvisioningState/succeeded"
		if disk.Tags[BrokenTag] != nil {
			status, failure = "ProvisioningState/failed/AcquireDiskLeaseFailed", refuse(http.StatusOK, "AcquireDiskLeaseFailed", "The disk %s could not be attached.", *disk.Name)
		}
		setHolders(disk, append(holders(disk), &h.holderID))
		entry.Name, entry.ToBeDetached = disk.Name, new(false)
		*h.views = append(*h.views, &armcompute.DiskInstanceView{Name: disk.Name, Statuses: []*armcompute.InstanceViewStatus{{Code: &status}}})
	}
	*h.storage, *h.etag = &armcompute.StorageProfile{OSDisk: opt.Val(*h.storage).OSDisk, DataDisks: entries}, s.etag()
	return failure
}

func (s *State) checkDataDisk(h *host, entry *armcompute.DataDisk, earlier []*armcompute.DataDisk) *apiError {
	id := opt.Val(entry.ManagedDisk).ID
	disk := s.Disk(opt.Val(id))
	if disk == nil {
		return refuse(http.StatusNotFound, "NotFound", "The disk %s is not found.", opt.Val(id))
	}
	others := slicesx.Where(holders(disk), func(id *string) bool { return *id != h.holderID })
	shares, cached := max(opt.Val(disk.Properties.MaxShares), 1), cmp.Or(opt.Val(entry.Caching), armcompute.CachingTypesNone) != armcompute.CachingTypesNone
	switch {
	case entry.Lun == nil || *entry.Lun < 0 || *entry.Lun > 63 || opt.Val(entry.CreateOption) != armcompute.DiskCreateOptionTypesAttach:
		return invalid("InvalidParameter", "A data disk needs a LUN from 0 to 63, and the create option Attach.")
	case slices.ContainsFunc(earlier, func(other *armcompute.DataDisk) bool {
		return *other.Lun == *entry.Lun || same(other.ManagedDisk.ID, id)
	}):
		return invalid("InvalidParameter", "The disk, or a disk at LUN %d, already exists.", *entry.Lun)
	case len(others) >= int(shares):
		return refuse(http.StatusConflict, "OperationNotAllowed", "The disk is already attached to VM %s.", *others[0])
	case !zoneRedundant(disk) && !slices.EqualFunc(disk.Zones, h.zones, same):
		return invalid("BadRequest", "The disk cannot be attached to the VM because it is not in the same zone.")
	case cached && len(others) == len(holders(disk)) && (tunable(disk) || shares > 1 || *disk.Properties.DiskSizeGB >= 4096):
		return invalid("InvalidParameter", "Only the caching type None is supported for this disk.")
	}
	return nil
}
