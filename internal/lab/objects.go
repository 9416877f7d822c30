package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/cloudkeel/cloudkeel/internal/cluster"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// Join launches instances and registers their Nodes as kubelets would: Ready,
// tainted, and with no provider ID.
func (l *Lab) Join(ctx context.Context, count int) ([]drivertest.Machine, error) {
	machines := make([]drivertest.Machine, count)
	for i := range machines {
		machines[i] = l.Cloud.Launch()
	}
	for _, m := range machines {
		if err := l.Register(ctx, m); err != nil {
			return nil, err
		}
	}
	return machines, nil
}

// Register creates a machine's Node, after any edits.
func (l *Lab) Register(ctx context.Context, m drivertest.Machine, edits ...func(*v1.Node)) error {
	podCIDR := fmt.Sprintf("100.%d.%d.0/24", 64+l.joined/256, l.joined%256)
	l.joined++
	node := &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: m.NodeName},
		Spec: v1.NodeSpec{
			PodCIDR: podCIDR,
			Taints:  []v1.Taint{{Key: cloudproviderapi.TaintExternalCloudProvider, Value: "true", Effect: v1.TaintEffectNoSchedule}},
		},
		Status: v1.NodeStatus{
			Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
			NodeInfo:   v1.NodeSystemInfo{SystemUUID: m.SystemUUID},
			Images:     []v1.ContainerImage{{Names: []string{"example.com/pause:1"}}},
		},
	}
	for _, edit := range edits {
		edit(node)
	}
	_, err := l.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	return err
}

// Silence marks a Node as its kubelet's silence would.
func (l *Lab) Silence(ctx context.Context, name string) error {
	patch := []byte(`{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`)
	_, err := l.Client.CoreV1().Nodes().Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

// Nodes returns all Nodes, by name.
func (l *Lab) Nodes(ctx context.Context) ([]v1.Node, error) {
	list, err := l.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Services returns the LoadBalancer Services, by name.
func (l *Lab) Services(ctx context.Context) ([]v1.Service, error) {
	list, err := l.Client.CoreV1().Services("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(s v1.Service) bool { return s.Spec.Type != v1.ServiceTypeLoadBalancer }), nil
}

// CreateServices creates Services.
func (l *Lab) CreateServices(ctx context.Context, services ...*v1.Service) error {
	for _, service := range services {
		if _, err := l.Client.CoreV1().Services(service.Namespace).Create(ctx, service, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// awaitAll waits until every object is done, and returns them.
func awaitAll[T any](ctx context.Context, l *Lab, list func(context.Context) ([]T, error), pending func(*T) string) (items []T, err error) {
	err = l.Await(ctx, func() error {
		if items, err = list(ctx); err != nil {
			return err
		}
		for i := range items {
			if problem := pending(&items[i]); problem != "" {
				return errors.New(problem)
			}
		}
		return nil
	})
	return items, err
}

func unless(ok bool, problem string) string {
	if ok {
		return ""
	}
	return problem
}

// AwaitInitialized waits until every Node has its metadata and addresses.
func (l *Lab) AwaitInitialized(ctx context.Context) ([]v1.Node, error) {
	return awaitAll(ctx, l, l.Nodes, func(node *v1.Node) string {
		return unless(!cluster.Uninitialized(node) && len(node.Status.Addresses) > 0, "Node "+node.Name+" is not initialised")
	})
}

// AwaitRoutes waits until every Node's route is reported as made.
func (l *Lab) AwaitRoutes(ctx context.Context) ([]v1.Node, error) {
	return awaitAll(ctx, l, l.Nodes, func(node *v1.Node) string {
		return unless(slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
			return c.Type == v1.NodeNetworkUnavailable && c.Status == v1.ConditionFalse
		}), "Node "+node.Name+" has no route")
	})
}

// AwaitNodeGone waits until the named Node has been deleted.
func (l *Lab) AwaitNodeGone(ctx context.Context, name string) error {
	_, err := awaitAll(ctx, l, l.Nodes, func(node *v1.Node) string { return unless(node.Name != name, "Node "+name+" is still there") })
	return err
}

// AwaitAddresses waits until every Service has a load balancer.
func (l *Lab) AwaitAddresses(ctx context.Context) ([]v1.Service, error) {
	return awaitAll(ctx, l, l.Services, func(s *v1.Service) string {
		return unless(len(s.Status.LoadBalancer.Ingress) > 0, "Service "+s.Name+" has no address")
	})
}

// DeleteServices deletes the Services, and waits until their finalizers are gone.
func (l *Lab) DeleteServices(ctx context.Context) error {
	services, err := l.Services(ctx)
	if err != nil {
		return err
	}
	for _, s := range services {
		if err := l.Client.CoreV1().Services(s.Namespace).Delete(ctx, s.Name, metav1.DeleteOptions{}); err != nil {
			return err
		}
	}
	_, err = awaitAll(ctx, l, l.Services, func(s *v1.Service) string { return "Service " + s.Name + " is still there" })
	return err
}

// DeleteNodes deletes every Node.
func (l *Lab) DeleteNodes(ctx context.Context) error {
	return l.Client.CoreV1().Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
}

// AwaitResources waits until the cloud holds exactly the given resources.
func (l *Lab) AwaitResources(ctx context.Context, want []string) error {
	return l.Await(ctx, func() error { return SameResources(l.Cloud.Resources(), want) })
}

// SameResources names what have holds beyond want, and what it lacks.
func SameResources(have, want []string) error {
	if extra, missing := Beyond(have, want), Beyond(want, have); len(extra)+len(missing) > 0 {
		return fmt.Errorf("the cloud has %q too, and lacks %q", extra, missing)
	}
	return nil
}

// Beyond returns the resources that are left when each of others takes one.
func Beyond(resources, others []string) []string {
	left := slices.Clone(resources)
	for _, other := range others {
		if i := slices.Index(left, other); i >= 0 {
			left = slices.Delete(left, i, i+1)
		}
	}
	return left
}
