package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/cloudkeel/cloudkeel/internal/csi/csitest"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	awssim "github.com/cloudkeel/cloudkeel/internal/sim/aws"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

// startCSI runs ccm csi until the test ends, and wants a clean exit on SIGTERM.
func startCSI(t *testing.T, cloud sim.Cloud, config string, flags ...string) csitest.Client {
	endpoint, path := "unix://"+csitest.Socket(t), filepath.Join(t.TempDir(), "cloud.conf")
	must(t, os.WriteFile(path, []byte(config), 0o600))
	cmd := exec.Command(ccm, append([]string{"csi", "--cloud-config=" + path, "--endpoint=" + endpoint}, flags...)...)
	cmd.Env, cmd.Stderr = slices.Concat(sim.DeadEnd, cloud.Env()), t.Output()
	must(t, cmd.Start())
	t.Cleanup(func() {
		must(t, cmd.Process.Signal(syscall.SIGTERM))
		must(t, cmd.Wait())
	})
	return csitest.Dial(t, endpoint)
}

func TestCSIControllerAttachesToTheNodeThatItsNodeServiceNames(t *testing.T) {
	for _, name := range sim.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cloud := get(get(sim.Lookup(name))(t).Start())(t)
			t.Cleanup(cloud.Close)
			guest, hasVolumes := cloud.(sim.Guest)
			if !hasVolumes {
				t.Fatal("the simulator has no volumes")
			}
			ctx, machine := t.Context(), cloud.Launch()
			controller := startCSI(t, cloud, cloud.Config(), "--cloud-provider="+name, "--mode=controller")
			node := startCSI(t, cloud, guest.Enter(machine), "--cloud-provider="+name, "--mode=node", "--node-name="+machine.NodeName, "--max-volumes=7")

			info := get(node.NodeGetInfo(ctx, &spec.NodeGetInfoRequest{}))(t)
			disks := len(guest.Devices(machine))
			create := &spec.CreateVolumeRequest{Name: "pvc-1", VolumeCapabilities: []*spec.VolumeCapability{csitest.FileSystem("")}}
			if info.AccessibleTopology != nil {
				create.AccessibilityRequirements = &spec.TopologyRequirement{Requisite: []*spec.Topology{info.AccessibleTopology}}
			}
			volume := get(controller.CreateVolume(ctx, create))(t).Volume
			get(controller.ControllerPublishVolume(ctx, &spec.ControllerPublishVolumeRequest{
				VolumeId: volume.VolumeId, NodeId: info.NodeId, VolumeCapability: csitest.FileSystem(""), VolumeContext: volume.VolumeContext,
			}))(t)
			if added := len(guest.Devices(machine)) - disks; added != 1 || info.MaxVolumesPerNode != 7 {
				t.Errorf("the node got %d disks and takes %d, want 1 and 7", added, info.MaxVolumesPerNode)
			}
			get(controller.ControllerUnpublishVolume(ctx, &spec.ControllerUnpublishVolumeRequest{VolumeId: volume.VolumeId, NodeId: info.NodeId}))(t)
			get(controller.DeleteVolume(ctx, &spec.DeleteVolumeRequest{VolumeId: volume.VolumeId}))(t)
			for _, entry := range get(controller.ListVolumes(ctx, &spec.ListVolumesRequest{}))(t).Entries {
				if entry.Volume.VolumeId == volume.VolumeId {
					t.Error("the volume outlived its deletion")
				}
			}
		})
	}
}

func TestCSIRefusesBadFlags(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]string{
		"--mode=both": "controller, node or all", "--endpoint=tcp://127.0.0.1:1": "unix://", "--driver-name=other": "it has: ebs.csi.aws.com",
	} {
		cmd := exec.Command(ccm, "csi", "--cloud-provider=aws", "--mode=node", flag)
		cmd.Env = slices.Concat(sim.DeadEnd, awssim.Env("http://127.0.0.1:1"))
		output, err := cmd.CombinedOutput()
		simtest.Fails(t, err, "exit status 1")
		simtest.Mentions(t, string(output), want)
	}
}
