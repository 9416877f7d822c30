package drivertest_test

import (
	"slices"
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/memorytest"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
	"github.com/cloudkeel/cloudkeel/providers/memory"
)

type soundDisks interface {
	driver.VolumeDriver
	driver.Attacher
	driver.Expander
}

// flawedDisks is the memory driver's volumes, and their node side, with one flaw.
type flawedDisks struct {
	soundDisks
	driver.VolumeHost
	cloud *memory.Driver
	flaw  string
}

func (d flawedDisks) Kind() driver.VolumeKind { return memory.Host{}.Kind() }

func (d flawedDisks) ParseVolumeID(id string) (string, error) {
	if d.flaw == "accepts any handle" {
		return id, nil
	}
	return d.soundDisks.ParseVolumeID(id)
}

func (d flawedDisks) Volume(c ctx, id string) (driver.Volume, error) {
	volume, err := d.soundDisks.Volume(c, id)
	if err != nil && d.flaw == "takes any error for absence" {
		err = driver.ErrVolumeNotFound
	}
	return volume, err
}

func (d flawedDisks) ListVolumes(c ctx) ([]driver.Volume, error) {
	all, err := d.soundDisks.ListVolumes(c)
	for i, volume := range all {
		all[i].Attachments = slices.DeleteFunc(volume.Attachments, func(a driver.Attachment) bool {
			holder, _ := d.cloud.Instance(c, driver.Ref{Name: a.NodeID})
			return d.flaw == "lists no holders" || d.flaw == "overlooks stopped holders" && holder.State == driver.Stopped
		})
	}
	return all, err
}

func (d flawedDisks) PlanVolume(c ctx, req driver.VolumeRequest) (driver.VolumePlan, error) {
	if d.flaw == "drops parameters" {
		req.Parameters = nil
	}
	plan, err := d.soundDisks.PlanVolume(c, req)
	if d.flaw == "never finds a volume by name" {
		plan.Existing = nil
	}
	return plan, err
}

func (d flawedDisks) DeleteVolume(c ctx, volume driver.Volume) error {
	if d.flaw == "deletes by prefix" {
		_ = d.soundDisks.DeleteVolume(c, driver.Volume{ID: volume.ID + "-kept"})
	}
	return d.soundDisks.DeleteVolume(c, volume)
}

func (d flawedDisks) ExpandVolume(c ctx, volume driver.Volume, size int64) error {
	if d.flaw == "grows too far" {
		size += driver.GiB
	}
	return d.soundDisks.ExpandVolume(c, volume, size)
}

func (d flawedDisks) VolumeNode(c ctx, id string) (driver.VolumeNode, error) {
	node, err := d.soundDisks.VolumeNode(c, id)
	if err != nil && d.flaw == "finds terminated nodes" {
		return driver.VolumeNode{ID: id}, nil
	}
	return node, err
}

func (d flawedDisks) LocalNode(c ctx, name string) (driver.LocalNode, error) {
	node, err := d.VolumeHost.LocalNode(c, name)
	if d.flaw == "takes every node for the first" {
		node.ID = "node-1"
	}
	return node, err
}

func (d flawedDisks) Locate(c ctx, ref driver.VolumeRef) (driver.Source, error) {
	if d.flaw == "takes any data disk" {
		return driver.Source{Disk: &driver.Disk{Matches: func(d driver.BlockDevice) bool { return d.Name != "vda" }}}, nil
	}
	return d.VolumeHost.Locate(c, ref)
}

type flawedCloud struct {
	*memory.Driver
	flaw string
}

func (c flawedCloud) VolumeDrivers() []driver.VolumeDriver {
	return []driver.VolumeDriver{flawedDisks{soundDisks: c.Driver.VolumeDrivers()[0].(soundDisks), cloud: c.Driver, flaw: c.flaw}}
}

type flawedDisksHarness struct {
	*memorytest.Harness
	flaw string
}

func (h flawedDisksHarness) Open(_ ctx, opts ...providers.Option) (*providers.Cloud, error) {
	return providers.New(memory.Name, func(driver.Env) (driver.Driver, error) { return flawedCloud{&h.Driver, h.flaw}, nil }, opts...)
}

func (h flawedDisksHarness) OpenHost(c ctx, m drivertest.Machine, name string) (driver.VolumeHost, error) {
	host, err := h.Harness.OpenHost(c, m, name)
	return flawedDisks{VolumeHost: host, flaw: h.flaw}, err
}

func TestEveryVolumeCheckCatchesABrokenDriver(t *testing.T) {
	run := func(flaw string) (map[string][]string, []string) {
		return drivertest.VolumeFailures(t, func() drivertest.Harness { return flawedDisksHarness{&memorytest.Harness{}, flaw} })
	}
	failures, unproven := run("none")
	if len(failures) > 0 {
		t.Fatalf("a sound driver fails: %q", failures)
	}
	for flaw, caughtBy := range map[string][]string{
		"never finds a volume by name":   {"OneNameGivesOneVolume"},
		"drops parameters":               {"UnknownParameterIsRefused"},
		"deletes by prefix":              {"DeletionLeavesNoVolumeAndSparesOthers"},
		"accepts any handle":             {"MalformedHandleIsRejected"},
		"takes any error for absence":    {"OutageIsNeverAMissingVolume", "VolumesSurviveAFaultAtAnyCall"},
		"grows too far":                  {"VolumesGrowAndNeverShrink"},
		"lists no holders":               {"AttachmentsComeAndGo", "HeldVolumeNamesItsHolder"},
		"overlooks stopped holders":      {"StoppedNodeKeepsItsVolumes"},
		"finds terminated nodes":         {"TerminatedNodeFreesItsVolumes"},
		"takes every node for the first": {"NodeKnowsItself"},
		"takes any data disk":            {"EachVolumeHasItsOwnDevice"},
	} {
		failures, _ := run(flaw)
		for _, check := range caughtBy {
			if len(failures[check]) == 0 {
				t.Errorf("%s passes a driver that %s", check, flaw)
			}
		}
		unproven = slices.DeleteFunc(unproven, func(check string) bool { return slices.Contains(caughtBy, check) })
	}
	if len(unproven) > 0 {
		t.Errorf("no broken driver shows that these can fail: %q", unproven)
	}
}
