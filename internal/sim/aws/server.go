// Package aws simulates the parts of EC2, Elastic Load Balancing, STS and the
// instance metadata service that a cloud-controller-manager uses.
//
// What takes AWS time takes the simulator a number of calls, so tests need no
// clock: a deleted load balancer holds its groups for two attempts, a target
// drains for one read, and a new NLB is provisioning until it has been read.
package aws

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// The access keys that the simulator knows. The other account is empty.
const (
	AccessKey        = "AKIASIMULATED"
	AssumedAccessKey = "ASIAASSUMEDROLE"
	OtherAccountKey  = "AKIAOTHERACCOUNT"
)

func init() {
	sim.Register(sim.Definition{
		Name:      "aws",
		Start:     func() (sim.Cloud, error) { return Start(), nil },
		Features:  sim.Features{LoadBalancers: true, Routes: true},
		Scenarios: scenarios(),
	})
}

type handler func(*State, params) element

// apis maps each API version to its name in the call log, and its actions.
var apis = map[string]struct {
	name    string
	actions map[string]handler
}{
	"2016-11-15": {"ec2", ec2Actions},
	"2012-06-01": {"elb", classicActions},
	"2015-12-01": {"elbv2", networkActions},
	"2011-06-15": {"sts", stsActions},
}

// Server is a running simulator.
type Server struct {
	*httptest.Server
	kit sim.Kit

	mu           sync.Mutex
	state, other *State
	entered      string // the instance that the metadata service speaks for
}

// Start starts a simulator on a free loopback port.
func Start() *Server {
	s := &Server{state: newState(), other: &State{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{$}", s.serveQuery)
	mux.HandleFunc("/latest/", s.serveMetadata)
	s.Server = httptest.NewServer(mux)
	return s
}

// Kit implements sim.Cloud.
func (s *Server) Kit() *sim.Kit { return &s.kit }

// Config returns a config for running off-instance.
func (s *Server) Config() string {
	return fmt.Sprintf("[Global]\nRegion = %s\nVPC = %s\nSubnetID = subnet-0privatea\nKubernetesClusterID = %s\n", Region, VPC, ClusterID) +
		Overrides(s.URL)
}

// Overrides returns the config sections that send every service to url.
func Overrides(url string) string {
	var sections strings.Builder
	for i, service := range []string{"EC2", "Elastic Load Balancing", "Elastic Load Balancing v2", "STS", "KMS", "ec2imds"} {
		fmt.Fprintf(&sections, "\n[ServiceOverride \"%d\"]\nService = %s\nRegion = %s\nURL = %s\nSigningRegion = %[3]s\n", i+1, service, Region, url)
	}
	return sections.String()
}

// Env implements sim.Cloud.
func (s *Server) Env() []string { return Env(s.URL) }

// Env returns an environment in which the SDK dials url and nothing else.
func Env(url string) []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + AccessKey,
		"AWS_SECRET_ACCESS_KEY=simulated",
		"AWS_CONFIG_FILE=" + os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_ENDPOINT_URL=" + url,
		"AWS_EC2_METADATA_SERVICE_ENDPOINT=" + url,
	}
}

// With lets a test read or change the cluster's account.
func (s *Server) With(f func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f(s.state)
}

// Launch implements sim.Cloud.
func (s *Server) Launch() drivertest.Machine { return s.LaunchWith(func(*Instance) {}) }

// LaunchWith starts an instance that customise has changed.
func (s *Server) LaunchWith(customise func(*Instance)) (m drivertest.Machine) {
	s.With(func(state *State) {
		i := state.launch()
		customise(i)
		m = drivertest.Machine{NodeName: i.PrivateDNS, ProviderID: "aws:///" + i.Zone + "/" + i.ID, VolumeNodeID: i.ID}
	})
	return m
}

// ID returns a machine's instance ID.
func ID(m drivertest.Machine) string {
	return m.ProviderID[strings.LastIndexByte(m.ProviderID, '/')+1:]
}

// Stop implements sim.Cloud.
func (s *Server) Stop(m drivertest.Machine) {
	s.With(func(state *State) { state.Instance(ID(m)).State = "stopped" })
}

