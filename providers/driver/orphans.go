package driver

import (
	"context"

	v1 "k8s.io/api/core/v1"
)

// FootprintLister is a LoadBalancerPlanner that can find load balancers without
// being given their Services. The core decides which are orphans, and which of
// those may be deleted.
type FootprintLister interface {
	// ListFootprints returns what a manager has made for Services, living or
	// not, or an error if the answer could be incomplete. It leaves out what is
	// marked as another cluster's or controller's, and writes nothing.
	ListFootprints(ctx context.Context, req FootprintRequest) ([]Footprint, error)
}

// FootprintRequest describes the cluster to list for.
type FootprintRequest struct {
	ClusterName string
	// Backends holds each Node whose instance was found and is not unclaimed.
	Backends []Backend
}

// Footprint is what the cloud holds for one Service, or a part that shows no
// link to the rest.
type Footprint struct {
	// Name is the same in every listing, and no other footprint has it.
	// Operators type it.
	Name string
	// Service is "namespace/name", if the parts record it. It is for people.
	Service string
	// Parts is never empty. It leaves out what other Services share.
	Parts []Part
	Mark  Mark

	// ClaimedBy reports, without I/O, whether the Service owns or asks for any
	// of the parts. In doubt it says yes.
	ClaimedBy func(*v1.Service) bool
	// Targets, if set, returns the provider IDs of the instances that the parts
	// serve. One that lives and is no Node keeps the footprint unproven.
	Targets func(ctx context.Context) ([]string, error)
	// PlanDeletion is PlanLoadBalancer with IntentDelete: it reads the cloud
	// anew, and the core repeats it until it is empty. It must spare all that
	// services need, even one with the name of the footprint's own.
	PlanDeletion func(ctx context.Context, services []*v1.Service) (Plan, error)
}

// Part is one cloud resource, named as in a Change.
type Part struct {
	Kind, Name string
}

// Mark is what a footprint shows of the cluster that it was made for.
type Mark struct {
	// Cluster is the cluster's name or ID, or empty if the parts bear none.
	Cluster string
	// Confirmed is set if more than a flag or the config says that Cluster means
	// the cluster at hand: it was read from Kubernetes, or Backends bear it too.
	Confirmed bool
}
