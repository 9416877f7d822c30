package openstack

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	ossim "github.com/cloudkeel/cloudkeel/internal/sim/openstack"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

const webName = "kube_service_kubernetes_default_web"

func TestEnsureEditsTheLoadBalancerInPlace(t *testing.T) {
	r := newRig(t, withMonitors, managedGroups)
	service := r.Ensure(sim.Service("web"))
	before := r.cloud()
	for _, edit := range []func(*v1.Service){
		sim.Ports(80, 443), sim.LocalTraffic, ossim.Sticky, sim.From("192.0.2.0/24"),
		ossim.Annotate("x-forwarded-for=true"), ossim.Annotate("default-tls-container-ref=" + ossim.Certificate),
		ossim.Annotate("x-forwarded-for"), ossim.Annotate("default-tls-container-ref", "proxy-protocol=v2"), ossim.Annotate("proxy-protocol"), sim.UDP,
	} {
		service = r.Ensure(service, edit)
		r.Settled(service)
		r.Equal("load balancers", r.cloud().Balancers, before.Balancers)
		r.Equal("floating IPs", r.cloud().FloatingIPs, before.FloatingIPs)
	}
	r.Delete(service)
	r.expectEmpty()
}

func TestAnUnchangedSyncNeverLocksTheLoadBalancer(t *testing.T) {
	for _, settings := range [][]string{nil, {managedGroups, withMonitors}, {serialCalls, withMonitors}, {"lb-provider = ovn", withMonitors}} {
		r := newRig(t, settings...)
		service := r.Ensure(sim.Service("web", sim.Ports(80, 443), sim.LocalTraffic, sim.From("192.0.2.7/24")))
		slices.Reverse(r.Nodes)
		slices.Reverse(service.Spec.Ports)
		r.Restart()
		r.Equal(fmt.Sprint("writes under ", settings), r.writes(func() { r.Update(r.Ensure(service)) }), []string(nil))
		r.Equal("status", r.cloud().Balancers[0].Status, active)
	}
}

func TestAnnotationsReachTheCloud(t *testing.T) {
	r := newRig(t)
	settings := ossim.Annotate(
		"connection-limit=500", "timeout-client-data=1", "timeout-member-connect=2", "timeout-member-data=3", "timeout-tcp-inspect=4",
		"x-forwarded-for=true", "default-tls-container-ref="+ossim.Certificate, "lb-method=least_connections", "listener-tags=l", "pool-tags=p",
		"load-balancer-tags=b", "enable-health-monitor=true", "health-monitor-delay=9", "health-monitor-timeout=8",
		"health-monitor-max-retries=7", "health-monitor-max-retries-down=6", "hostname=web.example.com")
	// Whether they are there from the start or come later, the result is the same.
	for _, start := range []*v1.Service{
		sim.Service("web", settings, ossim.Sticky),
		sim.Service("web"),
		sim.Service("web", ossim.Annotate("default-tls-container-ref="+ossim.Certificate, "enable-health-monitor=true", "pool-tags=old")),
	} {
		service := r.Ensure(r.Ensure(start), settings, ossim.Sticky)
		cloud := r.cloud()
		l, pool := cloud.Listeners[0], cloud.Pools[0]
		r.Equal("listener", l, &ossim.Listener{
			Resource: ossim.Resource{ID: l.ID, Name: "listener_0_" + webName, Tags: []string{webName, "l"}}, BalancerID: l.BalancerID, PoolID: pool.ID,
			Protocol: "TERMINATED_HTTPS", Port: 80, Certificate: ossim.Certificate, Headers: map[string]string{"X-Forwarded-For": "true"},
			AllowedCIDRs: []string{"0.0.0.0/0"}, Connections: 500, ClientData: 1, MemberConnect: 2, MemberData: 3, TCPInspect: 4,
		})
		r.Equal("pool", []any{pool.Name, pool.Tags, pool.Protocol, pool.Algorithm, pool.Persistence},
			[]any{"pool_0_" + webName, []string{"p"}, "HTTP", "LEAST_CONNECTIONS", &ossim.Persistence{Type: "SOURCE_IP"}})
		r.Equal("monitor", pool.Monitor, &ossim.Monitor{
			Resource: ossim.Resource{ID: pool.Monitor.ID, Name: "monitor_0_" + webName}, Type: "TCP", Delay: 9, Timeout: 8, Up: 7, Down: 6,
		})
		r.Equal("tags", cloud.Balancers[0].Tags, []string{webName, markPrefix + "cluster-a", "b"})
		r.Equal("status", service.Status.LoadBalancer.Ingress, []v1.LoadBalancerIngress{{Hostname: "web.example.com"}})
		r.Equal("written annotations", []string{idOf(service), service.Annotations[annAddress.Name()]}, []string{l.BalancerID, cloud.FloatingIPs[0].Address})
		r.Delete(service)
	}
}

