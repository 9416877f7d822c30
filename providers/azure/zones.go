package azure

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/to"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// zones returns the region's availability zones, which new addresses span.
func (c *cloud) zones(ctx context.Context) ([]*string, error) {
	zones, err := c.regionZones.Recent(ctx, time.Hour)
	if err != nil {
		return nil, fmt.Errorf("finding the zones of %s: %w", c.cfg.Location, err)
	}
	return slicesx.Map(zones, to.Ptr), nil
}

func (c *cloud) readRegionZones(ctx context.Context) ([]string, error) {
	address := runtime.JoinPaths(c.rawAPI.Endpoint(), "subscriptions", url.PathEscape(c.cfg.SubscriptionID), "providers/Microsoft.Compute")
	req, err := runtime.NewRequest(ctx, http.MethodGet, address+"?api-version=2021-04-01")
	if err != nil {
		return nil, err
	}
	resp, err := c.rawAPI.Pipeline().Do(req)
	if err != nil {
		return nil, explain(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, explain(runtime.NewResponseError(resp))
	}
	var compute struct {
		ResourceTypes []struct {
			ResourceType string
			ZoneMappings []struct {
				Location string
				Zones    []string
			}
		}
	}
	if err := runtime.UnmarshalAsJSON(resp, &compute); err != nil {
		return nil, err
	}
	for _, kind := range compute.ResourceTypes {
		for _, mapping := range kind.ZoneMappings {
			if strings.EqualFold(kind.ResourceType, "virtualMachines") && regionOf(mapping.Location) == regionOf(c.cfg.Location) {
				return slicesx.SortedSet(mapping.Zones), nil
			}
		}
	}
	return nil, nil
}
