package vsphere

import (
	"context"
	"fmt"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
	"github.com/vmware/govmomi/vslm"
	vslmmethods "github.com/vmware/govmomi/vslm/methods"
	vslmtypes "github.com/vmware/govmomi/vslm/types"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// service reaches another of vCenter's endpoints in client's session. The SDK's
// constructors would go round the core's HTTP layer.
func (vc *vCenter) service(client *vim25.Client, path, namespace string) soap.RoundTripper {
	plain := client.NewServiceClient(path, namespace)
	plain.Transport, plain.Cookie = client.Transport, client.SessionCookie
	return newSOAPClient(plain, vc.settings.Attempts)
}

// withCatalog reaches the index of all datastores' disks, which can lag behind them.
func (vc *vCenter) withCatalog(ctx context.Context, act func(rt soap.RoundTripper, catalog reference) error) error {
	return vc.call(ctx, func(client *vim25.Client) error {
		rt := vc.service(client, vslm.Path, vslm.Namespace)
		if vc.catalog.Load() == nil {
			content, err := vslmmethods.RetrieveContent(ctx, rt, &vslmtypes.RetrieveContent{This: vslm.ServiceInstance})
			if err != nil {
				return err
			}
			vc.catalog.Store(&content.Returnval.VStorageObjectManager)
		}
		return act(rt, *vc.catalog.Load())
	})
}

type catalogQuery = vslmtypes.VslmVsoVStorageObjectQuerySpec

func diskIsNamed(name string) catalogQuery {
	return catalogQuery{QueryField: "name", QueryOperator: "equals", QueryValue: []string{name}}
}

func (vc *vCenter) queryCatalog(ctx context.Context, query ...catalogQuery) (entries []vslmtypes.VslmVsoVStorageObjectResult, err error) {
	for conditions := len(query); ; {
		var page vslmtypes.VslmVsoVStorageObjectQueryResult
		err := vc.withCatalog(ctx, func(rt soap.RoundTripper, catalog reference) error {
			reply, err := vslmmethods.VslmListVStorageObjectForSpec(ctx, rt, &vslmtypes.VslmListVStorageObjectForSpec{This: catalog, Query: query, MaxResult: objectsPerPage})
			page = opt.Val(opt.Val(reply).Returnval)
			return err
		})
		if err != nil {
			return nil, err
		}
		if entries = append(entries, page.QueryResults...); page.AllRecordsReturned || len(page.QueryResults) == 0 {
			return entries, nil
		}
		query = append(query[:conditions], catalogQuery{QueryField: "id", QueryOperator: "greaterThan", QueryValue: []string{entries[len(entries)-1].Id.Id}})
	}
}

// findDisk asks each datastore before it says that there is none.
func (vc *vCenter) findDisk(ctx context.Context, id string) (disk, error) {
	var object types.VStorageObject
	err := vc.withCatalog(ctx, func(rt soap.RoundTripper, catalog reference) error {
		reply, err := vslmmethods.VslmRetrieveVStorageObject(ctx, rt, &vslmtypes.VslmRetrieveVStorageObject{This: catalog, Id: types.ID{Id: id}})
		object = opt.Val(reply).Returnval
		return err
	})
	if fault.Is(err, &types.NotFound{}) || fault.Is(err, &types.InvalidArgument{}) {
		object, err = vc.searchDatastores(ctx, id)
	}
	if err != nil {
		return disk{}, err
	}
	backing, ok := object.Config.Backing.(*types.BaseConfigInfoDiskFileBackingInfo)
	if !ok {
		return disk{}, fmt.Errorf("%w: it is not kept in a disk file", driver.ErrUnmanaged)
	}
	return disk{VStorageObjectConfigInfo: object.Config, backing: backing.BaseConfigInfoFileBackingInfo, vCenter: vc}, nil
}

// searchDatastores skips those that are down. The catalog remembers their disks.
func (vc *vCenter) searchDatastores(ctx context.Context, id string) (object types.VStorageObject, err error) {
	stores, err := vc.datastores(ctx)
	if err != nil {
		return object, err
	}
	for _, store := range stores {
		if !store.Summary.Accessible {
			continue
		}
		err := vc.call(ctx, func(client *vim25.Client) error {
			reply, err := methods.RetrieveVStorageObject(ctx, client, &types.RetrieveVStorageObject{
				This: opt.Val(client.ServiceContent.VStorageObjectManager), Id: types.ID{Id: id}, Datastore: store.Self,
			})
			object = opt.Val(reply).Returnval
			return err
		})
		if !fault.Is(err, &types.NotFound{}) {
			return object, err
		}
	}
	return object, driver.ErrVolumeNotFound
}
