package vsphere

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/cloudkeel/cloudkeel/providers/annotation"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	policyIDAttribute   = "storagePolicyID"
	policyNameAttribute = "storagePolicyName"
	// migrated ends the parameters that Kubernetes translates from an in-tree class.
	migrated = "-migrationparam"
	thin     = "thin"
)

var (
	diskParameters = annotation.NewParameters()
	diskFormats    = []string{thin, "zeroedthick", "eagerzeroedthick"}

	policyName    = diskParameters.String(policyNameAttribute, "The storage policy, by its exact name.")
	policyID      = diskParameters.String(policyIDAttribute, "The same, by ID.")
	datastoreName = diskParameters.String("datastore", "The only datastore to consider.")
	datastoreURL  = diskParameters.String("datastoreURL", "The same, by its `ds://` URL.")
	diskFormat    = diskParameters.Enum("diskformat", "Thick disks take their room at once.", diskFormats...).Default(thin)

	migration         = diskParameters.Bool("csimigration", "Kubernetes sets it for an in-tree class. It has no effect.")
	migratedDatastore = diskParameters.String("datastore"+migrated, "`datastore`, from an in-tree class.")
	migratedFormat    = diskParameters.Enum("diskformat"+migrated, "`diskformat`, from an in-tree class.", diskFormats...)

	provisioningTypes = map[string]types.BaseConfigInfoDiskFileBackingInfoProvisioningType{
		thin:               types.BaseConfigInfoDiskFileBackingInfoProvisioningTypeThin,
		"zeroedthick":      types.BaseConfigInfoDiskFileBackingInfoProvisioningTypeLazyZeroedThick,
		"eagerzeroedthick": types.BaseConfigInfoDiskFileBackingInfoProvisioningTypeEagerZeroedThick,
	}
	plainName = regexp.MustCompile(`^[\w.-]{1,80}$`)
)

// inlineCapabilities are the in-tree plugin's vSAN settings.
var inlineCapabilities = []string{"hostFailuresToTolerate", "forceProvisioning", "cacheReservation", "diskStripes", "objectSpaceReservation", "iopsLimit"}

func init() {
	for _, name := range inlineCapabilities {
		diskParameters.Refuse(name, "Put it in a storage policy.")
	}
}

// diskSpec is the disk that a request asks for.
type diskSpec struct {
	name, format string
	size         int64
	policy       policy
	// The datastore must have each that is set.
	datastoreName, datastoreURL string
}

func parseDisk(req driver.VolumeRequest) (diskSpec, error) {
	r := diskParameters.Read(req.Parameters)
	migration.Get(r)
	spec := diskSpec{
		name: req.Name, size: req.Size, format: cmp.Or(migratedFormat.Get(r), diskFormat.Get(r)), policy: policy{policyID.Get(r), policyName.Get(r)},
		datastoreName: cmp.Or(migratedDatastore.Get(r), datastoreName.Get(r)), datastoreURL: datastoreURL.Get(r),
	}
	if spec.policy.id != "" && spec.policy.name != "" {
		policyID.Reject(r, policyName.Name()+" is set too")
	}
	if !plainName.MatchString(spec.name) {
		spec.name = fmt.Sprintf("csi-%x", sha256.Sum256([]byte(spec.name)))
	}
	return spec, r.Err()
}

func (s diskSpec) namedDatastore() string { return cmp.Or(s.datastoreName, s.datastoreURL) }

func (s diskSpec) allows(store datastore) bool {
	url := strings.TrimSuffix(store.Summary.Url, "/")
	return (s.datastoreName == "" || s.datastoreName == store.Summary.Name) && (s.datastoreURL == "" || strings.TrimSuffix(s.datastoreURL, "/") == url)
}

// attributesOf has upstream's type, and both names of the policy.
func attributesOf(p policy) map[string]string {
	attributes := map[string]string{"type": "vSphere CNS Block Volume"}
	if p.id != "" {
		attributes[policyIDAttribute], attributes[policyNameAttribute] = p.id, p.name
	}
	return attributes
}
