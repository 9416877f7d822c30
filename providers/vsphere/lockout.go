package vsphere

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vim25/types"
)

// By default vCenter locks an account after five failures within three minutes
// of each other. With these rests, the third and fourth are further apart.
const (
	firstRest   = time.Minute
	longestRest = 16 * time.Minute
)

// errRejected marks a refusal of credentials that has no SDK fault of its own.
var errRejected = errors.New("the credentials were rejected")

// lockout keeps credentials that a server has rejected from being tried so often
// that their account is locked. Other credentials are tried at once.
type lockout struct {
	now func() time.Time

	mu       sync.Mutex // held during a login, so that two never fail side by side
	rejected map[credentials]rejection
}

type rejection struct {
	until time.Time
	rest  time.Duration
}

func newLockout(now func() time.Time) *lockout {
	return &lockout{now: now, rejected: map[credentials]rejection{}}
}

// try logs in with each of the candidates until one is not rejected.
func (l *lockout) try(candidates []credentials, logIn func(credentials) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var rest time.Duration
	for i, c := range candidates {
		r := l.rejected[c]
		if !l.now().Before(r.until) {
			err := logIn(c)
			if err == nil {
				delete(l.rejected, c)
			}
			if !isRejection(err) {
				return err
			}
			r.rest = min(max(2*r.rest, firstRest), longestRest)
			r.until = l.now().Add(r.rest)
			l.rejected[c] = r
		}
		if left := r.until.Sub(l.now()); i == 0 || left < rest {
			rest = left
		}
	}
	return fmt.Errorf("%w; correct them, or they are tried again in %s", errRejected, rest.Round(time.Second))
}

func isRejection(err error) bool {
	return err != nil && (errors.Is(err, errRejected) || fault.Is(err, &types.InvalidLogin{}) || isUnauthorized(err))
}

func isUnauthorized(err error) bool {
	for ; err != nil; err = errors.Unwrap(err) { // the SDK does not unwrap
		if rest.IsStatusError(err, http.StatusUnauthorized) {
			return true
		}
	}
	return false
}
