package vsphere

import (
	"context"
	"errors"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

type (
	operationKey struct{}
	lengthyKey   struct{}
)

// named gives the calls made with ctx a name in metrics and logs.
func named(ctx context.Context, operation string) context.Context {
	return context.WithValue(ctx, operationKey{}, operation)
}

// lengthy gives the long timeout to a call that goes through the whole inventory.
func lengthy(ctx context.Context) context.Context {
	return context.WithValue(ctx, lengthyKey{}, true)
}

func instrument(env driver.Env, base http.RoundTripper) http.RoundTripper {
	return env.Transport(driver.API{
		Base:     base,
		Reads:    changesNothing,
		LongPoll: func(req *http.Request) bool { return req.Context().Value(lengthyKey{}) != nil },
		Operation: func(req *http.Request) string {
			if operation, ok := req.Context().Value(operationKey{}).(string); ok {
				return operation
			}
			return "RESTSession" // all other calls are named
		},
	})
}

// harmless names the calls that change nothing beyond their own session.
var harmless = strings.Fields(`RetrieveServiceContent RetrieveProperties RetrievePropertiesEx ContinueRetrievePropertiesEx FindAllByUuid
	IssueToken Login LoginByToken CloneSession Logout ListTagsForCategory ListAttachedObjectsOnTags
	CreatePropertyCollector CreateContainerView CreateFilter WaitForUpdatesEx DestroyPropertyCollector DestroyView
	RetrieveContent RetrieveVStorageObject VslmRetrieveVStorageObject VslmListVStorageObjectForSpec
	PbmRetrieveServiceContent PbmQueryProfile PbmRetrieveContent PbmCheckRequirements PbmQueryAssociatedProfile`)

func changesNothing(req *http.Request) bool {
	operation, _ := req.Context().Value(operationKey{}).(string)
	return slices.Contains(harmless, operation) || strings.HasSuffix(req.URL.Path, "/session")
}

// newSOAPClient leaves retries to the SDK: the transport cannot tell a read
// from a write when every request is a POST.
func newSOAPClient(plain *soap.Client, attempts uint16) *vim25.Client {
	return &vim25.Client{Client: plain, RoundTripper: vim25.Retry(methodNamer{plain}, vim25.RetryTemporaryNetworkError, int(attempts))}
}

// methodNamer names each call after its SOAP method.
type methodNamer struct{ next soap.RoundTripper }

func (m methodNamer) RoundTrip(ctx context.Context, req, res soap.HasFault) error {
	return m.next.RoundTrip(named(ctx, strings.TrimSuffix(reflect.TypeOf(req).Elem().Name(), "Body")), req, res)
}

func isExpired(err error) bool {
	return err != nil && fault.Is(err, &types.NotAuthenticated{})
}

func isTimeout(err error) bool {
	network, ok := errors.AsType[net.Error](err)
	return ok && network.Timeout()
}

// isFault reports whether vCenter itself answered with err.
func isFault(err error) bool {
	return soap.IsSoapFault(err) || soap.IsVimFault(err)
}
