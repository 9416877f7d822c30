package aws

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// callError is an SDK error that fits on one line and answers to the driver's
// sentinels.
type callError struct {
	error
	rejected bool
}

func newCallError(err error, attempts []retry.AttemptResult) callError {
	// An attempt that AWS did not refuse outright may have taken effect.
	inDoubt := slices.ContainsFunc(attempts, func(attempt retry.AttemptResult) bool {
		var reply *smithyhttp.ResponseError
		return !errors.As(attempt.Err, &reply) || reply.HTTPStatusCode() < http.StatusBadRequest ||
			reply.HTTPStatusCode() >= http.StatusInternalServerError
	})
	return callError{error: err, rejected: len(attempts) > 0 && !inDoubt}
}

func (e callError) Error() string { return strings.Join(strings.Fields(e.error.Error()), " ") }
func (e callError) Unwrap() error { return e.error }

func (e callError) Is(target error) bool {
	return target == driver.ErrRejected && e.rejected ||
		target == driver.ErrForbidden && hasCode(e.error, "UnauthorizedOperation", "AccessDenied", "AccessDeniedException")
}

func hasCode(err error, codes ...string) bool {
	var apiErr smithy.APIError
	return errors.As(err, &apiErr) && slices.Contains(codes, apiErr.ErrorCode())
}

// ignoring turns the given codes into success.
func ignoring(err error, codes ...string) error {
	if hasCode(err, codes...) {
		return nil
	}
	return err
}

// busyOn has the core wait and plan again on codes that mean "not yet", or
// that the plan was made from a lagging read.
func busyOn(err error, codes ...string) error {
	if hasCode(err, codes...) {
		return fmt.Errorf("%w: %w", driver.ErrBusy, err)
	}
	return err
}
