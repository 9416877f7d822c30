package providers_test

import (
	"errors"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/memory"
)

// lost puts a silent Node in the cluster whose instance the cloud does not have.
func (w *world) lost(name string, edits ...func(*v1.Node)) *v1.Node {
	node := fakecluster.NotReady(fakecluster.Node(name, memory.ProviderID(name)))
	for _, edit := range edits {
		edit(node)
	}
	return w.cluster.PutNode(node)
}

// gone asks by every path that can get a Node deleted, and checks that they agree.
func (w *world) gone(node *v1.Node) bool {
	w.Helper()
	exists, err := w.v2().InstanceExists(w.Context(), node)
	gone := err == nil && !exists
	if node.Spec.ProviderID != "" {
		exists, err = w.v1().InstanceExistsByProviderID(w.Context(), node.Spec.ProviderID)
		if _, parseErr := w.spy.ParseProviderID(node.Spec.ProviderID); parseErr == nil {
			w.equal("gone by provider ID", err == nil && !exists, gone)
		}
	}
	_, err = w.v1().InstanceID(w.Context(), types.NodeName(node.Name))
	w.equal("gone by name", errors.Is(err, cloudprovider.InstanceNotFound), gone)
	return gone
}

func TestAMissingInstanceIsGoneWhenANeighbourIsVisible(t *testing.T) {
	w := newWorld(t).attach()
	w.join("witness-", 1)
	w.equal("gone", w.gone(w.lost("lost")), true)
}

func TestAYoungNodeIsKeptUntilItsGraceEnds(t *testing.T) {
	w := newWorld(t).attach()
	w.join("witness-", 1)
	node := w.lost("young", func(n *v1.Node) { n.CreationTimestamp = metav1.NewTime(w.clock.Now()) })
	w.clock.Step(3*time.Minute - time.Second)
	w.equal("gone within the grace", w.gone(node), false)
	w.clock.Step(time.Second)
	w.equal("gone after it", w.gone(node), true)
}

func TestATerminatedInstanceNeedsNoProofAndIsNoticedWithinTheCacheAge(t *testing.T) {
	w := newWorld(t).attach()
	w.launch("node-", 1)
	node := w.lost("node-0", func(n *v1.Node) { n.CreationTimestamp = metav1.NewTime(w.clock.Now()) })
	w.equal("gone while running", w.gone(node), false)
	w.spy.onRead = func(_ driver.Ref, instance *driver.Instance) error {
		instance.State = driver.Terminated
		return nil
	}
	w.clock.Step(30 * time.Second)
	w.equal("gone", w.gone(node), true)
}

func TestInTheWrongAccountNoNodeIsGone(t *testing.T) {
	w := newWorld(t, func(s *providers.Settings) { s.NodeDeletionGrace = 0 }).attach()
	nodes := []*v1.Node{w.lost("a"), w.lost("b"), w.lost("c"), w.lost("d"), w.lost("e")}
	for range 6 {
		for _, node := range nodes {
			if exists, err := w.v2().InstanceExists(t.Context(), node); err == nil {
				t.Fatalf("%s: exists = %t, want an error", node.Name, exists)
			}
		}
		w.clock.Step(5 * time.Second)
	}
	if reads := w.spy.reads.Load(); reads > 8 {
		t.Errorf("six passes over five held Nodes took %d reads", reads)
	}
	w.equal("gone", w.gone(nodes[0]), false)
	simtest.Mentions(t, w.cluster.AwaitEvent("NodeDeletionHeld"), "credentials and region", "--node-deletion-proof=false")
}

func TestTheProofCanBeTurnedOff(t *testing.T) {
	w := newWorld(t, func(s *providers.Settings) { s.NodeDeletionProof = false }).attach()
	w.equal("gone", w.gone(w.lost("lost")), true)
}

