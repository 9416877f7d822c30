package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	cloudproviderapi "k8s.io/cloud-provider/api"
	nodehelpers "k8s.io/cloud-provider/node/helpers"

	"github.com/cloudkeel/cloudkeel/internal/cluster"
	"github.com/cloudkeel/cloudkeel/internal/inventory"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// planNodes asks the provider what the Node controllers would, so a deletion
// passes the same guard.
func (s *Session) planNodes(ctx context.Context) []Object {
	instances, _ := s.Cloud.InstancesV2()
	return each(s.Progress, "Planning Nodes", s.nodes, func(node *v1.Node) Object {
		o := Object{Kind: nodeKind, Name: node.Name}
		switch err := s.planNode(ctx, &o, instances, node); {
		case errors.Is(err, driver.ErrUnmanaged):
			o.warn("Left to another controller.")
		case errors.Is(err, inventory.ErrBadProviderID):
			o.warn("Left alone: %v.", err)
		case err != nil:
			o.fail(err)
		}
		return o
	})
}

func (s *Session) planNode(ctx context.Context, o *Object, instances cloudprovider.InstancesV2, node *v1.Node) error {
	if s.Controllers.Lifecycle {
		if deleted, err := planLifecycle(ctx, o, instances, node); deleted || err != nil {
			return err
		}
	}
	if s.Controllers.Nodes {
		if err := planMetadata(ctx, o, instances, node); err != nil {
			return err
		}
	}
	if s.Controllers.PodCIDRs && len(node.Spec.PodCIDRs) == 0 {
		o.change(driver.Update, "take its pod CIDRs from the cloud", false)
	}
	return nil
}

func planLifecycle(ctx context.Context, o *Object, instances cloudprovider.InstancesV2, node *v1.Node) (deleted bool, err error) {
	tainted := slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == cloudproviderapi.TaintNodeShutdown })
	if cluster.Ready(node) {
		if tainted {
			o.change(driver.Update, "remove the shutdown taint", false)
		}
		return false, nil
	}
	exists, err := instances.InstanceExists(ctx, node)
	if err != nil {
		return false, err
	}
	if !exists {
		o.change(driver.Delete, "its instance is gone", true)
		return true, nil
	}
	stopped, err := instances.InstanceShutdown(ctx, node)
	if stopped && !tainted {
		o.change(driver.Update, "add the shutdown taint", false)
	}
	return false, err
}

func planMetadata(ctx context.Context, o *Object, instances cloudprovider.InstancesV2, node *v1.Node) error {
	metadata, err := instances.InstanceMetadata(ctx, node)
	if err != nil {
		return err
	}
	addresses, err := addressesFor(node, metadata.NodeAddresses)
	switch {
	case err != nil:
		return err
	case cluster.Uninitialized(node):
		facts := []string{metadata.ProviderID, metadata.InstanceType, cmp.Or(metadata.Zone, metadata.Region), listAddresses(addresses)}
		o.change(driver.Update, "initialise: "+strings.Join(slicesx.Without(facts, []string{""}), ", "), false)
	case !slices.Equal(byType(addresses), byType(node.Status.Addresses)):
		loses := len(slicesx.Without(node.Status.Addresses, addresses)) > 0
		moves := firstInternalIP(node.Status.Addresses) != "" && firstInternalIP(node.Status.Addresses) != firstInternalIP(addresses)
		o.change(driver.Update, fmt.Sprintf("set the addresses [%s] in place of [%s]", listAddresses(addresses), listAddresses(node.Status.Addresses)), loses || moves)
	}
	return nil
}

// addressesFor returns what the Node controller makes of the cloud's addresses.
func addressesFor(node *v1.Node, addresses []v1.NodeAddress) ([]v1.NodeAddress, error) {
	if len(addresses) == 0 {
		return node.Status.Addresses, nil
	}
	isHostName := func(a v1.NodeAddress) bool { return a.Type == v1.NodeHostName }
	if !slices.ContainsFunc(addresses, isHostName) {
		addresses = append(addresses, slicesx.Where(node.Status.Addresses, isHostName)...)
	}
	nodeIP, given := node.Annotations[cloudproviderapi.AnnotationAlphaProvidedIPAddr]
	if !given {
		return addresses, nil
	}
	addresses, err := nodehelpers.GetNodeAddressesFromNodeIP(nodeIP, addresses)
	if err != nil {
		return nil, fmt.Errorf("the kubelet's --node-ip: %w", err)
	}
	return addresses, nil
}

// byType keeps the order within each type, which is all that has a meaning.
func byType(addresses []v1.NodeAddress) []v1.NodeAddress {
	return slices.SortedStableFunc(slices.Values(addresses), func(a, b v1.NodeAddress) int { return cmp.Compare(a.Type, b.Type) })
}

func firstInternalIP(addresses []v1.NodeAddress) string {
	first, _ := slicesx.First(addresses, func(a v1.NodeAddress) bool { return a.Type == v1.NodeInternalIP })
	return first.Address
}

func listAddresses(addresses []v1.NodeAddress) string {
	return strings.Join(slicesx.Map(addresses, func(a v1.NodeAddress) string { return string(a.Type) + "=" + a.Address }), " ")
}
