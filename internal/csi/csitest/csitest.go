// Package csitest runs a provider's CSI driver in a test, without root.
package csitest

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/cloudkeel/cloudkeel/internal/csi"
	"github.com/cloudkeel/cloudkeel/internal/fakeclock"
	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/unixsocket"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// Harness is a cloud whose machines can be entered.
type Harness interface {
	drivertest.Harness
	drivertest.Guest
}

// Client is a connection to a plugin.
type Client struct {
	spec.ControllerClient
	spec.NodeClient
	Endpoint string
}

// Driver is both services of a plugin, on a new instance.
type Driver struct {
	Client
	Instance drivertest.Machine
	Machine  *Machine
}

// Start serves the named CSI driver until the test ends.
func Start(t *testing.T, harness Harness, name string) Driver {
	t.Helper()
	ctx, cluster := t.Context(), fakecluster.New(t)
	instance, err := harness.Launch(ctx)
	must(t, err)
	cloud, err := harness.Open(ctx, func(s *providers.Settings) { s.Clock, s.CloudQPS = fakeclock.New(), 0 })
	must(t, err)
	manager, err := cloud.Volumes(name)
	must(t, err)
	manager.Connect(ctx, cluster.Client)
	host, err := harness.OpenHost(ctx, instance, name)
	must(t, err)
	if initializer, ok := host.(driver.Initializer); ok {
		initializer.Initialize(ctx, driver.Cluster{Client: cluster.Client})
	}
	machine := &Machine{Dir: t.TempDir(), Disks: func() ([]driver.BlockDevice, error) { return harness.Devices(ctx, instance) }}
	client := Serve(t, csi.Plugin{Version: "test", Volumes: manager, Node: machine.Node(host), NodeName: instance.NodeName})
	return Driver{Client: client, Instance: instance, Machine: machine}
}

// Serve serves a plugin until the test ends.
func Serve(t *testing.T, plugin csi.Plugin) Client {
	t.Helper()
	socket := Socket(t)
	listener, err := unixsocket.Listen(socket)
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- plugin.Serve(ctx, listener) }()
	t.Cleanup(func() {
		stop()
		must(t, <-served)
	})
	return Dial(t, "unix://"+socket)
}

// Socket returns a path that is short enough for one, as t.TempDir may not be.
func Socket(t *testing.T) string {
	dir, err := os.MkdirTemp("", "csi")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return filepath.Join(dir, "csi.sock")
}

// Dial connects until the test ends. Calls wait for the plugin to come up.
func Dial(t *testing.T, endpoint string) Client {
	t.Helper()
	conn, err := grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.WaitForReady(true)))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return Client{spec.NewControllerClient(conn), spec.NewNodeClient(conn), endpoint}
}

// FileSystem is the capability of a ReadWriteOnce claim.
func FileSystem(fsType string) *spec.VolumeCapability {
	return &spec.VolumeCapability{
		AccessMode: &spec.VolumeCapability_AccessMode{Mode: spec.VolumeCapability_AccessMode_SINGLE_NODE_WRITER},
		AccessType: &spec.VolumeCapability_Mount{Mount: &spec.VolumeCapability_MountVolume{FsType: fsType}},
	}
}

// Raw is FileSystem for volumeMode Block.
func Raw() *spec.VolumeCapability {
	capability := FileSystem("")
	capability.AccessType = &spec.VolumeCapability_Block{Block: &spec.VolumeCapability_BlockVolume{}}
	return capability
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
