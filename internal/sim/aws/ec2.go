package aws

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

var ec2Actions = map[string]handler{
	"DescribeAvailabilityZones":       describeZones,
	"DescribeSubnets":                 describeSubnets,
	"DescribeInstances":               describeInstances,
	"DescribeInstanceTopology":        describeTopology,
	"ModifyInstanceAttribute":         modifyInstance,
	"ModifyNetworkInterfaceAttribute": modifyInterface,
	"DescribeRouteTables":             describeRouteTables,
	"CreateRoute":                     createRoute,
	"DeleteRoute":                     deleteRoute,
	"DescribeSecurityGroups":          describeGroups,
	"CreateSecurityGroup":             createGroup,
	"DeleteSecurityGroup":             deleteGroup,
	"AuthorizeSecurityGroupIngress":   authorize,
	"RevokeSecurityGroupIngress":      revoke,
	"CreateTags":                      createTags,
	"DeleteTags":                      deleteTags,
	"DescribeVolumes":                 describeVolumes,
	"CreateVolume":                    createVolume,
	"DeleteVolume":                    deleteVolume,
	"AttachVolume":                    attachVolume,
	"DetachVolume":                    detachVolume,
	"ModifyVolume":                    modifyVolume,
	"DescribeVolumesModifications":    describeVolumeChanges,
}

var wellFormedInstanceID = regexp.MustCompile(`^i-([0-9a-f]{8}|[0-9a-f]{17})$`)

// fields gives a resource's values under each filter name.
type fields map[string][]string

// filtered applies the request's filters: all must match, each by any value.
func filtered[T any](p params, items []T, describe func(T) (fields, Tags)) []T {
	for _, filter := range p.items("Filter") {
		name, patterns := filter.required("Name"), filter.texts("Value")
		require(len(patterns) > 0, "InvalidParameterValue", "the filter %s has no values", name)
		require(len(patterns) <= 200, "FilterLimitExceeded", "at most 200 filter values")
		items = slices.DeleteFunc(slices.Clone(items), func(item T) bool {
			known, tags := describe(item)
			known["tag-key"] = sortedKeys(tags)
			values, ok := known[name]
			if key, isTag := strings.CutPrefix(name, "tag:"); isTag {
				value, has := tags[key]
				return !has || !matchesAny(patterns, value)
			}
			require(ok, "InvalidParameterValue", "the filter %s is not simulated", name)
			return !slices.ContainsFunc(values, func(value string) bool { return matchesAny(patterns, value) })
		})
	}
	return items
}

