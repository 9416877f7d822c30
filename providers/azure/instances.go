package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	managedLabel = "kubernetes.azure.com/managed"
	groupLabel   = "kubernetes.azure.com/resource-group"

	// scaleSetsMaxAge is how long a list of scale sets may point the way to an
	// instance. A miss always takes a new one.
	scaleSetsMaxAge = 10 * time.Minute
	// suffixLength is how many base-36 digits end an instance's computer name.
	suffixLength = 6
)

func unmanaged(node *v1.Node) bool {
	return node != nil && strings.EqualFold(node.Labels[managedLabel], "false")
}

// groupOf returns the resource group in which ref's machine is looked for.
func (c *cloud) groupOf(ref driver.Ref) string {
	if id, err := parseProviderID(ref.ProviderID); err == nil {
		return strings.ToLower(id.group())
	}
	return strings.ToLower(cmp.Or(opt.Val(ref.Node).Labels[groupLabel], c.cfg.ResourceGroup))
}

// Scope implements driver.Scoper.
func (c *cloud) Scope(ref driver.Ref) string { return c.groupOf(ref) }

// Aliases implements driver.Aliaser.
func (c *cloud) Aliases(ref driver.Ref) []string {
	if unmanaged(ref.Node) {
		return []string{ref.Name} // which no listing holds
	}
	return []string{alias(c.groupOf(ref), ref.Name)}
}

// Instance implements driver.Driver.
func (c *cloud) Instance(ctx context.Context, ref driver.Ref) (driver.Instance, error) {
	if unmanaged(ref.Node) {
		return driver.Instance{}, fmt.Errorf("the label %s says that the Node is %w", managedLabel, driver.ErrUnmanaged)
	}
	if local, ok := c.localMatch(ctx, ref); ok {
		return local, nil
	}
	m, err := c.findMachine(ctx, ref)
	if err == nil && m.deleting() {
		err = fmt.Errorf("%w: it is being deleted", driver.ErrNotFound)
	}
	grace := time.Duration(c.cfg.NodeInstanceNotFoundGracePeriodInSeconds) * time.Second
	if errors.Is(err, driver.ErrNotFound) && grace > 0 && ref.Node != nil && c.now().Sub(ref.Node.CreationTimestamp.Time) < grace {
		return driver.Instance{}, fmt.Errorf("the machine was not found; until the Node is %s old it counts as %w", grace, driver.ErrUnmanaged)
	}
	if err != nil {
		return driver.Instance{}, err
	}
	c.haunts.note(m.id)
	return c.withAddresses(ctx, m)
}

func (c *cloud) findMachine(ctx context.Context, ref driver.Ref) (machine, error) {
	if ref.ProviderID == "" {
		return c.machineByName(ctx, c.groupOf(ref), strings.ToLower(ref.Name))
	}
	id, err := parseProviderID(ref.ProviderID)
	switch {
	case err != nil:
		return machine{}, err
	case !strings.EqualFold(id.part(subscriptionPart), c.cfg.SubscriptionID):
		return machine{}, fmt.Errorf("the machine is outside subscriptionId, so its Node is %w", driver.ErrUnmanaged)
	case id.inScaleSet():
		return c.readSetVM(ctx, id.group(), id.part(namePart), id.name())
	}
	return c.readVM(ctx, id.group(), id.name())
}

func (c *cloud) readVM(ctx context.Context, group, name string) (machine, error) {
	reply, err := c.vmAPI.Get(ctx, group, name, &armcompute.VirtualMachinesClientGetOptions{Expand: new(armcompute.InstanceViewTypesInstanceView)})
	return machineOfVM(&reply.VirtualMachine), notFoundIfAbsent(explain(err))
}

func (c *cloud) readSetVM(ctx context.Context, group, set, index string) (machine, error) {
	reply, err := c.setVMAPI.Get(ctx, group, set, index, &armcompute.VirtualMachineScaleSetVMsClientGetOptions{Expand: new(armcompute.InstanceViewTypesInstanceView)})
	return machineOfSetVM(&reply.VirtualMachineScaleSetVM), notFoundIfAbsent(explain(err))
}

func notFoundIfAbsent(err error) error {
	if absent(err) {
		return fmt.Errorf("%w: %w", driver.ErrNotFound, err)
	}
	return err
}

