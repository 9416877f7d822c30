package azure

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/annotation"
)

// access says who may reach a Service.
type access struct {
	serviceTags []string
	ranges      []netip.Prefix
	// ports are those that packets bear when they meet the security group.
	ports      []servicePort
	denyOthers bool
}

func parseAccess(r *annotation.Reader, service *v1.Service, internal, floating bool) (a access, warnings []string) {
	if noFirewallKey.Get(r) {
		return access{}, nil
	}
	for _, port := range service.Spec.Ports {
		if !floating {
			port.Port = port.NodePort
		}
		a.ports = append(a.ports, portOf(port))
	}
	texts := slices.Clone(service.Spec.LoadBalancerSourceRanges)
	for _, key := range []annotation.Key[[]string]{allowedRangesKey, sourceRangesKey} {
		listed, set := key.Lookup(r)
		if set && len(listed) == 0 {
			listed = []string{service.Annotations[key.Name()]} // nothing but commas, which must not admit everyone
		}
		if len(listed) > 0 && len(service.Spec.LoadBalancerSourceRanges) > 0 {
			key.Reject(r, "it cannot be set together with spec.loadBalancerSourceRanges")
		}
		texts = append(texts, listed...)
	}
	a.denyOthers = denyOthersKey.Get(r) && len(texts) > 0
	for _, text := range texts {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil || prefix != prefix.Masked() {
			// Failing the sync instead would leave the earlier, perhaps wider, rules.
			warnings = append(warnings, fmt.Sprintf("The source range %q is not a network in CIDR form. It is left out, and all but the other ranges is denied.", text))
			a.denyOthers = true
			continue
		}
		a.ranges = append(a.ranges, prefix)
	}
	serviceTags, set := serviceTagsKey.Lookup(r)
	if set && len(serviceTags) == 0 {
		serviceTagsKey.Reject(r, "it lists no tag")
	}
	a.ranges, a.serviceTags = mergeRanges(a.ranges), slicesx.SortedSet(serviceTags)
	if !internal && len(texts) == 0 && len(a.serviceTags) == 0 {
		a.serviceTags = []string{"Internet"}
	}
	return a, warnings
}

// mergeRanges returns the fewest ranges that cover the same addresses. Azure
// rejects a rule whose ranges overlap.
func mergeRanges(ranges []netip.Prefix) []netip.Prefix {
	var merged []netip.Prefix
	for _, next := range slices.SortedFunc(slices.Values(ranges), func(a, b netip.Prefix) int {
		return cmp.Or(a.Addr().Compare(b.Addr()), cmp.Compare(a.Bits(), b.Bits()))
	}) {
		if len(merged) > 0 && merged[len(merged)-1].Overlaps(next) {
			continue
		}
		for len(merged) > 0 {
			last, whole := merged[len(merged)-1], netip.PrefixFrom(next.Addr(), next.Bits()-1).Masked()
			if last.Bits() != next.Bits() || last.Addr() != whole.Addr() {
				break
			}
			merged, next = merged[:len(merged)-1], whole
		}
		merged = append(merged, next)
	}
	return merged
}

// openings returns the security rules that an address of a family needs.
func (a access) openings(f family) []opening {
	sources := slicesx.Map(a.serviceTags, func(tag string) []string { return []string{tag} })
	if ranges := slicesx.Where(a.ranges, func(p netip.Prefix) bool { return familyOf(p.Addr()) == f }); len(ranges) > 0 {
		sources = append(sources, slicesx.SortedSet(slicesx.Map(ranges, netip.Prefix.String)))
	}
	var openings []opening
	for _, protocol := range []v1.Protocol{v1.ProtocolTCP, v1.ProtocolUDP, v1.ProtocolSCTP} {
		var ports []string
		for _, port := range a.ports {
			if port.protocol == protocol {
				ports = append(ports, fmt.Sprint(port.number))
			}
		}
		for _, source := range sources {
			if len(ports) > 0 {
				openings = append(openings, opening{family: f, protocol: securityProtocols[protocol], sources: source, ports: slicesx.SortedSet(ports)})
			}
		}
	}
	if a.denyOthers {
		openings = append(openings, denyAll(f))
	}
	return openings
}
