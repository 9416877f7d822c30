package vsphere

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/vmware/govmomi/pbm"
	_ "github.com/vmware/govmomi/pbm/simulator" // the policy service's endpoint
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
	"github.com/vmware/govmomi/vslm"
	vslmmethods "github.com/vmware/govmomi/vslm/methods"
	_ "github.com/vmware/govmomi/vslm/simulator" // the catalog's endpoint
	vslmtypes "github.com/vmware/govmomi/vslm/types"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	longestDiskName = 80
	catalogPage     = 500
)

// Disk is a first-class disk.
type Disk struct {
	ID, Name, Datastore, Format, PolicyID string
	MiB                                   int64
	// Unindexed is set while the catalog lacks it.
	Unindexed bool
}

func (d *Disk) file() string { return fmt.Sprintf("[%s] fcd/%s.vmdk", d.Datastore, d.ID) }

// uuid is unlike the ID, as in vCenter.
func (d *Disk) uuid() string { return "6000C29a" + d.ID[8:] }

func (d *Disk) object() types.VStorageObject {
	backing := &types.BaseConfigInfoDiskFileBackingInfo{ProvisioningType: d.Format}
	backing.Datastore, backing.FilePath = datastoreRef(d.Datastore), d.file()
	return types.VStorageObject{Config: types.VStorageObjectConfigInfo{
		BaseConfigInfo: types.BaseConfigInfo{Id: types.ID{Id: d.ID}, Name: d.Name, Backing: backing}, CapacityInMB: d.MiB,
	}}
}

// Disks is the state of storage.
type Disks struct {
	ByID map[string]*Disk
	// CatalogLags has new disks start unindexed.
	CatalogLags bool
	// Hold, if set, keeps new tasks running until it is closed.
	Hold chan struct{}
}

// serial is shared, so that no two vCenters have a disk ID in common.
var serial atomic.Int64

// Add gives the disk an ID.
func (d *Disks) Add(disk Disk) *Disk {
	n := serial.Add(1)
	disk.ID = fmt.Sprintf("%08x-fcd0-4000-8000-%012x", n, n)
	d.ByID[disk.ID] = &disk
	return &disk
}

// WithDisks runs f while no call on storage does.
func (s *Server) WithDisks(f func(*Disks)) {
	s.inventoryMu.Lock()
	defer s.inventoryMu.Unlock()
	f(&s.disks)
}

// Resources implements sim.Cloud.
func (s *Server) Resources() (names []string) {
	s.WithDisks(func(d *Disks) {
		for _, disk := range d.ByID {
			names = append(names, disk.Datastore+"/"+disk.Name)
		}
	})
	slices.Sort(names)
	return names
}

// storage takes the calls on disks, policies and VMs' devices from vcsim, which
// checks next to nothing of them.
type storage struct {
	types.ManagedObjectReference
	server *Server
	// target is the object that the call is on.
	target types.ManagedObjectReference
}

func (s *Server) serveStorage() {
	s.disks.ByID = map[string]*Disk{}
	s.addDatastores()
	divert := func(ctx *simulator.Context, method *simulator.Method) (mo.Reference, types.BaseMethodFault) {
		switch method.This.Type {
		case "VcenterVStorageObjectManager", "VslmVStorageObjectManager", "PbmProfileProfileManager", "PbmPlacementSolver", "VirtualMachine":
			st := &storage{types.ManagedObjectReference{Type: "Storage", Value: "strict"}, s, method.This}
			method.This = st.Reference() // or the session would find vcsim's own
			return st, nil
		}
		return keepDepartures(ctx, method)
	}
	s.model.Map().Handler = divert
	for _, path := range []string{pbm.Path, vslm.Path} {
		s.model.Service.Context.For(path).Map.Handler = divert
	}
}

