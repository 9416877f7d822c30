package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/apiversions"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/listeners"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/monitors"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/pools"
	"github.com/gophercloud/gophercloud/v2/openstack/utils"

	"github.com/cloudkeel/cloudkeel/internal/osapi"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// The provisioning states that we tell apart. The others are pending.
const (
	active        = "ACTIVE"
	failed        = "ERROR"
	deleted       = "DELETED"
	pendingDelete = "PENDING_DELETE"
)

// featuresAge is how soon an upgrade of Octavia is noticed.
const featuresAge = time.Hour

type balancer = loadbalancers.LoadBalancer

// features are what Octavia's version and provider allow.
type features struct {
	timeouts, tags, flavors, sourceRanges, zones bool
	httpMonitors, httpMonitorsOnUDP              bool
}

// readFeatures fails rather than guess, which could drop the source ranges.
func (c *cloud) readFeatures(ctx context.Context) (features, error) {
	page, err := apiversions.List(c.LoadBalancer).AllPages(ctx)
	if err != nil {
		return features{}, fmt.Errorf("reading Octavia's versions: %w", osapi.Classify(err))
	}
	versions, err := apiversions.ExtractAPIVersions(page)
	if err != nil {
		return features{}, fmt.Errorf("reading Octavia's versions: %w", err)
	}
	newest := -1
	for _, version := range versions {
		if major, minor, err := utils.ParseVersion(version.ID); err == nil && major == 2 {
			newest = max(newest, minor)
		}
	}
	if newest < 0 {
		return features{}, errors.New("the load-balancer endpoint lists no version 2 of Octavia's API")
	}
	if c.cfg.LoadBalancer.Provider == ovnProvider {
		return features{tags: newest >= 5}, nil
	}
	return features{
		timeouts: newest >= 1, tags: newest >= 5, flavors: newest >= 6, sourceRanges: newest >= 12, zones: newest >= 14,
		httpMonitors: true, httpMonitorsOnUDP: newest >= 16,
	}, nil
}

// balancerByID returns nil if there is none.
func (c *cloud) balancerByID(ctx context.Context, id string) (*balancer, error) {
	lb, err := osapi.Get[balancer](ctx, c.LoadBalancer, "lbaas/loadbalancers", "loadbalancer", id)
	if err != nil || lb.ProvisioningStatus == deleted {
		return nil, osapi.IgnoreNotFound(err)
	}
	return &lb, nil
}

func (c *cloud) balancersWhere(ctx context.Context, field, value string, match func(balancer) bool) ([]balancer, error) {
	found, err := octaviaBalancers.List(ctx, c.LoadBalancer, url.Values{field: {value}})
	return slicesx.Where(found, func(lb balancer) bool { return lb.ProvisioningStatus != deleted && match(lb) }), err
}

func (c *cloud) balancersNamed(ctx context.Context, name string) ([]balancer, error) {
	return c.balancersWhere(ctx, "name", name, func(lb balancer) bool { return lb.Name == name })
}

// settled returns driver.ErrBusy while Octavia would refuse any change.
func settled(lb *balancer) error {
	if lb.ProvisioningStatus == active || lb.ProvisioningStatus == failed {
		return nil
	}
	return fmt.Errorf("%w: load balancer %s is %s", driver.ErrBusy, lb.ID, lb.ProvisioningStatus)
}

// children are a load balancer's listeners and pools, whoever owns them.
type children struct {
	listeners []listeners.Listener
	pools     []pools.Pool
}

// childrenOf checks each one's parent, because operators can turn filters off.
func (c *cloud) childrenOf(ctx context.Context, id string) (children, error) {
	filter := url.Values{"loadbalancer_id": {id}}
	allListeners, err := osapi.Collection[listeners.Listener]{Path: "lbaas/listeners"}.List(ctx, c.LoadBalancer, filter)
	if err != nil {
		return children{}, err
	}
	allPools, err := osapi.Collection[pools.Pool]{Path: "lbaas/pools"}.List(ctx, c.LoadBalancer, filter)
	return children{
		listeners: slicesx.Where(allListeners, func(l listeners.Listener) bool {
			return l.ProvisioningStatus != deleted && slices.Contains(l.Loadbalancers, listeners.LoadBalancerID{ID: id})
		}),
		pools: slicesx.Where(allPools, func(p pools.Pool) bool {
			return p.ProvisioningStatus != deleted && slices.Contains(p.Loadbalancers, pools.LoadBalancerID{ID: id})
		}),
	}, err
}

func (c children) poolOf(l listeners.Listener) (pools.Pool, bool) {
	return slicesx.First(c.pools, func(p pools.Pool) bool { return p.ID == l.DefaultPoolID })
}

func (c *cloud) membersOf(ctx context.Context, pool pools.Pool) ([]pools.Member, error) {
	return osapi.Collection[pools.Member]{Path: "lbaas/pools/" + pool.ID + "/members"}.List(ctx, c.LoadBalancer, nil)
}

// monitorOf returns nil if the pool has none.
func (c *cloud) monitorOf(ctx context.Context, pool pools.Pool) (*monitors.Monitor, error) {
	if pool.MonitorID == "" {
		return nil, nil
	}
	monitor, err := osapi.Get[monitors.Monitor](ctx, c.LoadBalancer, "lbaas/healthmonitors", "healthmonitor", pool.MonitorID)
	return &monitor, err
}

// checkCertificate asks our own Barbican for the reference's ID. The host in
// the reference is the user's text, and is never dialled.
func (c *cloud) checkCertificate(ctx context.Context, ref string) error {
	if ref == "" || c.cfg.LoadBalancer.ContainerStore != barbicanStore {
		return nil
	}
	if c.KeyManager == nil {
		return errors.New("a TLS reference is set, but the cloud has no Barbican; if Octavia uses another store, set container-store = external")
	}
	parts := strings.Split(ref, "/")
	kind, id := parts[max(len(parts)-2, 0)], parts[len(parts)-1]
	if len(parts) < 2 || kind != "containers" && kind != "secrets" {
		return fmt.Errorf("the TLS reference %q must end in containers/<id> or secrets/<id>", ref)
	}
	if _, err := osapi.Get[string](ctx, c.KeyManager, kind, strings.TrimSuffix(kind, "s")+"_ref", id); err != nil {
		return fmt.Errorf("checking the TLS reference %s: %w", ref, err)
	}
	return nil
}
