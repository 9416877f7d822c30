//go:build openstack

package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/cloudkeel/cloudkeel/internal/osapi"
	ossim "github.com/cloudkeel/cloudkeel/internal/sim/openstack"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// suiteRoutes holds the routes that the conformance suite makes.
var suiteRoutes = netip.MustParsePrefix("172.29.0.0/16")

func TestRealConformance(t *testing.T) {
	site := openSite(t)
	under := func(change func(*LoadBalancer)) func(*testing.T) drivertest.Harness {
		return func(t *testing.T) drivertest.Harness {
			h := &realHarness{site: site, cfg: site.cfg}
			h.cfg.LoadBalancer.CreateMonitor = true
			change(&h.cfg.LoadBalancer)
			t.Cleanup(func() { h.cleanUp(t) })
			return h
		}
	}
	drivertest.Run(t, drivertest.Suite{
		NewHarness: under(func(*LoadBalancer) {}), MalformedIDs: malformedIDs, RealTime: true,
		OwnsFootprint: func(f driver.Footprint) bool { return slices.ContainsFunc(site.services, f.ClaimedBy) },
		Variants: []drivertest.Variant{
			{Name: "AsConfigured", Prepare: site.adopt},
			{Name: "GroupsAndSerialWithoutCascade", Prepare: site.adopt, NewHarness: under(func(lb *LoadBalancer) {
				lb.ManageSecurityGroups, lb.SerialCalls, lb.CascadeDelete = true, true, new(false)
			})},
		},
		Volumes: []drivertest.VolumeVariant{{Name: "Cinder", NoGuest: true, NamePrefix: site.run + "-"}},
	})
}

func TestRealRefusals(t *testing.T) {
	site := openSite(t)
	checkRefusals(t, site.cloud, site.run, time.Second)
}

func TestRealVolumeRefusals(t *testing.T) {
	h := &realHarness{site: openSite(t)}
	t.Cleanup(func() { h.cleanUp(t) })
	holder, err := h.Launch(t.Context())
	must(t, err)
	other, err := h.Launch(t.Context())
	must(t, err)
	checkVolumeRefusals(t, h.cloud, h.run, holder, other, time.Second)
}

