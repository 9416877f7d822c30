package openstack

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"

	"github.com/cloudkeel/cloudkeel/internal/osapi"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Clients are authenticated SDK clients for one region. Compute and Network
// are always there. Any other is nil if the cloud lacks that service.
type Clients struct {
	Compute      *gophercloud.ServiceClient
	Network      *gophercloud.ServiceClient
	LoadBalancer *gophercloud.ServiceClient
	BlockStorage *gophercloud.ServiceClient
	KeyManager   *gophercloud.ServiceClient
}

func (c Clients) each(f func(*gophercloud.ServiceClient) *gophercloud.ServiceClient) Clients {
	for _, client := range []**gophercloud.ServiceClient{&c.Compute, &c.Network, &c.LoadBalancer, &c.BlockStorage, &c.KeyManager} {
		if *client != nil {
			*client = f(*client)
		}
	}
	return c
}

// copy lets an importer set a microversion without changing our calls.
func (c Clients) copy() Clients {
	return c.each(func(client *gophercloud.ServiceClient) *gophercloud.ServiceClient {
		copied := *client
		copied.MoreHeaders = maps.Clone(client.MoreHeaders)
		return &copied
	})
}

// borrow puts the core's HTTP layer on top of the clients' own.
func (c Clients) borrow(env driver.Env) Clients {
	return c.each(func(client *gophercloud.ServiceClient) *gophercloud.ServiceClient {
		return osapi.Borrow(client, func(base http.RoundTripper) http.RoundTripper { return env.Transport(osapi.API(base)) })
	})
}

func newClients(session *gophercloud.ProviderClient, g Global) (Clients, error) {
	// These services have one major version. Asking them for it would let an
	// outage of Octavia or Barbican keep Nodes from being initialised.
	locate := session.EndpointLocator
	session.EndpointLocator = func(opts gophercloud.EndpointOpts) (string, error) {
		if opts.Type == "network" || opts.Type == "load-balancer" || opts.Type == "key-manager" {
			opts.Version = 0
		}
		return locate(opts)
	}

	where := gophercloud.EndpointOpts{Region: g.Region, Availability: g.availability()}
	var errs []error
	type constructor func(*gophercloud.ProviderClient, gophercloud.EndpointOpts) (*gophercloud.ServiceClient, error)
	find := func(service string, required bool, construct constructor) *gophercloud.ServiceClient {
		client, err := construct(session, where)
		if err == nil {
			return client
		}
		if required {
			errs = append(errs, fmt.Errorf("finding the %s %s endpoint of region %q (check Global.region and Global.os-endpoint-type): %w",
				where.Availability, service, g.Region, err))
		}
		return nil
	}
	clients := Clients{
		Compute:      find("compute", true, openstack.NewComputeV2),
		Network:      find("network", true, openstack.NewNetworkV2),
		LoadBalancer: find("load-balancer", false, openstack.NewLoadBalancerV2),
		BlockStorage: find("block-storage", false, openstack.NewBlockStorageV3),
		KeyManager:   find("key-manager", false, openstack.NewKeyManagerV1),
	}
	return clients, errors.Join(errs...)
}

// availability also takes the older spellings, such as publicURL.
func (g Global) availability() gophercloud.Availability {
	return gophercloud.Availability(cmp.Or(strings.TrimSuffix(strings.ToLower(g.EndpointType), "url"), "public"))
}