func TestDroppedSettingsGoAndOthersStay(t *testing.T) {
	r := newRig(t)
	service := r.Ensure(sim.Service("web", ossim.Sticky, ossim.Annotate("listener-tags=ours", "enable-health-monitor=true", "x-forwarded-for=true")))
	r.sim.With(func(s *ossim.State) {
		s.Listeners[0].Tags, s.Listeners[0].Headers = append(s.Listeners[0].Tags, "theirs"), map[string]string{"X-Forwarded-Port": "true"}
	})
	r.Ensure(service, ossim.Annotate("listener-tags", "enable-health-monitor"), func(s *v1.Service) { s.Spec.SessionAffinity = v1.ServiceAffinityNone })
	cloud := r.cloud()
	r.Equal("tags", cloud.Listeners[0].Tags, []string{webName, "theirs"})
	r.Equal("headers", cloud.Listeners[0].Headers, map[string]string{"X-Forwarded-Port": "true", "X-Forwarded-For": "true"})
	r.Equal("persistence and monitor are gone", cloud.Pools[0].Persistence == nil && cloud.Pools[0].Monitor == nil, true)
}

func TestTheConfigGivesDefaultsAndAnEmptyAnnotationOverridesThem(t *testing.T) {
	r := newRig(t, "flavor-id = large", "availability-zone = east", "default-tls-container-ref = "+ossim.Certificate, "node-selector = role=edge, gpu",
		"lb-method = SOURCE_IP", "internal-lb = true", withMonitors, "monitor-delay = 1m", "monitor-timeout = 10s", "monitor-max-retries = 2", "monitor-max-retries-down = 4")
	r.Nodes[0].Labels, r.Nodes[1].Labels = map[string]string{"role": "edge", "gpu": "any"}, map[string]string{"role": "edge"}
	r.Ensure(sim.Service("configured", ossim.Internal("false")))
	r.Ensure(sim.Service("overridden", ossim.Annotate("flavor-id=", "availability-zone=", "default-tls-container-ref=", "node-selector=")))
	cloud := r.cloud()
	describe := func(i int) string {
		lb, m := cloud.Balancers[i], cloud.Pools[i].Monitor
		return fmt.Sprintln(lb.FlavorID, lb.Zone, cloud.Listeners[i].Protocol, cloud.Pools[i].Algorithm, len(cloud.Pools[i].Members), m.Delay, m.Timeout, m.Up, m.Down)
	}
	r.Equal("configured", describe(0), "large east TERMINATED_HTTPS SOURCE_IP 1 60 10 2 4\n")
	r.Equal("overridden", describe(1), "  TCP SOURCE_IP 2 60 10 2 4\n")
	r.Equal("floating IPs", len(cloud.FloatingIPs), 0)
}

func TestProxyProtocolKeepsKubeProxyFromBypassingIt(t *testing.T) {
	r := newRig(t)
	service := r.Ensure(sim.Service("web", ossim.Annotate("proxy-protocol=true")))
	r.Equal("protocol", r.cloud().Pools[0].Protocol, "PROXY")
	r.Equal("status", service.Status.LoadBalancer.Ingress, []v1.LoadBalancerIngress{{IP: "203.0.113.1", IPMode: new(v1.LoadBalancerIPModeProxy)}})
	r.configure("enable-ingress-hostname = true", "ingress-hostname-suffix = example.net")
	r.Equal("status", r.Ensure(service).Status.LoadBalancer.Ingress, []v1.LoadBalancerIngress{{Hostname: "203.0.113.1.example.net"}})
}

func TestABadServiceWritesNothing(t *testing.T) {
	r := newRig(t)
	for word, edit := range map[string]func(*v1.Service){
		"connection-limit":    ossim.Annotate("connection-limit=many"),
		"no such class":       ossim.Annotate("class=gold"),
		"cannot be combined":  ossim.Annotate("proxy-protocol=true", "x-forwarded-for=true"),
		"regular expression":  ossim.Annotate("floating-subnet=~("),
		"no IPv4 subnet":      ossim.Annotate("floating-subnet=none"),
		"not on the floating": ossim.Annotate("floating-subnet-id=" + ossim.SideSubnet),
		"reserved":            ossim.Annotate("load-balancer-tags=kube_service_x"),
		"has no key":          ossim.Annotate("node-selector==x"),
		"404":                 ossim.Annotate("default-tls-container-ref=http://127.0.0.1:1/containers/missing"),
		"must end in":         ossim.Annotate("default-tls-container-ref=certificate-1"),
		"nobody could":        sim.From("2001:db8::/32"),
		"not a range":         sim.Annotate("", v1.AnnotationLoadBalancerSourceRangesKey+"=192.0.2.1"),
		"lists no range":      sim.Annotate("", v1.AnnotationLoadBalancerSourceRangesKey+"=,"),
		"not an IP":           ossim.At("web"),
	} {
		r.refused(sim.Service("web", edit), word)
	}
	r.refused(sim.Service("web", sim.UDP, ossim.Annotate("x-forwarded-for=true")), "port 80 is UDP")
}

