package openstack

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"k8s.io/apimachinery/pkg/util/wait"
)

// TestSimulatorRefusals holds the simulator to the answers that
// TestRealRefusals gets from a real cloud.
func TestSimulatorRefusals(t *testing.T) {
	checkRefusals(t, newRig(t).Provider.Driver().(*cloud), "probe", time.Microsecond)
}

// probe makes raw calls. A $name in one stands for an ID from an earlier reply.
type probe struct {
	*testing.T
	*cloud
	ctx   context.Context
	pause time.Duration
	ids   []string
}

func (p *probe) call(client *gophercloud.ServiceClient, request, body string) (status int, reply string) {
	p.Helper()
	fill := strings.NewReplacer(p.ids...).Replace
	method, path, _ := strings.Cut(fill(request), " ")
	path, condition, _ := strings.Cut(path, " if ")
	opts := &gophercloud.RequestOpts{KeepResponseBody: true, MoreHeaders: map[string]string{}}
	for code := 200; code < 600; code++ {
		opts.OkCodes = append(opts.OkCodes, code)
	}
	if body != "" {
		opts.JSONBody = json.RawMessage(fill(body))
	}
	if condition != "" {
		opts.MoreHeaders["If-Match"] = condition
	}
	resp, err := client.Request(p.ctx, method, client.ServiceURL(path), opts)
	if err != nil {
		p.Fatalf("%s: %v", request, err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		p.Fatalf("%s: %v", request, err)
	}
	return resp.StatusCode, string(text)
}

func (p *probe) expect(client *gophercloud.ServiceClient, want int, why, request, body string) string {
	p.Helper()
	status, reply := p.call(client, request, body)
	if status != want {
		p.Errorf("%s: %s gave %d, want %d: %.300s", why, request, status, want, reply)
	}
	return reply
}

// keep remembers a field of the one resource in a reply.
func (p *probe) keep(name, field, reply string) {
	p.Helper()
	var resources map[string]map[string]any
	if err := json.Unmarshal([]byte(reply), &resources); err != nil {
		p.Fatalf("no %s in %s", name, reply)
	}
	for _, resource := range resources {
		p.ids = append(p.ids, name, fmt.Sprint(resource[field]))
	}
}

func (p *probe) awaitBalancer() {
	p.Helper()
	err := wait.PollUntilContextTimeout(p.ctx, p.pause, 10*time.Minute, true, func(context.Context) (bool, error) {
		_, reply := p.call(p.LoadBalancer, "GET lbaas/loadbalancers/$lb", "")
		return !strings.Contains(reply, "PENDING_"), nil
	})
	if err != nil {
		p.Fatal(err)
	}
}

func checkRefusals(t *testing.T, c *cloud, name string, pause time.Duration) {
	const nobody = "ffffffff-ffff-4fff-8fff-ffffffffffff"
	p := &probe{T: t, cloud: c, ctx: context.WithoutCancel(t.Context()), pause: pause}
	external, err := c.readExternalNetwork(p.ctx)
	if err != nil {
		t.Fatal(err)
	}
	p.ids = []string{"$name", name, "$nobody", nobody, "$subnet", c.cfg.LoadBalancer.SubnetID, "$router", c.cfg.Route.RouterID, "$external", external}

	p.expect(c.Compute, 404, "a missing server", "GET servers/$nobody", "")
	p.expect(c.Compute, 400, "a lost marker", "GET servers/detail?marker=$nobody", "")
	p.expect(c.Network, 404, "a lost marker", "GET ports?limit=1&marker=$nobody", "")
	p.expect(c.LoadBalancer, 400, "a lost marker", "GET lbaas/loadbalancers?marker=$nobody", "")
	p.expect(c.LoadBalancer, 400, "no place for the VIP", "POST lbaas/loadbalancers", `{"loadbalancer": {"name": "$name"}}`)
	if c.routing.atomic {
		far := `{"router": {"routes": [{"destination": "172.29.200.0/24", "nexthop": "198.51.100.1"}]}}`
		p.expect(c.Network, 400, "a next hop off the router", "PUT routers/$router/add_extraroutes", far)
		p.expect(c.Network, 200, "removing a missing route", "PUT routers/$router/remove_extraroutes", far)
	}
	p.checkGroups()

	created := p.expect(c.LoadBalancer, 201, "a load balancer", "POST lbaas/loadbalancers", `{"loadbalancer": {"name": "$name", "vip_subnet_id": "$subnet"}}`)
	p.keep("$lb", "id", created)
	p.keep("$vip", "vip_port_id", created)
	p.expect(c.LoadBalancer, 409, "a change while pending", "PUT lbaas/loadbalancers/$lb", `{"loadbalancer": {"description": "x"}}`)
	p.expect(c.LoadBalancer, 409, "deletion while pending", "DELETE lbaas/loadbalancers/$lb", "")
	p.awaitBalancer()
	defer func() {
		p.awaitBalancer()
		p.expect(c.LoadBalancer, 204, "a cascade", "DELETE lbaas/loadbalancers/$lb?cascade=true", "")
		p.awaitBalancer()
	}()
	p.checkFloatingIPs()
	p.checkOctavia()
}

func (p *probe) checkGroups() {
	created := p.expect(p.Network, 201, "a group", "POST security-groups", `{"security_group": {"name": "$name"}}`)
	p.keep("$group", "id", created)
	defer p.expect(p.Network, 204, "deleting a group", "DELETE security-groups/$group", "")
	if count := strings.Count(created, `"egress"`); count != 2 {
		p.Errorf("a new group has %d egress rules, want 2", count)
	}
	rule := func(family string) string {
		return `{"security_group_rule": {"security_group_id": "$group", "direction": "ingress", "protocol": "tcp", "ethertype": "` + family +
			`", "remote_ip_prefix": "192.0.2.0/24", "port_range_min": 1, "port_range_max": 1}}`
	}
	p.expect(p.Network, 201, "a rule", "POST security-group-rules", rule("IPv4"))
	p.expect(p.Network, 409, "the same rule", "POST security-group-rules", rule("IPv4"))
	p.expect(p.Network, 400, "a rule of the wrong family", "POST security-group-rules", rule("IPv6"))
}

func (p *probe) checkFloatingIPs() {
	bound := `{"floatingip": {"floating_network_id": "$external", "port_id": "$vip"}}`
	p.keep("$ip", "id", p.expect(p.Network, 201, "a floating IP", "POST floatingips", bound))
	defer p.expect(p.Network, 204, "deleting a floating IP", "DELETE floatingips/$ip", "")
	p.expect(p.Network, 409, "a second floating IP", "POST floatingips", bound)
	p.expect(p.Network, 403, "choosing an address", "POST floatingips", `{"floatingip": {"floating_network_id": "$external", "floating_ip_address": "203.0.113.99"}}`)
	p.expect(p.Network, 412, "a stale revision", "PUT floatingips/$ip if revision_number=99", `{"floatingip": {"port_id": null}}`)
	p.expect(p.Network, 200, "unbinding", "PUT floatingips/$ip", `{"floatingip": {"port_id": null, "description": "$name"}}`)
}

func (p *probe) checkOctavia() {
	try := func(want int, why, request, body string) string {
		p.Helper()
		defer p.awaitBalancer()
		return p.expect(p.LoadBalancer, want, why, request, body)
	}
	listener := func(fields string) string { return `{"listener": {"loadbalancer_id": "$lb", ` + fields + `}}` }
	p.keep("$listener", "id", try(201, "a listener", "POST lbaas/listeners", listener(`"protocol": "TCP", "protocol_port": 80`)))
	try(409, "HTTP on a TCP listener's port", "POST lbaas/listeners", listener(`"protocol": "HTTP", "protocol_port": 80`))
	try(201, "UDP on a TCP listener's port", "POST lbaas/listeners", listener(`"protocol": "UDP", "protocol_port": 80`))
	try(400, "ranges of the wrong family", "POST lbaas/listeners", listener(`"protocol": "TCP", "protocol_port": 81, "allowed_cidrs": ["::/0"]`))
	try(400, "headers on TCP", "PUT lbaas/listeners/$listener", `{"listener": {"insert_headers": {"X-Forwarded-For": "true"}}}`)
	try(400, "deletion with children", "DELETE lbaas/loadbalancers/$lb", "")

	pool := func(protocol, algorithm string) string {
		return fmt.Sprintf(`{"pool": {"listener_id": "$listener", "protocol": %q, "lb_algorithm": %q}}`, protocol, algorithm)
	}
	try(400, "a UDP pool for TCP", "POST lbaas/pools", pool("UDP", "ROUND_ROBIN"))
	try(501, "an algorithm of OVN's", "POST lbaas/pools", pool("TCP", "SOURCE_IP_PORT"))
	p.keep("$pool", "id", try(201, "a pool", "POST lbaas/pools", pool("PROXYV2", "ROUND_ROBIN")))
	try(409, "a second pool", "POST lbaas/pools", pool("TCP", "ROUND_ROBIN"))
	try(200, "no persistence", "PUT lbaas/pools/$pool", `{"pool": {"session_persistence": null}}`)

	const member = `"address": "10.0.0.200", "protocol_port": 30000`
	probes := func(why string, want bool) {
		p.Helper()
		if _, reply := p.call(p.LoadBalancer, "GET lbaas/pools/$pool/members", ""); strings.Contains(reply, "30001") != want {
			p.Errorf("%s: want a monitor port to be %t in %s", why, want, reply)
		}
	}
	try(202, "a batch", "PUT lbaas/pools/$pool/members", `{"members": [{`+member+`, "monitor_port": 30001}]}`)
	probes("after a batch that sets it", true)
	try(409, "the same member", "POST lbaas/pools/$pool/members", `{"member": {`+member+`}}`)
	try(202, "a batch", "PUT lbaas/pools/$pool/members", `{"members": [{`+member+`}]}`)
	probes("after a batch that leaves it out", false)
	try(202, "a batch", "PUT lbaas/pools/$pool/members", `{"members": [{`+member+`, "monitor_port": null}]}`)
	probes("after a batch with null", false)

	monitor := func(fields string) string {
		return `{"healthmonitor": {"pool_id": "$pool", "delay": 3, "max_retries": 1, ` + fields + `}}`
	}
	try(400, "a UDP monitor for TCP", "POST lbaas/healthmonitors", monitor(`"type": "UDP-CONNECT", "timeout": 1`))
	try(400, "a path on a TCP monitor", "POST lbaas/healthmonitors", monitor(`"type": "TCP", "timeout": 1, "url_path": "/"`))
	try(201, "a timeout above the delay", "POST lbaas/healthmonitors", monitor(`"type": "TCP", "timeout": 5`))
	try(409, "a second monitor", "POST lbaas/healthmonitors", monitor(`"type": "TCP", "timeout": 1`))
	try(204, "deleting a listener", "DELETE lbaas/listeners/$listener", "")
	try(200, "its pool stays", "GET lbaas/pools/$pool/members", "")
}
