package azure

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/commas"
	"github.com/cloudkeel/cloudkeel/internal/opt"
)

// tags are a resource's. Azure ignores the case of their keys.
type tags map[string]*string

// key returns the spelling that t has for key, or "".
func (t tags) key(key string) string {
	for have := range t {
		if strings.EqualFold(have, key) {
			return have
		}
	}
	return ""
}

func (t tags) get(key string) string { return opt.Val(t[t.key(key)]) }

// set leaves a value that differs only in case, as upstream does.
func (t tags) set(key, value string) {
	if have := t.key(key); have == "" || !is(t[have], value) {
		t[cmp.Or(have, key)] = &value
	}
}

func (t tags) equal(other tags) bool {
	return maps.EqualFunc(t, other, func(a, b *string) bool { return opt.Val(a) == opt.Val(b) })
}

// wantedTags returns the config's tags, and extra ones over them.
func (c Config) wantedTags(extra map[string]string) tags {
	wanted := tags{}
	add := func(key, value string) {
		if key = strings.TrimSpace(key); key != "" {
			delete(wanted, wanted.key(key))
			wanted[key] = new(strings.TrimSpace(value))
		}
	}
	for item := range strings.SplitSeq(c.Tags, ",") {
		if key, value, paired := strings.Cut(item, "="); paired && !strings.Contains(value, "=") {
			add(key, value)
		}
	}
	for _, source := range []map[string]string{c.TagsMap, extra} {
		for _, key := range slices.Sorted(maps.Keys(source)) {
			add(key, source[key])
		}
	}
	return wanted
}

// retag returns have with the wanted tags. Others go only under systemTags,
// and those that mark ownership are never touched.
func (c Config) retag(have tags, extra map[string]string) tags {
	wanted, next := c.wantedTags(extra), tags{}
	for key, value := range have {
		system := slices.ContainsFunc(commas.Split(c.SystemTags), func(prefix string) bool {
			return strings.HasPrefix(strings.ToLower(key), strings.ToLower(prefix))
		})
		if c.SystemTags == "" || system || wanted.key(key) != "" || marksOwnership(key) {
			next[key] = value
		}
	}
	for key, value := range wanted {
		if !containsFold([]string{servicesTag.key, clusterTag.key, dnsTag.key}, key) {
			next.set(key, *value)
		}
	}
	return next
}

// applyTags gives a shared resource the config's tags, in a new map, and
// reports whether that is a change.
func (c Config) applyTags(field *map[string]*string) bool {
	if len(c.wantedTags(nil)) == 0 {
		return false // systemTags alone clears nothing from these
	}
	next := c.retag(*field, nil)
	changed := !next.equal(*field)
	*field = next
	return changed
}

// ownerTag is a mark on a public address, which old releases named otherwise.
type ownerTag struct{ key, oldKey string }

var (
	servicesTag = ownerTag{"k8s-azure-service", "service"}
	clusterTag  = ownerTag{"k8s-azure-cluster-name", "kubernetes-cluster-name"}
	dnsTag      = ownerTag{"k8s-azure-dns-label-service", "kubernetes-dns-label-service"}
)

func marksOwnership(key string) bool {
	return slices.ContainsFunc([]ownerTag{servicesTag, clusterTag, dnsTag}, func(o ownerTag) bool { return containsFold([]string{o.key, o.oldKey}, key) })
}

func (o ownerTag) in(t tags) string { return cmp.Or(t.get(o.key), t.get(o.oldKey)) }

// put removes the mark if value is empty.
func (o ownerTag) put(t tags, value string) {
	if strings.EqualFold(o.in(t), value) {
		return
	}
	if t.get(o.key) == "" || value == "" && is(t[t.key(o.oldKey)], t.get(o.key)) {
		delete(t, t.key(o.oldKey))
	}
	delete(t, t.key(o.key))
	if value != "" {
		t[o.key] = &value
	}
}