func TestABadAnnotationBlocksNeitherBackendsNorDeletion(t *testing.T) {
	r := newRig(t)
	service := r.Ensure(sim.Service("web", sim.LocalTraffic, ossim.Annotate("enable-health-monitor=true")))
	service, err := r.TryEnsure(service, ossim.Annotate("enable-health-monitor=yes please", "class=gone"))
	simtest.Fails(t, err, "enable-health-monitor")
	r.Join(r.sim.Launch()) // it shows no address yet
	r.Update(service)
	probed := int(service.Spec.HealthCheckNodePort)
	r.Equal("probed ports", slicesx.Map(r.cloud().Pools[0].Members, func(m *ossim.Member) int { return m.MonitorPort }), []int{probed, probed, probed})
	r.Delete(service)
	r.expectEmpty()
}

func TestASpellingThatUpstreamIgnoresDisruptsOnlyWithTheOptIn(t *testing.T) {
	for name, edit := range map[string]func(*v1.Service){
		"internal": ossim.Internal("True"), "x-forwarded-for": ossim.Annotate("x-forwarded-for=TRUE"), "proxy-protocol": ossim.Annotate("proxy-protocol=V2"),
	} {
		r := newRig(t, withMonitors)
		service := r.Ensure(sim.Service("web"))
		r.Equal("writes for "+name, r.writes(func() { service = r.Ensure(service, edit) }), []string(nil))
		r.warned(name, "upstream")
		r.Equal("a change with the opt-in", len(r.writes(func() { r.Ensure(service, optIn) })) > 0, true)
	}
	r := newRig(t)
	r.Ensure(sim.Service("new", ossim.Internal("True")))
	r.Equal("floating IPs of a new Service", len(r.cloud().FloatingIPs), 0)
}

func TestAnExternalContainerStoreIsNotAsked(t *testing.T) {
	r := newRig(t)
	r.sim.With(func(s *ossim.State) { s.MissingServices = []string{"key-manager"} })
	r.Restart()
	service := sim.Service("web", ossim.Annotate("default-tls-container-ref=vault/web"))
	r.refused(service, "no Barbican")
	r.configure("container-store = external")
	r.Ensure(service)
	r.Equal("reference", r.cloud().Listeners[0].Certificate, "vault/web")
}

func TestPlacement(t *testing.T) {
	r := newRig(t, "member-subnet-id = "+ossim.NodeSubnet, `[LoadBalancerClass "side"]`, "subnet-id = "+ossim.SideSubnet, "member-subnet-id = "+ossim.SideSubnet)
	var port string
	r.sim.With(func(s *ossim.State) { port = s.Plug("", ossim.SideSubnet).ID })
	for settings, want := range map[string][]string{
		"":                                  {ossim.NodeSubnet, ossim.NodeSubnet},
		"class=side":                        {ossim.SideSubnet, ossim.SideSubnet},
		"port-id=" + port:                   {ossim.SideSubnet, ossim.NodeSubnet},
		"class=side subnet-id=subnet-nodes": {ossim.NodeSubnet, ossim.SideSubnet},
		"network-id=network-side subnet-id=subnet-side member-subnet-id=subnet-side": {ossim.SideSubnet, ossim.SideSubnet},
	} {
		service := r.Ensure(sim.Service("web", ossim.Internal("true"), ossim.Annotate(strings.Fields(settings)...)))
		r.Equal("VIP and member subnets with "+settings, []string{r.cloud().Balancers[0].SubnetID, r.cloud().Pools[0].Members[0].SubnetID}, want)
		r.Delete(service)
	}
	r.configure(`[LoadBalancerClass "nodes"]`, "subnet-id = "+ossim.NodeSubnet)
	r.Ensure(sim.Service("public", ossim.Annotate("class=nodes", "subnet-id="+ossim.SideSubnet)))
	r.Equal("the class wins for a public Service", r.cloud().Balancers[0].SubnetID, ossim.NodeSubnet)
}

