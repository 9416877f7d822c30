package azure

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"github.com/cloudkeel/cloudkeel/providers/annotation"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const createdByTag = "k8s-azure-created-by"

var (
	plainName   = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)
	onePathStep = regexp.MustCompile(`^[\pL\d_(-][\pL\d_().-]*$`)
)

// VolumeDrivers implements driver.VolumeProvider.
func (c *cloud) VolumeDrivers() []driver.VolumeDriver {
	return []driver.VolumeDriver{disks{c, c.newDiskEditor(), new(sync.Map)}, shares{c}}
}

// volumeName keeps a name that is fit for Azure, as Kubernetes' are. Any other
// is hashed, since one that is cut or lower-cased could be another's.
func volumeName(name string, longest int) string {
	if plainName.MatchString(name) && len(name) >= 3 && len(name) <= longest {
		return name
	}
	return "pvc-" + digest(name)[:40]
}

func digest(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}

// commonParameters are those that disks and shares both have.
type commonParameters struct {
	sku, accountType, group, location, subscription annotation.Key[string]
	tags                                            annotation.Key[map[string]string]
}

func declareCommon(set *annotation.Set, what, defaultSKU string, skus ...string) commonParameters {
	return commonParameters{
		sku:          set.Enum("skuName", "The type of the "+what+".", skus...).Default(defaultSKU),
		accountType:  set.Enum("storageAccountType", "Another name for `skuName`.", skus...),
		group:        set.String("resourceGroup", "The group of the "+what+", in place of the config's."),
		location:     set.String("location", "Its region, in place of the config's."),
		subscription: set.String("subscriptionID", "Only the config's is accepted."),
		tags:         set.Pairs("tags", "Tags for a new "+what+". A value may hold `${pvc.metadata.name}`, `${pvc.metadata.namespace}` and `${pv.metadata.name}`."),
	}
}

// placement is what the common parameters say.
type placement struct {
	sku, group, region string
	tags               tags
}

func (p commonParameters) read(r *annotation.Reader, cfg Config, claim driver.Claim) placement {
	place := placement{
		sku:   p.sku.Or(r, p.accountType.Or(r, p.sku.Get(r))),
		group: strings.ToLower(p.group.Or(r, cfg.ResourceGroup)), region: regionOf(p.location.Or(r, cfg.Location)), tags: tags{},
	}
	if p.accountType.Or(r, place.sku) != place.sku {
		p.accountType.Reject(r, "skuName says otherwise")
	}
	if !onePathStep.MatchString(place.group) {
		p.group.Reject(r, "want the name of a resource group")
	}
	if !strings.EqualFold(p.subscription.Or(r, cfg.SubscriptionID), cfg.SubscriptionID) {
		p.subscription.Reject(r, "volumes outside the config's subscriptionId are not supported")
	}
	for key, value := range p.tags.Get(r) {
		place.tags.set(key, fillIn(value, claim))
	}
	return place
}

func fillIn(template string, claim driver.Claim) string {
	return strings.NewReplacer(
		"${pvc.metadata.name}", claim.Name, "${pvc.metadata.namespace}", claim.Namespace, "${pv.metadata.name}", claim.PersistentVolume,
	).Replace(template)
}

// valueOf reads a volume's attributes or secrets, whose keys have any case.
func valueOf(values map[string]string, key string) string {
	for have, value := range values {
		if strings.EqualFold(have, key) {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// volumeError explains the reply to a call about a disk or a share.
func volumeError(err error) error {
	if absent(err) || hasCode(err, "ShareNotFound", "StorageAccountNotFound") {
		return fmt.Errorf("%w: %w", driver.ErrVolumeNotFound, err)
	}
	return refusal(err)
}

// creationError knows that what is missing is the place for the volume.
func creationError(err error) error {
	if absent(err) {
		return fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	return refusal(err)
}

// refusal says what the core should do about an error from Azure.
func refusal(err error) error {
	call, answered := errors.AsType[*callError](err)
	var meaning error
	switch {
	case !answered || errors.Is(err, driver.ErrBusy):
		return err
	case call.fault.has("OperationPreempted", "AttachDiskWhileBeingDetached", "ShareBeingDeleted", "ShareAlreadyExists",
		"StorageAccountIsNotProvisioned", "StorageAccountOperationInProgress"):
		meaning = driver.ErrBusy
	case call.accepted:
		return err
	case call.fault.has("QuotaExceeded", accountFull), call.fault.has("OperationNotAllowed") && call.fault.Target == "dataDisks":
		meaning = driver.ErrExhausted
	case call.reply.StatusCode == http.StatusBadRequest:
		meaning = driver.ErrInvalid
	default:
		return err
	}
	return fmt.Errorf("%w: %w", meaning, err)
}
