package driver

import (
	"context"

	v1 "k8s.io/api/core/v1"
)

// LoadBalancerPlanner is a driver with load balancers.
type LoadBalancerPlanner interface {
	// PlanLoadBalancer reads the cloud and returns the changes that req calls
	// for. It writes nothing. It returns ErrUnmanaged for a Service that is
	// another controller's.
	PlanLoadBalancer(ctx context.Context, req LoadBalancerRequest) (Plan, error)
}

// LoadBalancerNamer is a driver whose load balancers are not named
// cloudprovider.DefaultLoadBalancerName.
type LoadBalancerNamer interface {
	LoadBalancerName(clusterName string, service *v1.Service) string
}

// Intent says what a plan is for.
type Intent int

// The intents. Only IntentEnsure may fail on a bad annotation.
const (
	// IntentEnsure wants the load balancer that the Service describes.
	IntentEnsure Intent = iota
	// IntentBackends wants the existing load balancer to serve the Nodes.
	IntentBackends
	// IntentDelete wants nothing left. The plan is empty only when no part of
	// any kind remains, whatever the Service's annotations now ask for.
	IntentDelete
)

// LoadBalancerRequest is the input to a plan.
type LoadBalancerRequest struct {
	Intent      Intent
	ClusterName string
	Service     *v1.Service
	// Previous is the Service as this process last ensured it, or else first
	// saw it. It is never nil. It shows what a user has changed where the
	// cloud cannot be asked.
	Previous *v1.Service
	// OptedIn is set if the Service allows changes that need an opt-in. Most
	// drivers only set Change.WithoutOptIn.
	OptedIn bool
	// Nodes are the candidate backends. They need not be Ready.
	Nodes []*v1.Node
	// Backends finds the instances of nodes in the core's shared inventory. It
	// leaves out Nodes with no usable provider ID, and instances that are
	// gone or unclaimed. An instance's state may be minutes old.
	Backends func(ctx context.Context, nodes []*v1.Node) ([]Backend, error)
	// Services returns the cluster's Services, for parts whose users the cloud
	// does not record. It may be nil, and fails if there is no cluster to read.
	Services func() ([]*v1.Service, error)
}

// Backend is a Node with its instance.
type Backend struct {
	Node     *v1.Node
	Instance Instance
}

// Plan is the way from what the cloud has to what is wanted.
type Plan struct {
	// Exists is set if the load balancer itself was found.
	Exists bool
	// Changes are applied in order, up to the first error. Any prefix of them
	// must leave a state that the next plan can finish or delete. Drift repair
	// stops at the first disruptive change, so put the harmless ones first.
	Changes []Change
	// Status is read after the changes have run, so an Apply may fill it in.
	Status *v1.LoadBalancerStatus

	// Shared names the parts that this Service uses, or stops using, together
	// with others. The core locks them before it applies any change, and plans
	// again under the lock if another Service held them in the meantime.
	Shared []string
	// AddsOnly promises that the plan takes nothing from a shared part and
	// tolerates another Service adding the same. Such plans run side by side.
	AddsOnly bool

	// Warnings become Warning Events on the Service.
	Warnings []string
	// Unchecked names the fields that the credentials may not read.
	Unchecked []string
}

// Verb says what a change does to a resource.
type Verb string

// The verbs.
const (
	Create Verb = "create"
	Update Verb = "update"
	Delete Verb = "delete"
)

// Fallback says what becomes of a change on a Service that has not opted in.
// A change needs the opt-in if the cloud's upstream manager would not make it
// and it is disruptive or widens access.
type Fallback int

// The fallbacks.
const (
	// Proceed applies the change: it needs no opt-in.
	Proceed Fallback = iota
	// Skip warns, and applies the other changes, which must not depend on it.
	Skip
	// Refuse fails the operation before any change is applied.
	Refuse
)

// Change is one step of a plan.
type Change struct {
	Verb Verb
	// Kind and Name identify the resource, and Detail the difference, for
	// people. They appear in logs and Events.
	Kind, Name, Detail string

	// Disruptive is set if the change drops traffic or changes the address.
	Disruptive   bool
	WithoutOptIn Fallback
	// Optional turns ErrForbidden from Apply into a warning.
	Optional bool
	// Replan drops the rest of the plan once this change is applied, and plans
	// again.
	Replan bool

	// Apply makes the change. It may hand results to later changes of its plan.
	Apply func(ctx context.Context) error
}
