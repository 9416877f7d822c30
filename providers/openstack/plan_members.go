package openstack

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/pools"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// target is a Node that gets traffic.
type target struct {
	name    string
	address netip.Addr
	// server is empty while the Node has no provider ID.
	server string
}

// member is one Node's port in a pool. Octavia knows it by its endpoint.
type member struct {
	name      string
	endpoint  netip.AddrPort
	probePort int
}

// readTargets asks the cloud about Nodes that show no address: a new Node gets
// its addresses just after the sync that its provider ID sets off.
func (p *planner) readTargets(ctx context.Context) error {
	var blank []*v1.Node
	take := func(node *v1.Node, addresses []v1.NodeAddress) {
		if address, ok := firstAddress(addresses, p.spec.ipv6, v1.NodeInternalIP, v1.NodeExternalIP); ok {
			server, _ := p.serverID(node.Spec.ProviderID)
			p.targets = append(p.targets, target{name: node.Name, address: address, server: server})
		}
	}
	for _, node := range slicesx.Where(p.req.Nodes, p.spec.nodes.Matches) {
		if slices.ContainsFunc(node.Status.Addresses, func(a v1.NodeAddress) bool { return ipOf(a.Address).IsValid() }) {
			take(node, node.Status.Addresses)
		} else {
			blank = append(blank, node)
		}
	}
	backends, err := p.req.Backends(ctx, blank)
	for _, backend := range backends {
		take(backend.Node, backend.Instance.Addresses)
	}
	slices.SortFunc(p.targets, func(a, b target) int { return cmp.Compare(a.name, b.name) })
	return err
}

// nodeSubnet returns the subnet of the first Node's address, or nothing.
func (p *planner) nodeSubnet(ctx context.Context) (string, error) {
	first, ok := slicesx.First(p.targets, func(t target) bool { return t.server != "" })
	if !ok {
		return "", nil
	}
	ports, err := p.portsOf(ctx, first.server)
	for _, port := range ports {
		if subnet, holds := port.subnetOf(first.address); holds {
			return subnet, nil
		}
	}
	return "", err
}

// memberSubnet returns the subnet through which the Nodes are reached. With no
// setting, a VIP that we placed is on it.
func (p *planner) memberSubnet(ctx context.Context) (_ string, err error) {
	where := p.spec.placement
	placedByUser := where.port != "" || !p.stake.owner
	p.membersSubnet = cmp.Or(p.membersSubnet, where.memberSubnet)
	if p.membersSubnet == "" && where.network == "" && placedByUser {
		p.membersSubnet, err = p.nodeSubnet(ctx)
	}
	p.membersSubnet = cmp.Or(p.membersSubnet, p.stake.VipSubnetID)
	return p.membersSubnet, err
}

func (p *planner) wantedMembers(port v1.ServicePort, probePort int) []member {
	if port.NodePort == 0 {
		return nil
	}
	var members []member
	seen := map[netip.Addr]bool{} // Octavia refuses a repeated endpoint
	for _, t := range p.targets {
		if !seen[t.address] {
			members = append(members, member{name: t.name, endpoint: netip.AddrPortFrom(t.address, uint16(port.NodePort)), probePort: probePort})
		}
		seen[t.address] = true
	}
	return members
}

func endpointOf(m pools.Member) netip.AddrPort {
	return netip.AddrPortFrom(ipOf(m.Address), uint16(m.ProtocolPort))
}

// memberDiff is how a pool's members differ from those wanted. Names and
// subnets do not count.
type memberDiff struct {
	missing []member
	// reprobed are the members, by ID, that have the wrong probe port.
	reprobed []string
	surplus  []pools.Member
}

func diffMembers(have []pools.Member, want []member) (d memberDiff) {
	wanted, present := map[netip.AddrPort]member{}, map[netip.AddrPort]bool{}
	for _, m := range want {
		wanted[m.endpoint] = m
	}
	for _, m := range have {
		present[endpointOf(m)] = true
		if w, ok := wanted[endpointOf(m)]; !ok {
			d.surplus = append(d.surplus, m)
		} else if w.probePort != m.MonitorPort {
			d.reprobed = append(d.reprobed, m.ID)
		}
	}
	d.missing = slicesx.Where(want, func(m member) bool { return !present[m.endpoint] })
	return d
}

