package aws

import (
	"errors"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	awssim "github.com/cloudkeel/cloudkeel/internal/sim/aws"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

func TestNamesAreUpstreams(t *testing.T) {
	service := sim.Service("web-api")
	service.UID = "11111111-2222-3333-4444-555555555555"
	n := namesOf(service, "prod", "kubernetes")
	classicGroup, _ := n.group(classicKind)
	networkGroup, _ := n.group(networkKind)
	for got, want := range map[string]string{
		n.balancer:   "a1111111122223333444455555555555",
		classicGroup: "k8s-elb-a1111111122223333444455555555555",
		networkGroup: "k8s-default-webapi-0c9339cc24",
		n.targetGroup(80, targetGroup{port: 30080, protocol: "TCP", health: healthCheck{protocol: "TCP", interval: 30}}): "k8s-default-webapi-16be7c947f",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestABadServiceIsNamedAndWritesNothing(t *testing.T) {
	r := newRig(t, 1)
	type edits = []func(*v1.Service)
	for want, edit := range map[string]edits{
		"spec.sessionAffinity":               {func(s *v1.Service) { s.Spec.SessionAffinity = v1.ServiceAffinityClientIP }},
		"spec.loadBalancerIP":                {func(s *v1.Service) { s.Spec.LoadBalancerIP = "192.0.2.1" }},
		"needs a port":                       {sim.Ports()},
		"the same protocol":                  {asNLB, sim.Ports(53, 54), func(s *v1.Service) { s.Spec.Ports[0].Protocol = v1.ProtocolUDP }},
		"does not support UDP":               {sim.UDP},
		"does not support SCTP":              {asNLB, func(s *v1.Service) { s.Spec.Ports[0].Protocol = v1.ProtocolSCTP }},
		`"::/0" is not an IPv4 range`:        {sim.From("10.0.0.0/8", "::/0")},
		`"10.0.0.1" is not a range`:          {sim.Annotate("", v1.AnnotationLoadBalancerSourceRangesKey+"=10.0.0.1")},
		"it lists no range":                  {sim.Annotate("", v1.AnnotationLoadBalancerSourceRangesKey+"=,")},
		`cross-zone-load-balancing-enabled=`: {annotate("cross-zone-load-balancing-enabled=yes")},
		`connection-idle-timeout="1m"`:       {annotate("connection-idle-timeout=1m")},
		`proxy-protocol="true"`:              {annotate("proxy-protocol=true")},
		`backend-protocol="grpc"`:            {annotate("ssl-cert="+awssim.Certificate, "backend-protocol=grpc")},
		"want 5 or 60":                       {annotate("access-log-emit-interval=10")},
		"access-log-s3-bucket-name":          {asNLB, annotate("access-log-enabled=true")},
		"must be below its interval (5)":     {annotate("healthcheck-interval=5")},
		`healthcheck-port="http"`:            {annotate("healthcheck-port=http")},
		"starts with /":                      {annotate("healthcheck-protocol=http", "healthcheck-path=ready")},
		"supports TCP, HTTP and HTTPS":       {asNLB, annotate("healthcheck-protocol=ssl")},
		"needs a Classic Load Balancer":      {asNLB, annotate("extra-security-groups=sg-1")},
		"needs a Network Load Balancer":      {annotate("target-group-attributes=proxy_protocol_v2.enabled=true")},
		"stickiness.enabled is not":          {asNLB, annotate("target-group-attributes=stickiness.enabled=true")},
		"cannot be false with UDP":           {asNLB, sim.UDP, annotate("target-group-attributes=preserve_client_ip.enabled=false")},
		"want one for each of the subnets":   {asNLB, annotate("eip-allocations=eipalloc-0a")},
		`have the ID or name "public-*"`:     {annotate("subnets=public-*")},
		"are both in zone us-east-1a":        {annotate("subnets=public-a,private-a")},
	} {
		calls := r.Calls(func() {
			_, err := r.TryEnsure(sim.Service("web"), edit...)
			simtest.Fails(t, err, want)
		})
		r.Equal("writes for "+want, calls.Writes().Operations(), []string{})
	}
}

func TestABadAnnotationBlocksNeitherBackendsNorDeletion(t *testing.T) {
	eachKind(t, func(t *testing.T, service *v1.Service) {
		r := newRig(t, 1)
		defer r.leavesNothing()()
		service, err := r.TryEnsure(r.Ensure(service), annotate("healthcheck-interval=often", "subnets=nowhere"))
		simtest.Fails(t, err, "healthcheck-interval")
		simtest.Mentions(t, r.Cluster.AwaitEvent("InvalidAnnotation"), `healthcheck-interval="often"`)
		r.Join(r.aws.Launch())
		r.Update(service)
		r.Equal("backends", r.served(service), nodeNames(r.Nodes...))
		r.Delete(service)
	})
}

func TestAnotherControllersServiceCostsNoCall(t *testing.T) {
	r := newRig(t, 1)
	for _, kind := range []string{"external", "nlb-ip"} {
		calls := r.Calls(func() {
			service, err := r.TryEnsure(sim.Service("web"), annotate("type="+kind))
			r.Equal("implemented elsewhere", errors.Is(err, cloudprovider.ImplementedElsewhere), true)
			r.Delete(service)
		})
		r.Equal("calls", calls.Operations(), []string{})
	}
}

func TestHealthChecks(t *testing.T) {
	shared := Global{ClusterServiceLoadBalancerHealthProbeMode: sharedProbeMode}
	custom := Global{ClusterServiceLoadBalancerHealthProbeMode: sharedProbeMode, ClusterServiceSharedLoadBalancerHealthProbePort: 9, ClusterServiceSharedLoadBalancerHealthProbePath: "/p"}
	overrides := []string{"healthcheck-protocol=https", "healthcheck-port=8443", "healthcheck-path=/ready",
		"healthcheck-interval=20", "healthcheck-timeout=7", "healthcheck-healthy-threshold=4", "healthcheck-unhealthy-threshold=5"}
	for _, c := range []struct {
		kind        kind
		local       bool
		cfg         Global
		annotations []string
		want        healthCheck
	}{
		{classicKind, false, Global{}, nil, healthCheck{"TCP", 30080, "", 10, 5, 2, 6}},
		{classicKind, false, Global{}, []string{"backend-protocol=https"}, healthCheck{"SSL", 30080, "", 10, 5, 2, 6}},
		{classicKind, false, Global{}, []string{"healthcheck-protocol=HTTP"}, healthCheck{"HTTP", 30080, "/", 10, 5, 2, 6}},
		{classicKind, true, shared, nil, healthCheck{"HTTP", 31000, "/healthz", 10, 5, 2, 6}},
		{classicKind, true, Global{}, []string{"healthcheck-port=traffic-port"}, healthCheck{"HTTP", 30080, "/healthz", 10, 5, 2, 6}},
		{classicKind, false, shared, nil, healthCheck{"HTTP", 10256, "/healthz", 10, 5, 2, 6}},
		{classicKind, false, shared, overrides, healthCheck{"HTTPS", 8443, "/ready", 20, 7, 4, 5}},
		{networkKind, false, Global{}, nil, healthCheck{"TCP", 0, "", 30, 0, 3, 3}},
		{networkKind, true, shared, nil, healthCheck{"HTTP", 31000, "/healthz", 10, 0, 2, 2}},
		{networkKind, false, Global{}, overrides, healthCheck{"HTTPS", 8443, "/ready", 20, 7, 4, 5}},
		{networkKind, false, custom, overrides, healthCheck{"HTTP", 9, "/p", 20, 7, 4, 5}},
	} {
		service := sim.Service("web", annotate(c.annotations...))
		if service.Spec.Ports[0].NodePort = 30080; c.local {
			sim.LocalTraffic(service)
			service.Spec.HealthCheckNodePort = 31000
		}
		if s := parseSpec(service, c.kind, c.cfg); s.health != c.want || s.err != nil {
			t.Errorf("%+v: got %+v, %v", c, s.health, s.err)
		}
	}
}

func TestSubnetDiscovery(t *testing.T) {
	cluster := clusterID{id: "demo"}
	ours, theirs := tags{cluster.tagKey(): "shared"}, tags{clusterTagPrefix + "other": "owned"}
	vpc := network{
		{id: "b-tagged", zone: "b", public: true, tags: ours},
		{id: "b-plain", zone: "b", public: true},
		{id: "a-tagged", zone: "a", public: true, tags: ours},
		{id: "a-with-role", zone: "a", public: true, tags: tags{publicRoleTag: ""}},
		{id: "a-private", zone: "a", tags: tags{internalRoleTag: "1"}},
		{id: "c-2", zone: "c", public: true},
		{id: "c-1", zone: "c", public: true},
		{id: "d-theirs", zone: "d", public: true, tags: theirs},
		{id: "e-edge", zone: "e", public: true, edge: true},
	}
	for _, c := range []struct {
		vpc      network
		internal bool
		want     []string
	}{
		{vpc, false, []string{"a-with-role", "b-tagged", "c-1"}},
		{vpc, true, []string{"a-private", "b-tagged", "c-1"}},
		{vpc[7:8], false, []string{"d-theirs"}}, // the configured one, as a last resort
		{vpc[4:5], false, nil},
	} {
		got, err := c.vpc.discover(placement{cluster: cluster, subnetID: "d-theirs"}, c.internal)
		if !slices.Equal(got.ids(), c.want) || (err != nil) != (c.want == nil) {
			t.Errorf("got %q, %v; want %q", got.ids(), err, c.want)
		}
	}
}
