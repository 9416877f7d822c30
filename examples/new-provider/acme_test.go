package acme

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

func TestConformance(t *testing.T) {
	drivertest.Run(t, drivertest.Suite{NewHarness: func(t *testing.T) drivertest.Harness {
		h := newHarness(t)
		h.elsewhere = newHarness(t)
		return h
	}})
}

// harness is the cloud's API, and the suite's way behind it.
type harness struct {
	endpoint  string
	elsewhere *harness // another account

	mu             sync.Mutex
	servers        map[string]server
	balancers      map[string]balancer
	serial, writes int
	down           bool
	rule           func(drivertest.Call) drivertest.Fault
}

func newHarness(t *testing.T) *harness {
	h := &harness{servers: map[string]server{}, balancers: map[string]balancer{}}
	api := httptest.NewServer(http.HandlerFunc(h.serveWithFaults))
	t.Cleanup(api.Close)
	h.endpoint = api.URL
	return h
}

func (h *harness) lock() (unlock func()) {
	h.mu.Lock()
	return h.mu.Unlock
}

func (h *harness) serve(w http.ResponseWriter, r *http.Request) {
	defer h.lock()()
	kind, name, _ := strings.Cut(r.URL.Path[1:], "/")
	if r.Method != http.MethodGet {
		h.writes++
	}
	s, isServer := h.servers[name]
	lb, isBalancer := h.balancers[name]
	var reply any = &lb
	switch {
	case h.down:
		http.Error(w, "down", http.StatusServiceUnavailable)
		return
	case kind == "servers" && isServer:
		reply = s
	case kind == "balancers" && r.Method == http.MethodPut:
		lb = balancer{}
		if err := json.NewDecoder(r.Body).Decode(&lb); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		if lb.IP = h.balancers[name].IP; !isBalancer {
			h.serial++
			lb.IP = fmt.Sprint("203.0.113.", h.serial)
		}
		h.balancers[name] = lb
	case kind != "balancers" || !isBalancer:
		http.NotFound(w, r)
		return
	case r.Method == http.MethodDelete:
		delete(h.balancers, name)
	}
	_ = json.NewEncoder(w).Encode(reply) // the caller may have gone
}

func (h *harness) Open(ctx context.Context, opts ...providers.Option) (*providers.Cloud, error) {
	return providers.Open(ctx, "acme", config.File{Name: "acme.yaml", Text: "endpoint: " + h.endpoint}, opts...)
}

func (h *harness) Launch(context.Context) (drivertest.Machine, error) {
	defer h.lock()()
	h.serial++
	name := fmt.Sprint("node-", h.serial)
	h.servers[name] = server{IP: fmt.Sprint("192.0.2.", h.serial), Zone: "a"}
	return drivertest.Machine{NodeName: name, ProviderID: scheme + name}, nil
}

func (h *harness) Stop(_ context.Context, m drivertest.Machine) error {
	defer h.lock()()
	s := h.servers[m.NodeName]
	s.Stopped = true
	h.servers[m.NodeName] = s
	return nil
}

func (h *harness) Terminate(_ context.Context, m drivertest.Machine) error {
	defer h.lock()()
	delete(h.servers, m.NodeName)
	return nil
}

func (*harness) MissingProviderID() string { return scheme + "missing" }

func (h *harness) SetOutage(down bool) {
	defer h.lock()()
	h.down = down
}

func (h *harness) Writes() int {
	defer h.lock()()
	return h.writes
}

func (h *harness) Resources(context.Context) ([]string, error) {
	defer h.lock()()
	return slices.Collect(maps.Keys(h.balancers)), nil
}

func (h *harness) Inspect(_ context.Context, service *v1.Service) (drivertest.Exposure, error) {
	defer h.lock()()
	lb := h.balancers[string(service.UID)]
	exposure := drivertest.Exposure{HealthCheckPort: lb.HealthPort}
	for port, nodePort := range lb.NodePorts {
		exposure.Ports = append(exposure.Ports, drivertest.ExposedPort{Port: port, NodePort: nodePort, Nodes: lb.Servers, SourceRanges: lb.Sources})
	}
	return exposure, nil
}
