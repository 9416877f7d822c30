package simtest

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// Edits that several clouds can follow. Each undoes itself when repeated.
var (
	ToggleUDP = drivertest.Edit{Name: "protocol", Apply: func(s *v1.Service) {
		protocol := other(s.Spec.Ports[0].Protocol, v1.ProtocolTCP, v1.ProtocolUDP)
		for i := range s.Spec.Ports {
			s.Spec.Ports[i].Protocol = protocol
		}
	}}
	ToggleAffinity = drivertest.Edit{Name: "affinity", Apply: func(s *v1.Service) {
		s.Spec.SessionAffinity = other(s.Spec.SessionAffinity, v1.ServiceAffinityNone, v1.ServiceAffinityClientIP)
	}}
)

func other[T comparable](value, a, b T) T {
	if value == a {
		return b
	}
	return a
}

// Toggle returns an edit that sets the annotations which annotate sets, or
// removes them if they are there.
func Toggle(name string, annotate func(*v1.Service)) drivertest.Edit {
	var model v1.Service
	annotate(&model)
	return drivertest.Edit{Name: name, Apply: func(s *v1.Service) {
		for key, value := range model.Annotations {
			if _, set := s.Annotations[key]; set {
				delete(s.Annotations, key)
			} else {
				metav1.SetMetaDataAnnotation(&s.ObjectMeta, key, value)
			}
		}
	}}
}

// ToggleKind is Toggle for annotations that call for another load balancer. It
// also gives the Service's consent to that.
func ToggleKind(annotate func(*v1.Service)) drivertest.Edit {
	toggle := Toggle("kind", annotate)
	return drivertest.Edit{Name: toggle.Name, ChangesAddress: true, Apply: func(s *v1.Service) {
		toggle.Apply(s)
		metav1.SetMetaDataAnnotation(&s.ObjectMeta, "cloudkeel.io/allow-disruptive-changes", "true")
	}}
}