func (p *planner) planMembers(ctx context.Context, pool pools.Pool, port v1.ServicePort) error {
	have, err := p.membersOf(ctx, pool)
	if err != nil {
		return err
	}
	probePort := p.probePort(port)
	// The monitor stays as it is in these cases, and so must the port that it probes.
	if len(have) > 0 && (p.req.Intent == driver.IntentBackends || pool.Protocol != p.spec.poolProtocol(port)) {
		probePort = have[0].MonitorPort
	}
	want := p.wantedMembers(port, probePort)
	d := diffMembers(have, want)
	switch {
	case len(d.missing)+len(d.reprobed)+len(d.surplus) == 0:
		return nil
	case p.cfg.LoadBalancer.SerialCalls:
		p.changeMembersSingly(pool, d, probePort)
		return nil
	}
	subnet, err := p.memberSubnet(ctx)
	if err != nil {
		return err
	}
	batch := slicesx.Map(want, func(m member) memberUpdate {
		return memberUpdate{member: m, subnet: subnet, setsProbe: probePort != 0 || len(d.reprobed) > 0}
	})
	detail := fmt.Sprintf("members: %d to add, %d to change, %d to remove", len(d.missing), len(d.reprobed), len(d.surplus))
	p.plan.Add(p.octaviaChange(driver.Update, poolKind, pool.ID, detail, func(ctx context.Context) error {
		return pools.BatchUpdateMembers(ctx, p.LoadBalancer, pool.ID, batch).Err
	}))
	return nil
}

func (p *planner) changeMembersSingly(pool pools.Pool, d memberDiff, probePort int) {
	for _, m := range d.missing {
		opts := pools.CreateMemberOpts{
			Name:    cut("member_%s_%s_%d", m.name, m.endpoint.Addr(), m.endpoint.Port()),
			Address: m.endpoint.Addr().String(), ProtocolPort: int(m.endpoint.Port()), MonitorPort: opt.NonZero(m.probePort),
		}
		p.plan.Add(p.octaviaChange(driver.Create, memberKind, opts.Name, "in pool "+pool.ID, func(ctx context.Context) error {
			return pools.CreateMember(ctx, p.LoadBalancer, pool.ID, opts).Err
		}))
	}
	for _, id := range d.reprobed {
		p.plan.Add(p.octaviaChange(driver.Update, memberKind, id, "monitor port", func(ctx context.Context) error {
			return pools.UpdateMember(ctx, p.LoadBalancer, pool.ID, id, probeUpdate(probePort)).Err
		}))
	}
	for _, m := range d.surplus {
		p.plan.Add(p.octaviaChange(driver.Delete, memberKind, m.ID, endpointOf(m).String(), func(ctx context.Context) error {
			return pools.DeleteMember(ctx, p.LoadBalancer, pool.ID, m.ID).Err
		}))
	}
}

// memberUpdate and probeUpdate stand in for the SDK's options, which cannot
// send the null that takes a monitor port away.
type memberUpdate struct {
	member
	subnet    string
	setsProbe bool
}

func (u memberUpdate) ToBatchMemberUpdateMap() (map[string]any, error) {
	body, err := pools.BatchUpdateMemberOpts{
		Name: &u.name, Address: u.endpoint.Addr().String(), ProtocolPort: int(u.endpoint.Port()), SubnetID: &u.subnet,
	}.ToBatchMemberUpdateMap()
	if err == nil && u.setsProbe {
		body["monitor_port"] = opt.NonZero(u.probePort)
	}
	return body, err
}

type probeUpdate int

func (u probeUpdate) ToMemberUpdateMap() (map[string]any, error) {
	return map[string]any{"member": map[string]*int{"monitor_port": opt.NonZero(int(u))}}, nil
}
