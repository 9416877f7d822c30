package aws

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/cloudkeel/cloudkeel/providers/config"
)

// Config mirrors the config file. On an EC2 instance that has the cluster's
// tag, the zero value works.
type Config struct {
	Global          Global
	ServiceOverride map[string]ServiceOverride
}

// Global is the [Global] section.
type Global struct {
	// Zone, or else Region, gives the region. The default is the instance's own.
	Zone   string
	Region string
	// VPC, with SubnetID or RoleARN and a cluster ID, runs the provider
	// off-instance. SubnetID is the load balancers' subnet of last resort.
	VPC      string
	SubnetID string
	// KubernetesClusterID is the <id> in the tag kubernetes.io/cluster/<id>.
	// KubernetesClusterTag is its legacy spelling, which also writes the tag
	// KubernetesCluster.
	KubernetesClusterID  string
	KubernetesClusterTag string
	// RouteTableID holds the pod routes. The default has the cluster's tag.
	RouteTableID string
	// RoleARN is assumed for all calls, on behalf of SourceARN if that is set.
	RoleARN   string
	SourceARN string

	// DisableSecurityGroupIngress leaves the Nodes' security groups alone.
	DisableSecurityGroupIngress bool
	// ElbSecurityGroup is an existing group for every Classic Load Balancer.
	ElbSecurityGroup string
	// NLBSecurityGroupMode "Managed" gives each new NLB a security group.
	NLBSecurityGroupMode string
	// NodeIPFamilies holds "ipv4" (the default), "ipv6" or both, in order.
	NodeIPFamilies []string

	// ClusterServiceLoadBalancerHealthProbeMode is "ServiceNodePort" (the
	// default), or "Shared" to probe kube-proxy at the port and path below.
	ClusterServiceLoadBalancerHealthProbeMode       string
	ClusterServiceSharedLoadBalancerHealthProbePort int32
	ClusterServiceSharedLoadBalancerHealthProbePath string

	// SupportedTopologyInstanceTypePattern matches the instance types whose
	// Nodes must wait until their network topology can be read.
	SupportedTopologyInstanceTypePattern string
}

// ServiceOverride is a [ServiceOverride "name"] section: an endpoint for one
// service in one region.
type ServiceOverride struct {
	Service       string
	Region        string
	URL           string
	SigningRegion string
	SigningName   string
	// SigningMethod has no effect.
	SigningMethod string
}

const (
	familyIPv4         = "ipv4"
	familyIPv6         = "ipv6"
	managedGroupMode   = "Managed"
	sharedProbeMode    = "Shared"
	nodePortProbeMode  = "ServiceNodePort"
	kubeProxyProbePort = 10256
	kubeProxyProbePath = "/healthz"
)

// zoneRegion matches the region at the start of a zone's name.
var zoneRegion = regexp.MustCompile(`^([a-z]+-)+\d+`)

// Validate reports every key that is wrong.
func (c Config) Validate() error {
	errs := []error{c.Global.validate()}
	claimed := map[[2]string]string{}
	for _, name := range slices.Sorted(maps.Keys(c.ServiceOverride)) {
		override, path := c.ServiceOverride[name].trimmed(), "ServiceOverride."+name
		errs = append(errs, override.validate(path))
		target := [2]string{strings.ToLower(override.Service), override.Region}
		if other, taken := claimed[target]; taken {
			errs = append(errs, config.Invalid(path, fmt.Sprintf("same Service and Region as override %q; remove one", other)))
		}
		claimed[target] = name
	}
	return errors.Join(errs...)
}

