package openstack

import (
	"context"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// These read what names writes: a Service, and then its cluster.
var (
	describedGroup   = regexp.MustCompile(`^Security Group for (\S+) Service LoadBalancer in cluster (.*)$`)
	describedAddress = regexp.MustCompile(`^` + madeByManager + ` (\S+)(?: from cluster (.*)|, released)$`)
)

func (s *survey) groupFootprints(ctx context.Context) (footprints []driver.Footprint, _ error) {
	all, err := neutronGroups.List(ctx, s.Network, nil)
	if !s.cfg.LoadBalancer.ManageSecurityGroups && lacksGroups(err) {
		return nil, nil
	}
	nodes := slicesx.Map(s.req.Backends, func(b driver.Backend) string { return b.Instance.ProviderID })
	for _, group := range all {
		words := describedGroup.FindStringSubmatch(group.Description)
		if words == nil || words[2] != s.req.ClusterName || !strings.HasPrefix(group.Name, "lb-sg-") {
			continue
		}
		servers := s.serversOf(func(p port) bool { return slices.Contains(p.SecurityGroups, group.ID) })
		footprints = append(footprints, driver.Footprint{
			Name: group.ID, Service: words[1], Parts: []driver.Part{{Kind: groupKind, Name: group.Name}},
			Mark:      driver.Mark{Cluster: words[2], Confirmed: len(slicesx.Without(servers, nodes)) < len(servers)},
			ClaimedBy: func(service *v1.Service) bool { return strings.Contains(group.Name, string(service.UID)) },
			Targets:   func(context.Context) ([]string, error) { return servers, nil },
			PlanDeletion: func(ctx context.Context, _ []*v1.Service) (driver.Plan, error) {
				p := &planner{cloud: s.cloud}
				named, err := neutronGroups.List(ctx, s.Network, url.Values{"name": {group.Name}})
				if slices.ContainsFunc(named, func(now groups.SecGroup) bool { return now.ID == group.ID }) {
					p.plan.Add(p.groupDeletion(group))
				}
				return p.plan.Plan, err
			},
		})
	}
	return footprints, err
}

// addressFootprints proves none: a Service can have asked for its floating IP to
// outlive it, and nothing records that.
func (s *survey) addressFootprints() (footprints []driver.Footprint) {
	for _, ip := range s.floatingIPs {
		words := describedAddress.FindStringSubmatch(ip.Description)
		if words == nil || ip.PortID != "" || words[2] != "" && words[2] != s.req.ClusterName {
			continue
		}
		f := driver.Footprint{
			Name: ip.FloatingIP, Parts: []driver.Part{{Kind: addressKind, Name: ip.FloatingIP}}, Mark: driver.Mark{Cluster: words[2]},
			ClaimedBy: func(service *v1.Service) bool {
				return words[1] == qualified(service) || words[1] == string(service.UID) || parseSpec(service, s.cfg).requestedIP == ip.FloatingIP
			},
			PlanDeletion: func(ctx context.Context, _ []*v1.Service) (driver.Plan, error) {
				p := &planner{cloud: s.cloud}
				same, err := s.floatingIPsWhere(ctx, "floating_ip_address", ip.FloatingIP, func(now floatingips.FloatingIP) string { return now.FloatingIP })
				if slices.ContainsFunc(same, func(now floatingips.FloatingIP) bool { return now.ID == ip.ID && now.PortID == "" }) {
					p.plan.Add(p.addressDeletion(ip))
				}
				return p.plan.Plan, err
			},
		}
		if strings.Contains(words[1], "/") {
			f.Service = words[1]
		}
		footprints = append(footprints, f)
	}
	return footprints
}
