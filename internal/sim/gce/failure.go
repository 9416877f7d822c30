package gce

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/cloudkeel/cloudkeel/internal/sim"
)

// failure is an error in both of its shapes. One with no code is always
// answered at once, never in an operation.
type failure struct {
	status                int
	reason, code, message string
}

func (f *failure) reply() []byte {
	type item struct {
		Reason  string `json:"reason"`
		Message string `json:"message"`
	}
	var reply struct {
		Error struct {
			Code    int    `json:"code"`
			Message string `json:"message"`
			Errors  []item `json:"errors"`
		} `json:"error"`
	}
	reply.Error.Code, reply.Error.Message, reply.Error.Errors = f.status, f.message, []item{{f.reason, f.message}}
	data, _ := json.Marshal(reply) // plain text and numbers
	return data
}

func invalid(format string, args ...any) *failure {
	return &failure{status: http.StatusBadRequest, reason: "invalid", message: fmt.Sprintf(format, args...)}
}

func notFound(path string) *failure {
	return &failure{http.StatusNotFound, "notFound", "", fmt.Sprintf("The resource '%s' was not found", path)}
}

// missing is notFound for what a request refers to.
func missing(path string) *failure {
	f := notFound(path)
	f.code = "RESOURCE_NOT_FOUND"
	return f
}

func alreadyExists(path string) *failure {
	return &failure{http.StatusConflict, "alreadyExists", "RESOURCE_ALREADY_EXISTS", fmt.Sprintf("The resource '%s' already exists", path)}
}

func inUse(path, user string) *failure {
	return &failure{http.StatusBadRequest, "resourceInUseByAnotherResource", "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE",
		fmt.Sprintf("The resource '%s' is already being used by '%s'", path, user)}
}

func failureOf(fault sim.Fault, operation string) *failure {
	switch fault {
	case sim.Unauthenticated:
		return &failure{status: http.StatusUnauthorized, reason: "authError", message: "Invalid Credentials"}
	case sim.Denied:
		return &failure{status: http.StatusForbidden, reason: "forbidden", message: "Required 'compute." + operation + "' permission"}
	case sim.Throttled:
		return &failure{status: http.StatusForbidden, reason: "rateLimitExceeded", message: "Rate Limit Exceeded"}
	}
	return &failure{status: http.StatusServiceUnavailable, reason: "backendError", message: "Internal error. Please try again."}
}
