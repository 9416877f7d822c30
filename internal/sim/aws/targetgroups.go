package aws

import (
	"slices"
	"strings"
)

func (s *State) existingTargetGroup(nameOrARN string) *TargetGroup {
	return must(s.TargetGroup(nameOrARN), "TargetGroupNotFound", nameOrARN)
}

func onTargetGroup(act func(*State, *TargetGroup, params) element) handler {
	return func(s *State, p params) element {
		return act(s, s.existingTargetGroup(p.required("TargetGroupArn")), p)
	}
}

func (s *State) usersOf(g *TargetGroup) []*Balancer {
	return slices.DeleteFunc(slices.Clone(s.Balancers), func(lb *Balancer) bool {
		return !slices.ContainsFunc(lb.Listeners, func(l *Listener) bool { return l.TargetGroup == g.ARN })
	})
}

func (s *State) renderTargetGroups(groups ...*TargetGroup) element {
	return members("TargetGroups", groups, func(g *TargetGroup) element {
		h := g.Health
		return all(val("TargetGroupArn", g.ARN), val("TargetGroupName", g.Name), val("Protocol", g.Protocol), val("Port", g.Port),
			val("VpcId", VPC), val("TargetType", "instance"),
			val("HealthCheckProtocol", h.Protocol), val("HealthCheckPort", h.Port), opt("HealthCheckPath", h.Path),
			val("HealthCheckIntervalSeconds", h.Interval), val("HealthCheckTimeoutSeconds", h.Timeout),
			val("HealthyThresholdCount", h.Healthy), val("UnhealthyThresholdCount", h.Unhealthy),
			members("LoadBalancerArns", s.usersOf(g), func(lb *Balancer) element { return text(lb.ARN) }))
	})
}

func describeTargetGroups(s *State, p params) element {
	groups := named(append(p.texts("TargetGroupArns.member"), p.texts("Names.member")...), s.TargetGroups, s.existingTargetGroup)
	if p.has("LoadBalancerArn") {
		lb := s.existingBalancer(p.text("LoadBalancerArn"))
		groups = slices.DeleteFunc(slices.Clone(groups), func(g *TargetGroup) bool { return !slices.Contains(s.usersOf(g), lb) })
	}
	groups, next := elbPage(p, groups)
	return all(next, s.renderTargetGroups(groups...))
}

// with returns the health check as the call changes it.
func (h TargetHealth) with(p params) TargetHealth {
	h.Protocol, h.Port = p.textOr("HealthCheckProtocol", h.Protocol), p.textOr("HealthCheckPort", h.Port)
	require(slices.Contains([]string{"TCP", "HTTP", "HTTPS"}, h.Protocol), "ValidationError", "bad health check protocol %s", h.Protocol)
	if h.Port != "traffic-port" {
		p.numberIn("HealthCheckPort", 1, 1, 65535)
	}
	if h.Protocol == "TCP" {
		require(!p.has("HealthCheckPath"), "InvalidConfigurationRequest", "a TCP health check takes no path")
		h.Path = ""
	} else {
		h.Path = p.textOr("HealthCheckPath", "/"+strings.TrimPrefix(h.Path, "/"))
		require(strings.HasPrefix(h.Path, "/"), "ValidationError", "the path must start with /")
	}
	if h.Timeout == 0 {
		h.Timeout = map[string]int{"TCP": 10, "HTTP": 6, "HTTPS": 10}[h.Protocol]
	}
	h.Interval, h.Timeout = p.numberIn("HealthCheckIntervalSeconds", h.Interval, 5, 300), p.numberIn("HealthCheckTimeoutSeconds", h.Timeout, 2, 120)
	h.Healthy, h.Unhealthy = p.numberIn("HealthyThresholdCount", h.Healthy, 2, 10), p.numberIn("UnhealthyThresholdCount", h.Unhealthy, 2, 10)
	return h
}

func createTargetGroup(s *State, p params) element {
	g := &TargetGroup{
		Name: p.required("Name"), Protocol: p.required("Protocol"), Port: p.numberIn("Port", 0, 1, 65535), Tags: merged(nil, p.pairs("Tags.member")),
		Health:     TargetHealth{Protocol: "TCP", Port: "traffic-port", Interval: 30, Healthy: 5, Unhealthy: 2}.with(p),
		Attributes: map[string]string{"preserve_client_ip.enabled": "true", "proxy_protocol_v2.enabled": "false"},
	}
	require(wellFormedName.MatchString(g.Name), "ValidationError", "bad name %q", g.Name)
	require(slices.Contains([]string{"TCP", "UDP", "TLS"}, g.Protocol), "ValidationError", "bad protocol %s", g.Protocol)
	require(p.text("VpcId") == VPC && p.text("TargetType") == "instance", "ValidationError", "want instance targets in the VPC")
	if existing := s.TargetGroup(g.Name); existing != nil {
		require(existing.Protocol == g.Protocol && existing.Port == g.Port && existing.Health == g.Health, "DuplicateTargetGroupName", "%s already exists", g.Name)
		return s.renderTargetGroups(existing)
	}
	g.ARN = arnPrefix + "targetgroup/" + g.Name + "/" + s.newID("")
	s.TargetGroups = append(s.TargetGroups, g)
	return s.renderTargetGroups(g)
}

func modifyTargetGroup(s *State, g *TargetGroup, p params) element {
	g.Health = g.Health.with(p)
	return s.renderTargetGroups(g)
}

func deleteTargetGroup(s *State, p params) element {
	if g := s.TargetGroup(p.required("TargetGroupArn")); g != nil {
		require(len(s.usersOf(g)) == 0, "ResourceInUse", "%s is in use by a listener", g.Name)
		s.TargetGroups = remove(s.TargetGroups, g)
	}
	return ""
}

func modifyTargetAttributes(_ *State, g *TargetGroup, p params) element {
	changed := withAttributes(g.Attributes, p)
	require(g.Protocol != "UDP" || changed["preserve_client_ip.enabled"] == "true", "InvalidConfigurationRequest", "UDP always preserves the client's address")
	g.Attributes = changed
	return pairMembers("Attributes", changed)
}

func describeTargetHealth(_ *State, g *TargetGroup, _ params) element {
	reply := members("TargetHealthDescriptions", slices.Concat(g.Targets, g.Draining), func(id string) element {
		health := val("State", "healthy")
		if slices.Contains(g.Draining, id) {
			health = all(val("State", "draining"), val("Reason", "Target.DeregistrationInProgress"))
		}
		return all(el("Target", val("Id", id), val("Port", g.Port)), el("TargetHealth", health))
	})
	g.Draining = nil
	return reply
}

func (g *TargetGroup) targetsIn(p params) []string {
	for _, target := range p.items("Targets.member") {
		require(target.number("Port", g.Port) == g.Port, "ValidationError", "only targets on the group's port are simulated")
	}
	return p.column("Targets.member", "Id")
}

func registerTargets(s *State, g *TargetGroup, p params) element {
	ids := g.targetsIn(p)
	s.requireRunning(ids, "InvalidTarget")
	g.Targets, g.Draining = include(g.Targets, ids...), remove(g.Draining, ids...)
	return ""
}

func deregisterTargets(_ *State, g *TargetGroup, p params) element {
	ids := g.targetsIn(p)
	g.Targets, g.Draining = remove(g.Targets, ids...), include(g.Draining, ids...)
	return ""
}
