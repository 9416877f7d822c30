package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Orphans is the report of ccm orphans.
type Orphans struct {
	Orphans []Orphan `json:"orphans"`
	// Note says why there was nothing to look for.
	Note string `json:"note,omitempty"`
}

// Orphan is a footprint that no Service claims.
type Orphan struct {
	Name    string `json:"name"`
	Service string `json:"service,omitempty"`
	Parts   []Part `json:"parts"`
	// Proven is set if it is known to be this cluster's. Doubt says why not.
	Proven  bool   `json:"proven"`
	Doubt   string `json:"doubt,omitempty"`
	Deleted bool   `json:"deleted"`
	// Error says why its deletion failed.
	Error string `json:"error,omitempty"`

	footprint driver.Footprint
}

// Part is one cloud resource.
type Part struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// FindOrphans lists what no Service owns.
func (s *Session) FindOrphans(ctx context.Context) (*Orphans, error) {
	report, _, err := s.findOrphans(ctx)
	return report, err
}

func (s *Session) findOrphans(ctx context.Context) (*Orphans, evidence, error) {
	report := &Orphans{Orphans: []Orphan{}}
	switch name := s.Cloud.ProviderName(); {
	case !s.Cloud.Supports(driver.LoadBalancers):
		report.Note = "Provider " + name + " manages no load balancers here, so it leaves none behind."
		return report, evidence{}, nil
	case !s.Cloud.Supports(driver.Orphans):
		return nil, evidence{}, fmt.Errorf("provider %s cannot list its load balancers", name)
	}
	e, err := s.gatherEvidence(ctx)
	if err != nil {
		return nil, e, err
	}
	footprints, err := s.listFootprints(ctx, e)
	if err != nil {
		return nil, e, err
	}
	// The cloud was read first, so whatever it showed has its Service in this list.
	services, err := s.currentServices(ctx)
	if err != nil {
		return nil, e, err
	}
	unclaimed := slicesx.Where(footprints, func(f driver.Footprint) bool { return !slices.ContainsFunc(services, f.ClaimedBy) })
	report.Orphans = each(s.Progress, "Weighing the orphans", unclaimed, func(f driver.Footprint) Orphan {
		doubt := e.doubt(ctx, f)
		parts := slicesx.Map(f.Parts, func(p driver.Part) Part { return Part(p) })
		return Orphan{Name: f.Name, Service: f.Service, Parts: parts, Proven: doubt == "", Doubt: doubt, footprint: f}
	})
	if err := ctx.Err(); err != nil {
		return nil, e, err
	}
	return report, e, nil
}

func (s *Session) listFootprints(ctx context.Context, e evidence) ([]driver.Footprint, error) {
	s.Progress.Begin("Listing load balancers", 0)
	footprints, err := s.Cloud.Driver().(driver.FootprintLister).ListFootprints(ctx, driver.FootprintRequest{ClusterName: s.ClusterName, Backends: e.backends})
	if err != nil {
		return nil, fmt.Errorf("listing load balancers: %w", err)
	}
	slices.SortFunc(footprints, func(a, b driver.Footprint) int { return cmp.Compare(a.Name, b.Name) })
	return footprints, nil
}

// currentServices asks the API server, never a cache, for the Services that
// want a load balancer of any class, or whose last one is still to be removed.
func (s *Session) currentServices(ctx context.Context) ([]*v1.Service, error) {
	list, err := s.client.CoreV1().Services("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing Services: %w", err)
	}
	var services []*v1.Service
	for i := range list.Items {
		if service := &list.Items[i]; service.Spec.Type == v1.ServiceTypeLoadBalancer || servicehelpers.HasLBFinalizer(service) {
			services = append(services, service)
		}
	}
	return services, nil
}

// DeleteOrphans deletes the named orphans or, with no names, the proven ones.
// The report is nil only if the orphans could not be found.
func (s *Session) DeleteOrphans(ctx context.Context, names []string) (*Orphans, error) {
	report, e, err := s.findOrphans(ctx)
	if err != nil {
		return nil, err
	}
	if e.mismatch != "" {
		return report, fmt.Errorf("nothing was deleted, because %s; check that --kubeconfig and --cloud-config are of one cluster", e.mismatch)
	}
	if unknown := slicesx.Without(names, slicesx.Map(report.Orphans, func(o Orphan) string { return o.Name })); len(unknown) > 0 {
		return report, fmt.Errorf("nothing was deleted, because no orphan is named %s", strings.Join(unknown, " or "))
	}
	var chosen []*Orphan
	for i, orphan := range report.Orphans {
		if slices.Contains(names, orphan.Name) || len(names) == 0 && orphan.Proven {
			chosen = append(chosen, &report.Orphans[i])
		}
	}
	if len(chosen) == 0 {
		return report, nil
	}

	// One at a time, so that the last user of a shared part knows that it is.
	s.Progress.Begin("Deleting orphans", len(chosen))
	for _, orphan := range chosen {
		if err := s.sweep(ctx, orphan.footprint); err != nil {
			orphan.Error = err.Error()
		}
		s.Progress.advance()
	}
	return report, s.confirmDeletions(ctx, e, chosen)
}

// sweep looks at the Services anew before each plan.
func (s *Session) sweep(ctx context.Context, f driver.Footprint) error {
	return s.balancer().Sweep(ctx, f.Name, func(ctx context.Context) (driver.Plan, error) {
		services, err := s.currentServices(ctx)
		if err != nil {
			return driver.Plan{}, err
		}
		if owner, claimed := slicesx.First(services, f.ClaimedBy); claimed {
			return driver.Plan{}, fmt.Errorf("it now belongs to Service %s", nameOf(owner))
		}
		plan, err := f.PlanDeletion(ctx, services)
		for i, change := range plan.Changes {
			plan.Changes[i].Apply = func(ctx context.Context) error {
				err := change.Apply(ctx)
				if err == nil {
					s.Progress.say(f.Name + ": " + planning.Describe(change))
				}
				return err
			}
		}
		return plan, err
	})
}

// confirmDeletions calls an orphan deleted only when a new listing lacks it.
func (s *Session) confirmDeletions(ctx context.Context, e evidence, tried []*Orphan) error {
	left, err := s.listFootprints(ctx, e)
	if err != nil {
		return fmt.Errorf("checking what was deleted: %w", err)
	}
	var errs []error
	for _, orphan := range tried {
		if f, found := slicesx.First(left, func(f driver.Footprint) bool { return f.Name == orphan.Name }); found && orphan.Error == "" {
			orphan.Error = "the credentials may not delete, or something else still uses: " +
				strings.Join(slicesx.Map(f.Parts, func(p driver.Part) string { return p.Kind + " " + p.Name }), ", ")
		}
		if orphan.Deleted = orphan.Error == ""; !orphan.Deleted {
			errs = append(errs, fmt.Errorf("deleting %s: %s", orphan.Name, orphan.Error))
		}
	}
	return errors.Join(errs...)
}
