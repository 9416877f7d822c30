package azure

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/providers/annotation"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	ultraSKU, premiumV2SKU = "UltraSSD_LRS", "PremiumV2_LRS"
	acceleratorTag         = "writeacceleratorenabled"

	longestDiskName = 80
	// These are in GiB.
	leastPerformancePlus = 513
	leastUncached        = 4096
)

var (
	diskParameters = annotation.NewParameters()

	diskCommon = declareCommon(diskParameters, "disk", "StandardSSD_LRS",
		"Standard_LRS", "StandardSSD_LRS", "StandardSSD_ZRS", "Premium_LRS", "Premium_ZRS", premiumV2SKU, ultraSKU)
	diskManaged = diskParameters.Enum("kind", "Blob disks, `shared` and `dedicated`, are retired.", "managed")
	diskCaching = diskParameters.Enum("cachingMode", "The host's cache. Ultra, Premium v2 and shared disks, and those of 4 TiB or more, have none.",
		"None", "ReadOnly", "ReadWrite").Default("ReadOnly")
	diskIOPS        = diskParameters.Int("DiskIOPSReadWrite", "For Ultra and Premium v2. An Ultra disk gets one for each GiB, and at least 500.", 1, math.MaxInt32)
	diskThroughput  = diskParameters.Int("DiskMBpsReadWrite", "For the same. An Ultra disk gets one for each 256 GiB, and at least 100.", 1, math.MaxInt32)
	diskSectorSize  = diskParameters.Int("LogicalSectorSize", "For the same: 512 or 4096.", 512, 4096)
	diskKeySet      = diskParameters.String("diskEncryptionSetID", "The resource ID of a disk encryption set.")
	diskEncryption  = diskParameters.Enum("diskEncryptionType", "With an encryption set.", "EncryptionAtRestWithCustomerKey", "EncryptionAtRestWithPlatformAndCustomerKeys")
	diskExport      = diskParameters.Enum("networkAccessPolicy", "Who can export the disk.", "DenyAll", "AllowPrivate", "AllowAll").Default("DenyAll")
	diskPublic      = diskParameters.Enum("publicNetworkAccess", "Whether that works from the internet.", "Disabled", "Enabled").Default("Disabled")
	diskAccess      = diskParameters.String("diskAccessID", "The disk access resource that `AllowPrivate` needs.")
	diskBursting    = diskParameters.Bool("enableBursting", "Turns on-demand bursting on.")
	diskPlus        = diskParameters.Bool("enablePerformancePlus", "Turns performance plus on, and raises the size to 513 GiB.")
	diskAccelerator = diskParameters.Bool("writeAcceleratorEnabled", "Attaches the disk with Write Accelerator.")
	diskMostShares  = diskParameters.Int("maxShares", "How many nodes can hold a raw disk at once.", 1, 15).Default(1)
	diskProfile     = diskParameters.Enum("perfProfile", "Devices are not tuned.", "none")
	diskIdle        = []annotation.Key[string]{
		diskParameters.String("zoned", "Ignored, as upstream does."),
		diskParameters.String("enableAsyncAttach", "Ignored, as upstream does."),
		diskParameters.String("attachDiskInitialDelay", "Ignored: attaches are batched without a timer."),
		diskManaged, diskProfile,
	}
)

func init() {
	diskParameters.Refuse("diskName", "Two claims could get one disk.")
}

func zoneRedundant(sku string) bool { return strings.HasSuffix(strings.ToUpper(sku), "_ZRS") }

// tunable disks have their performance set apart from their size.
func tunable(sku string) bool { return containsFold([]string{ultraSKU, premiumV2SKU}, sku) }

// diskSpec is the disk that a request asks for.
type diskSpec struct {
	id   resourceID
	disk armcompute.Disk
	// zones are those allowed, best first.
	zones      []string
	attributes map[string]string
}

func parseDisk(req driver.VolumeRequest, cfg Config) (diskSpec, error) {
	r := diskParameters.Read(req.Parameters)
	for _, key := range diskIdle {
		key.Get(r)
	}
	place := diskCommon.read(r, cfg, req.Claim)
	spec := diskSpec{
		id: cfg.diskHandle(place.group, volumeName(req.Name, longestDiskName)),
		disk: armcompute.Disk{
			Location: &place.region, SKU: &armcompute.DiskSKU{Name: new(armcompute.DiskStorageAccountTypes(place.sku))},
			Tags: diskTags(r, place.tags, req.Claim), Properties: diskProperties(r, place.sku, planning.Gibibytes(req.Size)),
		},
	}
	caching, chosen := diskCaching.Lookup(r)
	if tunable(place.sku) || diskMostShares.Get(r) > 1 {
		if chosen && caching != "None" {
			diskCaching.Reject(r, "this kind of disk has no cache")
		}
		caching = "None"
	}
	spec.attributes = map[string]string{"cachingmode": caching}
	if mostShares := diskMostShares.Get(r); mostShares > 1 {
		spec.attributes["maxshares"] = fmt.Sprint(mostShares) // upstream reads it at each attach
	} else if req.Shareable {
		diskMostShares.Reject(r, "a disk for several nodes needs 2 or more")
	}
	var misplaced error
	if spec.zones = zonesIn(place.region, req.Zones); len(spec.zones) == 0 && len(req.Zones) > 0 {
		misplaced = fmt.Errorf("%w: none of the zones %q is in %s", driver.ErrInvalid, req.Zones, place.region)
	}
	return spec, errors.Join(r.Err(), misplaced)
}

