package gce

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"

	"google.golang.org/api/compute/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cloudkeel/cloudkeel/providers/annotation"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	regionalReplication = "regional-pd"
	// alwaysRegionalType needs no replication-type.
	alwaysRegionalType = "hyperdisk-balanced-high-availability"
)

var (
	diskParameters = annotation.NewParameters()

	diskType        = annotation.Declare(diskParameters, "type", "name", "Any disk type, such as `pd-balanced` or `hyperdisk-balanced`.", parseDiskType).Default("pd-standard")
	diskReplication = diskParameters.Enum("replication-type", "The second keeps the disk in two zones. `"+alwaysRegionalType+"` always is.", "none", regionalReplication).Default("none")
	diskKey         = diskParameters.String("disk-encryption-kms-key", "The Cloud KMS key to encrypt with.")
	diskLabels      = diskParameters.Pairs("labels", "The disk's labels.")
	diskIOPS        = annotation.Declare(diskParameters, "provisioned-iops-on-create", "quantity", "I/O operations a second, for the types that take it.", inUnitsOf(1))
	diskThroughput  = annotation.Declare(diskParameters, "provisioned-throughput-on-create", "quantity", "Bytes a second, such as `250Mi`, for the types that take it.", inUnitsOf(driver.MiB))
)

func init() {
	diskParameters.Refuse("availability-class", "A disk is never taken from a VM that still holds it.")
	diskParameters.Refuse("access-mode", "Disks are made for one writer.")
	diskParameters.Refuse("enable-multi-zone-provisioning", "Use a regional disk, or a volume in each zone.")
	diskParameters.Refuse("resource-tags", "Use `labels`, or bind the tags to the project.")
	diskParameters.Refuse("storage-pools", "Make the disk yourself, and name it in a PersistentVolume.")
	diskParameters.Refuse("enable-confidential-storage", "Make the disk yourself, and name it in a PersistentVolume.")
	diskParameters.Refuse("data-cache-mode", "Nodes keep no cache on local SSDs.")
	diskParameters.Refuse("data-cache-size", "Nodes keep no cache on local SSDs.")
}

func parseDiskType(text string) (string, error) {
	if text = strings.ToLower(text); !namePattern.MatchString(text) {
		return "", errors.New("want the name of a disk type")
	}
	return text, nil
}

// inUnitsOf returns a parser of quantities that rounds up.
func inUnitsOf(unit int64) func(string) (int64, error) {
	return func(text string) (int64, error) {
		quantity, err := resource.ParseQuantity(text)
		if err != nil || quantity.Sign() <= 0 || quantity.CmpInt64(math.MaxInt32*unit) > 0 {
			return 0, errors.New("want a positive quantity, such as 3000 or 250Mi")
		}
		return (quantity.Value() + unit - 1) / unit, nil
	}
}

// diskSpec is the disk that a request asks for, wherever it goes.
type diskSpec struct {
	// Disk has the type's name in place of its link.
	compute.Disk
	regional bool
}

func parseDisk(req driver.VolumeRequest) (diskSpec, error) {
	r := diskParameters.Read(req.Parameters)
	spec := diskSpec{Disk: compute.Disk{
		Name: diskName(req.Name), SizeGb: req.Size / driver.GiB, Type: diskType.Get(r), Labels: diskLabels.Get(r),
		ProvisionedIops: diskIOPS.Get(r), ProvisionedThroughput: diskThroughput.Get(r), Description: diskDescription(req.Claim),
	}}
	spec.regional = diskReplication.Get(r) == regionalReplication || spec.Type == alwaysRegionalType
	if key, set := diskKey.Lookup(r); set {
		spec.DiskEncryptionKey = &compute.CustomerEncryptionKey{KmsKeyName: key}
	}
	for _, zone := range req.Zones {
		if !zonePattern.MatchString(zone) {
			return spec, fmt.Errorf("%w: %q is not the name of a zone", driver.ErrInvalid, zone)
		}
	}
	return spec, r.Err()
}

// diskName is the request's, unless no disk can have that.
func diskName(requested string) string {
	if namePattern.MatchString(requested) {
		return requested
	}
	return fmt.Sprintf("csi-%.20x", sha256.Sum256([]byte(requested)))
}

func diskDescription(claim driver.Claim) string {
	text, _ := json.Marshal(struct { // strings always encode
		Volume    string `json:"kubernetes.io/created-for/pv/name,omitempty"`
		Name      string `json:"kubernetes.io/created-for/pvc/name,omitempty"`
		Namespace string `json:"kubernetes.io/created-for/pvc/namespace,omitempty"`
		Creator   string `json:"storage.gke.io/created-by"`
	}{claim.PersistentVolume, claim.Name, claim.Namespace, diskKind.Name})
	return string(text)
}

func (s diskSpec) conflictWith(disk *compute.Disk) string {
	switch {
	case s.regional && disk.Zone != "":
		return "is zonal"
	case !s.regional && disk.Zone == "":
		return "is regional"
	case lastPart(disk.Type) != s.Type:
		return "is of type " + lastPart(disk.Type)
	case s.DiskEncryptionKey != nil && keyOf(disk) != keyOf(&s.Disk):
		return fmt.Sprintf("has the key %q", keyOf(disk))
	case s.ProvisionedIops != 0 && s.ProvisionedIops != disk.ProvisionedIops:
		return fmt.Sprintf("has %d IOPS", disk.ProvisionedIops)
	case s.ProvisionedThroughput != 0 && s.ProvisionedThroughput != disk.ProvisionedThroughput:
		return fmt.Sprintf("has a throughput of %d MiB", disk.ProvisionedThroughput)
	}
	return ""
}

// keyOf leaves out the version, which the cloud adds.
func keyOf(disk *compute.Disk) string {
	if disk.DiskEncryptionKey == nil {
		return ""
	}
	key, _, _ := strings.Cut(disk.DiskEncryptionKey.KmsKeyName, "/cryptoKeyVersions/")
	return key
}
