package vsphere

import (
	"slices"

	"github.com/vmware/govmomi/pbm/methods"
	pbm "github.com/vmware/govmomi/pbm/types"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// The datastores, with most room first.
const (
	ClusterDatastore = "cluster-only" // VMFS, on the cluster's hosts
	VMFSDatastore    = "shared-vmfs"  // this and the rest: on every host of Datacenter
	NFSDatastore     = "shared-nfs"
	VSANDatastore    = "VSANDatastore"
)

// Policies holds the datastores that meet each storage policy.
var Policies = map[string][]string{
	"Gold":       {NFSDatastore, VSANDatastore},
	"RAID-5":     {VSANDatastore},
	"IO control": {VMFSDatastore},
	"Encryption": {NFSDatastore},
	"Platinum":   {},
}

// PolicyID returns the ID of the named policy.
func PolicyID(name string) string { return "id-of-" + name }

func datastoreRef(name string) types.ManagedObjectReference {
	return types.ManagedObjectReference{Type: "Datastore", Value: "datastore-" + name}
}

// addDatastores makes no folders, as no disk here has a file.
func (s *Server) addDatastores() {
	datacenter := s.datacenterOf(s.entities[Cluster])
	for i, each := range []struct{ name, kind string }{{ClusterDatastore, "VMFS"}, {VMFSDatastore, "VMFS"}, {NFSDatastore, "NFS"}, {VSANDatastore, "vsan"}} {
		store := &simulator.Datastore{}
		store.Self, store.Name, store.Parent = datastoreRef(each.name), each.name, &datacenter.DatastoreFolder
		store.Summary = types.DatastoreSummary{
			Datastore: &store.Self, Name: each.name, Type: each.kind, Url: "ds:///vmfs/volumes/" + each.name + "/",
			Accessible: true, MaintenanceMode: "normal", FreeSpace: int64(4-i) * 100 * driver.GiB,
		}
		for _, host := range []string{ClusterHost, PlainHost, StandaloneHost} {
			if host != StandaloneHost || each.name != ClusterDatastore {
				store.Host = append(store.Host, types.DatastoreHostMount{Key: s.entities[host].Reference(), MountInfo: types.HostMountInfo{AccessMode: "readWrite"}})
			}
		}
		s.model.Map().Put(store)
		datacenter.Datastore = append(datacenter.Datastore, store.Self)
	}
}

// datastore returns nil if there is none. Its summary changes under inventoryMu.
func (s *Server) datastore(ref types.ManagedObjectReference) *simulator.Datastore {
	store, _ := s.model.Map().Get(ref).(*simulator.Datastore)
	return store
}

// EditDatastore changes a datastore's summary.
func (s *Server) EditDatastore(name string, edit func(*types.DatastoreSummary)) {
	s.inventoryMu.Lock()
	defer s.inventoryMu.Unlock()
	s.editDatastore(s.datastore(datastoreRef(name)), edit)
}

func (s *Server) editDatastore(store *simulator.Datastore, edit func(*types.DatastoreSummary)) {
	s.model.Map().WithLock(s.context(), store, func() { edit(&store.Summary) })
}

func meets(datastore, policyID string) bool {
	for name, stores := range Policies {
		if PolicyID(name) == policyID {
			return slices.Contains(stores, datastore)
		}
	}
	return false
}

func (*storage) PbmQueryProfile(req *pbm.PbmQueryProfile) soap.HasFault {
	reply := &pbm.PbmQueryProfileResponse{}
	for name := range Policies {
		if req.ResourceType.ResourceType == "STORAGE" && req.ProfileCategory == "REQUIREMENT" {
			reply.Returnval = append(reply.Returnval, pbm.PbmProfileId{UniqueId: PolicyID(name)})
		}
	}
	return &methods.PbmQueryProfileBody{Res: reply}
}

func (*storage) PbmRetrieveContent(req *pbm.PbmRetrieveContent) soap.HasFault {
	reply := &pbm.PbmRetrieveContentResponse{}
	for name := range Policies {
		if id := (pbm.PbmProfileId{UniqueId: PolicyID(name)}); slices.Contains(req.ProfileIds, id) {
			reply.Returnval = append(reply.Returnval, &pbm.PbmCapabilityProfile{PbmProfile: pbm.PbmProfile{ProfileId: id, Name: name}})
		}
	}
	return &methods.PbmRetrieveContentBody{Res: reply}
}

func (st *storage) PbmCheckRequirements(req *pbm.PbmCheckRequirements) soap.HasFault {
	reply := &pbm.PbmCheckRequirementsResponse{}
	for _, hub := range req.HubsToSearch {
		verdict := pbm.PbmPlacementCompatibilityResult{Hub: hub}
		store := st.server.datastore(types.ManagedObjectReference{Type: hub.HubType, Value: hub.HubId})
		for _, requirement := range req.PlacementSubjectRequirement {
			byProfile, ok := requirement.(*pbm.PbmPlacementCapabilityProfileRequirement)
			if !ok || store == nil {
				return &methods.PbmCheckRequirementsBody{Fault_: simulator.Fault("", &types.InvalidArgument{})}
			}
			if !meets(store.Name, byProfile.ProfileId.UniqueId) {
				verdict.Error = append(verdict.Error, types.LocalizedMethodFault{
					Fault: &pbm.PbmCompatibilityCheckFault{Hub: hub}, LocalizedMessage: "Datastore does not satisfy required properties.",
				})
			}
		}
		reply.Returnval = append(reply.Returnval, verdict)
	}
	return &methods.PbmCheckRequirementsBody{Res: reply}
}

func (st *storage) PbmQueryAssociatedProfile(req *pbm.PbmQueryAssociatedProfile) soap.HasFault {
	reply := &pbm.PbmQueryAssociatedProfileResponse{}
	st.server.WithDisks(func(d *Disks) {
		if disk := d.ByID[req.Entity.Key]; disk != nil && disk.PolicyID != "" && req.Entity.ObjectType == "virtualDiskUUID" {
			reply.Returnval = []pbm.PbmProfileId{{UniqueId: disk.PolicyID}}
		}
	})
	return &methods.PbmQueryAssociatedProfileBody{Res: reply}
}
