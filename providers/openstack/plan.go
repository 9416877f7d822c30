package openstack

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// planner makes one plan. Its methods that take a context read the cloud. The
// others only compare, and leave the writing to the changes that they add.
type planner struct {
	*cloud
	req   driver.LoadBalancerRequest
	names names
	// spec is the Service as it is now, and previous as it was last ensured.
	spec, previous spec
	features       features
	// mark is this cluster's tag, if it is known.
	mark string

	stake    stake
	children children
	targets  []target
	// membersSubnet is known once memberSubnet has been called.
	membersSubnet string

	plan planning.Draft
}

// PlanLoadBalancer implements driver.LoadBalancerPlanner.
func (c *cloud) PlanLoadBalancer(ctx context.Context, req driver.LoadBalancerRequest) (driver.Plan, error) {
	p := &planner{
		cloud: c, req: req, names: namesOf(req.Service, req.ClusterName),
		spec: parseSpec(req.Service, c.cfg), previous: parseSpec(req.Previous, c.cfg),
	}
	if req.Intent == driver.IntentEnsure && p.spec.err != nil {
		return driver.Plan{}, p.spec.err
	}
	var err error
	if p.features, err = c.octavia.Recent(ctx, featuresAge); err != nil {
		return driver.Plan{}, err
	}
	if p.mark, err = c.kubernetes.Load().clusterMark(ctx); err != nil {
		return driver.Plan{}, err
	}
	switch req.Intent {
	case driver.IntentDelete:
		err = p.planDeletion(ctx)
	case driver.IntentBackends:
		err = p.planBackends(ctx)
	default:
		err = p.planEnsure(ctx)
	}
	if err != nil {
		return driver.Plan{}, err
	}
	return p.plan.Plan, nil
}

func (p *planner) planEnsure(ctx context.Context) error {
	p.warnOfLimits()
	lb, err := p.find(ctx)
	if err != nil {
		return err
	}
	if lb == nil {
		return p.planCreation(ctx)
	}
	if err := p.focus(ctx, lb); err != nil {
		return err
	}
	if err := p.admit(); err != nil {
		return err
	}
	if lb.ProvisioningStatus == failed {
		return p.planRecovery()
	}
	if err := p.readContents(ctx); err != nil {
		return err
	}
	if err := p.checkPorts(); err != nil {
		return err
	}
	// What closes comes before what opens, and what opens before what needs it.
	p.planWithdrawal()
	p.planTags()
	tidyGroup, err := p.planGroup(ctx)
	if err != nil {
		return err
	}
	if err := p.planListeners(ctx); err != nil {
		return err
	}
	p.planRename()
	if err := p.planFloatingIP(ctx); err != nil {
		return err
	}
	p.plan.Add(tidyGroup...)
	p.planAnnotations()
	return nil
}

// planBackends follows the listeners as they are, since a change of protocol
// may be waiting for Ensure.
func (p *planner) planBackends(ctx context.Context) error {
	lb, err := p.find(ctx)
	if lb == nil {
		return err
	}
	if err := p.focus(ctx, lb); err != nil {
		return err
	}
	if p.stake.impostor() {
		return p.admit()
	}
	if lb.ProvisioningStatus == failed {
		return p.brokenError()
	}
	if err := p.readContents(ctx); err != nil {
		return err
	}
	if err := p.planGroupBackends(ctx); err != nil {
		return err
	}
	groupChanges := len(p.plan.Changes)
	for _, port := range p.req.Service.Spec.Ports {
		listener, found := p.listenerAt(port)
		if pool, hasPool := p.children.poolOf(listener); found && hasPool && p.stake.holds(listener) {
			if err := p.planMembers(ctx, pool, port); err != nil {
				return err
			}
		}
	}
	// Nothing follows the last change of members, so it need not be waited for.
	if last := len(p.plan.Changes) - 1; last >= groupChanges {
		p.plan.Changes[last].Replan = false
	}
	return nil
}

// focus makes lb the load balancer that the plan's next changes are about.
func (p *planner) focus(ctx context.Context, lb *balancer) (err error) {
	if err := settled(lb); err != nil {
		return err
	}
	if p.stake, err = p.stakeIn(ctx, lb); err != nil {
		return err
	}
	p.plan.Shared = append(p.plan.Shared, balancerKind+" "+lb.ID)
	if !p.plan.Exists {
		p.plan.Exists, p.plan.Status = true, p.status(p.stake.address())
	}
	return nil
}

func (p *planner) readContents(ctx context.Context) (err error) {
	if p.children, err = p.childrenOf(ctx, p.stake.ID); err != nil {
		return err
	}
	return p.readTargets(ctx)
}

func (p *planner) status(address string) *v1.LoadBalancerStatus {
	ingress := v1.LoadBalancerIngress{IP: address, IPMode: new(v1.LoadBalancerIPModeVIP)}
	switch {
	case p.spec.hostname != "":
		ingress = v1.LoadBalancerIngress{Hostname: p.spec.hostname}
	// Either keeps kube-proxy from going round the load balancer, and its header.
	case p.spec.proxy != "" && p.cfg.LoadBalancer.EnableIngressHostname:
		ingress = v1.LoadBalancerIngress{Hostname: address + "." + p.cfg.LoadBalancer.IngressHostnameSuffix}
	case p.spec.proxy != "":
		ingress.IPMode = new(v1.LoadBalancerIPModeProxy)
	}
	return &v1.LoadBalancerStatus{Ingress: []v1.LoadBalancerIngress{ingress}}
}

// warnOfLimits tells of what the Service asks for and will not get.
func (p *planner) warnOfLimits() {
	p.plan.Warnings = append(p.plan.Warnings, p.spec.warnings...)
	if !slices.Contains(p.spec.sourceRanges, p.spec.sources().Everyone()) && !p.features.sourceRanges && !p.groupFiltersClients() {
		p.plan.Warn("The source ranges are ignored, so everyone can connect. They need version 2.12 of Octavia's API or, with OVN, manage-security-groups.")
	}
	if p.spec.zone != "" && !p.features.zones {
		p.plan.Warn("The availability zone is ignored: it needs version 2.14 of Octavia's API, and a provider other than OVN.")
	}
	if p.spec.flavor != "" && !p.features.flavors {
		p.plan.Warn("The flavor is ignored: it needs version 2.6 of Octavia's API, and a provider other than OVN.")
	}
	if p.req.Service.Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal && p.spec.monitor == nil {
		p.plan.Warn("With externalTrafficPolicy Local and no health monitor, connections to Nodes without a pod fail. Set %s=true, or create-monitor in the config.",
			annMonitor.Name())
	}
}
