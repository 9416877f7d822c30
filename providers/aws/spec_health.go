package aws

import (
	"cmp"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/cloudkeel/cloudkeel/providers/annotation"
)

const classicLongestHealthTimeout = 60

type healthCheck struct {
	protocol           string // upper case
	port               int32  // 0 for an NLB's traffic port
	path               string // only with HTTP and HTTPS
	interval           int32
	timeout            int32 // 0 leaves an NLB's to AWS
	healthy, unhealthy int32
}

func parseClassicHealth(r *annotation.Reader, service *v1.Service, s *spec, cfg Global) healthCheck {
	h := healthCheck{protocol: "TCP", interval: 10, timeout: 5, healthy: 2, unhealthy: 6}
	if len(s.ports) > 0 {
		h.port = s.ports[0].nodePort
	}
	firstNodePort := h.port
	switch path, port := servicehelpers.GetServiceHealthCheckPathPort(service); {
	case path != "":
		h.protocol, h.port, h.path = "HTTP", port, path
	case cfg.ClusterServiceLoadBalancerHealthProbeMode == sharedProbeMode:
		h.protocol = "HTTP"
		h.port, h.path = cfg.sharedProbe()
		firstNodePort = h.port // as upstream has it, traffic-port does not beat the shared probe
	case strings.EqualFold(s.backendProtocol, "https") || strings.EqualFold(s.backendProtocol, "ssl"):
		h.protocol = "SSL"
	}
	h.override(r)
	h.port = cmp.Or(h.port, firstNodePort)

	if h.timeout > classicLongestHealthTimeout {
		annHealthTimeout.Reject(r, fmt.Sprintf("a %s allows at most %d", classicKind, classicLongestHealthTimeout))
	}
	if h.timeout >= h.interval {
		culprit := annHealthInterval
		if _, set := annHealthTimeout.Lookup(r); set {
			culprit = annHealthTimeout
		}
		culprit.Reject(r, fmt.Sprintf("the health check's timeout (%d) must be below its interval (%d)", h.timeout, h.interval))
	}
	return h
}

func parseNetworkHealth(r *annotation.Reader, service *v1.Service, cfg Global) healthCheck {
	h := healthCheck{protocol: "TCP", interval: 30, healthy: 3, unhealthy: 3}
	path, port := servicehelpers.GetServiceHealthCheckPathPort(service)
	if path != "" {
		h = healthCheck{protocol: "HTTP", port: port, path: path, interval: 10, healthy: 2, unhealthy: 2}
	}
	h.override(r)
	if h.protocol == "SSL" {
		annHealthProtocol.Reject(r, "a "+string(networkKind)+" supports TCP, HTTP and HTTPS")
	}
	if path == "" && cfg.ClusterServiceLoadBalancerHealthProbeMode == sharedProbeMode {
		h.protocol = "HTTP"
		h.port, h.path = cfg.sharedProbe()
	}
	return h
}

func (h *healthCheck) override(r *annotation.Reader) {
	h.protocol = annHealthProtocol.Or(r, h.protocol)
	h.port = annHealthPort.Or(r, h.port)
	h.path = annHealthPath.Or(r, cmp.Or(h.path, "/"))
	h.interval = annHealthInterval.Or(r, h.interval)
	h.timeout = annHealthTimeout.Or(r, h.timeout)
	h.healthy = annHealthyThreshold.Or(r, h.healthy)
	h.unhealthy = annUnhealthyThreshold.Or(r, h.unhealthy)
	if !strings.HasPrefix(h.protocol, "HTTP") {
		h.path = ""
	} else if !strings.HasPrefix(h.path, "/") {
		annHealthPath.Reject(r, "want a path that starts with /")
	}
}

// target spells the check as a Classic Load Balancer does: HTTP:10256/healthz.
func (h healthCheck) target() string {
	return fmt.Sprintf("%s:%d%s", h.protocol, h.port, h.path)
}
