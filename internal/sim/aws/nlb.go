package aws

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

var networkActions = map[string]handler{
	"DescribeLoadBalancers":          describeBalancers,
	"CreateLoadBalancer":             createBalancer,
	"DeleteLoadBalancer":             deleteBalancer,
	"SetSubnets":                     onBalancer(setSubnets),
	"SetSecurityGroups":              onBalancer(setGroups),
	"DescribeLoadBalancerAttributes": onBalancer(func(_ *State, lb *Balancer, _ params) element { return pairMembers("Attributes", lb.Attributes) }),
	"ModifyLoadBalancerAttributes":   onBalancer(modifyBalancerAttributes),
	"DescribeListeners":              onBalancer(describeListeners),
	"CreateListener":                 onBalancer(createListener),
	"ModifyListener":                 modifyListener,
	"DeleteListener":                 deleteListener,

	"DescribeTargetGroups":          describeTargetGroups,
	"CreateTargetGroup":             createTargetGroup,
	"DeleteTargetGroup":             deleteTargetGroup,
	"ModifyTargetGroup":             onTargetGroup(modifyTargetGroup),
	"DescribeTargetGroupAttributes": onTargetGroup(func(_ *State, g *TargetGroup, _ params) element { return pairMembers("Attributes", g.Attributes) }),
	"ModifyTargetGroupAttributes":   onTargetGroup(modifyTargetAttributes),
	"DescribeTargetHealth":          onTargetGroup(describeTargetHealth),
	"RegisterTargets":               onTargetGroup(registerTargets),
	"DeregisterTargets":             onTargetGroup(deregisterTargets),

	"DescribeTags": describeNetworkTags,
	"AddTags":      tagResource(func(tags *Tags, p params) { *tags = merged(*tags, p.pairs("Tags.member")) }),
	"RemoveTags":   tagResource(func(tags *Tags, p params) { deleteKeys(*tags, p.texts("TagKeys.member")) }),
}

const arnPrefix = "arn:aws:elasticloadbalancing:" + Region + ":" + Account + ":"

func (s *State) existingBalancer(nameOrARN string) *Balancer {
	return must(s.Balancer(nameOrARN), "LoadBalancerNotFound", nameOrARN)
}

func onBalancer(act func(*State, *Balancer, params) element) handler {
	return func(s *State, p params) element { return act(s, s.existingBalancer(p.required("LoadBalancerArn")), p) }
}

func describeBalancers(s *State, p params) element {
	wanted := append(p.texts("Names.member"), p.texts("LoadBalancerArns.member")...)
	balancers, next := elbPage(p, named(wanted, s.Balancers, s.existingBalancer))
	reply := all(next, members("LoadBalancers", balancers, s.renderBalancer))
	for _, lb := range balancers {
		if lb.State == "provisioning" {
			lb.State = "active"
		}
	}
	return reply
}

func (s *State) renderBalancer(lb *Balancer) element {
	var groups element
	if len(lb.Groups) > 0 {
		groups = members("SecurityGroups", lb.Groups, text)
	}
	return all(groups, val("LoadBalancerArn", lb.ARN), val("LoadBalancerName", lb.Name), val("DNSName", lb.DNSName),
		val("Scheme", lb.Scheme), val("Type", "network"), val("VpcId", VPC), el("State", val("Code", lb.State)),
		members("AvailabilityZones", lb.Mappings, func(m Mapping) element {
			var addresses []element
			if address := all(opt("AllocationId", m.ElasticIP), opt("PrivateIPv4Address", m.PrivateIP)); address != "" {
				addresses = append(addresses, address)
			}
			return all(val("SubnetId", m.Subnet), val("ZoneName", s.Subnet(m.Subnet).Zone),
				members("LoadBalancerAddresses", addresses, func(e element) element { return e }))
		}))
}

