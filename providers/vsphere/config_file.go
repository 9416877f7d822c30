package vsphere

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/cloudkeel/cloudkeel/providers/config"
)

const noNSXT = "NSX-T load balancers and routes are not supported, and ignoring this would strand them; " +
	"keep upstream's manager, or move them to another controller and remove the setting"

// decode reads either form of upstream's config file, and then the environment.
func decode(file config.File, environ []string) (cfg Config, warnings []string, err error) {
	return (&reading{env: newEnvironment(environ)}).decode(file)
}

func (r *reading) decode(file config.File) (cfg Config, warnings []string, err error) {
	if isINI(file.Text) {
		warnings, err = file.DecodeINI(&iniFile{result: r})
	} else {
		warnings, err = file.DecodeYAML(&yamlFile{result: r})
	}
	if labels := r.cfg.Labels; (labels.Zone == "") != (labels.Region == "") {
		warnings = append(warnings, "zones from tags are off, because they need both the zone and the region category")
	}
	return r.cfg, warnings, err
}

func isINI(text string) bool {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			return line[0] == '[' || line[0] == ';'
		}
	}
	return true
}

// reading finishes a config within the decoder, so that errors get their lines.
type reading struct {
	env environment
	cfg Config
	// onNode lets the file do without vCenters and credentials.
	onNode bool
}

func (r *reading) finish(cfg Config, nsxt nsxtKeys, spell spelling) (err error) {
	if err := errors.Join(nsxt.refuse(spell), cfg.checkValues(spell)); err != nil {
		return err
	}
	if r.cfg, err = r.env.applyTo(cfg); err != nil || r.onNode {
		return err
	}
	return r.cfg.validate(spell)
}

// nsxtKeys holds the keys by which upstream turns NSX-T on.
type nsxtKeys struct {
	host, routerPath string
	loadBalancer     iniLoadBalancer
	classes          map[string]struct{}
}

func (k nsxtKeys) refuse(spell spelling) error {
	p := problems{spell: spell}
	lb := k.loadBalancer
	for _, setting := range []struct{ section, key, value string }{
		{"nsxt", "host", k.host},
		{"Route", "router-path", k.routerPath},
		{"LoadBalancer", "size", lb.Size},
		{"LoadBalancer", "lb-service-id", lb.ServiceID},
		{"LoadBalancer", "tier1-gateway-path", lb.GatewayPath},
		{"LoadBalancer", "ip-pool-name", lb.PoolName},
		{"LoadBalancer", "ip-pool-id", lb.PoolID},
	} {
		if setting.value != "" {
			p.add(spell(setting.section), setting.key, noNSXT)
		}
	}
	for _, class := range slices.Sorted(maps.Keys(k.classes)) {
		p.errs = append(p.errs, config.Invalid(spell("LoadBalancerClass")+"."+class, noNSXT))
	}
	return errors.Join(p.errs...)
}

type iniFile struct {
	Global struct {
		VCenter
		SecretsDirectory string `config:"secrets-directory"`
		// Upstream accepts these two and uses neither.
		APIDisable bool   `config:"api-disable"`
		APIBinding string `config:"api-binding"`
	}
	VirtualCenter map[string]VCenter
	Labels        Labels
	Nodes         Nodes

	NSXT  struct{ Host string }
	Route struct {
		RouterPath string `config:"router-path"`
	}
	LoadBalancer      iniLoadBalancer
	LoadBalancerClass map[string]struct{}

	result *reading
}

type iniLoadBalancer struct {
	Size        string `config:"size"`
	ServiceID   string `config:"lb-service-id"`
	GatewayPath string `config:"tier1-gateway-path"`
	PoolName    string `config:"ip-pool-name"`
	PoolID      string `config:"ip-pool-id"`
}

func (f *iniFile) Validate() error {
	cfg := Config{Global: f.Global.VCenter, SecretsDirectory: f.Global.SecretsDirectory, VCenters: f.VirtualCenter, Labels: f.Labels, Nodes: f.Nodes}
	return f.result.finish(cfg, nsxtKeys{f.NSXT.Host, f.Route.RouterPath, f.LoadBalancer, f.LoadBalancerClass}, iniSpelling)
}

// yamlFile's sections convert to the INI ones, so the compiler keeps the two alike.
type yamlFile struct {
	Global struct {
		yamlVCenter
		SecretsDirectory string `config:"secretsDirectory"`
		APIDisable       bool   `config:"apiDisable"`
		APIBinding       string `config:"apiBinding"`
	} `config:"global"`
	VCenter map[string]yamlVCenter `config:"vcenter"`
	Labels  struct {
		Zone          string `config:"zone"`
		Region        string `config:"region"`
		ClusterAsZone bool   `config:"clusterAsZone"`
	} `config:"labels"`
	Nodes struct {
		InternalSubnets         Subnets    `config:"internalNetworkSubnetCidr"`
		ExternalSubnets         Subnets    `config:"externalNetworkSubnetCidr"`
		ExcludedInternalSubnets Subnets    `config:"excludeInternalNetworkSubnetCidr"`
		ExcludedExternalSubnets Subnets    `config:"excludeExternalNetworkSubnetCidr"`
		InternalNetwork         string     `config:"internalVmNetworkName"`
		ExternalNetwork         string     `config:"externalVmNetworkName"`
		Labels                  NodeLabels `config:"labels"`
		SkipDeletion            bool       `config:"skipDeletion"`
		SerialFile              string     `config:"serialFile"`
	} `config:"nodes"`

	NSXT         struct{ Host string }       `config:"nsxt"`
	Route        struct{ RouterPath string } `config:"route"`
	LoadBalancer struct {
		Size        string `config:"size"`
		ServiceID   string `config:"lbServiceId"`
		GatewayPath string `config:"tier1GatewayPath"`
		PoolName    string `config:"ipPoolName"`
		PoolID      string `config:"ipPoolId"`
	} `config:"loadBalancer"`
	LoadBalancerClass map[string]struct{} `config:"loadBalancerClass"`

	result *reading
}

type yamlVCenter struct {
	Server          string   `config:"server"`
	Port            Port     `config:"port"`
	User            string   `config:"user"`
	Password        string   `config:"password"`
	SecretName      string   `config:"secretName"`
	SecretNamespace string   `config:"secretNamespace"`
	Insecure        bool     `config:"insecureFlag"`
	CAFile          string   `config:"caFile"`
	Thumbprint      string   `config:"thumbprint"`
	Attempts        uint16   `config:"soapRoundtripCount"`
	Datacenters     []string `config:"datacenters"`
	IPFamilies      []string `config:"ipFamily"`
}

func (f *yamlFile) Validate() error {
	cfg := Config{
		Global: VCenter(f.Global.yamlVCenter), SecretsDirectory: f.Global.SecretsDirectory,
		VCenters: map[string]VCenter{}, Labels: Labels(f.Labels), Nodes: Nodes(f.Nodes),
	}
	var errs []error
	for _, id := range slices.Sorted(maps.Keys(f.VCenter)) {
		if cfg.VCenters[id] = VCenter(f.VCenter[id]); f.VCenter[id].Server == "" {
			errs = append(errs, config.Invalid("vcenter."+id+".server", "missing; give the vCenter's host name or IP address"))
		}
	}
	nsxt := nsxtKeys{f.NSXT.Host, f.Route.RouterPath, iniLoadBalancer(f.LoadBalancer), f.LoadBalancerClass}
	return errors.Join(append(errs, f.result.finish(cfg, nsxt, yamlSpelling))...)
}
