package azure

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/storage/armstorage"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	accountFull = "TotalSharesProvisionedCapacityExceedsAccountLimit"
	// skipTag keeps new shares out of an account.
	skipTag = "skip-matching"
)

// site is where a share is, or will be.
type site struct {
	shareID
	// home is nil if the account is yet to be made.
	home     *armstorage.Account
	existing *armstorage.FileShareProperties
}

func (s shares) PlanVolume(ctx context.Context, req driver.VolumeRequest) (driver.VolumePlan, error) {
	spec, err := parseShare(req, s.cloud.cfg)
	if err != nil {
		return driver.VolumePlan{}, err
	}
	at, err := s.findSite(ctx, spec)
	if err != nil {
		return driver.VolumePlan{}, err
	}
	sku := spec.sku
	if at.home != nil {
		sku = accountSKU(at.home)
	}
	plan := driver.VolumePlan{Size: max(req.Size, leastShareSize(sku)), Attributes: spec.attributes}
	if at.existing != nil {
		plan.Existing, plan.Conflict = new(translateShare(at.shareID, at.existing)), spec.conflictWith(at.home, at.existing)
	}
	plan.Create = func(ctx context.Context) (string, error) { return at.handle(), s.create(ctx, spec, at, plan.Size) }
	if spec.storesKey {
		plan.Finish, err = s.planSecret(ctx, spec, at.shareID)
	}
	return plan, err
}

// findSite looks for the share in every account that it could have been put in.
func (s shares) findSite(ctx context.Context, spec shareSpec) (site, error) {
	all, err := s.listAccounts(ctx, spec.group)
	if err != nil {
		return site{}, creationError(err)
	}
	candidates := slicesx.Where(all, func(account *armstorage.Account) bool {
		return is(account.Name, spec.account) || spec.account == "" && tags(account.Tags).key(createdByTag) != "" &&
			opt.Val(opt.Val(account.Properties).PrimaryEndpoints).File != nil
	})
	siteIn := func(account *armstorage.Account) site {
		return site{shareID: shareID{group: spec.group, account: opt.Val(account.Name), name: spec.name}, home: account}
	}
	for _, account := range candidates {
		at := siteIn(account)
		if at.existing, err = s.read(ctx, at.shareID); !errors.Is(err, driver.ErrVolumeNotFound) {
			return at, err
		}
	}
	if account, found := slicesx.First(candidates, spec.fits); found {
		return siteIn(account), nil
	}
	if spec.account != "" {
		return site{}, fmt.Errorf("%w: the resource group %s has no storageAccount %s", driver.ErrInvalid, spec.group, spec.account)
	}
	return site{shareID: shareID{group: spec.group, account: s.nextAccountName(spec, all), name: spec.name}}, nil
}

// fits leaves out an account that the nodes might not reach with its key.
func (s shareSpec) fits(account *armstorage.Account) bool {
	p := opt.Val(account.Properties)
	open := !is(opt.Val(p.NetworkRuleSet).DefaultAction, armstorage.DefaultActionDeny) && !is(p.PublicNetworkAccess, armstorage.PublicNetworkAccessDisabled) &&
		len(p.PrivateEndpointConnections) == 0 && (p.AllowSharedKeyAccess == nil || *p.AllowSharedKeyAccess)
	return s.account != "" || open && tags(account.Tags).key(skipTag) == "" && opt.Val(p.EnableHTTPSTrafficOnly) && is(account.Kind, s.accountKind()) &&
		strings.EqualFold(accountSKU(account), s.sku) && regionOf(opt.Val(account.Location)) == s.region &&
		(s.largeShares() == nil || is(p.LargeFileSharesState, *s.largeShares()))
}

func (s shareSpec) accountKind() armstorage.Kind {
	if strings.HasPrefix(s.sku, "Premium") {
		return armstorage.KindFileStorage
	}
	return armstorage.KindStorageV2
}

// largeShares is nil for Premium accounts, which have no such switch.
func (s shareSpec) largeShares() *armstorage.LargeFileSharesState {
	if !s.large || s.accountKind() == armstorage.KindFileStorage {
		return nil
	}
	return new(armstorage.LargeFileSharesStateEnabled)
}

func accountSKU(account *armstorage.Account) string {
	return string(opt.Val(opt.Val(account.SKU).Name))
}

// nextAccountName gives claims that come together, or again after a lost reply,
// the same name. An account that is still being made keeps it.
func (s shares) nextAccountName(spec shareSpec, all []*armstorage.Account) string {
	for n := 0; ; n++ {
		name := "f" + digest(strings.ToLower(s.cloud.cfg.SubscriptionID), spec.group, spec.region, spec.sku, fmt.Sprint(spec.large, n))[:22]
		if !slices.ContainsFunc(all, func(account *armstorage.Account) bool {
			return is(account.Name, name) && is(opt.Val(account.Properties).ProvisioningState, armstorage.ProvisioningStateSucceeded)
		}) {
			return name
		}
	}
}

func (s shares) listAccounts(ctx context.Context, group string) ([]*armstorage.Account, error) {
	return allPages(ctx, s.cloud.accountAPI.NewListByResourceGroupPager(group, nil),
		func(page armstorage.AccountsClientListByResourceGroupResponse) []*armstorage.Account {
			return page.Value
		})
}

func (s shares) create(ctx context.Context, spec shareSpec, at site, size int64) error {
	if at.home == nil {
		if err := s.createAccount(ctx, spec, at.account); err != nil {
			return fmt.Errorf("creating the storage account %s: %w", at.account, creationError(err))
		}
	}
	_, err := s.cloud.shareAPI.Create(ctx, at.group, at.account, at.name, spec.share(size), nil)
	if err = explain(err); hasCode(err, accountFull) && spec.account == "" {
		return s.passOver(ctx, at, err)
	}
	return creationError(err)
}

func (s shares) createAccount(ctx context.Context, spec shareSpec, name string) error {
	spec.tags.set(createdByTag, "azure")
	account := armstorage.AccountCreateParameters{
		Kind: new(spec.accountKind()), Location: &spec.region, SKU: &armstorage.SKU{Name: new(armstorage.SKUName(spec.sku))}, Tags: spec.tags,
		Properties: &armstorage.AccountPropertiesCreateParameters{
			EnableHTTPSTrafficOnly: new(true), MinimumTLSVersion: new(armstorage.MinimumTLSVersionTLS12),
			AllowBlobPublicAccess: new(false), LargeFileSharesState: spec.largeShares(),
		},
	}
	return write(ctx, nil, func(ctx context.Context) (*runtime.Poller[armstorage.AccountsClientCreateResponse], error) {
		return s.cloud.accountAPI.BeginCreate(ctx, spec.group, name, account, nil)
	})
}

// passOver marks a full account, so that the next plan takes another. An empty
// one is not to blame.
func (s shares) passOver(ctx context.Context, at site, full error) error {
	page, err := s.cloud.shareAPI.NewListPager(at.group, at.account, nil).NextPage(ctx)
	if err != nil || len(page.Value) == 0 || at.home == nil {
		return errors.Join(refusal(full), explain(err))
	}
	marked := tags{skipTag: new("")}
	maps.Copy(marked, at.home.Tags)
	if _, err := s.cloud.accountAPI.Update(ctx, at.group, at.account, armstorage.AccountUpdateParameters{Tags: marked}, nil); err != nil {
		return errors.Join(refusal(full), explain(err))
	}
	return fmt.Errorf("%w: the storage account %s is full", driver.ErrBusy, at.account)
}
