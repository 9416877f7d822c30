package azure

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/to"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/storage/armstorage"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/sharedread"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// pollPeriod applies when Azure does not say when to ask again.
const pollPeriod = 2 * time.Second

type clients struct {
	vmAPI       *armcompute.VirtualMachinesClient
	scaleSetAPI *armcompute.VirtualMachineScaleSetsClient
	setVMAPI    *armcompute.VirtualMachineScaleSetVMsClient
	nicAPI      *armnetwork.InterfacesClient
	publicIPAPI *armnetwork.PublicIPAddressesClient
	balancerAPI *armnetwork.LoadBalancersClient
	poolAPI     *armnetwork.LoadBalancerBackendAddressPoolsClient
	firewallAPI *armnetwork.SecurityGroupsClient
	routeAPI    *armnetwork.RouteTablesClient
	subnetAPI   *armnetwork.SubnetsClient
	diskAPI     *armcompute.DisksClient
	accountAPI  *armstorage.AccountsClient
	shareAPI    *armstorage.FileSharesClient
	rawAPI      *arm.Client
}

func newClients(subscription string, credential azcore.TokenCredential, options *arm.ClientOptions) (c clients, err error) {
	errs := make([]error, 14)
	c.vmAPI, errs[0] = armcompute.NewVirtualMachinesClient(subscription, credential, options)
	c.scaleSetAPI, errs[1] = armcompute.NewVirtualMachineScaleSetsClient(subscription, credential, options)
	c.setVMAPI, errs[2] = armcompute.NewVirtualMachineScaleSetVMsClient(subscription, credential, options)
	c.nicAPI, errs[3] = armnetwork.NewInterfacesClient(subscription, credential, options)
	c.publicIPAPI, errs[4] = armnetwork.NewPublicIPAddressesClient(subscription, credential, options)
	c.balancerAPI, errs[5] = armnetwork.NewLoadBalancersClient(subscription, credential, options)
	c.poolAPI, errs[6] = armnetwork.NewLoadBalancerBackendAddressPoolsClient(subscription, credential, options)
	c.firewallAPI, errs[7] = armnetwork.NewSecurityGroupsClient(subscription, credential, options)
	c.routeAPI, errs[8] = armnetwork.NewRouteTablesClient(subscription, credential, options)
	c.subnetAPI, errs[9] = armnetwork.NewSubnetsClient(subscription, credential, options)
	c.rawAPI, errs[10] = arm.NewClient("cloudkeel", "v0.0.0", credential, options)
	c.diskAPI, errs[11] = armcompute.NewDisksClient(subscription, credential, options)
	c.accountAPI, errs[12] = armstorage.NewAccountsClient(subscription, credential, options)
	c.shareAPI, errs[13] = armstorage.NewFileSharesClient(subscription, credential, options)
	return c, cmp.Or(errs...)
}

// allPages returns a whole listing, or an error if any page failed.
func allPages[Page, Item any](ctx context.Context, pager *runtime.Pager[Page], items func(Page) []Item) ([]Item, error) {
	var all []Item
	for pager.More() {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, explain(err)
		}
		all = append(all, items(page)...)
	}
	return all, nil
}

// ifUnchanged is the condition that a resource still has etag.
func ifUnchanged(etag *string) http.Header {
	if opt.Val(etag) == "" {
		return nil
	}
	return http.Header{"If-Match": {*etag}}
}

// ifAbsent is the condition that a resource does not exist.
func ifAbsent() http.Header { return http.Header{"If-None-Match": {"*"}} }

// write starts an operation under a condition, and waits for it to finish.
func write[T any](ctx context.Context, condition http.Header, begin func(context.Context) (*runtime.Poller[T], error)) error {
	poller, err := begin(policy.WithHTTPHeader(ctx, condition)) // the polls go without it
	if err != nil {
		return explain(err)
	}
	_, err = poller.PollUntilDone(ctx, &runtime.PollUntilDoneOptions{Frequency: pollPeriod})
	return explainOperation(err)
}

// groupReads shares one listing for each resource group.
type groupReads[T any] struct {
	read   func(ctx context.Context, group string) (T, error)
	values sync.Map // lower-case group to *sharedread.Value[T]
}

func (g *groupReads[T]) in(group string, now func() time.Time) *sharedread.Value[T] {
	value, _ := g.values.LoadOrStore(strings.ToLower(group), sharedread.New(now, func(ctx context.Context) (T, error) { return g.read(ctx, group) }))
	return value.(*sharedread.Value[T])
}

func (c *cloud) listScaleSets(ctx context.Context, group string) ([]*armcompute.VirtualMachineScaleSet, error) {
	return allPages(ctx, c.scaleSetAPI.NewListPager(group, nil),
		func(page armcompute.VirtualMachineScaleSetsClientListResponse) []*armcompute.VirtualMachineScaleSet {
			return page.Value
		})
}

func (c *cloud) listVMs(ctx context.Context, group string) ([]*armcompute.VirtualMachine, error) {
	return allPages(ctx, c.vmAPI.NewListPager(group, nil),
		func(page armcompute.VirtualMachinesClientListResponse) []*armcompute.VirtualMachine {
			return page.Value
		})
}

func (c *cloud) listPublicIPs(ctx context.Context, group string) ([]*armnetwork.PublicIPAddress, error) {
	return allPages(ctx, c.publicIPAPI.NewListPager(group, nil),
		func(page armnetwork.PublicIPAddressesClientListResponse) []*armnetwork.PublicIPAddress {
			return page.Value
		})
}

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
