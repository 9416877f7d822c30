package gce

import (
	"slices"

	v1 "k8s.io/api/core/v1"
)

// A Service that is interrupted while it moves off a shared part bears no sign
// of having used it. So a part that no Service calls for is looked for too.

// anyServiceWants errs towards yes, which leaves the part alone.
func (p *planner) anyServiceWants(k kind, wants func(spec) bool) bool {
	if p.req.Services == nil {
		return true
	}
	services, err := p.req.Services()
	return err != nil || slices.ContainsFunc(services, func(service *v1.Service) bool {
		if service.Spec.Type != v1.ServiceTypeLoadBalancer || service.UID == p.req.Service.UID {
			return false
		}
		s := parseSpec(service)
		return (s.kind == k || s.kindInDoubt) && wants(s)
	})
}

func (p *planner) sharedCheckIsIdle() bool {
	return p.spec.local && !p.anyServiceWants(p.spec.kind, func(s spec) bool { return !s.local })
}

// idleBackendServices names the shared ones that no Service calls for.
func (p *planner) idleBackendServices() []string {
	return slices.DeleteFunc(p.names.sharedBackendServices(), func(name string) bool {
		wants := func(s spec) bool {
			return s.shareBackend && p.names.sharedBackendService(s.protocol, s.affinity) == name
		}
		return wants(p.spec) || p.anyServiceWants(internal, wants)
	})
}
