// Package operator is the work behind ccm doctor, ccm plan and ccm orphans.
//
// Nothing here writes to Kubernetes, and only DeleteOrphans to the cloud. That
// does not rest on the drivers: callers open the provider with
// Settings.ReadOnly, and make the client from a config passed through ReadOnly.
package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/cloudkeel/cloudkeel/internal/balancer"
	"github.com/cloudkeel/cloudkeel/internal/inventory"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const connectTimeout = 30 * time.Second

// Controllers says which of the manager's controllers its flags leave on.
type Controllers struct {
	Nodes, Lifecycle, Services, Routes, PodCIDRs bool
}

// Session is one run of a command.
type Session struct {
	Cloud       *providers.Cloud
	ClusterName string
	Controllers Controllers
	// Warnings are what the provider had to say about its config.
	Warnings []string
	// Progress may be nil.
	Progress *Progress

	client   kubernetes.Interface // nil until Connect has worked
	nodes    []*v1.Node
	services []*v1.Service
}

// Connect reads the Nodes and Services, and gives the provider its cluster as
// the manager would. What it starts ends with ctx.
func (s *Session) Connect(ctx context.Context, client kubernetes.Interface) error {
	s.Progress.Begin("Reading the cluster", 0)
	// An informer that may not list would wait for ever, and say nothing.
	probing, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if _, err := client.CoreV1().Nodes().List(probing, metav1.ListOptions{Limit: 1}); err != nil {
		return fmt.Errorf("listing Nodes: %w", err)
	}
	if _, err := client.CoreV1().Services("").List(probing, metav1.ListOptions{Limit: 1}); err != nil {
		return fmt.Errorf("listing Services: %w", err)
	}
	factory := informers.NewSharedInformerFactory(client, 0)
	nodes, services := factory.Core().V1().Nodes().Lister(), factory.Core().V1().Services().Lister()
	s.Cloud.Initialize(oneClient{client}, ctx.Done())
	s.Cloud.SetInformers(factory)
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())

	var nodesErr, servicesErr error
	s.nodes, nodesErr = nodes.List(labels.Everything())
	s.services, servicesErr = services.List(labels.Everything())
	if err := errors.Join(ctx.Err(), nodesErr, servicesErr); err != nil {
		return err
	}
	slices.SortFunc(s.nodes, func(a, b *v1.Node) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(s.services, func(a, b *v1.Service) int { return cmp.Compare(nameOf(a), nameOf(b)) })
	s.client = client
	return nil
}

func nameOf(service *v1.Service) string { return service.Namespace + "/" + service.Name }

// uses reports whether the manager would use a capability.
func (s *Session) uses(capability driver.Capability) bool {
	switch {
	case capability == "":
		return true
	case capability == driver.LoadBalancers && !s.Controllers.Services, capability == driver.Routes && !s.Controllers.Routes:
		return false
	}
	return s.Cloud.Supports(capability)
}

// balancer needs a provider with load balancers.
func (s *Session) balancer() *balancer.Balancer {
	loadBalancer, _ := s.Cloud.LoadBalancer()
	return loadBalancer.(*balancer.Balancer)
}

// newInventory returns one that outlasts no command.
func (s *Session) newInventory() *inventory.Inventory {
	var lister driver.Lister
	if s.Cloud.Supports(driver.Listing) {
		lister = s.Cloud.Driver().(driver.Lister)
	}
	return inventory.New(s.Cloud.ProviderName(), s.Cloud.Driver(), lister, clock.RealClock{}, providers.DefaultSettings().InstanceCacheAge)
}

// oneClient stands for every service account: a token for one would be a write.
type oneClient struct{ client kubernetes.Interface }

func (c oneClient) Client(string) (kubernetes.Interface, error) { return c.client, nil }
func (c oneClient) ClientOrDie(string) kubernetes.Interface     { return c.client }
func (oneClient) ConfigOrDie(string) *rest.Config               { return nil }
func (oneClient) Config(string) (*rest.Config, error) {
	return nil, errors.New("a read-only run hands out no client config")
}
