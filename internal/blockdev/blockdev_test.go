package blockdev

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

func TestDevicesComeFromSysfs(t *testing.T) {
	const (
		virtio = "devices/pci0/virtio2/block/vdb"
		lun    = "devices/pci0/host3/target3:0:0/3:0:0:7"
		scsi   = lun + "/block/sdc"
		nvme   = "devices/pci0/nvme/nvme1/nvme1n2"
	)
	sys := t.TempDir()
	place := func(path string, write func(string) error) {
		path = filepath.Join(sys, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := write(path); err != nil {
			t.Fatal(err)
		}
	}
	for path, content := range map[string]string{
		virtio + "/size": "2048\n", virtio + "/serial": "0f3c9a1e-5b7d-4c2a-9\x00", virtio + "/dev": "253:16\n", virtio + "/vdb1/partition": "1\n",
		scsi + "/size": "8\n", scsi + "/ro": "1\n", lun + "/vendor": "Msft    \n", lun + "/model": "Virtual Disk    \n",
		lun + "/vpd_pg80": "\x00\x80\x00\x06  data",
		// A binary name, a port's name, and a name in text.
		lun + "/vpd_pg83": "\x00\x83\x00\x13" + "\x01\x03\x00\x02\x60\xc2" + "\x01\x14\x00\x02\x00\x01" + "\x02\x00\x00\x03pvc",
		nvme + "/size":    "8\n", nvme + "/nsid": "2\n", nvme + "/uuid": "ab-cd\n", nvme + "/../serial": "vol0123   \n",
		"block/loop0/size": "0\n", "block/nvme1c1n2/size": "8\n", "block/nvme1c1n2/hidden": "1\n",
	} {
		place(path, func(path string) error { return os.WriteFile(path, []byte(content), 0o600) })
	}
	for path, to := range map[string]string{"block/vdb": virtio, "block/sdc": scsi, "block/nvme1n2": nvme, scsi + "/device": lun, nvme + "/device": nvme + "/.."} {
		place(path, func(path string) error { return os.Symlink(filepath.Join(sys, to), path) })
	}

	got, err := Sysfs{Sys: sys, Dev: "/nowhere"}.Devices()
	want := []Device{{
		BlockDevice: driver.BlockDevice{Name: "nvme1n2", Serials: []string{"vol0123", "abcd"}, Path: "/sys/" + nvme, Unit: 2},
		File:        "/nowhere/nvme1n2", Size: 4096,
	}, {
		BlockDevice: driver.BlockDevice{Name: "sdc", Serials: []string{"data", "60c2", "pvc"}, Vendor: "Msft", Model: "Virtual Disk", Path: "/sys/" + scsi, Unit: 7},
		File:        "/nowhere/sdc", Size: 4096, ReadOnly: true,
	}, {
		BlockDevice: driver.BlockDevice{Name: "vdb", Serials: []string{"0f3c9a1e-5b7d-4c2a-9"}, Path: "/sys/" + virtio},
		File:        "/nowhere/vdb", Number: "253:16", Size: driver.MiB, Partitions: map[string]string{"1": "/nowhere/vdb1"},
	}}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
		t.Errorf("error %v, devices (-want +got):\n%s", err, diff)
	}
}

func TestPageThatIsCutShortNamesNothing(t *testing.T) {
	if serial := unitSerial([]byte("\x00\x80\x00\x06data")); serial != "" {
		t.Errorf("got the serial %q", serial)
	}
	if names := designators([]byte("\x00\x83\x00\x06\x02\x00\x00\x09pv")); len(names) > 0 {
		t.Errorf("got the names %q", names)
	}
}

func TestDeviceThatCannotBeReadIsNotTakenForBlank(t *testing.T) {
	if Readable(os.DevNull) == nil || Readable("/dev/zero") != nil {
		t.Error("want only a device that gives data to be readable")
	}
}
