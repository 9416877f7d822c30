package openstack

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/commas"
	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/providers/annotation"
)

// spec is what a Service and the config ask for, whatever the cloud can do.
type spec struct {
	// id and address are what the annotations say of the load balancer.
	id, address string
	ipv6        bool
	internal    bool
	// requestedIP is the floating IP, or the VIP where there can be none.
	requestedIP    string
	keepFloatingIP bool
	hostname       string
	placement      placement
	flavor, zone   string

	sourceRanges []string
	connections  int
	timeouts     timeouts
	forwardedFor bool
	certificate  string
	proxy        string
	method       string
	sticky       bool
	monitor      *probing // nil for none
	nodes        planning.Selector

	balancerTags, listenerTags, poolTags []string

	// doubtful names the annotations whose spelling upstream does not understand.
	doubtful []string
	warnings []string
	// err holds all that is wrong. The other fields then have their defaults.
	err error
}

// timeouts are a listener's, in milliseconds.
type timeouts struct{ clientData, memberConnect, memberData, tcpInspect int }

// probing is a monitor's numbers.
type probing struct{ delay, timeout, up, down int }

// specReader reads one Service.
type specReader struct {
	*annotation.Reader
	service *v1.Service
	cfg     LoadBalancer
	spec    spec
}

func parseSpec(service *v1.Service, cfg Config) spec {
	r := specReader{Reader: annotations.Read(service.Annotations), service: service, cfg: cfg.LoadBalancer}
	r.readAddress()
	r.readPlacement(cfg.LoadBalancerClass)
	r.readTraffic()
	r.readMonitor()
	r.readTags()
	rangesErr := r.readSourceRanges()
	r.spec.err = errors.Join(r.Err(), rangesErr, r.checkSpec())
	r.spec.warnings = r.Warnings()
	return r.spec
}

// overriding returns an annotation that replaces the config even when empty.
func (r *specReader) overriding(key annotation.Key[string], configured string) string {
	value := key.Get(r.Reader)
	if _, present := r.service.Annotations[key.Name()]; present {
		return value
	}
	return configured
}

// flag reads a boolean. Upstream knows only "true" and "false", and takes the
// fallback for any other spelling.
func (r *specReader) flag(key annotation.Key[bool], fallback bool) bool {
	value := key.Or(r.Reader, fallback)
	if value != fallback && r.service.Annotations[key.Name()] != fmt.Sprint(value) {
		key.Warn(r.Reader, fmt.Sprintf("it is read as %t, but upstream's manager reads it as %t; write it as %[1]t", value, fallback))
		r.spec.doubtful = append(r.spec.doubtful, key.Name())
	}
	return value
}

func (r *specReader) readAddress() {
	s, families := &r.spec, r.service.Spec.IPFamilies
	s.id, s.address = annID.Get(r.Reader), annAddress.Get(r.Reader)
	s.ipv6 = len(families) > 0 && families[0] == v1.IPv6Protocol
	s.internal = r.flag(annInternal, r.cfg.Internal) || r.cfg.Internal
	s.requestedIP = strings.TrimSpace(r.service.Spec.LoadBalancerIP)
	s.hostname = annHostname.Get(r.Reader)
	s.flavor, s.zone = r.overriding(annFlavor, r.cfg.FlavorID), r.overriding(annZone, r.cfg.AvailabilityZone)

	// A bad value does not stop a deletion, so it must not cost the address.
	_, readable := annKeepFloatingIP.Lookup(r.Reader)
	s.keepFloatingIP = r.flag(annKeepFloatingIP, false) || !readable && strings.TrimSpace(r.service.Annotations[annKeepFloatingIP.Name()]) != ""
}

