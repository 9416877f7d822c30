// Package syncednodes stops a leak in the stock Service controller, which keeps
// the Nodes that it last gave each Service even after the Service is deleted.
// It can go when https://github.com/kubernetes/kubernetes/issues/137151 is fixed.
package syncednodes

import (
	"maps"
	"reflect"
	"sync"

	v1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	servicecontroller "k8s.io/cloud-provider/controllers/service"
)

// Record is the controller's own map, by namespace/name, and its lock.
type Record struct {
	mu    *sync.Mutex
	nodes *map[string][]*v1.Node
}

// Of reaches into the controller, which has no other way in. It finds nothing
// in a version whose fields have other names or types.
func Of(controller *servicecontroller.Controller) (_ Record, found bool) {
	r := Record{field[sync.Mutex](controller, "lastSyncedNodesLock"), field[map[string][]*v1.Node](controller, "lastSyncedNodes")}
	return r, r.mu != nil && r.nodes != nil
}

func field[T any](controller *servicecontroller.Controller, name string) *T {
	f := reflect.ValueOf(controller).Elem().FieldByName(name)
	if !f.IsValid() || f.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(f.Addr().UnsafePointer())
}

// Prune forgets the Services that are gone. To forget one too soon would cost
// no more than a needless sync of its backends.
func (r Record) Prune(services corelisters.ServiceLister) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(*r.nodes, func(key string, _ []*v1.Node) bool {
		name, _ := cache.ParseObjectName(key) // it was made from one
		_, err := services.Services(name.Namespace).Get(name.Name)
		return err != nil
	})
}
