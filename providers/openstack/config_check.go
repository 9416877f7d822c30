package openstack

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/cloudkeel/cloudkeel/internal/commas"
	"github.com/cloudkeel/cloudkeel/providers/config"
)

// checker gathers what is wrong with one section.
type checker struct {
	section string
	errs    []error
}

func (c *checker) require(ok bool, key, problem string) {
	if !ok {
		c.errs = append(c.errs, config.Invalid(c.section+"."+key, problem))
	}
}

func (c *checker) parsed(err error, key string) {
	if err != nil {
		c.require(false, key, err.Error())
	}
}

func (c *checker) err() error { return errors.Join(c.errs...) }

// Validate reports every key that is wrong. With use-clouds, the credentials
// are checked once clouds.yaml has been read.
func (c Config) Validate() error {
	return errors.Join(c.Global.validate(), c.validateOptions())
}

func (c Config) validateOptions() error {
	errs := []error{c.LoadBalancer.withDefaults().validate(), c.Metadata.validate()}
	for _, name := range slices.Sorted(maps.Keys(c.LoadBalancerClass)) {
		errs = append(errs, c.LoadBalancerClass[name].validate("LoadBalancerClass."+name))
	}
	return errors.Join(errs...)
}

func (g Global) validate() error {
	c := checker{section: "Global"}
	c.require(slices.Contains([]string{"public", "internal", "admin"}, string(g.availability())), "os-endpoint-type", "want public, internal or admin")
	if g.UseClouds {
		return c.err()
	}
	c.require(isURL(g.AuthURL), "auth-url", "want Keystone's URL, such as https://keystone.example.com:5000/v3")
	c.require(g.CertFile != "" || g.KeyFile == "", "cert-file", "required with key-file")
	c.require(g.KeyFile != "" || g.CertFile == "", "key-file", "required with cert-file")

	opts := g.authOptions()
	hasUser, hasCredential := opts.UserID+opts.Username != "", g.ApplicationCredentialID+g.ApplicationCredentialName != ""
	switch {
	case g.ApplicationCredentialSecret != "":
		c.require(hasCredential, "application-credential-id", "required with application-credential-secret")
		c.require(hasUser || g.ApplicationCredentialID != "" || !hasCredential, "username", "required with application-credential-name, unless user-id is set")
	case hasCredential:
		c.require(false, "application-credential-secret", "required with an application credential's ID or name")
	case opts.Password != "":
		c.require(hasUser, "username", "required with a password, unless user-id is set")
	default:
		c.require(g.Token != "", "password", "required, unless an application credential, a token or use-clouds is set; OS_* variables are not read")
	}
	if !strings.Contains(g.AuthURL, "/v2.0") { // Keystone v2 has no domains
		c.require(opts.Username == "" || opts.DomainID+opts.DomainName != "" || g.ApplicationCredentialID != "",
			"user-domain-name", "required with username, unless domain-name or an ID of either is set; most clouds use Default")
		c.require(opts.Scope.ProjectName == "" || opts.Scope.DomainID+opts.Scope.DomainName != "" || hasCredential,
			"tenant-domain-name", "required with tenant-name, unless domain-name or an ID of either is set; most clouds use Default")
	}
	return c.err()
}

func (lb LoadBalancer) validate() error {
	c := checker{section: "LoadBalancer"}
	c.require(lb.Version == "" || lb.Version == "v2", "lb-version", "want v2, or no value")
	c.require(slices.Contains(methods, lb.Method), "lb-method", "want one of: "+strings.Join(methods, ", "))
	c.require(*lb.MaxShared >= 0, "max-shared-lb", "want 0 or more")
	c.require(lb.MonitorDelay >= time.Second, "monitor-delay", "want 1s or more")
	c.require(lb.MonitorTimeout >= time.Second, "monitor-timeout", "want 1s or more")
	c.require(lb.MonitorMaxRetries >= 1 && lb.MonitorMaxRetries <= mostProbes, "monitor-max-retries", "want 1 to 10")
	c.require(lb.MonitorMaxRetriesDown >= 1 && lb.MonitorMaxRetriesDown <= mostProbes, "monitor-max-retries-down", "want 1 to 10")
	_, err := commas.Pairs(lb.NodeSelector)
	c.parsed(err, "node-selector")
	return errors.Join(c.err(), lb.Placement.validate(c.section))
}

func (p Placement) validate(section string) error {
	c := checker{section: section}
	_, err := namePattern(p.FloatingSubnet)
	c.parsed(err, "floating-subnet")
	return c.err()
}

func (m Metadata) validate() error {
	c := checker{section: "Metadata"}
	order := m.searchOrder()
	known := !slices.ContainsFunc(order, func(source string) bool { return source != configDrive && source != metadataService })
	c.require(known && len(order) >= 1 && len(order) <= 2, "search-order", "want "+configDrive+", "+metadataService+" or both, with a comma between")
	c.require(m.RequestTimeout >= 0, "request-timeout", "want a duration above 0")
	c.require(m.URL == "" || isURL(m.URL), "url", "want a URL such as "+defaultMetadataURL)
	return c.err()
}

// concerns are the mistakes that upstream starts with, so that we do too.
func (c Config) concerns() (concerns []string) {
	lb := c.LoadBalancer.withDefaults()
	if !slices.Contains([]string{"amphora", "amphorav2", "octavia", ovnProvider, "f5"}, lb.Provider) {
		concerns = append(concerns, "LoadBalancer.lb-provider: not a known provider; it is treated like amphora")
	}
	if lb.ContainerStore != barbicanStore && lb.ContainerStore != "external" {
		concerns = append(concerns, "LoadBalancer.container-store: neither barbican nor external; it is treated as external")
	}
	if !slices.Contains([]string{"", "true", "false"}, c.Global.TLSInsecure) {
		concerns = append(concerns, "Global.tls-insecure: only exactly true counts, so certificates are checked")
	}
	for _, item := range words(c.Networking.AddressSortOrder) {
		if _, err := netip.ParsePrefix(item); err != nil {
			concerns = append(concerns, fmt.Sprintf("Networking.address-sort-order: %q is not a CIDR, and is skipped", item))
		}
	}
	return concerns
}

func isURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && u.User == nil && (u.Scheme == "https" || u.Scheme == "http")
}

// words splits a list at commas and spaces.
func words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
