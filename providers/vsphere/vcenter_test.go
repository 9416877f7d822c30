package vsphere

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	vcsim "github.com/cloudkeel/cloudkeel/internal/sim/vsphere"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

func TestFiveThousandNodesInitialiseInAtMost150Calls(t *testing.T) {
	// This is how long a stock main's rate limit makes it last. ccm is quicker.
	const count, lasting = 5000, 750 * time.Second
	r := newRig(t, tagZones)
	machines := make([]drivertest.Machine, count)
	for i := range machines {
		machines[i] = r.Launch()
	}
	for _, m := range machines[:20] { // the core lists as soon as it sees a crowd
		r.Cluster.PutNode(nodeOf(m))
	}
	calls := r.Calls(func() {
		for _, m := range machines {
			if metadata := r.Metadata(nodeOf(m)); metadata.ProviderID != m.ProviderID || metadata.Zone == "" {
				t.Fatalf("%s got %+v", m.NodeName, metadata)
			}
			r.Clock.Step(lasting / count)
		}
	})
	t.Logf("%d calls", len(calls))
	if len(calls) > 150 || len(calls.Writes()) > 0 {
		t.Errorf("%d calls, of which these are writes: %q", len(calls), calls.Writes().Operations())
	}
}

func TestALookupAfterTheFirstCostsOneCall(t *testing.T) {
	r := newRig(t)
	r.Metadata(nodeOf(r.Launch()))
	r.Equal("calls", r.Calls(func() { r.Metadata(nodeOf(r.Launch())) }).Operations(), []string{"WaitForUpdatesEx"})
}

// twoVCenters returns a rig on vCenter a, and vCenter b.
func twoVCenters(t *testing.T) (rig, *vcsim.Server) {
	a, b := startVCenter(t), startVCenter(t)
	return rigOn(t, a, account+a.Section("a")+b.Section("b")+tagZones), b
}

func TestWithOneVCenterDownTheOthersNodesInitialiseAndNoneIsDeleted(t *testing.T) {
	for _, downFromTheStart := range []bool{true, false} {
		r, b := twoVCenters(t)
		destroyed := add(r.Server, 2, "a2")
		r.Join(add(r.Server, 1, "a1"), destroyed, add(b, 3, "b1"), add(b, 4, "b2"))
		if !downFromTheStart {
			r.Metadata(r.Nodes[0])
		}
		end := b.Kit().Inject(sim.Always(sim.Failed))
		r.Terminate(destroyed)

		var joining []drivertest.Machine
		for n := 10; n < 30; n++ {
			joining = append(joining, add(r.Server, n, fmt.Sprint("new-", n)))
		}
		r.Equal("provider ID by name", r.Metadata(newNode("new-10", "")).ProviderID, joining[0].ProviderID)
		for _, m := range joining {
			r.Equal("placement", r.placement(m), "region-0/zone-cluster")
		}
		r.Equal("fate of a1", r.fate(r.Nodes[0]), "exists")
		for _, node := range r.Nodes[1:] {
			r.kept(node, "vCenter b")
		}

		end()
		r.Equal("fate of b1 afterwards", r.fate(r.Nodes[2]), "exists")
		r.Metadata(r.Nodes[0])
		r.Equal("fate of the destroyed VM's Node afterwards", r.fate(r.Nodes[1]), "deleted")
	}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func TestAVCenterThatTimesOutTiesUpNoWorker(t *testing.T) {
	r, b := twoVCenters(t)
	toB := sdkClient(t, b).Client
	var calls atomic.Int32
	back, network := make(chan struct{}), toB.Transport
	toB.Transport = transportFunc(func(req *http.Request) (*http.Response, error) {
		if calls.Add(1) == 1 {
			return nil, context.DeadlineExceeded
		}
		select {
		case <-back:
			return network.RoundTrip(req)
		case <-req.Context().Done():
			return nil, req.Context().Err()
		}
	})
	var err error
	r.Provider, err = NewFromClients(t.Context(), Config{Global: VCenter{Attempts: 1}}, map[string]Clients{"a": {SOAP: sdkClient(t, r.Server).Client}, "b": {SOAP: toB}})
	r.Must(err)

	stranded := nodeOf(add(b, 9, "b1"))
	for n := 1; n <= 3; n++ {
		r.Metadata(nodeOf(add(r.Server, n, fmt.Sprint("a", n))))
		r.metadataFails(stranded, "vCenter b", "deadline exceeded")
	}
	if calls.Load() > 2 {
		t.Errorf("%d calls to the silent vCenter: a lookup waited for one to time out", calls.Load())
	}
	close(back)
	fakecluster.Eventually(t, "the vCenter to be used again", func() bool {
		_, err := r.tryMetadata(stranded)
		return err == nil
	})
}

func TestAPageThatTimesOutIsNotSkipped(t *testing.T) {
	r := newRig(t)
	client := sdkClient(t, r.Server).Client
	var timeOut atomic.Bool
	network := client.Transport
	client.Transport = transportFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := network.RoundTrip(req)
		if err == nil && timeOut.CompareAndSwap(true, false) {
			resp.Body.Close()
			return nil, context.DeadlineExceeded
		}
		return resp, err
	})
	var err error
	r.Provider, err = NewFromClients(t.Context(), Config{}, map[string]Clients{"a": {SOAP: client}})
	r.Must(err)
	r.Metadata(nodeOf(r.Launch()))

	m := r.Launch()
	timeOut.Store(true)
	r.metadataFails(nodeOf(m), "deadline exceeded")
	r.Equal("provider ID", r.Metadata(nodeOf(m)).ProviderID, m.ProviderID)
}

