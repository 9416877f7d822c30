package azure

import (
	"context"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/internal/standin"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// planSweep removes what has the prefix, which may be empty, and lets go of ips.
func (s survey) planSweep(ctx context.Context, prefix string, ips []resourceID, living []*v1.Service) (driver.Plan, error) {
	gone := standin.Service(prefix)
	p := &planner{cloud: s.cloud, req: standin.Deletion(s.req.ClusterName, gone, living)}
	if err := p.readBalancers(ctx); err != nil {
		return driver.Plan{}, err
	}
	if err := p.listIPsBeside(ctx, append(slicesx.Map(p.public.parts().FrontendIPConfigurations, publicIPOf), ips...)); err != nil {
		return driver.Plan{}, err
	}
	// A public IP knows its Services by name. The stand-in takes that of one which
	// is gone, and must not own by it what was not listed, or is asked for.
	for i, ip := range p.listedIPs {
		user, departed := p.departedUser(ip, living)
		if departed && slices.ContainsFunc(ips, func(id resourceID) bool { return id.is(ip.ID) }) {
			gone.Namespace, gone.Name, _ = strings.Cut(user, "/")
			continue
		}
		p.listedIPs[i] = new(*ip) // the listing is shared
		p.listedIPs[i].Tags = nil
	}
	p.spec = parseSpec(p.cfg, gone, false)
	if prefix == "" {
		p.spec.prefix = "/" // which starts no name
	}
	p.previous = p.spec
	err := p.planRemoval(ctx)
	return p.plan.Plan, err
}

// departedUser returns a Service that the public IP names and that is gone, unless
// a living one is about to start using the address.
func (p *planner) departedUser(ip *publicIP, living []*v1.Service) (string, bool) {
	if slices.ContainsFunc(living, func(service *v1.Service) bool { return p.asksFor(service, ip) && !p.tagNames(ip, service) }) {
		return "", false
	}
	return slicesx.First(p.users(ip), func(user string) bool {
		return !slices.ContainsFunc(living, func(service *v1.Service) bool { return strings.EqualFold(user, service.Namespace+"/"+service.Name) })
	})
}

func (p *planner) tagNames(ip *publicIP, service *v1.Service) bool {
	return containsFold(p.users(ip), service.Namespace+"/"+service.Name)
}

func (c *cloud) asksFor(service *v1.Service, ip *publicIP) bool {
	s := parseSpec(c.cfg, service, false)
	return slices.ContainsFunc(s.families, func(f family) bool {
		wish := s.wishes[f]
		return is(ip.Name, wish.publicIPName) || wish.address.IsValid() && wish.address == addressOfPublicIP(ip)
	})
}
