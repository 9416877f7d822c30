// Package gce simulates Compute Engine, its metadata server and Cloud KMS.
package gce

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/api/compute/v1"

	"github.com/cloudkeel/cloudkeel/internal/sim"
)

func init() {
	sim.Register(sim.Definition{
		Name:      "gce",
		Start:     func() (sim.Cloud, error) { return Start(), nil },
		Features:  sim.Features{LoadBalancers: true, Routes: true},
		Scenarios: scenarios(),
		// A Node update that overlaps a Service's deletion makes the group again.
		PeerLeaks: func(resource string) bool { return strings.Contains(resource, "/instanceGroups/") },
	})
}

// Server is a running simulator.
type Server struct {
	kit     sim.Kit
	http    *httptest.Server
	mux     *http.ServeMux
	watcher atomic.Pointer[func(Exchange)]

	mu         sync.Mutex
	state      *State
	operations map[string]*operation // by path
	requests   map[string]*operation // by request ID
	entered    string                // the path of the VM that the metadata server answers as
}

// Start starts a simulator with a network and no instances.
func Start() *Server {
	s := &Server{mux: http.NewServeMux(), state: newState(), operations: map[string]*operation{}, requests: map[string]*operation{}}
	s.mux.HandleFunc("/computeMetadata/v1/", s.serveMetadata)
	s.serveLayout()
	s.serveOperations()
	s.serveAddresses()
	s.serveRules()
	s.servePools()
	s.serveChecks()
	s.serveBackendServices()
	s.serveGroups()
	s.serveFirewalls()
	s.serveRoutes()
	s.serveDisks()
	s.serveKeys()
	s.http = httptest.NewServer(s.mux)
	return s
}

// URL is the root of all three services.
func (s *Server) URL() string { return s.http.URL }

// Config implements sim.Cloud. Upstream compares the network's URL as text.
func (s *Server) Config() string {
	return fmt.Sprintf("[global]\napi-endpoint = %[1]s/compute/v1/\nkms-endpoint = %[1]s/\ncontainer-api-endpoint = %[1]s/\nmultizone = true\nnetwork-name = %s\n",
		s.URL(), urlOf(networkPath(Project, Network)))
}

// Env implements sim.Cloud.
func (s *Server) Env() []string { return MetadataEnv(s.URL()) }

// Kit implements sim.Cloud.
func (s *Server) Kit() *sim.Kit { return &s.kit }

// Close implements sim.Cloud.
func (s *Server) Close() {
	s.http.CloseClientConnections()
	s.http.Close()
}

// With runs f while no call does.
func (s *Server) With(f func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f(s.state)
}

// Dump implements sim.Cloud.
func (s *Server) Dump() (data []byte, err error) {
	s.With(func(state *State) { data, err = json.Marshal(state) })
	return data, err
}

// Load implements sim.Cloud.
func (s *Server) Load(data []byte) (err error) {
	s.With(func(state *State) {
		*state = State{}
		err = json.Unmarshal(data, state)
	})
	return err
}

// Exchange is a request to an API and the reply.
type Exchange struct {
	Request     *http.Request
	Sent, Reply []byte
	Status      int
}

// Watch shows watcher every exchange that no fault has kept from the API.
func (s *Server) Watch(watcher func(Exchange)) { s.watcher.Store(&watcher) }

// request is a call, with the state locked.
type request struct {
	*http.Request
	*State
	body []byte
	// path is the URL's from "projects/" on.
	path string
}

