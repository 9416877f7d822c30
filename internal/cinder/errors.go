package cinder

import (
	"fmt"
	"net/http"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/cloudkeel/cloudkeel/internal/osapi"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// volumeError is for a call whose URL names a volume. It calls nothing busy:
// 400 stands for a passing state and a lasting obstacle alike.
func volumeError(err error) error {
	if osapi.ItemNotFound(err) {
		return driver.ErrVolumeNotFound
	}
	return quotaError(err)
}

// createError takes 404 to be about the volume type, or a volume in a hint.
func createError(err error) error {
	if osapi.ItemNotFound(err) || gophercloud.ResponseCodeIs(err, http.StatusBadRequest) {
		return fmt.Errorf("%w: %w", driver.ErrInvalid, osapi.Classify(err))
	}
	return quotaError(err)
}

func quotaError(err error) error {
	if gophercloud.ResponseCodeIs(err, http.StatusRequestEntityTooLarge) {
		return fmt.Errorf("%w: %w", driver.ErrExhausted, osapi.Classify(err))
	}
	return osapi.Classify(err)
}