// site is a project in a real cloud. All that a run makes there has the run's
// name in its own, and nothing else is touched.
type site struct {
	*cloud
	provider *providers.Cloud
	run      string
	boot     servers.CreateOpts
	// idle servers are reused, since booting is slow.
	idle     []drivertest.Machine
	services []*v1.Service
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openSite(t *testing.T) *site {
	ctx := t.Context()
	if os.Getenv("CONFIG") == "" {
		t.Fatal("name a cloud config: make test-openstack CONFIG=cloud.conf")
	}
	file, err := config.Load(os.Getenv("CONFIG"))
	must(t, err)
	provider, err := providers.Open(ctx, Name, file)
	must(t, err)
	s := &site{cloud: provider.Driver().(*cloud), provider: provider, run: "conformance-" + rand.String(6)}
	if s.cfg.LoadBalancer.SubnetID == "" {
		t.Fatal("the config needs subnet-id in [LoadBalancer]: the suite's servers go on that subnet")
	}
	subnet, err := s.subnet(ctx, s.cfg.LoadBalancer.SubnetID)
	must(t, err)
	s.boot = servers.CreateOpts{
		ImageRef: s.choose(t, "IMAGE", "images"), FlavorRef: s.choose(t, "FLAVOR", "flavors"), Networks: []servers.Network{{UUID: subnet.NetworkID}},
	}
	if taken := s.suiteRoutes(ctx, t); len(taken) > 0 {
		t.Fatalf("the router has routes in %s, which the suite needs for itself", suiteRoutes)
	}
	t.Cleanup(func() {
		for _, m := range s.idle {
			must(t, s.deleteServer(context.WithoutCancel(ctx), m))
		}
	})
	return s
}

// choose returns the ID of the image or flavor that a variable names, or else
// of the first.
func (s *site) choose(t *testing.T, variable, collection string) string {
	type item struct{ ID, Name string }
	items, err := osapi.Collection[item]{Path: collection}.List(t.Context(), s.Compute, nil)
	must(t, err)
	wanted := os.Getenv(variable)
	found, ok := slicesx.First(items, func(i item) bool { return wanted == "" || i.ID == wanted || i.Name == wanted })
	if !ok {
		t.Fatalf("%s=%q matches none of the %s", variable, wanted, collection)
	}
	return found.ID
}

// adopt moves a Service to the run's namespace. In "default" it could take over
// the load balancer of a real cluster.
func (s *site) adopt(service *v1.Service) {
	service.Namespace, service.UID = s.run, uuid.NewUUID()
	s.services = append(s.services, service.DeepCopy())
}

func (s *site) suiteRoutes(ctx context.Context, t *testing.T) (routes []driver.Route) {
	if !s.routing.supported {
		return nil
	}
	current, err := s.router(ctx)
	must(t, err)
	for _, r := range current.Routes {
		if suiteRoutes.Contains(netip.MustParsePrefix(r.DestinationCIDR).Addr()) {
			routes = append(routes, driver.Route{Name: routeName(r)})
		}
	}
	return routes
}

// await waits for a server's status. One that is gone has none.
func (s *site) await(ctx context.Context, m drivertest.Machine, status string) error {
	return wait.PollUntilContextTimeout(ctx, time.Second, 10*time.Minute, true, func(ctx context.Context) (bool, error) {
		server, err := s.nova.ByID(ctx, ossim.ID(m))
		switch {
		case errors.Is(err, driver.ErrNotFound) && status == "":
			return true, nil
		case server.Status == failed && status != "":
			return false, fmt.Errorf("server %s is in ERROR", m.NodeName)
		}
		return server.Status == status, err
	})
}

func (s *site) deleteServer(ctx context.Context, m drivertest.Machine) error {
	return cmp.Or(osapi.IgnoreNotFound(servers.Delete(ctx, s.Compute, ossim.ID(m)).Err), s.await(ctx, m, ""))
}

// realHarness is one check's share of the site.
type realHarness struct {
	*site
	cfg      Config
	machines []drivertest.Machine
	down     atomic.Bool
	writes   atomic.Int64
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func (h *realHarness) Open(ctx context.Context, opts ...providers.Option) (*providers.Cloud, error) {
	watched := h.borrow(driver.Env{Transport: func(api driver.API) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			if h.down.Load() {
				return nil, errors.New("the harness has cut the connection")
			}
			if req.Method != http.MethodGet {
				h.writes.Add(1)
			}
			return api.Base.RoundTrip(req)
		})
	}})
	return NewFromClients(ctx, h.cfg, watched, opts...)
}

func (h *realHarness) Launch(ctx context.Context) (m drivertest.Machine, err error) {
	if len(h.idle) > 0 {
		m, h.idle = h.idle[0], h.idle[1:]
	} else {
		opts := h.boot
		opts.Name = h.run + "-" + rand.String(5)
		server, err := servers.Create(ctx, h.Compute, opts, nil).Extract()
		if err != nil {
			return m, err
		}
		m = drivertest.Machine{NodeName: opts.Name, ProviderID: h.providerID(server.ID), VolumeNodeID: server.ID}
	}
	h.machines = append(h.machines, m)
	return m, h.await(ctx, m, active)
}

func (h *realHarness) Stop(ctx context.Context, m drivertest.Machine) error {
	if err := servers.Stop(ctx, h.Compute, ossim.ID(m)).Err; err != nil {
		return err
	}
	return h.await(ctx, m, "SHUTOFF")
}

func (h *realHarness) Terminate(ctx context.Context, m drivertest.Machine) error {
	return h.deleteServer(ctx, m)
}

func (h *realHarness) MissingProviderID() string { return missingID }
func (h *realHarness) SetOutage(down bool)       { h.down.Store(down) }
func (h *realHarness) Writes() int               { return int(h.writes.Load()) }

func (h *realHarness) Resources(ctx context.Context) ([]string, error) {
	state, err := h.snapshot(ctx)
	return state.Resources(), err
}

func (h *realHarness) Inspect(ctx context.Context, service *v1.Service) (drivertest.Exposure, error) {
	state, err := h.snapshot(ctx)
	if err != nil {
		return drivertest.Exposure{}, err
	}
	return state.Inspect(service)
}

