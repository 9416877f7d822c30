package simtest

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudkeel/cloudkeel/internal/operator"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers"
)

// Session opens the provider as a command does. It lasts as long as ctx.
func (r *Rig) Session(ctx context.Context, readOnly bool) *operator.Session {
	r.Helper()
	provider, err := r.Harness.Open(ctx, func(s *providers.Settings) {
		s.Clock, s.ReadOnly, s.ClusterCIDRs = r.Clock, readOnly, []netip.Prefix{netip.MustParsePrefix("100.64.0.0/10")}
	})
	r.Must(err)
	s := &operator.Session{
		Cloud: provider, ClusterName: clusterName, Controllers: operator.Controllers{Nodes: true, Lifecycle: true, Services: true, Routes: true},
	}
	r.Must(s.Connect(ctx, r.Cluster.Client))
	return s
}

// Abandon removes a Service as a user does who strips its finalizers.
func (r *Rig) Abandon(service *v1.Service) {
	r.Helper()
	r.Must(r.Cluster.Client.CoreV1().Services(service.Namespace).Delete(r.Context(), service.Name, metav1.DeleteOptions{}))
}

// Orphans returns what ccm orphans lists.
func (r *Rig) Orphans() []operator.Orphan {
	r.Helper()
	report, err := r.Session(r.Context(), true).FindOrphans(r.Context())
	r.Must(err)
	return report.Orphans
}

// Verdicts returns the kind of each orphan's first part with its doubt, sorted.
func (r *Rig) Verdicts() []string {
	r.Helper()
	return slices.Sorted(slices.Values(slicesx.Map(r.Orphans(), func(o operator.Orphan) string {
		if o.Proven {
			return o.Parts[0].Kind + ": proven"
		}
		return o.Parts[0].Kind + ": " + o.Doubt
	})))
}

// DeleteOrphans deletes every orphan by name. There must be one.
func (r *Rig) DeleteOrphans() {
	r.Helper()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	s := r.Session(ctx, false)
	found, err := s.FindOrphans(ctx)
	r.Must(err)
	if len(found.Orphans) == 0 {
		r.Fatal("there are no orphans")
	}
	_, err = s.DeleteOrphans(ctx, slicesx.Map(found.Orphans, func(o operator.Orphan) string { return o.Name }))
	r.Must(err)
}

func (r *Rig) expectEmptyPlan(when string) {
	r.Helper()
	plan, err := r.Session(r.Context(), true).Plan(r.Context())
	r.Must(err)
	if plan.Summary != (operator.Summary{}) {
		r.Errorf("the plan %s:\n%s", when, plan.Table())
	}
}

// ReplayOperating runs the three commands on what upstream left in each of the
// provider's scenarios. Then the Services vanish, half at a time, and deleting
// their orphans must spare the others and in the end leave nothing but the
// resources whose names hold one of beyondReach.
func ReplayOperating(t *testing.T, provider string, beyondReach ...string) {
	definition, err := sim.Lookup(provider)
	check(t, err)
	for _, scenario := range definition.Scenarios {
		t.Run(scenario.Name, func(t *testing.T) {
			r, recording := restore(t, definition, scenario)
			var diagnosis operator.Diagnosis
			r.Session(t.Context(), true).Examine(t.Context(), &diagnosis)
			if diagnosis.Count(operator.Failed) > 0 {
				t.Errorf("doctor:\n%s", diagnosis.Table())
			}
			r.expectEmptyPlan("of a takeover")
			r.Equal("orphans of a takeover", r.Verdicts(), []string(nil))
			r.Equal("writes", r.Kit.Calls().Writes().Operations(), []string(nil))
			if len(recording.Services) == 0 {
				return
			}

			for half := range min(2, len(recording.Services)) {
				for i := half; i < len(recording.Services); i += 2 {
					r.Abandon(&recording.Services[i])
				}
				r.DeleteOrphans()
				r.expectEmptyPlan("after deleting orphans")
			}
			r.deleteRoutes()
			left := slicesx.Where(r.Harness.Cloud.Resources(), func(resource string) bool {
				return !slices.ContainsFunc(beyondReach, func(text string) bool { return strings.Contains(resource, text) })
			})
			r.Equal("resources after deleting every orphan", left, recording.Empty)
		})
	}
}

func restore(t *testing.T, definition sim.Definition, scenario sim.Scenario) (*Rig, *sim.Recording) {
	recording, err := sim.LoadRecording(sim.RecordingPath(scenario.Name))
	check(t, err)
	cloud, err := definition.Start()
	check(t, err)
	t.Cleanup(cloud.Close)
	check(t, cloud.Load(recording.Cloud))

	r := NewRig(t, &Harness{Provider: definition.Name, Cloud: cloud, Config: scenario.ConfigFor(cloud)})
	(&replay{T: t, Recording: recording, cluster: r.Cluster}).restoreConfigMaps()
	for i := range recording.Nodes {
		r.Cluster.PutNode(&recording.Nodes[i])
	}
	for i := range recording.Services {
		r.Cluster.PutService(&recording.Services[i])
	}
	return r, recording
}

func (r *Rig) deleteRoutes() {
	r.Helper()
	if routes, supported := r.Provider.Routes(); supported {
		listed, err := routes.ListRoutes(r.Context(), clusterName)
		r.Must(err)
		for _, route := range listed {
			r.Must(routes.DeleteRoute(r.Context(), clusterName, route))
		}
	}
}
