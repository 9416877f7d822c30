package gce

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"google.golang.org/api/compute/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	vmsInGroup = 1000
	// subnetLabel keeps a Node out of the groups if it names another subnet.
	subnetLabel = "cloud.google.com/gke-node-pool-subnet"
)

// group is one zone's instance group. All internal load balancers share it, and
// so does the ingress controller.
type group struct {
	link      link
	missing   bool
	add, drop []link
}

// readGroups returns the groups that a backend service, which may be nil,
// should lead to.
func (p *planner) readGroups(ctx context.Context, service *compute.BackendService, home homeSubnet) (groups []group, err error) {
	byZone := map[string][]member{}
	zones := slicesx.Map(groupsOf(service), link.zone)
	for _, m := range p.members.found {
		if label := m.Node.Labels[subnetLabel]; label == "" || home.link == "" || label == home.link.name() {
			byZone[m.vm.zone()], zones = append(byZone[m.vm.zone()], m), append(zones, m.vm.zone())
		}
	}
	readZone := p.readOwnGroup
	if p.cfg.has(leaveInstanceGroups) {
		readZone = p.readOthersGroups
	}
	for _, zone := range slicesx.SortedSet(zones) {
		if zone == "" || len(byZone[zone]) == 0 && len(p.members.unresolved) == 0 {
			continue
		}
		found, err := readZone(ctx, zonalLink(p.project, zone, "instanceGroups", p.names.group()), byZone[zone], home)
		if err != nil {
			return nil, err
		}
		groups = append(groups, found...)
	}
	return groups, nil
}

// readOwnGroup returns no group if it would be empty.
func (p *planner) readOwnGroup(ctx context.Context, at link, candidates []member, home homeSubnet) ([]group, error) {
	existing, err := find(ctx, p.api.InstanceGroups.Get(p.project, at.zone(), at.name()))
	if err != nil {
		return nil, err
	}
	var have []link
	if existing != nil {
		if have, err = p.groupMembers(ctx, at); err != nil {
			return nil, err
		}
	}
	g := group{link: at, missing: existing == nil}
	if g.add, g.drop = p.members.compare(have, p.admissible(candidates, have, home)); len(have)+len(g.add) == len(g.drop) {
		return nil, nil
	}
	return []group{g}, nil
}

func (c *cloud) groupMembers(ctx context.Context, at link) (vms []link, err error) {
	call := c.api.InstanceGroups.ListInstances(c.project, at.zone(), at.name(), &compute.InstanceGroupsListInstancesRequest{InstanceState: "ALL"})
	err = call.Pages(ctx, func(page *compute.InstanceGroupsListInstances) error {
		vms = append(vms, slicesx.Map(page.Items, func(i *compute.InstanceWithNamedPorts) link { return linkOf(i.Instance) })...)
		return nil
	})
	return vms, classify(err)
}

func subnetOf(m member) link {
	if len(m.Instance.Interfaces) == 0 {
		return ""
	}
	return link(m.Instance.Interfaces[0].Subnet)
}

// admissible returns the VMs that one group can hold. They must share a subnet:
// that of the present members, or else the cluster's, or else the first VM's.
func (p *planner) admissible(candidates []member, have []link, home homeSubnet) []link {
	if len(candidates) == 0 {
		return nil
	}
	present := slices.IndexFunc(candidates, func(m member) bool { return slices.Contains(have, m.vm) })
	if present < 0 {
		present = slices.IndexFunc(candidates, func(m member) bool { return subnetOf(m) == home.link })
	}
	subnet := subnetOf(candidates[max(present, 0)])
	fitting := slicesx.Where(candidates, func(m member) bool { return subnetOf(m) == subnet })
	if others := slicesx.Without(vmsOf(candidates), vmsOf(fitting)); len(others) > 0 {
		p.plan.Warn("No traffic goes to %s: the VMs of a zone's instance group must all be in subnet %s.", few(others), subnet.name())
	}
	return vmsOf(fitting[:min(len(fitting), vmsInGroup)])
}

