// Package csi serves any provider's volumes by the Container Storage Interface.
// It only translates: the rules are in packages volumes and mounts.
package csi

import (
	"context"
	"fmt"
	"net"
	"path"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/mounts"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

// Plugin is one CSI driver. It needs Volumes, Node or both.
type Plugin struct {
	Version string
	// Volumes turns the controller service on.
	Volumes *volumes.Manager
	// Node turns the node service on. MostVolumes, if set, stands in place of
	// the provider's figure.
	Node        *mounts.Node
	NodeName    string
	MostVolumes int
}

// Kind describes the volumes.
func (p Plugin) Kind() driver.VolumeKind {
	if p.Volumes != nil {
		return p.Volumes.Kind()
	}
	return p.Node.Host.Kind()
}

// Serve answers until ctx ends, and then lets the calls under way finish.
func (p Plugin) Serve(ctx context.Context, listener net.Listener) error {
	server := grpc.NewServer(grpc.ChainUnaryInterceptor(report, p.refuseSecrets))
	spec.RegisterIdentityServer(server, identity{Plugin: p})
	if p.Volumes != nil {
		spec.RegisterControllerServer(server, &controller{volumes: p.Volumes})
	}
	if p.Node != nil {
		spec.RegisterNodeServer(server, node{Plugin: p})
	}
	defer context.AfterFunc(ctx, server.GracefulStop)()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// report gives errors their codes. It logs no request, which may hold secrets.
func report(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	log := klog.FromContext(ctx).WithValues("call", path.Base(info.FullMethod))
	if about, ok := req.(interface{ GetVolumeId() string }); ok {
		log = log.WithValues("volume", about.GetVolumeId())
	}
	reply, err := handle(ctx, req)
	if err != nil {
		log.Error(err, "CSI call failed")
		return nil, withCode(err)
	}
	log.V(4).Info("CSI call done")
	return reply, nil
}

// refuseSecrets spares the node service, which calls no cloud.
func (p Plugin) refuseSecrets(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	_, toController := info.Server.(*controller)
	if with, ok := req.(interface{ GetSecrets() map[string]string }); ok && toController {
		for key, reason := range p.Kind().RefusedSecrets {
			if with.GetSecrets()[key] != "" {
				return nil, fmt.Errorf("%w: the secret key %q is not supported: %s", driver.ErrUnmanaged, key, reason)
			}
		}
	}
	return handle(ctx, req)
}

type identity struct {
	spec.UnimplementedIdentityServer
	Plugin
}

func (i identity) GetPluginInfo(context.Context, *spec.GetPluginInfoRequest) (*spec.GetPluginInfoResponse, error) {
	return &spec.GetPluginInfoResponse{Name: i.Kind().Name, VendorVersion: i.Version}, nil
}

// Probe asks nothing of the cloud: a restart would not end its outage.
func (identity) Probe(context.Context, *spec.ProbeRequest) (*spec.ProbeResponse, error) {
	return &spec.ProbeResponse{}, nil
}

func (i identity) GetPluginCapabilities(context.Context, *spec.GetPluginCapabilitiesRequest) (*spec.GetPluginCapabilitiesResponse, error) {
	var reply spec.GetPluginCapabilitiesResponse
	add := func(service spec.PluginCapability_Service_Type) {
		reply.Capabilities = append(reply.Capabilities, &spec.PluginCapability{
			Type: &spec.PluginCapability_Service_{Service: &spec.PluginCapability_Service{Type: service}},
		})
	}
	if i.Volumes != nil {
		add(spec.PluginCapability_Service_CONTROLLER_SERVICE)
	}
	if len(i.Kind().ZoneKeys) > 0 {
		add(spec.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS)
	}
	if i.Volumes != nil && i.Volumes.CanExpand() {
		reply.Capabilities = append(reply.Capabilities, &spec.PluginCapability{Type: &spec.PluginCapability_VolumeExpansion_{
			VolumeExpansion: &spec.PluginCapability_VolumeExpansion{Type: spec.PluginCapability_VolumeExpansion_ONLINE},
		}})
	}
	return &reply, nil
}
