package planning

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/annotation"
)

// Selector holds the labels that a Node needs to be a backend. An empty value
// matches any.
type Selector map[string]string

// Matches reports whether the Node has all the labels.
func (s Selector) Matches(node *v1.Node) bool {
	for key, want := range s {
		if value, ok := node.Labels[key]; !ok || want != "" && value != want {
			return false
		}
	}
	return true
}

// Sources says how a load balancer of one IP family reads its source ranges.
type Sources struct {
	// Key counts if the Service's spec has no ranges.
	Key  annotation.Key[[]string]
	IPv6 bool
	// OtherFamily, if set, hears of each range that is left out, and may refuse it.
	OtherFamily func(netip.Prefix) error
}

// Everyone returns the range that admits all of the family.
func (s Sources) Everyone() string {
	if s.IPv6 {
		return "::/0"
	}
	return "0.0.0.0/0"
}

// Read returns the ranges that may connect, sorted, or an error. It never
// returns none, which most clouds would take for everyone.
func (s Sources) Read(r *annotation.Reader, service *v1.Service) ([]string, error) {
	listed, annotated := s.Key.Lookup(r)
	inSpec := service.Spec.LoadBalancerSourceRanges
	switch {
	case len(inSpec) > 0:
		listed = inSpec
	case !annotated:
		return []string{s.Everyone()}, nil
	}
	switch ranges, err := s.parse(listed); {
	case err == nil:
		return ranges, nil
	case len(inSpec) > 0:
		return nil, fmt.Errorf("spec.loadBalancerSourceRanges: %w", err)
	default:
		return nil, &annotation.Error{Name: s.Key.Name(), Value: service.Annotations[s.Key.Name()], Problem: err.Error()}
	}
}

func (s Sources) parse(listed []string) (ranges []string, _ error) {
	if len(listed) == 0 {
		return nil, errors.New("it lists no range")
	}
	for _, text := range listed {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		switch {
		case err != nil:
			return nil, fmt.Errorf("%q is not a range such as 192.0.2.0/24", text)
		case prefix.Addr().Is6() == s.IPv6:
			ranges = append(ranges, prefix.Masked().String())
		case s.OtherFamily != nil:
			if err := s.OtherFamily(prefix); err != nil {
				return nil, err
			}
		}
	}
	if len(ranges) == 0 {
		return nil, errors.New("no range is of the load balancer's IP family, so nobody could connect")
	}
	return slicesx.SortedSet(ranges), nil
}