func (r *specReader) readTraffic() {
	s := &r.spec
	number := func(key annotation.Key[int32]) int { return int(key.Get(r.Reader)) }
	s.connections = number(annConnections)
	s.timeouts = timeouts{number(annClientData), number(annMemberConnect), number(annMemberData), number(annTCPInspect)}
	s.method = annMethod.Or(r.Reader, r.cfg.Method)
	s.sticky = r.service.Spec.SessionAffinity == v1.ServiceAffinityClientIP
	s.certificate = r.overriding(annCertificate, r.cfg.DefaultTLSContainerRef)
	s.forwardedFor = r.flag(annForwardedFor, false)

	s.proxy = annProxy.Get(r.Reader)
	if s.proxy != "" && !slices.Contains([]string{"true", "v1", "v2"}, r.service.Annotations[annProxy.Name()]) {
		annProxy.Warn(r.Reader, "upstream's manager reads this spelling as off; write it in lower case")
		s.doubtful = append(s.doubtful, annProxy.Name())
	}
	if s.proxy != "" && s.forwardedFor {
		annProxy.Reject(r.Reader, "it cannot be combined with "+annForwardedFor.Name())
	}

	var err error
	if s.nodes, err = commas.Pairs(r.overriding(annNodeSelector, r.cfg.NodeSelector)); err != nil {
		annNodeSelector.Reject(r.Reader, err.Error())
		s.nodes, _ = commas.Pairs(r.cfg.NodeSelector) // checked at start-up
	}
}

func (r *specReader) readMonitor() {
	number := func(key annotation.Key[int32], configured int32) int { return int(key.Or(r.Reader, configured)) }
	numbers := probing{
		delay: number(annMonitorDelay, int32(r.cfg.MonitorDelay.Seconds())), timeout: number(annMonitorTimeout, int32(r.cfg.MonitorTimeout.Seconds())),
		up: number(annMonitorUp, r.cfg.MonitorMaxRetries), down: number(annMonitorDown, r.cfg.MonitorMaxRetriesDown),
	}
	if r.flag(annMonitor, r.cfg.CreateMonitor) {
		r.spec.monitor = &numbers
	}
}

func (r *specReader) readTags() {
	tags := func(key annotation.Key[[]string]) []string {
		list := key.Get(r.Reader)
		if slices.ContainsFunc(list, func(tag string) bool { return isServiceName(tag) || isMark(tag) }) {
			key.Reject(r.Reader, "tags that start with "+servicePrefix+" or "+markPrefix+" say who owns a resource, and are reserved")
			return nil
		}
		return list
	}
	r.spec.balancerTags, r.spec.listenerTags, r.spec.poolTags = tags(annBalancerTags), tags(annListenerTags), tags(annPoolTags)
}

func (s spec) sources() planning.Sources { return planning.Sources{Key: annSourceRanges, IPv6: s.ipv6} }

func (r *specReader) readSourceRanges() (err error) {
	r.spec.sourceRanges, err = r.spec.sources().Read(r.Reader, r.service)
	return err
}

func (r *specReader) checkSpec() error {
	if r.spec.requestedIP != "" && !ipOf(r.spec.requestedIP).IsValid() {
		return fmt.Errorf("spec.loadBalancerIP: %q is not an IP address", r.spec.requestedIP)
	}
	if len(r.service.Spec.Ports) == 0 {
		return errors.New("the Service has no ports")
	}
	for _, port := range r.service.Spec.Ports {
		if protocol := r.spec.listenerProtocol(port); transportOf(protocol) != protocolOf(port) {
			return fmt.Errorf("port %d is %s, but %s or %s makes every listener %s",
				port.Port, port.Protocol, annCertificate.Name(), annForwardedFor.Name(), protocol)
		}
	}
	return nil
}

func (s spec) listenerProtocol(port v1.ServicePort) string {
	switch {
	case s.certificate != "":
		return "TERMINATED_HTTPS"
	case s.forwardedFor:
		return "HTTP"
	}
	return protocolOf(port)
}

func (s spec) poolProtocol(port v1.ServicePort) string {
	switch {
	case s.proxy != "":
		return s.proxy
	case s.certificate != "" || s.forwardedFor:
		return "HTTP"
	}
	return protocolOf(port)
}

func protocolOf(port v1.ServicePort) string { return string(cmp.Or(port.Protocol, v1.ProtocolTCP)) }

// transportOf returns what a listener's protocol runs on. Octavia allows one
// listener for each transport and port.
func transportOf(listenerProtocol string) string {
	if listenerProtocol == "UDP" || listenerProtocol == "SCTP" {
		return listenerProtocol
	}
	return "TCP"
}
