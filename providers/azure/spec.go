package azure

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/providers/annotation"
)

// spec is what a Service asks for. Where err is set, it holds the default in
// place of each bad value.
type spec struct {
	names
	internal bool
	families []family
	wishes   map[family]addressWish

	publicIPGroup string
	dnsLabel      *string // nil leaves the label alone
	publicIPTags  map[string]string
	ipTags        map[string]string // nil leaves them alone
	additional    []netip.Addr

	forwarding
	access access

	warnings []string
	err      error
}

// addressWish is how a Service chooses its address of one family, if it does.
type addressWish struct {
	address      netip.Addr
	publicIPName string
	prefix       resourceID
}

// parseSpec reads a Service. staysPublic is set if it has a public address that
// an ambiguous annotation must not take away.
func parseSpec(cfg Config, service *v1.Service, staysPublic bool) spec {
	r := annotations.Read(service.Annotations)
	s := spec{internal: parseInternal(r, service, staysPublic), wishes: map[family]addressWish{}}
	for _, f := range bothFamilies {
		if slices.Contains(service.Spec.IPFamilies, v1.IPFamily(f)) || f == ipv4 && len(service.Spec.IPFamilies) == 0 {
			s.families = append(s.families, f)
		}
	}
	s.names = names{prefix: cloudprovider.DefaultLoadBalancerName(service), dualStack: len(s.families) > 1}
	s.publicIPGroup = cmp.Or(publicIPGroupKey.Get(r), cfg.ResourceGroup)
	s.additional = additionalKey.Get(r)
	if s.internal {
		s.subnet = subnetKey.Get(r)
	} else {
		s.parsePublicIP(r, service)
	}
	wishErr := s.parseWishes(r, service)
	var forwardingErr error
	s.forwarding, forwardingErr = parseForwarding(r, cfg, service, s.internal)
	s.access, s.warnings = parseAccess(r, service, s.internal, s.floating)

	if privateLinkKey.Get(r) {
		privateLinkKey.Reject(r, "not supported: "+noPrivateLink)
	}
	for _, key := range retiredKeys {
		key.Get(r)
	}
	s.warnings, s.err = append(s.warnings, r.Warnings()...), errors.Join(r.Err(), wishErr, forwardingErr)
	return s
}

func parseInternal(r *annotation.Reader, service *v1.Service, staysPublic bool) bool {
	internal := internalKey.Get(r)
	if internal && service.Annotations[internalKey.Name()] != "true" {
		internalKey.Warn(r, `upstream reads only "true" as internal, so a Service with a public address keeps it; write "true"`)
		return !staysPublic
	}
	return internal
}

func (s *spec) parsePublicIP(r *annotation.Reader, service *v1.Service) {
	if _, present := service.Annotations[dnsLabelKey.Name()]; present {
		s.dnsLabel = new(dnsLabelKey.Get(r))
	}
	s.publicIPTags = publicIPTagsKey.Get(r)
	if _, present := service.Annotations[ipTagsKey.Name()]; present {
		s.ipTags = map[string]string{}
		maps.Copy(s.ipTags, ipTagsKey.Get(r))
	}
}

func (s *spec) parseWishes(r *annotation.Reader, service *v1.Service) error {
	general := addressOf(service.Spec.LoadBalancerIP)
	for _, f := range s.families {
		ofFamily := func(keys map[family]annotation.Key[string]) string {
			if s.dualStack {
				return keys[f].Get(r)
			}
			return cmp.Or(keys[f].Get(r), keys[ipv4].Get(r))
		}
		wish := addressWish{address: addressKeys[f].Get(r)}
		if !wish.address.IsValid() && familyOf(general) == f {
			wish.address = general
		}
		if !s.internal {
			wish.publicIPName, wish.prefix = ofFamily(publicIPNameKeys), resourceID(ofFamily(prefixKeys))
		}
		s.wishes[f] = wish
	}
	if service.Spec.LoadBalancerIP != "" && !general.IsValid() {
		return fmt.Errorf("spec.loadBalancerIP %q is not an IP address", service.Spec.LoadBalancerIP)
	}
	return nil
}