// snapshot reads the run's resources into the simulator's types, so that the
// same code judges both clouds.
func (s *site) snapshot(ctx context.Context) (*ossim.State, error) {
	var state ossim.State
	var errs []error
	ours := func(r ossim.Resource) bool { return strings.Contains(r.Name+r.Description, s.run) }
	type listener struct {
		ossim.Listener
		Loadbalancers []ossim.Resource
	}
	type pool struct {
		ossim.Pool
		Loadbalancers []ossim.Resource
		MonitorID     string `json:"healthmonitor_id"`
	}
	state.Instances = readAll(ctx, &errs, s.Compute, "servers", func(i *ossim.Instance) bool { return strings.Contains(i.Name, s.run) })
	state.Ports = readAll(ctx, &errs, s.Network, "ports", func(p *ossim.Port) bool { return ossim.Find(state.Instances, p.DeviceID) != nil })
	state.FloatingIPs = readAll(ctx, &errs, s.Network, "floatingips", func(ip *ossim.FloatingIP) bool { return ours(ip.Resource) })
	state.Groups = readAll(ctx, &errs, s.Network, "security-groups", func(g *ossim.Group) bool { return ours(g.Resource) })
	if s.routing.supported {
		router, err := osapi.Get[ossim.Router](ctx, s.Network, "routers", "router", s.cfg.Route.RouterID)
		state.Router, errs = router, append(errs, err)
	}
	if s.LoadBalancer == nil {
		return &state, errors.Join(errs...)
	}
	state.Balancers = readAll(ctx, &errs, s.LoadBalancer, "lbaas/loadbalancers", func(lb *ossim.Balancer) bool { return ours(lb.Resource) })
	for _, l := range readAll(ctx, &errs, s.LoadBalancer, "lbaas/listeners", func(l *listener) bool { return ours(l.Resource) }) {
		l.BalancerID, state.Listeners = l.Loadbalancers[0].ID, append(state.Listeners, &l.Listener)
	}
	for _, p := range readAll(ctx, &errs, s.LoadBalancer, "lbaas/pools", func(p *pool) bool { return ours(p.Resource) }) {
		p.BalancerID, state.Pools = p.Loadbalancers[0].ID, append(state.Pools, &p.Pool)
		p.Members = readAll(ctx, &errs, s.LoadBalancer, "lbaas/pools/"+p.ID+"/members", func(*ossim.Member) bool { return true })
		if p.MonitorID != "" {
			monitor, err := osapi.Get[*ossim.Monitor](ctx, s.LoadBalancer, "lbaas/healthmonitors", "healthmonitor", p.MonitorID)
			p.Monitor, errs = monitor, append(errs, err)
		}
	}
	return &state, errors.Join(errs...)
}

func readAll[T any](ctx context.Context, errs *[]error, client *gophercloud.ServiceClient, path string, keep func(T) bool) []T {
	key := strings.ReplaceAll(path[strings.LastIndexByte(path, '/')+1:], "-", "_")
	items, err := osapi.Collection[T]{Path: path, Key: key}.List(ctx, client, nil)
	*errs = append(*errs, err)
	return slicesx.Where(items, keep)
}

func (s *site) deleteVolumes(ctx context.Context, t *testing.T) {
	if !s.provider.Supports(driver.Volumes) {
		return
	}
	manager, err := s.provider.Volumes("")
	must(t, err)
	type volume struct {
		ID, Name    string
		Attachments []struct {
			ServerID string `json:"server_id"`
		}
	}
	all, err := osapi.Collection[volume]{Path: "volumes/detail", Key: "volumes"}.List(ctx, s.BlockStorage, nil)
	must(t, err)
	for _, v := range slicesx.Where(all, func(v volume) bool { return strings.HasPrefix(v.Name, s.run) }) {
		for _, a := range v.Attachments {
			must(t, manager.Detach(ctx, v.ID, a.ServerID))
		}
		must(t, manager.Delete(ctx, v.ID))
	}
}

func (h *realHarness) cleanUp(t *testing.T) {
	ctx := context.WithoutCancel(t.Context())
	if balancer, ok := h.provider.LoadBalancer(); ok {
		for _, service := range h.services {
			if err := balancer.EnsureLoadBalancerDeleted(ctx, "kubernetes", service); err != nil {
				t.Error(err)
			}
		}
	}
	h.services = nil
	h.deleteVolumes(ctx, t)
	for _, route := range h.suiteRoutes(ctx, t) {
		must(t, h.DeleteRoute(ctx, "", route))
	}
	for _, m := range slices.Backward(h.machines) {
		if server, err := h.nova.ByID(ctx, ossim.ID(m)); err == nil && server.Status == active {
			h.idle = append(h.idle, m)
		} else {
			must(t, h.deleteServer(ctx, m))
		}
	}
}
