package drivertest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

var volumeChecks = []volumeCheck{
	{"OneNameGivesOneVolume", always, oneNameGivesOneVolume},
	{"UnknownParameterIsRefused", always, unknownParameterIsRefused},
	{"DeletionLeavesNoVolumeAndSparesOthers", always, deletionLeavesNoVolume},
	{"MalformedHandleIsRejected", always, malformedHandleIsRejected},
	{"OutageIsNeverAMissingVolume", always, outageIsNeverAMissingVolume},
	{"VolumesGrowAndNeverShrink", expandable, volumesGrow},
	{"AttachmentsComeAndGo", attachable, attachmentsComeAndGo},
	{"HeldVolumeNamesItsHolder", attachable, heldVolumeNamesItsHolder},
	{"StoppedNodeKeepsItsVolumes", attachable, stoppedNodeKeepsItsVolumes},
	{"TerminatedNodeFreesItsVolumes", attachable, terminatedNodeFreesItsVolumes},
	{"NodeKnowsItself", seenFromInside, nodeKnowsItself},
	{"EachVolumeHasItsOwnDevice", seenFromInside, eachVolumeHasItsOwnDevice},
}

func oneNameGivesOneVolume(f volumeFixture) {
	node, before := f.launch(), len(f.listed())
	first := f.create("data", node)
	req := f.request("data", node)
	f.equal("size", first.Size, req.Size.Least)
	if len(node.zones) > 0 && !slices.Contains(first.Zones, node.zones[0]) {
		f.Errorf("the volume is in the zones %q, want %s among them", first.Zones, node.zones[0])
	}
	f.restart()
	f.expectNoWrites("creating a volume again", func() {
		f.equal("the volume on the second call", f.create("data", node), first)
		req.Size.Least *= 2
		_, err := f.volumes().Create(f.Context(), req)
		f.expectError("creating it with another size", err, volumes.ErrConflict)
	})
	f.equal("number of volumes", len(f.listed()), before+1)
}

func unknownParameterIsRefused(f volumeFixture) {
	req := f.request("data", f.launch())
	req.Parameters = map[string]string{"noSuchParameter": "1"}
	maps.Copy(req.Parameters, f.Parameters)
	f.expectNoWrites("a create with an unknown parameter", func() {
		_, err := f.volumes().Create(f.Context(), req)
		if !errors.Is(err, driver.ErrInvalid) || !strings.Contains(err.Error(), "noSuchParameter") {
			f.Errorf("an unknown parameter gave the error %v, want ErrInvalid and its name", err)
		}
	})
}

func deletionLeavesNoVolume(f volumeFixture) {
	node := f.launch()
	f.create("data-kept", node) // its name starts like the other's
	before := slices.Collect(maps.Keys(f.listed()))
	doomed := f.create("data", node)
	f.must(f.volumes().Delete(f.Context(), doomed.ID), "deleting a volume")
	f.equal("volumes after the deletion", slices.Collect(maps.Keys(f.listed())), before, anyOrder)

	f.expectNoWrites("deleting what is gone", func() {
		f.must(f.volumes().Delete(f.Context(), doomed.ID), "deleting a volume that is gone")
		_, err := f.volumes().Get(f.Context(), doomed.ID)
		f.expectError("reading a deleted volume", err, driver.ErrVolumeNotFound)
		if attachable(f) {
			f.detach(doomed, node)
			_, err = f.tryAttach(doomed, node)
			f.expectError("attaching a deleted volume", err, driver.ErrVolumeNotFound)
		}
	})
	f.create("data", node) // the name is free again
}

func malformedHandleIsRejected(f volumeFixture) {
	for _, id := range []string{"", " ", "*", "..", "../..", "a?b=c", "other-cloud://volume"} {
		_, err := f.volumes().Get(f.Context(), id)
		f.expectError(fmt.Sprintf("reading the volume %q", id), err, volumes.ErrMalformedID)
	}
}

func outageIsNeverAMissingVolume(f volumeFixture) {
	node := f.launch()
	volume := f.create("data", node)
	f.harness.SetOutage(true)
	_, getErr := f.volumes().Get(f.Context(), volume.ID)
	_, listErr := f.volumes().List(f.Context())
	results := map[string]error{"Get": getErr, "List": listErr, "Delete": f.volumes().Delete(f.Context(), volume.ID)}
	if attachable(f) {
		results["Detach"] = f.volumes().Detach(f.Context(), volume.ID, node.VolumeNodeID)
	}
	f.harness.SetOutage(false)
	for call, err := range results {
		if err == nil || errors.Is(err, driver.ErrVolumeNotFound) {
			f.Errorf("in an outage %s gave the error %v", call, err)
		}
	}
}

