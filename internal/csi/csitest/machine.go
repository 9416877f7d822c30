package csitest

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"k8s.io/mount-utils"
	"k8s.io/utils/exec"
	fakeexec "k8s.io/utils/exec/testing"

	"github.com/cloudkeel/cloudkeel/internal/blockdev"
	"github.com/cloudkeel/cloudkeel/internal/fakeclock"
	"github.com/cloudkeel/cloudkeel/internal/mounts"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// blkidFoundNothing is blkid's exit status for a blank device.
const blkidFoundNothing = 2

// Machine is a kernel and its programs that need no root. Its devices are
// files in Dir.
type Machine struct {
	Dir   string
	Disks func() ([]driver.BlockDevice, error)
	// Mounter has the mount table.
	Mounter mount.FakeMounter
	// Formats holds what blkid says of each device file, and Pinned those that
	// something other than a mount holds open.
	Formats, Pinned sync.Map

	mu       sync.Mutex
	commands []string
}

// Node returns the product's view of m.
func (m *Machine) Node(host driver.VolumeHost) *mounts.Node {
	return &mounts.Node{Host: host, Kernel: m, Mounter: &m.Mounter, Exec: m, Clock: fakeclock.New()}
}

// Devices implements mounts.Kernel. They are all large enough.
func (m *Machine) Devices() (devices []blockdev.Device, err error) {
	disks, err := m.Disks()
	for _, disk := range disks {
		file := filepath.Join(m.Dir, disk.Name)
		if err := os.WriteFile(file, nil, 0o600); err != nil {
			return nil, err
		}
		if err := os.Truncate(file, driver.MiB); err != nil {
			return nil, err
		}
		devices = append(devices, blockdev.Device{BlockDevice: disk, File: file, Size: math.MaxInt64})
	}
	return devices, err
}

// Rescan implements mounts.Kernel.
func (*Machine) Rescan() {}

// Remeasure implements mounts.Kernel.
func (*Machine) Remeasure(blockdev.Device) {}

// Held implements mounts.Kernel.
func (m *Machine) Held(file string) bool {
	_, pinned := m.Pinned.Load(file)
	return pinned
}

// Commands returns those run so far, other than blkid, with Dir left out.
func (m *Machine) Commands() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.commands
}

// Command implements exec.Interface.
func (m *Machine) Command(name string, args ...string) exec.Cmd {
	run := func() (output, _ []byte, err error) {
		file := args[len(args)-1]
		if name == "blkid" {
			if report, found := m.Formats.Load(file); found {
				return []byte(report.(string)), nil, nil
			}
			return nil, nil, fakeexec.FakeExitError{Status: blkidFoundNothing}
		}
		if fsType, formats := strings.CutPrefix(name, "mkfs."); formats {
			m.Formats.Store(file, "TYPE="+fsType)
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		m.commands = append(m.commands, strings.ReplaceAll(name+" "+strings.Join(args, " "), m.Dir+"/", ""))
		return nil, nil, nil
	}
	return &fakeexec.FakeCmd{CombinedOutputScript: []fakeexec.FakeAction{run}}
}

// CommandContext implements exec.Interface.
func (m *Machine) CommandContext(_ context.Context, name string, args ...string) exec.Cmd {
	return m.Command(name, args...)
}

// LookPath implements exec.Interface.
func (*Machine) LookPath(file string) (string, error) { return file, nil }
