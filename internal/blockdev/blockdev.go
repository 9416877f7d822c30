// Package blockdev reads a Linux machine's disks from sysfs. It takes nothing
// from udev, whose links can be absent or stale.
package blockdev

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const sectorSize = 512 // of sysfs, whatever the disk's own

// Device is a whole disk.
type Device struct {
	driver.BlockDevice
	// File is the device file, and Number its "major:minor".
	File, Number string
	Size         int64
	ReadOnly     bool
	// Partitions holds device files by partition number.
	Partitions map[string]string
}

// Sysfs is a kernel, by where it shows its devices.
type Sysfs struct{ Sys, Dev string }

// Local is this machine's kernel.
var Local = Sysfs{Sys: "/sys", Dev: "/dev"}

// Devices returns the disks that have a medium. One that vanishes meanwhile is
// left out, or has nothing to be matched by.
func (s Sysfs) Devices() ([]Device, error) {
	entries, err := os.ReadDir(filepath.Join(s.Sys, "block"))
	if err != nil {
		return nil, fmt.Errorf("listing block devices: %w", err)
	}
	var devices []Device
	for _, entry := range entries {
		dir := directory(filepath.Join(s.Sys, "block", entry.Name()))
		if dir.number("size") > 0 && dir.text("hidden") != "1" {
			devices = append(devices, s.describe(entry.Name(), dir))
		}
	}
	return devices, nil
}

func (s Sysfs) describe(name string, dir directory) Device {
	device := Device{
		BlockDevice: driver.BlockDevice{
			Name: name, Serials: serials(dir), Vendor: dir.text("device/vendor"), Model: dir.text("device/model"),
			Path: "/sys" + strings.TrimPrefix(dir.resolve("."), directory(s.Sys).resolve(".")),
		},
		File: filepath.Join(s.Dev, name), Number: dir.text("dev"), Size: dir.number("size") * sectorSize, ReadOnly: dir.text("ro") == "1",
		Partitions: map[string]string{},
	}
	if namespace := dir.number("nsid"); namespace > 0 {
		device.Unit, device.VendorData = int(namespace), namespaceVendorData(device.File, uint32(namespace))
	} else if address := strings.Split(filepath.Base(dir.resolve("device")), ":"); len(address) == 4 { // host:channel:target:LUN
		device.Unit, _ = strconv.Atoi(address[3])
	}
	children, _ := os.ReadDir(string(dir))
	for _, child := range children {
		if strings.HasPrefix(child.Name(), name) {
			device.Partitions[dir.text(child.Name()+"/partition")] = filepath.Join(s.Dev, child.Name())
		}
	}
	return device
}

func serials(dir directory) []string {
	all := []string{dir.text("serial"), dir.text("device/serial"), unitSerial(dir.bytes("device/vpd_pg80"))}
	for _, binary := range []string{"uuid", "nguid", "eui"} {
		all = append(all, strings.NewReplacer("-", "", " ", "").Replace(dir.text(binary)))
	}
	all = append(all, designators(dir.bytes("device/vpd_pg83"))...)
	return slices.DeleteFunc(all, func(serial string) bool { return serial == "" })
}

// Rescan has the SCSI hosts look for disks that they were not told of. It is
// best effort: most kernels need none.
func (s Sysfs) Rescan() {
	hosts := filepath.Join(s.Sys, "class", "scsi_host")
	entries, _ := os.ReadDir(hosts)
	for _, entry := range entries {
		directory(filepath.Join(hosts, entry.Name())).poke("scan", "- - -")
	}
}

// Remeasure has a SCSI disk's size read again. Others report a change unasked.
func (s Sysfs) Remeasure(device Device) {
	directory(filepath.Join(s.Sys, "block", device.Name)).poke("device/rescan", "1")
}

// Readable fails if the start of a device cannot be read. blkid would call such
// a device blank.
func Readable(file string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := io.CopyN(io.Discard, f, driver.MiB); err != nil {
		return fmt.Errorf("reading %s: %w", file, err)
	}
	return nil
}

// Held reports whether a device is mounted in any namespace, or is open for
// exclusive use.
func (Sysfs) Held(file string) bool {
	f, err := os.OpenFile(file, os.O_RDONLY|os.O_EXCL, 0)
	if err == nil {
		f.Close()
	}
	return errors.Is(err, syscall.EBUSY)
}

// directory is one of sysfs, where a missing file is an ordinary answer.
type directory string

func (d directory) bytes(name string) []byte {
	content, _ := os.ReadFile(filepath.Join(string(d), name))
	return content
}

func (d directory) text(name string) string { return trim(d.bytes(name)) }

func (d directory) number(name string) int64 {
	n, _ := strconv.ParseInt(d.text(name), 10, 64)
	return n
}

func (d directory) resolve(name string) string {
	path, _ := filepath.EvalSymlinks(filepath.Join(string(d), name))
	return path
}

func (d directory) poke(name, text string) {
	if f, err := os.OpenFile(filepath.Join(string(d), name), os.O_WRONLY, 0); err == nil {
		_, _ = f.WriteString(text)
		f.Close()
	}
}

func trim(text []byte) string { return strings.Trim(string(text), " \t\n\x00") }
