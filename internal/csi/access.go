package csi

import (
	"fmt"

	spec "github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

// access is a CSI volume capability.
type access struct{ raw, manyNodes, readOnly bool }

func parseAccess(capability *spec.VolumeCapability) (access, error) {
	a := access{raw: capability.GetBlock() != nil}
	switch capability.GetAccessMode().GetMode() {
	case spec.VolumeCapability_AccessMode_UNKNOWN:
		return a, needs("volume capability with an access mode", false)
	case spec.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY:
		a.readOnly = true
	case spec.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY:
		a.manyNodes, a.readOnly = true, true
	case spec.VolumeCapability_AccessMode_MULTI_NODE_SINGLE_WRITER, spec.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER:
		a.manyNodes = true
	}
	return a, needs("access type", a.raw || capability.GetMount() != nil)
}

// sharing checks that the volumes can be used in all the given ways, and reports
// whether that takes a shareable one.
func sharing(m *volumes.Manager, capabilities ...*spec.VolumeCapability) (shareable bool, err error) {
	for _, capability := range capabilities {
		a, err := parseAccess(capability)
		switch {
		case err != nil:
			return false, err
		case a.raw && !m.CanAttach():
			return false, fmt.Errorf("%w: a share has no block device", driver.ErrInvalid)
		case !a.manyNodes || a.readOnly && m.Kind().SharedReads:
		case !m.Kind().SharedWrites:
			return false, fmt.Errorf("%w: several nodes cannot use a volume of %s in this way", driver.ErrInvalid, m.Kind().Name)
		case m.CanAttach() && !a.raw && !a.readOnly:
			return false, fmt.Errorf("%w: several nodes would corrupt a file system on one disk; use volumeMode Block", driver.ErrInvalid)
		default:
			shareable = true
		}
	}
	return shareable, needs("volume capability", len(capabilities) > 0)
}
