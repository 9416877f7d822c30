package azure

import (
	"context"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
)

// documents holds an editor for each kind of resource that is written.
type documents struct {
	balancers   *editor[armnetwork.LoadBalancer]
	pools       *editor[armnetwork.BackendAddressPool]
	firewalls   *editor[armnetwork.SecurityGroup]
	routeTables *editor[armnetwork.RouteTable]
	addresses   *editor[armnetwork.PublicIPAddress]
	nics        *editor[armnetwork.Interface]
	setModels   *editor[armcompute.VirtualMachineScaleSet]
	setVMs      *editor[armcompute.VirtualMachineScaleSetVM]
}

func newDocuments(c clients) documents {
	return documents{
		balancers: &editor[armnetwork.LoadBalancer]{
			etag: func(r *armnetwork.LoadBalancer) *string { return r.Etag },
			get: func(ctx context.Context, id resourceID) (*armnetwork.LoadBalancer, error) {
				reply, err := c.balancerAPI.Get(ctx, id.group(), id.name(), nil)
				return &reply.LoadBalancer, explain(err)
			},
			put: func(ctx context.Context, id resourceID, r *armnetwork.LoadBalancer, condition http.Header) error {
				return write(ctx, condition, func(ctx context.Context) (*runtime.Poller[armnetwork.LoadBalancersClientCreateOrUpdateResponse], error) {
					return c.balancerAPI.BeginCreateOrUpdate(ctx, id.group(), id.name(), *r, nil)
				})
			},
		},
		pools: &editor[armnetwork.BackendAddressPool]{
			etag: func(r *armnetwork.BackendAddressPool) *string { return r.Etag },
			get: func(ctx context.Context, id resourceID) (*armnetwork.BackendAddressPool, error) {
				reply, err := c.poolAPI.Get(ctx, id.group(), id.parent().name(), id.name(), nil)
				return &reply.BackendAddressPool, explain(err)
			},
			put: func(ctx context.Context, id resourceID, r *armnetwork.BackendAddressPool, condition http.Header) error {
				return write(ctx, condition, func(ctx context.Context) (*runtime.Poller[armnetwork.LoadBalancerBackendAddressPoolsClientCreateOrUpdateResponse], error) {
					return c.poolAPI.BeginCreateOrUpdate(ctx, id.group(), id.parent().name(), id.name(), *r, nil)
				})
			},
		},
		firewalls: &editor[armnetwork.SecurityGroup]{
			etag: func(r *armnetwork.SecurityGroup) *string { return r.Etag },
			get: func(ctx context.Context, id resourceID) (*armnetwork.SecurityGroup, error) {
				reply, err := c.firewallAPI.Get(ctx, id.group(), id.name(), nil)
				return &reply.SecurityGroup, explain(err)
			},
			put: func(ctx context.Context, id resourceID, r *armnetwork.SecurityGroup, condition http.Header) error {
				return write(ctx, condition, func(ctx context.Context) (*runtime.Poller[armnetwork.SecurityGroupsClientCreateOrUpdateResponse], error) {
					return c.firewallAPI.BeginCreateOrUpdate(ctx, id.group(), id.name(), *r, nil)
				})
			},
		},
		routeTables: &editor[armnetwork.RouteTable]{
			etag: func(r *armnetwork.RouteTable) *string { return r.Etag },
			get: func(ctx context.Context, id resourceID) (*armnetwork.RouteTable, error) {
				reply, err := c.routeAPI.Get(ctx, id.group(), id.name(), nil)
				return &reply.RouteTable, explain(err)
			},
			put: func(ctx context.Context, id resourceID, r *armnetwork.RouteTable, condition http.Header) error {
				return write(ctx, condition, func(ctx context.Context) (*runtime.Poller[armnetwork.RouteTablesClientCreateOrUpdateResponse], error) {
					return c.routeAPI.BeginCreateOrUpdate(ctx, id.group(), id.name(), *r, nil)
				})
			},
		},
		addresses: &editor[armnetwork.PublicIPAddress]{
			etag: func(r *armnetwork.PublicIPAddress) *string { return r.Etag },
			get:  c.readPublicIP,
			put: func(ctx context.Context, id resourceID, r *armnetwork.PublicIPAddress, condition http.Header) error {
				return write(ctx, condition, func(ctx context.Context) (*runtime.Poller[armnetwork.PublicIPAddressesClientCreateOrUpdateResponse], error) {
					return c.publicIPAPI.BeginCreateOrUpdate(ctx, id.group(), id.name(), *r, nil)
				})
			},
		},
		nics: &editor[armnetwork.Interface]{
			etag: func(r *armnetwork.Interface) *string { return r.Etag },
			get:  c.readNIC,
			put: func(ctx context.Context, id resourceID, r *armnetwork.Interface, condition http.Header) error {
				return write(ctx, condition, func(ctx context.Context) (*runtime.Poller[armnetwork.InterfacesClientCreateOrUpdateResponse], error) {
					return c.nicAPI.BeginCreateOrUpdate(ctx, id.group(), id.name(), *r, nil)
				})
			},
		},
		setModels: &editor[armcompute.VirtualMachineScaleSet]{
			etag: func(r *armcompute.VirtualMachineScaleSet) *string { return r.Etag },
			get: func(ctx context.Context, id resourceID) (*armcompute.VirtualMachineScaleSet, error) {
				reply, err := c.scaleSetAPI.Get(ctx, id.group(), id.name(), nil)
				return &reply.VirtualMachineScaleSet, explain(err)
			},
			put: func(ctx context.Context, id resourceID, r *armcompute.VirtualMachineScaleSet, condition http.Header) error {
				return write(ctx, condition, func(ctx context.Context) (*runtime.Poller[armcompute.VirtualMachineScaleSetsClientCreateOrUpdateResponse], error) {
					return c.scaleSetAPI.BeginCreateOrUpdate(ctx, id.group(), id.name(), networkOfSet(r), nil)
				})
			},
		},
		setVMs: &editor[armcompute.VirtualMachineScaleSetVM]{
			etag: func(r *armcompute.VirtualMachineScaleSetVM) *string { return r.Etag },
			get: func(ctx context.Context, id resourceID) (*armcompute.VirtualMachineScaleSetVM, error) {
				reply, err := c.setVMAPI.Get(ctx, id.group(), id.parent().name(), id.name(), nil)
				return &reply.VirtualMachineScaleSetVM, explain(err)
			},
			put: func(ctx context.Context, id resourceID, r *armcompute.VirtualMachineScaleSetVM, condition http.Header) error {
				return write(ctx, condition, func(ctx context.Context) (*runtime.Poller[armcompute.VirtualMachineScaleSetVMsClientUpdateResponse], error) {
					return c.setVMAPI.BeginUpdate(ctx, id.group(), id.parent().name(), id.name(), networkOfSetVM(r), nil)
				})
			},
		},
	}
}

// networkOfSet leaves out all else, which Azure then keeps. Writing the whole
// model would undo a change of capacity, and need rights to the image.
func networkOfSet(set *armcompute.VirtualMachineScaleSet) armcompute.VirtualMachineScaleSet {
	return armcompute.VirtualMachineScaleSet{Location: set.Location, Properties: &armcompute.VirtualMachineScaleSetProperties{
		VirtualMachineProfile: &armcompute.VirtualMachineScaleSetVMProfile{NetworkProfile: set.Properties.VirtualMachineProfile.NetworkProfile},
	}}
}

func networkOfSetVM(vm *armcompute.VirtualMachineScaleSetVM) armcompute.VirtualMachineScaleSetVM {
	return armcompute.VirtualMachineScaleSetVM{Location: vm.Location, Properties: &armcompute.VirtualMachineScaleSetVMProperties{
		HardwareProfile: vm.Properties.HardwareProfile, NetworkProfileConfiguration: vm.Properties.NetworkProfileConfiguration,
	}}
}
