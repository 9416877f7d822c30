package operator_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/operator"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/memory"
)

func (w *world) examine(failures int, rows ...string) {
	w.Helper()
	var d operator.Diagnosis
	w.session(true).Examine(w.Context(), &d)
	w.equal("failures in\n"+d.Table(), d.Count(operator.Failed), failures)
	w.shows(d.Table(), rows...)
	for _, f := range d.Findings {
		if (f.Status == operator.Failed || f.Status == operator.Warning) && f.Cure == "" {
			w.Errorf("%q names no cure", f.Check)
		}
	}
}

func TestDoctorSaysWhatItCouldNotCheck(t *testing.T) {
	w := newWorld(t, "prod")
	w.serve("web")
	w.examine(0, "ok Nodes 2 of 2 map", `marked "prod", from --cluster-name`, "unchecked write permissions")
}

func TestDoctorWarnsOfADefaultClusterName(t *testing.T) {
	newWorld(t, "kubernetes").examine(0, "warning cluster identity")
}

func TestDoctorBlamesTheCredentialsOnce(t *testing.T) {
	w := newWorld(t, "prod")
	w.cloud.SetOutage(errors.New("bad token"))
	w.examine(1, "FAILED credentials the cloud is down: bad token", "unchecked identity, Nodes and Services")
}

// diskless denies the listing of volumes.
type diskless struct {
	*memory.Driver
	disks deniedDisks
}

type deniedDisks struct{ driver.VolumeDriver }

func (d diskless) VolumeDrivers() []driver.VolumeDriver { return []driver.VolumeDriver{d.disks} }

func (deniedDisks) ListVolumes(context.Context) ([]driver.Volume, error) {
	return nil, driver.ErrForbidden
}

func TestDoctorOnlyWarnsOfVolumesThatCannotBeListed(t *testing.T) {
	w := newWorld(t, "prod")
	w.examine(0, "ok listing the volumes of memory.cloudkeel.io")
	w.driver = diskless{w.cloud, deniedDisks{w.cloud.VolumeDrivers()[0]}}
	w.examine(0, "warning listing the volumes of memory.cloudkeel.io permission denied", "Only ccm csi needs this")
}

func TestDoctorWeighsEachPermission(t *testing.T) {
	w := newWorld(t, "prod")
	gives := func(err error) func(context.Context) error { return func(context.Context) error { return err } }
	w.driver = twisted{Driver: w.cloud, checks: []driver.Check{
		{Name: "needed", Run: gives(driver.ErrForbidden)},
		{Name: "optional", Run: gives(driver.ErrForbidden), Without: "It is slower."},
		{Name: "untried", Run: gives(driver.ErrUnchecked)},
		{Name: "broken", Run: gives(errors.New("no such router")), Cure: "Name a router."},
		{Name: "unused", Run: gives(driver.ErrForbidden), Needs: driver.Keys},
	}}
	w.examine(2, "Cure: Allow needed", "warning optional Denied. It is slower.", "unchecked untried", "Cure: Name a router.", "unchecked permissions for keys")
}

func TestDoctorGroupsTheNodesThatHaveNoInstance(t *testing.T) {
	w := newWorld(t, "prod")
	for i := range 12 {
		name := fmt.Sprintf("lost-%02d", i)
		w.PutNode(fakecluster.Node(name, memory.ProviderID(name)))
	}
	w.PutNode(fakecluster.Node("misnamed", ""))
	w.PutNode(fakecluster.Node("foreign", "other://x"))
	w.examine(3, "lost-04 and 7 more", "No instance has the name of misnamed", "The provider ID is unusable on foreign")
}

func TestDoctorFindsAServiceWhoseLoadBalancerIsLost(t *testing.T) {
	w := newWorld(t, "prod")
	web := w.serve("web")
	w.abandon(web)
	web.UID = "another"
	w.PutService(web)
	w.examine(1, "no load balancer, for default/web")
}
