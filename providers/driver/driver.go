// Package driver is the contract that a cloud implements.
//
// A driver translates between this contract and one cloud's API. Caching,
// locking, waiting and the decision to delete a Node belong to package
// providers, which turns any driver into a cloudprovider.Interface.
//
// Only [Driver] is required. The other interfaces are found by type assertion.
// Every method must be safe for concurrent use, must honour its context, and
// must leave the Kubernetes objects it is given unchanged.
package driver

import "context"

// Driver finds a cloud's instances.
type Driver interface {
	// ParseProviderID returns the canonical form of id, without I/O. All
	// spellings of one instance's ID give the same result, which is itself a
	// valid ID. A malformed ID, or one of another cloud, is an error other
	// than ErrNotFound.
	ParseProviderID(id string) (string, error)

	// Instance reads one instance from the cloud, never from a cache. It
	// returns ErrNotFound only if the cloud answered that there is none.
	Instance(ctx context.Context, ref Ref) (Instance, error)
}

// Capability names something that a driver may offer.
type Capability string

// The capabilities, each with the interface that provides it.
const (
	Instances     Capability = "instances"      // Driver
	Listing       Capability = "listing"        // Lister
	LocalInstance Capability = "local-instance" // LocalIdentifier
	LoadBalancers Capability = "load-balancers" // LoadBalancerPlanner
	Orphans       Capability = "orphans"        // FootprintLister
	Routes        Capability = "routes"         // Router
	PodCIDRs      Capability = "pod-cidrs"      // PodCIDRReporter
	Keys          Capability = "keys"           // KeyService
	Volumes       Capability = "volumes"        // VolumeProvider
)

// Switchable is a driver whose configuration can turn a capability off.
type Switchable interface {
	Disabled(Capability) bool
}

// AccountNamer is a driver whose Kubernetes client must act as another service
// account than "<provider>-cloud-provider", because clusters have roles for it.
type AccountNamer interface {
	ServiceAccount() string
}