// machineByName tries the cheap ways first: a known scale set, then a virtual
// machine of that name. Only then does it list.
func (c *cloud) machineByName(ctx context.Context, group, name string) (machine, error) {
	scaleSets := func(maxAge time.Duration) ([]*armcompute.VirtualMachineScaleSet, error) {
		if !c.cfg.hasScaleSets() {
			return nil, nil
		}
		return c.scaleSets.in(group, c.now).Recent(ctx, maxAge)
	}
	known, err := scaleSets(scaleSetsMaxAge)
	if err != nil {
		return machine{}, notFoundIfAbsent(err)
	}
	if m, err := c.inUniformSets(ctx, known, name); !errors.Is(err, driver.ErrNotFound) {
		return m, err
	}
	if c.cfg.hasVMs() && !strings.HasPrefix(name, ".") {
		if m, err := c.readVM(ctx, group, name); err == nil && m.nodeName == name || err != nil && !errors.Is(err, driver.ErrNotFound) {
			return m, err
		}
	}
	current, err := scaleSets(0)
	if err != nil {
		return machine{}, notFoundIfAbsent(err)
	}
	if m, err := c.inUniformSets(ctx, current, name); !errors.Is(err, driver.ErrNotFound) || !c.cfg.hasVMs() || !slices.ContainsFunc(current, flexible) {
		return m, err
	}
	return c.inFlexibleSets(ctx, group, name)
}

func flexible(set *armcompute.VirtualMachineScaleSet) bool {
	return is(opt.Val(set.Properties).OrchestrationMode, armcompute.OrchestrationModeFlexible)
}

// inUniformSets reads the instance whose number the name ends in.
func (c *cloud) inUniformSets(ctx context.Context, scaleSets []*armcompute.VirtualMachineScaleSet, name string) (machine, error) {
	cut := max(len(name)-suffixLength, 0)
	index, err := strconv.ParseUint(name[cut:], 36, 64)
	if err != nil {
		return machine{}, driver.ErrNotFound
	}
	for _, set := range scaleSets {
		prefix := cmp.Or(opt.Val(opt.Val(opt.Val(set.Properties).VirtualMachineProfile).OSProfile).ComputerNamePrefix, set.Name)
		if flexible(set) || !is(prefix, name[:cut]) {
			continue
		}
		m, err := c.readSetVM(ctx, idOf(set.ID).group(), opt.Val(set.Name), strconv.FormatUint(index, 10))
		if err == nil && m.nodeName == name || err != nil && !errors.Is(err, driver.ErrNotFound) {
			return m, err
		}
	}
	return machine{}, driver.ErrNotFound
}

// inFlexibleSets finds a machine whose computer name is not its own name.
func (c *cloud) inFlexibleSets(ctx context.Context, group, name string) (machine, error) {
	vms, err := c.listVMs(ctx, group)
	if err != nil {
		return machine{}, err
	}
	matches := slicesx.Where(slicesx.Map(vms, machineOfVM), func(m machine) bool { return m.nodeName == name && !m.deleting() })
	switch len(matches) {
	case 0:
		return machine{}, driver.ErrNotFound
	case 1:
		return c.readVM(ctx, group, matches[0].id.name())
	}
	return machine{}, fmt.Errorf("%d machines have this computer name; give the kubelet a --provider-id", len(matches))
}

// withAddresses reads a machine's NIC and public addresses. That one of those
// is missing says nothing about the machine.
func (c *cloud) withAddresses(ctx context.Context, m machine) (driver.Instance, error) {
	if m.nic == "" {
		return m.instance(nil, nil), nil
	}
	nic, err := c.readNIC(ctx, m.nic)
	if err != nil {
		return driver.Instance{}, fmt.Errorf("reading the machine's network interface: %w", err)
	}
	publicIPs := map[resourceID]string{}
	for _, id := range publicIPsOf(nic) {
		public, err := c.readPublicIP(ctx, id)
		if err != nil && !absent(err) { // a deallocated instance gives its address back
			return driver.Instance{}, fmt.Errorf("reading the machine's public address: %w", err)
		}
		publicIPs[id] = opt.Val(opt.Val(public.Properties).IPAddress)
	}
	return m.instance(nic, publicIPs), nil
}

func (c clients) readNIC(ctx context.Context, id resourceID) (*armnetwork.Interface, error) {
	if id.inScaleSet() {
		reply, err := c.nicAPI.GetVirtualMachineScaleSetNetworkInterface(ctx, id.group(), id.part(namePart), id.parent().name(), id.name(), nil)
		return &reply.Interface, explain(err)
	}
	reply, err := c.nicAPI.Get(ctx, id.group(), id.name(), nil)
	return &reply.Interface, explain(err)
}

func (c clients) readPublicIP(ctx context.Context, id resourceID) (*armnetwork.PublicIPAddress, error) {
	if id.inScaleSet() {
		configuration := id.parent()
		nic := configuration.parent()
		reply, err := c.publicIPAPI.GetVirtualMachineScaleSetPublicIPAddress(ctx,
			id.group(), id.part(namePart), nic.parent().name(), nic.name(), configuration.name(), id.name(), nil)
		return &reply.PublicIPAddress, explain(err)
	}
	reply, err := c.publicIPAPI.Get(ctx, id.group(), id.name(), nil)
	return &reply.PublicIPAddress, explain(err)
}
