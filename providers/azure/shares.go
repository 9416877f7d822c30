package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/storage/armstorage"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const noKeyLogin = "shares are managed through Resource Manager; name storageAccount and resourceGroup in the class, and keep the secret for the node stage only"

var (
	shareKind = driver.VolumeKind{
		Name: "file.csi.azure.com", DefaultSize: 100 * driver.GiB, SizeUnit: driver.GiB, SharedWrites: true,
		RefusedSecrets: map[string]string{keyField: noKeyLogin, "accountkey": noKeyLogin},
	}

	accountName = regexp.MustCompile(`^[a-z0-9]{3,24}$`)
	guid        = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

// shares is the driver of Azure File shares.
type shares struct{ cloud *cloud }

var (
	_ driver.Expander    = shares{}
	_ driver.Initializer = shares{}
)

// shareID is what a handle says:
// group#account#share[#disk[#claim[#secret's namespace[#subscription]]]].
type shareID struct{ group, account, name, disk, namespace, subscription string }

func splitShareHandle(handle string) (id shareID, ok bool) {
	given := strings.Split(strings.ToLower(handle), "#")
	if len(given) < 3 {
		return shareID{}, false
	}
	var parts [7]string
	copy(parts[:], given)
	id = shareID{group: parts[0], account: parts[1], name: parts[2], disk: parts[3], namespace: parts[5], subscription: parts[6]}
	if id.group == "" { // a volume from before CSI
		id.namespace, id.subscription = parts[4], ""
	}
	return id, true
}

// handle leaves the Secret's namespace to the volume's attributes.
func (id shareID) handle() string { return id.group + "#" + id.account + "#" + id.name + "###" }

func (shares) Kind() driver.VolumeKind { return shareKind }

func (s shares) Initialize(_ context.Context, cluster driver.Cluster) {
	s.cloud.cluster.CompareAndSwap(nil, &cluster)
}

func (s shares) ParseVolumeID(handle string) (string, error) {
	id, ok := splitShareHandle(handle)
	id.group = cmp.Or(id.group, s.cloud.cfg.ResourceGroup)
	switch {
	case !ok:
		return "", errors.New("want <resource group>#<account>#<share>")
	case !onePathStep.MatchString(id.group) || !accountName.MatchString(id.account) || !plainName.MatchString(id.name):
		return "", fmt.Errorf("%w: it names no resource group, account and share that could exist", driver.ErrUnmanaged)
	case strings.HasSuffix(id.disk, ".vhd"):
		return "", fmt.Errorf("%w: it is a disk image inside a share", driver.ErrUnmanaged)
	case guid.MatchString(id.subscription) && !strings.EqualFold(id.subscription, s.cloud.cfg.SubscriptionID):
		return "", fmt.Errorf("%w: it is outside subscriptionId", driver.ErrUnmanaged)
	}
	return id.handle(), nil
}

func (s shares) read(ctx context.Context, id shareID) (*armstorage.FileShareProperties, error) {
	reply, err := s.cloud.shareAPI.Get(ctx, id.group, id.account, id.name, nil)
	return reply.FileShareProperties, volumeError(explain(err))
}

func (s shares) Volume(ctx context.Context, handle string) (driver.Volume, error) {
	id, _ := splitShareHandle(handle)
	share, err := s.read(ctx, id)
	if err != nil {
		return driver.Volume{}, err
	}
	return translateShare(id, share), nil
}

func translateShare(id shareID, share *armstorage.FileShareProperties) driver.Volume {
	return driver.Volume{ID: id.handle(), Size: int64(opt.Val(opt.Val(share).ShareQuota)) * driver.GiB, State: driver.VolumeReady, Shareable: true}
}

// ListVolumes keeps to the config's resource group, as each account costs a call.
func (s shares) ListVolumes(ctx context.Context) (volumes []driver.Volume, _ error) {
	group := s.cloud.cfg.ResourceGroup
	accounts, err := s.listAccounts(ctx, group)
	if err != nil {
		return nil, err
	}
	for _, account := range accounts {
		if opt.Val(opt.Val(account.Properties).PrimaryEndpoints).File == nil {
			continue
		}
		found, err := allPages(ctx, s.cloud.shareAPI.NewListPager(group, opt.Val(account.Name), nil),
			func(page armstorage.FileSharesClientListResponse) []*armstorage.FileShareItem { return page.Value })
		if err != nil {
			return nil, err
		}
		for _, share := range found {
			volumes = append(volumes, translateShare(shareID{group: group, account: opt.Val(account.Name), name: opt.Val(share.Name)}, share.Properties))
		}
	}
	return volumes, nil
}

func (s shares) DeleteVolume(ctx context.Context, volume driver.Volume) error {
	id, _ := splitShareHandle(volume.ID)
	_, err := s.cloud.shareAPI.Delete(ctx, id.group, id.account, id.name, nil)
	return volumeError(explain(err))
}

func (s shares) ExpandVolume(ctx context.Context, volume driver.Volume, size int64) error {
	id, _ := splitShareHandle(volume.ID)
	update := armstorage.FileShare{FileShareProperties: &armstorage.FileShareProperties{ShareQuota: new(planning.Gibibytes(size))}}
	_, err := s.cloud.shareAPI.Update(ctx, id.group, id.account, id.name, update, nil)
	return volumeError(explain(err))
}
