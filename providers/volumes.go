package providers

import (
	"context"
	"fmt"
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

// Volumes returns the manager of the volumes with a CSI driver name, such as
// "ebs.csi.aws.com". An empty name gives the provider's default.
func (c *Cloud) Volumes(name string) (*volumes.Manager, error) {
	return ofKind(c.name, name, c.volumes)
}

func (c *Cloud) assembleVolumes() {
	if !c.Supports(driver.Volumes) {
		return
	}
	env := volumes.Env{Clock: c.settings.Clock, Timeout: c.settings.VolumeTimeout, Write: c.gate.Do}
	for _, d := range c.driver.(driver.VolumeProvider).VolumeDrivers() {
		c.volumes = append(c.volumes, volumes.New(d, env))
	}
}

// OpenHost starts the part of a provider that finds volumes on a node. name is
// as for [Cloud.Volumes]. ctx covers start-up only.
func OpenHost(ctx context.Context, provider, name string, file config.File, opts ...Option) (driver.VolumeHost, error) {
	p, err := Lookup(provider)
	if err != nil {
		return nil, err
	}
	_, env, err := newEnv(provider, opts)
	if err != nil {
		return nil, err
	}
	var hosts []driver.VolumeHost
	if p.OpenHosts != nil {
		if hosts, err = p.OpenHosts(ctx, file, env); err != nil {
			return nil, fmt.Errorf("starting provider %s: %w", provider, err)
		}
	}
	return ofKind(provider, name, hosts)
}

func ofKind[T interface{ Kind() driver.VolumeKind }](provider, name string, all []T) (T, error) {
	chosen, found := slicesx.First(all, func(t T) bool { return name == "" || t.Kind().Name == name })
	switch {
	case len(all) == 0:
		return chosen, fmt.Errorf("provider %s has no volumes", provider)
	case !found:
		names := slicesx.Map(all, func(t T) string { return t.Kind().Name })
		return chosen, fmt.Errorf("provider %s has no CSI driver %q; it has: %s", provider, name, strings.Join(names, ", "))
	}
	return chosen, nil
}
