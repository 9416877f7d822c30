package csi_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"

	"github.com/cloudkeel/cloudkeel/internal/csi/csitest"
	"github.com/cloudkeel/cloudkeel/internal/memorytest"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

func TestCSISanity(t *testing.T) {
	csitest.Sanity(t, func(*testing.T) csitest.Harness { return &memorytest.Harness{} }, drivertest.VolumeVariant{Name: "memory"})
}

// rig has one volume attached, as vdb.
type rig struct {
	csitest.Driver
	cloud *memorytest.Harness
	data  *claim
}

func newRig(t *testing.T, fsType string) rig {
	r := rig{cloud: &memorytest.Harness{}}
	r.Driver = csitest.Start(t, r.cloud, "")
	r.data = r.attached(t, "data", fsType)
	return r
}

func (r rig) attached(t *testing.T, name, fsType string) *claim {
	c := newClaim(t, r.Client, r.Instance.VolumeNodeID, name, csitest.FileSystem(fsType))
	must(t, c.attach())
	return c
}

func (r rig) file(device string) string { return filepath.Join(r.Machine.Dir, device) }

func (r rig) untouched(t *testing.T) {
	t.Helper()
	equal(t, "commands", r.Machine.Commands(), []string(nil))
	equal(t, "mounts", len(r.Machine.Mounter.GetLog()), 0)
}

func TestOnlyABlankDeviceIsFormatted(t *testing.T) {
	r := newRig(t, "")
	must(t, errors.Join(r.data.stage(), r.data.stage(), r.data.unstage(), r.data.stage()))
	equal(t, "commands", r.Machine.Commands(), []string{"mkfs.ext4 -F -m0 vdb", "fsck -a vdb"})
}

func TestDeviceWithOtherContentIsLeftAlone(t *testing.T) {
	for _, content := range []string{"TYPE=xfs", "TYPE=crypto_LUKS", "PTTYPE=gpt"} {
		r := newRig(t, "ext4")
		r.Machine.Formats.Store(r.file("vdb"), content)
		fails(t, r.data.stage(), codes.FailedPrecondition, "not ext4")
		r.untouched(t)
	}
}

func TestUnnamedFileSystemIsTheOneOnTheDevice(t *testing.T) {
	r := newRig(t, "")
	r.Machine.Formats.Store(r.file("vdb"), "TYPE=xfs")
	must(t, r.data.stage())
	equal(t, "file system", r.Machine.Mounter.GetLog()[0].FSType, "xfs")
}

func TestFileSystemNameIsNeverACommand(t *testing.T) {
	r := newRig(t, "../../bin/sh")
	fails(t, r.data.stage(), codes.InvalidArgument, "not one of")
	r.untouched(t)
}

func TestNoDeviceIsUsedUnlessItAloneMatches(t *testing.T) {
	for want, disks := range map[string][]driver.BlockDevice{
		`none of this node's disks: vdb ["disk/other"]`: {{Name: "vdb", Serials: []string{"disk/other"}}},
		"several disks": {{Name: "vdb", Serials: []string{"disk/data"}}, {Name: "vdc", Serials: []string{"disk/data"}}},
	} {
		r := newRig(t, "")
		r.Machine.Disks = func() ([]driver.BlockDevice, error) { return disks, nil }
		fails(t, r.data.stage(), codes.Aborted, want)
		r.untouched(t)
	}
}

func TestDeviceThatAppearsLateIsWaitedFor(t *testing.T) {
	r := newRig(t, "")
	attached, looks := r.Machine.Disks, 0
	r.Machine.Disks = func() ([]driver.BlockDevice, error) {
		if looks++; looks < 10 {
			return nil, nil
		}
		return attached()
	}
	must(t, r.data.stage())
	equal(t, "commands", r.Machine.Commands(), []string{"mkfs.ext4 -F -m0 vdb"})
}

func TestMissingPartitionNeverFallsBackOnTheDisk(t *testing.T) {
	r := newRig(t, "")
	r.data.attributes = map[string]string{"partition": "1"}
	fails(t, r.data.stage(), codes.Aborted, "no partition")
	r.untouched(t)
}

func TestPodNeverGetsABareDirectoryOrAnotherVolume(t *testing.T) {
	r := newRig(t, "")
	fails(t, r.data.publish(false), codes.FailedPrecondition, "not staged")
	other := r.attached(t, "other", "")
	must(t, errors.Join(other.stage(), other.publish(false)))
	own := r.data.staging
	r.data.staging = other.staging
	fails(t, r.data.stage(), codes.AlreadyExists, "vdc is mounted")
	fails(t, r.data.publish(false), codes.FailedPrecondition, "vdc is staged")
	r.data.staging, r.data.target = own, other.target
	must(t, r.data.stage())
	fails(t, r.data.publish(false), codes.AlreadyExists, "another way")
}

