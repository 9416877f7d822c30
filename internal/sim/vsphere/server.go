// Package vsphere is govmomi's vcsim with a small inventory, behind the kit.
package vsphere

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"

	_ "github.com/vmware/govmomi/lookup/simulator" // finds the token service
	"github.com/vmware/govmomi/simulator"
	_ "github.com/vmware/govmomi/sts/simulator" // tokens for certificates
	"github.com/vmware/govmomi/vapi/rest"
	_ "github.com/vmware/govmomi/vapi/simulator" // tags
	"github.com/vmware/govmomi/vapi/tags"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// The one account.
const (
	User     = "k8s@vsphere.local"
	Password = "first-password"
)

const restSessionHeader = "vmware-api-session-id"

func init() {
	sim.Register(sim.Definition{Name: "vsphere", Start: func() (sim.Cloud, error) { return Start() }, Scenarios: scenarios()})
}

// Server is one vCenter.
type Server struct {
	kit   sim.Kit
	model *simulator.Model
	vcsim *simulator.Server // for the simulator's own calls, which the kit does not see
	front *httptest.Server
	tags  *tags.Manager

	mu       sync.Mutex
	password string
	sessions map[string]bool // by token; false once ended
	guestDir string

	inventoryMu sync.Mutex
	entities    map[string]mo.Entity
	tagIDs      map[string]string
	vms         []*machine
	launched    int
	disks       Disks
}

// Start starts a vCenter with no VMs.
func Start() (*Server, error) {
	s := &Server{
		model: simulator.VPX(), password: Password,
		sessions: map[string]bool{}, entities: map[string]mo.Entity{}, tagIDs: map[string]string{},
	}
	s.model.Datacenter, s.model.ClusterHost, s.model.Machine, s.model.Portgroup, s.model.Datastore = 2, 2, 0, 0, 0
	if err := s.model.Create(); err != nil {
		return nil, err
	}
	service := s.model.Service
	service.RegisterEndpoints = true
	service.Listen = &url.URL{Host: "127.0.0.1:0", User: url.UserPassword(User, Password)}
	s.model.Map().SessionManager().ValidLogin = s.validLogin
	s.vcsim = service.NewServer()
	s.front = httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	s.front.Config.ErrorLog = log.New(io.Discard, "", 0) // tests refuse its certificate on purpose
	s.front.StartTLS()
	if err := s.furnish(); err != nil {
		s.Close()
		return nil, err
	}
	s.serveStorage()
	return s, nil
}

// keepDepartures mends a fault of vcsim: a filter forgets its objects when its
// view grows, and so never reports those that leave in the same update. New
// objects are reported without that.
func keepDepartures(ctx *simulator.Context, method *simulator.Method) (mo.Reference, types.BaseMethodFault) {
	if method.Name != "WaitForUpdatesEx" || ctx.Session == nil {
		return nil, nil
	}
	if collector, ok := ctx.Session.Get(method.This).(*simulator.PropertyCollector); ok {
		for _, ref := range collector.Filter {
			if filter, ok := ctx.Session.Get(ref).(*simulator.PropertyFilter); ok {
				ctx.Map.RemoveHandler(filter)
			}
		}
	}
	return nil, nil
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the client has gone
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	s.kit.Serve(w, callOf(r, body), func(w http.ResponseWriter) {
		s.dropEndedSessions(r)
		s.model.Service.ServeMux.ServeHTTP(w, r)
	}, func(w http.ResponseWriter, fault sim.Fault) {
		status := map[sim.Fault]int{
			sim.Unauthenticated: http.StatusUnauthorized, sim.Denied: http.StatusForbidden, sim.Throttled: http.StatusTooManyRequests,
		}[fault]
		w.WriteHeader(cmp.Or(status, http.StatusBadGateway)) // what vCenter's proxy says when a service is down
	})
}