// task runs work under inventoryMu. Each has an entity of its own, since vcsim
// keeps that locked.
func (st *storage) task(ctx *simulator.Context, name string, work func() (types.AnyType, types.BaseMethodFault)) types.ManagedObjectReference {
	var hold chan struct{}
	st.server.WithDisks(func(d *Disks) { hold = d.Hold })
	entity := types.ManagedObjectReference{Type: st.target.Type, Value: fmt.Sprint("subject-", serial.Add(1))}
	return simulator.CreateTask(entity, name, func(*simulator.Task) (result types.AnyType, fault types.BaseMethodFault) {
		if hold != nil {
			<-hold
		}
		st.server.WithDisks(func(*Disks) { result, fault = work() })
		return result, fault
	}).Run(ctx)
}

func policyIn(profile []types.BaseVirtualMachineProfileSpec) string {
	for _, spec := range profile {
		if defined, ok := spec.(*types.VirtualMachineDefinedProfileSpec); ok {
			return defined.ProfileId
		}
	}
	return ""
}

func (st *storage) CreateDiskTask(ctx *simulator.Context, req *types.CreateDisk_Task) soap.HasFault {
	task := st.task(ctx, "createDisk", func() (types.AnyType, types.BaseMethodFault) { return st.server.createDisk(req.Spec) })
	return &methods.CreateDisk_TaskBody{Res: &types.CreateDisk_TaskResponse{Returnval: task}}
}

func (s *Server) createDisk(spec types.VslmCreateSpec) (types.AnyType, types.BaseMethodFault) {
	backing, ok := spec.BackingSpec.(*types.VslmCreateSpecDiskFileBackingSpec)
	if !ok || s.datastore(backing.Datastore) == nil {
		return nil, &types.InvalidArgument{InvalidProperty: "backingSpec"}
	}
	store := s.datastore(backing.Datastore)
	disk := Disk{
		Name: spec.Name, Datastore: store.Name, Format: cmp.Or(backing.ProvisioningType, "thin"), PolicyID: policyIn(spec.Profile), Unindexed: s.disks.CatalogLags,
	}
	switch {
	case spec.Name == "" || len(spec.Name) > longestDiskName || spec.CapacityInMB < 1 || disk.PolicyID != "" && !meets(store.Name, disk.PolicyID),
		!slices.Contains(types.BaseConfigInfoDiskFileBackingInfoProvisioningType("").Strings(), disk.Format):
		return nil, &types.InvalidArgument{InvalidProperty: "spec"}
	case !store.Summary.Accessible:
		return nil, &types.InaccessibleDatastore{}
	}
	if fault := s.resize(&disk, spec.CapacityInMB); fault != nil {
		return nil, fault
	}
	return s.disks.Add(disk).object(), nil
}

// resize takes a thick disk's room from its datastore, or gives it back.
func (s *Server) resize(disk *Disk, mebibytes int64) types.BaseMethodFault {
	if store, more := s.datastore(datastoreRef(disk.Datastore)), (mebibytes-disk.MiB)*driver.MiB; disk.Format != "thin" {
		if more > store.Summary.FreeSpace {
			return &types.NoDiskSpace{Datastore: store.Name}
		}
		s.editDatastore(store, func(summary *types.DatastoreSummary) { summary.FreeSpace -= more })
	}
	disk.MiB = mebibytes
	return nil
}

// diskOn takes no datastore to mean the catalog's.
func (s *Server) diskOn(datastore *types.ManagedObjectReference, id types.ID) (*Disk, types.BaseMethodFault) {
	switch disk := s.disks.ByID[id.Id]; {
	case disk == nil || datastore == nil && disk.Unindexed || datastore != nil && *datastore != datastoreRef(disk.Datastore):
		return nil, &types.NotFound{}
	case !s.datastore(datastoreRef(disk.Datastore)).Summary.Accessible:
		return nil, &types.InaccessibleDatastore{}
	default:
		return disk, nil
	}
}

// changeDetached is a task on a disk that no VM may hold.
func (st *storage) changeDetached(ctx *simulator.Context, name string, datastore types.ManagedObjectReference, id types.ID,
	change func(*Disk) types.BaseMethodFault) types.ManagedObjectReference {
	return st.task(ctx, name, func() (types.AnyType, types.BaseMethodFault) {
		disk, fault := st.server.diskOn(&datastore, id)
		switch {
		case fault != nil:
			return nil, fault
		case st.server.isHeld(disk):
			return nil, &types.InvalidState{}
		}
		return nil, change(disk)
	})
}

