package vsphere

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// secondLookAge is how old an answer that cannot describe a VM must be before
// vCenter is asked again.
const secondLookAge = 5 * time.Second

// uuidOf returns the canonical UUID that ref gives, or "" if it has only a name.
func uuidOf(ref driver.Ref) biosUUID {
	if ref.ProviderID != "" {
		uuid, _ := parseProviderID(ref.ProviderID) // the core has checked it
		return uuid
	}
	if ref.Node != nil {
		if uuid, ok := parseUUID(ref.Node.Status.NodeInfo.SystemUUID); ok {
			return uuid.canonical()
		}
	}
	return ""
}

func (c *cloud) Instance(ctx context.Context, ref driver.Ref) (driver.Instance, error) {
	if ref.ProviderID != "" {
		if _, err := parseProviderID(ref.ProviderID); err != nil {
			return driver.Instance{}, err
		}
	}
	vms, err := c.find(ctx, ref)
	switch {
	case err != nil:
		return driver.Instance{}, err
	case len(vms) > 0:
		prefer(vms, vm.running)[0].noteUseBy(ref)
		return c.instanceOf(vms), nil
	case c.nodes.SkipDeletion:
		return driver.Instance{}, errors.New("no VM matches, but Node deletion is turned off")
	}
	return driver.Instance{}, driver.ErrNotFound
}

// find returns the VMs that have ref's UUID, or else the one with its name. It
// returns none only if every vCenter answered.
func (c *cloud) find(ctx context.Context, ref driver.Ref) ([]vm, error) {
	uuid := uuidOf(ref)
	s := c.survey(ctx, func(s survey) bool {
		return len(s.withUUID(uuid)) > 0 || uuid == "" && len(s.named(ref.Name)) > 0
	})
	if uuid != "" {
		if vms := s.withUUID(uuid); len(vms) > 0 {
			return vms, nil
		}
		if s.err != nil {
			return nil, s.err
		}
		for _, vc := range c.vCenters {
			if err := vc.confirmAbsence(ctx, uuid, ref.Name); err != nil {
				return nil, err
			}
		}
	}
	if ref.ProviderID != "" {
		return nil, nil
	}
	switch vms := s.named(ref.Name); len(vms) {
	case 0:
		return nil, s.err
	case 1:
		return vms, nil
	default:
		return nil, fmt.Errorf("the name is ambiguous: the guests of %s have it; give the kubelet a --provider-id", listVMs(vms))
	}
}

// ListInstances leaves out a vCenter that is down, unless all are.
func (c *cloud) ListInstances(ctx context.Context) ([]driver.Instance, error) {
	for _, vc := range c.vCenters {
		// The first read of tags takes a call for each, and the Nodes will wait for it.
		if c.labels.fromTags() && vc.tags.last.Load() == nil {
			vc.tags.probe(ctx)
		}
	}
	s := c.survey(ctx, func(s survey) bool { return len(s.snapshots) > 0 })
	if len(s.snapshots) == 0 {
		return nil, s.err
	}
	var uuids []biosUUID
	for _, snapshot := range s.snapshots {
		uuids = slices.AppendSeq(uuids, maps.Keys(snapshot.byUUID))
	}
	return slicesx.Map(slicesx.SortedSet(uuids), func(uuid biosUUID) driver.Instance { return c.instanceOf(s.withUUID(uuid)) }), nil
}

// instanceOf describes VMs that share a UUID. A copy is usually powered off.
func (c *cloud) instanceOf(vms []vm) driver.Instance {
	m := prefer(vms, vm.running)[0]
	instance := driver.Instance{
		ProviderID: m.uuid.providerID(),
		NodeName:   normalName(m.hostName),
		Aliases:    []string{uuidAlias(m.uuid.canonical())},
		State:      driver.Stopped,
		Type:       instanceType(m.entity),
		Labels:     maps.Clone(c.nodes.Labels),
	}
	switch {
	case m.running():
		instance.State = driver.Running
	case m.power == "":
		instance.State = driver.Changing
	}
	for _, each := range vms {
		instance.Aliases = append(instance.Aliases, slicesx.Map(each.names(), nameAlias)...)
	}
	return instance
}

// Aliases offers no name beside a system UUID: a listing made before the VM was
// would answer with another of that name.
func (*cloud) Aliases(ref driver.Ref) []string {
	if uuid := uuidOf(ref); uuid != "" {
		return []string{uuidAlias(uuid)}
	}
	return []string{nameAlias(normalName(ref.Name))}
}

func uuidAlias(uuid biosUUID) string { return "uuid:" + string(uuid) }
func nameAlias(name string) string   { return "name:" + name }

// recall returns the VM behind an instance, from the last read.
func (c *cloud) recall(ref driver.Ref, instance driver.Instance) (vm, error) {
	uuid, err := parseProviderID(instance.ProviderID)
	if err != nil {
		return vm{}, err
	}
	vms := prefer(c.remembered().withUUID(uuid), vm.running)
	vms = prefer(vms, func(m vm) bool { return slices.Contains(m.names(), normalName(ref.Name)) })
	switch {
	case len(vms) == 0:
		return vm{}, errors.New("the VM has just left the inventory")
	case len(vms) > 1:
		return vm{}, fmt.Errorf("the BIOS UUID is ambiguous: %s have it; give the copy a new one", listVMs(vms))
	}
	vms[0].noteUseBy(ref)
	return vms[0], nil
}

// Scope is the vCenter that holds or held the VM, which no provider ID names.
// One that this process never saw could be from any, so it joins a real scope
// only while every vCenter shows some Node's VM.
func (c *cloud) Scope(ref driver.Ref) string {
	uuid := uuidOf(ref)
	if vc, ok := slicesx.First(c.vCenters, func(vc *vCenter) bool { return vc.lastSnapshot().byUUID[uuid] != nil }); ok {
		return vc.id
	}
	if vc, ok := slicesx.First(c.vCenters, func(vc *vCenter) bool { return vc.lost(uuid) }); ok {
		return vc.id
	}
	if len(c.vCenters) == 1 || !slices.ContainsFunc(c.vCenters, func(vc *vCenter) bool { return !vc.showsANodeVM() }) {
		return c.vCenters[0].id
	}
	return ""
}
