package vsphere

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// environment reads upstream's variables. An empty one counts as unset.
type environment struct {
	values map[string]string
	errs   []error
}

func newEnvironment(environ []string) environment {
	e := environment{values: map[string]string{}}
	for _, setting := range environ {
		name, value, _ := strings.Cut(setting, "=")
		e.values[name] = value
	}
	return e
}

// applyTo overwrites cfg. As upstream, the file's vCenters inherit from the
// file's global section first, and so keep their port, TLS and datacenters.
func (e *environment) applyTo(cfg Config) (Config, error) {
	cfg.VCenters = cfg.resolved()
	global := e.global(cfg.Global)
	if len(cfg.VCenters) == 0 && global.Server != "" {
		cfg.VCenters[global.Server] = VCenter{Server: global.Server}.inheriting(global)
	}
	for _, name := range slices.Sorted(maps.Keys(e.values)) {
		if key, ok := strings.CutPrefix(name, "VSPHERE_VCENTER_"); ok && key != "PORT" && e.values[name] != "" {
			id := e.values[name]
			cfg.VCenters[id] = e.vCenter("VCENTER_"+key+"_", id, global)
		}
	}
	cfg.Global = VCenter{User: global.User, Password: global.Password, SecretName: global.SecretName, SecretNamespace: global.SecretNamespace}

	e.text("VSPHERE_SECRETS_DIRECTORY", &cfg.SecretsDirectory)
	e.text("VSPHERE_LABEL_ZONE", &cfg.Labels.Zone)
	e.text("VSPHERE_LABEL_REGION", &cfg.Labels.Region)
	e.parsed("VSPHERE_NODES_INTERNAL_NETWORK_SUBNET_CIDR", &cfg.Nodes.InternalSubnets)
	e.parsed("VSPHERE_NODES_EXTERNAL_NETWORK_SUBNET_CIDR", &cfg.Nodes.ExternalSubnets)
	e.text("VSPHERE_NODES_INTERNAL_VM_NETWORK_NAME", &cfg.Nodes.InternalNetwork)
	e.text("VSPHERE_NODES_EXTERNAL_VM_NETWORK_NAME", &cfg.Nodes.ExternalNetwork)
	if _, present := e.values["SKIP_NODE_DELETION"]; present {
		cfg.Nodes.SkipDeletion = true
	}
	e.read("NSXT_MANAGER_HOST", func(string) error { return errors.New(noNSXT) })
	return cfg, errors.Join(e.errs...)
}

func (e *environment) global(v VCenter) VCenter {
	e.text("VSPHERE_VCENTER", &v.Server)
	e.parsed("VSPHERE_VCENTER_PORT", &v.Port)
	e.text("VSPHERE_USER", &v.User)
	e.list("VSPHERE_DATACENTER", &v.Datacenters)
	e.count("VSPHERE_ROUNDTRIP_COUNT", &v.Attempts)
	e.common("VSPHERE_", &v)
	return v
}

func (e *environment) vCenter(prefix, id string, global VCenter) VCenter {
	v := VCenter{Server: id}
	e.text(prefix+"SERVER", &v.Server)
	e.parsed(prefix+"PORT", &v.Port)
	e.text(prefix+"USERNAME", &v.User)
	e.list(prefix+"DATACENTERS", &v.Datacenters)
	e.count(prefix+"ROUNDTRIP", &v.Attempts)
	e.list(prefix+"IP_FAMILY", &v.IPFamilies)
	e.common(prefix, &v)
	global.Insecure = false // upstream checks such a vCenter's certificate, so only its own variable stops that
	return v.inheriting(global)
}

func (e *environment) common(prefix string, v *VCenter) {
	e.text(prefix+"PASSWORD", &v.Password)
	e.text(prefix+"SECRET_NAME", &v.SecretName)
	e.text(prefix+"SECRET_NAMESPACE", &v.SecretNamespace)
	e.text(prefix+"CAFILE", &v.CAFile)
	e.text(prefix+"THUMBPRINT", &v.Thumbprint)
	e.read(prefix+"INSECURE", func(value string) (err error) {
		if v.Insecure, err = strconv.ParseBool(strings.ToLower(value)); err != nil {
			return errors.New("want true or false")
		}
		return nil
	})
}

func (e *environment) read(name string, set func(string) error) {
	if value := e.values[name]; value != "" {
		if err := set(value); err != nil {
			e.errs = append(e.errs, fmt.Errorf("environment variable %s: %w", name, err))
		}
	}
}

func (e *environment) text(name string, target *string) {
	if value := e.values[name]; value != "" {
		*target = value
	}
}

func (e *environment) list(name string, target *[]string) {
	*target = firstList([]string{e.values[name]}, *target)
}

func (e *environment) parsed(name string, target encoding.TextUnmarshaler) {
	e.read(name, func(value string) error { return target.UnmarshalText([]byte(value)) })
}

func (e *environment) count(name string, target *uint16) {
	e.read(name, func(value string) error {
		number, err := strconv.ParseUint(value, 10, 16)
		if err != nil {
			return errors.New("want a whole number, 0 or more")
		}
		*target = uint16(number)
		return nil
	})
}