func (st *storage) DeleteVStorageObjectTask(ctx *simulator.Context, req *types.DeleteVStorageObject_Task) soap.HasFault {
	task := st.changeDetached(ctx, "deleteVStorageObject", req.Datastore, req.Id, func(disk *Disk) types.BaseMethodFault {
		delete(st.server.disks.ByID, disk.ID)
		return st.server.resize(disk, 0)
	})
	return &methods.DeleteVStorageObject_TaskBody{Res: &types.DeleteVStorageObject_TaskResponse{Returnval: task}}
}

func (st *storage) ExtendDiskTask(ctx *simulator.Context, req *types.ExtendDisk_Task) soap.HasFault {
	task := st.changeDetached(ctx, "extendDisk", req.Datastore, req.Id, func(disk *Disk) types.BaseMethodFault {
		if req.NewCapacityInMB <= disk.MiB {
			return &types.InvalidArgument{InvalidProperty: "newCapacityInMB"}
		}
		return st.server.resize(disk, req.NewCapacityInMB)
	})
	return &methods.ExtendDisk_TaskBody{Res: &types.ExtendDisk_TaskResponse{Returnval: task}}
}

func (st *storage) retrieve(datastore *types.ManagedObjectReference, id types.ID) (types.VStorageObject, *soap.Fault) {
	st.server.inventoryMu.Lock()
	defer st.server.inventoryMu.Unlock()
	disk, fault := st.server.diskOn(datastore, id)
	if fault != nil {
		return types.VStorageObject{}, simulator.Fault("", fault)
	}
	return disk.object(), nil
}

func (st *storage) RetrieveVStorageObject(req *types.RetrieveVStorageObject) soap.HasFault {
	object, fault := st.retrieve(&req.Datastore, req.Id)
	if fault != nil {
		return &methods.RetrieveVStorageObjectBody{Fault_: fault}
	}
	return &methods.RetrieveVStorageObjectBody{Res: &types.RetrieveVStorageObjectResponse{Returnval: object}}
}

func (st *storage) VslmRetrieveVStorageObject(req *vslmtypes.VslmRetrieveVStorageObject) soap.HasFault {
	object, fault := st.retrieve(nil, req.Id)
	if fault != nil {
		return &vslmmethods.VslmRetrieveVStorageObjectBody{Fault_: fault}
	}
	return &vslmmethods.VslmRetrieveVStorageObjectBody{Res: &vslmtypes.VslmRetrieveVStorageObjectResponse{Returnval: object}}
}

func (st *storage) VslmListVStorageObjectForSpec(req *vslmtypes.VslmListVStorageObjectForSpec) soap.HasFault {
	st.server.inventoryMu.Lock()
	defer st.server.inventoryMu.Unlock()
	all := st.server.disks.ByID
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(id string) bool { return all[id].Unindexed })
	for _, q := range req.Query {
		switch condition := fmt.Sprint(q.QueryField, " ", q.QueryOperator, " ", len(q.QueryValue)); condition {
		case "name equals 1":
			ids = slices.DeleteFunc(ids, func(id string) bool { return all[id].Name != q.QueryValue[0] })
		case "id greaterThan 1":
			ids = slices.DeleteFunc(ids, func(id string) bool { return id <= q.QueryValue[0] })
		default:
			return &vslmmethods.VslmListVStorageObjectForSpecBody{Fault_: simulator.Fault(condition, &types.InvalidArgument{InvalidProperty: "query"})}
		}
	}
	size := min(len(ids), int(req.MaxResult), catalogPage)
	page := &vslmtypes.VslmVsoVStorageObjectQueryResult{AllRecordsReturned: size == len(ids)}
	for _, id := range ids[:size] {
		page.QueryResults = append(page.QueryResults, vslmtypes.VslmVsoVStorageObjectResult{Id: types.ID{Id: id}, Name: all[id].Name, CapacityInMB: all[id].MiB})
	}
	return &vslmmethods.VslmListVStorageObjectForSpecBody{Res: &vslmtypes.VslmListVStorageObjectForSpecResponse{Returnval: page}}
}