// decode fails on a field that the API does not have.
func (r request) decode(into any) *failure {
	decoder := json.NewDecoder(bytes.NewReader(r.body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return invalid("%v", err)
	}
	return nil
}

// parent returns the path without its last part.
func (r request) parent() string { return r.path[:strings.LastIndexByte(r.path, '/')] }

// handle serves one method of the compute API. pattern is a verb and a path.
func (s *Server) handle(name string, write bool, pattern string, answer func(request) (any, *failure)) {
	verb, path, _ := strings.Cut(pattern, " ")
	s.mux.HandleFunc(verb+" /compute/v1/projects/{project}"+path, func(w http.ResponseWriter, r *http.Request) {
		s.serve(w, r, sim.Call{Operation: name, Write: write}, answer)
	})
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request, call sim.Call, answer func(request) (any, *failure)) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the client has gone
	}
	call.Params, call.Header = r.URL.Query(), r.Header
	call.Params.Set("path", pathOf(r.URL.Path))
	s.kit.Serve(w, call, func(w http.ResponseWriter) {
		status, reply := s.answer(r, body, answer)
		if watcher := s.watcher.Load(); watcher != nil {
			(*watcher)(Exchange{Request: r, Sent: body, Reply: reply, Status: status})
		}
		send(w, status, reply)
	}, func(w http.ResponseWriter, fault sim.Fault) {
		f := failureOf(fault, call.Operation)
		send(w, f.status, f.reply())
	})
}

func (s *Server) answer(r *http.Request, body []byte, answer func(request) (any, *failure)) (status int, reply []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var result any
	failed := s.state.admit(r)
	if failed == nil {
		result, failed = answer(request{Request: r, State: s.state, body: body, path: pathOf(r.URL.Path)})
	}
	if failed == nil {
		reply, failed = encode(result, r.URL.Query().Get("fields"))
	}
	if failed != nil {
		return failed.status, failed.reply()
	}
	return http.StatusOK, reply
}

func (s *State) admit(r *http.Request) *failure {
	if !strings.HasPrefix(r.Header.Get("Authorization"), "Bearer ") {
		return &failure{status: http.StatusUnauthorized, reason: "required", message: "Login Required."}
	}
	if project := r.PathValue("project"); project != "" && projectNamed(project) == "" {
		return notFound("projects/" + project)
	}
	if zone := r.PathValue("zone"); zone != "" && !knownZone(zone) {
		return invalid("Invalid value for field 'zone': '%s'. Unknown zone.", zone)
	}
	return nil
}

func send(w http.ResponseWriter, status int, reply []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(reply) // the client may have gone
}

// operation is a write that has been made. Its result shows only to a poll.
type operation struct {
	compute.Operation
	failed *failure
	polls  int
}

// change serves a write.
func (s *Server) change(name, pattern string, apply func(request) *failure) {
	s.handle(name, true, pattern, func(r request) (any, *failure) {
		id := r.URL.Query().Get("requestId")
		if earlier := s.requests[id]; earlier != nil {
			return &earlier.Operation, nil
		}
		failed := apply(r)
		if failed != nil && (!r.ErrorsInOperations || failed.code == "") {
			return nil, failed
		}
		op := &operation{failed: failed, Operation: compute.Operation{
			Kind: "compute#operation", Name: fmt.Sprint("operation-", len(s.operations)+1), Status: "RUNNING",
			OperationType: lastPart(strings.ReplaceAll(name, ".", "/")), ClientOperationId: id,
		}}
		scope := scopeOf(r.path)
		op.SelfLink = urlOf(scope + "/operations/" + op.Name)
		switch {
		case r.PathValue("zone") != "":
			op.Zone = urlOf(scope)
		case r.PathValue("region") != "":
			op.Region = urlOf(scope)
		}
		if s.operations[pathOf(op.SelfLink)] = op; id != "" {
			s.requests[id] = op
		}
		return &op.Operation, nil
	})
}

func (s *Server) serveOperations() {
	poll := func(r request) (any, *failure) {
		op := s.operations[strings.TrimSuffix(r.path, "/wait")]
		if op == nil {
			return nil, notFound(r.path)
		}
		if op.polls++; op.polls > r.EarlyWaits {
			op.Status = "DONE"
			if f := op.failed; f != nil {
				op.HttpErrorStatusCode = int64(f.status)
				op.Error = &compute.OperationError{Errors: []*compute.OperationErrorErrors{{Code: f.code, Message: f.message}}}
			}
		}
		return &op.Operation, nil
	}
	for _, scope := range []string{global, regional, zonal} {
		s.handle("operations.get", false, "GET "+scope+"/operations/{name}", poll)
		s.handle("operations.wait", false, "POST "+scope+"/operations/{name}/wait", poll)
	}
}
