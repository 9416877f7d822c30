package providers

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

type zones struct{ *Cloud }

func (c zones) GetZone(ctx context.Context) (cloudprovider.Zone, error) {
	return zoneOf(c.local(ctx))
}

func (c zones) GetZoneByProviderID(ctx context.Context, providerID string) (cloudprovider.Zone, error) {
	return zoneOf(c.byID(ctx, providerID))
}

func (c zones) GetZoneByNodeName(ctx context.Context, name types.NodeName) (cloudprovider.Zone, error) {
	return zoneOf(c.byName(ctx, name))
}

func zoneOf(instance driver.Instance, err error) (cloudprovider.Zone, error) {
	return cloudprovider.Zone{FailureDomain: instance.Zone, Region: instance.Region}, err
}