func TestWritableMountIsNotPassedOffAsReadOnly(t *testing.T) {
	r := newRig(t, "")
	must(t, errors.Join(r.data.stage(), r.data.publish(false)))
	fails(t, r.data.publish(true), codes.AlreadyExists, "another way")
}

func TestMountOfAVanishedDeviceIsReplaced(t *testing.T) {
	r := newRig(t, "")
	must(t, r.data.stage())
	must(t, os.Remove(r.file("vdb")))
	r.Machine.Disks = func() ([]driver.BlockDevice, error) {
		return []driver.BlockDevice{{Name: "vdc", Serials: []string{r.data.id}}}, nil
	}
	must(t, r.data.stage())
	points, _ := r.Machine.Mounter.List()
	equal(t, "mounts", len(points), 1)
	equal(t, "device", points[0].Device, r.file("vdc"))
}

func TestUnstageIsNotDoneWhileTheDeviceIsHeld(t *testing.T) {
	r := newRig(t, "")
	must(t, r.data.stage())
	r.Machine.Pinned.Store(r.file("vdb"), true)
	for range 2 {
		fails(t, r.data.unstage(), codes.Aborted, "still mounted or open")
	}
	r.Machine.Pinned.Clear()
	must(t, r.data.unstage())
}

func TestUnpublishDeletesNoData(t *testing.T) {
	r := newRig(t, "")
	must(t, os.MkdirAll(filepath.Join(r.data.target, "data"), 0o700))
	fails(t, r.data.unpublish(), codes.Unavailable, "not empty")
}

func TestGrowingResizesTheFileSystem(t *testing.T) {
	r := newRig(t, "")
	must(t, errors.Join(r.data.stage(), r.data.publish(false), r.data.grow(2*driver.GiB)))
	equal(t, "last command", r.Machine.Commands()[1], "resize2fs vdb")
}

func TestHeldVolumeIsAFailedPreconditionThatNamesTheHolder(t *testing.T) {
	r := newRig(t, "")
	next, err := r.cloud.Launch(t.Context())
	must(t, err)
	r.data.node = next.VolumeNodeID
	fails(t, r.data.attach(), codes.FailedPrecondition, r.Instance.VolumeNodeID)
	r.data.node = "" // all of them
	must(t, r.data.detach())
	r.data.node = next.VolumeNodeID
	must(t, r.data.attach())
}

func TestCreateOfUnknownOutcomeIsNotFinal(t *testing.T) {
	r := newRig(t, "")
	r.cloud.SetOutage(true)
	_, err := r.CreateVolume(t.Context(), &spec.CreateVolumeRequest{Name: "new", VolumeCapabilities: []*spec.VolumeCapability{csitest.Raw()}})
	fails(t, err, codes.Unavailable, "outage")
}

func TestCreateRefusesWhatItCannotDo(t *testing.T) {
	r := newRig(t, "")
	many := csitest.FileSystem("")
	many.AccessMode.Mode = spec.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER
	for want, req := range map[string]*spec.CreateVolumeRequest{
		"several nodes":         {VolumeCapabilities: []*spec.VolumeCapability{many}},
		"snapshots":             {VolumeContentSource: &spec.VolumeContentSource{}},
		"VolumeAttributesClass": {MutableParameters: map[string]string{"type": "fast"}},
	} {
		req.Name, req.VolumeCapabilities = "new", append(req.VolumeCapabilities, csitest.Raw())
		fails(t, errOf(r.CreateVolume(t.Context(), req)), codes.InvalidArgument, want)
	}
}

func TestVolumeGoesToThePreferredZone(t *testing.T) {
	r := newRig(t, "")
	in := func(zone string) *spec.Topology {
		return &spec.Topology{Segments: map[string]string{"topology.kubernetes.io/zone": zone}}
	}
	for _, zone := range []string{"a", "b"} {
		created, err := r.CreateVolume(t.Context(), &spec.CreateVolumeRequest{
			Name: zone, VolumeCapabilities: []*spec.VolumeCapability{csitest.Raw()},
			AccessibilityRequirements: &spec.TopologyRequirement{Requisite: []*spec.Topology{in("a"), in("b"), in("c")}, Preferred: []*spec.Topology{in(zone)}},
		})
		must(t, err)
		equal(t, "topology", created.Volume.AccessibleTopology[0].Segments, in(zone).Segments)
	}
}

func TestPagingOutlivesAnotherListing(t *testing.T) {
	r := newRig(t, "")
	r.attached(t, "more", "")
	first, err := r.ListVolumes(t.Context(), &spec.ListVolumesRequest{MaxEntries: 1})
	must(t, err)
	must(t, errOf(r.ListVolumes(t.Context(), &spec.ListVolumesRequest{})))
	second, err := r.ListVolumes(t.Context(), &spec.ListVolumesRequest{MaxEntries: 1, StartingToken: first.NextToken})
	must(t, err)
	equal(t, "pages", []string{first.Entries[0].Volume.VolumeId, second.Entries[0].Volume.VolumeId, second.NextToken}, []string{"disk/data", "disk/more", ""})
}
