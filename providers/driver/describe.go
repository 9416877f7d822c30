package driver

import (
	"context"

	v1 "k8s.io/api/core/v1"
)

// AddressFinder is a driver whose instances can exist while their addresses are
// unknown, as when an agent in the guest reports them. The core asks it instead
// of reading Instance.Addresses, and never to decide whether an instance exists.
type AddressFinder interface {
	// Addresses may answer from what the driver last read. An error keeps a
	// new Node uninitialised, and leaves another its addresses.
	Addresses(ctx context.Context, ref Ref, instance Instance) ([]v1.NodeAddress, error)
}

// ZoneFinder is a driver whose zones come from a service that can fail apart
// from its instances. The core asks it instead of reading Instance.Zone and
// Instance.Region, and never to decide whether an instance exists.
type ZoneFinder interface {
	// Zone may answer from what the driver last read. An error keeps a new
	// Node uninitialised, and does not affect another.
	Zone(ctx context.Context, ref Ref, instance Instance) (zone, region string, err error)
}
