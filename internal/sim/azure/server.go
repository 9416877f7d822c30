// Package azure simulates the parts of Azure Resource Manager, its token
// authority and its metadata service that a cloud-controller-manager uses.
package azure

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/cloudkeel/cloudkeel/internal/sim"
)

// What the simulated cluster is made of.
const (
	Subscription = "00000000-0000-0000-0000-00000000c10d"
	Tenant       = "00000000-0000-0000-0000-0000000007e4"
	Location     = "eastus"
	// Group has capitals, which a provider ID must not.
	Group      = "Cluster-RG"
	OtherGroup = "other-rg"

	// RetryAfter is what a throttled call is told.
	RetryAfter = 7 * time.Second

	pageSize = 50
)

func init() {
	sim.Register(sim.Definition{
		Name:      "azure",
		Start:     func() (sim.Cloud, error) { return Start(), nil },
		Features:  sim.Features{LoadBalancers: true, Routes: true},
		Scenarios: scenarios(),
	})
}

// Server is a running simulator.
type Server struct {
	kit            sim.Kit
	arm, authority *httptest.Server

	mu         sync.Mutex
	state      *State
	operations []*operation
	doomed     map[string]*apiError // by operation: how its next write ends
	logins     []url.Values
	local      string // the machine that the metadata service describes
}

// Start starts a simulator with a network, and no machines.
func Start() *Server {
	s := &Server{state: newState(), doomed: map[string]*apiError{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metadata/endpoints", s.serveEndpoints)
	mux.HandleFunc("GET /metadata/{page}", s.serveMetadata)
	mux.HandleFunc("GET /identity", s.serveManagedIdentity)
	mux.HandleFunc("/", s.serveARM)
	s.arm, s.authority = httptest.NewServer(mux), httptest.NewTLSServer(s.authorityHandler())
	return s
}

// URL is where Resource Manager and the metadata service listen.
func (s *Server) URL() string { return s.arm.URL }

// Config implements sim.Cloud.
func (s *Server) Config() string {
	return fmt.Sprintf(`{
  "cloud": "AzurePublicCloud",
  "resourceManagerEndpoint": %q,
  "tenantId": %q,
  "subscriptionId": %q,
  "resourceGroup": %q,
  "location": %q,
  "useManagedIdentityExtension": true,
  "useInstanceMetadata": false,
  "vmType": "vmss",
  "enableVmssFlexNodes": true,
  "vnetName": "vnet",
  "subnetName": "nodes",
  "securityGroupName": "nsg",
  "routeTableName": "routes",
  "routeUpdateIntervalInSeconds": 1,
  "routeUpdateWaitingInSeconds": 1,
  "loadBalancerSku": "standard"
}
`, s.URL(), Tenant, Subscription, Group, Location)
}

// With returns a config with further settings, given as a JSON object's inside.
func With(config string, settings ...string) string {
	merged := map[string]json.RawMessage{}
	for _, text := range []string{config, "{" + strings.Join(settings, ",") + "}"} {
		if err := json.Unmarshal([]byte(text), &merged); err != nil {
			panic(err)
		}
	}
	text, _ := json.MarshalIndent(merged, "", "  ") // it has just been read
	return string(text)
}

// Env implements sim.Cloud. The proxy catches whatever is not for loopback,
// and refuses it.
func (s *Server) Env() []string {
	return []string{"IDENTITY_ENDPOINT=" + s.URL() + "/identity", "IDENTITY_HEADER=" + identityHeader, "HTTP_PROXY=" + s.URL(), "HTTPS_PROXY=" + s.URL()}
}

// Kit implements sim.Cloud.
func (s *Server) Kit() *sim.Kit { return &s.kit }

// Close implements sim.Cloud.
func (s *Server) Close() {
	s.arm.Close()
	s.authority.Close()
}

// Dump implements sim.Cloud.
func (s *Server) Dump() (dump []byte, err error) {
	s.Do(func(state *State) { dump, err = json.Marshal(state) })
	return dump, err
}

// Load implements sim.Cloud.
func (s *Server) Load(dump []byte) (err error) {
	s.Do(func(state *State) {
		*state = State{}
		err = json.Unmarshal(dump, state)
	})
	return err
}

// Do gives act the state to itself, to read or change behind the API's back.
func (s *Server) Do(act func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	act(s.state)
}

// FailLater has the next write of an operation accepted, and then end with an
// error code and no effect.
func (s *Server) FailLater(operation, code string) {
	s.Do(func(*State) { s.doomed[operation] = refuse(http.StatusOK, code, "The operation did not finish.") })
}

// apiError is a refusal.
type apiError struct {
	status  int
	Code    string `json:"code"`
	Message string `json:"message"`
	Target  string `json:"target,omitempty"`
}

func (e *apiError) Error() string { return e.Code + ": " + e.Message }

func refuse(status int, code, format string, args ...any) *apiError {
	return &apiError{status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func invalid(code, format string, args ...any) *apiError {
	return refuse(http.StatusBadRequest, code, format, args...)
}

func send(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}

func (e *apiError) send(w http.ResponseWriter) { send(w, e.status, map[string]any{"error": e}) }

func sendFault(w http.ResponseWriter, fault sim.Fault) {
	switch fault {
	case sim.Unauthenticated:
		refuse(http.StatusUnauthorized, "ExpiredAuthenticationToken", "The access token has expired.").send(w)
	case sim.Denied:
		refuse(http.StatusForbidden, "AuthorizationFailed", "The client does not have authorization to perform this action.").send(w)
	case sim.Throttled:
		w.Header().Set("Retry-After", fmt.Sprint(RetryAfter.Seconds()))
		refuse(http.StatusTooManyRequests, "TooManyRequests", "Too many requests have been received.").send(w)
	default:
		refuse(http.StatusInternalServerError, "InternalServerError", "An error occurred.").send(w)
	}
}