func TestTheLastNodeGoesIfThisProcessSawItsInstance(t *testing.T) {
	w := newWorld(t).attach()
	w.metadata(w.join("node-", 1)...)
	w.spy.DeleteMachine("node-0")
	w.clock.Step(time.Hour)
	w.equal("gone", w.gone(w.lost("node-0")), true)
}

func TestHavingSeenAnInstanceIsNoProofWhileAReadyNodeIsInvisibleToo(t *testing.T) {
	w := newWorld(t).attach()
	w.metadata(w.join("node-", 2)...)
	// As when the credentials change under a running process.
	w.spy.DeleteMachine("node-0")
	w.spy.DeleteMachine("node-1")
	w.clock.Step(time.Minute)
	w.equal("gone", w.gone(w.lost("node-0")), false)
}

func TestAWitnessCountsOnlyInItsOwnScope(t *testing.T) {
	w := newWorld(t).attach()
	w.join("witness-", 1)
	w.spy.scopes.Store("lost", "another vCenter")
	w.equal("gone", w.gone(w.lost("lost")), false)
}

func TestAWitnessThatCannotBeReadIsNoProof(t *testing.T) {
	w := newWorld(t).attach()
	w.metadata(w.join("witness-", 1)...)
	w.spy.onRead = func(driver.Ref, *driver.Instance) error { return errors.New("timeout") }
	w.equal("gone", w.gone(w.lost("lost")), false)
}

func TestALivingWitnessIsFoundAmongManyDeadNodes(t *testing.T) {
	w := newWorld(t).attach()
	w.join("witness-", 1)
	var last *v1.Node
	for _, name := range []string{"a", "b", "c", "d", "e", "f", "g", "h"} {
		last = w.lost(name)
	}
	w.equal("gone", w.gone(last), true)
}

func TestRememberedAbsenceNeverDeletes(t *testing.T) {
	w := newWorld(t).attach()
	w.join("witness-", 1)
	node := w.lost("late-0")
	w.equal("gone", w.gone(node), true)
	w.launch("late-", 1)
	w.equal("gone once the cloud shows it", w.gone(node), false)
}

func TestAnInstanceThatTheListingLacksIsNotGone(t *testing.T) {
	w := newWorld(t).attach()
	w.spy.onList = func(listed *[]driver.Instance) error {
		*listed = nil
		return nil
	}
	for _, node := range w.launch("node-", 15) {
		w.lost(node.Name)
	}
	w.equal("gone", w.gone(w.lost("node-0")), false)
	w.spent(1, 1)
}

func TestANodeWithABadOrMissingProviderIDIsNeverGone(t *testing.T) {
	for _, id := range []string{"", "memory://", "aws:///us-east-1a/i-0abc"} {
		w := newWorld(t, func(s *providers.Settings) { s.NodeDeletionProof = false }).attach()
		w.join("witness-", 1)
		w.equal("gone with ID "+id, w.gone(w.lost("lost", func(n *v1.Node) { n.Spec.ProviderID = id })), false)
	}
}

// deaf passes Initialize on but not SetInformers, as a careless wrapper would.
type deaf struct{ *providers.Cloud }

func (deaf) SetInformers(informers.SharedInformerFactory) {}

func TestWithoutTheNodeInformerNothingIsGone(t *testing.T) {
	w := newWorld(t)
	w.cluster = fakecluster.New(t)
	w.cluster.Attach(deaf{w.Cloud})
	w.join("witness-", 1)
	w.equal("gone", w.gone(w.lost("lost")), false)
}

func TestAsAPlainLibraryTheCloudsFreshAnswerCounts(t *testing.T) {
	w := newWorld(t)
	node := w.launch("node-", 1)[0]
	w.metadata(node)
	w.spy.SetMachine(node.Name, memory.Machine{Stopped: true})
	stopped, err := w.v1().InstanceShutdownByProviderID(t.Context(), node.Spec.ProviderID)
	w.must(err)
	w.equal("stopped", stopped, true)
	w.spy.DeleteMachine(node.Name)
	w.equal("gone", w.gone(node), true)
}