func volumesGrow(f volumeFixture) {
	node := f.launch()
	volume := f.create("data", node)
	if attachable(f) {
		f.attach(volume, node)
	}
	expand := func(to int64) {
		size, err := f.volumes().Expand(f.Context(), volume.ID, volumes.Range{Least: to})
		f.must(err, "growing a volume")
		f.equal("size", size, 2*volume.Size)
	}
	expand(2 * volume.Size)
	f.equal("listed size", f.listed()[volume.ID].Size, 2*volume.Size)
	f.restart()
	f.expectNoWrites("growing a volume that is large enough", func() {
		expand(2 * volume.Size)
		expand(volume.Size)
	})
}

func attachmentsComeAndGo(f volumeFixture) {
	node := f.launch()
	volume, other := f.create("data", node), f.create("other", node)
	f.expectHolders("at first", volume)
	attachment := f.attach(volume, node)
	f.attach(other, node)
	f.expectHolders("after an attach", volume, node)

	f.restart()
	f.expectNoWrites("attaching again", func() { f.equal("the attachment", f.attach(volume, node), attachment) })
	f.detach(volume, node)
	f.expectHolders("after a detach", volume)
	f.expectHolders("after another volume's detach", other, node)
	f.expectNoWrites("detaching again", func() { f.detach(volume, node) })
}

func heldVolumeNamesItsHolder(f volumeFixture) {
	holder := f.launch()
	next, volume := f.launch(holder), f.create("data", holder)
	f.attach(volume, holder)
	f.restart()
	f.expectNoWrites("taking a held volume", func() {
		_, attachErr := f.tryAttach(volume, next)
		for _, err := range []error{attachErr, f.volumes().Delete(f.Context(), volume.ID)} {
			if !errors.Is(err, volumes.ErrInUse) || !strings.Contains(err.Error(), holder.VolumeNodeID) {
				f.Errorf("taking a held volume gave the error %v, want ErrInUse and %s", err, holder.VolumeNodeID)
			}
		}
		f.detach(volume, next)
	})
	f.detach(volume, holder)
	f.attach(volume, next)
	f.expectHolders("after a move", volume, next)
}

func stoppedNodeKeepsItsVolumes(f volumeFixture) {
	node := f.launch()
	volume := f.create("data", node)
	f.attach(volume, node)
	f.must(f.harness.Stop(f.Context(), node.Machine), "stopping an instance")
	f.expectHolders("on a stopped node", volume, node)
	f.detach(volume, node)
	f.expectHolders("after a detach from a stopped node", volume)
}

func terminatedNodeFreesItsVolumes(f volumeFixture) {
	node := f.launch()
	next, volume := f.launch(node), f.create("data", node)
	f.attach(volume, node)
	f.must(f.harness.Terminate(f.Context(), node.Machine), "terminating an instance")
	f.expectHolders("after its node's termination", volume)
	f.detach(volume, node)
	_, err := f.tryAttach(volume, node)
	f.expectError("attaching to a terminated node", err, driver.ErrNotFound)
	f.attach(volume, next)
}

func nodeKnowsItself(f volumeFixture) {
	for range 2 {
		node := f.launch()
		host := f.host(node)
		f.equal("the node's kind of volume", host.Kind(), f.volumes().Kind())
		local, err := host.LocalNode(f.Context(), node.NodeName)
		f.must(err, "identifying the node")
		f.equal("node ID", local.ID, node.VolumeNodeID)
		if len(node.zones) > 0 {
			f.equal("the node's zone", local.Topology[host.Kind().ZoneKeys[0]], node.zones[0])
		}
	}
}

func eachVolumeHasItsOwnDevice(f volumeFixture) {
	node := f.launch()
	var created []volumes.Created
	for _, name := range []string{"data", "data-1", "data-10", "logs"} {
		created = append(created, f.create(name, node))
	}
	attachments := make([]driver.Attachment, len(created))
	var all errgroup.Group
	for i, volume := range created {
		all.Go(func() (err error) {
			attachments[i], err = f.tryAttach(volume, node)
			return err
		})
	}
	f.must(all.Wait(), "attaching volumes at once")
	expectDistinct := func(when string) {
		var names []string
		for i, volume := range created {
			matches := f.devices(node, volume, attachments[i])
			f.equal(fmt.Sprintf("devices of %s %s (%q)", volume.ID, when, matches), len(matches), 1)
			names = append(names, matches...)
		}
		f.equal("distinct devices "+when, len(slicesx.SortedSet(names)), len(created))
	}
	expectDistinct("after attaches at once")

	f.detach(created[0], node)
	f.equal("devices of a detached volume", f.devices(node, created[0], attachments[0]), []string(nil))
	created = append(created, f.create("newcomer", node))
	attachments = append(attachments, f.attach(created[len(created)-1], node))
	attachments[0] = f.attach(created[0], node)
	expectDistinct("after a detach and a new attach")
}
