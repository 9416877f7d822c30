package azure

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/storage/armstorage"

	"github.com/cloudkeel/cloudkeel/internal/opt"
)

const (
	accountKinds = "storageaccounts"
	shareKinds   = "storageaccounts/fileservices/shares"
	keyKinds     = "storageaccounts/listkeys"

	// AccountCapacity is what the shares of a Premium account can add up to, and
	// the most that any share can have, in GiB.
	AccountCapacity = 102400
)

var (
	validAccount = regexp.MustCompile(`^[a-z0-9]{3,24}$`)
	validShare   = regexp.MustCompile(`^[a-z0-9](-?[a-z0-9])+$`)
)

// AccountKey returns the first key of a storage account.
func AccountKey(name string) string {
	return base64.StdEncoding.EncodeToString([]byte("key of " + name))
}

// AddAccount makes a storage account of the cluster's group.
func (s *State) AddAccount(name string, sku armstorage.SKUName, tags map[string]*string) *armstorage.Account {
	id, kind := resourceID(Group, "Microsoft.Storage/storageAccounts/"+name), armstorage.KindStorageV2
	if strings.HasPrefix(string(sku), "Premium") {
		kind = armstorage.KindFileStorage
	}
	must(s.putAccount(id, &armstorage.Account{Location: new(Location), Kind: &kind, SKU: &armstorage.SKU{Name: &sku}, Tags: tags}))
	return s.Accounts[key(id)]
}

// serveStorage answers all but listings. Only the creation of an account is a
// long operation.
func (s *Server) serveStorage(w http.ResponseWriter, r request) *apiError {
	if r.operation() == "PUT "+accountKinds {
		return s.write(w, r)
	}
	reply, err := s.state.storageCall(r)
	if err == nil {
		send(w, http.StatusOK, reply)
	}
	return err
}

func (s *State) accountOf(r request) (*armstorage.Account, *apiError) {
	account := s.Accounts[strings.Join(strings.Split(key(r.id), "/")[:9], "/")]
	if account == nil {
		return nil, refuse(http.StatusNotFound, "ParentResourceNotFound", "The storage account was not found.")
	}
	return account, nil
}

func (s *State) storageCall(r request) (any, *apiError) {
	account, err := s.accountOf(r)
	if err != nil {
		return nil, err
	}
	share, noShare := s.Shares[key(r.id)], refuse(http.StatusNotFound, "ShareNotFound", "The specified share does not exist.")
	switch operation := r.operation(); {
	case operation == "GET "+accountKinds:
		return account, nil
	case operation == "POST "+keyKinds:
		return armstorage.AccountListKeysResult{Keys: []*armstorage.AccountKey{{KeyName: new("key1"), Value: new(AccountKey(*account.Name))}}}, nil
	case operation == "PATCH "+accountKinds:
		return account, decoded(r, func(_ string, update *armstorage.AccountUpdateParameters) *apiError {
			account.Tags = update.Tags
			return nil
		})
	case r.kinds != shareKinds:
		return nil, unknown(r)
	case r.Method == http.MethodPut || r.Method == http.MethodPatch && share != nil:
		err := decoded(r, func(id string, wanted *armstorage.FileShare) *apiError {
			return s.putShare(account, id, opt.Val(wanted.FileShareProperties))
		})
		return s.Shares[key(r.id)], err
	case r.Method == http.MethodDelete:
		delete(s.Shares, key(r.id))
		return struct{}{}, nil
	case share == nil:
		return nil, noShare
	}
	return share, nil
}

func (s *State) putAccount(id string, account *armstorage.Account) *apiError {
	name, sku, p := path.Base(id), opt.Val(opt.Val(account.SKU).Name), new(opt.Val(account.Properties))
	switch {
	case !validAccount.MatchString(name):
		return invalid("AccountNameInvalid", "%s is not a valid storage account name.", name)
	case !slices.Contains(armstorage.PossibleSKUNameValues(), sku) || strings.HasPrefix(string(sku), "Premium") != (opt.Val(account.Kind) == armstorage.KindFileStorage):
		return invalid("InvalidValuesForRequestParameters", "The kind and sku do not allow file shares.")
	}
	if err := checkLocation(account.Location); err != nil {
		return err
	}
	for otherID, other := range s.Accounts {
		if *other.Name == name && otherID != key(id) {
			return refuse(http.StatusConflict, "StorageAccountAlreadyTaken", "The storage account named %s is already taken.", name)
		}
	}
	p.ProvisioningState, p.EnableHTTPSTrafficOnly = new(armstorage.ProvisioningStateSucceeded), cmp.Or(p.EnableHTTPSTrafficOnly, new(true))
	p.PrimaryEndpoints = &armstorage.Endpoints{File: new("https://" + name + ".file.core.windows.net/")}
	account.ID, account.Name, account.Properties = &id, &name, p
	filled(&s.Accounts)[key(id)] = account
	return nil
}

func (s *State) putShare(account *armstorage.Account, id string, p armstorage.FileShareProperties) *apiError {
	name, quota, premium := path.Base(id), opt.Val(p.ShareQuota), *account.Kind == armstorage.KindFileStorage
	total := quota
	for otherID, other := range s.Shares {
		if strings.HasPrefix(otherID, key(*account.ID)+"/") && otherID != key(id) {
			total += *other.FileShareProperties.ShareQuota
		}
	}
	switch {
	case !validShare.MatchString(name) || len(name) < 3 || len(name) > 63:
		return invalid("InvalidResourceName", "The specified resource name contains invalid characters.")
	case quota < 1 || quota > AccountCapacity || premium && quota < 100:
		return invalid("InvalidHeaderValue", "The share quota is out of range.")
	case opt.Val(p.EnabledProtocols) == armstorage.EnabledProtocolsNFS && !premium:
		return invalid("InvalidHeaderValue", "NFS needs a Premium account.")
	case premium && total > AccountCapacity:
		return invalid("TotalSharesProvisionedCapacityExceedsAccountLimit", "The total provisioned capacity of shares cannot exceed the account's limit.")
	}
	if old := s.Shares[key(id)]; old != nil {
		old.FileShareProperties.ShareQuota = &quota
		return nil
	}
	filled(&s.Shares)[key(id)] = &armstorage.FileShare{ID: &id, Name: &name, FileShareProperties: &p}
	return nil
}
