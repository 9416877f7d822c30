// Package podcidr gives each Node the pod CIDRs that the cloud has set aside
// for its instance. It only reads the cloud.
package podcidr

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/inventory"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	workers     = 30
	syncTimeout = 2 * time.Minute
	// A Node is tried again for as long as it exists.
	shortestRetry, longestRetry = 250 * time.Millisecond, 2 * time.Minute
)

// Allocator is the controller.
type Allocator struct {
	// Driver fills in Instance.PodCIDRs. It is asked directly, with no cache:
	// a Node's CIDRs can never be corrected.
	Driver   driver.Driver
	Client   kubernetes.Interface
	Recorder record.EventRecorder
	// Families gives the number and order of a Node's CIDRs.
	Families []v1.IPFamily

	nodes corelisters.NodeLister
	queue workqueue.TypedRateLimitingInterface[string]
}

// Watch queues the Nodes that need work. Call it once, before Run.
func (a *Allocator) Watch(nodes coreinformers.NodeInformer) error {
	a.nodes = nodes.Lister()
	a.queue = workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](shortestRetry, longestRetry),
		workqueue.TypedRateLimitingQueueConfig[string]{Name: "pod-cidrs"})
	_, err := nodes.Informer().AddEventHandler(cache.FilteringResourceEventHandler{
		FilterFunc: func(obj any) bool {
			node, ok := obj.(*v1.Node)
			return ok && pending(node)
		},
		// A Node that starts to pass the filter counts as added. Later updates, such
		// as a kubelet's reports, would only undo the back-off.
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(obj any) { a.queue.Add(obj.(*v1.Node).Name) },
			UpdateFunc: func(before, after any) {
				if node := after.(*v1.Node); node.UID != before.(*v1.Node).UID {
					a.queue.Add(node.Name)
				}
			},
		},
	})
	return err
}

// Run works until ctx ends.
func (a *Allocator) Run(ctx context.Context) {
	context.AfterFunc(ctx, a.queue.ShutDown)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for a.next(ctx) {
				continue
			}
		})
	}
	running.Wait()
}

func (a *Allocator) next(ctx context.Context) bool {
	name, stopped := a.queue.Get()
	if stopped {
		return false
	}
	defer a.queue.Done(name)
	node, err := a.nodes.Get(name)
	if err == nil && pending(node) {
		err = a.Sync(ctx, node)
	}
	if err == nil || apierrors.IsNotFound(err) {
		a.queue.Forget(name)
		return true
	}
	klog.FromContext(ctx).Error(err, "Giving a Node its pod CIDRs failed", "node", name)
	a.queue.AddRateLimited(name)
	return true
}

// pending waits for the provider ID, since a name may fit the wrong instance.
func pending(node *v1.Node) bool {
	return node.Spec.ProviderID != "" && (len(node.Spec.PodCIDRs) == 0 || !networkAvailable(node))
}

func networkAvailable(node *v1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeNetworkUnavailable && c.Status == v1.ConditionFalse
	})
}

// Sync sets a Node's pod CIDRs, and then marks its network as available.
func (a *Allocator) Sync(ctx context.Context, node *v1.Node) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	cidrs, err := a.cidrsOf(ctx, node)
	if errors.Is(err, driver.ErrUnmanaged) {
		return nil
	}
	if err != nil {
		a.Recorder.Event(node, v1.EventTypeWarning, "CIDRNotAvailable", err.Error())
		return err
	}
	if err := a.assign(ctx, node, cidrs); err != nil {
		a.Recorder.Event(node, v1.EventTypeWarning, "CIDRAssignmentFailed", err.Error())
		return err
	}
	if networkAvailable(node) {
		return nil
	}
	now := metav1.Now()
	return a.patch(ctx, node, nodePatch{Status: statusPatch{Conditions: []v1.NodeCondition{{
		Type: v1.NodeNetworkUnavailable, Status: v1.ConditionFalse, LastHeartbeatTime: now, LastTransitionTime: now,
		Reason: "RouteCreated", Message: "NodeController create implicit route",
	}}}}, "status")
}

// cidrsOf returns one range of each family, or an error.
func (a *Allocator) cidrsOf(ctx context.Context, node *v1.Node) (cidrs []string, err error) {
	if _, err := a.Driver.ParseProviderID(node.Spec.ProviderID); err != nil {
		return nil, fmt.Errorf("provider ID %q: %w", node.Spec.ProviderID, err)
	}
	instance, err := a.Driver.Instance(ctx, inventory.RefOf(node))
	if err != nil {
		return nil, fmt.Errorf("looking up %s: %w", node.Spec.ProviderID, err)
	}
	for _, family := range a.Families {
		cidr, found := slicesx.First(instance.PodCIDRs, func(text string) bool {
			prefix, err := netip.ParsePrefix(text)
			return err == nil && FamilyOf(prefix) == family
		})
		if !found {
			return nil, fmt.Errorf("the cloud gives %s no %s range for pods", node.Spec.ProviderID, family)
		}
		cidrs = append(cidrs, cidr)
	}
	return cidrs, nil
}

// FamilyOf returns a range's family.
func FamilyOf(prefix netip.Prefix) v1.IPFamily {
	if prefix.Addr().Is4() {
		return v1.IPv4Protocol
	}
	return v1.IPv6Protocol
}

func (a *Allocator) assign(ctx context.Context, node *v1.Node, cidrs []string) error {
	switch have := node.Spec.PodCIDRs; {
	case len(have) == 0:
		return a.patch(ctx, node, nodePatch{Spec: specPatch{PodCIDR: cidrs[0], PodCIDRs: cidrs}})
	case len(slicesx.Without(have, cidrs)) > 0:
		return fmt.Errorf("the Node has the pod CIDRs %v, but the cloud sends it %v. They cannot be changed: "+
			"turn off any other allocator, such as kube-controller-manager's, and replace the Node", have, cidrs)
	}
	return nil
}

type nodePatch struct {
	Metadata struct {
		// UID makes the patch fail on a new Node of the same name.
		UID types.UID `json:"uid"`
	} `json:"metadata"`
	Spec   specPatch   `json:"spec,omitzero"`
	Status statusPatch `json:"status,omitzero"`
}

type specPatch struct {
	PodCIDR  string   `json:"podCIDR"`
	PodCIDRs []string `json:"podCIDRs"`
}

type statusPatch struct {
	Conditions []v1.NodeCondition `json:"conditions"`
}

func (a *Allocator) patch(ctx context.Context, node *v1.Node, patch nodePatch, subresource ...string) error {
	patch.Metadata.UID = node.UID
	body, err := json.Marshal(patch)
	if err == nil {
		_, err = a.Client.CoreV1().Nodes().Patch(ctx, node.Name, types.StrategicMergePatchType, body, metav1.PatchOptions{}, subresource...)
	}
	return err
}
