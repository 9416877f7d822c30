// Package openstack simulates the parts of Keystone, Nova, Neutron, Octavia,
// Cinder, Barbican and the metadata service that ccm uses.
//
// What takes Octavia time takes the simulator a number of calls, so tests need
// no clock: after a change, a load balancer is pending until it has been read.
package openstack

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

func init() {
	sim.Register(sim.Definition{
		Name:      "openstack",
		Start:     func() (sim.Cloud, error) { return Start(), nil },
		Features:  sim.Features{LoadBalancers: true, Routes: true},
		Scenarios: scenarios(),
	})
}

// Server is a running simulator.
type Server struct {
	*httptest.Server
	mux *http.ServeMux
	kit sim.Kit

	mu    sync.Mutex
	state *State
}

// Start starts a simulator on a free loopback port.
func Start() *Server {
	s := StartEmpty()
	s.serveKeystone()
	s.ServeNova("/compute/v2.1")
	s.serveNeutron()
	s.serveOctavia()
	s.serveCinder()
	return s
}

// StartEmpty starts a simulator with no API, for a cloud that has only some.
func StartEmpty() *Server {
	s := &Server{mux: http.NewServeMux(), state: newState()}
	s.Server = httptest.NewServer(s.mux)
	return s
}

// API is a service at a path.
type API struct {
	Server *Server
	Prefix string
	// Open is set if calls need no token. They then never count as writes.
	Open bool
	// Fault gives an error in the service's own form.
	Fault func(status int, message string) Object
	// Throttle is the status of a throttled call. The default is 429.
	Throttle int
}

// Handle serves a pattern such as "GET /ports/{id}", which is also the call's
// name in the log. A reply has the given status unless handle refuses.
func (a API) Handle(pattern string, status int, handle func(*State, *Request) any) {
	method, path, _ := strings.Cut(pattern, " ")
	a.Server.mux.HandleFunc(method+" "+a.Prefix+path, func(w http.ResponseWriter, r *http.Request) {
		call := sim.Call{Operation: pattern, Params: r.URL.Query(), Header: r.Header, Write: method != http.MethodGet && !a.Open}
		a.Server.kit.Serve(w, call, func(w http.ResponseWriter) {
			status, body := a.run(&Request{Request: r, ReplyHeader: w.Header()}, status, handle)
			writeReply(w, status, body)
		}, func(w http.ResponseWriter, fault sim.Fault) {
			status := map[sim.Fault]int{
				sim.Unauthenticated: http.StatusUnauthorized, sim.Denied: http.StatusForbidden,
				sim.Throttled: cmp.Or(a.Throttle, http.StatusTooManyRequests), sim.Failed: http.StatusInternalServerError,
			}[fault]
			writeReply(w, status, encode(a.Fault(status, http.StatusText(status))))
		})
	})
}

func (a API) run(r *Request, success int, handle func(*State, *Request) any) (status int, body []byte) {
	s := a.Server
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		switch raised := recover().(type) {
		case nil:
		case refusal:
			status, body = raised.status, encode(a.Fault(raised.status, raised.message))
		default:
			panic(raised)
		}
	}()
	project := s.state.tokens[r.Header.Get("X-Auth-Token")]
	Require(a.Open || project != "", http.StatusUnauthorized, "The request you have made requires authentication.")
	state := s.state
	if !a.Open && project != Project {
		state = newState()
	}
	if reply := handle(state, r); reply != nil {
		body = encode(reply)
	}
	return success, body
}

func writeReply(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body) // the client may have gone
}

// Kit implements sim.Cloud.
func (s *Server) Kit() *sim.Kit { return &s.kit }

// Config implements sim.Cloud.
func (s *Server) Config() string {
	return s.ConfigWith(fmt.Sprintf("username = %s\npassword = %s\ntenant-id = %s\ndomain-name = Default", User, Password, Project)) +
		fmt.Sprintf("\n[LoadBalancer]\nsubnet-id = %s\n\n[Route]\nrouter-id = %s\n", NodeSubnet, RouterID)
}

// ConfigWith returns the least config that reaches the simulator and nothing
// else, with the given lines in [Global].
func (s *Server) ConfigWith(credentials string) string {
	return fmt.Sprintf("[Metadata]\nurl = %[1]s\nconfig-drive = %[2]s/none\n\n[Global]\nauth-url = %[1]s/identity/v3\nregion = %[3]s\n%[4]s\n",
		s.URL, os.DevNull, Region, credentials)
}

// Env is empty: the config names every endpoint.
func (s *Server) Env() []string { return nil }

// With lets a test read or change the cloud.
func (s *Server) With(f func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f(s.state)
}

// Launch implements sim.Cloud.
func (s *Server) Launch() drivertest.Machine { return s.LaunchWith(func(*State, *Instance) {}) }

// LaunchWith starts a server with one port, and lets customise change it.
func (s *Server) LaunchWith(customise func(*State, *Instance)) (m drivertest.Machine) {
	s.With(func(state *State) {
		i := &Instance{ID: state.NewID(), Status: "ACTIVE", Zone: Zone, FlavorID: SmallFlavor}
		i.Name = fmt.Sprint("node-", state.Serial)
		state.Instances = append(state.Instances, i)
		state.Plug(i.ID, NodeSubnet)
		customise(state, i)
		m = drivertest.Machine{NodeName: i.Name, ProviderID: "openstack:///" + i.ID, VolumeNodeID: i.ID}
	})
	return m
}

// ID returns a machine's server ID.
func ID(m drivertest.Machine) string {
	return m.ProviderID[strings.LastIndexByte(m.ProviderID, '/')+1:]
}

// Stop implements sim.Cloud.
func (s *Server) Stop(m drivertest.Machine) {
	s.With(func(state *State) { Find(state.Instances, ID(m)).Status = "SHUTOFF" })
}

// Terminate deletes the server and its ports, and frees its volumes. Routes to it stay.
func (s *Server) Terminate(m drivertest.Machine) {
	s.With(func(state *State) {
		remove(&state.Instances, func(i *Instance) bool { return i.ID == ID(m) })
		state.unplug(ID(m))
		state.releaseVolumes(ID(m))
	})
}

// Dump implements sim.Cloud.
func (s *Server) Dump() (dump []byte, err error) {
	s.With(func(state *State) { dump, err = json.Marshal(state) })
	return dump, err
}

// Load implements sim.Cloud.
func (s *Server) Load(dump []byte) error {
	loaded := State{Quirks: newState().Quirks}
	if err := json.Unmarshal(dump, &loaded); err != nil {
		return err
	}
	s.With(func(state *State) {
		loaded.tokens = state.tokens
		*state = loaded
	})
	return nil
}
