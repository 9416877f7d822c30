package openstack

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/osapi"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// The kinds of resource that changes name.
const (
	balancerKind = "load balancer"
	listenerKind = "listener"
	poolKind     = "pool"
	memberKind   = "member"
	monitorKind  = "monitor"
	addressKind  = "floating IP"
	groupKind    = "security group"
)

type write = func(context.Context) error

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

	plan driver.Plan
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
	return p.plan, nil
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
	p.add(tidyGroup...)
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
	for _, port := range p.req.Service.Spec.Ports {
		listener, found := p.listenerAt(port)
		if pool, hasPool := p.children.poolOf(listener); found && hasPool && p.stake.holds(listener) {
			if err := p.planMembers(ctx, pool, port); err != nil {
				return err
			}
		}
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
	if !slices.Contains(p.spec.sourceRanges, p.spec.everyone()) && !p.features.sourceRanges && !p.groupFiltersClients() {
		p.warn("The source ranges are ignored, so everyone can connect. They need version 2.12 of Octavia's API or, with OVN, manage-security-groups.")
	}
	if p.spec.zone != "" && !p.features.zones {
		p.warn("The availability zone is ignored: it needs version 2.14 of Octavia's API, and a provider other than OVN.")
	}
	if p.spec.flavor != "" && !p.features.flavors {
		p.warn("The flavor is ignored: it needs version 2.6 of Octavia's API, and a provider other than OVN.")
	}
	if p.req.Service.Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal && p.spec.monitor == nil {
		p.warn("With externalTrafficPolicy Local and no health monitor, connections to Nodes without a pod fail. Set %s=true, or create-monitor in the config.",
			annMonitor.Name())
	}
}

func (p *planner) warn(format string, args ...any) {
	p.plan.Warnings = append(p.plan.Warnings, fmt.Sprintf(format, args...))
}

func (p *planner) add(changes ...driver.Change) { p.plan.Changes = append(p.plan.Changes, changes...) }

// change describes a write to Neutron. Deleting what is gone succeeds.
func change(verb driver.Verb, kind, name, detail string, apply write) driver.Change {
	return driver.Change{Verb: verb, Kind: kind, Name: name, Detail: detail, Apply: func(ctx context.Context) error {
		err := apply(ctx)
		if verb == driver.Delete {
			err = osapi.IgnoreNotFound(err)
		}
		return osapi.Classify(err)
	}}
}

// octaviaChange describes a write to the load balancer or a child of it. Each
// one locks the whole load balancer, so the core plans again once it is free.
func (p *planner) octaviaChange(verb driver.Verb, kind, name, detail string, apply write) driver.Change {
	id := p.stake.ID
	c := change(verb, kind, name, detail, func(ctx context.Context) error {
		err := apply(ctx)
		if !gophercloud.ResponseCodeIs(err, http.StatusConflict) {
			return err
		}
		// 409 is also Octavia's word for a duplicate, which waiting does not cure.
		if lb, _ := p.balancerByID(ctx, id); lb != nil && settled(lb) != nil {
			return settled(lb)
		}
		return err
	})
	return replanning(c)
}

func replanning(c driver.Change) driver.Change {
	c.Replan = true
	return c
}

// disruptive marks a change that drops traffic. It needs the opt-in if it rests
// on one of the annotations in a spelling that upstream ignores.
func (p *planner) disruptive(c driver.Change, restsOn ...string) driver.Change {
	c.Disruptive = true
	if slices.ContainsFunc(restsOn, func(name string) bool { return slices.Contains(p.spec.doubtful, name) }) {
		c.WithoutOptIn = driver.Skip
	}
	return c
}

// differences gathers the names of the fields that an update sets.
type differences []string

func (d *differences) note(differs bool, field string) bool {
	if differs {
		*d = append(*d, field)
	}
	return differs
}

func (d differences) String() string { return strings.Join(d, ", ") }

// retagged returns tags with those wanted, and without those no longer wanted.
// Tags that we never set stay.
func retagged(tags, wanted, unwanted []string) (result []string, changed bool) {
	result = append([]string{}, slicesx.Without(tags, slicesx.Without(unwanted, wanted))...)
	result = append(result, slicesx.Without(slicesx.SortedSet(wanted), result)...)
	if slicesx.SameSet(result, tags) {
		return tags, false
	}
	// Upstream leaves an empty tag behind where it means none.
	return slices.DeleteFunc(result, func(tag string) bool { return tag == "" }), true
}

// formerTags is the Service's tag from before its cluster was renamed, if any.
func (p *planner) formerTags() []string { return strings.Fields(p.stake.former) }

// renamed returns a child's name under the cluster's new name.
func (p *planner) renamed(name string) string {
	if p.stake.former == "" {
		return name
	}
	return cut("%s", strings.Replace(name, p.stake.former, p.stake.name, 1))
}
