package azure

import (
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

const (
	setVMKinds = "virtualmachinescalesets/virtualmachines"
	poolKinds  = "loadbalancers/backendaddresspools"
)

func notFound(id string) *apiError {
	return refuse(http.StatusNotFound, "ResourceNotFound", "The resource '%s' was not found.", id)
}

func unknown(r request) *apiError {
	return invalid("NotSimulated", "The simulator does not know %s.", r.operation())
}

// missingSet answers for anything below a scale set that does not exist.
func (s *State) missingSet(r request) *apiError {
	if parts := strings.Split(key(r.id), "/"); strings.HasPrefix(r.kinds, "virtualmachinescalesets/") && s.Sets[strings.Join(parts[:9], "/")] == nil {
		return refuse(http.StatusNotFound, "ParentResourceNotFound", "The parent resource '%s' was not found.", parts[8])
	}
	return nil
}

func found[T any](id string, resource *T, etag func(*T) *string) (any, string, *apiError) {
	if resource == nil {
		return nil, "", notFound(id)
	}
	return resource, opt.Val(etag(resource)), nil
}

func (s *State) get(r request) (resource any, etag string, err *apiError) {
	if err := s.missingSet(r); err != nil {
		return nil, "", err
	}
	id, expand := key(r.id), strings.EqualFold(r.URL.Query().Get("$expand"), "instanceView")
	switch r.kinds {
	case "providers":
		return map[string]any{"namespace": "Microsoft.Compute", "resourceTypes": []any{map[string]any{
			"resourceType": "virtualMachines", "zoneMappings": []any{map[string]any{"location": "East US", "zones": []string{"3", "1", "2"}}},
		}}}, "", nil
	case "virtualmachines":
		return found(id, viewVM(s.VMs[id], expand), func(vm *armcompute.VirtualMachine) *string { return vm.Etag })
	case "virtualmachinescalesets":
		return found(id, s.Sets[id], func(set *armcompute.VirtualMachineScaleSet) *string { return set.Etag })
	case setVMKinds:
		return found(id, viewSetVM(s.SetVMs[id], expand), func(vm *armcompute.VirtualMachineScaleSetVM) *string { return vm.Etag })
	case "networkinterfaces", setVMKinds + "/networkinterfaces":
		return found(id, s.NICs[id], func(nic *armnetwork.Interface) *string { return nic.Etag })
	case "publicipaddresses", setVMKinds + "/networkinterfaces/ipconfigurations/publicipaddresses":
		return found(id, s.PublicIPs[id], func(ip *armnetwork.PublicIPAddress) *string { return ip.Etag })
	case "loadbalancers":
		return found(id, s.withMembers(s.Balancers[id]), func(lb *armnetwork.LoadBalancer) *string { return lb.Etag })
	case poolKinds:
		s.withMembers(s.Balancers[parent(id)])
		return found(id, s.pool(id), func(pool *armnetwork.BackendAddressPool) *string { return pool.Etag })
	case "networksecuritygroups":
		return found(id, s.Firewalls[id], func(group *armnetwork.SecurityGroup) *string { return group.Etag })
	case "routetables":
		return found(id, s.Tables[id], func(table *armnetwork.RouteTable) *string { return table.Etag })
	case "disks":
		return found(id, s.Disks[id], func(*armcompute.Disk) *string { return nil })
	case "virtualnetworks/subnets":
		return found(id, s.Subnets[id], func(subnet *armnetwork.Subnet) *string { return subnet.Etag })
	}
	return nil, "", unknown(r)
}

// below returns the resources whose IDs start with prefix.
func below[T any](byID map[string]*T, prefix string, view func(*T) *T) []any {
	var items []any
	for _, id := range slices.Sorted(slices.Values(slicesx.Where(slices.Collect(maps.Keys(byID)), func(id string) bool { return strings.HasPrefix(id, prefix) }))) {
		item := byID[id]
		if view != nil {
			item = view(item)
		}
		if item != nil {
			items = append(items, item)
		}
	}
	return items
}

func (s *State) list(r request) ([]any, *apiError) {
	if err := s.missingSet(r); err != nil {
		return nil, err
	}
	prefix, expand := key(r.id)+"/", strings.EqualFold(r.URL.Query().Get("$expand"), "instanceView")
	switch r.kinds {
	case "virtualmachines":
		return s.listVMs(r, expand)
	case "virtualmachinescalesets":
		return below(s.Sets, prefix, nil), nil
	case setVMKinds:
		return below(s.SetVMs, prefix, func(vm *armcompute.VirtualMachineScaleSetVM) *armcompute.VirtualMachineScaleSetVM {
			return viewSetVM(vm, expand)
		}), nil
	case "networkinterfaces":
		return below(s.NICs, prefix, nil), nil
	case "virtualmachinescalesets/networkinterfaces":
		return below(s.NICs, path.Dir(key(r.id))+"/", nil), nil
	case "publicipaddresses":
		return below(s.PublicIPs, prefix, nil), nil
	case "virtualmachinescalesets/publicipaddresses":
		return below(s.PublicIPs, path.Dir(key(r.id))+"/", nil), nil
	case "loadbalancers":
		return below(s.Balancers, prefix, s.withMembers), nil
	case "disks":
		if !strings.Contains(prefix, "/resourcegroups/") {
			prefix = "/"
		}
		return below(s.Disks, prefix, nil), nil
	case accountKinds:
		return below(s.Accounts, prefix, nil), nil
	case shareKinds:
		_, err := s.accountOf(r)
		return below(s.Shares, prefix, nil), err
	case "privatelinkservices", "availabilitysets":
		return nil, nil
	}
	return nil, unknown(r)
}

func (s *State) listVMs(r request, expand bool) ([]any, *apiError) {
	query := r.URL.Query()
	if !strings.Contains(key(r.id), "/resourcegroups/") {
		return below(s.VMs, "/", func(vm *armcompute.VirtualMachine) *armcompute.VirtualMachine {
			if query.Get("statusOnly") != "true" {
				return viewVM(vm, false)
			}
			return &armcompute.VirtualMachine{ID: vm.ID, Name: vm.Name, Location: vm.Location, Properties: &armcompute.VirtualMachineProperties{InstanceView: vm.Properties.InstanceView}}
		}), nil
	}
	filter := key(query.Get("$filter"))
	if expand && filter == "" {
		return nil, invalid("BadRequest", "$expand=instanceView needs a filter by scale set.")
	}
	return below(s.VMs, key(r.id)+"/", func(vm *armcompute.VirtualMachine) *armcompute.VirtualMachine {
		if set := vm.Properties.VirtualMachineScaleSet; filter != "" && (set == nil || !strings.Contains(filter, "'"+key(*set.ID)+"'")) {
			return nil
		}
		return viewVM(vm, expand)
	}), nil
}

func viewVM(vm *armcompute.VirtualMachine, expand bool) *armcompute.VirtualMachine {
	if vm == nil || expand {
		return vm
	}
	bare := *vm
	bare.Properties = new(*vm.Properties)
	bare.Properties.InstanceView = nil
	return &bare
}

func viewSetVM(vm *armcompute.VirtualMachineScaleSetVM, expand bool) *armcompute.VirtualMachineScaleSetVM {
	if vm == nil || expand {
		return vm
	}
	bare := *vm
	bare.Properties = new(*vm.Properties)
	bare.Properties.InstanceView = nil
	return &bare
}
