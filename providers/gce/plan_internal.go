package gce

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/api/compute/v1"

	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// portsInRule is how many ports an internal rule can name. With more it takes
// all, and the firewall alone chooses.
const portsInRule = 5

// planInternal plans a forwarding rule to a backend service over the cluster's
// instance groups.
func (p *planner) planInternal(ctx context.Context) error {
	p.uses(internal)
	home, err := p.subnet.Recent(ctx, layoutAge)
	if err != nil {
		return err
	}
	want, err := p.internalRule(home)
	if err != nil {
		return err
	}
	moves := p.chooseIP(p.rule != nil && linkOf(p.rule.Subnetwork) == link(want.Subnetwork))
	d := p.compareInternalRule(want)
	d.Note("address", moves)
	var address addressPlan
	if !home.legacy { // which cannot reserve internal addresses
		if address, err = p.planAddress(ctx, addressPool{subnet: link(want.Subnetwork)}, moves, len(d) > 0); err != nil {
			return err
		}
	}
	if !moves { // they can come first, which lets drift repair reach them
		if err := p.planInternalFirewalls(ctx); err != nil {
			return err
		}
	}
	unused, err := p.planBackendService(ctx, link(want.BackendService).name(), home, func() {
		if len(d) > 0 {
			p.plan.Add(address.reserve...)
			p.planRuleDeletion("to replace it, for its " + d.String())
		}
	})
	if err != nil {
		return err
	}
	if len(d) > 0 {
		p.planRule(want)
	}
	if moves {
		if err := p.planInternalFirewalls(ctx); err != nil {
			return err
		}
	}
	p.plan.Add(address.release...)
	p.planAnnotation(link(want.BackendService).name())
	return p.planUnusedInternalParts(ctx, unused)
}

func (p *planner) internalRule(home homeSubnet) (compute.ForwardingRule, error) {
	backend := p.names.balancer
	if p.spec.shareBackend {
		backend = p.names.sharedBackendService(p.spec.protocol, p.spec.affinity)
	}
	rule := compute.ForwardingRule{
		LoadBalancingScheme: string(internal), Network: p.network.String(), BackendService: p.regional("backendServices", backend).String(),
		AllPorts: len(p.spec.ports) > portsInRule, AllowGlobalAccess: p.spec.globalAccess && !home.legacy, Subnetwork: home.link.String(),
	}
	if !rule.AllPorts {
		rule.Ports = slicesx.Map(p.spec.ports, func(port int32) string { return fmt.Sprint(port) })
	}
	switch {
	case home.legacy:
		if p.spec.globalAccess || p.spec.subnet != "" {
			p.plan.Warn("ILBOptionsIgnored: a legacy network has neither subnets nor global access.")
		}
	case p.spec.subnet != "":
		rule.Subnetwork = p.subnetNamed(p.spec.subnet).String()
	case home.link == "" && p.rule != nil:
		rule.Subnetwork = linkOf(p.rule.Subnetwork).String()
	case home.link == "":
		return rule, fmt.Errorf("network %s has no default subnet; set subnetwork-name in the config, or the annotation %s", p.network.name(), subnetName.Name())
	}
	return rule, nil
}

func (p *planner) compareInternalRule(want compute.ForwardingRule) (d planning.Differences) {
	if p.rule != nil {
		d.Note("protocol", p.rule.IPProtocol != string(p.spec.protocol))
		d.Note("ports", p.rule.AllPorts != want.AllPorts || !slicesx.SameSet(p.rule.Ports, want.Ports))
		d.Note("global access", p.rule.AllowGlobalAccess != want.AllowGlobalAccess)
		d.Note("backend service", linkOf(p.rule.BackendService) != link(want.BackendService))
	}
	return d
}

func (p *planner) planInternalFirewalls(ctx context.Context) error {
	for _, o := range []opening{p.trafficOpening(), p.probeOpening()} {
		if err := p.planFirewall(ctx, o); err != nil {
			return err
		}
	}
	return p.planFirewallDeletion(ctx, p.names.oldFirewall())
}

func (p *planner) findBackendService(ctx context.Context, name string) (*compute.BackendService, error) {
	return find(ctx, p.api.RegionBackendServices.Get(p.project, p.region, name))
}

// unusedParts is what a Service has moved away from.
type unusedParts struct {
	backendServices []string
	sharedCheck     bool
}

// planBackendService plans the named backend service, its check and its groups.
// It calls dropRule at the last moment that the old rule can stand.
func (p *planner) planBackendService(ctx context.Context, name string, home homeSubnet, dropRule func()) (unusedParts, error) {
	have, err := p.findBackendService(ctx, name)
	if err != nil {
		return unusedParts{}, err
	}
	unused := unusedParts{sharedCheck: have != nil && p.ourCheckAmong(have.HealthChecks) == p.names.sharedCheck()}
	if name != p.names.balancer {
		unused.backendServices = []string{p.names.balancer}
	}
	if p.rule != nil {
		if old := lastPart(p.rule.BackendService); old != name && slices.Contains(p.names.sharedBackendServices(), old) {
			unused.backendServices, unused.sharedCheck = append(unused.backendServices, old), true
		}
	}
	groups, err := p.readGroups(ctx, have, home)
	if err != nil {
		return unused, err
	}
	if err := p.planCheck(ctx); err != nil {
		return unused, err
	}
	// A backend service cannot change its protocol under a rule.
	newProtocol := have != nil && have.Protocol != string(p.spec.protocol)
	if newProtocol {
		dropRule()
	}
	p.planGroups(groups, func(backends []link) { p.planBackendSettings(name, have, backends) })
	if !newProtocol {
		dropRule()
	}
	return unused, nil
}

