package providers

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/inventory"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

type zones struct{ *Cloud }

func (c zones) GetZone(ctx context.Context) (cloudprovider.Zone, error) {
	instance, err := c.local(ctx)
	return cloudprovider.Zone{FailureDomain: instance.Zone, Region: instance.Region}, err
}

func (c zones) GetZoneByProviderID(ctx context.Context, providerID string) (cloudprovider.Zone, error) {
	return c.lookUpZone(ctx, c.view.RefByID(providerID))
}

func (c zones) GetZoneByNodeName(ctx context.Context, name types.NodeName) (cloudprovider.Zone, error) {
	return c.lookUpZone(ctx, c.view.RefByName(string(name)))
}

func (c *Cloud) lookUpZone(ctx context.Context, ref driver.Ref) (cloudprovider.Zone, error) {
	instance, err := c.live(ctx, inventory.Query{Ref: ref})
	if err != nil {
		return cloudprovider.Zone{}, err
	}
	return c.zoneOf(ctx, ref, instance)
}

func (c *Cloud) zoneOf(ctx context.Context, ref driver.Ref, instance driver.Instance) (cloudprovider.Zone, error) {
	finder, ok := c.driver.(driver.ZoneFinder)
	if !ok {
		return cloudprovider.Zone{FailureDomain: instance.Zone, Region: instance.Region}, nil
	}
	zone, region, err := finder.Zone(ctx, ref, instance)
	if err != nil {
		return cloudprovider.Zone{}, fmt.Errorf("finding the zone of %s: %w", instance.ProviderID, err)
	}
	return cloudprovider.Zone{FailureDomain: zone, Region: region}, nil
}
