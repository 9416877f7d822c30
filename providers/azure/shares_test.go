package azure

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/storage/armstorage"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	azuresim "github.com/cloudkeel/cloudkeel/internal/sim/azure"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

func (r *rig) shares() *volumes.Manager {
	r.Helper()
	manager, err := r.Provider.Volumes(shareKind.Name)
	r.Must(err)
	return manager
}

func (r *rig) createShare(name string, gibibytes int64, parameters class) (volumes.Created, shareID) {
	r.Helper()
	created, err := r.shares().Create(r.Context(), volumes.Request{Name: name, Size: volumes.Range{Least: gibibytes * driver.GiB}, Parameters: parameters})
	r.Must(err)
	id, _ := splitShareHandle(created.ID)
	return created, id
}

func (r *rig) storage() (accounts, shares int) {
	r.server.Do(func(s *azuresim.State) { accounts, shares = len(s.Accounts), len(s.Shares) })
	return accounts, shares
}

func (r *rig) expectStorage(accounts, shares int) {
	r.Helper()
	r.Equal("accounts and shares", fmt.Sprint(r.storage()), fmt.Sprint(accounts, shares))
}

func (r *rig) putSecret(namespace, name, account, key string) {
	r.Helper()
	_, err := r.Cluster.Client.CoreV1().Secrets(namespace).Create(r.Context(), &v1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{accountField: []byte(account), keyField: []byte(key)},
	}, metav1.CreateOptions{})
	r.Must(err)
}

func TestAClassProvisionsAndDeletesAShareWithItsKeyInASecret(t *testing.T) {
	r := newRig(t)
	volume, id := r.createShare("pvc-1", 0, class{"csi.storage.k8s.io/pvc/namespace": "shop", "shareNamePrefix": "web"})
	r.Equal("handle", volume.ID, "cluster-rg#"+id.account+"#web-pvc-1###")
	r.Equal("size", volume.Size, 100*driver.GiB)
	r.Equal("attributes", volume.Attributes, class{"protocol": "smb", "secretnamespace": "shop"})
	secret, err := r.Cluster.Client.CoreV1().Secrets("shop").Get(r.Context(), "azure-storage-account-"+id.account+"-secret", metav1.GetOptions{})
	r.Must(err)
	r.Equal("Secret", secret.Data, map[string][]byte{
		"azurestorageaccountname": []byte(id.account), "azurestorageaccountkey": []byte(azuresim.AccountKey(id.account)),
	})
	r.createShare("pvc-2", 1, nil)
	r.expectStorage(1, 2)
	r.Must(r.shares().Delete(r.Context(), volume.ID))
	r.expectStorage(1, 1)
}

func TestSharesGoOnlyToAccountsThatWereMadeForThemAndFit(t *testing.T) {
	r := newRig(t)
	r.server.Do(func(s *azuresim.State) {
		made := func() tags { return tags{createdByTag: new("azure")} }
		s.AddAccount("ausers", armstorage.SKUNameStandardLRS, nil)
		s.AddAccount("bzones", armstorage.SKUNameStandardZRS, made())
		s.AddAccount("cfull", armstorage.SKUNameStandardLRS, made()).Tags[skipTag] = new("")
		s.AddAccount("dclosed", armstorage.SKUNameStandardLRS, made()).Properties.NetworkRuleSet = &armstorage.NetworkRuleSet{DefaultAction: new(armstorage.DefaultActionDeny)}
		s.AddAccount("upstreams", armstorage.SKUNameStandardLRS, made())
		s.AddAccount("premium", armstorage.SKUNamePremiumLRS, nil)
	})
	_, id := r.createShare("any", 1, nil)
	r.Equal("account", id.account, "upstreams")
	named, id := r.createShare("named", 1, class{"storageAccount": "premium", "protocol": "nfs"})
	r.Equal("account and size", fmt.Sprint(id.account, " ", named.Size/driver.GiB), "premium 100")
	r.expectStorage(6, 2)
}

func TestAFullAccountIsPassedOverAndItsSharesAreStillFound(t *testing.T) {
	r, premium := newRig(t), class{"skuName": "Premium_LRS"}
	_, first := r.createShare("first", azuresim.AccountCapacity, premium)
	_, second := r.createShare("second", 1, premium)
	r.Equal("the accounts differ", first.account != second.account, true)
	r.Restart()
	_, again := r.createShare("first", azuresim.AccountCapacity, premium)
	r.Equal("account on a second call", again.account, first.account)
	r.expectStorage(2, 2)
}

func TestAFaultAtAnyCallMakesNoSecondAccountOrShare(t *testing.T) {
	for _, fault := range []sim.Fault{sim.LostReply, sim.Denied} {
		for n, calls := 1, 1; n <= calls; n++ {
			r := newRig(t)
			stop := r.Kit.Inject(sim.AtCall(n, fault))
			_, _ = r.shares().Create(r.Context(), volumes.Request{Name: "data"})
			calls = max(calls, len(r.Kit.Calls()))
			stop()
			r.Restart()
			_, id := r.createShare("data", 0, nil)
			r.expectStorage(1, 1)
			_, err := readKey(r.Context(), r.Cluster.Client, "default", secretNameFor(id.account))
			r.Must(err)
		}
	}
}

