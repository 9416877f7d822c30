package driver

import "errors"

// Sentinels, defined by what the core does on seeing them. Wrap them freely.
var (
	// ErrNotFound says that the cloud answered and the instance is not there.
	// It can get a Node deleted: a denial, a timeout or a partial answer is
	// never ErrNotFound.
	ErrNotFound = errors.New("instance not found")

	// ErrUnmanaged says that a Node or Service is another controller's. The
	// core leaves it alone and never deletes it.
	ErrUnmanaged = errors.New("managed by another controller")

	// ErrBusy says that the cloud is not ready yet. The core waits, then plans
	// again.
	ErrBusy = errors.New("the cloud is not ready")

	// ErrRejected says that the cloud answered and changed nothing. A create
	// that fails with any other error may still have happened, so the core
	// watches for its result before it lets the Service go.
	ErrRejected = errors.New("rejected by the cloud")

	// ErrForbidden says that the credentials lack a permission. The core skips
	// an optional change, and stops listing instances for a while.
	ErrForbidden = errors.New("permission denied")

	// ErrUnchecked says that a Check had nothing to try its read on.
	ErrUnchecked = errors.New("not checked")
)