// zonesIn keeps those of a region. A bare number is a fault domain, which the
// Node of a machine in no zone has in its place.
func zonesIn(region string, zones []string) (usable []string) {
	for _, zone := range zones {
		if _, err := strconv.Atoi(zone); err == nil || zone == noZone {
			usable = append(usable, noZone)
		} else if strings.HasPrefix(zone, region+"-") {
			usable = append(usable, zone)
		}
	}
	return usable
}

// in returns the disk to create in a zone.
func (s diskSpec) in(zone string) armcompute.Disk {
	if zone != noZone && !zoneRedundant(skuOf(&s.disk)) {
		s.disk.Zones = []*string{new(strings.TrimPrefix(zone, *s.disk.Location+"-"))}
	}
	return s.disk
}

func diskProperties(r *annotation.Reader, sku string, size int32) *armcompute.DiskProperties {
	if diskPlus.Get(r) {
		size = max(size, leastPerformancePlus)
	}
	p := &armcompute.DiskProperties{
		CreationData: &armcompute.CreationData{CreateOption: new(armcompute.DiskCreateOptionEmpty), PerformancePlus: opt.NonZero(diskPlus.Get(r))},
		DiskSizeGB:   &size, BurstingEnabled: opt.NonZero(diskBursting.Get(r)), DiskAccessID: opt.NonZero(diskAccess.Get(r)),
		NetworkAccessPolicy: new(armcompute.NetworkAccessPolicy(diskExport.Get(r))),
		PublicNetworkAccess: new(armcompute.PublicNetworkAccess(diskPublic.Get(r))),
	}
	if (p.DiskAccessID != nil) != (*p.NetworkAccessPolicy == armcompute.NetworkAccessPolicyAllowPrivate) {
		diskAccess.Reject(r, "it goes with networkAccessPolicy=AllowPrivate, and only with that")
	}
	if mostShares := diskMostShares.Get(r); mostShares > 1 {
		p.MaxShares = &mostShares
	}
	if keySet := diskKeySet.Get(r); keySet != "" {
		kind := armcompute.EncryptionType(diskEncryption.Or(r, string(armcompute.EncryptionTypeEncryptionAtRestWithCustomerKey)))
		p.Encryption = &armcompute.Encryption{DiskEncryptionSetID: &keySet, Type: &kind}
	}
	if tunable(sku) {
		var iops, throughput int32
		if sku == ultraSKU {
			iops, throughput = min(max(size, 500), 160000), max(size/256, 100)
		}
		p.DiskIOPSReadWrite, p.DiskMBpsReadWrite = opt.NonZero(int64(diskIOPS.Or(r, iops))), opt.NonZero(int64(diskThroughput.Or(r, throughput)))
		p.CreationData.LogicalSectorSize = opt.NonZero(diskSectorSize.Get(r))
	}
	return p
}

func diskTags(r *annotation.Reader, all tags, claim driver.Claim) tags {
	all.set(createdByTag, "kubernetes-azure-dd")
	for what, value := range map[string]string{"pvc-name": claim.Name, "pvc-namespace": claim.Namespace, "pv-name": claim.PersistentVolume} {
		if value != "" {
			all.set("kubernetes.io-created-for-"+what, value)
		}
	}
	if diskAccelerator.Get(r) {
		all.set(acceleratorTag, "true")
	}
	return all
}

func (s diskSpec) conflictWith(disk *armcompute.Disk) string {
	keySet := func(d *armcompute.Disk) *string { return opt.Val(opt.Val(d.Properties).Encryption).DiskEncryptionSetID }
	switch {
	case !strings.EqualFold(skuOf(disk), skuOf(&s.disk)):
		return "is of type " + skuOf(disk)
	case regionOf(opt.Val(disk.Location)) != *s.disk.Location:
		return "is in " + opt.Val(disk.Location)
	case keySet(&s.disk) != nil && !is(keySet(disk), *keySet(&s.disk)):
		return "has the encryption set " + cmp.Or(opt.Val(keySet(disk)), "of the platform")
	}
	return ""
}

// cachingOf returns the mode that a volume asks for, where Azure allows one.
func cachingOf(disk *armcompute.Disk, attributes map[string]string) (armcompute.CachingTypes, error) {
	r := diskParameters.Read(map[string]string{diskCaching.Name(): valueOf(attributes, diskCaching.Name())})
	caching := armcompute.CachingTypes(diskCaching.Get(r))
	if p := opt.Val(disk.Properties); tunable(skuOf(disk)) || opt.Val(p.MaxShares) > 1 || opt.Val(p.DiskSizeGB) >= leastUncached {
		caching = armcompute.CachingTypesNone
	}
	return caching, r.Err()
}
