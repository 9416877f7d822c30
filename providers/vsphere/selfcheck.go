package vsphere

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

var _ driver.SelfChecker = (*cloud)(nil)

// Identity implements driver.SelfChecker.
func (c *cloud) Identity(context.Context, string) (driver.Identity, error) {
	ids := slicesx.Map(c.vCenters, func(vc *vCenter) string { return vc.id })
	return driver.Identity{Place: "vCenter " + strings.Join(ids, ", ")}, nil
}

// SelfChecks implements driver.SelfChecker.
func (c *cloud) SelfChecks(string) []driver.Check {
	var checks []driver.Check
	for _, vc := range c.vCenters {
		checks = append(checks, driver.Check{
			Name: "System.Read on the VMs of vCenter " + vc.id, Run: vc.checkInventory,
			Cure: "Check this vCenter's address, certificate, credentials and datacenters. The account needs the Read-only role on the VMs and all above them.",
		})
		if c.labels.fromTags() {
			checks = append(checks, driver.Check{
				Name: "System.Read on the tags of vCenter " + vc.id, Run: vc.checkTags,
				Cure: "Check that the zone and region categories in the config exist, and that the account may read them.",
			})
		}
	}
	return checks
}

// checkInventory counts the VMs, since vCenter hides what it would deny.
func (vc *vCenter) checkInventory(ctx context.Context) error {
	s, err := vc.inventory.recent(ctx, 0)
	if err == nil && len(s.byUUID) == 0 {
		return vc.blame(errors.New("the account sees no VM"))
	}
	return forbiddenIfDenied(err)
}

func (vc *vCenter) checkTags(ctx context.Context) error {
	_, err := vc.tags.recent(ctx, 0)
	return forbiddenIfDenied(err)
}

func forbiddenIfDenied(err error) error {
	if err != nil && (fault.Is(err, &types.NoPermission{}) || rest.IsStatusError(err, http.StatusForbidden)) {
		return fmt.Errorf("%w: %w", driver.ErrForbidden, err)
	}
	return err
}