func (s *State) mappingsFor(lb *Balancer, p params) []Mapping {
	s.requireOnePerZone(p.column("SubnetMappings.member", "SubnetId"))
	var mappings []Mapping
	for _, item := range p.items("SubnetMappings.member") {
		m := Mapping{Subnet: item.text("SubnetId"), ElasticIP: item.text("AllocationId"), PrivateIP: item.text("PrivateIPv4Address")}
		if m.ElasticIP != "" {
			require(lb.Scheme != "internal", "InvalidConfigurationRequest", "an internal load balancer takes no Elastic IP")
			require(slices.Contains(s.ElasticIPs, m.ElasticIP), "AllocationIdNotFound", "%s does not exist", m.ElasticIP)
			require(!slices.ContainsFunc(s.Balancers, func(other *Balancer) bool {
				return other.Name != lb.Name && slices.ContainsFunc(other.Mappings, func(o Mapping) bool { return o.ElasticIP == m.ElasticIP })
			}), "ResourceInUse", "%s is in use", m.ElasticIP)
		}
		if m.PrivateIP != "" {
			ip, err := netip.ParseAddr(m.PrivateIP)
			require(lb.Scheme == "internal" && err == nil && netip.MustParsePrefix(s.Subnet(m.Subnet).CIDR).Contains(ip),
				"InvalidConfigurationRequest", "%s is not an address for an internal load balancer in %s", m.PrivateIP, m.Subnet)
		}
		mappings = append(mappings, m)
	}
	return mappings
}

func createBalancer(s *State, p params) element {
	lb := &Balancer{
		Name: p.required("Name"), Scheme: p.textOr("Scheme", "internet-facing"), State: "provisioning",
		Groups: s.attachable(p.texts("SecurityGroups.member")), Tags: merged(nil, p.pairs("Tags.member")),
		Attributes: map[string]string{
			"load_balancing.cross_zone.enabled": "false", "deletion_protection.enabled": "false",
			"access_logs.s3.enabled": "false", "access_logs.s3.bucket": "", "access_logs.s3.prefix": "",
		},
	}
	require(wellFormedName.MatchString(lb.Name), "ValidationError", "bad name %q", lb.Name)
	require(p.text("Type") == "network", "ValidationError", "only network load balancers are simulated")
	lb.Mappings = s.mappingsFor(lb, p)
	if existing := s.Balancer(lb.Name); existing != nil {
		require(existing.Scheme == lb.Scheme && slices.Equal(existing.Mappings, lb.Mappings), "DuplicateLoadBalancerName", "%s already exists", lb.Name)
		return members("LoadBalancers", []*Balancer{existing}, s.renderBalancer)
	}
	require(len(s.Balancers) < s.Quotas.Balancers, "TooManyLoadBalancers", "the quota has been reached")
	id := s.newID("")
	lb.ARN = arnPrefix + "loadbalancer/net/" + lb.Name + "/" + id
	lb.DNSName = fmt.Sprintf("%s-%s.elb.%s.amazonaws.com", lb.Name, id, Region)
	s.Balancers = append(s.Balancers, lb)
	return members("LoadBalancers", []*Balancer{lb}, s.renderBalancer)
}

func deleteBalancer(s *State, p params) element {
	lb := s.Balancer(p.required("LoadBalancerArn"))
	if lb == nil {
		return ""
	}
	require(lb.Attributes["deletion_protection.enabled"] != "true", "OperationNotPermitted", "deletion protection is on")
	s.hold(lb.Groups)
	s.Balancers = remove(s.Balancers, lb)
	return ""
}

func setSubnets(s *State, lb *Balancer, p params) element {
	lb.Mappings = s.mappingsFor(lb, p)
	return ""
}

func setGroups(s *State, lb *Balancer, p params) element {
	require(len(lb.Groups) > 0, "InvalidConfigurationRequest", "the load balancer was created without security groups")
	lb.Groups = s.attachable(p.texts("SecurityGroups.member"))
	return ""
}

// withAttributes returns attributes as the call changes them.
func withAttributes(attributes map[string]string, p params) map[string]string {
	changed := maps.Clone(attributes)
	for key, value := range p.pairs("Attributes.member") {
		_, known := attributes[key]
		require(known && (!strings.HasSuffix(key, ".enabled") || value == "true" || value == "false"), "ValidationError", "bad attribute %s=%s", key, value)
		require(key != "access_logs.s3.bucket" || value != "", "ValidationError", "the bucket cannot be empty")
		changed[key] = value
	}
	return changed
}

func modifyBalancerAttributes(_ *State, lb *Balancer, p params) element {
	changed := withAttributes(lb.Attributes, p)
	require(changed["access_logs.s3.enabled"] == "false" || changed["access_logs.s3.bucket"] != "", "ValidationError", "access logs need a bucket")
	lb.Attributes = changed
	return pairMembers("Attributes", changed)
}

func (s *State) existingListener(arn string) (*Balancer, *Listener) {
	for _, lb := range s.Balancers {
		if l := find(lb.Listeners, func(l *Listener) bool { return l.ARN == arn }); l != nil {
			return lb, l
		}
	}
	return nil, must[Listener](nil, "ListenerNotFound", arn)
}

