package aws

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/providers/annotation"
)

// kind is a kind of load balancer, as people call it.
type kind string

const (
	classicKind kind = "Classic Load Balancer"
	networkKind kind = "Network Load Balancer"
	foreignKind kind = "another controller's"

	everyone = "0.0.0.0/0"
)

var sources = planning.Sources{Key: annSourceRanges, OtherFamily: func(prefix netip.Prefix) error {
	return fmt.Errorf("%q is not an IPv4 range such as 10.0.0.0/8", prefix)
}}

func kindOf(service *v1.Service) kind {
	switch service.Annotations[annType.Name()] {
	case "nlb":
		return networkKind
	case "external", "nlb-ip":
		return foreignKind
	}
	return classicKind
}

// spec is what a Service asks for. A bad annotation leaves its default here,
// and is reported in err, so that backends can be kept up to date regardless.
type spec struct {
	kind     kind
	internal bool
	// schemeInDoubt is set if the annotation reads as false but upstream takes
	// it as true. An existing load balancer then stays as it is.
	schemeInDoubt bool
	subnets       []string
	tags          tags
	nodeLabels    planning.Selector
	sourceRanges  []string // nil if they are bad
	groups        []string
	extraGroups   []string

	ports           []servicePort
	certificate     string
	tlsPolicy       string
	backendProtocol string
	health          healthCheck
	attributes      attributes

	proxyProtocol bool // Classic only

	elasticIPs, privateIPs []string // NLB only
	targetAttributes       map[string]string

	warnings []string
	err      error
}

type servicePort struct {
	number, nodePort int32
	protocol         v1.Protocol
	tls              bool
	// tlsInDoubt is set if ssl-ports names the port only when spaces are
	// ignored, which upstream does not do.
	tlsInDoubt bool
}

// attributes are a load balancer's settings. A zero number is left to AWS.
type attributes struct {
	crossZone            bool
	accessLog            bool
	logBucket, logPrefix string

	// The rest is Classic only.
	logPeriod       int32
	draining        bool
	drainingTimeout int32
	idleTimeout     int32
}

// parseSpec reads the Service as a load balancer of the given kind.
func parseSpec(service *v1.Service, k kind, cfg Global) spec {
	r := annotations.Read(service.Annotations)
	s := spec{
		kind:        k,
		subnets:     annSubnets.Get(r),
		tags:        annTags.Get(r),
		nodeLabels:  annNodeLabels.Get(r),
		groups:      annGroups.Get(r),
		certificate: annCertificate.Get(r),
		tlsPolicy:   annTLSPolicy.Get(r),
		attributes:  parseAttributes(r),
	}
	if typed := annType.Get(r); kindOf(service) == classicKind && slices.Contains([]string{"nlb", "external", "nlb-ip"}, strings.ToLower(typed)) {
		annType.Warn(r, "only lower case without spaces is recognised, so this Service gets a "+string(classicKind))
	}
	s.parseScheme(r, service.Annotations[annInternal.Name()])
	s.parseBackendProtocol(r)
	s.parsePorts(r, service)
	var rangesErr error
	s.sourceRanges, rangesErr = sources.Read(r, service)
	if k == classicKind {
		s.parseClassic(r, service, cfg)
	} else {
		s.parseNetwork(r, service, cfg)
	}
	s.warnings = r.Warnings()
	s.err = errors.Join(unsupported(service, k), rangesErr, r.Err())
	return s
}

func unsupported(service *v1.Service, k kind) error {
	ports := service.Spec.Ports
	switch {
	case service.Spec.SessionAffinity == v1.ServiceAffinityClientIP:
		return errors.New("spec.sessionAffinity: AWS load balancers support only None")
	case service.Spec.LoadBalancerIP != "":
		return errors.New("spec.loadBalancerIP: not supported on AWS; use an NLB with " + annElasticIPs.Name())
	case !slices.ContainsFunc(ports, func(p v1.ServicePort) bool { return p.NodePort != 0 }):
		return errors.New("spec.ports: an AWS load balancer needs a port that has a node port")
	}
	for _, port := range ports {
		switch protocol := protocolOf(port); {
		case protocol != protocolOf(ports[0]):
			return errors.New("spec.ports: all must have the same protocol")
		case protocol == v1.ProtocolSCTP || protocol == v1.ProtocolUDP && k == classicKind:
			return fmt.Errorf("spec.ports: a %s does not support %s", k, protocol)
		}
	}
	return nil
}

func protocolOf(port v1.ServicePort) v1.Protocol {
	if port.Protocol == "" {
		return v1.ProtocolTCP
	}
	return port.Protocol
}

func (s *spec) parseScheme(r *annotation.Reader, raw string) {
	s.internal = raw != "" && raw != "false"
	typed := strings.ToLower(annInternal.Get(r))
	if s.internal && slices.Contains([]string{"", "false", "f", "0", "no", "n", "off"}, typed) {
		s.schemeInDoubt = true
		annInternal.Warn(r, fmt.Sprintf(`%q makes a new load balancer internal; write "false" for an internet-facing one`, raw))
	}
}

