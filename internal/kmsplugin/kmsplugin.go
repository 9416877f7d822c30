// Package kmsplugin serves Kubernetes' KMS v2 API from a driver's keys.
package kmsplugin

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"google.golang.org/grpc"
	"k8s.io/klog/v2"
	kmsapi "k8s.io/kms/apis/v2"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Plugin is safe for concurrent use once its fields are set.
type Plugin struct {
	kmsapi.UnimplementedKeyManagementServiceServer

	Keys driver.KeyService
	// Key encrypts. Decryption uses whichever key a request names.
	Key string
	// Suffix, if set, ends each key ID. A new one makes the API server take the
	// key as rotated.
	Suffix string

	lastKeyID atomic.Pointer[string]
}

// Status encrypts a few bytes, which shows both that the key works and which
// version Encrypt would use.
func (p *Plugin) Status(ctx context.Context, _ *kmsapi.StatusRequest) (*kmsapi.StatusResponse, error) {
	status := &kmsapi.StatusResponse{Version: "v2", Healthz: "ok", KeyId: p.Key}
	if _, err := p.Encrypt(ctx, &kmsapi.EncryptRequest{Plaintext: []byte("ping")}); err != nil {
		status.Healthz = err.Error()
	}
	if last := p.lastKeyID.Load(); last != nil {
		status.KeyId = *last
	}
	return status, nil
}

// Encrypt implements the API.
func (p *Plugin) Encrypt(ctx context.Context, req *kmsapi.EncryptRequest) (*kmsapi.EncryptResponse, error) {
	sealed, err := p.Keys.Encrypt(ctx, p.Key, req.Plaintext)
	if err != nil {
		klog.FromContext(ctx).Error(err, "Encrypting failed", "uid", req.Uid)
		return nil, err
	}
	if p.Suffix != "" {
		sealed.KeyID += ":" + p.Suffix
	}
	if last := p.lastKeyID.Swap(&sealed.KeyID); last == nil || *last != sealed.KeyID {
		klog.FromContext(ctx).Info("Encrypting with a new key ID", "keyID", sealed.KeyID)
	}
	return &kmsapi.EncryptResponse{KeyId: sealed.KeyID, Ciphertext: sealed.Ciphertext}, nil
}

// Decrypt implements the API.
func (p *Plugin) Decrypt(ctx context.Context, req *kmsapi.DecryptRequest) (*kmsapi.DecryptResponse, error) {
	plaintext, err := p.Keys.Decrypt(ctx, driver.Sealed{KeyID: req.KeyId, Ciphertext: req.Ciphertext})
	if err != nil {
		klog.FromContext(ctx).Error(err, "Decrypting failed", "uid", req.Uid)
		return nil, err
	}
	return &kmsapi.DecryptResponse{Plaintext: plaintext}, nil
}

// Serve answers on listener until ctx ends, and then finishes running calls.
func (p *Plugin) Serve(ctx context.Context, listener net.Listener) error {
	server := grpc.NewServer()
	kmsapi.RegisterKeyManagementServiceServer(server, p)
	defer context.AfterFunc(ctx, server.GracefulStop)()
	if err := server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}
