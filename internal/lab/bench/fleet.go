package bench

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/cloudkeel/cloudkeel/internal/cluster"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

const (
	// mostNodes keeps the floor's config file under its limit.
	mostNodes     = 10000
	imagesPerNode = 50
	writers       = 16
)

// newNode returns the Node that a machine's kubelet would register.
func newNode(m drivertest.Machine) *v1.Node {
	size := v1.ResourceList{v1.ResourceCPU: resource.MustParse("4"), v1.ResourceMemory: resource.MustParse("16Gi"), v1.ResourcePods: resource.MustParse("110")}
	node := &v1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:   m.NodeName,
			Labels: map[string]string{v1.LabelHostname: m.NodeName, v1.LabelOSStable: "linux", v1.LabelArchStable: "amd64"},
		},
		Spec: v1.NodeSpec{
			ProviderID: m.ProviderID,
			Taints:     []v1.Taint{{Key: cloudproviderapi.TaintExternalCloudProvider, Value: "true", Effect: v1.TaintEffectNoSchedule}},
		},
		Status: v1.NodeStatus{
			Capacity: size, Allocatable: size,
			Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
			NodeInfo:   v1.NodeSystemInfo{SystemUUID: m.SystemUUID},
		},
	}
	for i := range imagesPerNode {
		name := fmt.Sprint("registry.example.com/team/application-", i)
		node.Status.Images = append(node.Status.Images, v1.ContainerImage{
			Names: []string{fmt.Sprintf("%s@sha256:%x", name, sha256.Sum256([]byte(name))), name + ":v1.2.3"}, SizeBytes: 100 << 20,
		})
	}
	return node
}

func (s *stage) launch(count int) []drivertest.Machine {
	machines := make([]drivertest.Machine, count)
	for i := range machines {
		machines[i] = s.Cloud.Launch()
	}
	return machines
}

func inParallel[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(writers)
	for _, item := range items {
		group.Go(func() error { return do(ctx, item) })
	}
	return group.Wait()
}

func (s *stage) register(ctx context.Context, machines ...drivertest.Machine) error {
	return inParallel(ctx, machines, func(ctx context.Context, m drivertest.Machine) error {
		_, err := s.Client.CoreV1().Nodes().Create(ctx, newNode(m), metav1.CreateOptions{})
		return err
	})
}

// populate registers the machines and starts watching their Nodes.
func (s *stage) populate(ctx context.Context, machines []drivertest.Machine) error {
	if err := s.register(ctx, machines...); err != nil {
		return err
	}
	s.informers.Core().V1().Nodes().Informer()
	s.watch(ctx)
	return nil
}

func initialised(node *v1.Node) bool {
	return !cluster.Uninitialized(node) && slices.ContainsFunc(node.Status.Addresses, func(a v1.NodeAddress) bool { return a.Type != v1.NodeHostName })
}

func (s *stage) awaitInitialised(ctx context.Context, want int) error {
	return s.await(ctx, "Nodes initialised", want, func() int {
		nodes, _ := s.informers.Core().V1().Nodes().Lister().List(labels.Everything()) // a cache does not fail
		return len(slicesx.Where(nodes, initialised))
	})
}

// prepare makes a cluster of Nodes that ccm has initialised.
func (s *stage) prepare(ctx context.Context, count int) ([]drivertest.Machine, error) {
	fmt.Fprintf(s.bench.Progress, "   preparing %d Nodes\n", count)
	machines := s.launch(count)
	if err := s.populate(ctx, machines); err != nil {
		return nil, err
	}
	manager, err := s.start(Ours, Tuned)
	if err != nil {
		return nil, err
	}
	defer manager.Kill()
	return machines, s.awaitInitialised(ctx, count)
}
