// Package standin lets a driver plan the deletion of an orphan with the code
// that it has for Services, although the orphan's Service is gone.
package standin

import (
	"context"
	"regexp"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

var balancerName = regexp.MustCompile(`^a[0-9a-f]{31}$`)

// IsBalancerName reports whether name is one that the framework derives from a
// Service's UID.
func IsBalancerName(name string) bool { return balancerName.MatchString(name) }

// Owns reports whether the framework gives the Service this balancer name.
func Owns(service *v1.Service, balancer string) bool {
	return cloudprovider.DefaultLoadBalancerName(service) == balancer
}

// Service returns a Service that owns the balancer name. It has no name of its
// own, since a living Service may have taken that.
func Service(balancer string) *v1.Service {
	service := &v1.Service{}
	if IsBalancerName(balancer) {
		service.UID = types.UID(balancer[1:])
	}
	return service
}

// Deletion asks for the removal of all that is the Service's.
func Deletion(clusterName string, service *v1.Service, living []*v1.Service) driver.LoadBalancerRequest {
	return driver.LoadBalancerRequest{
		Intent: driver.IntentDelete, ClusterName: clusterName, Service: service, Previous: service,
		Backends: func(context.Context, []*v1.Node) ([]driver.Backend, error) { return nil, nil },
		Services: func() ([]*v1.Service, error) { return living, nil },
	}
}
