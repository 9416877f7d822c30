package openstack

import (
	"context"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/nova"
	"github.com/cloudkeel/cloudkeel/internal/osapi"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/internal/standin"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

var (
	_ driver.FootprintLister = (*cloud)(nil)

	octaviaBalancers = osapi.Collection[balancer]{Path: "lbaas/loadbalancers"}
)

// survey is what one listing of footprints has read.
type survey struct {
	*cloud
	req         driver.FootprintRequest
	mark        string
	floatingIPs []floatingips.FloatingIP
	ports       []port
}

// ListFootprints implements driver.FootprintLister. Each user of a load balancer
// has one. So has each security group and unbound floating IP.
func (c *cloud) ListFootprints(ctx context.Context, req driver.FootprintRequest) (_ []driver.Footprint, err error) {
	s := &survey{cloud: c, req: req}
	if s.mark, err = c.kubernetes.Load().clusterMark(ctx); err != nil {
		return nil, err
	}
	balancers, err := octaviaBalancers.List(ctx, c.LoadBalancer, nil)
	if err != nil {
		return nil, err
	}
	if s.floatingIPs, err = neutronFloatingIPs.List(ctx, c.Network, nil); osapi.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if s.ports, err = neutronPorts.List(ctx, c.Network, portFields); err != nil {
		return nil, err
	}
	footprints, err := s.groupFootprints(ctx)
	if err != nil {
		return nil, err
	}
	for _, lb := range balancers {
		for _, user := range s.usersOf(lb) {
			footprint, err := s.stakeFootprint(ctx, lb, user)
			if err != nil {
				return nil, err
			}
			footprints = append(footprints, footprint)
		}
	}
	return append(footprints, s.addressFootprints()...), nil
}

// namesIn reads a Service's tag, or a load balancer's name of the legacy form.
// Only the cluster's name can hold an underscore.
func namesIn(user string) names {
	n := names{service: standin.Service(user), balancer: user}
	if words := strings.Split(strings.TrimPrefix(user, servicePrefix), "_"); len(words) > 2 {
		last := len(words) - 1
		n.cluster, n.service.Namespace, n.service.Name = strings.Join(words[:last-1], "_"), words[last-1], words[last]
	}
	return n
}

func qualified(service *v1.Service) string {
	return strings.Trim(service.Namespace+"/"+service.Name, "/")
}

// usersOf returns the Services on a load balancer that may be this cluster's.
func (s *survey) usersOf(lb balancer) []names {
	if lb.ProvisioningStatus == deleted || lb.ProvisioningStatus == pendingDelete {
		return nil
	}
	users := slicesx.Where(lb.Tags, isServiceName)
	if len(users) == 0 && (isServiceName(lb.Name) || standin.IsBalancerName(lb.Name)) {
		users = []string{lb.Name}
	}
	p := planner{mark: s.mark}
	return slicesx.Where(slicesx.Map(users, namesIn), func(n names) bool {
		if owner := n.balancer == lb.Name; owner && (p.markedOurs(lb) || p.markedForeign(lb)) {
			return p.markedOurs(lb)
		}
		return n.cluster == s.req.ClusterName || standin.IsBalancerName(n.balancer)
	})
}

func (s *survey) stakeFootprint(ctx context.Context, lb balancer, user names) (driver.Footprint, error) {
	p := &planner{mark: s.mark}
	held := stake{balancer: &lb, name: user.balancer, owner: user.balancer == lb.Name, foreign: p.markedForeign(lb)}
	whole := len(held.others()) == 0 && !held.foreign && (held.owner || isServiceName(lb.Name))
	f := driver.Footprint{Name: lb.ID, Service: qualified(user.service), Mark: driver.Mark{Cluster: user.cluster}}
	switch {
	case !held.owner: // the mark is not a guest's, which can come from any cluster
		f.Name += "/" + f.Service
	case p.markedOurs(lb):
		f.Mark = driver.Mark{Cluster: s.mark, Confirmed: true}
	}

	if whole {
		f.Parts = []driver.Part{{Kind: balancerKind, Name: lb.ID}}
		for _, ip := range s.floatingIPs {
			if ip.PortID != "" && ip.PortID == lb.VipPortID && p.disposable(ip) {
				f.Parts = append(f.Parts, driver.Part{Kind: addressKind, Name: ip.FloatingIP})
			}
		}
	} else {
		all, err := s.childrenOf(ctx, lb.ID)
		if err != nil {
			return f, err
		}
		f.Parts = []driver.Part{{Kind: "tag", Name: user.balancer}}
		for _, l := range slicesx.Where(all.listeners, held.holds) {
			f.Parts = append(f.Parts, driver.Part{Kind: listenerKind, Name: l.ID})
		}
	}
	f.ClaimedBy = func(service *v1.Service) bool {
		return s.isNamed(service, user.balancer) || whole && s.leadsTo(service, lb)
	}
	f.Targets = func(ctx context.Context) ([]string, error) { return s.membersBehind(ctx, held) }
	f.PlanDeletion = func(ctx context.Context, living []*v1.Service) (driver.Plan, error) {
		return s.planStakeDeletion(ctx, lb.ID, user, living)
	}
	return f, nil
}

// isNamed takes any cluster's name, so that a wrong --cluster-name makes no orphans.
func (s *survey) isNamed(service *v1.Service, name string) bool {
	n := namesOf(service, s.req.ClusterName)
	return name == n.balancer || name == n.legacy() || n.inOtherCluster(name)
}

// leadsTo reports whether the Service would use lb, even if it has not tagged it yet.
func (s *survey) leadsTo(service *v1.Service, lb balancer) bool {
	return s.isNamed(service, lb.Name) || parseSpec(service, s.cfg).id == lb.ID
}

// membersBehind returns the servers that the stake's listeners lead to.
func (s *survey) membersBehind(ctx context.Context, held stake) ([]string, error) {
	all, err := s.childrenOf(ctx, held.ID)
	if err != nil {
		return nil, err
	}
	addresses := map[fixedIP]bool{}
	for _, l := range slicesx.Where(all.listeners, held.holds) {
		pool, found := all.poolOf(l)
		if !found {
			continue
		}
		members, err := s.membersOf(ctx, pool)
		if err != nil {
			return nil, err
		}
		for _, m := range members {
			addresses[fixedIP{SubnetID: m.SubnetID, IPAddress: m.Address}] = true
		}
	}
	return s.serversOf(func(p port) bool {
		return slices.ContainsFunc(p.FixedIPs, func(ip fixedIP) bool { return addresses[ip] || addresses[fixedIP{IPAddress: ip.IPAddress}] })
	}), nil
}

// serversOf returns the provider IDs of the servers that have a matching port.
func (s *survey) serversOf(match func(port) bool) (ids []string) {
	for _, p := range slicesx.Where(s.ports, match) {
		if id, err := nova.ParseID(p.DeviceID); err == nil {
			ids = append(ids, s.providerID(id))
		}
	}
	return slicesx.SortedSet(ids)
}

func (s *survey) planStakeDeletion(ctx context.Context, id string, user names, living []*v1.Service) (driver.Plan, error) {
	lb, err := s.balancerByID(ctx, id)
	if lb == nil {
		return driver.Plan{}, err
	}
	p := &planner{cloud: s.cloud, req: standin.Deletion(user.cluster, user.service, living), names: user, mark: s.mark}
	asked := slicesx.Map(living, func(service *v1.Service) string { return parseSpec(service, s.cfg).requestedIP })
	p.spec.keepFloatingIP = slices.ContainsFunc(s.floatingIPs, func(ip floatingips.FloatingIP) bool {
		return ip.PortID == lb.VipPortID && slices.Contains(asked, ip.FloatingIP)
	})
	if err := p.planDeparture(ctx, lb); err != nil {
		return driver.Plan{}, err
	}
	// The other users may have left since the listing, and a new one be on its way.
	takesAll := slices.ContainsFunc(p.plan.Changes, func(c driver.Change) bool { return c.Kind == balancerKind && c.Verb == driver.Delete })
	if takesAll && slices.ContainsFunc(living, func(service *v1.Service) bool { return s.leadsTo(service, *lb) }) {
		return driver.Plan{}, nil
	}
	return p.plan.Plan, nil
}
