package vsphere

import (
	"context"
	"errors"
	"fmt"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vapi/tags"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

// The tag categories.
const (
	ZoneCategory   = "k8s-zone"
	RegionCategory = "k8s-region"
)

// The inventory. Each of upstream's three ways to a zone has a place in it.
const (
	Datacenter      = "DC0" // region-0
	Cluster         = "DC0_C0"
	ClusterHost     = "DC0_C0_H0" // zone-host, which the cluster's zone-cluster overwrites
	PlainHost       = "DC0_C0_H1"
	StandaloneHost  = "DC0_H0"
	Pool            = "pool"    // on the standalone host; zone-pool
	Folder          = "workers" // inside another folder; zone-folder
	OtherDatacenter = "DC1"     // no tags
	OtherHost       = "DC1_H0"
)

// furnish adds a pool, folders and tags through vcsim's API.
func (s *Server) furnish() error {
	ctx := context.Background()
	client, err := govmomi.NewClient(ctx, s.vcsim.URL, false)
	if err != nil {
		return err
	}
	s.index()
	teams, err := object.NewFolder(client.Client, s.datacenterOf(s.entities[Cluster]).VmFolder).CreateFolder(ctx, "teams")
	if err != nil {
		return err
	}
	if _, err := teams.CreateFolder(ctx, Folder); err != nil {
		return err
	}
	if _, err := object.NewResourcePool(client.Client, s.rootPoolOf(StandaloneHost)).Create(ctx, Pool, types.DefaultResourceConfigSpec()); err != nil {
		return err
	}
	s.index()

	restClient := rest.NewClient(client.Client)
	if err := restClient.Login(ctx, s.vcsim.URL.User); err != nil {
		return err
	}
	s.tags = tags.NewManager(restClient)
	return errors.Join(
		s.Tag(Datacenter, "owner", "platform"),
		s.Tag(Datacenter, RegionCategory, "region-0"),
		s.Tag(Cluster, ZoneCategory, "zone-cluster"),
		s.Tag(ClusterHost, ZoneCategory, "zone-host"),
		s.Tag(Pool, ZoneCategory, "zone-pool"),
		s.Tag(Folder, ZoneCategory, "zone-folder"),
	)
}

func (s *Server) index() {
	for _, kind := range []string{"Datacenter", "Folder", "ClusterComputeResource", "HostSystem", "ResourcePool"} {
		for _, e := range s.model.Map().All(kind) {
			s.entities[e.Entity().Name] = e
		}
	}
}

func (s *Server) datacenterOf(e mo.Entity) *simulator.Datacenter {
	for {
		if datacenter, ok := e.(*simulator.Datacenter); ok {
			return datacenter
		}
		e = s.model.Map().Get(*e.Entity().Parent).(mo.Entity)
	}
}

func (s *Server) rootPoolOf(host string) types.ManagedObjectReference {
	parent := s.model.Map().Get(*s.entities[host].Entity().Parent)
	if cluster, ok := parent.(*simulator.ClusterComputeResource); ok {
		return *cluster.ResourcePool
	}
	return *parent.(*mo.ComputeResource).ResourcePool
}

// Reference returns the named entity's, as in "Datacenter:datacenter-2".
func (s *Server) Reference(name string) string { return s.entities[name].Reference().String() }

// Tag attaches a tag to the named entity, and makes it and its category if needed.
func (s *Server) Tag(entity, category, tag string) (err error) {
	s.inventoryMu.Lock()
	defer s.inventoryMu.Unlock()
	ctx, key := context.Background(), category+"/"+tag
	if s.entities[entity] == nil {
		return fmt.Errorf("no entity is named %q", entity)
	}
	if s.tagIDs[category] == "" {
		if s.tagIDs[category], err = s.tags.CreateCategory(ctx, &tags.Category{Name: category, Cardinality: "SINGLE"}); err != nil {
			return err
		}
	}
	if s.tagIDs[key] == "" {
		if s.tagIDs[key], err = s.tags.CreateTag(ctx, &tags.Tag{Name: tag, CategoryID: s.tagIDs[category]}); err != nil {
			return err
		}
	}
	return s.tags.AttachTag(ctx, s.tagIDs[key], s.entities[entity])
}
