//go:build mount

package csi_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"

	"github.com/cloudkeel/cloudkeel/internal/blockdev"
	"github.com/cloudkeel/cloudkeel/internal/csi"
	"github.com/cloudkeel/cloudkeel/internal/csi/csitest"
	"github.com/cloudkeel/cloudkeel/internal/fakeclock"
	"github.com/cloudkeel/cloudkeel/internal/memorytest"
	"github.com/cloudkeel/cloudkeel/internal/mounts"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/memory"
)

// hypervisor shows attached volumes as loop devices. Those have no serial, so
// the node reads a sysfs that adds one, and that lists no other disk.
type hypervisor struct {
	t           *testing.T
	client      csitest.Client
	node        string
	sys, images string
	loops       map[string]string // by volume
}

func newHypervisor(t *testing.T) *hypervisor {
	if os.Geteuid() != 0 {
		t.Fatal("this test needs root, to use loop devices")
	}
	h, harness := &hypervisor{t: t, sys: t.TempDir(), images: t.TempDir(), loops: map[string]string{}}, &memorytest.Harness{}
	instance, err := harness.Launch(t.Context())
	must(t, err)
	cloud, err := harness.Open(t.Context())
	must(t, err)
	manager, err := cloud.Volumes("")
	must(t, err)
	must(t, os.Mkdir(filepath.Join(h.sys, "block"), 0o700))
	node := mounts.Local(memory.Host{})
	node.Kernel, node.Clock = blockdev.Sysfs{Sys: h.sys, Dev: "/dev"}, fakeclock.New()
	h.client, h.node = csitest.Serve(t, csi.Plugin{Volumes: manager, Node: node}), instance.VolumeNodeID
	return h
}

func (h *hypervisor) run(command ...string) string {
	h.t.Helper()
	output, err := exec.Command(command[0], command[1:]...).CombinedOutput()
	if err != nil {
		h.t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return strings.TrimSpace(string(output))
}

func (h *hypervisor) create(name string, capability *spec.VolumeCapability) *claim {
	c := newClaim(h.t, h.client, h.node, name, capability)
	h.run("truncate", "--size=1G", h.image(c))
	h.t.Cleanup(func() {
		_ = exec.Command("umount", c.target, c.staging).Run() // they may not be mounted
		if loop, attached := h.loops[c.id]; attached {
			h.run("losetup", "--detach", loop)
		}
	})
	return c
}

func (h *hypervisor) image(c *claim) string { return filepath.Join(h.images, filepath.Base(c.id)) }

func (h *hypervisor) attach(c *claim) (device string) {
	must(h.t, c.attach())
	device = h.run("losetup", "--find", "--show", h.image(c))
	h.loops[c.id] = device
	dir := filepath.Join(h.sys, "block", filepath.Base(device))
	must(h.t, os.Mkdir(dir, 0o700))
	must(h.t, os.WriteFile(filepath.Join(dir, "serial"), []byte(c.id), 0o600))
	for _, name := range []string{"size", "dev", "ro"} {
		must(h.t, os.Symlink(filepath.Join("/sys/block", filepath.Base(device), name), filepath.Join(dir, name)))
	}
	return device
}

func (h *hypervisor) start(c *claim) (device string) {
	h.t.Helper()
	device = h.attach(c)
	for range 2 {
		must(h.t, c.stage())
		must(h.t, c.publish(false))
	}
	return device
}

func (h *hypervisor) stop(c *claim) {
	h.t.Helper()
	must(h.t, errors.Join(c.unpublish(), c.unpublish(), c.unstage(), c.unstage(), c.detach()))
	h.run("losetup", "--detach", h.loops[c.id])
	must(h.t, os.RemoveAll(filepath.Join(h.sys, "block", filepath.Base(h.loops[c.id]))))
	delete(h.loops, c.id)
}

func (h *hypervisor) capacity(c *claim) int64 {
	stats, err := c.NodeGetVolumeStats(c.ctx, &spec.NodeGetVolumeStatsRequest{VolumeId: c.id, VolumePath: c.target})
	must(h.t, err)
	return stats.Usage[0].Total
}

func randomBytes() []byte {
	content := make([]byte, 8*driver.MiB)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return content
}

// dataOf returns a file on the volume, or the raw device.
func dataOf(c *claim) string {
	if c.capability.GetBlock() != nil {
		return c.target
	}
	return filepath.Join(c.target, "file")
}

func (h *hypervisor) expectContent(c *claim, want []byte) {
	h.t.Helper()
	file, err := os.Open(dataOf(c))
	must(h.t, err)
	defer file.Close()
	got := make([]byte, len(want))
	must(h.t, errOf(file.ReadAt(got, 0)))
	equal(h.t, "the content is whole", bytes.Equal(got, want), true)
}

func TestMountedDataOutlivesANewDeviceName(t *testing.T) {
	for name, capability := range map[string]*spec.VolumeCapability{"ext4": csitest.FileSystem(""), "xfs": csitest.FileSystem("xfs"), "raw": csitest.Raw()} {
		t.Run(name, func(t *testing.T) {
			h, content := newHypervisor(t), randomBytes()
			data, decoy := h.create("data", capability), h.create("decoy", capability)
			first := h.start(data)
			must(t, os.WriteFile(dataOf(data), content, 0o600))
			h.stop(data)

			h.attach(decoy) // it takes the name that the other had
			if h.start(data) == first {
				t.Fatalf("the volume is %s again", first)
			}
			h.expectContent(data, content)
			h.run("cmp", "--bytes=64M", h.image(decoy), "/dev/zero")
			h.stop(data)
		})
	}
}

// ext4 is left out: growing it online needs CAP_SYS_RESOURCE, which sandboxes lack.
func TestMountedDataOutlivesGrowth(t *testing.T) {
	for name, capability := range map[string]*spec.VolumeCapability{"xfs": csitest.FileSystem("xfs"), "raw": csitest.Raw()} {
		t.Run(name, func(t *testing.T) {
			h, content := newHypervisor(t), randomBytes()
			data := h.create("data", capability)
			device := h.start(data)
			must(t, os.WriteFile(dataOf(data), content, 0o600))
			before := h.capacity(data)

			must(t, errOf(data.ControllerExpandVolume(data.ctx, &spec.ControllerExpandVolumeRequest{
				VolumeId: data.id, CapacityRange: &spec.CapacityRange{RequiredBytes: 2 * driver.GiB},
			})))
			fails(t, data.grow(2*driver.GiB), codes.Aborted, "so far")
			h.run("truncate", "--size=2G", h.image(data))
			h.run("losetup", "--set-capacity", device)
			must(t, data.grow(2*driver.GiB))
			equal(t, "GiB gained", (h.capacity(data)-before)/driver.GiB, int64(1))

			h.stop(data)
			h.start(data)
			h.expectContent(data, content)
		})
	}
}

func TestMountGuardsOnARealKernel(t *testing.T) {
	h := newHypervisor(t)
	data := h.create("data", csitest.FileSystem("ext4"))
	h.attach(data)
	must(t, errors.Join(data.stage(), data.publish(true), data.publish(true)))
	if err := os.WriteFile(dataOf(data), nil, 0o600); err == nil {
		t.Error("a read-only mount took a write")
	}
	fails(t, data.unstage(), codes.Aborted, "still mounted or open")
	must(t, errors.Join(data.unpublish(), data.unstage()))

	data.capability = csitest.FileSystem("xfs")
	fails(t, data.stage(), codes.FailedPrecondition, "holds ext4, not xfs")
}
