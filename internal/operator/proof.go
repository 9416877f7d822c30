package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cloudkeel/cloudkeel/internal/cluster"
	"github.com/cloudkeel/cloudkeel/internal/inventory"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// commonNames are what installers call a cluster that was given no name.
var commonNames = []string{
	"kubernetes", "k8s", "default", "cluster", "local", "cluster.local", "cluster-local", "mycluster", "my-cluster",
	"kind", "minikube", "k0s", "k3s", "microk8s-cluster", "talos-default",
}

func common(mark string) bool { return slices.Contains(commonNames, strings.ToLower(mark)) }

// evidence is what the Nodes show about whether cluster and cloud belong together.
type evidence struct {
	inventory *inventory.Inventory
	backends  []driver.Backend
	// instances holds the canonical provider IDs of all the Nodes' instances.
	instances sets.Set[inventory.Key]
	// mismatch says how the Nodes speak against this cloud, if they do.
	mismatch string
}

func (s *Session) gatherEvidence(ctx context.Context) (evidence, error) {
	e := evidence{inventory: s.newInventory(), instances: sets.New[inventory.Key]()}
	matches := s.census(ctx, e.inventory)
	for _, m := range matches {
		if m.unanswered() {
			return e, fmt.Errorf("the instance of Node %s: %w", m.node.Name, m.err)
		}
		if keys, err := e.inventory.Keys(driver.Ref{ProviderID: m.instance.ProviderID}); m.err == nil && err == nil {
			e.instances.Insert(keys...)
		}
		if m.vouches() {
			e.backends = append(e.backends, driver.Backend{Node: m.node, Instance: m.instance})
		}
	}
	lost, anyLost := slicesx.First(matches, func(m match) bool { return m.missing() && cluster.Ready(m.node) && m.node.Spec.ProviderID != "" })
	switch {
	case len(matches) > 0 && len(e.backends) == 0:
		e.mismatch = "no Node has the provider ID of one of this cluster's instances in this cloud"
	case anyLost:
		e.mismatch = fmt.Sprintf("Node %s is Ready, but has no instance in this cloud", lost.node.Name)
	}
	return e, nil
}

// doubt says why a footprint may be another cluster's. It is empty if the
// footprint is proven to be this one's.
func (e evidence) doubt(ctx context.Context, f driver.Footprint) string {
	switch {
	case e.mismatch != "":
		return e.mismatch
	case len(e.backends) == 0:
		return "the cluster has no Nodes to show that this is its cloud"
	}
	switch stranger, err := e.stranger(ctx, f); {
	case err != nil:
		return "its backends cannot be read: " + err.Error()
	case stranger != "":
		return "it serves " + stranger + ", which is not a Node of this cluster"
	case f.Mark.Cluster == "":
		return "it bears no cluster's mark"
	case common(f.Mark.Cluster):
		return fmt.Sprintf("its mark %q is a default name, which other clusters have too", f.Mark.Cluster)
	case !f.Mark.Confirmed:
		return fmt.Sprintf("only the flags or the config say that its mark %q means this cluster", f.Mark.Cluster)
	}
	return ""
}

// stranger returns a living target that is no Node, as a twin cluster's would be.
func (e evidence) stranger(ctx context.Context, f driver.Footprint) (string, error) {
	if f.Targets == nil {
		return "", nil
	}
	targets, err := f.Targets(ctx)
	if err != nil {
		return "", err
	}
	for _, id := range targets {
		ref := driver.Ref{ProviderID: id}
		if keys, err := e.inventory.Keys(ref); err == nil && e.instances.HasAny(keys...) {
			continue
		}
		switch instance, err := e.inventory.Get(ctx, inventory.Query{Ref: ref, AcceptAbsence: true}); {
		case errors.Is(err, driver.ErrNotFound):
		case err != nil:
			return "", err
		case instance.State != driver.Terminated:
			return instance.ProviderID, nil
		}
	}
	return "", nil
}
