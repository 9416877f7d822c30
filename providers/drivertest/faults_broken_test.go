package drivertest_test

import (
	"errors"
	"net/netip"
	"reflect"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/memory"
)

// hiddenFlaws do not show while every call works and nobody meddles.
var hiddenFlaws = []brokenDriver{
	{"takes unseen for terminated", []string{"LaggingReadsDeleteNoNode", "WrongAccountDeletesNoNode", "WrongAccountIsNeverAbsence"},
		misreads(func(ref driver.Ref, i *driver.Instance, err error) error {
			if errors.Is(err, driver.ErrNotFound) {
				i.ProviderID, i.State, err = ref.ProviderID, driver.Terminated, nil
			}
			return err
		})},
	{"ignores a failed write", []string{"SurvivesAFaultAtAnyCall"}, misapplies(func(c ctx, _ *memory.Driver, change driver.Change) error {
		_ = change.Apply(c)
		return nil
	})},
	{"leaves a part that no plan finds", []string{"SurvivesAFaultAtAnyCall", "RandomHistoriesConverge"},
		misapplies(func(c ctx, d *memory.Driver, change driver.Change) error {
			scaffold := netip.PrefixFrom(netip.AddrFrom4([4]byte{192, 0, 2, byte(d.Writes())}), 32)
			if err := d.CreateRoute(c, driver.RouteRequest{Destination: scaffold}); err != nil {
				return err
			}
			if err := change.Apply(c); err != nil {
				return err
			}
			return d.DeleteRoute(c, "", driver.Route{Destination: scaffold})
		})},
	{"makes a duplicate after a lost reply", []string{"SurvivesAFaultAtAnyCall"}, flaw{plan: func(c ctx, d *memory.Driver, req request) (driver.Plan, error) {
		plan, err := d.PlanLoadBalancer(c, req)
		if req.Intent == driver.IntentEnsure && plan.Exists && !hasAddress(req.Service) {
			req.Service = req.Service.DeepCopy()
			req.Service.UID += "-again"
			err = applyAll(c, d, req)
		}
		return plan, err
	}}},
	{"trusts its memory of the cloud", []string{"RandomHistoriesConverge"}, flaw{plan: func(c ctx, d *memory.Driver, req request) (driver.Plan, error) {
		plan, err := d.PlanLoadBalancer(c, req)
		if req.Intent == driver.IntentEnsure && !plan.Exists && hasAddress(req.Service) && reflect.DeepEqual(req.Previous.Spec, req.Service.Spec) {
			plan.Changes = nil
		}
		return plan, err
	}}},
}

func hasAddress(service *v1.Service) bool { return len(service.Status.LoadBalancer.Ingress) > 0 }

// misapplies has apply make each change.
func misapplies(apply func(ctx, *memory.Driver, driver.Change) error) flaw {
	return flaw{plan: func(c ctx, d *memory.Driver, req request) (driver.Plan, error) {
		plan, err := d.PlanLoadBalancer(c, req)
		for i, change := range slices.Clone(plan.Changes) {
			plan.Changes[i].Apply = func(c ctx) error { return apply(c, d, change) }
		}
		return plan, err
	}}
}
