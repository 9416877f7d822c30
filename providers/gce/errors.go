package gce

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// cause is why the cloud refused a call.
type cause int

const (
	otherCause cause = iota
	notFound
	alreadyExists
	inUse
	unfitMember // an instance group cannot hold the VM
	notReady
	outdated // the fingerprint is not the current one
	rateLimited
	overQuota
	overLimit // of one resource, such as a VM's disks
	badValue
	denied
)

// causes holds both spellings: a reply's reason, and an operation's code.
var causes = map[string]cause{
	"notFound": notFound, "RESOURCE_NOT_FOUND": notFound,
	"alreadyExists": alreadyExists, "RESOURCE_ALREADY_EXISTS": alreadyExists,
	"resourceInUseByAnotherResource": inUse, "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE": inUse,
	"wrongSubnetwork": unfitMember, "WRONG_SUBNETWORK": unfitMember,
	"instanceInMultipleLoadBalancedIgs": unfitMember, "INSTANCE_IN_MULTIPLE_LOAD_BALANCED_IGS": unfitMember,
	"resourceNotReady": notReady, "RESOURCE_NOT_READY": notReady,
	"conditionNotMet": outdated, "CONDITION_NOT_MET": outdated,
	"rateLimitExceeded": rateLimited, "userRateLimitExceeded": rateLimited,
	"RATE_LIMIT_EXCEEDED": rateLimited, "RESOURCE_OPERATION_RATE_EXCEEDED": rateLimited,
	"quotaExceeded": overQuota, "QUOTA_EXCEEDED": overQuota, "dailyLimitExceeded": overQuota,
	"limitExceeded": overLimit, "LIMIT_EXCEEDED": overLimit,
	"invalid": badValue, "INVALID_FIELD_VALUE": badValue, "INVALID_USAGE": badValue,
}

// causeOf never takes a bare 404 for absence: a proxy or a wrong endpoint sends those.
func causeOf(status int, code string) cause {
	known, ok := causes[code]
	switch {
	case ok:
		return known
	case status == http.StatusForbidden:
		return denied
	case status == http.StatusTooManyRequests:
		return rateLimited
	case status == http.StatusPreconditionFailed:
		return outdated
	}
	return otherCause
}

// refusal is the cloud's answer that a call changed nothing.
type refusal struct {
	error
	cause cause
}

func (r refusal) Unwrap() error { return r.error }

func (r refusal) Is(target error) bool {
	return target == driver.ErrRejected ||
		target == driver.ErrForbidden && r.cause == denied ||
		target == driver.ErrBusy && (r.cause == notReady || r.cause == outdated)
}

func is(err error, c cause) bool {
	r, refused := errors.AsType[refusal](err)
	return refused && r.cause == c
}

// ignore drops an error with the given cause.
func ignore(err error, c cause) error {
	if is(err, c) {
		return nil
	}
	return err
}

// classify turns an error reply into a refusal, unless it leaves the outcome open.
func classify(err error) error {
	reply, answered := errors.AsType[*googleapi.Error](err)
	if !answered || reply.Code >= http.StatusInternalServerError {
		return err
	}
	return refusal{error: err, cause: causeOf(reply.Code, reasonOf(reply))}
}

func reasonOf(reply *googleapi.Error) string {
	if len(reply.Errors) == 0 {
		return ""
	}
	return reply.Errors[0].Reason
}

// outcome returns the error of an operation that is done.
func outcome(op *compute.Operation) error {
	if op.Error == nil {
		return nil
	}
	status, code, message := int(op.HttpErrorStatusCode), "", op.HttpErrorMessage
	if len(op.Error.Errors) > 0 {
		code, message = op.Error.Errors[0].Code, op.Error.Errors[0].Message
	}
	err := fmt.Errorf("operation %s failed: %s: %s", op.Name, code, message)
	if status >= http.StatusInternalServerError {
		return err
	}
	return refusal{error: err, cause: causeOf(status, code)}
}

// throttled tells the rate limit from a denial, which has the same status.
func throttled(status int, body []byte) bool {
	var reply struct{ Error googleapi.Error }
	return json.Unmarshal(body, &reply) == nil && causeOf(status, reasonOf(&reply.Error)) == rateLimited
}