// matchesAny knows EC2's wildcards: * and ?, escaped by a backslash.
func matchesAny(patterns []string, value string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if !strings.ContainsAny(pattern, `*?\`) {
			return pattern == value
		}
		unslash := strings.NewReplacer("/", "\x00", "[", "\x01").Replace // special to path.Match only
		matched, _ := path.Match(unslash(pattern), unslash(value))
		return matched
	})
}

// ec2Page pages a reply, which a call that names IDs may not ask for.
func ec2Page[T any](p params, idKey string, items []T, most int) ([]T, element) {
	size := 0
	if p.has("MaxResults") {
		require(len(p.texts(idKey)) == 0, "InvalidParameterCombination", "MaxResults cannot be used with %s", idKey)
		size = p.numberIn("MaxResults", 0, 5, most)
	}
	items, next := page(items, p.text("NextToken"), size)
	return items, opt("nextToken", next)
}

// named returns the resources with the given IDs, or all if none is given.
func named[T any](ids []string, everything []*T, lookUp func(id string) *T) []*T {
	if len(ids) == 0 {
		return everything
	}
	var items []*T
	for _, id := range ids {
		items = include(items, lookUp(id))
	}
	return items
}

func tagSet(tags Tags) element {
	return set("tagSet", sortedKeys(tags), func(key string) element { return all(val("key", key), val("value", tags[key])) })
}

func describeZones(s *State, _ params) element {
	return set("availabilityZoneInfo", s.Zones, func(z Zone) element {
		return all(val("zoneName", z.Name), val("zoneId", z.ID), val("zoneType", z.Type), val("regionName", Region), val("zoneState", "available"))
	})
}

func describeSubnets(s *State, p params) element {
	subnets := named(p.texts("SubnetId"), s.Subnets, func(id string) *Subnet { return must(s.Subnet(id), "InvalidSubnetID.NotFound", id) })
	subnets = filtered(p, subnets, func(n *Subnet) (fields, Tags) { return fields{"vpc-id": {VPC}, "subnet-id": {n.ID}}, n.Tags })
	return set("subnetSet", subnets, func(n *Subnet) element {
		return all(val("subnetId", n.ID), val("vpcId", VPC), val("availabilityZone", n.Zone), val("cidrBlock", n.CIDR), tagSet(n.Tags))
	})
}

func (s *State) visibleInstance(id string) *Instance {
	require(wellFormedInstanceID.MatchString(id), "InvalidInstanceID.Malformed", "Invalid id: %q", id)
	instance := s.Instance(id)
	require(instance != nil && !instance.Hidden, "InvalidInstanceID.NotFound", "The instance ID '%s' does not exist", id)
	return instance
}

func describeInstances(s *State, p params) element {
	instances := slices.DeleteFunc(slices.Clone(named(p.texts("InstanceId"), s.Instances, s.visibleInstance)), func(i *Instance) bool { return i.Hidden })
	instances = filtered(p, instances, func(i *Instance) (fields, Tags) {
		return fields{"instance-id": {i.ID}, "private-dns-name": {i.PrivateDNS}, "instance-state-name": {i.State}}, i.Tags
	})
	instances, next := ec2Page(p, "InstanceId", instances, 1000)
	return all(next, set("reservationSet", instances, func(i *Instance) element {
		return all(val("ownerId", Account), set("instancesSet", []*Instance{i}, s.renderInstance))
	}))
}

func (s *State) renderInstance(i *Instance) element {
	var placed element
	if len(i.Interfaces) > 0 {
		placed = all(val("vpcId", VPC), val("subnetId", i.Subnet), val("privateIpAddress", i.Interfaces[0].IPv4[0]))
	}
	// EC2 promises no order, so these come in the least convenient one.
	return all(placed,
		val("instanceId", i.ID), val("instanceType", i.Type), el("instanceState", val("name", i.State)),
		el("placement", val("availabilityZone", i.Zone)), val("privateDnsName", i.PrivateDNS), val("dnsName", i.PublicDNS), opt("ipAddress", i.PublicIP),
		set("groupSet", reversed(i.Groups), func(id string) element { return all(val("groupId", id), val("groupName", s.Group(id).Name)) }),
		set("blockDeviceMapping", s.mappedDevices(i), func(name string) element { return val("deviceName", name) }),
		set("networkInterfaceSet", reversed(i.Interfaces), renderInterface), tagSet(i.Tags))
}

func renderInterface(eni *Interface) element {
	return all(val("networkInterfaceId", eni.ID), val("status", eni.Status), val("sourceDestCheck", eni.SourceDestCheck),
		el("attachment", val("deviceIndex", eni.Device)), val("privateIpAddress", eni.IPv4[0]),
		set("privateIpAddressesSet", reversed(eni.IPv4), func(ip string) element { return all(val("privateIpAddress", ip), val("primary", ip == eni.IPv4[0])) }),
		set("ipv6AddressesSet", eni.IPv6, func(ip string) element { return val("ipv6Address", ip) }))
}

func reversed[T any](items []T) []T {
	items = slices.Clone(items)
	slices.Reverse(items)
	return items
}

func describeTopology(s *State, p params) element {
	ids := p.texts("InstanceId")
	require(len(ids) <= 100, "InvalidParameterValue", "at most 100 instance IDs")
	instances := slices.DeleteFunc(slices.Clone(s.Instances), func(i *Instance) bool {
		return len(i.Topology) == 0 || i.State != "running" || len(ids) > 0 && !slices.Contains(ids, i.ID)
	})
	instances = filtered(p, instances, func(i *Instance) (fields, Tags) { return fields{"instance-type": {i.Type}}, nil })
	instances, next := ec2Page(p, "InstanceId", instances, 100)
	return all(next, set("instanceSet", instances, func(i *Instance) element {
		return all(val("instanceId", i.ID), val("instanceType", i.Type), set("networkNodeSet", i.Topology, text))
	}))
}

// onlyInterface is what a call that names an instance acts on.
func (s *State) onlyInterface(instanceID string) *Interface {
	instance := s.visibleInstance(instanceID)
	require(len(instance.Interfaces) > 0, "IncorrectInstanceState", "%s is %s", instanceID, instance.State)
	require(len(instance.Interfaces) == 1, "InvalidInstanceID", "There are multiple interfaces attached to instance '%s'", instanceID)
	return instance.Interfaces[0]
}

func (s *State) attachedInterface(id string) *Interface {
	_, eni := s.attachment(id)
	return must(eni, "InvalidNetworkInterfaceID.NotFound", id)
}

func modifyInstance(s *State, p params) element {
	s.onlyInterface(p.required("InstanceId")).SourceDestCheck = p.required("SourceDestCheck.Value") == "true"
	return val("return", true)
}

func modifyInterface(s *State, p params) element {
	s.attachedInterface(p.required("NetworkInterfaceId")).SourceDestCheck = p.required("SourceDestCheck.Value") == "true"
	return val("return", true)
}

func createTags(s *State, p params) element {
	for _, id := range p.texts("ResourceId") {
		group := s.visibleGroup(id)
		group.Tags = merged(group.Tags, p.pairs("Tag"))
	}
	return val("return", true)
}

func deleteTags(s *State, p params) element {
	for _, id := range p.texts("ResourceId") {
		deleteKeys(s.visibleGroup(id).Tags, p.column("Tag", "Key"))
	}
	return val("return", true)
}

func merged(tags, added Tags) Tags {
	result := Tags{}
	maps.Copy(result, tags)
	maps.Copy(result, added)
	require(len(result) <= 50, "TooManyTags", "at most 50 tags")
	return result
}

func deleteKeys(tags Tags, keys []string) {
	maps.DeleteFunc(tags, func(key, _ string) bool { return slices.Contains(keys, key) })
}
