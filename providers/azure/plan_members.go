package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	nodestate "github.com/cloudkeel/cloudkeel/internal/cluster"
	"github.com/cloudkeel/cloudkeel/internal/commas"
	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	poolKind = "backend pool"
	// parallelMembers is how many NICs are read or written at once.
	parallelMembers = 10
)

func (c *cloud) belongsInPools(node *v1.Node) bool {
	_, controlPlane := node.Labels["node-role.kubernetes.io/control-plane"]
	_, master := node.Labels["node-role.kubernetes.io/master"]
	if (controlPlane || master || node.Labels["kubernetes.io/role"] == "master") && (*c.cfg.ExcludeMasterFromStandardLB || c.cfg.poolsHoldIPs()) {
		return false
	}
	return nodestate.Balanceable(node) && !unmanaged(node) && strings.EqualFold(cmp.Or(node.Labels[groupLabel], c.cfg.ResourceGroup), c.cfg.ResourceGroup)
}

// clusterNodes returns every Node, or none if there is no cluster to read.
func (c *cloud) clusterNodes() []*v1.Node {
	cluster := c.cluster.Load()
	if cluster == nil {
		return nil
	}
	nodes, _ := cluster.Nodes.List(labels.Everything())
	return nodes
}

// overlooked returns the names of Nodes that belong in the pools but that the
// request lacks. An Ensure can hold a list from before they joined.
func (p *planner) overlooked() sets.Set[string] {
	name := func(node *v1.Node) string { return node.Name }
	if p.req.Intent != driver.IntentEnsure {
		return nil
	}
	return sets.New(slicesx.Map(slicesx.Where(p.clusterNodes(), p.belongsInPools), name)...).Delete(slicesx.Map(p.req.Nodes, name)...)
}

// planMembers leaves a pool that does not exist yet to the next plan.
func (p *planner) planMembers(ctx context.Context, b balancer, f family) error {
	pool := b.pool(poolName(p.req.ClusterName, f))
	switch {
	case pool == nil || p.cfg.preconfigured(b.internal):
		return nil
	case !p.cfg.poolsHoldIPs():
		p.planAddressMembers(pool, nil, nil)
		return p.planNICMembers(ctx, pool, f)
	}
	if len(nicsIn(pool)) > 0 {
		if err := p.planEviction(ctx, b, f); err != nil {
			return err
		}
	}
	members, err := p.nodeAddresses(ctx, f)
	if err != nil {
		return err
	}
	p.planAddressMembers(pool, members, p.overlooked())
	return nil
}

func nicsIn(pool *armnetwork.BackendAddressPool) sets.Set[resourceID] {
	return sets.New(slicesx.Map(opt.Val(pool.Properties).BackendIPConfigurations, func(c *armnetwork.InterfaceIPConfiguration) resourceID {
		return idOf(c.ID).key().parent()
	})...)
}

func (p *planner) planNICMembers(ctx context.Context, pool *armnetwork.BackendAddressPool, f family) error {
	backends, err := p.backends()
	if err != nil {
		return err
	}
	present, wanted, scaleSets := nicsIn(pool), map[resourceID]string{}, sets.New[resourceID]()
	var joining []resourceID
	for _, backend := range backends {
		if len(backend.Instance.Interfaces) == 0 {
			continue
		}
		nic := resourceID(backend.Instance.Interfaces[0].ID)
		wanted[nic] = backend.Node.Name
		scaleSets.Insert(scaleSetOf(nic))
		if !present.Has(nic) && (!nic.inScaleSet() || backend.Instance.State != driver.Stopped) {
			joining = append(joining, nic)
		}
	}
	join := membership{pool: idOf(pool.ID), family: f, join: true}
	models, err := p.modelsLacking(ctx, scaleSets.Delete(""), join.pool)
	if err != nil {
		return err
	}
	if joining, err = p.fitToJoin(ctx, join, append(joining, models...), wanted); err != nil {
		return err
	}
	leaving, err := p.leavers(ctx, join.pool, wanted, present)
	if err != nil {
		return err
	}
	p.planMembership(join, joining, false)
	p.planMembership(membership{pool: join.pool}, leaving, false)
	return nil
}

// leavers returns the members that are, or were, Nodes and do not belong.
func (p *planner) leavers(ctx context.Context, pool resourceID, wanted map[resourceID]string, present sets.Set[resourceID]) ([]resourceID, error) {
	former := p.members.formerNodes(pool, wanted, present)
	strangers := present.Difference(sets.KeySet(wanted))
	if len(strangers) == 0 {
		return nil, nil
	}
	leaving, overlooked := sets.New[resourceID](), p.overlooked()
	for nic, node := range former {
		if !overlooked.Has(node) {
			leaving.Insert(nic)
		}
	}
	excluded, err := p.req.Backends(ctx, slicesx.Where(p.clusterNodes(), func(node *v1.Node) bool { return !p.belongsInPools(node) }))
	for _, backend := range excluded {
		for _, nic := range backend.Instance.Interfaces {
			leaving.Insert(resourceID(nic.ID))
		}
	}
	return sets.List(leaving.Intersection(strangers)), err
}

