package providers

import (
	"context"
	"errors"
	"fmt"
	"maps"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/cluster"
	"github.com/cloudkeel/cloudkeel/internal/inventory"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// instancesV2 is the interface that the Node controllers call.
type instancesV2 struct{ *Cloud }

func (c instancesV2) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	return c.guard.Exists(ctx, inventory.RefOf(node))
}

func (c instancesV2) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	return c.stopped(ctx, inventory.RefOf(node))
}

func (c instancesV2) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	// The framework works through the new Nodes, or through all the others.
	ref, isNew := inventory.RefOf(node), cluster.Uninitialized(node)
	query := inventory.Query{Ref: ref, Crowd: func() int {
		return c.view.Count(func(other *v1.Node) bool { return cluster.Uninitialized(other) == isNew })
	}}
	if isNew {
		query.Pace = inventory.Hurried
	}
	instance, err := c.live(ctx, query)
	if errors.Is(err, driver.ErrUnmanaged) && !isNew {
		// With no addresses in the answer, the status pass leaves the Node alone.
		return &cloudprovider.InstanceMetadata{ProviderID: node.Spec.ProviderID}, nil
	}
	if err != nil {
		return nil, err
	}
	addresses, err := c.addressesOf(ctx, ref, instance)
	if err != nil {
		return nil, err
	}
	zone, err := c.zoneOf(ctx, ref, instance)
	if err != nil && isNew { // the status pass needs only the addresses
		return nil, err
	}

	metadata := &cloudprovider.InstanceMetadata{
		ProviderID:       instance.ProviderID,
		InstanceType:     instance.Type,
		NodeAddresses:    addresses,
		Zone:             zone.FailureDomain,
		Region:           zone.Region,
		AdditionalLabels: map[string]string{},
	}
	if node.Spec.ProviderID != "" {
		metadata.ProviderID = node.Spec.ProviderID
	}
	maps.Copy(metadata.AdditionalLabels, instance.Labels)
	if labeler, ok := c.driver.(driver.Labeler); ok {
		labels, err := labeler.NodeLabels(ctx, instance, node)
		if err != nil {
			return nil, fmt.Errorf("finding the labels of Node %s: %w", node.Name, err)
		}
		maps.Copy(metadata.AdditionalLabels, labels)
	}
	return metadata, nil
}

// live returns an instance that is not terminated, or else
// cloudprovider.InstanceNotFound.
func (c *Cloud) live(ctx context.Context, q inventory.Query) (driver.Instance, error) {
	instance, err := c.inventory.Get(ctx, q)
	switch {
	case errors.Is(err, driver.ErrNotFound):
		return driver.Instance{}, notFoundError{err}
	case err != nil:
		return driver.Instance{}, err
	case instance.State == driver.Terminated:
		return driver.Instance{}, notFoundError{fmt.Errorf("instance %s is terminated", instance.ProviderID)}
	}
	c.guard.Saw(q.Ref, instance)
	return instance, nil
}

func (c *Cloud) stopped(ctx context.Context, ref driver.Ref) (bool, error) {
	lookUp := c.inventory.Read
	if c.view.Attached() {
		lookUp = c.guard.Recall
	}
	instance, err := lookUp(ctx, ref)
	if errors.Is(err, driver.ErrUnmanaged) || errors.Is(err, driver.ErrNotFound) && ref.ProviderID != "" {
		return false, nil
	}
	return instance.State == driver.Stopped, err
}

// notFoundError is cloudprovider.InstanceNotFound with a better message.
type notFoundError struct{ error }

func (e notFoundError) Is(target error) bool { return target == cloudprovider.InstanceNotFound }
func (e notFoundError) Unwrap() error        { return e.error }
