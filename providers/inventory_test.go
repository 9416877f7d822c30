package providers_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/memory"
)

func uninitialized(node *v1.Node) *v1.Node {
	node = node.DeepCopy()
	node.Spec = v1.NodeSpec{Taints: []v1.Taint{{Key: cloudproviderapi.TaintExternalCloudProvider}}}
	return node
}

func TestAFewNodesNeverCauseAListing(t *testing.T) {
	w := newWorld(t).attach()
	w.launch("stranger-", 5000)
	nodes := w.join("node-", 5)
	for range 20 {
		w.metadata(nodes...)
		w.clock.Step(time.Minute)
	}
	w.spent(100, 0)
}

func TestMissesThatPileUpShareOneListing(t *testing.T) {
	w := newWorld(t)
	var group errgroup.Group
	group.SetLimit(16)
	for _, node := range w.launch("node-", 5000) {
		group.Go(func() error {
			_, err := w.v2().InstanceMetadata(t.Context(), uninitialized(node))
			return err
		})
	}
	w.must(group.Wait())
	w.spent(9, 1)
}

func TestAPassOverManyNodesListsAtOnce(t *testing.T) {
	w := newWorld(t).attach()
	nodes := w.join("node-", 30)
	for range 3 {
		w.metadata(nodes...)
		w.spent(0, 1)
		w.clock.Step(5 * time.Minute)
	}
}

func TestNewNodesGetTheirNextListingBeforeTheLastExpires(t *testing.T) {
	w := newWorld(t).attach()
	nodes := w.launch("new-", 30)
	for i, node := range nodes {
		nodes[i] = w.cluster.PutNode(uninitialized(node))
	}
	w.spy.onList = func(*[]driver.Instance) error {
		w.clock.Step(2 * time.Second)
		return nil
	}
	w.metadata(nodes[0])
	w.clock.Step(25 * time.Second)
	w.metadata(nodes[1])
	w.spent(0, 1)

	began, finish := make(chan struct{}), make(chan struct{})
	defer close(finish)
	w.spy.onList = func(*[]driver.Instance) error {
		close(began)
		<-finish
		return nil
	}
	w.clock.Step(time.Second)
	w.metadata(nodes...) // none waits for the listing
	<-began
	w.spent(0, 1)
}

func TestANodeThatJoinsAloneCostsOneRead(t *testing.T) {
	w := newWorld(t).attach()
	w.join("node-", 30)
	node := w.cluster.PutNode(uninitialized(w.launch("new-", 1)[0]))
	w.equal("provider ID", w.metadata(node).ProviderID, "memory://new-0")
	w.spent(1, 0)
}

func TestNodesThatJoinOneAtATimeNeverCauseAListing(t *testing.T) {
	w := newWorld(t).attach()
	w.metadata(w.join("node-", 30)...)
	w.spent(0, 1)
	for i := range 50 {
		node := w.launch(fmt.Sprint("new-", i, "-"), 1)[0]
		w.metadata(w.cluster.PutNode(uninitialized(node)))
		w.cluster.PutNode(node)
	}
	w.spent(50, 0)
}

func TestAnInstanceNewerThanTheListingIsFound(t *testing.T) {
	w := newWorld(t).attach()
	w.metadata(w.join("node-", 30)...)
	node := uninitialized(fakecluster.Node("new-0", ""))
	if _, err := w.v2().InstanceMetadata(t.Context(), node); !errors.Is(err, driver.ErrNotFound) {
		t.Fatalf("before its launch: %v", err)
	}
	w.launch("new-", 1)
	w.metadata(node)
	w.spent(2, 1)
}

func TestSingleReadsGoOnWhenListingFails(t *testing.T) {
	for cause, rest := range map[error]time.Duration{driver.ErrForbidden: 10 * time.Minute, errors.New("cut off"): time.Minute} {
		w := newWorld(t).attach()
		w.spy.onList = func(*[]driver.Instance) error { return cause }
		nodes := w.join("node-", 30)
		w.metadata(nodes...)
		w.clock.Step(rest - time.Second)
		w.metadata(nodes...)
		w.spent(60, 1)

		w.spy.onList = nil
		w.clock.Step(time.Minute)
		w.metadata(nodes...)
		w.spent(0, 1)
	}
}

func TestListingsThatAnswerNothingGrowRare(t *testing.T) {
	w := newWorld(t)
	w.spy.onList = func(listed *[]driver.Instance) error {
		*listed = nil
		return nil
	}
	w.metadata(w.launch("unlisted-", 1000)...)
	w.spent(1000, 6)
}

func TestANameThatTwoInstancesShareIsLeftToTheDriver(t *testing.T) {
	w := newWorld(t)
	w.spy.onList = func(listed *[]driver.Instance) error {
		*listed = append(*listed, driver.Instance{ProviderID: memory.ProviderID("impostor"), Aliases: []string{"twin-0"}})
		return nil
	}
	twin := w.launch("twin-", 1)[0]
	w.metadata(w.launch("node-", 10)...)
	w.spent(9, 1)
	w.equal("provider ID", w.metadata(uninitialized(twin)).ProviderID, twin.Spec.ProviderID)
	w.spent(1, 0)
}

func TestANewNodeDoesNotInheritTheInstanceOfADeletedNamesake(t *testing.T) {
	w := newWorld(t).attach()
	node := w.cluster.PutNode(uninitialized(w.launch("node-", 1)[0]))
	w.metadata(node)
	w.spy.onRead = func(_ driver.Ref, instance *driver.Instance) error {
		instance.ProviderID = memory.ProviderID("successor")
		return nil
	}
	w.cluster.DeleteNode(node)
	fakecluster.Eventually(t, "the name to be forgotten", func() bool { return w.metadata(node).ProviderID == "memory://successor" })
}

func TestCallersGetCopies(t *testing.T) {
	w := newWorld(t)
	node := w.launch("node-", 1)[0]
	for range 3 {
		metadata := w.metadata(node)
		w.equal("address", metadata.NodeAddresses[0].Address, "10.0.0.0")
		metadata.NodeAddresses[0].Address = "overwritten"
	}
	w.spent(1, 0)
}

func TestTheCacheCanBeTurnedOff(t *testing.T) {
	w := newWorld(t, func(s *providers.Settings) { s.InstanceCacheAge = 0 }).attach()
	nodes := w.join("node-", 20)
	w.metadata(append(nodes, nodes...)...)
	w.spent(40, 0)
}

func TestACancelledCallerDoesNotCancelTheSharedListing(t *testing.T) {
	w := newWorld(t).attach()
	nodes := w.join("node-", 20)
	ctx, cancel := context.WithCancel(t.Context())
	finish := make(chan struct{})
	w.spy.onList = func(*[]driver.Instance) error {
		cancel()
		<-finish
		return nil
	}
	if _, err := w.v2().InstanceMetadata(ctx, nodes[0]); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	close(finish)
	w.metadata(nodes...)
	w.spent(0, 1)
}
