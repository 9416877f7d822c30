package gce

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"

	"google.golang.org/api/compute/v1"

	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// addressPlan holds an IP while no rule does. At rest the rule alone holds it,
// unless the user has reserved it.
type addressPlan struct {
	// reserve runs before the rule is deleted or made, and release afterwards.
	reserve, release []driver.Change
	// pool is where the IP comes from.
	pool addressPool
}

// addressPool is where an address must come from: a tier, or a subnet.
type addressPool struct {
	tier   string
	subnet link
}

func tierOf(text string) string { return cmp.Or(text, "PREMIUM") }

func (p *planner) holds(pool addressPool, address *compute.Address) bool {
	if p.spec.kind == internal {
		return address.AddressType == string(internal) && linkOf(address.Subnetwork) == pool.subnet
	}
	return address.AddressType != string(internal) && tierOf(address.NetworkTier) == pool.tier
}

// chooseIP sets the IP to serve on, where that is known. samePool says that the
// rule's address comes from the wanted tier or subnet.
func (p *planner) chooseIP(samePool bool) (moves bool) {
	if p.rule != nil && samePool && (p.spec.ip == "" || p.spec.ip == p.rule.IPAddress) {
		return false
	}
	p.serveOn(p.spec.ip)
	return true
}

// planAddress reserves the chosen IP, or a new one, if a rule is to be made.
func (p *planner) planAddress(ctx context.Context, pool addressPool, moves, newRule bool) (addressPlan, error) {
	pool, err := p.resume(ctx, pool)
	if err != nil {
		return addressPlan{}, err
	}
	plan := addressPlan{pool: pool}
	own, err := find(ctx, p.api.Addresses.Get(p.project, p.region, p.names.balancer))
	if err != nil {
		return plan, err
	}
	usable := own != nil && p.holds(pool, own) && (p.ip == "" || p.ip == own.Address)
	// A Service that asks for our own reservation by its IP wants it kept.
	if own != nil && (usable || !newRule) && own.Address != p.spec.ip {
		plan.release = append(plan.release, p.releasing())
	}
	if usable && newRule {
		p.serveOn(own.Address)
	}
	if usable || !newRule {
		return plan, nil
	}

	theirs, err := p.reservedByUser(ctx, pool, moves)
	if err != nil {
		return plan, err
	}
	if own != nil {
		plan.reserve = append(plan.reserve, planning.Disruptive(p.releasing()))
	}
	if !theirs {
		plan.reserve, plan.release = append(plan.reserve, p.reserving(pool)), append(plan.release, p.releasing())
	}
	return plan, nil
}

// reservedByUser reports whether an address of the user's holds the IP. It
// fails if the new rule could not have the IP, while the old rule still stands.
func (p *planner) reservedByUser(ctx context.Context, pool addressPool, moves bool) (bool, error) {
	if p.ip == "" {
		return false, nil
	}
	matches, err := p.addressesAt(ctx, p.ip)
	if err != nil {
		return false, err
	}
	i := slices.IndexFunc(matches, func(address *compute.Address) bool { return p.holds(pool, address) })
	switch {
	case i >= 0 && moves && len(matches[i].Users) > 0 && matches[i].Purpose != "SHARED_LOADBALANCER_VIP" && p.spec.kind == internal:
		return false, fmt.Errorf("spec.loadBalancerIP %s is in use by %s", p.ip, linkOf(matches[i].Users[0]))
	case i >= 0:
		return true, nil
	case p.spec.kind == external && moves:
		return false, fmt.Errorf("spec.loadBalancerIP %s is not an external address of tier %s that is reserved in region %s", p.ip, pool.tier, p.region)
	}
	return false, nil
}

func (p *planner) addressesAt(ctx context.Context, ip string) (matches []*compute.Address, err error) {
	err = p.api.Addresses.List(p.project, p.region).Filter("address eq "+regexp.QuoteMeta(ip)).Pages(ctx, func(page *compute.AddressList) error {
		matches = append(matches, page.Items...)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("finding out whether %s is reserved: %w", ip, classify(err))
	}
	return matches, nil
}

// resume takes up the Service's last IP if its rule is gone and an idle
// reservation, ours or the user's, still holds it: a replacement of the rule was
// interrupted. It returns the pool to use. A tier that is left open follows the IP.
func (p *planner) resume(ctx context.Context, pool addressPool) (addressPool, error) {
	ingress := p.req.Service.Status.LoadBalancer.Ingress
	if p.rule != nil || p.spec.ip != "" || len(ingress) == 0 || ingress[0].IP == "" {
		return pool, nil
	}
	matches, err := p.addressesAt(ctx, ingress[0].IP)
	for _, address := range matches {
		its := pool
		if p.spec.kind == external && p.spec.tier == "" {
			its.tier = tierOf(address.NetworkTier)
		}
		if len(address.Users) == 0 && p.holds(its, address) {
			p.serveOn(address.Address)
			return its, nil
		}
	}
	return pool, err
}

func (p *planner) reserving(pool addressPool) driver.Change {
	change := create(addressResource, p.names.balancer, func(ctx context.Context) error {
		err := write(ctx, p.cloud, p.api.Addresses.Insert(p.project, p.region, &compute.Address{
			Name: p.names.balancer, Description: p.names.description(), Address: p.ip,
			AddressType: string(p.spec.kind), NetworkTier: pool.tier, Subnetwork: pool.subnet.String(),
		}))
		if err != nil || p.ip != "" {
			return err
		}
		made, err := read(ctx, p.api.Addresses.Get(p.project, p.region, p.names.balancer))
		if err == nil {
			p.serveOn(made.Address)
		}
		return err
	})
	// It is the first step in replacing a rule, which drift repair must not begin.
	change.Disruptive = p.rule != nil
	return change
}

// releasing leaves the IP with the rule that uses it, if one does.
func (p *planner) releasing() driver.Change {
	return deletion(addressResource, p.names.balancer, "", func(ctx context.Context) error {
		return remove(ctx, p.cloud, p.api.Addresses.Delete(p.project, p.region, p.names.balancer))
	})
}
