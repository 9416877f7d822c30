package gce

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"

	"google.golang.org/api/compute/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/internal/standin"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

var _ driver.FootprintLister = (*cloud)(nil)

// sharedName finds the cluster ID in the name of a shared check, group or backend service.
var sharedName = regexp.MustCompile(`^k8s-(?:ig--(.+)|(.+)-node|(.+)-internal-(?:tcp|udp)-nmv1-[0-9a-f]+)$`)

// ListFootprints implements driver.FootprintLister.
func (c *cloud) ListFootprints(ctx context.Context, req driver.FootprintRequest) ([]driver.Footprint, error) {
	ours, err := c.currentClusterID(ctx)
	if err != nil {
		return nil, err
	}
	all, err := c.readSurvey(ctx)
	if err != nil {
		return nil, err
	}
	var nodeTags []string
	for _, b := range req.Backends {
		nodeTags = append(nodeTags, b.Instance.FirewallGroups...)
	}
	nodeTags = slicesx.SortedSet(nodeTags)

	var footprints []driver.Footprint
	for name, r := range all {
		service, clusterIDs := r.owners()
		if len(clusterIDs) > 0 && !slices.Contains(clusterIDs, ours) || r.elsewhere(c.network, nodeTags) {
			continue
		}
		f := driver.Footprint{
			Name: name, Service: service, Parts: r.parts,
			ClaimedBy: func(s *v1.Service) bool {
				return standin.Owns(s, name) || r.address != nil && s.Spec.LoadBalancerIP == r.address.Address
			},
			Targets: func(ctx context.Context) ([]string, error) { return c.targetsOf(ctx, r) },
			PlanDeletion: func(ctx context.Context, living []*v1.Service) (driver.Plan, error) {
				plan, err := c.PlanLoadBalancer(ctx, standin.Deletion(req.ClusterName, standin.Service(name), living))
				plan.Changes = slices.DeleteFunc(plan.Changes, func(change driver.Change) bool { return change.Kind == serviceResource })
				return plan, err
			},
		}
		if len(clusterIDs) > 0 {
			f.Mark = driver.Mark{Cluster: ours, Confirmed: true}
		}
		footprints = append(footprints, f)
	}
	return footprints, nil
}

// owners returns what the descriptions, and the names of the shared parts in use, record.
func (r *remains) owners() (service string, clusterIDs []string) {
	for _, text := range r.descriptions {
		var described struct {
			Service string `json:"kubernetes.io/service-name"`
		}
		if json.Unmarshal([]byte(text), &described) == nil {
			service = max(service, described.Service)
		}
	}
	used := groupsOf(r.backend)
	if r.rule != nil {
		used = append(used, linkOf(r.rule.BackendService))
	}
	if r.pool != nil {
		used = append(used, linksOf(r.pool.HealthChecks)...)
	}
	if r.backend != nil {
		used = append(used, linksOf(r.backend.HealthChecks)...)
	}
	for _, part := range used {
		if match := sharedName.FindStringSubmatch(part.name()); match != nil {
			clusterIDs = append(clusterIDs, match[1:]...)
		}
	}
	return service, slicesx.Without(clusterIDs, []string{""})
}

// elsewhere reports whether the parts are another controller's or another
// network's. Firewalls and checks are global, so without a regional part they
// may be those of a living Service in another region or project.
func (r *remains) elsewhere(network link, nodeTags []string) bool {
	if r.rule != nil && r.rule.LoadBalancingScheme != string(internal) && r.rule.BackendService != "" {
		return true
	}
	regional := r.rule != nil || r.address != nil || r.pool != nil || r.backend != nil
	return slices.ContainsFunc(r.firewalls, func(f *compute.Firewall) bool {
		missesOurNodes := len(f.TargetTags) > 0 && len(nodeTags) > 0 && len(slicesx.Without(f.TargetTags, nodeTags)) == len(f.TargetTags)
		return linkOf(f.Network).name() != network.name() || !regional && missesOurNodes
	})
}

func (c *cloud) targetsOf(ctx context.Context, r *remains) ([]string, error) {
	var vms []link
	if r.pool != nil {
		vms = linksOf(r.pool.Instances)
	}
	backend := r.backend
	if backend == nil && r.rule != nil && r.rule.BackendService != "" {
		var err error
		if backend, err = find(ctx, c.api.RegionBackendServices.Get(c.project, c.region, lastPart(r.rule.BackendService))); err != nil {
			return nil, err
		}
	}
	for _, group := range groupsOf(backend) {
		members, err := c.groupMembers(ctx, group)
		if err != nil {
			return nil, err
		}
		vms = append(vms, members...)
	}
	return slicesx.Map(vms, providerID), nil
}