func TestAShareIsNotMadeIfItsKeyHasNowhereToGo(t *testing.T) {
	r := newRig(t)
	r.putSecret("default", "taken", "another", "a2V5")
	_, err := r.shares().Create(r.Context(), request10GiB("data", class{"secretName": "taken"}))
	simtest.Fails(t, err, "default/taken", "secretName")
	r.Provider, err = r.Harness.Open(r.Context())
	r.Must(err)
	_, err = r.shares().Create(r.Context(), request10GiB("data", nil))
	r.expectError(err, driver.ErrInvalid, "storeAccountKey=false")
	r.expectStorage(0, 0)
	r.createShare("data", 1, class{"storeAccountKey": "false"})
}

func TestBadShareParametersAreRefusedByName(t *testing.T) {
	r := newRig(t)
	for name, value := range (class{
		"shareName": "data", "protocol": "nfs", "storageAccount": "missing", "shareNamePrefix": "a--b", "server": "host,ro",
		"secretNamespace": "a/b", "networkEndpointType": "privateEndpoint", "skuName": "UltraSSD_LRS",
	}) {
		_, err := r.shares().Create(r.Context(), request10GiB("data", class{name: value}))
		r.expectError(err, driver.ErrInvalid, name)
	}
	r.expectStorage(0, 0)
}

func TestUpstreamsShareHandlesAreServedOrRefusedAloud(t *testing.T) {
	r := newRig(t)
	for _, form := range []string{"Cluster-RG#%s#data", "#%s#data#pv-name#shop", "cluster-rg#%s#data##pvc-1#shop#" + azuresim.Subscription} {
		_, id := r.createShare("data", 1, nil)
		r.Must(r.shares().Delete(r.Context(), fmt.Sprintf(form, id.account)))
		r.expectStorage(1, 0)
	}
	for _, handle := range []string{"group#account#data#data.vhd##", "group#account#data###shop#" + azuresim.Tenant, "..#account#data", "group#account#"} {
		r.expectError(r.shares().Delete(r.Context(), handle), driver.ErrUnmanaged)
	}
}

func TestANodeMountsEachFormOfShare(t *testing.T) {
	r := newRig(t)
	host := r.host(r.inSet("pool"), shareKind.Name)
	host.(driver.Initializer).Initialize(r.Context(), driver.Cluster{Client: r.Cluster.Client})
	r.putSecret("shop", "azure-storage-account-files-secret", "files", "a2V5\n")
	r.putSecret("default", "own", "other", "b3du")
	const defaults = " file_mode=0777,dir_mode=0777,actimeo=30,mfsymlinks,nosharesock"
	for want, ref := range map[string]driver.VolumeRef{
		"cifs //files.file.core.windows.net/data" + defaults + " username=files,password=a2V5": {ID: "group#files#data###shop"},
		"cifs //files.file.core.windows.net/old" + defaults + " username=files,password=a2V5":  {ID: "#files#old#pv#shop"},
		"cifs //other.file.example.net/logs/a/b" + defaults + " username=other,password=b3du": {
			ID: "any text", Attributes: class{"shareName": "logs", "secretName": "own", "folderName": "/a/b/", "storageEndpointSuffix": "example.net"},
		},
		"cifs //10.0.0.9/data dir_mode=0700,acregmax=1,file_mode=0777,mfsymlinks,nosharesock username=files,password=Z2l2ZW4=": {
			ID: "group#files#data", Attributes: class{"server": "10.0.0.9"}, Secrets: class{"accountKey": "Z2l2ZW4="}, MountOptions: []string{"dir_mode=0700,acregmax=1"},
		},
		"nfs files.file.core.windows.net:/files/data vers=4,minorversion=1,sec=sys,noresvport,actimeo=30 ": {ID: "group#files#data", Attributes: class{"protocol": "nfs"}},
	} {
		source, err := host.Locate(r.Context(), ref)
		r.Must(err)
		share := source.Share
		r.Equal(ref.ID, strings.Join([]string{share.FSType, share.Source, strings.Join(share.Options, ","), strings.Join(share.SecretOptions, ",")}, " "), want)
	}
	for _, attributes := range []class{
		{"encryptInTransit": "true"}, {"mountWithManagedIdentity": "true"}, {"diskName": "a.vhd"}, {"server": "-o/x"}, {"folderName": "../other"},
	} {
		_, err := host.Locate(r.Context(), driver.VolumeRef{ID: "group#files#data###shop", Attributes: attributes})
		r.expectError(err, driver.ErrInvalid, strings.TrimSuffix(slices.Collect(maps.Keys(attributes))[0], "Name"))
	}
	_, err := host.Locate(r.Context(), driver.VolumeRef{ID: "group#files#data", Secrets: class{keyField: "a2V5,uid=0"}})
	r.expectError(err, driver.ErrInvalid, keyField)
	r.Equal("the error holds the key", strings.Contains(err.Error(), "a2V5"), false)
}
