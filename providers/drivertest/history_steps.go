package drivertest

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
)

// event is a kind of thing that happens in a cluster's life.
type event string

const (
	serviceEdited  event = "create or edit"
	serviceDeleted event = "delete"
	partDestroyed  event = "destroy a part of"
	nodeJoined     event = "a Node joins"
	nodeLeft       event = "a Node leaves"
	restarted      event = "restart"
)

// step is one event of a history.
type step struct {
	event event
	// service names the Service concerned, and edit is what becomes of it.
	service string
	edit    Edit
	// pick chooses the part or the Node, counting round.
	pick int
	// fault strikes while the provider follows the event, unless it is NoFault.
	fault faultPoint
}

func (s step) String() string {
	text := string(s.event)
	switch s.event {
	case serviceEdited:
		text += " " + s.service + ": " + s.edit.Name
	case serviceDeleted, partDestroyed:
		text += " " + s.service
	}
	if s.fault.fault != NoFault {
		text += fmt.Sprintf(" (%s)", s.fault)
	}
	return text
}

func togglePort(number int32) Edit {
	return Edit{Name: fmt.Sprint("toggle port ", number), Apply: func(s *v1.Service) {
		i := slices.IndexFunc(s.Spec.Ports, func(p v1.ServicePort) bool { return p.Port == number })
		if i < 0 {
			port := tcpPort(number)
			port.Protocol = s.Spec.Ports[0].Protocol // few clouds can mix them
			s.Spec.Ports = append(s.Spec.Ports, port)
		} else if len(s.Spec.Ports) > 1 {
			s.Spec.Ports = slices.Delete(s.Spec.Ports, i, i+1)
		}
	}}
}

func admit(ranges ...string) Edit {
	return Edit{Name: fmt.Sprint("admit ", ranges), Apply: func(s *v1.Service) { s.Spec.LoadBalancerSourceRanges = ranges }}
}

var historyEdits = []Edit{
	togglePort(443),
	{Name: "toggle the traffic policy", Apply: func(s *v1.Service) {
		policy := v1.ServiceExternalTrafficPolicyLocal
		if s.Spec.ExternalTrafficPolicy == policy {
			policy = v1.ServiceExternalTrafficPolicyCluster
		}
		s.Spec.ExternalTrafficPolicy = policy
	}},
	admit("192.0.2.0/24"),
	togglePort(80),
	{Name: "new node port", Apply: func(s *v1.Service) { s.Spec.Ports[0].NodePort = 0 }},
	admit("192.0.2.0/24", "198.51.100.0/24"),
	admit(),
}

// histories draws what may happen to two Services and their Nodes.
func histories(edits []Edit) *rapid.Generator[[]step] {
	events := []event{serviceEdited, partDestroyed, serviceEdited, serviceDeleted, nodeJoined, serviceEdited, nodeLeft, restarted}
	faults := []faultPoint{
		{}, {fault: LostReply, aftermath: dies}, {fault: Failed, aftermath: persists}, {fault: LostReply}, {}, {fault: Throttled, aftermath: persists},
	}
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
		s := step{
			event:   rapid.SampledFrom(events).Draw(t, "event"),
			service: rapid.SampledFrom([]string{"web", "api"}).Draw(t, "service"),
			edit:    rapid.SampledFrom(edits).Draw(t, "edit"),
			pick:    rapid.IntRange(0, 11).Draw(t, "pick"),
		}
		if s.event != partDestroyed && s.event != restarted {
			s.fault = rapid.SampledFrom(faults).Draw(t, "fault")
			s.fault.writes = rapid.IntRange(0, 3).Draw(t, "kind of call") < 3 // a failed read seldom leaves a trace
			s.fault.nth = rapid.IntRange(1, 8).Draw(t, "call")
		}
		return s
	}), 8, 14)
}
