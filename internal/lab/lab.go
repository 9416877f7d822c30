package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/cloudkeel/cloudkeel/internal/sim"
)

// PodRange is the lab cluster's --cluster-cidr.
const PodRange = "100.64.0.0/10"

const pollInterval = 100 * time.Millisecond

// Lab is a control plane and a cloud, with the managers started on them. It is
// for one goroutine.
type Lab struct {
	*ControlPlane
	Provider string
	Cloud    sim.Cloud
	// Dir holds configs and logs.
	Dir string
	// ConfigPath is the cloud config that managers are given.
	ConfigPath string

	managers []*Manager
	joined   int
}

// Start starts a lab for a scenario of one cloud, in an existing folder.
func Start(dir string, definition sim.Definition, scenario sim.Scenario) (*Lab, error) {
	cloud, err := definition.Start()
	if err != nil {
		return nil, err
	}
	l := &Lab{Provider: definition.Name, Cloud: cloud, Dir: dir, ConfigPath: filepath.Join(dir, "cloud.conf")}
	if err = os.WriteFile(l.ConfigPath, []byte(scenario.ConfigFor(cloud)), 0o600); err == nil {
		l.ControlPlane, err = StartControlPlane(dir)
	}
	if err != nil {
		cloud.Close()
		return nil, err
	}
	return l, nil
}

// Close stops everything.
func (l *Lab) Close() error {
	for _, m := range l.managers {
		m.Kill()
	}
	l.Cloud.Close()
	return l.Stop()
}

// Await polls until check returns nil. It gives up with check's last error, at
// once if a manager has died unasked.
func (l *Lab) Await(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for {
		err := check()
		if err == nil {
			return nil
		}
		for _, m := range l.managers {
			if m.crashed() {
				return errors.Join(err, fmt.Errorf("a manager exited; %s ends with:\n%s", m.LogPath, m.LogTail()))
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting: %w", err)
		case <-time.After(pollInterval):
		}
	}
}
