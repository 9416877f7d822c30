package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Status is the outcome of a check.
type Status string

// The outcomes. Only Failed makes ccm doctor fail.
const (
	OK        Status = "ok"
	Warning   Status = "warning"
	Failed    Status = "failed"
	Unchecked Status = "unchecked"
)

// Diagnosis is the report of ccm doctor.
type Diagnosis struct {
	Findings []Finding `json:"checks"`
}

// Finding is the outcome of one check. Each warning and failure has a cure.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail,omitempty"`
	Cure   string `json:"cure,omitempty"`
}

// Add records a finding.
func (d *Diagnosis) Add(check string, status Status, detail, cure string) {
	d.Findings = append(d.Findings, Finding{check, status, detail, cure})
}

// Count returns how many findings have a status.
func (d *Diagnosis) Count(status Status) int {
	return len(slicesx.Where(d.Findings, func(f Finding) bool { return f.Status == status }))
}

const cureAccess = "Check the credentials and endpoints in the cloud config and the environment, and that this machine can reach the cloud."

// Examine adds the checks that need a provider. Without Connect it leaves out
// those that need the cluster, and says so.
func (s *Session) Examine(ctx context.Context, d *Diagnosis) {
	answers := s.checkPermissions(ctx, d)
	if answers {
		s.checkVolumes(ctx, d)
	}
	switch {
	case !answers:
		d.Add("identity, Nodes and Services", Unchecked, "They need working credentials.", "")
	case s.client == nil:
		d.Add("identity, Nodes and Services", Unchecked, "They need the cluster.", "")
	default:
		s.checkIdentity(ctx, d)
		s.checkNodes(ctx, d)
		s.checkServices(ctx, d)
	}
	if s.Cloud.Supports(driver.Keys) {
		d.Add("permissions for keys", Unchecked, "Only ccm kms needs them, and its health check tries them.", "")
	}
	d.Add("write permissions", Unchecked, "Only a write could show them. The provider's page lists them.", "")
	d.Add("the manager's RBAC", Unchecked, "The cluster was only read, and as the kubeconfig's user.", "")
}

// checkPermissions reports whether the cloud answers these credentials at all.
func (s *Session) checkPermissions(ctx context.Context, d *Diagnosis) bool {
	checker, ok := s.Cloud.Driver().(driver.SelfChecker)
	if !ok {
		d.Add("credentials and read permissions", Unchecked, "Provider "+s.Cloud.ProviderName()+" has no checks of its own.", "")
		return true
	}
	all := checker.SelfChecks(s.ClusterName)
	checks := slicesx.Where(all, func(c driver.Check) bool { return s.uses(c.Needs) })
	errs := each(s.Progress, "Checking permissions", checks, func(c driver.Check) error { return c.Run(ctx) })

	answered := slices.ContainsFunc(errs, func(err error) bool { return err == nil || errors.Is(err, driver.ErrForbidden) })
	if i := slices.IndexFunc(errs, func(err error) bool { return !errors.Is(err, driver.ErrUnchecked) }); i >= 0 && !answered {
		d.Add("credentials", Failed, errs[i].Error(), cmp.Or(checks[i].Cure, cureAccess))
		d.Add("read permissions", Unchecked, "They need working credentials.", "")
		return false
	}
	d.Add("credentials", OK, "The cloud knows them.", "")
	for i, check := range checks {
		d.Findings = append(d.Findings, findingOf(check, errs[i]))
	}
	if unused := slicesx.Where(all, func(c driver.Check) bool { return !s.uses(c.Needs) }); len(unused) > 0 {
		needs := slicesx.SortedSet(slicesx.Map(unused, func(c driver.Check) string { return string(c.Needs) }))
		d.Add("permissions for "+strings.Join(needs, " and "), Unchecked, "The flags or the config turn them off.", "")
	}
	return true
}

// checkVolumes fails on nothing, since ccm csi often has credentials of its own.
func (s *Session) checkVolumes(ctx context.Context, d *Diagnosis) {
	if !s.Cloud.Supports(driver.Volumes) {
		return
	}
	kinds := s.Cloud.Driver().(driver.VolumeProvider).VolumeDrivers()
	d.Findings = append(d.Findings, each(s.Progress, "Listing volumes", kinds, func(kind driver.VolumeDriver) Finding {
		f := Finding{Check: "listing the volumes of " + kind.Kind().Name, Status: OK}
		if _, err := kind.ListVolumes(ctx); err != nil {
			f.Status, f.Detail, f.Cure = Warning, err.Error(), "Only ccm csi needs this. If it runs with these credentials, see the provider's page for its permissions."
		}
		return f
	})...)
}

func findingOf(check driver.Check, err error) Finding {
	f := Finding{Check: check.Name, Status: OK}
	switch {
	case err == nil:
	case errors.Is(err, driver.ErrUnchecked):
		f.Status, f.Detail = Unchecked, err.Error()
	case errors.Is(err, driver.ErrForbidden) && check.Without != "":
		f.Status, f.Detail, f.Cure = Warning, "Denied. "+check.Without, "If that matters, allow "+check.Name+"."
	case errors.Is(err, driver.ErrForbidden):
		f.Status, f.Detail, f.Cure = Failed, err.Error(), "Allow "+check.Name+" for these credentials."
	default:
		f.Status, f.Detail, f.Cure = Failed, err.Error(), cmp.Or(check.Cure, cureAccess)
	}
	return f
}

func (s *Session) checkIdentity(ctx context.Context, d *Diagnosis) {
	const check = "cluster identity"
	checker, ok := s.Cloud.Driver().(driver.SelfChecker)
	if !ok {
		d.Add(check, Unchecked, "Provider "+s.Cloud.ProviderName()+" does not say how it knows the cluster.", "")
		return
	}
	id, err := checker.Identity(ctx, s.ClusterName)
	marked := fmt.Sprintf("%s. Resources are marked %q, from %s.", id.Place, id.Mark, id.MarkSource)
	switch {
	case err != nil:
		d.Add(check, Failed, err.Error(), "Put right what the message names, or let the kubeconfig's user read it.")
	case id.MarkSource == "" || !s.uses(driver.LoadBalancers):
		d.Add(check, OK, id.Place+".", "")
	case id.Mark == "":
		d.Add(check, Warning, fmt.Sprintf("%s. There is no mark, which would come from %s.", id.Place, id.MarkSource),
			"In a cluster that has had load balancers, restore it or let the kubeconfig's user read it. A new cluster gets one with its first.")
	case common(id.Mark):
		d.Add(check, Warning, marked+" Other clusters have that name too, so no orphan can be proven.",
			"Give a new cluster a name of its own. Do not rename one that has load balancers: they are found by it.")
	default:
		d.Add(check, OK, marked, "")
	}
}
