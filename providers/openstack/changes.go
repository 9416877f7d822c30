package openstack

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/cloudkeel/cloudkeel/internal/osapi"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// The kinds of resource that changes name.
const (
	balancerKind = "load balancer"
	listenerKind = "listener"
	poolKind     = "pool"
	memberKind   = "member"
	monitorKind  = "monitor"
	addressKind  = "floating IP"
	groupKind    = "security group"
)

type write = func(context.Context) error

// change describes a write to Neutron. Deleting what is gone succeeds.
func change(verb driver.Verb, kind, name, detail string, apply write) driver.Change {
	return driver.Change{Verb: verb, Kind: kind, Name: name, Detail: detail, Apply: func(ctx context.Context) error {
		err := apply(ctx)
		if verb == driver.Delete {
			err = osapi.IgnoreNotFound(err)
		}
		return osapi.Classify(err)
	}}
}

// octaviaChange describes a write to the load balancer or a child of it. Each
// one locks the whole load balancer, so the core plans again once it is free.
func (p *planner) octaviaChange(verb driver.Verb, kind, name, detail string, apply write) driver.Change {
	id := p.stake.ID
	c := change(verb, kind, name, detail, func(ctx context.Context) error {
		err := apply(ctx)
		if !gophercloud.ResponseCodeIs(err, http.StatusConflict) {
			return err
		}
		// 409 is also Octavia's word for a duplicate, which waiting does not cure.
		if lb, _ := p.balancerByID(ctx, id); lb != nil && settled(lb) != nil {
			return settled(lb)
		}
		return err
	})
	return replanning(c)
}

func replanning(c driver.Change) driver.Change {
	c.Replan = true
	return c
}

// disruptive marks a change that drops traffic. It needs the opt-in if it rests
// on one of the annotations in a spelling that upstream ignores.
func (p *planner) disruptive(c driver.Change, restsOn ...string) driver.Change {
	c.Disruptive = true
	if slices.ContainsFunc(restsOn, func(name string) bool { return slices.Contains(p.spec.doubtful, name) }) {
		c.WithoutOptIn = driver.Skip
	}
	return c
}

// retagged returns tags with those wanted, and without those no longer wanted.
// Tags that we never set stay.
func retagged(tags, wanted, unwanted []string) (result []string, changed bool) {
	result = append([]string{}, slicesx.Without(tags, slicesx.Without(unwanted, wanted))...)
	result = append(result, slicesx.Without(slicesx.SortedSet(wanted), result)...)
	if slicesx.SameSet(result, tags) {
		return tags, false
	}
	// Upstream leaves an empty tag behind where it means none.
	return slices.DeleteFunc(result, func(tag string) bool { return tag == "" }), true
}

// formerTags is the Service's tag from before its cluster was renamed, if any.
func (p *planner) formerTags() []string { return strings.Fields(p.stake.former) }

// renamed returns a child's name under the cluster's new name.
func (p *planner) renamed(name string) string {
	if p.stake.former == "" {
		return name
	}
	return cut("%s", strings.Replace(name, p.stake.former, p.stake.name, 1))
}
