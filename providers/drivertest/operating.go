package drivertest

import (
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/balancer"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// The checks of what ccm doctor, ccm plan and ccm orphans need.
var (
	selfChecks = []check{
		{"SelfChecksPassOnlyWhileTheCloudAnswers", driver.Instances, selfChecksPassOnlyWhileTheCloudAnswers},
	}
	operatingChecks = []check{
		{"PlansWhenReadOnly", driver.LoadBalancers, plansWhenReadOnly},
		{"OrphansAreFoundAndDeletedAlone", driver.Orphans, orphansAreFoundAndDeletedAlone},
		{"FailedOrphanListingIsAnError", driver.Orphans, failedOrphanListingIsAnError},
	}
)

// readOnly returns the provider as the commands open it.
func (f *fixture) readOnly() *providers.Cloud {
	f.Helper()
	cloud, err := f.harness.Open(f.Context(), func(s *providers.Settings) { s.Clock, s.ReadOnly = f.clock, true })
	f.must(err, "opening the provider read-only")
	f.cluster.Attach(cloud)
	return cloud
}

func selfChecksPassOnlyWhileTheCloudAnswers(f *fixture) {
	f.join()
	cloud := f.readOnly()
	checker, ok := cloud.Driver().(driver.SelfChecker)
	if !ok {
		return
	}
	checks := func() []driver.Check {
		return slicesx.Where(checker.SelfChecks(clusterName), func(c driver.Check) bool { return c.Needs == "" || cloud.Supports(c.Needs) })
	}
	f.harness.SetOutage(true)
	for _, c := range checks() {
		if c.Run(f.Context()) == nil {
			f.Errorf("the check %q passes during an outage", c.Name)
		}
	}
	f.harness.SetOutage(false)

	cloud = f.readOnly() // one that remembers no failure
	checker = cloud.Driver().(driver.SelfChecker)
	f.expectNoWrites("checking", func() {
		_, err := checker.Identity(f.Context(), clusterName)
		f.must(err, "Identity")
		for _, c := range checks() {
			err := c.Run(f.Context())
			if err != nil && !errors.Is(err, driver.ErrUnchecked) && (c.Without == "" || !errors.Is(err, driver.ErrForbidden)) {
				f.Errorf("the check %q fails in a sound cloud: %v", c.Name, err)
			}
		}
	})
}

// plansWhenReadOnly fails on a read by POST that driver.API.Reads leaves out.
func plansWhenReadOnly(f *fixture) {
	nodes := f.joinNodes(1)
	service := f.ensure(f.newService("web"), nodes)
	loadBalancer, _ := f.readOnly().LoadBalancer()
	plan, err := loadBalancer.(*balancer.Balancer).Preview(f.Context(), driver.IntentEnsure, clusterName, service, nodes)
	f.must(err, "planning")
	f.equal("changes to a settled load balancer", len(plan.Changes), 0)
}

func (f *fixture) tryFootprints(nodes []*v1.Node) ([]driver.Footprint, error) {
	req := driver.FootprintRequest{ClusterName: clusterName}
	for _, node := range nodes {
		instance, err := f.cloud.Driver().Instance(f.Context(), driver.Ref{ProviderID: node.Spec.ProviderID, Node: node})
		f.must(err, "looking up Node "+node.Name)
		req.Backends = append(req.Backends, driver.Backend{Node: node, Instance: instance})
	}
	return f.cloud.Driver().(driver.FootprintLister).ListFootprints(f.Context(), req)
}

// orphans returns the footprints that none of the living Services claims.
func (f *fixture) orphans(nodes []*v1.Node, living ...*v1.Service) (found []driver.Footprint) {
	f.Helper()
	f.expectNoWrites("listing footprints", func() {
		all, err := f.tryFootprints(nodes)
		f.must(err, "listing footprints")
		f.equal("different names of footprints", len(slicesx.SortedSet(footprintNames(all))), len(all))
		if f.suite.OwnsFootprint != nil {
			all = slicesx.Where(all, f.suite.OwnsFootprint)
		}
		found = slicesx.Where(all, func(footprint driver.Footprint) bool { return !slices.ContainsFunc(living, footprint.ClaimedBy) })
	})
	return found
}

func footprintNames(footprints []driver.Footprint) []string {
	return slicesx.Map(footprints, func(f driver.Footprint) string { return f.Name })
}

func (f *fixture) deleteOrphans(nodes []*v1.Node, living ...*v1.Service) {
	f.Helper()
	for _, orphan := range f.orphans(nodes, living...) {
		if len(orphan.Parts) == 0 {
			f.Errorf("footprint %s has no parts", orphan.Name)
		}
		if orphan.Targets != nil {
			targets, err := orphan.Targets(f.Context())
			f.must(err, "reading the targets of "+orphan.Name)
			for _, id := range targets {
				_, err := f.cloud.Driver().Instance(f.Context(), driver.Ref{ProviderID: id})
				f.must(err, "looking up a target of "+orphan.Name)
			}
		}
		f.must(f.balancer().(*balancer.Balancer).Sweep(f.Context(), orphan.Name, func(ctx context.Context) (driver.Plan, error) {
			return orphan.PlanDeletion(ctx, living)
		}), "deleting orphan "+orphan.Name)
	}
	f.equal("orphans after deleting them", footprintNames(f.orphans(nodes, living...)), []string(nil))
}

func orphansAreFoundAndDeletedAlone(f *fixture) {
	nodes := f.joinNodes(2)
	empty := f.resources()
	if strangers := footprintNames(f.orphans(nodes)); len(strangers) > 0 {
		f.Fatalf("the cloud has the footprints %q, which the check would delete; set Suite.OwnsFootprint", strangers)
	}
	kept := f.ensure(f.newService("kept"), nodes)
	withKept := f.resources()
	lost := f.ensure(f.newService("lost"), nodes)
	f.equal("orphans while both Services live", footprintNames(f.orphans(nodes, kept, lost)), []string(nil))

	f.restart()
	f.deleteOrphans(nodes, kept)
	f.expectResources("after deleting the orphan", withKept)
	f.expectServed("after deleting the orphan", kept, nodes)
	f.expectNoWrites("ensuring the living Service", func() { f.ensure(kept, nodes) })

	f.deleteOrphans(nodes)
	f.expectResources("after deleting the last orphan", empty)
}

func failedOrphanListingIsAnError(f *fixture) {
	f.ensure(f.newService("web"), f.joinNodes(1))
	f.harness.SetOutage(true)
	if footprints, err := f.tryFootprints(nil); err == nil {
		f.Errorf("ListFootprints found %d during an outage, want an error", len(footprints))
	}
}
