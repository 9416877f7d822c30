package azure

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// fault is the error in the body of a reply. The telling code is often among
// the details.
type fault struct {
	Code, Message, Target string
	Details               []fault
}

func parseFault(body []byte) fault {
	var reply struct{ Error fault }
	_ = json.Unmarshal(body, &reply) // a proxy's reply has no code, which is handled
	return reply.Error
}

func (f fault) has(codes ...string) bool {
	return containsFold(codes, f.Code) || slices.ContainsFunc(f.Details, func(detail fault) bool { return detail.has(codes...) })
}

func (f fault) String() string {
	return strings.Join(append([]string{f.Code + ": " + f.Message}, slicesx.Map(f.Details, fault.String)...), "; ")
}

// busy says that another operation holds the resource.
func (f fault) busy() bool {
	return f.has("RetryableError", "RetryableErrorDueToAnotherOperation", "ReferencedResourceNotProvisioned", "AnotherOperationInProgress")
}

// transient may repeat writes too, since each sets a named resource to a given state.
func transient(status int, body []byte) bool {
	switch status {
	case 0, http.StatusRequestTimeout, http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return parseFault(body).busy()
}

// callError is a reply from Azure. It fits on one line and answers to the
// driver's sentinels.
type callError struct {
	reply *azcore.ResponseError
	fault fault
	// accepted is set if the write had begun, and the reply is to a poll.
	accepted bool
}

// explain wraps an error from the SDK.
func explain(err error) error {
	var reply *azcore.ResponseError
	if !errors.As(err, &reply) || reply.RawResponse == nil {
		return err
	}
	body, _ := runtime.Payload(reply.RawResponse) // the SDK has read it already
	return &callError{reply: reply, fault: parseFault(body)}
}

// explainOperation wraps an error from polling, which never shows that nothing
// was changed.
func explainOperation(err error) error {
	err = explain(err)
	if call, ok := errors.AsType[*callError](err); ok {
		call.accepted = true
	}
	return err
}

func (e *callError) Error() string {
	text := fmt.Sprintf("%s: status %d", operationOf(e.reply.RawResponse.Request), e.reply.StatusCode)
	if e.fault.Code != "" {
		text += ": " + e.fault.String()
	}
	return strings.Join(strings.Fields(text), " ")
}

func (e *callError) Unwrap() error { return e.reply }

func (e *callError) Is(target error) bool {
	status := e.reply.StatusCode
	switch target {
	case driver.ErrRejected:
		return !e.accepted && status >= http.StatusBadRequest && status < http.StatusInternalServerError && status != http.StatusRequestTimeout
	case driver.ErrForbidden:
		return !e.accepted && status == http.StatusForbidden
	case driver.ErrBusy:
		return e.fault.busy() || overtaken(e) || e.fault.has("PublicIPAddressCannotBeDeleted")
	}
	return false
}

// absent reports whether Azure says that a resource is not there. A 404 for
// the subscription, or from something on the way, does not count.
func absent(err error) bool {
	call, ok := errors.AsType[*callError](err)
	return ok && !call.accepted && call.reply.StatusCode == http.StatusNotFound &&
		call.fault.has("NotFound", "ResourceNotFound", "ParentResourceNotFound", "ResourceGroupNotFound")
}

// overtaken reports whether another writer got in between a read and its write.
func overtaken(err error) bool {
	call, ok := errors.AsType[*callError](err)
	return ok && (call.reply.StatusCode == http.StatusPreconditionFailed || call.fault.has("CanceledAndSupersededDueToAnotherOperation"))
}

func hasCode(err error, codes ...string) bool {
	call, ok := errors.AsType[*callError](err)
	return ok && call.fault.has(codes...)
}
