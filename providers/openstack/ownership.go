package openstack

import (
	"context"
	"fmt"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/listeners"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// stake is a load balancer, and what of it is the Service's.
//
// The owner is the Service that the load balancer is named after. Any other is
// a guest. Each user tags the load balancer and its own listeners with its name.
type stake struct {
	*balancer
	// floatingIP is the one on the VIP, or nil.
	floatingIP *floatingips.FloatingIP
	// name is the Service's tag, and former its tag from before the cluster was
	// renamed, if the load balancer still has that.
	name, former string
	owner        bool
	// foreign is set if another cluster has marked the load balancer as its own.
	foreign bool
}

func (s stake) address() string {
	if s.floatingIP != nil {
		return s.floatingIP.FloatingIP
	}
	return s.VipAddress
}

func (s stake) isOurTag(tag string) bool { return tag == s.name || tag == s.former && tag != "" }

func (s stake) joined() bool { return slices.ContainsFunc(s.Tags, s.isOurTag) }

// others returns the tags of the other Services that use the load balancer.
func (s stake) others() []string {
	return slicesx.Where(s.Tags, func(tag string) bool { return isServiceName(tag) && !s.isOurTag(tag) })
}

// impostor reports whether the load balancer is that of a Service with the same
// name in another cluster of the same name. Their tags cannot be told apart.
func (s stake) impostor() bool { return s.foreign && s.Name == s.name }

// holds reports whether a listener is the Service's. Those from before there
// were tags are the owner's.
func (s stake) holds(l listeners.Listener) bool {
	return slices.ContainsFunc(l.Tags, s.isOurTag) || s.owner && len(slicesx.Without(l.Tags, []string{""})) == 0
}

func (p *planner) markedOurs(lb balancer) bool {
	return p.mark != "" && slices.Contains(lb.Tags, p.mark)
}

func (p *planner) markedForeign(lb balancer) bool {
	return p.mark != "" && !p.markedOurs(lb) && slices.ContainsFunc(lb.Tags, isMark)
}

// find returns the load balancer that the Service is to use, or nil.
func (p *planner) find(ctx context.Context) (*balancer, error) {
	if p.spec.id != "" {
		if lb, err := p.balancerByID(ctx, p.spec.id); lb != nil || err != nil {
			return lb, err
		}
	}
	named, err := p.findByName(ctx)
	switch named = slicesx.Where(named, func(lb balancer) bool { return lb.ProvisioningStatus != pendingDelete }); {
	case err != nil || len(named) == 0:
		return nil, err
	case len(named) > 1:
		return nil, p.ambiguous(named)
	}
	return &named[0], nil
}

func (p *planner) ambiguous(named []balancer) error {
	return fmt.Errorf("the load balancers %s and %s are both named %s; put the right one's ID in the annotation %s",
		named[0].ID, named[1].ID, named[0].Name, annID.Name())
}

// findByName leaves out what another cluster has marked.
func (p *planner) findByName(ctx context.Context) ([]balancer, error) {
	named, err := p.balancersNamed(ctx, p.names.balancer)
	if err != nil {
		return nil, err
	}
	for _, lb := range named {
		if p.mark == "" && lb.ID != p.spec.id && slices.ContainsFunc(lb.Tags, isMark) {
			return nil, fmt.Errorf("load balancer %s bears a cluster's mark, which may not be ours; allow this manager to get the namespace kube-system", lb.ID)
		}
	}
	if named = slices.DeleteFunc(named, p.markedForeign); len(named) > 0 || p.req.Service.UID == "" {
		return named, nil
	}
	return p.balancersNamed(ctx, p.names.legacy())
}

func (p *planner) stakeIn(ctx context.Context, lb *balancer) (stake, error) {
	s := stake{balancer: lb, name: p.names.balancer, foreign: p.markedForeign(*lb)}
	// A change of members needs the address only to recognise a renamed cluster.
	needsAddress := p.req.Intent != driver.IntentBackends || !s.joined()
	if needsAddress && lb.VipPortID != "" && !ipOf(lb.VipAddress).Is6() {
		bound, err := p.floatingIPsWhere(ctx, "port_id", lb.VipPortID, func(ip floatingips.FloatingIP) string { return ip.PortID })
		if err != nil {
			return s, err
		}
		if len(bound) > 0 {
			published := slices.IndexFunc(bound, func(ip floatingips.FloatingIP) bool { return p.published(ip.FloatingIP) })
			s.floatingIP = &bound[max(published, 0)]
		}
	}
	var err error
	if s.former, err = p.formerName(ctx, s); err != nil {
		return s, err
	}
	s.owner = !s.foreign && (s.isOurTag(lb.Name) || p.req.Service.UID != "" && lb.Name == p.names.legacy())
	return s, nil
}

// formerName returns the Service's name from before its cluster was renamed, if
// the load balancer still has that. A guest from another cluster may have the
// same namespace and name as a user, but it cannot have that user's port.
func (p *planner) formerName(ctx context.Context, s stake) (string, error) {
	name, found := slicesx.First(append([]string{s.Name}, s.Tags...), p.names.inOtherCluster)
	switch {
	case !found || s.foreign || s.joined():
		return "", nil
	case name == s.Name && p.markedOurs(*s.balancer):
		return name, nil
	case !p.published(s.address()):
		return "", nil
	}
	s.former, s.owner = name, name == s.Name
	existing, err := p.childrenOf(ctx, s.ID)
	for _, l := range slicesx.Where(existing.listeners, s.holds) {
		if slices.ContainsFunc(p.req.Service.Spec.Ports, func(port v1.ServicePort) bool { return occupies(l, port) }) {
			return name, err
		}
	}
	return "", err
}

// published reports whether the Service has been given this address.
func (p *planner) published(address string) bool {
	ingress := p.req.Service.Status.LoadBalancer.Ingress
	return len(ingress) > 0 && (ingress[0].IP == address || ingress[0].IP == "" && p.spec.address == address)
}

// admit says why the Service may not use the load balancer, if it may not.
func (p *planner) admit() error {
	s := p.stake
	switch most := *p.cfg.LoadBalancer.MaxShared; {
	case s.impostor():
		return fmt.Errorf("load balancer %s is marked as another cluster's; remove the annotation %s to get a new one, or its tag %s* to adopt it",
			s.ID, annID.Name(), markPrefix)
	case s.owner:
		return nil
	case !p.features.tags:
		return fmt.Errorf("load balancer %s is not this Service's, and sharing needs version 2.5 of Octavia's API", s.ID)
	case p.spec.internal:
		return fmt.Errorf("load balancer %s is not this Service's, and an internal Service cannot share one: its owner could make it public", s.ID)
	case s.floatingIP == nil && !ipOf(s.VipAddress).Is6():
		return fmt.Errorf("load balancer %s has no floating IP, and only its owner may give it one", s.ID)
	case !s.joined() && len(s.others()) >= most:
		return fmt.Errorf("load balancer %s already serves %d Services, and max-shared-lb is %d", s.ID, len(s.others()), most)
	}
	return nil
}
