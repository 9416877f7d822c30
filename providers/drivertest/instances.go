package drivertest

import (
	"context"
	"errors"
	"slices"

	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

var instanceChecks = []check{
	{"LookupPathsAgree", driver.Instances, lookupPathsAgree},
	{"ListingAgreesWithSingleReads", driver.Listing, listingAgreesWithSingleReads},
	{"StoppedInstanceExists", driver.Instances, stoppedInstanceExists},
	{"TerminatedInstanceIsGone", driver.Instances, terminatedInstanceIsGone},
	{"MissingInstanceIsNotFound", driver.Instances, missingInstanceIsNotFound},
	{"ErrorIsNeverAbsence", driver.Instances, errorIsNeverAbsence},
	{"FailedListingIsAnError", driver.Listing, failedListingIsAnError},
	{"MalformedIDIsNeverGone", driver.Instances, malformedIDIsNeverGone},
	{"LookupsHonourCancellation", driver.Instances, lookupsHonourCancellation},
}

func lookupPathsAgree(f *fixture) {
	f.join() // a driver must tell two instances apart
	ctx := f.Context()
	m, err := f.harness.Launch(ctx)
	f.must(err, "launching an instance")
	name, node := types.NodeName(m.NodeName), newNode(m)

	want, err := f.instancesV2().InstanceMetadata(ctx, node)
	f.must(err, "InstanceMetadata by name")
	f.equal("provider ID", want.ProviderID, m.ProviderID)
	if len(want.NodeAddresses) == 0 {
		f.Errorf("the instance has no addresses")
	}
	node.Spec.ProviderID = m.ProviderID
	byID, err := f.instancesV2().InstanceMetadata(ctx, node)
	f.must(err, "InstanceMetadata by provider ID")
	f.equal("metadata by provider ID", byID, want)

	canonical, err := f.cloud.Driver().ParseProviderID(m.ProviderID)
	f.must(err, "ParseProviderID")
	again, err := f.cloud.Driver().ParseProviderID(canonical)
	f.must(err, "ParseProviderID of its own result")
	f.equal("canonical provider ID", again, canonical)

	instances, _ := f.cloud.Instances()
	zones, _ := f.cloud.Zones()
	zone := cloudprovider.Zone{FailureDomain: want.Zone, Region: want.Region}
	expect(f, "provider ID by name", m.ProviderID)(cloudprovider.GetInstanceProviderID(ctx, f.cloud, name))
	expect(f, "NodeAddresses", want.NodeAddresses)(instances.NodeAddresses(ctx, name))
	expect(f, "InstanceType", want.InstanceType)(instances.InstanceType(ctx, name))
	expect(f, "GetZoneByNodeName", zone)(zones.GetZoneByNodeName(ctx, name))
	for _, id := range []string{m.ProviderID, canonical} {
		expect(f, "NodeAddressesByProviderID", want.NodeAddresses)(instances.NodeAddressesByProviderID(ctx, id))
		expect(f, "InstanceTypeByProviderID", want.InstanceType)(instances.InstanceTypeByProviderID(ctx, id))
		expect(f, "GetZoneByProviderID", zone)(zones.GetZoneByProviderID(ctx, id))
		expect(f, "InstanceExistsByProviderID", true)(instances.InstanceExistsByProviderID(ctx, id))
		expect(f, "InstanceShutdownByProviderID", false)(instances.InstanceShutdownByProviderID(ctx, id))
	}
}

// expect returns a function that checks a call's results.
func expect[T any](f *fixture, what string, want T) func(T, error) {
	return func(got T, err error) {
		f.Helper()
		f.must(err, what)
		f.equal(what, got, want)
	}
}

func listingAgreesWithSingleReads(f *fixture) {
	running, _ := f.join()
	stopped, _ := f.join()
	f.must(f.harness.Stop(f.Context(), stopped), "stopping an instance")
	d := f.cloud.Driver()
	listed, err := d.(driver.Lister).ListInstances(f.Context())
	f.must(err, "ListInstances")

	for _, m := range []Machine{running, stopped} {
		single, err := d.Instance(f.Context(), driver.Ref{ProviderID: m.ProviderID})
		f.must(err, "reading "+m.ProviderID)
		i := slices.IndexFunc(listed, func(i driver.Instance) bool { return i.ProviderID == single.ProviderID })
		if i < 0 {
			f.Fatalf("the listing lacks %s", m.ProviderID)
		}
		f.equal("listed instance", listed[i], single, cmpopts.IgnoreFields(driver.Instance{}, "Aliases"))

		aliases := []string{m.NodeName}
		if aliaser, ok := d.(driver.Aliaser); ok {
			aliases = aliaser.Aliases(driver.Ref{Name: m.NodeName, Node: newNode(m)})
		}
		if m == running && !slices.ContainsFunc(aliases, func(alias string) bool { return slices.Contains(listed[i].Aliases, alias) }) {
			f.Errorf("Node %s looks for %q, but its instance is listed as %q", m.NodeName, aliases, listed[i].Aliases)
		}
	}
}

func stoppedInstanceExists(f *fixture) {
	f.join()
	m, node := f.join()
	f.must(f.harness.Stop(f.Context(), m), "stopping an instance")
	node = f.cluster.PutNode(fakecluster.NotReady(node))
	expect(f, "InstanceExists", true)(f.instancesV2().InstanceExists(f.Context(), node))
	expect(f, "InstanceShutdown", true)(f.instancesV2().InstanceShutdown(f.Context(), node))
}

func terminatedInstanceIsGone(f *fixture) {
	_, survivor := f.join()
	m, node := f.join()
	f.must(f.harness.Terminate(f.Context(), m), "terminating an instance")
	node = f.cluster.PutNode(fakecluster.NotReady(node))
	expect(f, "InstanceExists", false)(f.instancesV2().InstanceExists(f.Context(), node))
	expect(f, "InstanceExists of the other Node", true)(f.instancesV2().InstanceExists(f.Context(), survivor))
}

func missingInstanceIsNotFound(f *fixture) {
	f.join()
	id := f.harness.MissingProviderID()
	// A name is text: none of these may match the instance above.
	for _, ref := range []driver.Ref{{ProviderID: id}, {Name: "no-such-node"}, {Name: "*"}, {Name: ".*"}} {
		if instance, err := f.cloud.Driver().Instance(f.Context(), ref); !errors.Is(err, driver.ErrNotFound) {
			f.Errorf("Instance(%+v) = %q, %v; want ErrNotFound", ref, instance.ProviderID, err)
		}
	}
	node := f.cluster.PutNode(fakecluster.NotReady(fakecluster.Node("no-such-node", id)))
	expect(f, "InstanceExists", false)(f.instancesV2().InstanceExists(f.Context(), node))
}

func errorIsNeverAbsence(f *fixture) {
	m, node := f.join()
	node = f.cluster.PutNode(fakecluster.NotReady(node))
	f.harness.SetOutage(true)
	defer f.harness.SetOutage(false)

	for _, ref := range []driver.Ref{{ProviderID: m.ProviderID}, {Name: m.NodeName}} {
		if _, err := f.cloud.Driver().Instance(f.Context(), ref); err == nil || errors.Is(err, driver.ErrNotFound) {
			f.Errorf("Instance(%+v) in an outage: error %v; want one other than ErrNotFound", ref, err)
		}
	}
	if exists, err := f.instancesV2().InstanceExists(f.Context(), node); err == nil && !exists {
		f.Errorf("a live instance is called gone in an outage")
	}
}

func failedListingIsAnError(f *fixture) {
	f.join()
	f.harness.SetOutage(true)
	defer f.harness.SetOutage(false)
	if listed, err := f.cloud.Driver().(driver.Lister).ListInstances(f.Context()); err == nil {
		f.Errorf("ListInstances in an outage gave %d instances and no error", len(listed))
	}
}

func malformedIDIsNeverGone(f *fixture) {
	f.join()
	scheme := f.cloud.ProviderName() + "://"
	for _, id := range append([]string{scheme, scheme + "/", "another-cloud:///zone/i-0123456789abcdef0", " "}, f.suite.MalformedIDs...) {
		if canonical, err := f.cloud.Driver().ParseProviderID(id); err == nil || errors.Is(err, driver.ErrNotFound) {
			f.Errorf("ParseProviderID(%q) = %q, %v; want an error other than ErrNotFound", id, canonical, err)
		}
		node := f.cluster.PutNode(fakecluster.NotReady(fakecluster.Node("malformed", id)))
		if exists, err := f.instancesV2().InstanceExists(f.Context(), node); err == nil && !exists {
			f.Errorf("the provider ID %q is called gone", id)
		}
	}
}

func lookupsHonourCancellation(f *fixture) {
	m, _ := f.join()
	if _, err := f.cloud.Driver().Instance(f.cancelled(), driver.Ref{ProviderID: m.ProviderID}); !errors.Is(err, context.Canceled) {
		f.Errorf("Instance with a cancelled context: error %v; want context.Canceled", err)
	}
}