// Terminate leaves the instance listed, as AWS does for about an hour.
func (s *Server) Terminate(m drivertest.Machine) {
	s.With(func(state *State) {
		i := state.Instance(ID(m))
		*i = Instance{ID: i.ID, Type: i.Type, Zone: i.Zone, Tags: i.Tags, State: "terminated"}
		for _, v := range state.Volumes {
			v.Attachments = remove(v.Attachments, v.attachmentTo(i.ID))
		}
	})
}

// Dump implements sim.Cloud.
func (s *Server) Dump() (dump []byte, err error) {
	s.With(func(state *State) { dump, err = json.MarshalIndent(state, "", " ") })
	return dump, err
}

// Load implements sim.Cloud.
func (s *Server) Load(dump []byte) error {
	var loaded State
	if err := json.Unmarshal(dump, &loaded); err != nil {
		return err
	}
	s.With(func(state *State) { *state = loaded })
	return nil
}

func (s *Server) serveQuery(w http.ResponseWriter, r *http.Request) {
	if err := r.ParseForm(); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	api, action := apis[r.Form.Get("Version")], r.Form.Get("Action")
	call := sim.Call{
		Operation: api.name + ":" + action, Params: r.Form, Header: r.Header,
		Write: !strings.HasPrefix(action, "Describe") && api.name != "sts",
	}
	isEC2 := api.name == "ec2"
	s.kit.Serve(w, call, func(w http.ResponseWriter) {
		result, refusal := s.run(r, api.actions[action])
		switch {
		case refusal != nil:
			writeError(w, isEC2, *refusal)
		case isEC2:
			writeXML(w, http.StatusOK, el(action+"Response", val("requestId", "simulated"), result))
		default:
			writeXML(w, http.StatusOK, el(action+"Response", el(action+"Result", result), el("ResponseMetadata", val("RequestId", "simulated"))))
		}
	}, func(w http.ResponseWriter, fault sim.Fault) {
		writeError(w, isEC2, errorFor(fault, isEC2))
	})
}

func (s *Server) run(r *http.Request, handle handler) (result element, refusal *apiError) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		switch raised := recover().(type) {
		case nil:
		case apiError:
			refusal = &raised
		default:
			panic(raised)
		}
	}()
	require(handle != nil, "InvalidAction", "%s is not simulated", r.Form.Get("Action"))

	_, scope, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	key, _, _ := strings.Cut(scope, "/")
	state := s.state
	switch {
	case key == OtherAccountKey:
		state = s.other
	case key != AccessKey && key != AssumedAccessKey && r.Form.Get("Action") != "AssumeRoleWithWebIdentity":
		return "", &apiError{http.StatusUnauthorized, "AuthFailure", "the access key is not known"}
	}
	for _, g := range state.Groups {
		g.Lag = max(g.Lag-1, 0)
	}
	return handle(state, params{values: r.Form}), nil
}

func errorFor(fault sim.Fault, isEC2 bool) apiError {
	switch {
	case fault == sim.Unauthenticated:
		return apiError{http.StatusUnauthorized, "AuthFailure", "AWS was not able to validate the provided access credentials."}
	case fault == sim.Denied && isEC2:
		return apiError{http.StatusForbidden, "UnauthorizedOperation", "You are not authorized to perform this operation."}
	case fault == sim.Denied:
		return apiError{http.StatusForbidden, "AccessDenied", "No policy allows this action."}
	case fault == sim.Throttled && isEC2:
		return apiError{http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded."}
	case fault == sim.Throttled:
		return apiError{http.StatusBadRequest, "Throttling", "Rate exceeded"}
	}
	return apiError{http.StatusInternalServerError, "InternalError", "An internal error has occurred.\n\tRetry your request."}
}

func writeError(w http.ResponseWriter, isEC2 bool, e apiError) {
	detail := all(val("Code", e.code), val("Message", e.message))
	if isEC2 {
		writeXML(w, e.status, el("Response", el("Errors", el("Error", detail)), val("RequestID", "simulated")))
	} else {
		writeXML(w, e.status, el("ErrorResponse", el("Error", val("Type", "Sender"), detail), val("RequestId", "simulated")))
	}
}

func writeXML(w http.ResponseWriter, status int, body element) {
	w.Header().Set("Content-Type", "text/xml")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, string(body)) // the client may have gone
}
