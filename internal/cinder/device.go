package cinder

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// virtioSerialLength is where virtio, and older QEMU's SCSI, cut a serial. Of a
// random UUID that leaves 64 random bits.
const virtioSerialLength = 20

// BySerial recognises the disk that reports a volume's ID: whole, cut short, or
// as its WWN.
func BySerial(handle string) (func(driver.BlockDevice) bool, error) {
	id, err := Service{}.ParseVolumeID(handle)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	serials := []string{id, id[:virtioSerialLength], strings.ReplaceAll(id, "-", "")}
	return func(device driver.BlockDevice) bool {
		return slices.ContainsFunc(device.Serials, func(serial string) bool { return slices.Contains(serials, strings.ToLower(serial)) })
	}, nil
}
