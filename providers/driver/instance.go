package driver

import (
	"context"

	v1 "k8s.io/api/core/v1"
)

// Ref identifies an instance: by ProviderID if that is set, otherwise by Name.
type Ref struct {
	// ProviderID is as the user wrote it. ParseProviderID has accepted it.
	ProviderID string
	// Name is a Node name.
	Name string
	// Node is the Node in question, or nil if there is none.
	Node *v1.Node
}

// State is an instance's place in its life.
type State string

// The states. All but Terminated keep the Node.
const (
	// Running instances can take traffic.
	Running State = "running"
	// Changing instances are starting, stopping or being deleted.
	Changing State = "changing"
	// Stopped instances get the shutdown taint.
	Stopped State = "stopped"
	// Terminated instances can never run again. Their Node is deleted with no
	// further proof.
	Terminated State = "terminated"
)

// Instance is a machine in the cloud.
type Instance struct {
	// ProviderID is the spelling that a new Node gets.
	ProviderID string
	// NodeName is the name that the instance's Node has by convention.
	NodeName string
	// Aliases lets a listing answer lookups by name. It holds exactly the
	// names (see Aliaser) for which Driver.Instance finds this instance.
	Aliases []string

	State  State
	Type   string
	Zone   string
	Region string
	// Addresses holds every address, best first. The framework narrows them
	// to the kubelet's --node-ip.
	Addresses []v1.NodeAddress
	// Labels are added to a new Node. See Labeler for those that cost a call.
	Labels map[string]string

	// Interfaces lists the network interfaces, the primary one first.
	Interfaces []Interface
	// PodCIDRs are the ranges that the cloud sends to this instance for its
	// pods, best first. See PodCIDRReporter.
	PodCIDRs []string
	// FirewallGroups holds the security groups or network tags.
	FirewallGroups []string
	// Unclaimed is set if the cloud marks a cluster's instances and this one
	// lacks our mark. It can be a Node, but never a load balancer's backend.
	Unclaimed bool
}

// Interface is a network interface of an instance.
type Interface struct {
	ID string
	// Subnet is set by drivers that need it.
	Subnet string
	// Forwards is set if it may carry traffic for addresses not its own.
	Forwards bool
}

// Lister is a driver that can read many instances for the price of a few.
type Lister interface {
	// ListInstances returns the instances that may be Nodes, or an error if
	// any page failed. What it leaves out is read singly, never taken as gone.
	ListInstances(ctx context.Context) ([]Instance, error)
}

// Aliaser is a driver that finds a Node without a provider ID by something
// other than its exact name.
type Aliaser interface {
	// Aliases returns, without I/O, what to look for in Instance.Aliases, best
	// first. Without an Aliaser, that is ref.Name.
	Aliases(ref Ref) []string
}

// Labeler is a driver whose Node labels need further calls.
type Labeler interface {
	// NodeLabels returns labels for node, and may leave out those it has. An
	// error keeps a new Node uninitialised.
	NodeLabels(ctx context.Context, instance Instance, node *v1.Node) (map[string]string, error)
}

// Scoper is a driver whose Nodes live in several places that can fail apart,
// such as vCenters. One instance vouches for another's absence only within
// its scope. Without a Scoper, there is one scope.
type Scoper interface {
	// Scope returns, without I/O, where the instance is looked for.
	Scope(ref Ref) string
}

// LocalIdentifier is a driver that can tell which instance it runs on.
type LocalIdentifier interface {
	// LocalInstance returns at least Zone and Region, and NodeName unless that
	// is the host name.
	LocalInstance(ctx context.Context) (Instance, error)
}

// PodCIDRReporter is a driver that fills in Instance.PodCIDRs, so that Nodes
// can take their pod CIDRs from the cloud.
type PodCIDRReporter interface {
	// ReportsPodCIDRs is a marker, and is never called.
	ReportsPodCIDRs()
}
