package aws

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

const (
	clusterTagPrefix = "kubernetes.io/cluster/"
	legacyClusterTag = "KubernetesCluster"
	serviceNameTag   = "kubernetes.io/service-name"
	ownedTagValue    = "owned"
)

type tags map[string]string

func (t tags) has(key string) bool {
	_, ok := t[key]
	return ok
}

// with returns t overridden by others.
func (t tags) with(others tags) tags {
	merged := tags{}
	maps.Copy(merged, t)
	maps.Copy(merged, others)
	return merged
}

func (t tags) keys() []string { return slices.Sorted(maps.Keys(t)) }

func (t tags) forEC2() []ec2types.Tag {
	return slicesx.Map(t.keys(), func(key string) ec2types.Tag { return ec2types.Tag{Key: &key, Value: new(t[key])} })
}

func (t tags) forELB() []elbtypes.Tag {
	return slicesx.Map(t.keys(), func(key string) elbtypes.Tag { return elbtypes.Tag{Key: &key, Value: new(t[key])} })
}

func (t tags) forELBv2() []elbv2types.Tag {
	return slicesx.Map(t.keys(), func(key string) elbv2types.Tag { return elbv2types.Tag{Key: &key, Value: new(t[key])} })
}

// pairs reads any of the SDK's lists of keys and values.
func pairs[T any](items []T, split func(T) (key, value *string)) map[string]string {
	all := make(map[string]string, len(items))
	for _, item := range items {
		key, value := split(item)
		all[opt.Val(key)] = opt.Val(value)
	}
	return all
}

func fromEC2Tags(items []ec2types.Tag) tags {
	return pairs(items, func(t ec2types.Tag) (*string, *string) { return t.Key, t.Value })
}

// clusterID marks the cluster's resources.
type clusterID struct {
	id     string
	legacy bool // also write the tag KubernetesCluster
}

// clusterOf reads the cluster that an instance's tags name.
func clusterOf(t tags) (clusterID, error) {
	var ids []string
	for _, key := range t.keys() {
		if id, ok := strings.CutPrefix(key, clusterTagPrefix); ok {
			ids = append(ids, id)
		}
	}
	legacy := t[legacyClusterTag]
	if legacy != "" && !slices.Contains(ids, legacy) {
		ids = append(ids, legacy)
	}
	switch len(ids) {
	case 0:
		return clusterID{}, errors.New("has no tag " + clusterTagPrefix + "<id>")
	case 1:
		return clusterID{id: ids[0], legacy: legacy != ""}, nil
	}
	return clusterID{}, fmt.Errorf("is tagged for several clusters (%s)", strings.Join(ids, ", "))
}

func (c clusterID) tagKey() string { return clusterTagPrefix + c.id }

func (c clusterID) includes(t tags) bool {
	return t.has(c.tagKey()) || t[legacyClusterTag] == c.id
}

func (c clusterID) owns(t tags) bool {
	return t[c.tagKey()] == ownedTagValue || t[legacyClusterTag] == c.id
}

// excludes reports whether t marks a resource for other clusters only.
func (c clusterID) excludes(t tags) bool {
	return !c.includes(t) && slices.ContainsFunc(t.keys(), func(key string) bool { return strings.HasPrefix(key, clusterTagPrefix) })
}

// ownership returns the tags of a resource that the cluster creates.
func (c clusterID) ownership() tags {
	if c.legacy {
		return tags{c.tagKey(): ownedTagValue, legacyClusterTag: c.id}
	}
	return tags{c.tagKey(): ownedTagValue}
}

// filter narrows a listing to what includes may accept.
func (c clusterID) filter() ec2types.Filter {
	return filter("tag-key", c.tagKey(), legacyClusterTag)
}

var escapeWildcards = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`)

// filter matches values literally.
func filter(name string, values ...string) ec2types.Filter {
	return ec2types.Filter{Name: &name, Values: slicesx.Map(values, escapeWildcards.Replace)}
}
