// Package takeover checks that a cluster can move from a cloud's upstream
// manager to ours, and back.
package takeover

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/internal/wait"
)

const (
	nodeCount = 3
	// settleTime lets the route and status loops make a few passes.
	settleTime = 5 * time.Second
)

// Check runs one scenario in both directions.
type Check struct {
	Lab        *lab.Lab
	Definition sim.Definition
	Scenario   sim.Scenario
	// Ours and Peer are the two binaries.
	Ours, Peer string
	Out        io.Writer
}

// Run returns what the peer built, for replay without it.
func (c *Check) Run(ctx context.Context) (*sim.Recording, error) {
	recording, err := c.handOver(ctx, c.Peer, c.Ours)
	if err != nil {
		return nil, fmt.Errorf("from upstream to ccm: %w", err)
	}
	if _, err := c.handOver(ctx, c.Ours, c.Peer); err != nil {
		return nil, fmt.Errorf("from ccm to upstream: %w", err)
	}
	return recording, nil
}

func (c *Check) who(binary string) string {
	if binary == c.Ours {
		return "ccm"
	}
	return "upstream"
}

// handOver has one manager build the scenario, and the other adopt and delete it.
func (c *Check) handOver(ctx context.Context, builder, heir string) (*sim.Recording, error) {
	machines, err := c.Lab.Join(ctx, nodeCount)
	if err != nil {
		return nil, err
	}
	empty := c.Lab.Cloud.Resources()
	recording, err := c.build(ctx, builder)
	if err != nil {
		return nil, err
	}
	recording.Empty = empty
	built := c.Lab.Cloud.Resources()
	fmt.Fprintf(c.Out, "   %s built %d Services and %d Nodes: %d cloud resources\n",
		c.who(builder), len(recording.Services), len(recording.Nodes), len(lab.Beyond(built, empty)))

	c.Lab.Cloud.Kit().Reset()
	manager, err := c.start(ctx, heir)
	if err != nil {
		return nil, err
	}
	defer manager.Kill()
	if err := c.awaitSynced(ctx, manager); err != nil {
		return nil, err
	}
	calls := c.Lab.Cloud.Kit().Calls()
	fmt.Fprintf(c.Out, "   %s took over with %d calls, %d of them writes\n", c.who(heir), len(calls), len(calls.Writes()))
	if writes := calls.Writes(); heir == c.Ours && len(writes) > 0 {
		return nil, fmt.Errorf("ccm wrote to the cloud: %q", writes.Operations())
	}
	if err := errors.Join(lab.SameResources(c.Lab.Cloud.Resources(), built), c.expectUnchanged(ctx, recording)); err != nil {
		return nil, err
	}
	fmt.Fprintln(c.Out, "   no cloud resource came or went, and no Node or Service changed")

	if err := c.Lab.DeleteServices(ctx); err != nil {
		return nil, err
	}
	for _, m := range machines {
		c.Lab.Cloud.Terminate(m)
	}
	if err := c.Lab.DeleteNodes(ctx); err != nil {
		return nil, err
	}
	return recording, c.awaitEmpty(ctx, heir, empty)
}

func (c *Check) awaitEmpty(ctx context.Context, heir string, empty []string) error {
	var excused []string
	err := c.Lab.Await(ctx, func() error {
		excused = nil
		have := slices.DeleteFunc(c.Lab.Cloud.Resources(), func(resource string) bool {
			leaked := heir == c.Peer && c.Definition.PeerLeaks != nil && c.Definition.PeerLeaks(resource) && !slices.Contains(empty, resource)
			if leaked {
				excused = append(excused, resource)
			}
			return leaked
		})
		return lab.SameResources(have, empty)
	})
	switch {
	case err != nil:
		return err
	case len(excused) > 0:
		fmt.Fprintf(c.Out, "   %s deleted it all, but for what it leaks of its own work too: %q\n", c.who(heir), excused)
	default:
		fmt.Fprintf(c.Out, "   %s deleted it all and left nothing\n", c.who(heir))
	}
	return nil
}

