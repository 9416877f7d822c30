package gce

import (
	"errors"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/cloudkeel/cloudkeel/providers/config"
)

// Config is gce.conf. The zero value works on a VM.
type Config struct {
	Global Global `config:"global"`
}

// Global is the [global] section.
type Global struct {
	// ProjectID, an ID or a number, holds the VMs and load balancers. It and
	// LocalZone, which gives the region, default to the local VM's.
	ProjectID string `config:"project-id"`
	LocalZone string `config:"local-zone"`
	// Multizone and Regional say that no zone is preferred when VMs in two zones
	// have one name. Nodes may always be in any zone of the region.
	Multizone bool `config:"multizone"`
	Regional  bool `config:"regional"`

	// NetworkProjectID is the host project of a shared VPC.
	NetworkProjectID string `config:"network-project-id"`
	// NetworkName and SubnetworkName are names or URLs. The network defaults to
	// the local VM's. The subnet holds internal load balancers' addresses.
	NetworkName    string `config:"network-name"`
	SubnetworkName string `config:"subnetwork-name"`
	// StackType IPV6 puts a Node's IPv6 addresses first.
	StackType string `config:"stack-type"`

	// NodeTags are the firewalls' targets. By default each VM gives its longest
	// network tag that starts its name.
	NodeTags []string `config:"node-tags"`
	// NodeInstancePrefix narrows listings. Other VMs are read one at a time.
	NodeInstancePrefix string `config:"node-instance-prefix"`

	// TokenURL is empty for the VM's service account, "nil" for Application
	// Default Credentials, or a URL that answers TokenBody with a token.
	TokenURL  string `config:"token-url"`
	TokenBody string `config:"token-body"`
	// APIEndpoint ends in /compute/v1/. KMSEndpoint has no path.
	APIEndpoint string `config:"api-endpoint"`
	KMSEndpoint string `config:"kms-endpoint"`

	// AlphaFeatures may hold ILBSubsets and SkipIGsManagement.
	AlphaFeatures []string `config:"alpha-features"`
	// MultiProject trusts the project in a provider ID.
	MultiProject bool `config:"enable-multi-project"`
	// AnnotateServices writes the name of its target pool or backend service on
	// each Service.
	AnnotateServices bool `config:"enable-l4-lb-annotations"`
	// ProbeRanges replaces the ranges that health checks come from.
	ProbeRanges []string `config:"lb-src-cidrs"`

	// ContainerAPIEndpoint and SecondaryRangeName have no effect.
	ContainerAPIEndpoint string `config:"container-api-endpoint"`
	SecondaryRangeName   string `config:"secondary-range-name"`
}

const (
	leaveNewInternalServices = "ILBSubsets"
	leaveInstanceGroups      = "SkipIGsManagement"

	wantIPv4Ranges = "want IPv4 ranges such as 35.191.0.0/16"
)

// Validate reports every key that cannot be used.
func (c Config) Validate() error {
	g := c.Global
	var errs []error
	check := func(key, value string, valid func(string) bool, want string) {
		if value != "" && !valid(value) {
			errs = append(errs, config.Invalid("global."+key, want))
		}
	}
	const wantProject, wantURL = "want a project's ID or number", "want a URL that starts with https:// or http://"
	check("project-id", g.ProjectID, projectPattern.MatchString, wantProject)
	check("network-project-id", g.NetworkProjectID, projectPattern.MatchString, wantProject)
	check("local-zone", g.LocalZone, zonePattern.MatchString, "want a zone such as us-central1-a")
	check("network-name", g.NetworkName, nameOrLinkTo("networks"), "want a network's name, or its URL")
	check("subnetwork-name", g.SubnetworkName, nameOrLinkTo("subnetworks"), "want a subnet's name, or its URL")
	check("stack-type", g.StackType, func(s string) bool {
		return slices.Contains([]string{"IPV4", "IPV4_IPV6", "IPV6"}, strings.ToUpper(s))
	}, "want IPV4, IPV4_IPV6 or IPV6")
	check("token-url", g.TokenURL, func(s string) bool { return s == defaultCredentials || isURL(s) }, wantURL+", or nil")
	check("api-endpoint", g.APIEndpoint, isURL, wantURL)
	check("kms-endpoint", g.KMSEndpoint, isURL, wantURL)
	for _, tag := range g.NodeTags {
		check("node-tags", tag, namePattern.MatchString, "want one network tag; repeat the key for more")
	}
	if !allIPv4Ranges(g.ProbeRanges) {
		errs = append(errs, config.Invalid("global.lb-src-cidrs", wantIPv4Ranges+", one to a key"))
	}
	return errors.Join(errs...)
}

func (g Global) has(alphaFeature string) bool { return slices.Contains(g.AlphaFeatures, alphaFeature) }

func isURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && (u.Scheme == "https" || u.Scheme == "http")
}

func nameOrLinkTo(collection string) func(string) bool {
	return func(text string) bool {
		l := linkOf(text)
		return namePattern.MatchString(text) || l.project() != "" && namePattern.MatchString(l.part(collection)) && l.part(collection) == l.name()
	}
}

func allIPv4Ranges(texts []string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool {
		prefix, err := netip.ParsePrefix(text)
		return err != nil || !prefix.Addr().Is4()
	})
}