// modelsLacking returns those of the scale sets that may not name the pool.
func (p *planner) modelsLacking(ctx context.Context, scaleSets sets.Set[resourceID], pool resourceID) ([]resourceID, error) {
	var lacking []resourceID
	for _, id := range sets.List(scaleSets) {
		listed, err := p.scaleSets.in(id.group(), p.now).Recent(ctx, time.Minute)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(listed, func(set *armcompute.VirtualMachineScaleSet) bool { return id.is(set.ID) && modelNames(set, pool) }) {
			lacking = append(lacking, id)
		}
	}
	return lacking, nil
}

// fitToJoin reads the candidates, and warns of those that cannot join.
func (p *planner) fitToJoin(ctx context.Context, m membership, candidates []resourceID, nodes map[resourceID]string) ([]resourceID, error) {
	needed, errs := make([]bool, len(candidates)), make([]error, len(candidates))
	var reading errgroup.Group
	reading.SetLimit(parallelMembers)
	for i, id := range candidates {
		reading.Go(func() error {
			needed[i], errs[i] = m.write(ctx, p.documents, id, true)
			return nil
		})
	}
	_ = reading.Wait() // the errors are in errs
	var fit []resourceID
	skipped := map[unfit][]string{}
	for i, id := range candidates {
		switch reason, isUnfit := errors.AsType[unfit](errs[i]); {
		case isUnfit:
			skipped[reason] = append(skipped[reason], cmp.Or(nodes[id], id.name()))
		case errs[i] != nil:
			return nil, errs[i]
		case needed[i]:
			fit = append(fit, id)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(skipped)) {
		p.plan.Warn("Left out of the backend pool because %s: %s.", reason, commas.Few(slicesx.SortedSet(skipped[reason])))
	}
	return fit, nil
}

// planEviction takes every NIC and scale set out of one of the cluster's pools.
func (p *planner) planEviction(ctx context.Context, b balancer, f family) error {
	pool := b.pool(poolName(p.req.ClusterName, f))
	if pool == nil {
		return nil
	}
	leave, nics, groups := membership{pool: idOf(pool.ID)}, sets.List(nicsIn(pool)), sets.New[string]()
	if p.cfg.hasScaleSets() {
		groups.Insert(p.cfg.ResourceGroup)
	}
	groups.Insert(slicesx.Map(slicesx.Where(nics, resourceID.inScaleSet), resourceID.group)...)
	var models []resourceID
	for _, group := range sets.List(groups) {
		listed, err := p.scaleSets.in(group, p.now).Fresh(ctx)
		if err != nil && !absent(err) {
			return err
		}
		for _, set := range listed {
			if modelNames(set, leave.pool) {
				models = append(models, idOf(set.ID).key())
			}
		}
	}
	p.planMembership(leave, models, true) // first, or new instances would keep joining
	p.planMembership(leave, nics, true)
	return nil
}

// planMembership adds one change for each scale set, and one for all other NICs.
func (p *planner) planMembership(m membership, ids []resourceID, disruptive bool) {
	bySet := map[resourceID][]resourceID{}
	for _, id := range ids {
		bySet[scaleSetOf(id)] = append(bySet[scaleSetOf(id)], id)
	}
	verb := "remove"
	if m.join {
		verb = "add"
	}
	for _, set := range slices.Sorted(maps.Keys(bySet)) {
		members, limit := bySet[set], parallelMembers
		if set != "" {
			limit = int(p.cfg.PutVMSSVMBatchSize)
		}
		p.plan.Add(driver.Change{
			Verb: driver.Update, Kind: poolKind, Name: m.pool.parent().name() + "/" + m.pool.name(), Disruptive: disruptive,
			Detail: verb + " " + commas.Few(slicesx.Map(members, memberName)),
			Apply: func(ctx context.Context) error {
				var writing errgroup.Group // one that fails does not stop the others
				writing.SetLimit(limit)
				for _, id := range members {
					writing.Go(func() error {
						if _, err := m.write(ctx, p.documents, id, false); err != nil {
							return fmt.Errorf("%s: %w", memberName(id), err)
						}
						return nil
					})
				}
				return writing.Wait()
			},
		})
	}
}

func memberName(id resourceID) string {
	if set := scaleSetOf(id); set != "" && set != id {
		return set.name() + "_" + id.parent().name()
	}
	return id.name()
}
