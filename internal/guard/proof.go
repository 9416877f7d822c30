package guard

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/cloudkeel/cloudkeel/internal/cluster"
	"github.com/cloudkeel/cloudkeel/internal/inventory"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	// mostWitnesses bounds the reads that one search for proof costs.
	mostWitnesses = 3
	// restAfterNoWitness keeps a cluster of held Nodes from searching for each.
	restAfterNoWitness = 30 * time.Second
)

// lookingInTheRightPlace reports whether another Node's instance in ref's
// scope is visible now, or else no Node there is Ready and this process once
// saw ref's instance.
func (g *Guard) lookingInTheRightPlace(ctx context.Context, ref driver.Ref) (bool, error) {
	nodes, err := g.View.List(labels.Everything())
	if err != nil {
		return false, err
	}
	scope := g.scope(ref)
	own, _ := g.key(ref.ProviderID)
	anyReady := false
	var neighbours []driver.Ref
	for _, node := range nodes {
		other := inventory.RefOf(node)
		key, ours := g.key(other.ProviderID)
		if !ours || g.scope(other) != scope {
			continue
		}
		anyReady = anyReady || cluster.Ready(node)
		if key != own {
			neighbours = append(neighbours, other)
		}
	}
	if _, seen := g.seen.Load(own); seen && !anyReady {
		return true, nil
	}
	return g.findWitness(ctx, scope, neighbours)
}

// SeesCluster returns an error if the cluster has Nodes in this cloud and the
// credentials show none of their instances. Then no "not found" can be believed.
func (g *Guard) SeesCluster(ctx context.Context) error {
	if g.SkipProof || !g.View.Attached() {
		return nil
	}
	nodes, err := g.View.List(labels.Everything())
	if err != nil {
		return err
	}
	refs := slicesx.Where(slicesx.Map(nodes, inventory.RefOf), func(ref driver.Ref) bool {
		_, ours := g.key(ref.ProviderID)
		return ours
	})
	if len(refs) == 0 {
		return nil
	}
	seen, err := g.anyVisible(ctx, refs)
	if err == nil && !seen {
		err = errors.New("no Node's instance is visible either; check that the credentials and region are this cluster's")
	}
	return err
}

func (g *Guard) findWitness(ctx context.Context, scope string, neighbours []driver.Ref) (bool, error) {
	if at, ok := g.unvouched.Load(scope); ok && g.Clock.Since(at.(time.Time)) < restAfterNoWitness {
		return false, nil
	}
	seen, err := g.anyVisible(ctx, neighbours)
	if err == nil && !seen {
		g.unvouched.Store(scope, g.Clock.Now())
	}
	return seen, err
}

func (g *Guard) anyVisible(ctx context.Context, refs []driver.Ref) (bool, error) {
	for _, witness := range g.likeliest(refs) {
		_, err := g.Inventory.Read(ctx, witness)
		if err == nil {
			return true, nil
		}
		if !errors.Is(err, driver.ErrNotFound) && !errors.Is(err, driver.ErrUnmanaged) {
			return false, err
		}
	}
	return false, nil
}

// likeliest picks the instances most likely to be visible. Equals are drawn by
// lot, so that a few dead ones cannot block the proof for good.
func (g *Guard) likeliest(refs []driver.Ref) []driver.Ref {
	odds := make(map[string]float64, len(refs))
	for _, ref := range refs {
		odds[ref.Name] = rand.Float64()
		if cluster.Ready(ref.Node) {
			odds[ref.Name]++
		}
		if g.Inventory.Knows(ref) {
			odds[ref.Name] += 2
		}
	}
	slices.SortFunc(refs, func(a, b driver.Ref) int { return cmp.Compare(odds[b.Name], odds[a.Name]) })
	return refs[:min(len(refs), mostWitnesses)]
}

func (g *Guard) scope(ref driver.Ref) string {
	if scoper, ok := g.Driver.(driver.Scoper); ok {
		return scoper.Scope(ref)
	}
	return ""
}