func (c *Check) build(ctx context.Context, binary string) (*sim.Recording, error) {
	manager, err := c.start(ctx, binary)
	if err != nil {
		return nil, err
	}
	defer manager.Kill()
	if _, err := c.Lab.AwaitInitialized(ctx); err != nil {
		return nil, err
	}
	if c.Definition.Routes {
		if _, err := c.Lab.AwaitRoutes(ctx); err != nil {
			return nil, err
		}
	}
	if err := c.Lab.CreateServices(ctx, c.Scenario.Services...); err != nil {
		return nil, err
	}
	if _, err := c.Lab.AwaitAddresses(ctx); err != nil {
		return nil, err
	}
	if err := c.awaitSynced(ctx, manager); err != nil {
		return nil, err
	}
	manager.Kill()
	return record(ctx, c.Lab)
}

// start gives both managers the same flags, with quick loops so that several
// passes fit in a short wait.
func (c *Check) start(ctx context.Context, binary string) (*lab.Manager, error) {
	// Events are how the check knows which Services a manager has synced.
	err := c.Lab.Client.CoreV1().Events(metav1.NamespaceDefault).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	flags := []string{
		"--leader-elect=false", "--cluster-cidr=" + lab.PodRange, fmt.Sprint("--configure-cloud-routes=", c.Definition.Routes),
		"--route-reconciliation-period=1s", "--node-status-update-frequency=1s", "--concurrent-service-syncs=1",
	}
	if binary == c.Peer {
		flags = append(flags, c.Definition.PeerFlags...)
	}
	return c.Lab.StartManager(lab.Launch{Binary: binary, Flags: flags})
}

// awaitSynced waits until the manager has ensured every Service, and then
// until its other loops have had time for a few passes.
func (c *Check) awaitSynced(ctx context.Context, manager *lab.Manager) error {
	err := c.Lab.Await(ctx, func() error {
		if _, err := manager.Get(ctx, "/healthz"); err != nil {
			return err
		}
		events, err := c.Lab.Client.CoreV1().Events(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{FieldSelector: "reason=EnsuredLoadBalancer"})
		if err != nil {
			return err
		}
		for _, service := range c.Scenario.Services {
			if !slices.ContainsFunc(events.Items, func(e v1.Event) bool { return e.InvolvedObject.Name == service.Name }) {
				return fmt.Errorf("the Service %s is not ensured; see %s", service.Name, manager.LogPath)
			}
		}
		if len(c.Lab.Cloud.Kit().Calls()) == 0 {
			return errors.New("the manager has not called the cloud")
		}
		return nil
	})
	if err != nil {
		return err
	}
	return wait.For(ctx, clock.RealClock{}, settleTime)
}

// expectUnchanged ignores writes that change nothing, which the framework makes
// for a Node with two addresses of a type.
func (c *Check) expectUnchanged(ctx context.Context, before *sim.Recording) error {
	after, err := record(ctx, c.Lab)
	if err != nil {
		return err
	}
	if diff := cmp.Diff(before.Nodes, after.Nodes) + cmp.Diff(before.Services, after.Services) + cmp.Diff(before.ConfigMaps, after.ConfigMaps); diff != "" {
		return fmt.Errorf("objects changed (-before +after):\n%s", diff)
	}
	return nil
}

// record reads the cluster and the cloud as they are now.
func record(ctx context.Context, l *lab.Lab) (*sim.Recording, error) {
	var r sim.Recording
	var err error
	if r.Nodes, err = l.Nodes(ctx); err != nil {
		return nil, err
	}
	if r.Services, err = l.Services(ctx); err != nil {
		return nil, err
	}
	for i := range r.Nodes {
		r.Nodes[i].ManagedFields, r.Nodes[i].ResourceVersion = nil, ""
	}
	for i := range r.Services {
		r.Services[i].ManagedFields, r.Services[i].ResourceVersion = nil, ""
	}
	if r.ConfigMaps, err = managerState(ctx, l); err != nil {
		return nil, err
	}
	r.Cloud, err = l.Cloud.Dump()
	return &r, err
}

// managerState returns kube-system's ConfigMaps, but for the API server's own.
func managerState(ctx context.Context, l *lab.Lab) (state []v1.ConfigMap, err error) {
	list, err := l.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, found := range list.Items {
		if !strings.Contains(found.Name, "apiserver") {
			state = append(state, v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: found.Namespace, Name: found.Name}, Data: found.Data})
		}
	}
	return state, nil
}
