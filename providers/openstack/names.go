package openstack

import (
	"fmt"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
)

// All but markPrefix and releasedAddress are upstream's, and both managers find
// resources by them.
const (
	servicePrefix = "kube_service_"
	markPrefix    = "kube_cluster_id_"
	// madeByManager is in the description of each floating IP that may be deleted.
	madeByManager = "Floating IP for Kubernetes external service"
	longestName   = 255
)

// names are those of one Service's resources.
type names struct {
	service *v1.Service
	cluster string
	// balancer is also the tag of what the Service uses.
	balancer string
}

func namesOf(service *v1.Service, cluster string) names {
	return names{service: service, cluster: cluster, balancer: cut("%s%s_%s_%s", servicePrefix, cluster, service.Namespace, service.Name)}
}

// LoadBalancerName implements driver.LoadBalancerNamer.
func (c *cloud) LoadBalancerName(clusterName string, service *v1.Service) string {
	return namesOf(service, clusterName).balancer
}

func (n names) legacy() string { return cloudprovider.DefaultLoadBalancerName(n.service) }

// child names a listener, pool or monitor after the index of its port.
func (n names) child(kind string, index int) string { return cut("%s_%d_%s", kind, index, n.balancer) }

// isChild reports whether name is that of a child of the kind, at any index.
func (n names) isChild(kind, name string) bool {
	digits, _, _ := strings.Cut(strings.TrimPrefix(name, kind+"_"), "_")
	index, err := strconv.Atoi(digits)
	return err == nil && name == n.child(kind, index)
}

func (n names) description() string {
	return cut("Kubernetes external service %s/%s from cluster %s", n.service.Namespace, n.service.Name, n.cluster)
}

func (n names) addressDescription() string {
	return cut("%s %s/%s from cluster %s", madeByManager, n.service.Namespace, n.service.Name, n.cluster)
}

// releasedAddress describes a floating IP that has left the VIP and is about to
// be deleted, so that it can be found should that fail.
func (n names) releasedAddress() string {
	return cut("%s %s, released", madeByManager, n.service.UID)
}

func (n names) group() string {
	return cut("lb-sg-%s-%s-%s", n.service.UID, n.service.Namespace, n.service.Name)
}

func (n names) groupDescription() string {
	return cut("Security Group for %s/%s Service LoadBalancer in cluster %s", n.service.Namespace, n.service.Name, n.cluster)
}

// inOtherCluster reports whether name is this Service's under another cluster name.
func (n names) inOtherCluster(name string) bool {
	return name != n.balancer && isServiceName(name) && strings.HasSuffix(name, "_"+n.service.Namespace+"_"+n.service.Name)
}

func isServiceName(text string) bool { return strings.HasPrefix(text, servicePrefix) }
func isMark(tag string) bool         { return strings.HasPrefix(tag, markPrefix) }

func cut(format string, args ...any) string {
	text := fmt.Sprintf(format, args...)
	return text[:min(len(text), longestName)]
}
