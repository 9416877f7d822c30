package gce

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"google.golang.org/api/compute/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	// instanceFields leaves out a VM's metadata, which is bulky and may hold secrets.
	instanceFields = "name,status,machineType,canIpForward,tags/items,networkInterfaces"
	pageSize       = 500
	// podBitsIPv6 is the part of an interface's /96 that its pods get.
	podBitsIPv6 = 112

	unmanagedLabel = "components.gke.io/gke-unmanaged-node"
)

// Instance implements driver.Driver.
func (c *cloud) Instance(ctx context.Context, ref driver.Ref) (driver.Instance, error) {
	if ref.Node != nil && ref.Node.Labels[unmanagedLabel] == "true" {
		return driver.Instance{}, driver.ErrUnmanaged
	}
	if ref.ProviderID == "" {
		return c.instanceNamed(ctx, vmName(ref.Name), ref.Node)
	}
	at, err := c.locate(ref.ProviderID)
	if err != nil {
		return driver.Instance{}, err
	}
	vm, err := c.findVM(ctx, at)
	if err != nil || vm == nil {
		return driver.Instance{}, cmp.Or(err, driver.ErrNotFound)
	}
	return c.translate(at, vm), nil
}

func (c *cloud) findVM(ctx context.Context, at link) (*compute.Instance, error) {
	return find(ctx, c.api.Instances.Get(at.project(), at.zone(), at.name()).Fields(instanceFields))
}

// instanceNamed looks in every zone, since a name is unique only within one.
func (c *cloud) instanceNamed(ctx context.Context, name string, node *v1.Node) (driver.Instance, error) {
	if !namePattern.MatchString(name) {
		return driver.Instance{}, fmt.Errorf("%w: no VM can have this name", driver.ErrNotFound)
	}
	zones, complete, err := c.regionZones(ctx)
	if err != nil {
		return driver.Instance{}, fmt.Errorf("listing zones: %w", err)
	}
	var found []driver.Instance
	for _, zone := range zones {
		at := zonalLink(c.project, zone, "instances", name)
		vm, err := c.findVM(ctx, at)
		if err != nil {
			return driver.Instance{}, err
		}
		if vm != nil {
			found = append(found, c.translate(at, vm))
		}
	}
	switch {
	case len(found) > 0:
		return c.choose(found, node)
	case !complete:
		return driver.Instance{}, fmt.Errorf("it is not in %s, and finding the other zones needs compute.zones.list", strings.Join(zones, ", "))
	}
	return driver.Instance{}, driver.ErrNotFound
}

// choose picks among VMs of one name.
func (c *cloud) choose(namesakes []driver.Instance, node *v1.Node) (driver.Instance, error) {
	var zone string
	if !c.cfg.Multizone && !c.cfg.Regional {
		zone = c.localZone
	}
	if node != nil {
		zone = cmp.Or(node.Labels[v1.LabelTopologyZone], zone)
	}
	if i := slices.IndexFunc(namesakes, func(i driver.Instance) bool { return i.Zone == zone }); i >= 0 || len(namesakes) == 1 {
		return namesakes[max(i, 0)], nil
	}
	return driver.Instance{}, fmt.Errorf("both %s and %s have this name; give the kubelet a --provider-id", namesakes[0].ProviderID, namesakes[1].ProviderID)
}