func TestAnIPv6ServiceUsesItsVIP(t *testing.T) {
	r := newRig(t, managedGroups, "subnet-id = "+ossim.IPv6Subnet)
	r.join(func(s *ossim.State, i *ossim.Instance) { s.Plug(i.ID, ossim.IPv6Subnet) })
	service := r.Ensure(sim.Service("web", ossim.At("2001:db8::99"), sim.From("192.0.2.0/24", "2001:db8:f::/48"), func(s *v1.Service) {
		s.Spec.IPFamilies = []v1.IPFamily{v1.IPv6Protocol, v1.IPv4Protocol}
	}))
	exposure, err := r.sim.Inspect(service)
	r.Must(err)
	r.Equal("address", addressOf(service), "2001:db8::99")
	r.Equal("Nodes and ranges", [][]string{exposure.Ports[0].Nodes, exposure.Ports[0].SourceRanges}, [][]string{{r.Nodes[2].Name}, {"2001:db8:f::/48"}})
}

func TestOVNFiltersClientsWithTheGroup(t *testing.T) {
	r := newRig(t, "lb-provider = ovn", withMonitors, "flavor-id = large")
	service := r.Ensure(sim.Service("web", sim.LocalTraffic, sim.From("192.0.2.0/24")))
	r.warned("source ranges are ignored", "flavor is ignored")
	r.configure(managedGroups)
	exposure, err := r.sim.Inspect(r.Ensure(service))
	r.Must(err)
	r.Equal("ranges", exposure.Ports[0].SourceRanges, []string{"192.0.2.0/24"})
	r.Equal("Nodes", len(exposure.Ports[0].Nodes), 2)
	r.Equal("algorithm and monitor", []string{r.cloud().Pools[0].Algorithm, r.cloud().Pools[0].Monitor.Type}, []string{"SOURCE_IP_PORT", "TCP"})
}

func TestALoadBalancerIsCreatedEmptyAndMadePublicLast(t *testing.T) {
	r := newRig(t, withMonitors)
	r.Equal("writes", r.writes(func() { r.Ensure(sim.Service("web")) }), []string{
		"POST /loadbalancers", "POST /listeners", "POST /pools", "PUT /pools/{id}/members", "POST /healthmonitors", "POST /floatingips",
	})
}

func TestSerialModeWritesOneMemberAtATime(t *testing.T) {
	r := newRig(t, serialCalls, withMonitors)
	var service *v1.Service
	r.Equal("writes", r.writes(func() { service = r.Ensure(sim.Service("web")) }), []string{
		"POST /loadbalancers", "POST /listeners", "POST /pools", "POST /pools/{id}/members", "POST /pools/{id}/members", "POST /healthmonitors", "POST /floatingips",
	})
	r.Equal("member", r.cloud().Pools[0].Members[0].Name, fmt.Sprintf("member_%s_10.0.0.2_%d", r.Nodes[0].Name, service.Spec.Ports[0].NodePort))
}

func TestAnOldOctaviaGetsOnlyWhatItKnows(t *testing.T) {
	r := newRig(t, "availability-zone = east")
	r.sim.With(func(s *ossim.State) { s.OctaviaVersion = 0 })
	service := r.Ensure(sim.Service("web", sim.From("192.0.2.0/24"), ossim.Annotate("pool-tags=p")))
	r.Settled(service)
	r.warned("source ranges are ignored", "zone is ignored")
	r.refused(sim.Service("guest", sim.Ports(81), ossim.Annotate("load-balancer-id="+idOf(service))), "version 2.5")
	r.Delete(service)
	r.expectEmpty()
}

func TestAFailedVersionProbeFailsTheSync(t *testing.T) {
	r := newRig(t)
	r.Kit.Inject(sim.Always(sim.Failed, "GET /{$}"))
	r.refused(sim.Service("web", sim.From("192.0.2.0/24")), "Octavia's versions")
}

func TestPolicyLocalWithoutAMonitorWarns(t *testing.T) {
	r := newRig(t)
	r.Ensure(sim.Service("web", sim.LocalTraffic))
	r.warned("enable-health-monitor", "create-monitor")
	r.Equal("no monitor", r.cloud().Pools[0].Monitor == nil, true)
}