var (
	soapMethod = regexp.MustCompile(`<(?:\w+:)?Body[^>]*>\s*<(?:\w+:)?(\w+)`)
	restID     = regexp.MustCompile(`/id:.*`)
	// reads matches the calls that change nothing beyond their own session.
	reads = regexp.MustCompile(`^(Pbm(Retrieve|Query|Check)|Vslm(Retrieve|List)|Retrieve|ContinueRetrieve|Find|Query|List$|WaitForUpdates|Log(in|out)|CloneSession|RequestSecurityToken|` +
		`(Create|Destroy)(PropertyCollector|Filter|ContainerView|View)$|GET |\w+ session|POST \S+ list-)`)
)

// callOf names a SOAP call by its method, and a REST call as "POST session".
func callOf(r *http.Request, body []byte) sim.Call {
	operation := r.Method + " " + restID.ReplaceAllString(strings.TrimPrefix(r.URL.Path, rest.Path+"/com/vmware/cis/"), "")
	if match := soapMethod.FindSubmatch(body); match != nil {
		operation = string(match[1])
	} else if action := r.URL.Query().Get("~action"); action != "" {
		operation += " " + action
	}
	return sim.Call{Operation: operation, Write: !reads.MatchString(operation), Header: r.Header.Clone()}
}

func (s *Server) dropEndedSessions(r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, header := range []string{"Cookie", restSessionHeader} {
		token := r.Header.Get(header)
		if live, known := s.sessions[token]; known && !live {
			r.Header.Del(header)
		} else if token != "" {
			s.sessions[token] = true
		}
	}
}

func (s *Server) validLogin(login *types.Login) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return login.UserName == User && login.Password == s.password
}

// SetPassword changes the account's password. Open sessions outlive it.
func (s *Server) SetPassword(password string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.password = password
}

// EndSessions does what idling does to logins, and so to their collectors.
func (s *Server) EndSessions() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for token := range s.sessions {
		s.sessions[token] = false
	}
}

// Restart ends all sessions and connections.
func (s *Server) Restart() {
	s.EndSessions()
	s.front.CloseClientConnections()
}

// Port returns the port on 127.0.0.1.
func (s *Server) Port() int { return s.front.Listener.Addr().(*net.TCPAddr).Port }

// Certificate returns the server's self-signed certificate.
func (s *Server) Certificate() *x509.Certificate { return s.front.Certificate() }

// Section returns an INI section for this vCenter, with no credentials.
func (s *Server) Section(id string) string {
	return fmt.Sprintf("[VirtualCenter %q]\nserver = 127.0.0.1\nport = %d\nthumbprint = %s\n", id, s.Port(), soap.ThumbprintSHA256(s.Certificate()))
}

// Config implements sim.Cloud. Zones are on.
func (s *Server) Config() string {
	return fmt.Sprintf("[Global]\nuser = %s\npassword = %s\n\n%s\n[Labels]\nzone = %s\nregion = %s\n", User, Password, s.Section("sim"), ZoneCategory, RegionCategory)
}

// Env implements sim.Cloud.
func (*Server) Env() []string { return Env() }

// Env keeps a manager from the machine's own secrets directory, and lets
// upstream's use two IP families.
func Env() []string {
	return []string{"VSPHERE_SECRETS_DIRECTORY=/nonexistent/cloudkeel", "ENABLE_ALPHA_DUAL_STACK=true"}
}

// Kit implements sim.Cloud.
func (s *Server) Kit() *sim.Kit { return &s.kit }

// Close implements sim.Cloud.
func (s *Server) Close() {
	s.front.CloseClientConnections()
	s.front.Close()
	s.vcsim.Close()
	s.model.Remove()
	_ = os.RemoveAll(s.guestDir) // there may be none
}

// Inspect implements sim.Cloud.
func (*Server) Inspect(*v1.Service) (drivertest.Exposure, error) {
	return drivertest.Exposure{}, errors.New("vSphere has no load balancers")
}
