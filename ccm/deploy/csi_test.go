//go:build chart

package deploy

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudkeel/cloudkeel/internal/csi/csitest"
	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// expectVolumes starts each CSI driver's two pods, and does the sidecars' part.
func (r release) expectVolumes() {
	daemons := get(r.Client.AppsV1().DaemonSets(namespace).List(r.Context(), metav1.ListOptions{}))(r.T).Items
	if len(daemons) == 0 {
		r.Fatal("the chart made no CSI driver")
	}
	machine := get(r.Join(r.Context(), 1))(r.T)[0]
	get(r.AwaitInitialized(r.Context()))(r.T)
	for _, daemon := range daemons {
		r.expectVolume(machine, r.deployment(strings.TrimSuffix(daemon.Name, "node")+"controller"), daemon.Spec.Template.Spec)
	}
}

func (r release) expectVolume(machine drivertest.Machine, controllerPod, nodePod v1.PodSpec) {
	ctx, cancel := context.WithTimeout(r.Context(), lab.Patience)
	defer cancel()
	controller := r.startCSI(cancel, controllerPod)
	// The node's config leads to the simulator's metadata service.
	nodeConfig := writeFile(r.T, "node.conf", r.Cloud.(sim.Guest).Enter(machine))
	node := r.startCSI(cancel, nodePod, "--cloud-config="+nodeConfig, "--node-name="+machine.NodeName)

	capabilities := get(controller.ControllerGetCapabilities(ctx, &spec.ControllerGetCapabilitiesRequest{}))(r.T).Capabilities
	can := func(rpc spec.ControllerServiceCapability_RPC_Type) bool {
		return slices.ContainsFunc(capabilities, func(c *spec.ControllerServiceCapability) bool { return c.GetRpc().GetType() == rpc })
	}
	attaches := can(spec.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME)
	for sidecar, want := range map[string]bool{"attacher": attaches, "resizer": can(spec.ControllerServiceCapability_RPC_EXPAND_VOLUME)} {
		if slices.ContainsFunc(controllerPod.Containers, func(c v1.Container) bool { return c.Name == sidecar }) != want {
			r.Errorf("the %s sidecar is wanted: %t", sidecar, want)
		}
	}
	name := flagValue(controllerPod.Containers[0].Args, "--driver-name")
	if *get(r.Client.StorageV1().CSIDrivers().Get(ctx, name, metav1.GetOptions{}))(r.T).Spec.AttachRequired != attaches {
		r.Errorf("attachRequired of %s should be %t", name, attaches)
	}

	info := get(node.NodeGetInfo(ctx, &spec.NodeGetInfoRequest{}))(r.T)
	create := &spec.CreateVolumeRequest{
		Name: "pvc-1", VolumeCapabilities: []*spec.VolumeCapability{csitest.FileSystem("")},
		Parameters: map[string]string{"csi.storage.k8s.io/pvc/namespace": "default", "csi.storage.k8s.io/pvc/name": "data"},
	}
	if info.AccessibleTopology != nil {
		create.AccessibilityRequirements = &spec.TopologyRequirement{Requisite: []*spec.Topology{info.AccessibleTopology}}
	}
	volume := get(controller.CreateVolume(ctx, create))(r.T).Volume
	if attaches {
		get(controller.ControllerPublishVolume(ctx, &spec.ControllerPublishVolumeRequest{
			VolumeId: volume.VolumeId, NodeId: info.NodeId, VolumeCapability: csitest.FileSystem(""), VolumeContext: volume.VolumeContext,
		}))(r.T)
		get(controller.ControllerUnpublishVolume(ctx, &spec.ControllerUnpublishVolumeRequest{VolumeId: volume.VolumeId, NodeId: info.NodeId}))(r.T)
	}
	get(controller.DeleteVolume(ctx, &spec.DeleteVolumeRequest{VolumeId: volume.VolumeId}))(r.T)
}

// startCSI runs a pod's driver until the test ends, and calls onExit if it stops.
func (r release) startCSI(onExit func(), pod v1.PodSpec, flags ...string) csitest.Client {
	args := r.args(pod)
	if pod.ServiceAccountName != "" {
		flags = append(flags, "--kubeconfig="+r.kubeconfig(pod.ServiceAccountName))
	}
	cmd := exec.Command(binary(), append(args, flags...)...)
	cmd.Env, cmd.Stderr = slices.Concat(sim.DeadEnd, r.Cloud.Env()), r.Output()
	for _, variable := range pod.Containers[0].Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	must(r.T, cmd.Start())
	exited := make(chan error, 1)
	go func() {
		exited <- cmd.Wait()
		onExit()
	}()
	r.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have exited
		must(r.T, <-exited)
	})
	return csitest.Dial(r.T, flagValue(args, "--endpoint"))
}

func flagValue(args []string, name string) string {
	for _, arg := range args {
		if value, found := strings.CutPrefix(arg, name+"="); found {
			return value
		}
	}
	return ""
}
