package driver

import (
	"context"
	"net/netip"
)

// Router is a driver with pod routes. The core runs one write at a time for
// each destination.
type Router interface {
	// Routes returns the routes that may be this cluster's, or an error if the
	// answer could be incomplete.
	Routes(ctx context.Context, clusterName string) ([]Route, error)
	// CreateRoute succeeds if the route is already there, and replaces a
	// blackhole route to the same destination.
	CreateRoute(ctx context.Context, req RouteRequest) error
	// DeleteRoute removes a route that Routes has just returned. It succeeds
	// if the route is gone.
	DeleteRoute(ctx context.Context, clusterName string, route Route) error
}

// Route sends a range of addresses to an instance.
type Route struct {
	Name        string
	Destination netip.Prefix
	// Target holds a provider ID, which the core maps to a Node, or a Node name.
	Target Ref
	// Blackhole is set, in place of Target, if the cloud says that the target
	// is gone.
	Blackhole bool
}

// RouteRequest describes a route to create.
type RouteRequest struct {
	ClusterName string
	// NameHint is the same for all of a Node's routes.
	NameHint    string
	Destination netip.Prefix
	Target      Ref
	Instance    Instance
}
