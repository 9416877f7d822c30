package gce

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/annotation"
)

// kind is a load balancer's scheme, as the API spells it.
type kind string

const (
	external kind = "EXTERNAL"
	internal kind = "INTERNAL"
)

func (k kind) other() kind {
	if k == external {
		return internal
	}
	return external
}

// nodeHealthPort is where kube-proxy answers for the whole Node.
const nodeHealthPort = 10256

var errMixedProtocols = errors.New("a load balancer on GCE carries one protocol; make a Service for each")

// spec is the load balancer that a Service asks for.
type spec struct {
	kind kind
	// kindInDoubt is set if upstream reads the annotation as the other kind.
	kindInDoubt bool

	protocol v1.Protocol
	ports    []int32 // sorted
	affinity v1.ServiceAffinity
	sources  []string
	// local is set under policy Local, which has a health check of its own.
	local      bool
	healthPort int32
	// ip and tier are empty if the Service leaves them open.
	ip, tier string

	subnet       string
	globalAccess bool
	shareBackend bool

	// err is what keeps the Service from being ensured. The rest is still usable
	// for backends and deletion.
	err      error
	warnings []string
}

func parseSpec(service *v1.Service) spec {
	r := annotations.Read(service.Annotations)
	s := spec{affinity: cmp.Or(service.Spec.SessionAffinity, v1.ServiceAffinityNone), healthPort: nodeHealthPort}
	if service.Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal {
		s.local, s.healthPort = true, service.Spec.HealthCheckNodePort
	}
	s.readKind(r, service)
	if s.kind == internal {
		s.subnet, s.globalAccess = subnetName.Get(r), exactlyTrue(globalAccess, r, service)
		s.shareBackend = (exactlyTrue(shareBackend, r, service) || exactlyTrue(oldShareBackend, r, service)) && !s.local
	}
	if s.kind == external || s.kindInDoubt {
		s.tier = networkTier.Get(r)
	}
	s.err = errors.Join(s.readPorts(service), s.readIP(service), s.readSources(r, service))
	s.err = errors.Join(s.err, r.Err())
	s.warnings = append(s.warnings, r.Warnings()...)
	return s
}

func (s *spec) readKind(r *annotation.Reader, service *v1.Service) {
	s.kind = external
	key := balancerType
	value, set := key.Lookup(r)
	if !set {
		key = oldBalancerType
		value = key.Get(r)
	}
	if value != "Internal" {
		return
	}
	s.kind = internal
	written, present := service.Annotations[balancerType.Name()]
	if !present {
		written = service.Annotations[oldBalancerType.Name()]
	}
	if s.kindInDoubt = written != "Internal" && written != "internal"; s.kindInDoubt {
		key.Warn(r, "upstream's manager reads this as external, so an existing load balancer keeps its kind; write "+balancerType.Name()+": Internal")
	}
}

// exactlyTrue reads a boolean as upstream does, which is the more private way.
func exactlyTrue(key annotation.Key[bool], r *annotation.Reader, service *v1.Service) bool {
	exact := service.Annotations[key.Name()] == "true"
	if key.Get(r) && !exact {
		key.Warn(r, `it counts as false, as it does for upstream's manager; write "true"`)
	}
	return exact
}

func (s *spec) readPorts(service *v1.Service) error {
	ports := service.Spec.Ports
	if len(ports) == 0 {
		return errors.New("the Service has no ports")
	}
	s.protocol = cmp.Or(ports[0].Protocol, v1.ProtocolTCP)
	s.ports = slicesx.SortedSet(slicesx.Map(ports, func(p v1.ServicePort) int32 { return p.Port }))
	switch {
	case slices.ContainsFunc(ports, func(p v1.ServicePort) bool { return p.Protocol != ports[0].Protocol }):
		return errMixedProtocols
	case s.protocol != v1.ProtocolTCP && s.protocol != v1.ProtocolUDP:
		return fmt.Errorf("a load balancer on GCE carries TCP or UDP, not %s", s.protocol)
	case s.healthPort == 0:
		return errors.New("externalTrafficPolicy is Local, but the Service has no healthCheckNodePort")
	}
	return nil
}

func (s *spec) readIP(service *v1.Service) error {
	if families := service.Spec.IPFamilies; len(families) > 0 && !slices.Contains(families, v1.IPv4Protocol) {
		s.warnings = append(s.warnings, "The load balancer has an IPv4 address only, which an IPv6 Service does not answer on.")
	}
	if s.ip = service.Spec.LoadBalancerIP; s.ip != "" {
		if ip, err := netip.ParseAddr(s.ip); err != nil || !ip.Is4() {
			return fmt.Errorf("spec.loadBalancerIP %q is not an IPv4 address", s.ip)
		}
	}
	return nil
}

func (s *spec) readSources(r *annotation.Reader, service *v1.Service) (err error) {
	s.sources, err = planning.Sources{Key: sourceRanges, OtherFamily: func(prefix netip.Prefix) error {
		s.warnings = append(s.warnings, fmt.Sprintf("The source range %s has no effect, because the load balancer is IPv4 only.", prefix))
		return nil
	}}.Read(r, service)
	return err
}

func (s spec) sessionAffinity() string {
	if s.affinity == v1.ServiceAffinityClientIP {
		return "CLIENT_IP"
	}
	return "NONE"
}