// ListInstances implements driver.Lister.
func (c *cloud) ListInstances(ctx context.Context) ([]driver.Instance, error) {
	zones, _, err := c.regionZones(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing zones: %w", err)
	}
	byZone := make([][]driver.Instance, len(zones))
	group, ctx := errgroup.WithContext(ctx)
	for i, zone := range zones {
		call := c.api.Instances.List(c.project, zone).MaxResults(pageSize).Fields("nextPageToken", "items("+instanceFields+")")
		if c.cfg.NodeInstancePrefix != "" {
			call.Filter("name eq " + regexp.QuoteMeta(c.cfg.NodeInstancePrefix) + ".*")
		}
		group.Go(func() error {
			return classify(call.Pages(ctx, func(page *compute.InstanceList) error {
				for _, vm := range page.Items {
					byZone[i] = append(byZone[i], c.translate(zonalLink(c.project, zone, "instances", vm.Name), vm))
				}
				return nil
			}))
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(byZone...), nil
}

// zonesOfNodes returns nothing until the cluster's Nodes are known.
func (c *cloud) zonesOfNodes() (zones []string) {
	cluster := c.cluster.Load()
	if cluster == nil {
		return nil
	}
	nodes, _ := cluster.Nodes.List(labels.Everything())
	for _, node := range nodes {
		if vm, err := parseProviderID(node.Spec.ProviderID); err == nil && regionOf(vm.zone()) == c.region {
			zones = append(zones, vm.zone())
		}
	}
	return zones
}

// Aliases implements driver.Aliaser.
func (c *cloud) Aliases(ref driver.Ref) []string { return []string{vmName(ref.Name)} }

// Scope implements driver.Scoper. Each project can hide its VMs by itself.
func (c *cloud) Scope(ref driver.Ref) string {
	if vm, err := c.locate(ref.ProviderID); err == nil {
		return vm.project()
	}
	return c.project
}

// LocalInstance implements driver.LocalIdentifier.
func (c *cloud) LocalInstance(context.Context) (driver.Instance, error) {
	return driver.Instance{Zone: c.localZone, Region: c.region}, nil
}

// ReportsPodCIDRs implements driver.PodCIDRReporter.
func (c *cloud) ReportsPodCIDRs() {}

func (c *cloud) translate(at link, vm *compute.Instance) driver.Instance {
	instance := driver.Instance{
		ProviderID: providerID(at), NodeName: vm.Name, Aliases: []string{vm.Name},
		State: stateOf(vm.Status), Type: lastPart(vm.MachineType), Zone: at.zone(), Region: regionOf(at.zone()),
		Addresses: addressesOf(vm, strings.EqualFold(c.cfg.StackType, "IPV6")),
	}
	if vm.Tags != nil {
		instance.FirewallGroups = vm.Tags.Items
	}
	nics := slices.Clone(vm.NetworkInterfaces)
	if i := slices.IndexFunc(nics, func(nic *compute.NetworkInterface) bool { return nic.Name == "nic0" }); i > 0 {
		nics[0], nics[i] = nics[i], nics[0]
	}
	for _, nic := range nics {
		instance.Interfaces = append(instance.Interfaces, driver.Interface{ID: nic.Name, Subnet: linkOf(nic.Subnetwork).String(), Forwards: vm.CanIpForward})
	}
	if len(nics) > 0 {
		instance.PodCIDRs = podCIDRsOf(nics[0])
	}
	return instance
}

// stateOf never gives driver.Terminated: on GCE, TERMINATED means stopped.
func stateOf(status string) driver.State {
	switch status {
	case "RUNNING":
		return driver.Running
	case "TERMINATED", "STOPPED", "SUSPENDED":
		return driver.Stopped
	}
	return driver.Changing
}

func addressesOf(vm *compute.Instance, ipv6First bool) []v1.NodeAddress {
	var ipv4, ipv6 []v1.NodeAddress
	for _, nic := range vm.NetworkInterfaces {
		ipv4 = append(ipv4, v1.NodeAddress{Type: v1.NodeInternalIP, Address: nic.NetworkIP})
		for _, access := range nic.AccessConfigs {
			ipv4 = append(ipv4, v1.NodeAddress{Type: v1.NodeExternalIP, Address: access.NatIP})
		}
		ipv6 = append(ipv6, v1.NodeAddress{Type: v1.NodeInternalIP, Address: ipv6Of(nic)})
	}
	all := slices.Concat(ipv4, ipv6)
	if ipv6First {
		all = slices.Concat(ipv6, ipv4)
	}
	return slicesx.Where(all, func(a v1.NodeAddress) bool { return a.Address != "" })
}

func ipv6Of(nic *compute.NetworkInterface) string {
	if nic.Ipv6Address == "" && nic.Ipv6AccessType == "EXTERNAL" && len(nic.Ipv6AccessConfigs) > 0 {
		return nic.Ipv6AccessConfigs[len(nic.Ipv6AccessConfigs)-1].ExternalIpv6
	}
	return nic.Ipv6Address
}

func podCIDRsOf(nic *compute.NetworkInterface) (cidrs []string) {
	if len(nic.AliasIpRanges) > 0 {
		cidrs = append(cidrs, nic.AliasIpRanges[0].IpCidrRange)
	}
	if address, err := netip.ParseAddr(ipv6Of(nic)); err == nil {
		cidrs = append(cidrs, netip.PrefixFrom(address, podBitsIPv6).Masked().String())
	}
	return cidrs
}
