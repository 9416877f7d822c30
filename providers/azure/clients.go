package azure

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/storage/armstorage"

	"github.com/cloudkeel/cloudkeel/internal/opt"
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
