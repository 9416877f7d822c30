package csi

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudkeel/cloudkeel/internal/mounts"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

var errBadToken = errors.New("the starting token is not one of this driver's")

// errorCodes is in order: the first that fits counts.
var errorCodes = []struct {
	err  error
	code codes.Code
}{
	{context.DeadlineExceeded, codes.DeadlineExceeded},
	{context.Canceled, codes.Canceled},
	{driver.ErrBusy, codes.Aborted},
	{errBadToken, codes.Aborted},
	{volumes.ErrMalformedID, codes.NotFound},
	{driver.ErrVolumeNotFound, codes.NotFound},
	{driver.ErrNotFound, codes.NotFound},
	{volumes.ErrConflict, codes.AlreadyExists},
	{volumes.ErrOutOfRange, codes.OutOfRange},
	{volumes.ErrInUse, codes.FailedPrecondition},
	{driver.ErrUnmanaged, codes.FailedPrecondition},
	{mounts.ErrUnsafe, codes.FailedPrecondition},
	{driver.ErrInvalid, codes.InvalidArgument},
	{driver.ErrExhausted, codes.ResourceExhausted},
	{errors.ErrUnsupported, codes.Unimplemented},
}

// withCode calls an unknown error Unavailable. Kubernetes takes Internal to mean
// that nothing happened, and would forget a disk that was made after all.
func withCode(err error) error {
	if status.Code(err) == codes.Unimplemented {
		return err
	}
	for _, known := range errorCodes {
		if errors.Is(err, known.err) {
			return status.Error(known.code, err.Error())
		}
	}
	return status.Error(codes.Unavailable, err.Error())
}

// needs fails unless a request has a field.
func needs(field string, present bool) error {
	if present {
		return nil
	}
	return fmt.Errorf("%w: it has no %s", driver.ErrInvalid, field)
}