// readOthersGroups returns the groups that another controller keeps for us.
func (p *planner) readOthersGroups(ctx context.Context, at link, _ []member, _ homeSubnet) (groups []group, err error) {
	call := p.api.InstanceGroups.List(p.project, at.zone()).Filter("name eq " + regexp.QuoteMeta(at.name()) + ".*")
	err = classify(call.Pages(ctx, func(page *compute.InstanceGroupList) error {
		groups = append(groups, slicesx.Map(page.Items, func(g *compute.InstanceGroup) group { return group{link: linkOf(g.SelfLink)} })...)
		return nil
	}))
	if !errors.Is(err, driver.ErrForbidden) {
		return groups, err
	}
	existing, err := find(ctx, p.api.InstanceGroups.Get(p.project, at.zone(), at.name()))
	if existing == nil {
		return nil, err
	}
	return []group{{link: at}}, nil
}

// planGroups fills the groups only once attach has put them behind the backend
// service. The cloud then refuses a single VM that is balanced elsewhere, and
// not the whole backend service.
func (p *planner) planGroups(groups []group, attach func([]link)) {
	api, label := p.api.InstanceGroups, func(g group) string { return g.link.zone() + "/" + g.link.name() }
	for _, g := range slicesx.Where(groups, func(g group) bool { return g.missing }) {
		p.addLocked(create(groupResource, label(g), writing(p.cloud, api.Insert(p.project, g.link.zone(), &compute.InstanceGroup{Name: g.link.name()}))))
	}
	attach(slicesx.Map(groups, func(g group) link { return g.link }))
	for _, g := range groups {
		// Removal comes first, since it may free the group for another subnet.
		p.planBatches(groupResource, label(g), "remove", g.drop, func(ctx context.Context, vms []link) error {
			return remove(ctx, p.cloud, api.RemoveInstances(p.project, g.link.zone(), g.link.name(), &compute.InstanceGroupsRemoveInstancesRequest{Instances: references(vms)}))
		})
		p.planBatches(groupResource, label(g), "add", g.add, func(ctx context.Context, vms []link) error {
			return p.addToGroup(ctx, g.link, vms)
		})
	}
}

// addToGroup halves a refused batch until it finds the VMs at fault, and goes
// on without them.
func (p *planner) addToGroup(ctx context.Context, at link, vms []link) error {
	err := write(ctx, p.cloud, p.api.InstanceGroups.AddInstances(p.project, at.zone(), at.name(), &compute.InstanceGroupsAddInstancesRequest{Instances: references(vms)}))
	if is(err, notFound) { // either the group, or a VM that was deleted before its Node
		if _, err := read(ctx, p.api.InstanceGroups.Get(p.project, at.zone(), at.name())); err != nil {
			return err
		}
	}
	switch {
	case !is(err, unfitMember) && !is(err, inUse) && !is(err, notFound):
		return err
	case len(vms) == 1:
		p.kube.Recorder.Event(p.req.Service, v1.EventTypeWarning, "LoadBalancerBackendLeftOut",
			fmt.Sprintf("No traffic goes to VM %s, because instance group %s refuses it: %v", vms[0].name(), at.name(), err))
		return nil
	}
	if err := p.addToGroup(ctx, at, vms[:len(vms)/2]); err != nil {
		return err
	}
	return p.addToGroup(ctx, at, vms[len(vms)/2:])
}

// planVacatedGroups deletes the groups of zones that have lost their last Node.
// The cloud refuses until the last backend service has let go.
func (p *planner) planVacatedGroups(ctx context.Context) error {
	if len(p.members.found) == 0 || len(p.members.unresolved) > 0 {
		return nil
	}
	return p.planGroupDeletion(ctx, slicesx.Map(vmsOf(p.members.found), link.zone)...)
}

// planGroupDeletion looks in every zone but those spared.
func (p *planner) planGroupDeletion(ctx context.Context, spared ...string) error {
	if p.cfg.has(leaveInstanceGroups) {
		return nil
	}
	zones, _, err := p.regionZones(ctx)
	if err != nil {
		return fmt.Errorf("listing zones: %w", err)
	}
	name := p.names.group()
	for _, zone := range slicesx.Without(zones, spared) {
		existing, err := find(ctx, p.api.InstanceGroups.Get(p.project, zone, name))
		if err != nil {
			return err
		}
		if existing != nil {
			p.addLocked(ifUnused(deletion(groupResource, zone+"/"+name, "", func(ctx context.Context) error {
				return remove(ctx, p.cloud, p.api.InstanceGroups.Delete(p.project, zone, name))
			})))
		}
	}
	return nil
}