func TestOneVCenterDoesNotVouchForAnother(t *testing.T) {
	r, b := twoVCenters(t)
	add(b, 9, "unrelated")
	hidden := []drivertest.Machine{add(b, 2, "b1"), add(b, 3, "b2")}
	r.Join(add(r.Server, 1, "a1"), hidden[0], hidden[1])
	for _, node := range r.Nodes {
		r.Metadata(node)
	}
	b.Terminate(hidden[0]) // just how a permission withdrawn from a folder looks
	b.Terminate(hidden[1])
	r.kept(r.Nodes[1], "neither was any other")

	r.Rig.Restart()
	r.Metadata(r.Nodes[0])
	r.kept(r.Nodes[1], "neither was any other")
}

func TestAVMThatMovesToAnotherVCenterKeepsItsNode(t *testing.T) {
	r, b := twoVCenters(t)
	m := add(r.Server, 2, "mover")
	node := r.Join(add(r.Server, 1, "a1"), m)
	r.Metadata(node)
	add(b, 2, "mover")
	r.Terminate(m)
	r.Equal("fate", r.fate(node), "exists")
}

func TestTheInventoryRecoversWithinOneLookup(t *testing.T) {
	for name, upset := range map[string]func(*vcsim.Server){"expired login": (*vcsim.Server).EndSessions, "restart": (*vcsim.Server).Restart} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, tagZones)
			doomed := r.Launch()
			node := r.Join(r.Launch(), doomed)
			r.Metadata(node)

			upset(r.Server)
			r.Terminate(doomed)
			joining := make([]*v1.Node, 8)
			for i := range joining {
				joining[i] = nodeOf(r.Launch())
			}
			r.Clock.Step(tagMaxAge)
			calls := r.Calls(func() {
				var lookups sync.WaitGroup
				for _, node := range joining {
					lookups.Go(func() {
						if _, err := r.tryMetadata(node); err != nil {
							t.Error(err)
						}
					})
				}
				lookups.Wait()
			})
			r.Equal("SOAP and REST logins", []int{len(calls.Of("Login")), len(calls.Of("POST session"))}, []int{1, 1})
			r.Equal("fate of the Node whose VM went meanwhile", r.fate(node), "deleted")
		})
	}
}

func TestALostUpdateIsMadeUpForWithoutLeakingTheWatch(t *testing.T) {
	r := newRig(t)
	r.Metadata(nodeOf(r.Launch()))
	m := r.Launch()
	r.Rig.Kit.Inject(sim.AtCall(1, sim.LostReply))
	calls := r.Calls(func() { r.Equal("provider ID", r.Metadata(nodeOf(m)).ProviderID, m.ProviderID) })
	r.Equal("logins, and collectors and views freed",
		[]int{len(calls.Of("Login")), len(calls.Of("DestroyPropertyCollector")), len(calls.Of("DestroyView"))}, []int{0, 1, 2})
}

func TestAFailureAtAnyCallDeletesNothingAndIsGotOver(t *testing.T) {
	server := startVCenter(t)
	witness, m := server.Launch(), server.Launch()
	for n := 1; n <= 8; n++ {
		r := rigOn(t, server, server.Config())
		node := r.Join(witness, m)
		end := r.Rig.Kit.Inject(sim.AtCall(n, sim.LostReply))
		if fate := r.fate(node); fate == "deleted" {
			t.Errorf("the loss of reply %d deletes a live Node", n)
		}
		end()
		r.Equal("fate afterwards", r.fate(node), "exists")
	}
}

func TestTheRoundTripCountBoundsAttempts(t *testing.T) {
	r := newRig(t, "soap-roundtrip-count = 2")
	r.Rig.Kit.Inject(sim.Always(sim.Failed))
	r.Equal("attempts", len(r.Calls(func() { r.metadataFails(fakecluster.Node("w1", missingID), "502") })), 2)
}

func TestTheWatchIsMadeAnewEveryHour(t *testing.T) {
	r := newRig(t)
	node := r.Join(r.Launch())
	r.Metadata(node)
	r.Clock.Step(watchLifetime)
	calls := r.Calls(func() { r.Metadata(node) })
	r.Equal("collectors freed and made", []int{len(calls.Of("DestroyPropertyCollector")), len(calls.Of("CreatePropertyCollector"))}, []int{1, 1})
}
