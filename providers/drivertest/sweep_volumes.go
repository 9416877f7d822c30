package drivertest

import (
	"maps"
	"slices"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

var volumeFaultChecks = []volumeCheck{{"VolumesSurviveAFaultAtAnyCall", always, volumesSurviveAFaultAtAnyCall}}

func volumesSurviveAFaultAtAnyCall(f volumeFixture) {
	f.sweepVolumes("create", prepareVolumeCreation)
	f.sweepVolumes("delete", prepareVolumeDeletion)
	if expandable(f) {
		f.sweepVolumes("grow", prepareGrowth)
	}
	if attachable(f) {
		f.sweepVolumes("attach", prepareAttach)
		f.sweepVolumes("detach", prepareDetach)
	}
}

// sweepVolumes runs each task beside another user's volume, which must outlive it.
func (f volumeFixture) sweepVolumes(name string, prepare func(volumeFixture, volumeNode) task) {
	f.sweep(name, func(plain *fixture) (task, []string) {
		f := volumeFixture{plain, f.VolumeVariant}
		node := f.launch()
		bystander := f.create("bystander", node)
		if attachable(f) {
			f.attach(bystander, node)
		}
		before, empty := f.handles(), f.resources()
		work := prepare(f, node)
		remove := work.remove
		work.remove = func() {
			remove()
			f.equal("volumes in the end", f.handles(), before)
			if attachable(f) {
				f.expectHolders("of another volume", bystander, node)
			}
		}
		return work, empty
	})
}

func (f volumeFixture) handles() []string { return slices.Sorted(maps.Keys(f.listed())) }

func (f volumeFixture) deleteVolume(id string) {
	f.Helper()
	f.must(f.volumes().Delete(f.Context(), id), "deleting a volume")
}

// An unanswered create gives no handle, so its volume is found by listing.
func prepareVolumeCreation(f volumeFixture, node volumeNode) task {
	before := f.handles()
	var created volumes.Created
	return task{
		do: func() (err error) {
			created, err = f.volumes().Create(f.Context(), f.request("data", node))
			return err
		},
		verify: func() {
			f.equal("new volumes", slicesx.Without(f.handles(), before), []string{created.ID})
			f.expectNoWrites("creating it again", func() { f.equal("the volume", f.create("data", node), created) })
		},
		remove: func() {
			for _, id := range slicesx.Without(f.handles(), before) {
				f.deleteVolume(id)
			}
		},
	}
}

func prepareVolumeDeletion(f volumeFixture, node volumeNode) task {
	volume := f.create("data", node)
	return task{
		do:      func() error { return f.volumes().Delete(f.Context(), volume.ID) },
		verify:  func() { f.equal("the volume is listed", slices.Contains(f.handles(), volume.ID), false) },
		remove:  func() {},
		deletes: true,
	}
}

func prepareGrowth(f volumeFixture, node volumeNode) task {
	volume := f.create("data", node)
	return task{
		do: func() error {
			_, err := f.volumes().Expand(f.Context(), volume.ID, volumes.Range{Least: 2 * volume.Size})
			return err
		},
		verify: func() { f.equal("size", f.listed()[volume.ID].Size, 2*volume.Size) },
		remove: func() { f.deleteVolume(volume.ID) },
	}
}

func prepareAttach(f volumeFixture, node volumeNode) task {
	volume := f.create("data", node)
	return task{
		do: func() error {
			_, err := f.tryAttach(volume, node)
			return err
		},
		verify: func() { f.expectHolders("once it is attached", volume, node) },
		remove: func() {
			f.detach(volume, node)
			f.deleteVolume(volume.ID)
		},
	}
}

func prepareDetach(f volumeFixture, node volumeNode) task {
	volume := f.create("data", node)
	f.attach(volume, node)
	return task{
		do:      func() error { return f.volumes().Detach(f.Context(), volume.ID, node.VolumeNodeID) },
		verify:  func() { f.expectHolders("once it is detached", volume) },
		remove:  func() { f.deleteVolume(volume.ID) },
		deletes: true,
	}
}
