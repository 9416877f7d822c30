package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	defaultMetadataEndpoint = "http://169.254.169.254"
	instancePage            = "instance?api-version=2021-10-01"

	metadataMaxAge  = time.Minute
	metadataTimeout = 5 * time.Second

	subFaultDomainLabel = "topology.kubernetes.azure.com/sub-fault-domain"
)

// metadataService describes the machine that this process runs on.
type metadataService struct {
	endpoint  string
	transport http.RoundTripper
}

func newMetadataService(endpoint string, env driver.Env) metadataService {
	return metadataService{endpoint: strings.TrimSuffix(endpoint, "/"), transport: env.Transport(driver.API{
		Base:      &http.Transport{DisableKeepAlives: true}, // with no proxy, which would describe its own machine
		Operation: func(req *http.Request) string { return "GET metadata/" + path.Base(req.URL.Path) },
	})}
}

func (s metadataService) get(ctx context.Context, query string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
	defer cancel()
	return getJSON(ctx, s.transport, s.endpoint+"/metadata/"+query+"&format=json", http.Header{"Metadata": {"true"}}, into)
}

type metadataAddresses struct {
	IPAddress []struct{ PrivateIPAddress, PublicIPAddress string }
}

// metadataCompute is what the service says about the machine itself.
type metadataCompute struct {
	Name, ResourceID, Location, Zone, VMSize, VMScaleSetName   string
	PlatformFaultDomain, PlatformSubFaultDomain, AzEnvironment string
	OSProfile                                                  struct{ ComputerName string }
	StorageProfile                                             struct {
		DataDisks []struct {
			LUN         string
			ManagedDisk struct{ ID string }
		}
	}
}

func (vm metadataCompute) nodeName() string {
	if vm.VMScaleSetName != "" {
		return strings.ToLower(cmp.Or(vm.OSProfile.ComputerName, vm.Name))
	}
	return strings.ToLower(vm.Name)
}

// compute calls a failure driver.ErrBusy, as the service takes only five calls
// a second.
func (s metadataService) compute(ctx context.Context) (metadataCompute, error) {
	var reply struct{ Compute metadataCompute }
	if err := s.get(ctx, instancePage, &reply); err != nil {
		return metadataCompute{}, fmt.Errorf("%w: asking the instance metadata service: %w", driver.ErrBusy, err)
	}
	return reply.Compute, nil
}

func (s metadataService) instance(ctx context.Context) (driver.Instance, error) {
	var reply struct {
		Compute metadataCompute
		Network struct {
			Interface []struct{ IPv4, IPv6 metadataAddresses }
		}
	}
	if err := s.get(ctx, instancePage, &reply); err != nil {
		return driver.Instance{}, fmt.Errorf("asking the instance metadata service: %w", err)
	}
	vm := reply.Compute
	id, err := parseProviderID(providerIDScheme + vm.ResourceID)
	if err != nil || len(reply.Network.Interface) == 0 {
		return driver.Instance{}, errors.New("the instance metadata service gave no resource ID, or no network interface")
	}
	id = resourceID(strings.Replace(string(id), id.part(subscriptionPart), id.key().part(subscriptionPart), 1))
	instance := driver.Instance{
		ProviderID: id.providerID(), NodeName: vm.nodeName(), State: driver.Running, Type: vm.VMSize,
		Region: regionOf(vm.Location), Zone: zoneOf(vm.Location, vm.Zone, vm.PlatformFaultDomain),
	}
	if vm.PlatformSubFaultDomain != "" {
		instance.Labels = map[string]string{subFaultDomainLabel: vm.PlatformSubFaultDomain}
	}
	addresses := s.addresses(ctx, reply.Network.Interface[0].IPv4, reply.Network.Interface[0].IPv6)
	if len(addresses) == 0 {
		return driver.Instance{}, errors.New("the instance metadata service gave no address")
	}
	instance.Addresses = append([]v1.NodeAddress{{Type: v1.NodeHostName, Address: instance.NodeName}}, addresses...)
	return instance, nil
}

func (s metadataService) addresses(ctx context.Context, families ...metadataAddresses) []v1.NodeAddress {
	standardIPs := sync.OnceValue(func() map[string]string { return s.standardPublicIPs(ctx) })
	var addresses []v1.NodeAddress
	for _, f := range families {
		if len(f.IPAddress) == 0 || f.IPAddress[0].PrivateIPAddress == "" {
			continue
		}
		private, public := f.IPAddress[0].PrivateIPAddress, f.IPAddress[0].PublicIPAddress
		addresses = append(addresses, v1.NodeAddress{Type: v1.NodeInternalIP, Address: private})
		if public == "" {
			public = standardIPs()[private]
		}
		if public != "" {
			addresses = append(addresses, v1.NodeAddress{Type: v1.NodeExternalIP, Address: public})
		}
	}
	return addresses
}

// standardPublicIPs maps private addresses to public ones of the Standard SKU,
// which only the load-balancer page shows.
func (s metadataService) standardPublicIPs(ctx context.Context) map[string]string {
	var reply struct {
		LoadBalancer struct {
			PublicIPAddresses []struct{ FrontendIPAddress, PrivateIPAddress string }
		}
	}
	_ = s.get(ctx, "loadbalancer?api-version=2020-10-01", &reply) // it fails for a machine that has none
	public := map[string]string{}
	for _, pair := range reply.LoadBalancer.PublicIPAddresses {
		public[strings.Trim(pair.PrivateIPAddress, "[]")] = strings.Trim(pair.FrontendIPAddress, "[]")
	}
	return public
}

// LocalInstance implements driver.LocalIdentifier.
func (c *cloud) LocalInstance(ctx context.Context) (driver.Instance, error) {
	if c.local != nil {
		local, err := c.local.Recent(ctx, metadataMaxAge)
		local.Addresses, local.Labels = slices.Clone(local.Addresses), maps.Clone(local.Labels)
		return local, err
	}
	hostname, err := os.Hostname()
	if err != nil {
		return driver.Instance{}, err
	}
	return c.Instance(ctx, driver.Ref{Name: hostname})
}

// localMatch returns the local machine if ref means it. Resource Manager can
// answer if the metadata service does not.
func (c *cloud) localMatch(ctx context.Context, ref driver.Ref) (driver.Instance, bool) {
	if c.local == nil || c.metadataRestsUntil.Load() > c.now().UnixNano() {
		return driver.Instance{}, false
	}
	local, err := c.LocalInstance(ctx)
	if err != nil {
		if ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Reading the local machine from Resource Manager instead", "for", metadataMaxAge)
			c.metadataRestsUntil.Store(c.now().Add(metadataMaxAge).UnixNano())
		}
		return driver.Instance{}, false
	}
	id, _ := parseProviderID(local.ProviderID) // it was made from one
	if ref.ProviderID == "" {
		return local, alias(id.group(), local.NodeName) == alias(c.groupOf(ref), ref.Name)
	}
	asked, _ := parseProviderID(ref.ProviderID)
	return local, asked.key() == id.key()
}
