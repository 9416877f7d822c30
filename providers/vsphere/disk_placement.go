package vsphere

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// audience is the VMs that a new disk may have to serve.
type audience struct {
	// byZone has all of them under "" if the request names no zone.
	byZone  map[string][]vm
	regions map[string]string // by zone
	// guessed is set if there are no Nodes to go by, so that every VM counts.
	guessed bool
}

// audience takes zones from the Nodes' labels, as the nodes' topology does.
func (d disks) audience(ctx context.Context, s survey, zoned bool) (audience, error) {
	var nodes []v1.Node
	if client := d.cloud.secrets.client.Load(); client != nil {
		list, err := (*client).CoreV1().Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
		if err != nil {
			return audience{}, fmt.Errorf("listing Nodes: %w", err)
		}
		nodes = list.Items
	}
	a := audience{byZone: map[string][]vm{}, regions: map[string]string{}, guessed: len(nodes) == 0}
	add := func(m vm, p placement) {
		if !zoned {
			p = placement{}
		}
		a.byZone[p.zone], a.regions[p.zone] = append(a.byZone[p.zone], m), p.region
	}
	for _, node := range nodes {
		for _, m := range prefer(s.withUUID(uuidOf(driver.Ref{ProviderID: node.Spec.ProviderID, Node: &node})), vm.running) {
			add(m, placement{node.Labels[v1.LabelTopologyZone], node.Labels[v1.LabelTopologyRegion]})
		}
	}
	if !a.guessed {
		return a, nil
	}
	for _, m := range s.machines() {
		var p placement
		if zoned {
			var err error
			if p, err = d.cloud.placementOf(ctx, m); err != nil {
				return a, err
			}
		}
		add(m, p)
	}
	return a, nil
}

// machines returns every VM that could be a node.
func (s survey) machines() (vms []vm) {
	for vc, snapshot := range s.snapshots {
		for _, e := range snapshot.entities {
			if e.uuid != "" && !e.template {
				vms = append(vms, vm{e, vc, snapshot})
			}
		}
	}
	return vms
}

// placementOf gives none for a VM without tags.
func (c *cloud) placementOf(ctx context.Context, m vm) (placement, error) {
	if c.labels.fromTags() {
		tags, err := m.vCenter.tags.recent(ctx, tagMaxAge)
		return tags.placementOf(m), err
	}
	if !c.labels.ClusterAsZone {
		return placement{}, nil
	}
	zone, _ := clusterOf(m) // an unfit name is no zone that a request can have
	return placement{zone: zone}, nil
}

// reach returns those of the zones whose every VM can use the datastore, and
// their region if they have just one.
func (a audience) reach(store datastore, zones []string) (served []string, region string) {
	served = slicesx.SortedSet(slicesx.Where(zones, func(zone string) bool {
		_, missed := store.misses(a.byZone[zone])
		return len(a.byZone[zone]) > 0 && !missed
	}))
	if regions := slicesx.SortedSet(slicesx.Map(served, func(zone string) string { return a.regions[zone] })); len(regions) == 1 {
		region = regions[0]
	}
	return served, region
}

// site is where a disk is to be made.
type site struct {
	datastore
	policy policy
}

// choose takes the first zone that has a fitting datastore, or says why none has.
func (a audience) choose(ctx context.Context, d disks, spec diskSpec, zones []string) (site, error) {
	if len(zones) == 0 {
		return a.chooseFor(ctx, d, spec, a.byZone[""])
	}
	var reasons error
	for _, zone := range zones {
		chosen, err := a.chooseFor(ctx, d, spec, a.byZone[zone])
		if !errors.Is(err, driver.ErrInvalid) && !errors.Is(err, driver.ErrExhausted) {
			return chosen, err
		}
		reasons = errors.Join(reasons, fmt.Errorf("zone %s: %w", zone, err))
	}
	return site{}, reasons
}

// chooseFor returns the fitting datastore with most room.
func (a audience) chooseFor(ctx context.Context, d disks, spec diskSpec, vms []vm) (site, error) {
	if len(vms) == 0 {
		return site{}, fmt.Errorf("%w: there is no node to serve", driver.ErrExhausted)
	}
	vc := d.serverOf(vms[0].vCenter)
	p, err := vc.findPolicy(ctx, spec.policy)
	if err != nil {
		return site{}, err
	}
	stores, err := vc.datastores(ctx)
	if err != nil {
		return site{}, err
	}
	meaning := driver.ErrExhausted
	if spec.namedDatastore() != "" {
		meaning = driver.ErrInvalid
		if a.guessed { // the caller knows better who will use it
			vms = nil
		}
	}
	if stores = slicesx.Where(stores, spec.allows); len(stores) == 0 {
		return site{}, vc.blame(fmt.Errorf("%w: there is no datastore %q", meaning, spec.namedDatastore()))
	}
	against, err := vc.objections(ctx, p, slicesx.Where(stores, func(s datastore) bool { return spec.objection(s, vms) == "" }))
	if err != nil {
		return site{}, err
	}
	slices.SortStableFunc(stores, func(a, b datastore) int { return cmp.Compare(b.Summary.FreeSpace, a.Summary.FreeSpace) })
	var verdicts, others []string
	for _, store := range stores {
		if reason := spec.objection(store, vms); reason != "" {
			others = append(others, store.Summary.Name+" "+reason)
		} else if reason, incompatible := against[store.Self]; incompatible {
			verdicts = append(verdicts, fmt.Sprintf("%s is not compatible with %s (%s)", store.Summary.Name, p, reason))
		} else {
			return site{store, p}, nil
		}
	}
	return site{}, fmt.Errorf("%w: no datastore will do: %s", meaning, abridge(append(verdicts, others...)))
}

// objection says why a datastore will not do, whatever the policy.
func (s diskSpec) objection(store datastore, vms []vm) string {
	mode := store.Summary.MaintenanceMode
	switch missed, misses := store.misses(vms); {
	case !store.Summary.Accessible:
		return "is not accessible"
	case mode != "" && mode != string(types.DatastoreSummaryMaintenanceModeStateNormal):
		return "is in maintenance"
	case misses:
		return "is out of reach of VM " + missed.String()
	case s.format != thin && store.Summary.FreeSpace < s.size:
		return fmt.Sprintf("has only %d MiB free", store.Summary.FreeSpace/driver.MiB)
	}
	return ""
}

// abridge keeps an error within the size of an Event, as every host may have a
// datastore of its own.
func abridge(reasons []string) string {
	const mostReasons = 6
	if rest := len(reasons) - mostReasons; rest > 0 {
		reasons = append(reasons[:mostReasons], fmt.Sprintf("and %d more", rest))
	}
	return strings.Join(reasons, "; ")
}