func TestManagedGroupsFollowTheServiceAndGoWithIt(t *testing.T) {
	r := newRig(t, managedGroups)
	r.join(func(s *ossim.State, i *ossim.Instance) { s.Plug(i.ID, ossim.SideSubnet) })
	r.join(func(s *ossim.State, i *ossim.Instance) {
		s.PortsOf(i.ID)[0].Secured, s.PortsOf(i.ID)[0].SecurityGroups = false, nil
	})
	service := r.Ensure(r.Ensure(sim.Service("web", sim.Ports(80, 443))), sim.Ports(53), sim.UDP, sim.LocalTraffic)

	cloud := r.cloud()
	group := cloud.Groups[1]
	r.Equal("rules", slicesx.Map(group.Rules, func(r *ossim.Rule) string {
		return fmt.Sprint(r.Direction, " ", r.Protocol, " ", r.From, " ", r.Source)
	}), []string{
		fmt.Sprint("ingress tcp ", service.Spec.HealthCheckNodePort, " 10.0.0.0/16"), fmt.Sprint("ingress udp ", service.Spec.Ports[0].NodePort, " 10.0.0.0/16"),
	})
	attached := slicesx.Where(cloud.Ports, func(p *ossim.Port) bool {
		return slices.Equal(p.SecurityGroups, []string{ossim.DefaultGroup, group.ID})
	})
	r.Equal("ports with the group", slicesx.Map(attached, func(p *ossim.Port) string { return p.FixedIPs[0].Address }), []string{"10.0.0.2", "10.0.0.3", "10.0.0.4"})

	r.sim.With(func(s *ossim.State) { ossim.Find(s.Ports, attached[0].ID).Tags = []string{group.ID, "theirs"} })
	r.configure("manage-security-groups = false")
	r.Ensure(service)
	port := ossim.Find(r.cloud().Ports, attached[0].ID)
	r.Equal("what the port keeps", [][]string{port.SecurityGroups, port.Tags}, [][]string{{ossim.DefaultGroup}, {"theirs"}})
	r.Equal("groups", len(r.cloud().Groups), 1)
}

func TestAPortChangedByAnotherWriterKeepsBothChanges(t *testing.T) {
	r := newRig(t, managedGroups)
	r.Nodes = r.Nodes[:1]
	port := r.cloud().Ports[1].ID
	r.Kit.Inject(once("PUT /ports/{id}", func() {
		r.sim.With(func(s *ossim.State) {
			s.Groups = append(s.Groups, &ossim.Group{Resource: ossim.Resource{ID: "theirs"}})
			p := ossim.Find(s.Ports, port)
			p.SecurityGroups, p.Revision = append(p.SecurityGroups, "theirs"), p.Revision+1
		})
	}))
	r.Ensure(sim.Service("web"))
	r.Equal("groups", ossim.Find(r.cloud().Ports, port).SecurityGroups, []string{ossim.DefaultGroup, "theirs", r.cloud().Groups[1].ID})
}

func TestAChangeByAnotherWriterIsWaitedFor(t *testing.T) {
	r := newRig(t)
	service := r.Ensure(sim.Service("web"))
	r.Kit.Inject(once("POST /listeners", func() {
		r.sim.With(func(s *ossim.State) { s.Balancers[0].Status, s.Balancers[0].PendingReads = "PENDING_UPDATE", 3 })
	}))
	r.Ensure(service, sim.Ports(80, 443))
	r.Equal("listeners", len(r.cloud().Listeners), 2)
}

func TestWaitsDoNotGrowWhileWorkGoesOn(t *testing.T) {
	r := newRig(t, serialCalls)
	service := r.Ensure(sim.Service("web"))
	for range 20 {
		r.Join(r.sim.Launch())
	}
	start := r.Clock.Now()
	r.Update(service)
	r.Equal("members", len(r.cloud().Pools[0].Members), 22)
	r.Equal("time on the fake clock", r.Clock.Since(start), 19*500*time.Millisecond)
}

func TestServicesShareTheReadsOfNetworksAndGroups(t *testing.T) {
	r := newRig(t)
	r.Ensure(sim.Service("first"))
	calls := r.Calls(func() { r.Ensure(sim.Service("second")) })
	r.Equal("reads", slices.Concat(calls.Of("GET /networks"), calls.Of("GET /security-groups")).Operations(), []string(nil))
}

func TestANewNodeCostsFourReadsAndOneWrite(t *testing.T) {
	r := newRig(t)
	service := r.Ensure(sim.Service("web"))
	r.join(func(*ossim.State, *ossim.Instance) {})
	octavia := slicesx.Where(r.Calls(func() { r.Update(service) }).Operations(), func(operation string) bool {
		return operation != "GET /servers/{id}" && operation != "GET /ports"
	})
	r.Equal("calls", octavia,
		[]string{"GET /loadbalancers/{id}", "GET /listeners", "GET /pools", "GET /pools/{id}/members", "PUT /pools/{id}/members"})
}
