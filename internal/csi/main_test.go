package csi_test

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/csi/csitest"
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func fails(t *testing.T, err error, code codes.Code, text string) {
	t.Helper()
	if status.Code(err) != code || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want %s and %q", err, code, text)
	}
}

// claim is a volume as the sidecars and a kubelet handle it.
type claim struct {
	csitest.Client
	ctx             context.Context
	id, node        string
	capability      *spec.VolumeCapability
	attributes      map[string]string
	published       map[string]string
	staging, target string
}

func newClaim(t *testing.T, client csitest.Client, node, name string, capability *spec.VolumeCapability) *claim {
	t.Helper()
	created, err := client.CreateVolume(t.Context(), &spec.CreateVolumeRequest{Name: name, VolumeCapabilities: []*spec.VolumeCapability{capability}})
	must(t, err)
	dir := t.TempDir()
	return &claim{
		Client: client, ctx: t.Context(), id: created.Volume.VolumeId, node: node, capability: capability,
		staging: filepath.Join(dir, "staging"), target: filepath.Join(dir, "target"),
	}
}

func (c *claim) attach() error {
	reply, err := c.ControllerPublishVolume(c.ctx, &spec.ControllerPublishVolumeRequest{VolumeId: c.id, NodeId: c.node, VolumeCapability: c.capability})
	c.published = reply.GetPublishContext()
	return err
}

func (c *claim) detach() error {
	return errOf(c.ControllerUnpublishVolume(c.ctx, &spec.ControllerUnpublishVolumeRequest{VolumeId: c.id, NodeId: c.node}))
}

func (c *claim) stage() error {
	return errOf(c.NodeStageVolume(c.ctx, &spec.NodeStageVolumeRequest{
		VolumeId: c.id, StagingTargetPath: c.staging, VolumeCapability: c.capability, PublishContext: c.published, VolumeContext: c.attributes,
	}))
}

func (c *claim) unstage() error {
	return errOf(c.NodeUnstageVolume(c.ctx, &spec.NodeUnstageVolumeRequest{VolumeId: c.id, StagingTargetPath: c.staging}))
}

func (c *claim) publish(readOnly bool) error {
	return errOf(c.NodePublishVolume(c.ctx, &spec.NodePublishVolumeRequest{
		VolumeId: c.id, StagingTargetPath: c.staging, TargetPath: c.target, VolumeCapability: c.capability, PublishContext: c.published, Readonly: readOnly,
	}))
}

func (c *claim) unpublish() error {
	return errOf(c.NodeUnpublishVolume(c.ctx, &spec.NodeUnpublishVolumeRequest{VolumeId: c.id, TargetPath: c.target}))
}

func (c *claim) grow(size int64) error {
	return errOf(c.NodeExpandVolume(c.ctx, &spec.NodeExpandVolumeRequest{VolumeId: c.id, VolumePath: c.target, CapacityRange: &spec.CapacityRange{RequiredBytes: size}}))
}
