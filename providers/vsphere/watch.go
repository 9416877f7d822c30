package vsphere

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// objectsPerPage keeps a reply within a call's timeout. vCenter may send fewer.
const objectsPerPage = 1000

// watch is a property collector and all that it has reported. It is asked for
// news rather than left waiting, so an answer is as fresh as a read of its own
// and an idle provider makes no calls. It is not safe for concurrent use.
type watch struct {
	client *vim25.Client
	began  time.Time
	// broken is set after an error, which may have cost an update.
	broken bool
	// earlier, from the watch before, knows the UUIDs and disks that vCenter has since lost.
	earlier *snapshot
	// withHardware adds the VMs' devices.
	withHardware bool

	collector   reference
	views       []reference
	datacenters []reference // none for all

	version  string
	entities map[reference]*entity // an entry is replaced, never changed
	snapshot *snapshot             // nil when entities has changed
}

// start sets the collector up in vCenter.
func (w *watch) start(ctx context.Context, datacenters []string) error {
	content := w.client.ServiceContent
	collector, err := methods.CreatePropertyCollector(ctx, w.client, &types.CreatePropertyCollector{This: content.PropertyCollector})
	if err != nil {
		return err
	}
	w.collector, w.entities = collector.Returnval, map[reference]*entity{}
	if w.datacenters, err = findDatacenters(ctx, w.client, datacenters); err != nil {
		return err
	}

	if err := w.addView(ctx, content.RootFolder, containerKinds); err != nil {
		return err
	}
	homes := w.datacenters
	if len(homes) == 0 {
		homes = []reference{content.RootFolder}
	}
	for _, home := range homes {
		if err := w.addView(ctx, home, []string{kindVM}); err != nil {
			return err
		}
	}
	_, err = methods.CreateFilter(lengthy(ctx), w.client, &types.CreateFilter{This: w.collector, Spec: w.filter()})
	return err
}

func findDatacenters(ctx context.Context, client *vim25.Client, names []string) ([]reference, error) {
	var refs []reference
	for _, name := range names {
		if ref := object.ReferenceFromString(name); ref != nil {
			refs = append(refs, *ref)
			continue
		}
		datacenter, err := find.NewFinder(client, false).Datacenter(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("finding datacenter %q: %w", name, err)
		}
		refs = append(refs, datacenter.Reference())
	}
	return refs, nil
}

func (w *watch) addView(ctx context.Context, container reference, kinds []string) error {
	view, err := methods.CreateContainerView(ctx, w.client, &types.CreateContainerView{
		This: *w.client.ServiceContent.ViewManager, Container: container, Type: kinds, Recursive: true,
	})
	if err != nil {
		return fmt.Errorf("viewing %s: %w", container, err)
	}
	w.views = append(w.views, view.Returnval)
	return nil
}

func (w *watch) filter() types.PropertyFilterSpec {
	properties := slices.Sorted(maps.Keys(setters))
	if w.withHardware {
		properties = slices.AppendSeq(properties, maps.Keys(hardwareSetters))
	}
	return types.PropertyFilterSpec{
		ObjectSet: slicesx.Map(w.views, func(view reference) types.ObjectSpec {
			contents := &types.TraversalSpec{Type: view.Type, Path: "view"}
			return types.ObjectSpec{Obj: view, Skip: new(true), SelectSet: []types.BaseSelectionSpec{contents}}
		}),
		PropSet: append(slicesx.Map(containerKinds, func(kind string) types.PropertySpec {
			return types.PropertySpec{Type: kind, PathSet: []string{"name", "parent"}}
		}), types.PropertySpec{Type: kindVM, PathSet: properties}),
	}
}

// catchUp returns the inventory as it is now. The first call reads all of it.
func (w *watch) catchUp(ctx context.Context) (*snapshot, error) {
	for more := true; more; {
		reply, err := w.nextPage(ctx)
		if err != nil {
			return nil, err
		}
		set := reply.Returnval
		if set == nil {
			break
		}
		for _, filter := range set.FilterSet {
			for _, update := range filter.ObjectSet {
				if err := w.apply(update); err != nil {
					return nil, err
				}
			}
		}
		w.version, more = set.Version, set.Truncated != nil && *set.Truncated
	}
	for _, datacenter := range w.datacenters {
		if w.entities[datacenter] == nil {
			return nil, fmt.Errorf("the configured %s is not visible; check the account's permissions", datacenter)
		}
	}
	if w.snapshot == nil {
		w.snapshot = newSnapshot(maps.Clone(w.entities))
	}
	return w.snapshot, nil
}

// nextPage is never retried: the page of a lost reply might not be sent again.
func (w *watch) nextPage(ctx context.Context) (*types.WaitForUpdatesExResponse, error) {
	if w.version == "" {
		ctx = lengthy(ctx)
	}
	return methods.WaitForUpdatesEx(ctx, methodNamer{w.client.Client}, &types.WaitForUpdatesEx{
		This: w.collector, Version: w.version,
		Options: &types.WaitOptions{MaxWaitSeconds: new(int32(0)), MaxObjectUpdates: objectsPerPage},
	})
}

func (w *watch) apply(update types.ObjectUpdate) error {
	w.snapshot = nil
	if update.Kind == types.ObjectUpdateKindLeave {
		delete(w.entities, update.Obj)
		return nil
	}
	for _, missing := range update.MissingSet {
		if expired, ok := missing.Fault.Fault.(*types.NotAuthenticated); ok {
			return soap.WrapVimFault(expired)
		}
	}
	e := entity{ref: update.Obj}
	if known := w.entities[update.Obj]; known != nil {
		e = *known
	} else if earlier := w.earlier.entities[update.Obj]; earlier != nil {
		e.uuid, e.hardware = earlier.uuid, earlier.hardware
	}
	for _, change := range update.ChangeSet {
		if set, watched := setters[change.Name]; watched {
			set(&e, change.Val)
		} else if set, watched := hardwareSetters[change.Name]; watched {
			set(&e, change.Val)
		}
	}
	w.entities[update.Obj] = &e
	return nil
}

// stop frees what start made. It can be called again if vCenter did not answer.
func (w *watch) stop(ctx context.Context) error {
	if w.collector != (reference{}) {
		_, err := methods.DestroyPropertyCollector(ctx, w.client, &types.DestroyPropertyCollector{This: w.collector})
		if err != nil && !isFault(err) {
			return err
		}
		w.collector = reference{}
	}
	for ; len(w.views) > 0; w.views = w.views[1:] {
		if _, err := methods.DestroyView(ctx, w.client, &types.DestroyView{This: w.views[0]}); err != nil && !isFault(err) {
			return err
		}
	}
	return nil
}
