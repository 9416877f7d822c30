package gce

import (
	"context"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cloudkeel/cloudkeel/internal/commas"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// vmsPerCall is how many VMs one call adds or removes.
const vmsPerCall = 1000

// members are the VMs that should get a load balancer's traffic.
type members struct {
	// found is sorted by Node name.
	found []member
	// unresolved names the VMs of Nodes that were offered and not found, such as
	// those with no provider ID yet. They are neither added nor removed.
	unresolved sets.Set[string]
}

type member struct {
	driver.Backend
	vm link
}

func (p *planner) readMembers(ctx context.Context) error {
	nodes := slicesx.Where(p.req.Nodes, func(node *v1.Node) bool { return node.Labels[unmanagedLabel] != "true" })
	backends, err := p.req.Backends(ctx, nodes)
	if err != nil {
		return err
	}
	unresolved := sets.New(nodes...)
	for _, backend := range backends {
		unresolved.Delete(backend.Node)
		vm, err := parseProviderID(backend.Instance.ProviderID)
		switch {
		case err != nil:
			return err
		case vm.project() != p.project || backend.Instance.Region != p.region:
			p.plan.Warn("VM %s gets no traffic, because it is not in project %s and region %s.", vm.name(), p.project, p.region)
		default:
			p.members.found = append(p.members.found, member{Backend: backend, vm: vm})
		}
	}
	slices.SortFunc(p.members.found, func(a, b member) int { return strings.Compare(a.Node.Name, b.Node.Name) })
	p.members.unresolved = sets.New[string]()
	for node := range unresolved {
		p.members.unresolved.Insert(vmName(node.Name), lastPart(node.Spec.ProviderID))
	}
	return nil
}

func vmsOf(all []member) []link {
	return slicesx.SortedSet(slicesx.Map(all, func(m member) link { return m.vm }))
}

// compare returns what to add to have, and what to take from it.
func (m members) compare(have, want []link) (add, drop []link) {
	return slicesx.Without(want, have), slicesx.Where(slicesx.Without(have, want), func(vm link) bool { return !m.unresolved.Has(vm.name()) })
}

// planBatches adds a change for each call's worth of VMs.
func (p *planner) planBatches(kind, name, verb string, vms []link, apply func(context.Context, []link) error) {
	for batch := range slices.Chunk(vms, vmsPerCall) {
		p.addLocked(update(kind, name, verb+" "+few(batch), func(ctx context.Context) error { return apply(ctx, batch) }))
	}
}

func few(vms []link) string { return commas.Few(slicesx.Map(vms, link.name)) }
