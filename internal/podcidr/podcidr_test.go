package podcidr

import (
	"context"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/record"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// oneInstance is a driver of any cloud.
type oneInstance struct {
	cidrs []string
	err   error
}

func (oneInstance) ParseProviderID(id string) (string, error) { return id, nil }

func (d oneInstance) Instance(context.Context, driver.Ref) (driver.Instance, error) {
	return driver.Instance{PodCIDRs: d.cidrs}, d.err
}

func TestSync(t *testing.T) {
	const four, six = "10.1.0.0/24", "fd00::/112"
	dualStack := oneInstance{cidrs: []string{four, "10.2.0.0/24", six}}
	ipv4, both := []v1.IPFamily{v1.IPv4Protocol}, []v1.IPFamily{v1.IPv6Protocol, v1.IPv4Protocol}
	for name, c := range map[string]struct {
		driver     oneInstance
		families   []v1.IPFamily
		have, want []string
		available  bool
		event      string
	}{
		"first of the family": {dualStack, ipv4, nil, []string{four}, true, ""},
		"in the given order":  {dualStack, both, nil, []string{six, four}, true, ""},
		"already set":         {dualStack, both, []string{four}, []string{four}, true, ""},
		"a family is missing": {oneInstance{cidrs: []string{four}}, both, nil, nil, false, "CIDRNotAvailable"},
		"no instance":         {oneInstance{err: driver.ErrNotFound}, ipv4, nil, nil, false, "CIDRNotAvailable"},
		"unmanaged":           {oneInstance{err: driver.ErrUnmanaged}, ipv4, nil, nil, false, ""},
		"another allocator's": {dualStack, ipv4, []string{"10.9.0.0/24"}, []string{"10.9.0.0/24"}, false, "CIDRAssignmentFailed"},
	} {
		t.Run(name, func(t *testing.T) {
			node := fakecluster.Node("node", "any://node")
			node.Spec.PodCIDRs = c.have
			recorder := record.NewFakeRecorder(1)
			a := Allocator{Driver: c.driver, Client: fake.NewSimpleClientset(node), Recorder: recorder, Families: c.families}
			err := a.Sync(t.Context(), node)
			close(recorder.Events)
			if event := <-recorder.Events; (err != nil) != (c.event != "") || !strings.Contains(event, c.event) {
				t.Errorf("error %v and Event %q, want the Event %q", err, event, c.event)
			}
			node, err = a.Client.CoreV1().Nodes().Get(t.Context(), node.Name, metav1.GetOptions{})
			if err != nil {
				t.Fatal(err)
			}
			if !slices.Equal(node.Spec.PodCIDRs, c.want) || networkAvailable(node) != c.available || pending(node) == c.available {
				t.Errorf("the Node has %q and %+v", node.Spec.PodCIDRs, node.Status.Conditions)
			}
		})
	}
}

func TestNodeWithoutAProviderIDWaits(t *testing.T) {
	if pending(fakecluster.Node("node", "")) {
		t.Error("it would be looked up by name")
	}
}
