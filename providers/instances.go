package providers

import (
	"context"
	"errors"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/inventory"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// instances is the older interface, by name and by provider ID.
type instances struct{ *Cloud }

func (c instances) NodeAddresses(ctx context.Context, name types.NodeName) ([]v1.NodeAddress, error) {
	return c.lookUpAddresses(ctx, c.view.RefByName(string(name)))
}

func (c instances) NodeAddressesByProviderID(ctx context.Context, providerID string) ([]v1.NodeAddress, error) {
	return c.lookUpAddresses(ctx, c.view.RefByID(providerID))
}

func (c instances) InstanceType(ctx context.Context, name types.NodeName) (string, error) {
	instance, err := c.byName(ctx, name)
	return instance.Type, err
}

func (c instances) InstanceTypeByProviderID(ctx context.Context, providerID string) (string, error) {
	instance, err := c.byID(ctx, providerID)
	return instance.Type, err
}

// InstanceID returns the provider ID without its scheme, which callers put
// back. They delete the Node on InstanceNotFound, so that answer is guarded.
func (c instances) InstanceID(ctx context.Context, name types.NodeName) (string, error) {
	instance, err := c.byName(ctx, name)
	if errors.Is(err, cloudprovider.InstanceNotFound) {
		exists, err := c.guard.Exists(ctx, c.view.RefByName(string(name)))
		switch {
		case err != nil:
			return "", err
		case exists:
			return "", fmt.Errorf("the instance of Node %s has only just appeared; ask again", name)
		}
		return "", cloudprovider.InstanceNotFound // callers compare it with ==
	}
	return strings.TrimPrefix(instance.ProviderID, c.name+"://"), err
}

func (c instances) InstanceExistsByProviderID(ctx context.Context, providerID string) (bool, error) {
	return c.guard.Exists(ctx, c.view.RefByID(providerID))
}

func (c instances) InstanceShutdownByProviderID(ctx context.Context, providerID string) (bool, error) {
	return c.stopped(ctx, c.view.RefByID(providerID))
}

func (c instances) CurrentNodeName(ctx context.Context, hostname string) (types.NodeName, error) {
	instance, err := c.local(ctx)
	if errors.Is(err, cloudprovider.NotImplemented) || err == nil && instance.NodeName == "" {
		return types.NodeName(hostname), nil
	}
	return types.NodeName(instance.NodeName), err
}

// AddSSHKeyToAllInstances served the SSH tunnels that Kubernetes has removed.
func (c instances) AddSSHKeyToAllInstances(context.Context, string, []byte) error {
	return cloudprovider.NotImplemented
}

func (c *Cloud) lookUpAddresses(ctx context.Context, ref driver.Ref) ([]v1.NodeAddress, error) {
	instance, err := c.live(ctx, inventory.Query{Ref: ref})
	if err != nil {
		return nil, err
	}
	return c.addressesOf(ctx, ref, instance)
}

func (c *Cloud) addressesOf(ctx context.Context, ref driver.Ref, instance driver.Instance) ([]v1.NodeAddress, error) {
	finder, ok := c.driver.(driver.AddressFinder)
	if !ok {
		return instance.Addresses, nil
	}
	addresses, err := finder.Addresses(ctx, ref, instance)
	if err != nil {
		return nil, fmt.Errorf("finding the addresses of %s: %w", instance.ProviderID, err)
	}
	return addresses, nil
}

func (c *Cloud) byName(ctx context.Context, name types.NodeName) (driver.Instance, error) {
	return c.live(ctx, inventory.Query{Ref: c.view.RefByName(string(name))})
}

func (c *Cloud) byID(ctx context.Context, providerID string) (driver.Instance, error) {
	return c.live(ctx, inventory.Query{Ref: c.view.RefByID(providerID)})
}

func (c *Cloud) local(ctx context.Context) (driver.Instance, error) {
	if !c.Supports(driver.LocalInstance) {
		return driver.Instance{}, cloudprovider.NotImplemented
	}
	return c.driver.(driver.LocalIdentifier).LocalInstance(ctx)
}
