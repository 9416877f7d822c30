package gce

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"google.golang.org/api/compute/v1"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// partName matches the name of what is one Service's alone, and finds its
// balancer name.
var partName = regexp.MustCompile(`^(?:k8s-fw-|k8s-)?(a[0-9a-f]{31})(?:-deny|-hc|-http-hc)?$`)

// remains is all that bears one balancer name.
type remains struct {
	parts        []driver.Part
	descriptions []string

	rule      *compute.ForwardingRule
	address   *compute.Address
	pool      *compute.TargetPool
	backend   *compute.BackendService
	firewalls []*compute.Firewall
}

// survey holds remains by balancer name.
type survey map[string]*remains

// note files a resource. One that is no Service's own goes to remains that nothing keeps.
func (s survey) note(kind, name, description string) *remains {
	match := partName.FindStringSubmatch(name)
	if match == nil {
		return &remains{}
	}
	if s[match[1]] == nil {
		s[match[1]] = &remains{}
	}
	r := s[match[1]]
	r.parts, r.descriptions = append(r.parts, driver.Part{Kind: kind, Name: name}), append(r.descriptions, description)
	return r
}

func (c *cloud) readSurvey(ctx context.Context) (survey, error) {
	s := survey{}
	var errs []error
	listed := func(collection string, err error) {
		if err != nil {
			errs = append(errs, fmt.Errorf("compute.%s.list: %w", collection, classify(err)))
		}
	}
	listed("forwardingRules", c.api.ForwardingRules.List(c.project, c.region).Pages(ctx, func(page *compute.ForwardingRuleList) error {
		return forEach(page.Items, func(i *compute.ForwardingRule) { s.note(ruleResource, i.Name, i.Description).rule = i })
	}))
	listed("addresses", c.api.Addresses.List(c.project, c.region).Pages(ctx, func(page *compute.AddressList) error {
		return forEach(page.Items, func(i *compute.Address) { s.note(addressResource, i.Name, i.Description).address = i })
	}))
	listed("targetPools", c.api.TargetPools.List(c.project, c.region).Pages(ctx, func(page *compute.TargetPoolList) error {
		return forEach(page.Items, func(i *compute.TargetPool) { s.note(poolResource, i.Name, i.Description).pool = i })
	}))
	listed("regionBackendServices", c.api.RegionBackendServices.List(c.project, c.region).Pages(ctx, func(page *compute.BackendServiceList) error {
		return forEach(page.Items, func(i *compute.BackendService) { s.note(backendResource, i.Name, i.Description).backend = i })
	}))
	listed("httpHealthChecks", c.api.HttpHealthChecks.List(c.project).Pages(ctx, func(page *compute.HttpHealthCheckList) error {
		return forEach(page.Items, func(i *compute.HttpHealthCheck) { s.note(checkResource, i.Name, i.Description) })
	}))
	listed("healthChecks", c.api.HealthChecks.List(c.project).Pages(ctx, func(page *compute.HealthCheckList) error {
		return forEach(page.Items, func(i *compute.HealthCheck) { s.note(checkResource, i.Name, i.Description) })
	}))
	listed("firewalls", c.api.Firewalls.List(c.hostProject).Pages(ctx, func(page *compute.FirewallList) error {
		return forEach(page.Items, func(i *compute.Firewall) {
			r := s.note(firewallResource, i.Name, i.Description)
			r.firewalls = append(r.firewalls, i)
		})
	}))
	return s, errors.Join(errs...)
}

// forEach returns nil, which asks for the next page.
func forEach[T any](items []T, visit func(T)) error {
	for _, item := range items {
		visit(item)
	}
	return nil
}
