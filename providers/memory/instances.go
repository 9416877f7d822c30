package memory

import (
	"context"
	"errors"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Machine is an instance of the cloud.
type Machine struct {
	Address string
	Type    string
	Zone    string
	Stopped bool
}

// ProviderID returns the provider ID of the named machine.
func ProviderID(name string) string { return Name + "://" + name }

// SetMachine adds or replaces a machine. Its Node has the same name.
func (d *Driver) SetMachine(name string, m Machine) {
	d.mu.Lock()
	defer d.mu.Unlock()
	put(&d.machines, name, m)
}

// DeleteMachine removes a machine.
func (d *Driver) DeleteMachine(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.machines, name)
}

// ParseProviderID implements [driver.Driver]. There is only one spelling.
func (d *Driver) ParseProviderID(id string) (string, error) {
	name, ours := strings.CutPrefix(id, ProviderID(""))
	if !ours || name == "" || strings.Contains(name, "/") {
		return "", errors.New("want memory://<name>")
	}
	return id, nil
}

// Instance implements [driver.Driver].
func (d *Driver) Instance(ctx context.Context, ref driver.Ref) (driver.Instance, error) {
	name := ref.Name
	if ref.ProviderID != "" {
		name = strings.TrimPrefix(ref.ProviderID, ProviderID(""))
	}
	var machine Machine
	var found bool
	if err := d.read(ctx, func() { machine, found = d.machines[name] }); err != nil {
		return driver.Instance{}, err // not ErrNotFound: the cloud did not say so
	}
	if !found {
		return driver.Instance{}, driver.ErrNotFound
	}
	return machine.instance(name), nil
}

// ListInstances implements [driver.Lister].
func (d *Driver) ListInstances(ctx context.Context) (instances []driver.Instance, err error) {
	err = d.read(ctx, func() {
		for name, machine := range d.machines {
			instances = append(instances, machine.instance(name))
		}
	})
	return instances, err
}

func (m Machine) instance(name string) driver.Instance {
	instance := driver.Instance{
		ProviderID: ProviderID(name), NodeName: name, Aliases: []string{name},
		State: driver.Running, Type: m.Type, Zone: m.Zone, Region: Name,
	}
	if m.Address != "" {
		instance.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: m.Address}}
	}
	if m.Stopped {
		instance.State = driver.Stopped
	}
	return instance
}
