package azure

import (
	"cmp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/storage/armstorage"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/providers/annotation"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	smb, nfs         = "smb", "nfs"
	longestShareName = 63
)

var (
	shareParameters = annotation.NewParameters()

	shareCommon = declareCommon(shareParameters, "storage account", "Standard_LRS",
		"Standard_LRS", "Standard_ZRS", "Standard_GRS", "Standard_RAGRS", "Standard_GZRS", "Standard_RAGZRS", "Premium_LRS", "Premium_ZRS")
	shareAccount   = shareParameters.String("storageAccount", "An existing account to use, whatever its type and region.")
	shareLarge     = shareParameters.Bool("enableLargeFileShares", "Takes an account that allows shares over 5 TiB.")
	sharePrefix    = shareParameters.String("shareNamePrefix", "Goes before the share's name: up to 20 lower-case letters, digits and hyphens.")
	shareProtocol  = shareParameters.Enum("protocol", "`nfs` needs `storageAccount`: a Premium one that admits the nodes' subnet.", smb, nfs).Default(smb)
	shareTier      = shareParameters.Enum("accessTier", "The share's tier.", "TransactionOptimized", "Hot", "Cool", "Premium")
	shareServer    = shareParameters.String("server", "The host to mount from, in place of the account's own.")
	shareSuffix    = shareParameters.String("storageEndpointSuffix", "What follows `<account>.file.`, in a custom cloud.")
	shareStoresKey = shareParameters.Bool("storeAccountKey", "Puts the account's key in a Secret. Without it, give the class a node-stage secret.").Default(true)
	shareSecret    = shareParameters.String("secretName", "That Secret's name, in place of `azure-storage-account-<account>-secret`.")
	shareNamespace = shareParameters.String("secretNamespace", "Its namespace, in place of the claim's. Whoever can read it can reach every share of the account.")
)

func init() {
	shareParameters.Refuse("shareName", "Several claims would get one share, and lose it with the first that is deleted. Write a PersistentVolume for it.")
}

// shareSpec is the share that a request asks for.
type shareSpec struct {
	placement
	name, protocol, tier string
	// account is empty if any that fits will do.
	account string
	large   bool

	storesKey                   bool
	secretName, secretNamespace string
	attributes                  map[string]string
}

func parseShare(req driver.VolumeRequest, cfg Config) (shareSpec, error) {
	r := shareParameters.Read(req.Parameters)
	spec := shareSpec{
		placement: shareCommon.read(r, cfg, req.Claim), name: req.Name, protocol: shareProtocol.Get(r), tier: shareTier.Get(r),
		account: strings.ToLower(shareAccount.Get(r)), large: shareLarge.Get(r), secretName: shareSecret.Get(r),
		secretNamespace: cmp.Or(shareNamespace.Get(r), req.Claim.Namespace, "default"),
	}
	spec.storesKey = shareStoresKey.Get(r) && spec.protocol == smb
	if prefix, set := sharePrefix.Lookup(r); set {
		if spec.name = prefix + "-" + req.Name; !plainName.MatchString(prefix) || len(prefix) > 20 {
			sharePrefix.Reject(r, "want up to 20 lower-case letters, digits and single hyphens")
		}
	}
	spec.name = volumeName(spec.name, longestShareName)
	switch {
	case spec.account != "" && !accountName.MatchString(spec.account):
		shareAccount.Reject(r, "want 3 to 24 letters and digits")
	case spec.account == "" && spec.protocol == nfs:
		shareProtocol.Reject(r, "it needs storageAccount, since the network rules of an account are not managed here")
	}
	spec.attributes = map[string]string{"protocol": spec.protocol, "secretnamespace": spec.secretNamespace}
	for _, key := range []annotation.Key[string]{shareServer, shareSuffix, shareSecret, shareNamespace} {
		if value, set := key.Lookup(r); set {
			if spec.attributes[strings.ToLower(key.Name())] = value; !isDNSName(value) {
				key.Reject(r, "want lower-case letters, digits, hyphens and dots")
			}
		}
	}
	return spec, r.Err()
}

func isDNSName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }

// leastShareSize is in bytes.
func leastShareSize(sku string) int64 {
	switch {
	case strings.Contains(sku, "V2_"):
		return 32 * driver.GiB
	case strings.HasPrefix(sku, "Premium"):
		return 100 * driver.GiB
	}
	return driver.GiB
}

func (s shareSpec) share(size int64) armstorage.FileShare {
	return armstorage.FileShare{FileShareProperties: &armstorage.FileShareProperties{
		ShareQuota: new(planning.Gibibytes(size)), AccessTier: opt.NonZero(armstorage.ShareAccessTier(s.tier)),
		EnabledProtocols: new(armstorage.EnabledProtocols(strings.ToUpper(s.protocol))), Metadata: map[string]*string{"createdBy": new(shareKind.Name)},
	}}
}

func (s shareSpec) conflictWith(account *armstorage.Account, share *armstorage.FileShareProperties) string {
	switch protocol := cmp.Or(string(opt.Val(opt.Val(share).EnabledProtocols)), smb); {
	case !strings.EqualFold(protocol, s.protocol):
		return "has the protocol " + protocol
	case s.account == "" && !strings.EqualFold(accountSKU(account), s.sku):
		return "is in an account of type " + accountSKU(account)
	}
	return ""
}
