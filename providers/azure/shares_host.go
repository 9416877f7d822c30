package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

var (
	// storageSuffixes are by the metadata service's name for a cloud, in lower case.
	storageSuffixes = map[string]string{
		"azurepubliccloud": "core.windows.net", "azurechinacloud": "core.chinacloudapi.cn", "azureusgovernmentcloud": "core.usgovcloudapi.net",
	}
	// A comma in a key would start another mount option.
	keyPattern = regexp.MustCompile(`^[A-Za-z0-9+/]+=*$`)
)

// shareHost mounts shares. It needs an account's key, and no other credential.
type shareHost struct {
	metadata metadataService
	cluster  atomic.Pointer[driver.Cluster]
}

func (*shareHost) Kind() driver.VolumeKind { return shareKind }

func (h *shareHost) Initialize(_ context.Context, cluster driver.Cluster) { h.cluster.Store(&cluster) }

func (*shareHost) LocalNode(_ context.Context, nodeName string) (driver.LocalNode, error) {
	return driver.LocalNode{ID: nodeName}, nil
}

// Locate lets attributes beat the handle, which in a hand-written
// PersistentVolume can be any text.
func (h *shareHost) Locate(ctx context.Context, ref driver.VolumeRef) (driver.Source, error) {
	attribute := func(name string) string { return valueOf(ref.Attributes, name) }
	id, _ := splitShareHandle(ref.ID)
	if err := refuseAttributes(ref, id); err != nil {
		return driver.Source{}, err
	}
	claim := driver.Claim{
		Name: attribute("csi.storage.k8s.io/pvc/name"), Namespace: attribute("csi.storage.k8s.io/pvc/namespace"), PersistentVolume: attribute("csi.storage.k8s.io/pv/name"),
	}
	id.account, id.name = strings.ToLower(cmp.Or(attribute("storageAccount"), id.account)), cmp.Or(fillIn(attribute("shareName"), claim), id.name)
	id.namespace = cmp.Or(attribute("secretNamespace"), id.namespace, claim.Namespace, "default")
	directory := strings.TrimSuffix(id.name+"/"+strings.Trim(fillIn(attribute("folderName"), claim), "/"), "/")

	share := &driver.Share{FSType: nfs, Options: withDefaults(ref.MountOptions, "vers=4,minorversion=1", "sec=sys", "noresvport", "actimeo=30")}
	if !strings.EqualFold(attribute("protocol"), nfs) {
		key, err := h.findKey(ctx, ref, id)
		if err != nil {
			return driver.Source{}, err
		}
		id.account = key.account
		share = &driver.Share{
			FSType: "cifs", SecretOptions: []string{"username=" + key.account, "password=" + key.key},
			Options: withDefaults(ref.MountOptions, "file_mode=0777", "dir_mode=0777", "actimeo=30", "mfsymlinks", "nosharesock"),
		}
	}
	if !accountName.MatchString(id.account) || !plainName.MatchString(id.name) || !fs.ValidPath(directory) || strings.ContainsAny(directory, `,\`) {
		return driver.Source{}, fmt.Errorf("%w: %q in the storage account %q is no share or folder", driver.ErrInvalid, directory, id.account)
	}
	server, err := h.serverOf(ctx, ref, id.account)
	if share.Source = "//" + server + "/" + directory; share.FSType == nfs {
		share.Source = server + ":/" + id.account + "/" + directory
	}
	return driver.Source{Share: share}, err
}

// refuseAttributes stops a volume that would be mounted less safely than it
// asks, or as something else.
func refuseAttributes(ref driver.VolumeRef, id shareID) error {
	var errs []error
	for _, name := range []string{
		"encryptInTransit", "mountWithManagedIdentity", "mountWithWorkloadIdentityToken", "mountWithOAuthToken", "clientID", "csi.storage.k8s.io/ephemeral",
	} {
		if value := valueOf(ref.Attributes, name); value != "" && !strings.EqualFold(value, "false") {
			errs = append(errs, fmt.Errorf("%w: the attribute %s is not supported", driver.ErrInvalid, name))
		}
	}
	if strings.HasSuffix(cmp.Or(valueOf(ref.Attributes, "diskName"), id.disk), ".vhd") {
		errs = append(errs, fmt.Errorf("%w: a disk image inside a share, as diskName gives, is not supported", driver.ErrInvalid))
	}
	return errors.Join(errs...)
}

func (h *shareHost) findKey(ctx context.Context, ref driver.VolumeRef, id shareID) (key accountKey, err error) {
	if key = keyIn(ref.Secrets); key.key == "" {
		cluster := h.cluster.Load()
		if cluster == nil {
			return key, fmt.Errorf("%w: it has no node-stage secret, and there is no Kubernetes client to read its Secret with", driver.ErrInvalid)
		}
		if key, err = readKey(ctx, cluster.Client, id.namespace, cmp.Or(valueOf(ref.Attributes, "secretName"), secretNameFor(id.account))); err != nil {
			return key, err
		}
	}
	if key.account = cmp.Or(key.account, id.account); !keyPattern.MatchString(key.key) {
		return key, fmt.Errorf("%w: the %s of its Secret is not an account's key", driver.ErrInvalid, keyField)
	}
	return key, nil
}

// serverOf never guesses the cloud: in another, the account is a stranger's.
func (h *shareHost) serverOf(ctx context.Context, ref driver.VolumeRef, account string) (string, error) {
	server, suffix := valueOf(ref.Attributes, "server"), valueOf(ref.Attributes, "storageEndpointSuffix")
	if server == "" && suffix == "" {
		compute, err := h.metadata.compute(ctx)
		if err != nil {
			return "", err
		}
		if suffix = storageSuffixes[strings.ToLower(compute.AzEnvironment)]; suffix == "" {
			return "", fmt.Errorf("%w: in the cloud %q it needs the attribute server or storageEndpointSuffix", driver.ErrInvalid, compute.AzEnvironment)
		}
	}
	if server = strings.ToLower(cmp.Or(server, account+".file."+suffix)); !isDNSName(server) {
		return "", fmt.Errorf("%w: the server %q is no host name", driver.ErrInvalid, server)
	}
	return server, nil
}

// withDefaults adds the mount options on which the given ones say nothing.
func withDefaults(given []string, defaults ...string) []string {
	topic := func(option string) string {
		name, _, _ := strings.Cut(strings.TrimSpace(option), "=")
		synonyms := map[string]string{"nfsvers": "vers", "acregmax": "actimeo", "acdirmax": "actimeo"}
		return strings.TrimPrefix(cmp.Or(synonyms[name], name), "no")
	}
	options, each := slices.Clone(given), strings.Split(strings.Join(given, ","), ",")
	for _, option := range defaults {
		if !slices.ContainsFunc(each, func(other string) bool { return topic(other) == topic(option) }) {
			options = append(options, option)
		}
	}
	return options
}
