package aws

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var classicActions = map[string]handler{
	"DescribeLoadBalancers": describeClassics,
	"CreateLoadBalancer":    createClassic,
	"DeleteLoadBalancer":    deleteClassic,
	"DescribeTags":          describeClassicTags,
	"AddTags":               tagClassic(func(lb *Classic, p params) { lb.Tags = merged(lb.Tags, p.pairs("Tags.member")) }),
	"RemoveTags":            tagClassic(func(lb *Classic, p params) { deleteKeys(lb.Tags, p.column("Tags.member", "Key")) }),

	"CreateLoadBalancerListeners":             onClassic(createClassicListeners),
	"DeleteLoadBalancerListeners":             onClassic(deleteClassicListeners),
	"ConfigureHealthCheck":                    onClassic(configureHealthCheck),
	"RegisterInstancesWithLoadBalancer":       onClassic(registerInstances),
	"DeregisterInstancesFromLoadBalancer":     onClassic(deregisterInstances),
	"AttachLoadBalancerToSubnets":             onClassic(attachSubnets),
	"DetachLoadBalancerFromSubnets":           onClassic(detachSubnets),
	"ApplySecurityGroupsToLoadBalancer":       onClassic(applyGroups),
	"DescribeLoadBalancerAttributes":          onClassic(describeClassicAttributes),
	"ModifyLoadBalancerAttributes":            onClassic(modifyClassicAttributes),
	"DescribeLoadBalancerPolicies":            onClassic(describePolicies),
	"CreateLoadBalancerPolicy":                onClassic(createPolicy),
	"SetLoadBalancerPoliciesOfListener":       onClassic(setListenerPolicies),
	"SetLoadBalancerPoliciesForBackendServer": onClassic(setBackendPolicies),
}

const defaultTLSPolicy = "ELBSecurityPolicy-2016-08"

