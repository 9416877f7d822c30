package aws

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
)

// These names are upstream's. Resources are found by them, so they never change.
const (
	classicGroupPrefix      = "k8s-elb-"
	networkGroupDescription = "[k8s] Managed SecurityGroup for LoadBalancer"
	proxyPolicy             = "k8s-proxyprotocol-enabled"
	tlsPolicyPrefix         = "k8s-SSLNegotiationPolicy-"

	clientRuleMark = "kubernetes.io/rule/nlb/client="
	healthRuleMark = "kubernetes.io/rule/nlb/health="
	mtuRuleMark    = "kubernetes.io/rule/nlb/mtu"
)

var notAlphanumeric = regexp.MustCompile(`[^[:alnum:]]`)

// names derives the names of one Service's resources.
type names struct {
	balancer    string
	service     *v1.Service
	clusterID   string
	clusterName string
	// prefix starts the names of target groups and of an NLB's security group.
	prefix string
}

func namesOf(service *v1.Service, clusterID, clusterName string) names {
	return names{
		balancer: cloudprovider.DefaultLoadBalancerName(service), service: service, clusterID: clusterID, clusterName: clusterName,
		prefix: fmt.Sprintf("k8s-%.8s-%.8s-",
			notAlphanumeric.ReplaceAllString(service.Namespace, ""), notAlphanumeric.ReplaceAllString(service.Name, "")),
	}
}

func (n names) qualified() string {
	return n.service.Namespace + "/" + n.service.Name
}

func (n names) group(k kind) (name, description string) {
	if k == classicKind {
		return classicGroupPrefix + n.balancer, fmt.Sprintf("Security group for Kubernetes ELB %s (%s)", n.balancer, n.qualified())
	}
	sum := sha256.Sum256([]byte(n.clusterName + n.service.Name + n.service.Namespace + string(n.service.UID)))
	return fmt.Sprintf("%s%x", n.prefix, sum[:5]), networkGroupDescription
}

func (n names) targetGroup(servicePort int32, g targetGroup) string {
	sum := sha1.Sum(fmt.Appendf(nil, "%s%s%s%d%d%sinstance%s%d",
		n.clusterID, n.service.Namespace, n.service.Name, servicePort, g.port, g.protocol, g.health.protocol, g.health.interval))
	return fmt.Sprintf("%s%x", n.prefix, sum[:5])
}

// made reports whether g's name is one that this Service has ever given. The
// group shows every input of the hash but the Service port, so trying all
// ports proves ownership even where tags may not be read.
func (n names) made(g targetGroup) bool {
	if !strings.HasPrefix(g.name, n.prefix) {
		return false
	}
	if slices.ContainsFunc(n.service.Spec.Ports, func(p v1.ServicePort) bool { return n.targetGroup(p.Port, g) == g.name }) {
		return true
	}
	for port := range int32(math.MaxUint16) {
		if n.targetGroup(port+1, g) == g.name {
			return true
		}
	}
	return false
}
