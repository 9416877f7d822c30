package vsphere

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// specialKinds of datastore are not for ordinary disks.
var specialKinds = []string{"pmem", "vffs", "vsand"}

type datastore struct {
	Self    reference
	Summary types.DatastoreSummary
	vCenter *vCenter
	// writers are the hosts that can write to it now.
	writers map[reference]bool
}

// datastores reads those of every datacenter in the last inventory.
func (vc *vCenter) datastores(ctx context.Context) (stores []datastore, err error) {
	var datacenters []reference
	for ref := range vc.lastSnapshot().entities {
		if ref.Type == "Datacenter" {
			datacenters = append(datacenters, ref)
		}
	}
	var found []mo.Datastore
	if len(datacenters) > 0 {
		if found, err = retrieve[mo.Datastore](ctx, vc, datacenters, "datastore", types.PropertySpec{Type: "Datastore", PathSet: []string{"summary", "host"}}); err != nil {
			return nil, err
		}
	}
	for _, each := range found {
		store := datastore{Self: each.Self, Summary: each.Summary, vCenter: vc, writers: map[reference]bool{}}
		for _, host := range each.Host {
			m := host.MountInfo
			store.writers[host.Key] = m.AccessMode != string(types.HostMountModeReadOnly) && (m.Mounted == nil || *m.Mounted) && (m.Accessible == nil || *m.Accessible)
		}
		if !slices.Contains(specialKinds, strings.ToLower(store.Summary.Type)) {
			stores = append(stores, store)
		}
	}
	if len(stores) == 0 { // which would make every disk look deleted
		return nil, vc.blame(errors.New("no datastore is visible; check the account's permissions"))
	}
	slices.SortFunc(stores, func(a, b datastore) int { return strings.Compare(a.Summary.Name, b.Summary.Name) })
	return stores, nil
}

func (s datastore) serves(m vm) bool {
	return s.vCenter.sharesServerWith(m.vCenter) && s.writers[m.host]
}

// misses returns a VM that could not use the datastore.
func (s datastore) misses(vms []vm) (vm, bool) {
	return slicesx.First(vms, func(m vm) bool { return !s.serves(m) })
}

func (k disk) datastore(ctx context.Context) (datastore, error) {
	stores, err := k.vCenter.datastores(ctx)
	store, found := slicesx.First(stores, func(s datastore) bool { return s.Self == k.backing.Datastore })
	if err == nil && !found {
		err = fmt.Errorf("the datastore of %s is not visible; check the account's permissions", k.backing.FilePath)
	}
	return store, err
}