func (s *spec) parseBackendProtocol(r *annotation.Reader) {
	s.backendProtocol = annBackendProtocol.Get(r)
	if slices.Contains([]string{"", "tcp", "ssl", "http", "https"}, s.backendProtocol) {
		return
	}
	const want = "want tcp, ssl, http or https, in lower case"
	if s.kind == classicKind && s.certificate != "" {
		annBackendProtocol.Reject(r, want)
	} else {
		annBackendProtocol.Warn(r, "the listeners ignore this value; "+want)
	}
}

func (s *spec) parsePorts(r *annotation.Reader, service *v1.Service) {
	selects := func(list []string, port v1.ServicePort) bool {
		return len(list) == 0 || slices.Equal(list, []string{"*"}) ||
			slices.Contains(list, strconv.Itoa(int(port.Port))) || port.Name != "" && slices.Contains(list, port.Name)
	}
	listed := annTLSPorts.Get(r)
	asUpstream := strings.FieldsFunc(service.Annotations[annTLSPorts.Name()], func(r rune) bool { return r == ',' })
	for _, port := range service.Spec.Ports {
		if port.NodePort == 0 {
			continue
		}
		tls := s.certificate != "" && protocolOf(port) == v1.ProtocolTCP && selects(listed, port)
		s.ports = append(s.ports, servicePort{
			number: port.Port, nodePort: port.NodePort, protocol: protocolOf(port),
			tls: tls, tlsInDoubt: tls && !selects(asUpstream, port),
		})
	}
}

// keepPlain leaves a live plaintext listener alone where only a space in
// ssl-ports would give it TLS, which would cut off its clients.
func (s *spec) keepPlain(isPlain func(port int32) bool) {
	for i, port := range s.ports {
		if port.tlsInDoubt && isPlain(port.number) {
			s.ports[i].tls = false
			s.warnings = append(s.warnings, fmt.Sprintf(
				"Annotation %s: port %d stays without TLS, as it is now; remove the spaces to give it TLS.", annTLSPorts.Name(), port.number))
		}
	}
}

func parseAttributes(r *annotation.Reader) attributes {
	a := attributes{crossZone: annCrossZone.Get(r), accessLog: annAccessLog.Get(r)}
	if bucket, prefix := annAccessLogBucket.Get(r), annAccessLogPrefix.Get(r); a.accessLog {
		a.logBucket, a.logPrefix = bucket, prefix
	}
	if a.accessLog && a.logBucket == "" {
		annAccessLog.Reject(r, "it needs "+annAccessLogBucket.Name())
	}
	return a
}

func (s *spec) parseClassic(r *annotation.Reader, service *v1.Service, cfg Global) {
	s.extraGroups = annExtraGroups.Get(r)
	s.proxyProtocol = annProxyProtocol.Get(r) != ""
	s.health = parseClassicHealth(r, service, s, cfg)

	a := &s.attributes
	a.idleTimeout, a.draining = annIdleTimeout.Get(r), annDraining.Get(r)
	if timeout := annDrainingTimeout.Get(r); a.draining {
		a.drainingTimeout = timeout
	}
	if period := annAccessLogPeriod.Get(r); !slices.Contains([]int32{0, 5, 60}, period) {
		annAccessLogPeriod.Reject(r, "want 5 or 60")
	} else if a.accessLog {
		a.logPeriod = period
	}
	if _, set := annTargetAttributes.Lookup(r); set {
		annTargetAttributes.Reject(r, "it needs a "+string(networkKind))
	}
}

func (s *spec) parseNetwork(r *annotation.Reader, service *v1.Service, cfg Global) {
	s.elasticIPs, s.privateIPs = annElasticIPs.Get(r), annPrivateIPs.Get(r)
	s.health = parseNetworkHealth(r, service, cfg)
	s.parseTargetAttributes(r)
	if _, set := annExtraGroups.Lookup(r); set {
		annExtraGroups.Reject(r, "it needs a "+string(classicKind))
	}
	if len(s.groups) > 0 && cfg.NLBSecurityGroupMode != managedGroupMode {
		annGroups.Warn(r, "it has no effect on an NLB unless the cloud config sets NLBSecurityGroupMode = Managed")
	}
	if len(s.elasticIPs) > 0 && s.internal {
		annElasticIPs.Warn(r, "AWS gives Elastic IPs only to internet-facing load balancers")
	}
}

func (s *spec) parseTargetAttributes(r *annotation.Reader) {
	const preserveClientIP, proxyProtocolV2 = "preserve_client_ip.enabled", "proxy_protocol_v2.enabled"
	s.targetAttributes = map[string]string{}
	typed := tags(annTargetAttributes.Get(r))
	for _, key := range typed.keys() {
		on, err := annotation.ParseBool(typed[key])
		switch {
		case key != preserveClientIP && key != proxyProtocolV2:
			annTargetAttributes.Reject(r, fmt.Sprintf("%s is not supported; want %s or %s", key, preserveClientIP, proxyProtocolV2))
		case err != nil:
			annTargetAttributes.Reject(r, key+": "+err.Error())
		case key == preserveClientIP && !on && slices.ContainsFunc(s.ports, func(p servicePort) bool { return p.protocol == v1.ProtocolUDP }):
			annTargetAttributes.Reject(r, key+" cannot be false with UDP ports")
		default:
			s.targetAttributes[key] = strconv.FormatBool(on)
		}
	}
}
