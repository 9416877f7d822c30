package osapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// longestBody is how much of an error reply goes into a message.
const longestBody = 500

// refusal is an error reply, in the terms of the driver contract.
type refusal struct {
	reply gophercloud.ErrUnexpectedResponseCode
}

func (r refusal) Error() string {
	body := strings.Join(strings.Fields(string(r.reply.Body)), " ")
	return fmt.Sprintf("%d %s: %.*s", r.reply.Actual, http.StatusText(r.reply.Actual), longestBody, body)
}

func (r refusal) Unwrap() error { return r.reply }

func (r refusal) Is(target error) bool {
	switch status := r.reply.Actual; target {
	case driver.ErrForbidden:
		return status == http.StatusForbidden
	case driver.ErrRejected:
		return status/100 == 4 && status != http.StatusRequestTimeout || status == http.StatusNotImplemented
	}
	return false
}

// Classify makes an SDK error match the contract's sentinels. It never gives
// driver.ErrNotFound, which is for the caller to decide.
func Classify(err error) error {
	var reply gophercloud.ErrUnexpectedResponseCode
	if errors.As(err, new(refusal)) || !errors.As(err, &reply) {
		return err
	}
	return refusal{reply}
}

// NotFound reports whether the service answered 404. A proxy that has lost its
// route answers 404 too, but not in JSON.
func NotFound(err error) bool {
	var reply gophercloud.ErrUnexpectedResponseCode
	return errors.As(err, &reply) && reply.Actual == http.StatusNotFound && json.Valid(reply.Body)
}

// ItemNotFound reports whether the answer is the fault of that name, which Nova
// and Cinder give for a resource that does not exist.
func ItemNotFound(err error) bool {
	var reply gophercloud.ErrUnexpectedResponseCode
	var fault struct{ ItemNotFound *struct{} }
	return NotFound(err) && errors.As(err, &reply) && json.Unmarshal(reply.Body, &fault) == nil && fault.ItemNotFound != nil
}

// IgnoreNotFound is for deletions, which have then reached their goal.
func IgnoreNotFound(err error) error {
	if NotFound(err) {
		return nil
	}
	return err
}
