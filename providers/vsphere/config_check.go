package vsphere

import (
	"errors"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/commas"
	"github.com/cloudkeel/cloudkeel/providers/config"
)

var hostName = regexp.MustCompile(`^[\w.-]+$`)

// spelling turns an INI section or key into what the user's format calls it.
type spelling func(name string) string

func iniSpelling(name string) string { return name }

func yamlSpelling(name string) string {
	if name == "VirtualCenter" {
		return "vcenter"
	}
	words := strings.Split(name, "-")
	words[0] = strings.ToLower(words[0][:1]) + words[0][1:]
	for i := 1; i < len(words); i++ {
		words[i] = strings.ToUpper(words[i][:1]) + words[i][1:]
	}
	return strings.Join(words, "")
}

// problems gathers what is wrong with a config.
type problems struct {
	spell spelling
	errs  []error
}

func (p *problems) add(section, key, problem string) {
	p.errs = append(p.errs, config.Invalid(section+"."+p.spell(key), problem))
}

func (p *problems) sectionOf(id string) string { return p.spell("VirtualCenter") + "." + id }

// Validate reports everything that is wrong with the config.
func (c Config) Validate() error { return c.validate(iniSpelling) }

func (c Config) validate(spell spelling) error {
	p := problems{spell: spell}
	all := c.resolved()
	if len(all) == 0 {
		p.add(spell("Global"), "server", "no vCenter is named; set this key, or add a "+spell("VirtualCenter")+" section")
	}
	sharedSource := c.Global.hasSecret() || c.SecretsDirectory != "" || c.existingSecretsDirectory() != ""
	for _, id := range slices.Sorted(maps.Keys(all)) {
		v, section := all[id], p.sectionOf(id)
		if v.Server == "" || c.VCenters[id].Server == "" && !validServer(v.Server) {
			p.add(section, "server", "missing, and the section's name is no host name or IP address")
		}
		if !sharedSource && !v.hasSecret() && (v.User == "" || v.Password == "") {
			p.add(section, "user", "no credentials; set user and password, or "+
				spell("secret-name")+" and "+spell("secret-namespace")+", or "+spell("secrets-directory"))
		}
	}
	return errors.Join(c.checkValues(spell), errors.Join(p.errs...))
}

// checkValues looks at what is set, not at what is missing.
func (c Config) checkValues(spell spelling) error {
	p := problems{spell: spell}
	p.checkVCenter(spell("Global"), c.Global)
	for _, id := range slices.Sorted(maps.Keys(c.VCenters)) {
		p.checkVCenter(p.sectionOf(id), c.VCenters[id])
	}
	if c.Labels.ClusterAsZone && c.Labels.fromTags() {
		p.add(spell("Labels"), "cluster-as-zone", "zones already come from tags; remove this key, or zone and region")
	}
	if !c.Nodes.Labels.valid() {
		p.add(spell("Nodes"), "labels", "want keys and values that are valid in Kubernetes labels")
	}
	return errors.Join(p.errs...)
}

func (p *problems) checkVCenter(section string, v VCenter) {
	if v.Server != "" && !validServer(v.Server) {
		p.add(section, "server", "want a host name or IP address, with no scheme, port or path")
	}
	if _, ok := parseThumbprint(v.Thumbprint); !ok {
		p.add(section, "thumbprint", "want the certificate's SHA-1 or SHA-256 sum in hex, as in AB:CD:...")
	}
	for _, family := range commas.Split(v.IPFamilies...) {
		if !strings.EqualFold(family, ipv4) && !strings.EqualFold(family, ipv6) {
			p.add(section, "ip-family", "want ipv4, ipv6 or both")
		}
	}
}

func validServer(server string) bool {
	_, err := netip.ParseAddr(strings.Trim(server, "[]"))
	return err == nil || hostName.MatchString(server)
}