func (p *planner) planBackendSettings(name string, have *compute.BackendService, groups []link) {
	check := p.checkLink(internal, p.checkName())
	want := &compute.BackendService{Protocol: string(p.spec.protocol), SessionAffinity: p.spec.sessionAffinity(), HealthChecks: []string{check.String()}}
	if have == nil {
		want.Name, want.LoadBalancingScheme, want.Backends = name, string(internal), backendsFor(groups, nil)
		if name == p.names.balancer {
			want.Description = p.names.description()
		}
		p.addLocked(create(backendResource, name, writing(p.cloud, p.api.RegionBackendServices.Insert(p.project, p.region, want))))
		return
	}
	var d planning.Differences
	d.Note("protocol", have.Protocol != want.Protocol)
	d.Note("session affinity", cmp.Or(have.SessionAffinity, "NONE") != want.SessionAffinity)
	d.Note("health check", !slices.Equal(linksOf(have.HealthChecks), []link{check}))
	p.planBackendPatch(have, want, groups, d)
}

// planBackendPatch sends the fields in patch, and the groups, if any differs.
func (p *planner) planBackendPatch(have, patch *compute.BackendService, groups []link, d planning.Differences) {
	if d.Note("groups", !slicesx.SameSet(groupsOf(have), groups)); len(d) == 0 {
		return
	}
	patch.Fingerprint, patch.Backends, patch.ForceSendFields = have.Fingerprint, backendsFor(groups, have.Backends), []string{"Backends"}
	p.addLocked(update(backendResource, have.Name, d.String(), writing(p.cloud, p.api.RegionBackendServices.Patch(p.project, p.region, have.Name, patch))))
}

func groupsOf(service *compute.BackendService) []link {
	if service == nil {
		return nil
	}
	return slicesx.Map(service.Backends, func(b *compute.Backend) link { return linkOf(b.Group) })
}

// backendsFor keeps the settings of the backends that stay.
func backendsFor(groups []link, have []*compute.Backend) []*compute.Backend {
	return slicesx.Map(groups, func(group link) *compute.Backend {
		kept, _ := slicesx.First(have, func(b *compute.Backend) bool { return linkOf(b.Group) == group })
		return cmp.Or(kept, &compute.Backend{Group: group.String()})
	})
}

// planGroupBackends returns the name of the backend service's check, if it is
// one of ours.
func (p *planner) planGroupBackends(ctx context.Context) (check string, err error) {
	p.uses(internal)
	home, err := p.subnet.Recent(ctx, layoutAge)
	if err != nil {
		return "", err
	}
	have, err := read(ctx, p.api.RegionBackendServices.Get(p.project, p.region, lastPart(p.rule.BackendService)))
	if err != nil {
		return "", err
	}
	if have.Name != p.names.balancer && !slices.Contains(p.names.sharedBackendServices(), have.Name) {
		return "", fmt.Errorf("the forwarding rule leads to backend service %s, which is not this cluster's", have.Name)
	}
	groups, err := p.readGroups(ctx, have, home)
	if err != nil {
		return "", err
	}
	p.planGroups(groups, func(backends []link) { p.planBackendPatch(have, &compute.BackendService{}, backends, nil) })
	return p.ourCheckAmong(have.HealthChecks), p.planVacatedGroups(ctx)
}

// planUnusedInternalParts comes last, when their replacements work.
func (p *planner) planUnusedInternalParts(ctx context.Context, unused unusedParts) error {
	if err := p.planBackendServiceDeletion(ctx, slicesx.SortedSet(append(unused.backendServices, p.idleBackendServices()...))...); err != nil {
		return err
	}
	if err := p.planVacatedGroups(ctx); err != nil {
		return err
	}
	var own *probe
	if !p.spec.local {
		var err error
		if own, err = p.findCheck(ctx, internal, p.names.balancer); err != nil {
			return err
		}
	}
	return p.planUnusedChecks(ctx, own != nil, unused.sharedCheck)
}

// planBackendServiceDeletion leaves a shared one that another rule uses.
func (p *planner) planBackendServiceDeletion(ctx context.Context, names ...string) error {
	for _, name := range names {
		have, err := p.findBackendService(ctx, name)
		if err != nil {
			return err
		}
		if have == nil {
			continue
		}
		change := deletion(backendResource, name, "", func(ctx context.Context) error {
			return remove(ctx, p.cloud, p.api.RegionBackendServices.Delete(p.project, p.region, name))
		})
		if name != p.names.balancer {
			change = ifUnused(change)
		}
		p.addLocked(change)
	}
	return nil
}
