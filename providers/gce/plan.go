package gce

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/api/compute/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// The kinds of resource that changes name.
const (
	ruleResource     = "forwarding rule"
	addressResource  = "address"
	poolResource     = "target pool"
	backendResource  = "backend service"
	checkResource    = "health check"
	firewallResource = "firewall"
	groupResource    = "instance group"
	serviceResource  = "Service"
)

// planner makes one plan. Its methods that take a context read the cloud. The
// others only compare, and leave the writing to the changes that they add.
type planner struct {
	*cloud
	kube  driver.Cluster
	req   driver.LoadBalancerRequest
	spec  spec
	names names
	// clusterKnown is false if there is no cluster ID to name shared parts by.
	clusterKnown bool

	// rule is nil if there is none.
	rule *compute.ForwardingRule
	// ip is the address to serve on. A new one is empty until a change fills it in.
	ip      string
	members members

	plan planning.Draft
}

// PlanLoadBalancer implements driver.LoadBalancerPlanner.
func (c *cloud) PlanLoadBalancer(ctx context.Context, req driver.LoadBalancerRequest) (driver.Plan, error) {
	cluster := c.cluster.Load()
	if cluster == nil {
		return driver.Plan{}, errors.New("load balancers on GCE need Kubernetes, which holds the cluster ID; call Initialize first")
	}
	p := &planner{
		cloud: c, kube: *cluster, req: req, spec: parseSpec(req.Service),
		plan: planning.Draft{Plan: driver.Plan{Status: &v1.LoadBalancerStatus{}, AddsOnly: true}},
	}
	if err := p.makePlan(ctx); err != nil {
		return driver.Plan{}, err
	}
	p.plan.Warnings = append(p.plan.Warnings, p.spec.warnings...)
	return p.plan.Plan, nil
}

func (p *planner) makePlan(ctx context.Context) error {
	if err := p.checkClass(); err != nil {
		return err
	}
	clusterID, stored, err := p.readClusterID(ctx, p.kube.Client.CoreV1())
	if err != nil {
		return err
	}
	p.names, p.clusterKnown = namesOf(p.req.Service, clusterID), stored || clusterID != ""
	if p.rule, err = find(ctx, p.api.ForwardingRules.Get(p.project, p.region, p.names.balancer)); err != nil {
		return err
	}
	if p.rule != nil {
		p.plan.Exists = true
		p.serveOn(p.rule.IPAddress)
		if p.spec.kindInDoubt {
			p.spec.kind = p.ruleKind()
		}
	}
	switch {
	case p.anotherControllers():
		return driver.ErrUnmanaged
	case p.req.Intent == driver.IntentDelete:
		return p.planDeletion(ctx)
	case p.req.Intent == driver.IntentBackends && p.rule == nil:
		return nil
	case p.req.Intent == driver.IntentEnsure && p.spec.err != nil:
		return p.refuse()
	case !stored:
		p.plan.Add(driver.Change{Verb: driver.Update, Kind: "ConfigMap", Name: clusterIDMap, Detail: "store the cluster ID", Replan: true,
			Apply: func(ctx context.Context) error { return storeClusterID(ctx, p.kube.Client.CoreV1(), clusterID) }})
		return nil
	}
	if err := p.readMembers(ctx); err != nil {
		return err
	}
	if p.req.Intent == driver.IntentBackends {
		return p.planBackends(ctx)
	}
	return p.planEnsure(ctx)
}

func (p *planner) planEnsure(ctx context.Context) error {
	p.covered.Delete(p.names.balancer)
	if p.rule != nil && p.ruleKind() != p.spec.kind || p.hasFinalizer(finalizers[p.spec.kind.other()]) {
		return p.planChangeOfKind(ctx)
	}
	p.planFinalizer()
	planKind := p.planExternal
	if p.spec.kind == internal {
		planKind = p.planInternal
	}
	if err := planKind(ctx); err != nil {
		return err
	}
	p.planPortsCondition(false)
	if len(p.plan.Changes) == 0 {
		p.noteCovered()
	}
	return nil
}

// planBackends serves what exists, whatever the Service now asks for.
func (p *planner) planBackends(ctx context.Context) error {
	planKind := p.planPoolBackends
	if p.ruleKind() == internal {
		planKind = p.planGroupBackends
	}
	check, err := planKind(ctx)
	if err != nil {
		return err
	}
	firewalls := []string{p.names.trafficFirewall()}
	if check != "" {
		p.uses(p.ruleKind())
		firewalls = append(firewalls, p.names.probeFirewall(p.ruleKind(), check))
	}
	return p.planCoverage(ctx, firewalls)
}

func (p *planner) ruleKind() kind {
	if p.rule.LoadBalancingScheme == string(internal) {
		return internal
	}
	return external
}

// planRule adds the rule, which is the one part that cannot be edited.
func (p *planner) planRule(rule compute.ForwardingRule) {
	p.plan.Add(create(ruleResource, p.names.balancer, func(ctx context.Context) error {
		rule.Name, rule.Description, rule.IPAddress, rule.IPProtocol = p.names.balancer, p.names.description(), p.ip, string(p.spec.protocol)
		err := write(ctx, p.cloud, p.api.ForwardingRules.Insert(p.project, p.region, &rule))
		if err != nil || p.ip != "" {
			return err
		}
		made, err := read(ctx, p.api.ForwardingRules.Get(p.project, p.region, rule.Name))
		if err == nil {
			p.serveOn(made.IPAddress)
		}
		return err
	}))
}

func (p *planner) planRuleDeletion(reason string) {
	if p.rule != nil {
		p.plan.Add(planning.Disruptive(deletion(ruleResource, p.names.balancer, reason, func(ctx context.Context) error {
			return remove(ctx, p.cloud, p.api.ForwardingRules.Delete(p.project, p.region, p.names.balancer))
		})))
	}
}

func (p *planner) serveOn(ip string) {
	if p.ip, p.plan.Status.Ingress = ip, nil; ip != "" {
		p.plan.Status.Ingress = []v1.LoadBalancerIngress{{IP: ip}}
	}
}

func (p *planner) regional(collection, name string) link {
	return regionalLink(p.project, p.region, collection, name)
}

// uses says that the plan relies on what all load balancers of a kind share:
// the Nodes' health check and its firewall, and the internal ones' groups.
func (p *planner) uses(k kind) {
	if part := "the " + strings.ToLower(string(k)) + " load balancers' shared parts"; !slices.Contains(p.plan.Shared, part) {
		p.plan.Shared = append(p.plan.Shared, part)
	}
}

// addLocked adds a change that runs alone if its resource is a shared one.
func (p *planner) addLocked(change driver.Change) {
	if !strings.Contains(change.Name, p.names.balancer) {
		p.plan.AddsOnly = false
	}
	p.plan.Add(change)
}

type action = func(context.Context) error

// create takes "already exists" as news that calls for a new plan.
func create(kind, name string, apply action) driver.Change {
	return driver.Change{Verb: driver.Create, Kind: kind, Name: name, Apply: func(ctx context.Context) error {
		err := apply(ctx)
		if is(err, alreadyExists) {
			return fmt.Errorf("%w: %w", driver.ErrBusy, err)
		}
		return err
	}}
}

func update(kind, name, detail string, apply action) driver.Change {
	return driver.Change{Verb: driver.Update, Kind: kind, Name: name, Detail: detail, Apply: apply}
}

func deletion(kind, name, detail string, apply action) driver.Change {
	return driver.Change{Verb: driver.Delete, Kind: kind, Name: name, Detail: detail, Apply: apply}
}
