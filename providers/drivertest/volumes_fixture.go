package drivertest

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

// VolumeVariant is one kind of volume.
type VolumeVariant struct {
	Name string
	// Driver is the CSI driver's name. Empty is the provider's default.
	Driver     string
	Parameters map[string]string
	// Size is one that the cloud makes exactly. The default is the kind's.
	Size int64
	// Zones, if set, are offered after that of the node.
	Zones []string
	// NoGuest is set for a real cloud, whose machines the harness cannot enter.
	// It leaves out the checks of the node's side.
	NoGuest bool
	// NamePrefix keeps the suite's volumes apart from others in a real cloud.
	NamePrefix string
}

// Guest is a Harness that can look from inside a machine. Drivers with volumes
// need one.
type Guest interface {
	// OpenHost starts the node's side of the named CSI driver as on m. The
	// result need only work until the next call.
	OpenHost(ctx context.Context, m Machine, name string) (driver.VolumeHost, error)
	// Devices returns the disks that m's kernel sees, the boot disk included.
	Devices(ctx context.Context, m Machine) ([]driver.BlockDevice, error)
}

// volumeFixture is a fixture with one kind of volume.
type volumeFixture struct {
	*fixture
	VolumeVariant
}

type volumeCheck struct {
	name    string
	applies func(volumeFixture) bool
	run     func(volumeFixture)
}

func always(volumeFixture) bool           { return true }
func attachable(f volumeFixture) bool     { return f.volumes().CanAttach() }
func expandable(f volumeFixture) bool     { return f.volumes().CanExpand() }
func seenFromInside(f volumeFixture) bool { return attachable(f) && !f.NoGuest }

func runVolumeChecks(t *testing.T, suite Suite, checks []volumeCheck) {
	variants := suite.Volumes
	if len(variants) == 0 {
		variants = []VolumeVariant{{Name: "default"}}
	}
	first := begin(t, suite, Variant{})
	if !first.cloud.Supports(driver.Volumes) {
		return
	}
	for _, variant := range variants {
		t.Run("Volumes/"+variant.Name, func(t *testing.T) {
			for _, c := range checks {
				if c.applies(volumeFixture{first, variant}) {
					t.Run(c.name, func(t *testing.T) {
						c.run(volumeFixture{begin(t, suite, Variant{}), variant})
					})
				}
			}
		})
	}
}

func (f volumeFixture) volumes() *volumes.Manager {
	f.Helper()
	manager, err := f.cloud.Volumes(f.Driver)
	f.must(err, "getting the volumes")
	return manager
}

// volumeNode is a machine and the zones that its volumes are asked for in.
type volumeNode struct {
	Machine
	zones []string
}

// launch starts a machine. If a neighbour is given, the two share a zone.
func (f volumeFixture) launch(neighbour ...volumeNode) volumeNode {
	f.Helper()
	attacher, ok := f.volumes().Driver().(driver.Attacher)
	if !ok {
		return volumeNode{}
	}
	for range 10 {
		m, err := f.harness.Launch(f.Context())
		f.must(err, "launching an instance")
		node, err := attacher.VolumeNode(f.Context(), m.VolumeNodeID)
		f.must(err, "reading the node "+m.VolumeNodeID)
		var zones []string
		if node.Zone != "" {
			zones = append([]string{node.Zone}, slicesx.Without(f.Zones, []string{node.Zone})...)
		}
		if len(neighbour) == 0 || slices.Equal(zones, neighbour[0].zones) {
			return volumeNode{m, zones}
		}
	}
	f.Fatalf("the harness launches no second instance in the zone of %s", neighbour[0].NodeName)
	return volumeNode{}
}

func (f volumeFixture) request(name string, near volumeNode) volumes.Request {
	size := f.Size
	if size == 0 {
		size = f.volumes().Kind().DefaultSize
	}
	return volumes.Request{Name: f.NamePrefix + "pvc-" + name, Size: volumes.Range{Least: size}, Zones: near.zones, Parameters: f.Parameters}
}

func (f volumeFixture) create(name string, near volumeNode) volumes.Created {
	f.Helper()
	created, err := f.volumes().Create(f.Context(), f.request(name, near))
	f.must(err, "creating a volume")
	return created
}

func (f volumeFixture) tryAttach(volume volumes.Created, node volumeNode) (driver.Attachment, error) {
	return f.volumes().Attach(f.Context(), volume.ID, node.VolumeNodeID, volumes.Use{Attributes: volume.Attributes})
}

func (f volumeFixture) attach(volume volumes.Created, node volumeNode) driver.Attachment {
	f.Helper()
	attachment, err := f.tryAttach(volume, node)
	f.must(err, "attaching a volume")
	return attachment
}

func (f volumeFixture) detach(volume volumes.Created, node volumeNode) {
	f.Helper()
	f.must(f.volumes().Detach(f.Context(), volume.ID, node.VolumeNodeID), "detaching a volume")
}

func (f volumeFixture) listed() map[string]driver.Volume {
	f.Helper()
	all, err := f.volumes().List(f.Context())
	f.must(err, "listing volumes")
	byID := map[string]driver.Volume{}
	for _, volume := range all {
		byID[volume.ID] = volume
	}
	return byID
}

// expectHolders checks both a single read and the listing.
func (f volumeFixture) expectHolders(when string, volume volumes.Created, nodes ...volumeNode) {
	f.Helper()
	want := slicesx.Map(nodes, func(n volumeNode) string { return n.VolumeNodeID })
	holders := func(v driver.Volume) []string {
		return slicesx.Map(v.Attachments, func(a driver.Attachment) string { return a.NodeID })
	}
	read, err := f.volumes().Get(f.Context(), volume.ID)
	f.must(err, "reading a volume "+when)
	f.equal("holders "+when, holders(read), want, anyOrder)
	listed, found := f.listed()[volume.ID]
	f.equal("the volume is listed "+when, found, true)
	f.equal("listed holders "+when, holders(listed), want, anyOrder)
}

func (f volumeFixture) expectError(doing string, err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Errorf("%s gave the error %v, want %q", doing, err, want)
	}
}

// devices names those that the node takes for the volume.
func (f volumeFixture) devices(node volumeNode, volume volumes.Created, attachment driver.Attachment) []string {
	f.Helper()
	source, err := f.host(node).Locate(f.Context(), driver.VolumeRef{ID: volume.ID, Device: attachment.Device, Attributes: volume.Attributes})
	f.must(err, "locating a volume")
	if source.Disk == nil {
		f.Fatalf("an attached volume is not located as a disk")
	}
	devices, err := f.harness.(Guest).Devices(f.Context(), node.Machine)
	f.must(err, "listing devices")
	return slicesx.Map(slicesx.Where(devices, source.Disk.Matches), func(d driver.BlockDevice) string { return d.Name })
}

func (f volumeFixture) host(node volumeNode) driver.VolumeHost {
	f.Helper()
	guest, ok := f.harness.(Guest)
	if !ok {
		f.Fatalf("the driver has volumes, so its harness must be a Guest")
	}
	host, err := guest.OpenHost(f.Context(), node.Machine, f.Driver)
	f.must(err, "starting the node's side")
	return host
}
