package azure

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// membership puts machines into a backend pool, or takes them out. It is
// written on each member, not on the load balancer.
type membership struct {
	pool   resourceID
	family family
	join   bool
}

// unfit says why a machine cannot join. That is worth a warning, but the Service
// works without it.
type unfit string

func (u unfit) Error() string { return string(u) }

// revise edits one list of pools.
func revise[T any](m membership, pools *[]*T, id func(*T) *string, ref func(id *string) *T) (bool, error) {
	others := slicesx.Where(*pools, func(pool *T) bool { return !m.pool.is(id(pool)) })
	if member := len(others) < len(*pools); member == m.join {
		return false, nil
	}
	if !m.join {
		*pools = explicit(others)
		return true, nil
	}
	// Azure allows one public and one internal load balancer.
	pair := func(pool resourceID) string { return strings.TrimSuffix(pool.key().parent().name(), internalSuffix) }
	for _, other := range others {
		if pair(idOf(id(other))) != pair(m.pool) {
			return false, unfit("it is behind the load balancer " + idOf(id(other)).parent().name())
		}
	}
	*pools = append(others, ref(m.pool.ptr()))
	return true, nil
}

func (m membership) lacksFamily() error {
	return unfit(fmt.Sprintf("its primary network interface has no %s address", m.family))
}

func (m membership) ofNIC(nic *armnetwork.Interface) (changed bool, err error) {
	edit := func(c *armnetwork.InterfaceIPConfigurationPropertiesFormat) (bool, error) {
		return revise(m, &c.LoadBalancerBackendAddressPools, func(p *armnetwork.BackendAddressPool) *string { return p.ID },
			func(id *string) *armnetwork.BackendAddressPool { return &armnetwork.BackendAddressPool{ID: id} })
	}
	switch own := ipConfiguration(nic, m.family); {
	case nic.Properties == nil:
		return false, nil // it is gone
	case m.join && failed(nic.Properties.ProvisioningState):
		return false, unfit("its network interface has failed")
	case m.join && own == nil:
		return false, m.lacksFamily()
	case m.join:
		return edit(own)
	}
	for _, c := range nic.Properties.IPConfigurations {
		left, _ := edit(filled(&c.Properties)) // only joining can fail
		changed = changed || left
	}
	return changed, nil
}

func (m membership) ofSetVM(vm *armcompute.VirtualMachineScaleSetVM) (bool, error) {
	return m.ofProfile(opt.Val(opt.Val(vm.Properties).NetworkProfileConfiguration).NetworkInterfaceConfigurations)
}

// ofSetModel decides where the set's future instances start.
func (m membership) ofSetModel(set *armcompute.VirtualMachineScaleSet) (bool, error) {
	if is(opt.Val(set.Properties).ProvisioningState, "Deleting") {
		return false, nil
	}
	return m.ofProfile(modelNICs(set))
}

func modelNICs(set *armcompute.VirtualMachineScaleSet) []*armcompute.VirtualMachineScaleSetNetworkConfiguration {
	return opt.Val(opt.Val(opt.Val(set.Properties).VirtualMachineProfile).NetworkProfile).NetworkInterfaceConfigurations
}

type setIPConfiguration = armcompute.VirtualMachineScaleSetIPConfiguration

func (m membership) ofProfile(nics []*armcompute.VirtualMachineScaleSetNetworkConfiguration) (changed bool, err error) {
	edit := func(c *setIPConfiguration) (bool, error) {
		return revise(m, &filled(&c.Properties).LoadBalancerBackendAddressPools, func(p *armcompute.SubResource) *string { return p.ID },
			func(id *string) *armcompute.SubResource { return &armcompute.SubResource{ID: id} })
	}
	if m.join && len(nics) > 0 {
		nic := primaryOf(nics, func(nic *armcompute.VirtualMachineScaleSetNetworkConfiguration) *bool {
			return opt.Val(nic.Properties).Primary
		})
		ofFamily := slicesx.Where(opt.Val(nic.Properties).IPConfigurations, func(c *setIPConfiguration) bool {
			return familyOfVersion(opt.Val(c.Properties).PrivateIPAddressVersion) == m.family
		})
		if len(ofFamily) == 0 {
			return false, m.lacksFamily()
		}
		return edit(primaryOf(ofFamily, func(c *setIPConfiguration) *bool { return opt.Val(c.Properties).Primary }))
	}
	for _, nic := range nics {
		for _, c := range opt.Val(nic.Properties).IPConfigurations {
			left, _ := edit(c) // only joining can fail
			changed = changed || left
		}
	}
	return changed, nil
}

// modelNames reports whether a set's model names the pool. It changes nothing.
func modelNames(set *armcompute.VirtualMachineScaleSet, pool resourceID) bool {
	for _, nic := range modelNICs(set) {
		for _, c := range opt.Val(nic.Properties).IPConfigurations {
			if slices.ContainsFunc(opt.Val(c.Properties).LoadBalancerBackendAddressPools, func(p *armcompute.SubResource) bool { return pool.is(p.ID) }) {
				return true
			}
		}
	}
	return false
}

// write makes the edit on whatever id is: a scale set, the NIC of one of its
// instances, or a NIC of its own. A dry run only reports whether it would.
func (m membership) write(ctx context.Context, docs documents, id resourceID, dryRun bool) (bool, error) {
	switch {
	case !id.inScaleSet():
		return editOrTry(ctx, docs.nics, id, m.ofNIC, dryRun)
	case id == scaleSetOf(id):
		return editOrTry(ctx, docs.setModels, id, m.ofSetModel, dryRun)
	}
	return editOrTry(ctx, docs.setVMs, id.parent(), m.ofSetVM, dryRun)
}

func editOrTry[T any](ctx context.Context, e *editor[T], id resourceID, change edit[T], dryRun bool) (bool, error) {
	if !dryRun {
		err := e.apply(ctx, id, change)
		if absent(err) || hasCode(err, "InstanceIdsListInstanceIdNotActiveVM") {
			return false, nil // it is being deleted
		}
		return true, err
	}
	resource, err := e.read(ctx, id)
	if resource == nil {
		return false, err
	}
	return change(resource)
}

// scaleSetOf returns "" for what is in no uniform scale set.
func scaleSetOf(id resourceID) resourceID {
	if !id.inScaleSet() {
		return ""
	}
	return resourceID(strings.Join(strings.Split(string(id), "/")[:namePart+1], "/"))
}

// memberMemory holds, for each pool, the members that this process has seen as
// Nodes. A pool may also hold machines of the user's, which must stay.
type memberMemory struct {
	mu     sync.Mutex
	byPool map[resourceID]map[resourceID]string // Node names by NIC
}

// formerNodes notes the wanted members, and returns those of the present ones
// that were wanted earlier and are not now.
func (m *memberMemory) formerNodes(pool resourceID, wanted map[resourceID]string, present sets.Set[resourceID]) map[resourceID]string {
	m.mu.Lock()
	defer m.mu.Unlock()
	former, known := map[resourceID]string{}, maps.Clone(wanted)
	for nic, node := range m.byPool[pool.key()] {
		if _, still := wanted[nic]; !still && present.Has(nic) {
			former[nic], known[nic] = node, node
		}
	}
	if m.byPool == nil {
		m.byPool = map[resourceID]map[resourceID]string{}
	}
	m.byPool[pool.key()] = known
	return former
}
