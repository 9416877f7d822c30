package driver

import "context"

// SelfChecker is a driver that tells ccm doctor what it needs of the cloud.
type SelfChecker interface {
	// Identity says where the driver looks, and how it knows the cluster.
	Identity(ctx context.Context, clusterName string) (Identity, error)
	// SelfChecks returns, without I/O, a check for each read permission.
	SelfChecks(clusterName string) []Check
}

// Identity places a cluster in its cloud.
type Identity struct {
	// Place is for people: the region and network, the project, the vCenters.
	Place string
	// Mark is the name or ID on what is made for the cluster. It is empty if
	// there is none, or none yet.
	Mark string
	// MarkSource says where Mark comes from. It is empty if the driver marks
	// nothing.
	MarkSource string
}

// Check is one read that the driver relies on.
type Check struct {
	// Name is the permission in the cloud's own words, where it has any.
	Name string
	// Needs, if set, keeps the check from running while a capability is unused.
	Needs Capability
	// Run makes the read. ErrForbidden has the core ask for the permission, and
	// ErrUnchecked makes no failure.
	Run func(ctx context.Context) error
	// Cure, if set, says what to do about any other error.
	Cure string
	// Without, if set, makes the permission optional, and says what is lost.
	Without string
}
