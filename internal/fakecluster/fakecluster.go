// Package fakecluster gives a provider an in-memory Kubernetes, for tests.
package fakecluster

import (
	"context"
	"fmt"
	"reflect"
	"runtime"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	cloudprovider "k8s.io/cloud-provider"
)

// patience bounds waits for goroutines, which normally take microseconds.
const patience = 30 * time.Second

// T is the part of testing.TB that this package needs.
type T interface {
	Helper()
	Context() context.Context
	Fatalf(format string, args ...any)
}

// Provider is a cloud provider that uses informers.
type Provider interface {
	Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{})
	cloudprovider.InformerUser
}

// Cluster is Nodes, Services and Events. Its methods return once the informers
// have seen their change.
type Cluster struct {
	Client    kubernetes.Interface
	t         T
	factory   informers.SharedInformerFactory
	nodePorts atomic.Int32
}

// New returns an empty cluster that lasts as long as the test.
func New(t T) *Cluster {
	client := fake.NewSimpleClientset()
	c := &Cluster{Client: client, t: t, factory: informers.NewSharedInformerFactory(client, 0)}
	nodes, services := c.nodes(), c.services()
	c.factory.Start(t.Context().Done())
	// A change made before the watches begin could be missed.
	Eventually(t, "the informers to start", func() bool {
		watches := 0
		for _, action := range client.Actions() {
			if action.GetVerb() == "watch" {
				watches++
			}
		}
		return watches >= 2 && nodes.HasSynced() && services.HasSynced()
	})
	return c
}

func (c *Cluster) nodes() cache.SharedIndexInformer { return c.factory.Core().V1().Nodes().Informer() }
func (c *Cluster) services() cache.SharedIndexInformer {
	return c.factory.Core().V1().Services().Informer()
}

// Attach does for a provider what the framework does on the leader.
func (c *Cluster) Attach(p Provider) {
	p.Initialize(builder{c.Client}, c.t.Context().Done())
	p.SetInformers(c.factory)
}

// Node returns an initialised, Ready Node that is an hour old.
func Node(name, providerID string) *v1.Node {
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID("uid-" + name), CreationTimestamp: metav1.NewTime(time.Now().Add(-time.Hour))},
		Spec:       v1.NodeSpec{ProviderID: providerID},
		Status:     v1.NodeStatus{Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}},
	}
}

// NotReady returns a copy of node whose kubelet has fallen silent.
func NotReady(node *v1.Node) *v1.Node {
	node = node.DeepCopy()
	node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionUnknown}}
	return node
}

// PutNode creates or replaces a Node, and returns it.
func (c *Cluster) PutNode(node *v1.Node) *v1.Node {
	c.t.Helper()
	return put(c, c.Client.CoreV1().Nodes(), c.nodes(), node)
}

// PutService creates or replaces a Service, and returns it. Like an API
// server, it fills in the UID and the node ports.
func (c *Cluster) PutService(service *v1.Service) *v1.Service {
	c.t.Helper()
	service = service.DeepCopy()
	if service.UID == "" {
		service.UID = uuid.NewUUID()
	}
	allocate := func(port *int32) {
		if *port == 0 {
			*port = 30000 + c.nodePorts.Add(1)
		}
	}
	for i := range service.Spec.Ports {
		allocate(&service.Spec.Ports[i].NodePort)
	}
	if service.Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal {
		allocate(&service.Spec.HealthCheckNodePort)
	} else {
		service.Spec.HealthCheckNodePort = 0
	}
	return put(c, c.Client.CoreV1().Services(service.Namespace), c.services(), service)
}

// Service returns the Service as it is now, with what a driver has written.
func (c *Cluster) Service(service *v1.Service) *v1.Service {
	c.t.Helper()
	current, err := c.Client.CoreV1().Services(service.Namespace).Get(c.t.Context(), service.Name, metav1.GetOptions{})
	if err != nil {
		c.t.Fatalf("reading Service %s: %v", service.Name, err)
	}
	return current
}

// DeleteNode removes a Node.
func (c *Cluster) DeleteNode(node *v1.Node) {
	c.t.Helper()
	if err := c.Client.CoreV1().Nodes().Delete(c.t.Context(), node.Name, metav1.DeleteOptions{}); err != nil {
		c.t.Fatalf("deleting Node %s: %v", node.Name, err)
	}
	Eventually(c.t, "the informer to drop "+node.Name, func() bool {
		_, cached, _ := c.nodes().GetStore().Get(node)
		return !cached
	})
}

// DeleteService removes a Service, whatever its finalizers.
func (c *Cluster) DeleteService(service *v1.Service) {
	c.t.Helper()
	if err := c.Client.CoreV1().Services(service.Namespace).Delete(c.t.Context(), service.Name, metav1.DeleteOptions{}); err != nil {
		c.t.Fatalf("deleting Service %s: %v", service.Name, err)
	}
	Eventually(c.t, "the informer to drop "+service.Name, func() bool {
		_, cached, _ := c.services().GetStore().Get(service)
		return !cached
	})
}

// AwaitEvent returns the message of the first Event with the given reason.
func (c *Cluster) AwaitEvent(reason string) (message string) {
	c.t.Helper()
	Eventually(c.t, "an Event "+reason, func() bool {
		events, err := c.Client.CoreV1().Events("").List(c.t.Context(), metav1.ListOptions{})
		if err != nil {
			c.t.Fatalf("listing Events: %v", err)
		}
		for _, event := range events.Items {
			if event.Reason == reason {
				message += event.Message + "\n"
			}
		}
		return message != ""
	})
	return message
}

// Eventually waits for another goroutine to bring something about.
func Eventually(t T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); runtime.Gosched() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

type writer[O any] interface {
	Create(context.Context, O, metav1.CreateOptions) (O, error)
	Update(context.Context, O, metav1.UpdateOptions) (O, error)
}

func put[O metav1.Object](c *Cluster, client writer[O], informer cache.SharedIndexInformer, obj O) O {
	c.t.Helper()
	stored, err := client.Create(c.t.Context(), obj, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		stored, err = client.Update(c.t.Context(), obj, metav1.UpdateOptions{})
	}
	if err != nil {
		c.t.Fatalf("storing %s: %v", obj.GetName(), err)
	}
	Eventually(c.t, "the informer to see "+obj.GetName(), func() bool {
		cached, _, _ := informer.GetStore().Get(stored)
		return reflect.DeepEqual(cached, any(stored))
	})
	return stored
}

// builder hands out the one client under every name.
type builder struct{ client kubernetes.Interface }

func (b builder) Client(string) (kubernetes.Interface, error) { return b.client, nil }
func (b builder) ClientOrDie(string) kubernetes.Interface     { return b.client }
func (b builder) ConfigOrDie(name string) *rest.Config        { panic("no REST config for " + name) }
func (b builder) Config(name string) (*rest.Config, error) {
	return nil, fmt.Errorf("no REST config for %s", name)
}