func renderListeners(lb *Balancer, listeners ...*Listener) element {
	return members("Listeners", listeners, func(l *Listener) element {
		rendered := all(val("ListenerArn", l.ARN), val("LoadBalancerArn", lb.ARN), val("Port", l.Port), val("Protocol", l.Protocol), opt("SslPolicy", l.Policy),
			el("DefaultActions", el("member", val("Type", "forward"), val("TargetGroupArn", l.TargetGroup))))
		if l.Certificate != "" {
			rendered += el("Certificates", el("member", val("CertificateArn", l.Certificate)))
		}
		return rendered
	})
}

func describeListeners(_ *State, lb *Balancer, p params) element {
	listeners, next := elbPage(p, lb.Listeners)
	return all(next, renderListeners(lb, listeners...))
}

// configured returns l with the call's settings.
func (s *State) configured(lb *Balancer, l Listener, p params) Listener {
	l.Port, l.Protocol = p.numberIn("Port", l.Port, 1, 65535), p.textOr("Protocol", l.Protocol)
	l.TargetGroup = p.textOr("DefaultActions.member.1.TargetGroupArn", l.TargetGroup)
	if l.Protocol != "TLS" {
		require(!p.has("SslPolicy") && !p.has("Certificates.member.1.CertificateArn"), "ValidationError", "only TLS listeners take a certificate or policy")
		l.Certificate, l.Policy = "", ""
	} else {
		if l.Policy = p.textOr("SslPolicy", l.Policy); l.Policy == "" {
			l.Policy = defaultTLSPolicy
		}
		l.Certificate = p.textOr("Certificates.member.1.CertificateArn", l.Certificate)
		require(slices.Contains(s.Certificates, l.Certificate), "CertificateNotFound", "%q does not exist", l.Certificate)
	}
	group := s.existingTargetGroup(l.TargetGroup)
	require(group.Protocol == l.Protocol || l.Protocol == "TLS" && group.Protocol == "TCP", "IncompatibleProtocols", "%s cannot forward to %s", l.Protocol, group.Protocol)
	require(!slices.ContainsFunc(s.usersOf(group), func(user *Balancer) bool { return user != lb }), "TargetGroupAssociationLimit", "the target group is in use")
	require(!slices.ContainsFunc(lb.Listeners, func(other *Listener) bool { return other.Port == l.Port && other.ARN != l.ARN }),
		"DuplicateListener", "port %d has a listener", l.Port)
	return l
}

func createListener(s *State, lb *Balancer, p params) element {
	l := s.configured(lb, Listener{Tags: merged(nil, p.pairs("Tags.member"))}, p)
	l.ARN = strings.Replace(lb.ARN, "loadbalancer/", "listener/", 1) + "/" + s.newID("")
	lb.Listeners = append(lb.Listeners, &l)
	return renderListeners(lb, &l)
}

func modifyListener(s *State, p params) element {
	lb, l := s.existingListener(p.required("ListenerArn"))
	*l = s.configured(lb, *l, p)
	return renderListeners(lb, l)
}

func deleteListener(s *State, p params) element {
	lb, l := s.existingListener(p.required("ListenerArn"))
	lb.Listeners = remove(lb.Listeners, l)
	return ""
}

func (s *State) tagsOf(arn string) *Tags {
	switch {
	case strings.HasPrefix(arn, arnPrefix+"listener/"):
		_, l := s.existingListener(arn)
		return &l.Tags
	case strings.HasPrefix(arn, arnPrefix+"targetgroup/"):
		return &s.existingTargetGroup(arn).Tags
	}
	return &s.existingBalancer(arn).Tags
}

func describeNetworkTags(s *State, p params) element {
	arns := p.texts("ResourceArns.member")
	require(len(arns) > 0 && len(arns) <= 20, "ValidationError", "want 1 to 20 resources")
	return members("TagDescriptions", arns, func(arn string) element { return all(val("ResourceArn", arn), pairMembers("Tags", *s.tagsOf(arn))) })
}

func tagResource(act func(*Tags, params)) handler {
	return func(s *State, p params) element {
		arns := p.texts("ResourceArns.member")
		require(len(arns) == 1, "ValidationError", "only one resource can be tagged at a time")
		act(s.tagsOf(arns[0]), p)
		return ""
	}
}