func (g Global) validate() error {
	var errs []error
	check := func(ok bool, key, problem string) {
		if !ok {
			errs = append(errs, config.Invalid("Global."+key, problem))
		}
	}
	check(g.Zone == "" || zoneRegion.MatchString(g.Zone), "Zone", "want a zone such as us-east-1a")
	check(!strings.ContainsAny(g.Region, " \t/"), "Region", "want a region such as us-east-1")
	for _, id := range []struct{ key, value, prefix string }{
		{"VPC", g.VPC, "vpc-"}, {"SubnetID", g.SubnetID, "subnet-"},
		{"RouteTableID", g.RouteTableID, "rtb-"}, {"ElbSecurityGroup", g.ElbSecurityGroup, "sg-"},
	} {
		check(id.value == "" || strings.HasPrefix(id.value, id.prefix), id.key, "want an ID that starts with "+id.prefix)
	}
	check(g.KubernetesClusterID == "" || g.KubernetesClusterTag == "" || g.KubernetesClusterID == g.KubernetesClusterTag,
		"KubernetesClusterTag", "differs from KubernetesClusterID; make them equal or remove one")
	check(g.RoleARN == "" || arn.IsARN(g.RoleARN), "RoleARN", "want an ARN such as arn:aws:iam::123456789012:role/name")
	check(g.SourceARN == "" || arn.IsARN(g.SourceARN), "SourceARN", "want an ARN")
	check(g.NLBSecurityGroupMode == "" || g.NLBSecurityGroupMode == managedGroupMode, "NLBSecurityGroupMode", "want Managed, or no value")
	for i, family := range g.NodeIPFamilies {
		check(family == familyIPv4 || family == familyIPv6, fmt.Sprint("NodeIPFamilies.", i), "want ipv4 or ipv6; repeat the key for both")
	}
	check(slices.Contains([]string{"", nodePortProbeMode, sharedProbeMode}, g.ClusterServiceLoadBalancerHealthProbeMode),
		"ClusterServiceLoadBalancerHealthProbeMode", "want ServiceNodePort or Shared")
	port, path := g.sharedProbe()
	check(port > 0 && port <= 65535, "ClusterServiceSharedLoadBalancerHealthProbePort", "want a port from 1 to 65535")
	check(strings.HasPrefix(path, "/"), "ClusterServiceSharedLoadBalancerHealthProbePath", "want a path that starts with /")
	_, err := regexp.Compile(g.SupportedTopologyInstanceTypePattern)
	check(err == nil, "SupportedTopologyInstanceTypePattern", "want a regular expression in Go's syntax")
	return errors.Join(errs...)
}

func (g Global) clusterID() string {
	return cmp.Or(g.KubernetesClusterID, g.KubernetesClusterTag)
}

func (g Global) offInstance() bool {
	return g.VPC != "" && (g.SubnetID != "" || g.RoleARN != "") && g.clusterID() != ""
}

func (g Global) sharedProbe() (port int32, path string) {
	return cmp.Or(g.ClusterServiceSharedLoadBalancerHealthProbePort, kubeProxyProbePort),
		cmp.Or(g.ClusterServiceSharedLoadBalancerHealthProbePath, kubeProxyProbePath)
}

func (o ServiceOverride) trimmed() ServiceOverride {
	for _, field := range []*string{&o.Service, &o.Region, &o.URL, &o.SigningRegion, &o.SigningName} {
		*field = strings.TrimSpace(*field)
	}
	return o
}

func (o ServiceOverride) validate(path string) error {
	var errs []error
	for _, field := range [][2]string{{"Service", o.Service}, {"Region", o.Region}, {"SigningRegion", o.SigningRegion}} {
		if field[1] == "" {
			errs = append(errs, config.Invalid(path+"."+field[0], "required; add it to this section"))
		}
	}
	if u, err := url.Parse(o.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		errs = append(errs, config.Invalid(path+".URL", "want a URL that starts with https:// or http://"))
	}
	return errors.Join(errs...)
}

// override returns the endpoint for the first of a service's names that has one
// in the region. The region "" matches any.
func (c Config) override(region string, serviceNames ...string) ServiceOverride {
	for _, service := range serviceNames {
		for _, name := range slices.Sorted(maps.Keys(c.ServiceOverride)) {
			o := c.ServiceOverride[name].trimmed()
			if strings.EqualFold(o.Service, service) && (region == "" || o.Region == region) {
				return o
			}
		}
	}
	return ServiceOverride{}
}