var (
	wellFormedName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9-]{0,30}[a-zA-Z0-9])?$`)
	healthTarget   = regexp.MustCompile(`^(?i)((TCP|SSL):\d+|HTTPS?:\d+/\S*)$`)
)

func (s *State) existingClassic(name string) *Classic {
	return must(s.Classic(name), "LoadBalancerNotFound", name)
}

func onClassic(act func(*State, *Classic, params) element) handler {
	return func(s *State, p params) element { return act(s, s.existingClassic(p.required("LoadBalancerName")), p) }
}

func tagClassic(act func(*Classic, params)) handler {
	return func(s *State, p params) element {
		names := p.texts("LoadBalancerNames.member")
		require(len(names) == 1, "ValidationError", "exactly one load balancer is required")
		act(s.existingClassic(names[0]), p)
		return ""
	}
}

func elbPage[T any](p params, items []T) ([]T, element) {
	items, next := page(items, p.text("Marker"), p.numberIn("PageSize", 400, 1, 400))
	return items, opt("NextMarker", next)
}

func describeClassics(s *State, p params) element {
	classics, next := elbPage(p, named(p.texts("LoadBalancerNames.member"), s.Classics, s.existingClassic))
	return all(next, members("LoadBalancerDescriptions", classics, func(lb *Classic) element {
		h := lb.Health
		return all(val("LoadBalancerName", lb.Name), val("DNSName", lb.DNSName), val("Scheme", lb.Scheme), val("VPCId", VPC),
			members("Subnets", lb.Subnets, text), members("SecurityGroups", lb.Groups, text),
			members("Instances", lb.Instances, func(id string) element { return val("InstanceId", id) }),
			el("HealthCheck", val("Target", h.Target), val("Interval", h.Interval), val("Timeout", h.Timeout),
				val("HealthyThreshold", h.Healthy), val("UnhealthyThreshold", h.Unhealthy)),
			el("Policies", members("OtherPolicies", sortedKeys(lb.Policies), text)),
			members("ListenerDescriptions", lb.Listeners, renderClassicListener),
			members("BackendServerDescriptions", slices.Sorted(maps.Keys(lb.BackendPolicies)), func(port int) element {
				return all(val("InstancePort", port), members("PolicyNames", lb.BackendPolicies[port], text))
			}))
	}))
}

func renderClassicListener(l *ClassicListener) element {
	return all(members("PolicyNames", l.Policies, text), el("Listener",
		val("LoadBalancerPort", l.Port), val("Protocol", l.Protocol),
		val("InstancePort", l.InstancePort), val("InstanceProtocol", l.InstanceProtocol), opt("SSLCertificateId", l.Certificate)))
}

func createClassic(s *State, p params) element {
	lb := &Classic{
		Name: p.required("LoadBalancerName"), Scheme: p.textOr("Scheme", "internet-facing"),
		Groups: s.attachable(p.texts("SecurityGroups.member")), Tags: merged(nil, p.pairs("Tags.member")),
		Policies: map[string]string{}, BackendPolicies: map[int][]string{},
		Attributes: map[string]string{
			"CrossZoneLoadBalancing.Enabled": "false", "AccessLog.Enabled": "false",
			"ConnectionDraining.Enabled": "false", "ConnectionDraining.Timeout": "300", "ConnectionSettings.IdleTimeout": "60",
		},
	}
	require(wellFormedName.MatchString(lb.Name), "ValidationError", "bad name %q", lb.Name)
	require(s.Classic(lb.Name) == nil, "DuplicateLoadBalancerName", "%s already exists", lb.Name)
	require(len(s.Classics) < s.Quotas.Classics, "TooManyLoadBalancers", "the quota has been reached")
	attachSubnets(s, lb, p)
	createClassicListeners(s, lb, p)
	lb.Health = ClassicHealth{Target: fmt.Sprint("TCP:", lb.Listeners[0].InstancePort), Interval: 30, Timeout: 5, Healthy: 10, Unhealthy: 2}
	s.Serial++
	if lb.DNSName = fmt.Sprintf("%s-%d.%s.elb.amazonaws.com", lb.Name, s.Serial, Region); lb.Scheme == "internal" {
		lb.DNSName = "internal-" + lb.DNSName
	}
	s.Classics = append(s.Classics, lb)
	return val("DNSName", lb.DNSName)
}

func deleteClassic(s *State, p params) element {
	if lb := s.Classic(p.required("LoadBalancerName")); lb != nil {
		s.hold(lb.Groups)
		s.Classics = remove(s.Classics, lb)
	}
	return ""
}

func describeClassicTags(s *State, p params) element {
	return members("TagDescriptions", p.texts("LoadBalancerNames.member"), func(name string) element {
		return all(val("LoadBalancerName", name), pairMembers("Tags", s.existingClassic(name).Tags))
	})
}

func (lb *Classic) listener(port int) *ClassicListener {
	return find(lb.Listeners, func(l *ClassicListener) bool { return l.Port == port })
}

func createClassicListeners(s *State, lb *Classic, p params) element {
	var added []*ClassicListener
	for _, item := range p.items("Listeners.member") {
		l := &ClassicListener{
			Port: item.numberIn("LoadBalancerPort", 0, 1, 65535), InstancePort: item.numberIn("InstancePort", 0, 1, 65535),
			Protocol: strings.ToUpper(item.required("Protocol")), InstanceProtocol: strings.ToUpper(item.required("InstanceProtocol")),
			Certificate: item.text("SSLCertificateId"),
		}
		for _, protocol := range []string{l.Protocol, l.InstanceProtocol} {
			require(slices.Contains([]string{"TCP", "SSL", "HTTP", "HTTPS"}, protocol), "UnsupportedProtocol", "bad protocol %s", protocol)
		}
		require(strings.HasPrefix(l.Protocol, "HTTP") == strings.HasPrefix(l.InstanceProtocol, "HTTP"), "ValidationError", "the protocols are on different layers")
		secure := l.Protocol == "SSL" || l.Protocol == "HTTPS"
		require(secure == (l.Certificate != ""), "ValidationError", "secure listeners, and no others, need a certificate")
		require(!secure || slices.Contains(s.Certificates, l.Certificate), "CertificateNotFound", "%s does not exist", l.Certificate)
		require(lb.listener(l.Port) == nil, "DuplicateListener", "port %d has a listener", l.Port)
		if secure {
			l.Policies = []string{defaultTLSPolicy}
		}
		added = append(added, l)
	}
	require(len(added) > 0, "ValidationError", "no listener is given")
	lb.Listeners = append(lb.Listeners, added...)
	return ""
}

func deleteClassicListeners(_ *State, lb *Classic, p params) element {
	ports := p.texts("LoadBalancerPorts.member")
	lb.Listeners = slices.DeleteFunc(lb.Listeners, func(l *ClassicListener) bool { return slices.Contains(ports, strconv.Itoa(l.Port)) })
	return ""
}

func configureHealthCheck(_ *State, lb *Classic, p params) element {
	p.prefix = "HealthCheck."
	h := ClassicHealth{
		Target: p.required("Target"), Interval: p.numberIn("Interval", 0, 5, 300), Timeout: p.numberIn("Timeout", 0, 2, 60),
		Healthy: p.numberIn("HealthyThreshold", 0, 2, 10), Unhealthy: p.numberIn("UnhealthyThreshold", 0, 2, 10),
	}
	require(healthTarget.MatchString(h.Target), "ValidationError", "bad target %q", h.Target)
	require(h.Timeout < h.Interval, "ValidationError", "the timeout must be less than the interval")
	lb.Health = h
	return ""
}

// requireRunning fails a whole batch for one instance.
func (s *State) requireRunning(ids []string, code string) {
	require(len(ids) > 0, "ValidationError", "no instance is given")
	for _, id := range ids {
		instance := s.Instance(id)
		require(instance != nil && instance.State == "running", code, "%s is not a running instance", id)
	}
}

func registerInstances(s *State, lb *Classic, p params) element {
	ids := p.column("Instances.member", "InstanceId")
	s.requireRunning(ids, "InvalidInstance")
	lb.Instances = include(lb.Instances, ids...)
	return ""
}

func deregisterInstances(_ *State, lb *Classic, p params) element {
	lb.Instances = remove(lb.Instances, p.column("Instances.member", "InstanceId")...)
	return ""
}

func (s *State) requireOnePerZone(subnetIDs []string) {
	require(len(subnetIDs) > 0, "InvalidConfigurationRequest", "a load balancer needs a subnet")
	var zones []string
	for _, id := range subnetIDs {
		zone := must(s.Subnet(id), "SubnetNotFound", id).Zone
		require(!slices.Contains(zones, zone), "InvalidConfigurationRequest", "two subnets in zone %s", zone)
		zones = append(zones, zone)
	}
}

func attachSubnets(s *State, lb *Classic, p params) element {
	subnets := include(slices.Clone(lb.Subnets), p.texts("Subnets.member")...)
	s.requireOnePerZone(subnets)
	lb.Subnets = subnets
	return ""
}

func detachSubnets(s *State, lb *Classic, p params) element {
	subnets := remove(slices.Clone(lb.Subnets), p.texts("Subnets.member")...)
	s.requireOnePerZone(subnets)
	lb.Subnets = subnets
	return ""
}

func applyGroups(s *State, lb *Classic, p params) element {
	groups := s.attachable(p.texts("SecurityGroups.member"))
	require(len(groups) > 0, "ValidationError", "no security group is given")
	lb.Groups = groups
	return ""
}

func describeClassicAttributes(_ *State, lb *Classic, _ params) element {
	sections := map[string]element{}
	for _, key := range sortedKeys(lb.Attributes) {
		section, field, _ := strings.Cut(key, ".")
		sections[section] += val(field, lb.Attributes[key])
	}
	var rendered element
	for _, section := range slices.Sorted(maps.Keys(sections)) {
		rendered += el(section, sections[section])
	}
	return el("LoadBalancerAttributes", rendered)
}

func modifyClassicAttributes(_ *State, lb *Classic, p params) element {
	p.prefix = "LoadBalancerAttributes."
	p.numberIn("ConnectionSettings.IdleTimeout", 60, 1, 4000)
	p.numberIn("ConnectionDraining.Timeout", 300, 1, 3600)
	if p.text("AccessLog.Enabled") == "true" {
		p.required("AccessLog.S3BucketName")
		interval := p.number("AccessLog.EmitInterval", 60)
		require(interval == 5 || interval == 60, "ValidationError", "EmitInterval must be 5 or 60")
		lb.Attributes["AccessLog.EmitInterval"] = strconv.Itoa(interval)
	}
	for key := range p.values {
		if name, ok := strings.CutPrefix(key, p.prefix); ok {
			lb.Attributes[name] = p.text(name)
		}
	}
	return ""
}

func (lb *Classic) requirePolicies(names []string) []string {
	for _, name := range names {
		require(lb.Policies[name] != "", "PolicyNotFound", "there is no policy %s", name)
	}
	return names
}

func describePolicies(_ *State, lb *Classic, p params) element {
	return members("PolicyDescriptions", lb.requirePolicies(p.texts("PolicyNames.member")), func(name string) element {
		return all(val("PolicyName", name), val("PolicyTypeName", lb.Policies[name]))
	})
}

// createPolicy accepts an identical policy again, which upstream relies on.
func createPolicy(_ *State, lb *Classic, p params) element {
	name, policyType := p.required("PolicyName"), p.required("PolicyTypeName")
	attribute := map[string]string{"ProxyProtocolPolicyType": "ProxyProtocol", "SSLNegotiationPolicyType": "Reference-Security-Policy"}[policyType]
	require(attribute != "", "PolicyTypeNotFound", "there is no policy type %s", policyType)
	require(slices.Equal(p.column("PolicyAttributes.member", "AttributeName"), []string{attribute}), "InvalidConfigurationRequest", "want the attribute %s", attribute)
	require(lb.Policies[name] == "" || lb.Policies[name] == policyType, "DuplicatePolicyName", "%s already exists", name)
	lb.Policies[name] = policyType
	return ""
}

func setListenerPolicies(_ *State, lb *Classic, p params) element {
	l := must(lb.listener(p.number("LoadBalancerPort", 0)), "ListenerNotFound", "the listener")
	require(l.Certificate != "", "InvalidConfigurationRequest", "the listener is not secure")
	l.Policies = lb.requirePolicies(p.texts("PolicyNames.member"))
	return ""
}

func setBackendPolicies(_ *State, lb *Classic, p params) element {
	port := p.numberIn("InstancePort", 0, 1, 65535)
	if lb.BackendPolicies[port] = lb.requirePolicies(p.texts("PolicyNames.member")); len(lb.BackendPolicies[port]) == 0 {
		delete(lb.BackendPolicies, port)
	}
	return ""
}
