package memory

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Identity implements [driver.SelfChecker].
func (d *Driver) Identity(_ context.Context, clusterName string) (driver.Identity, error) {
	return driver.Identity{Place: "This process", Mark: clusterName, MarkSource: "--cluster-name"}, nil
}

// SelfChecks implements [driver.SelfChecker]. A real cloud has one for each
// permission.
func (d *Driver) SelfChecks(string) []driver.Check {
	return []driver.Check{{Name: "reading", Run: func(ctx context.Context) error { return d.read(ctx, func() {}) }}}
}

// ListFootprints implements [driver.FootprintLister].
func (d *Driver) ListFootprints(ctx context.Context, req driver.FootprintRequest) (footprints []driver.Footprint, err error) {
	err = d.read(ctx, func() {
		for uid, lb := range d.balancers {
			if lb.Cluster == req.ClusterName {
				footprints = append(footprints, d.footprint(uid, lb, req.Backends))
			}
		}
	})
	return footprints, err
}

func (d *Driver) footprint(uid string, lb LoadBalancer, nodes []driver.Backend) driver.Footprint {
	servesANode := slices.ContainsFunc(nodes, func(b driver.Backend) bool { return slices.Contains(lb.Backends, b.Instance.NodeName) })
	return driver.Footprint{
		Name: uid, Service: lb.Service, Parts: []driver.Part{{Kind: "load balancer", Name: uid}},
		Mark:      driver.Mark{Cluster: lb.Cluster, Confirmed: servesANode},
		ClaimedBy: func(service *v1.Service) bool { return string(service.UID) == uid },
		Targets: func(context.Context) (ids []string, _ error) {
			for _, name := range lb.Backends {
				ids = append(ids, ProviderID(name))
			}
			return ids, nil
		},
		PlanDeletion: func(ctx context.Context, _ []*v1.Service) (driver.Plan, error) {
			gone := &v1.Service{}
			gone.UID = types.UID(uid)
			return d.PlanLoadBalancer(ctx, driver.LoadBalancerRequest{Intent: driver.IntentDelete, Service: gone, Previous: gone})
		},
	}
}
