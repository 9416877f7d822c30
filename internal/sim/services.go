package sim

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Service returns a LoadBalancer Service on TCP port 80, changed by edits. It
// has no UID and no node ports yet.
func Service(name string, edits ...func(*v1.Service)) *v1.Service {
	service := &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec: v1.ServiceSpec{
			Type: v1.ServiceTypeLoadBalancer, SessionAffinity: v1.ServiceAffinityNone, ExternalTrafficPolicy: v1.ServiceExternalTrafficPolicyCluster,
		},
	}
	Ports(80)(service)
	for _, edit := range edits {
		edit(service)
	}
	return service
}

// Ports replaces a Service's ports with TCP ones.
func Ports(numbers ...int32) func(*v1.Service) {
	return func(service *v1.Service) {
		service.Spec.Ports = nil
		for _, number := range numbers {
			service.Spec.Ports = append(service.Spec.Ports, v1.ServicePort{Name: fmt.Sprint("port-", number), Port: number, Protocol: v1.ProtocolTCP})
		}
	}
}

// UDP makes all of a Service's ports UDP.
func UDP(service *v1.Service) {
	for i := range service.Spec.Ports {
		service.Spec.Ports[i].Protocol = v1.ProtocolUDP
	}
}

// LocalTraffic sets the external traffic policy to Local.
func LocalTraffic(service *v1.Service) {
	service.Spec.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyLocal
}

// From sets a Service's source ranges.
func From(ranges ...string) func(*v1.Service) {
	return func(service *v1.Service) { service.Spec.LoadBalancerSourceRanges = ranges }
}

// Annotate sets annotations given as "name=value", and removes those given as
// "name". Each name gets the prefix.
func Annotate(prefix string, settings ...string) func(*v1.Service) {
	return func(service *v1.Service) {
		for _, setting := range settings {
			if name, value, set := strings.Cut(setting, "="); set {
				metav1.SetMetaDataAnnotation(&service.ObjectMeta, prefix+name, value)
			} else {
				delete(service.Annotations, prefix+name)
			}
		}
	}
}
