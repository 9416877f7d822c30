package blockdev

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// adminCommand is the kernel's struct nvme_passthru_cmd.
type adminCommand struct {
	opcode    uint8
	_         [3]uint8
	namespace uint32
	_         [16]uint8
	address   uint64
	_         uint32
	length    uint32
	_         [32]uint8 // a zero here asks about the namespace
}

const (
	adminIoctl       = 0xc0004e41 | unsafe.Sizeof(adminCommand{})<<16
	identifyOpcode   = 0x06
	identifySize     = 4096
	vendorDataOffset = 384
)

// namespaceVendorData returns nothing if the device does not answer.
func namespaceVendorData(file string, namespace uint32) string {
	f, err := os.Open(file)
	if err != nil {
		return ""
	}
	defer f.Close()
	reply := new([identifySize]byte)
	var pinner runtime.Pinner
	pinner.Pin(reply)
	defer pinner.Unpin()
	command := adminCommand{opcode: identifyOpcode, namespace: namespace, address: uint64(uintptr(unsafe.Pointer(reply))), length: identifySize}
	if status, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), adminIoctl, uintptr(unsafe.Pointer(&command))); status != 0 || errno != 0 {
		return ""
	}
	return trim(reply[vendorDataOffset:])
}
