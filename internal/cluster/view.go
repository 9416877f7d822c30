// Package cluster is the core's view of Kubernetes. Its parts arrive late, or
// never when a provider is used as a plain library.
package cluster

import (
	"errors"
	"fmt"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/cloudkeel/cloudkeel/internal/inventory"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// ErrUnavailable says that there is no synced cache to read.
var ErrUnavailable = errors.New("the cluster's objects are not cached yet (SetInformers must be called and its informers started)")

// View reads Nodes and Services from the shared informers.
type View struct {
	inventory *inventory.Inventory
	index     string

	attached atomic.Bool
	nodes    atomic.Pointer[coreinformers.NodeInformer]
	services atomic.Pointer[coreinformers.ServiceInformer]
}

// NewView returns a view of no cluster.
func NewView(provider string, inv *inventory.Inventory) *View {
	return &View{inventory: inv, index: "cloudkeel/" + provider}
}

// Attach notes that there is a cluster, even if its informers never arrive.
func (v *View) Attach() { v.attached.Store(true) }

// Attached reports whether there is a cluster.
func (v *View) Attached() bool { return v.attached.Load() }

// WatchNodes starts reading Nodes from factory, and reports deleted ones.
func (v *View) WatchNodes(factory informers.SharedInformerFactory, deleted func(*v1.Node)) error {
	var nodes coreinformers.NodeInformer = factory.Core().V1().Nodes()
	informer := nodes.Informer()
	if _, indexed := informer.GetIndexer().GetIndexers()[v.index]; !indexed {
		if err := informer.AddIndexers(cache.Indexers{v.index: v.indexKeys}); err != nil {
			return fmt.Errorf("indexing Nodes: %w", err)
		}
	}
	if err := onDelete(informer, deleted); err != nil {
		return fmt.Errorf("watching Nodes: %w", err)
	}
	v.nodes.Store(&nodes)
	return nil
}

// WatchServices starts reading Services from factory, and reports deleted ones.
func (v *View) WatchServices(factory informers.SharedInformerFactory, deleted func(*v1.Service)) error {
	var services coreinformers.ServiceInformer = factory.Core().V1().Services()
	if err := onDelete(services.Informer(), deleted); err != nil {
		return fmt.Errorf("watching Services: %w", err)
	}
	v.services.Store(&services)
	return nil
}

func onDelete[T any](informer cache.SharedIndexInformer, deleted func(T)) error {
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(obj any) {
		if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = tombstone.Obj
		}
		if typed, ok := obj.(T); ok {
			deleted(typed)
		}
	}})
	return err
}

// indexKeys returns no error, since the informer would panic on one.
func (v *View) indexKeys(obj any) ([]string, error) {
	var names []string
	if node, ok := obj.(*v1.Node); ok {
		keys, _ := v.inventory.Keys(inventory.RefOf(node))
		for _, key := range keys {
			names = append(names, string(key))
		}
	}
	return names, nil
}

func (v *View) syncedNodes() (coreinformers.NodeInformer, error) {
	nodes := v.nodes.Load()
	if nodes == nil || !(*nodes).Informer().HasSynced() {
		return nil, ErrUnavailable
	}
	return *nodes, nil
}

// List returns the Nodes that match selector. With Get it makes a NodeLister.
func (v *View) List(selector labels.Selector) ([]*v1.Node, error) {
	nodes, err := v.syncedNodes()
	if err != nil {
		return nil, err
	}
	return nodes.Lister().List(selector)
}

// Get returns the named Node.
func (v *View) Get(name string) (*v1.Node, error) {
	nodes, err := v.syncedNodes()
	if err != nil {
		return nil, err
	}
	return nodes.Lister().Get(name)
}

// Count returns how many Nodes match, or 0 if they cannot be read.
func (v *View) Count(match func(*v1.Node) bool) int {
	nodes, _ := v.List(labels.Everything())
	count := 0
	for _, node := range nodes {
		if match(node) {
			count++
		}
	}
	return count
}

// NodesByKey returns the Nodes that look for their instance under any of keys.
func (v *View) NodesByKey(keys ...inventory.Key) ([]*v1.Node, error) {
	nodes, err := v.syncedNodes()
	if err != nil {
		return nil, err
	}
	var found []*v1.Node
	for _, key := range keys {
		objects, err := nodes.Informer().GetIndexer().ByIndex(v.index, string(key))
		if err != nil {
			return nil, err
		}
		for _, obj := range objects {
			found = append(found, obj.(*v1.Node))
		}
	}
	return found, nil
}

// RefByName returns the best reference to the named Node's instance.
func (v *View) RefByName(name string) driver.Ref {
	if node, err := v.Get(name); err == nil {
		return inventory.RefOf(node)
	}
	return driver.Ref{Name: name}
}

// RefByID returns a reference to the instance, with its Node if there is one.
func (v *View) RefByID(providerID string) driver.Ref {
	ref := driver.Ref{ProviderID: providerID}
	if keys, err := v.inventory.Keys(ref); err == nil {
		if nodes, _ := v.NodesByKey(keys...); len(nodes) > 0 {
			ref.Name, ref.Node = nodes[0].Name, nodes[0]
		}
	}
	return ref
}

// Synced reports whether the Nodes can be read.
func (v *View) Synced() bool {
	_, err := v.syncedNodes()
	return err == nil
}

// Service returns the named Service.
func (v *View) Service(namespace, name string) (*v1.Service, error) {
	services := v.services.Load()
	if services == nil || !(*services).Informer().HasSynced() {
		return nil, ErrUnavailable
	}
	return (*services).Lister().Services(namespace).Get(name)
}

// Services returns every Service.
func (v *View) Services() ([]*v1.Service, error) {
	services := v.services.Load()
	if services == nil || !(*services).Informer().HasSynced() {
		return nil, ErrUnavailable
	}
	return (*services).Lister().List(labels.Everything())
}
